//! One error type for the whole monitor: a cause, a remedy, and the HTTP status that says whose move it is.

use std::fmt::{self, Display};
use std::path::Path;
use std::time::Duration;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use ferry_platform::remedy;
use ferry_protocol::monitor::Problem;
use rusqlite::ErrorCode;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone)]
pub struct Error {
    status: StatusCode,
    problem: Problem,
    retry_after: Option<Duration>,
}

impl Error {
    pub(crate) fn new(status: StatusCode, cause: impl Display, remedy: impl Display) -> Self {
        Self { status, problem: Problem { cause: cause.to_string(), remedy: remedy.to_string() }, retry_after: None }
    }

    pub(crate) fn invalid(cause: impl Display, remedy: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause, remedy)
    }

    pub(crate) fn anonymous(cause: impl Display, remedy: impl Display) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, cause, remedy)
    }

    pub(crate) fn forbidden(cause: impl Display, remedy: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, cause, remedy)
    }

    pub(crate) fn not_found(cause: impl Display, remedy: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, cause, remedy)
    }

    pub(crate) fn conflict(cause: impl Display, remedy: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, cause, remedy)
    }

    pub(crate) fn unavailable(cause: impl Display, remedy: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, cause, remedy)
    }

    pub(crate) fn internal(cause: impl Display, remedy: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, cause, remedy)
    }

    pub(crate) fn throttled(cause: impl Display, wait: Duration) -> Self {
        let seconds = wait.as_secs() + 1;
        let error = Self::new(StatusCode::TOO_MANY_REQUESTS, cause, format!("try again in {seconds} seconds"));
        Self { retry_after: Some(Duration::from_secs(seconds)), ..error }
    }

    pub(crate) fn io(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::internal(format!("cannot use {}: {cause}", path.display()), remedy::for_own_file(&cause))
    }

    /// Whether the remedy lies in the request or the configuration, rather than in the work.
    pub fn is_usage(&self) -> bool {
        self.status.is_client_error()
    }

    pub(crate) fn problem(&self) -> &Problem {
        &self.problem
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Problem { cause, remedy } = &self.problem;
        if remedy.is_empty() { f.write_str(cause) } else { write!(f, "{cause}; {remedy}") }
    }
}

impl std::error::Error for Error {}

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        let remedy = match cause.sqlite_error_code() {
            Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => remedy::OWNERSHIP,
            _ => "check the disk that holds data/monitor/",
        };
        Self::internal(format!("cannot use the monitor's database: {cause}"), remedy)
    }
}

impl From<serde_json::Error> for Error {
    fn from(cause: serde_json::Error) -> Self {
        Self::internal(format!("a stored record is unreadable: {cause}"), "restore data/monitor/ from a backup")
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(cause: tokio::task::JoinError) -> Self {
        Self::internal(format!("the work was cut short: {cause}"), "try again, and look in the monitor's log")
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        if self.status == StatusCode::INTERNAL_SERVER_ERROR {
            tracing::error!("a request to the monitor failed: {self}");
        }
        let mut response = (self.status, Json(self.problem)).into_response();
        if let Some(wait) = self.retry_after {
            response.headers_mut().insert(header::RETRY_AFTER, wait.as_secs().into());
        }
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
