//! Why a post is not taken. Nothing of such a post is kept.

use std::io;

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use serde_json::json;

/// The status, and the cause with its remedy.
#[derive(Debug)]
pub(super) struct Refusal(pub(super) StatusCode, pub(super) String);

impl Refusal {
    pub(super) fn new(status: StatusCode, message: impl ToString) -> Self {
        Self(status, message.to_string())
    }

    /// The cause is the operator's business, and not the client's.
    pub(super) fn of_the_node(cause: impl std::fmt::Display) -> Self {
        tracing::error!("cannot store a post: {cause}");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the node cannot store the post; try again, and tell its operator")
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::of_the_node(format_args!("{error}; check the disk that holds data/"))
    }
}

impl From<rusqlite::Error> for Refusal {
    fn from(error: rusqlite::Error) -> Self {
        Self::of_the_node(format_args!("{error}; check the disk that holds data/"))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let header = match self.0 {
            StatusCode::UNAUTHORIZED => Some([(WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::CONFLICT => Some([(RETRY_AFTER, "10")]),
            _ => None,
        };
        (self.0, header, Json(json!({ "error": self.1 }))).into_response()
    }
}
