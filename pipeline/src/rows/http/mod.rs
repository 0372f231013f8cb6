//! A server that speaks HTTP: where it is, and blocking requests to it.
//!
//! A path may hold a key and a reply may quote a row, so no error here shows either.

mod dialer;
mod endpoint;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use reqwest::Method;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use serde::de::DeserializeOwned;

pub(super) use dialer::{Dialer, Reply};
pub(super) use endpoint::{Endpoint, Service, basic};

use super::tls::Mode;
use crate::{Error, ErrorKind, Result};

const JSON: &str = "application/json";
const REPLY_PATIENCE: Duration = Duration::from_secs(120);
const MAX_REPLY_BYTES: u64 = 256 << 20;

/// It connects when it is first used, and stays with one of the endpoint's hosts until that cannot be reached.
pub(super) struct Http {
    endpoint: Endpoint,
    dialer: Dialer,
    host: AtomicUsize,
}

pub(super) struct Request {
    pub method: Method,
    /// From its first `/`, with any query. See [`escape`].
    pub path: String,
    /// With its media type.
    pub body: Option<(&'static str, Bytes)>,
    /// Follows "cannot" in an error: `write to table orders`.
    pub doing: String,
    /// It is sent again while the server is busy. Not so a request that moves a cursor.
    pub may_repeat: bool,
}

/// The pauses between tries at a busy server. They add up to about 6 seconds; then the node's own retries take over.
#[derive(Default)]
pub(super) struct Backoff {
    pauses: u32,
}

/// Text as one segment of a path, or one value of a query.
pub(super) fn escape(text: impl AsRef<[u8]>) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    percent_encode(text.as_ref(), RESERVED).to_string()
}

impl Request {
    pub(super) fn new(method: Method, path: impl Into<String>, doing: impl Into<String>) -> Self {
        Self { method, path: path.into(), body: None, doing: doing.into(), may_repeat: true }
    }

    pub(super) fn body(self, media_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self { body: Some((media_type, body.into())), ..self }
    }

    pub(super) fn json(self, body: &serde_json::Value) -> Self {
        self.body(JSON, body.to_string())
    }
}

impl Backoff {
    const MAX_PAUSES: u32 = 7;
    const FIRST: Duration = Duration::from_millis(50);
    const LONGEST: Duration = Duration::from_secs(5);

    /// Sleeps, unless it is time to give up. `wish` is the server's.
    pub(super) fn wait(&mut self, wish: Option<Duration>) -> bool {
        let goes_on = self.pauses < Self::MAX_PAUSES;
        if goes_on {
            std::thread::sleep((Self::FIRST * (1 << self.pauses)).max(wish.unwrap_or_default()).min(Self::LONGEST));
            self.pauses += 1;
        }
        goes_on
    }
}

impl Http {
    pub(super) fn new(endpoint: &Endpoint) -> Self {
        Self { endpoint: endpoint.clone(), dialer: Dialer::new(endpoint.tls.clone()), host: AtomicUsize::new(0) }
    }

    /// The reply, whatever its status. It backs off first while that is 429 or 503.
    pub(super) fn send(&self, request: &Request) -> Result<Reply> {
        let mut backoff = Backoff::default();
        loop {
            let reply = self.send_to_any(request)?;
            if !(matches!(reply.status, 429 | 503) && request.may_repeat && backoff.wait(reply.retry_after())) {
                return Ok(reply);
            }
        }
    }

    /// As [`send`](Self::send), with any status but a success as its [`refusal`](Self::refusal).
    pub(super) fn demand(&self, request: &Request) -> Result<Reply> {
        let reply = self.send(request)?;
        if reply.is_success() { Ok(reply) } else { Err(self.refusal(request, reply.status)) }
    }

    pub(super) fn parse<T: DeserializeOwned>(&self, request: &Request, reply: &Reply) -> Result<T> {
        serde_json::from_slice(&reply.body).map_err(|_| self.strange(request))
    }

    /// For a reply that the service would not give.
    pub(super) fn strange(&self, request: &Request) -> Error {
        let remedy = format!("check that the URL names {}", self.endpoint.service.name);
        self.cannot(request, ErrorKind::Config, "its reply is not understood", &remedy)
    }

    pub(super) fn refusal(&self, request: &Request, status: u16) -> Error {
        let (kind, remedy) = match status {
            300..=399 => (ErrorKind::Config, "Ferry follows no redirects: put the server's own address in the URL"),
            401 => (ErrorKind::NotAllowed, "check the URL's user and password"),
            403 => (ErrorKind::NotAllowed, "give the URL's user the right to do so"),
            404 | 405 => (ErrorKind::Config, "check the URL, and that nobody has removed what the job uses"),
            413 => (ErrorKind::Config, "let the server, and any proxy before it, take larger requests"),
            408 | 429 | 500.. => (ErrorKind::Unavailable, "check the server's health and its log"),
            _ => (ErrorKind::Other, "look for the reason in the server's log"),
        };
        self.cannot(request, kind, &format!("it answers with HTTP status {status}"), remedy)
    }

    fn cannot(&self, request: &Request, kind: ErrorKind, problem: &str, remedy: &str) -> Error {
        Error::new(kind, format!("cannot {} at {}: {problem}", request.doing, self.endpoint), remedy)
    }

    fn send_to_any(&self, request: &Request) -> Result<Reply> {
        // A URL resolves these, so the request would be about something else.
        let path = request.path.split('?').next().unwrap_or_default();
        if path.split('/').any(|segment| matches!(segment, "." | "..")) {
            return Err(self.cannot(request, ErrorKind::Config, "no URL can hold the name . or ..", "choose another"));
        }
        let (hosts, doing) = (self.endpoint.endpoints(), format!("{} at {}", request.doing, self.endpoint));
        let scheme = if self.endpoint.tls.mode == Mode::Off { "http" } else { "https" };
        let mut untried = hosts.len();
        loop {
            let host = self.host.load(Relaxed) % hosts.len();
            let url = format!("{scheme}://{}{}{}", hosts[host], self.endpoint.root, request.path);
            let outcome = self.dialer.exchange(&doing, MAX_REPLY_BYTES, |client| {
                let mut builder = client.request(request.method.clone(), url).header(ACCEPT, JSON);
                if let Some(mut login) =
                    self.endpoint.authorization.as_deref().and_then(|it| HeaderValue::from_str(it).ok())
                {
                    login.set_sensitive(true);
                    builder = builder.header(AUTHORIZATION, login);
                }
                if let Some((media_type, body)) = &request.body {
                    builder = builder.header(CONTENT_TYPE, *media_type).body(body.clone());
                }
                builder.timeout(REPLY_PATIENCE)
            });
            let mishap = match outcome {
                Ok(reply) => return Ok(reply),
                Err(mishap) => mishap,
            };
            self.host.store(host + 1, Relaxed);
            untried -= 1;
            if untried == 0 || !mishap.never_connected {
                return Err(mishap.error);
            }
        }
    }
}
