//! The services that carry alerts. Each is one file that implements [`Service`].

mod dingtalk;
mod email;
mod feishu;
mod http;
mod route;
mod smtp;
mod token;
mod webhook;
mod wechat;
mod wecom;
mod wecom_app;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::hmac;
use ferry_protocol::monitor::Problem;
use futures_util::future::BoxFuture;
use jiff::SignedDuration;

use self::route::Route;
pub(super) use self::route::check_ca;
use super::ChannelKind;
use super::config::{Channel, Keys, Pulse};
use super::letter::Letter;
use crate::text::{clip, one_line};

pub(super) const PROXY_SCHEMES: &[&str] = &["http", "https", "socks5", "socks5h"];
/// For one request, or one whole conversation with a mail server.
const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_CAUSE: usize = 500;

pub(crate) trait Service: Send + Sync {
    /// How many messages the service takes in how long.
    fn rates(&self) -> &'static [Rate];

    fn send<'a>(&'a self, route: &'a Route, letter: &'a Letter) -> BoxFuture<'a, Outcome>;
}

pub(super) fn service(keys: &Keys) -> Result<Arc<dyn Service>, String> {
    Ok(match keys.kind {
        ChannelKind::Webhook => Arc::new(webhook::Webhook::new(keys)?),
        ChannelKind::Wecom => Arc::new(wecom::Wecom::new(keys)?),
        ChannelKind::WecomApp => Arc::new(wecom_app::WecomApp::new(keys)?),
        ChannelKind::Wechat => Arc::new(wechat::Wechat::new(keys)?),
        ChannelKind::Dingtalk => Arc::new(dingtalk::Dingtalk::new(keys)?),
        ChannelKind::Feishu => Arc::new(feishu::Feishu::new(keys)?),
        ChannelKind::Email => Arc::new(email::Email::new(keys)?),
    })
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Rate {
    pub(crate) messages: usize,
    pub(crate) seconds: i64,
}

pub(super) type Outcome = Result<(), Failure>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Failure {
    pub(crate) problem: Problem,
    pub(crate) next: Next,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Next {
    Retry,
    /// The service wants to be left alone this long.
    Wait(SignedDuration),
    NewToken,
    /// It would be refused again.
    GiveUp,
    /// Some recipients have it, and the others never will.
    PartlyDone,
}

impl Next {
    fn because(self, cause: impl Into<String>, remedy: &str) -> Failure {
        Failure { problem: Problem { cause: cause.into(), remedy: remedy.to_owned() }, next: self }
    }
}

impl Failure {
    /// Services and libraries quote what they were given.
    fn without(mut self, secrets: &[String]) -> Self {
        // A very short one would match in innocent words.
        for secret in secrets.iter().filter(|secret| secret.len() >= 4) {
            self.problem.cause = self.problem.cause.replace(secret, "…");
        }
        self
    }

    fn tidy(mut self) -> Self {
        self.problem.cause = clip(&one_line(&self.problem.cause), MAX_CAUSE).into_owned();
        self
    }
}

/// One attempt. Relative paths start at `folder`.
pub(super) async fn send(channel: &Channel, folder: &Path, letter: &Letter) -> Outcome {
    let Channel { keys, service } = channel;
    let attempt = async { service.send(&Route::new(folder, &keys.proxy, &keys.ca).await?, letter).await };
    attempt.await.map_err(|failure| failure.without(&keys.secrets()).tidy())
}

pub(super) async fn ping(pulse: &Pulse, folder: &Path) -> Outcome {
    let attempt = async {
        let client = http::client(&Route::new(folder, &pulse.proxy, &pulse.ca).await?)?;
        http::fetch(client.get(pulse.url.expose().clone())).await?.check_status()
    };
    let secrets: Vec<_> = pulse.proxy.iter().chain([&pulse.url]).flat_map(|address| address.secrets()).collect();
    attempt.await.map_err(|failure| failure.without(&secrets).tidy())
}

fn hmac_sha256(key: &[u8], message: &[u8]) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message)
}

/// The innermost error, which is the one that says what happened.
fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

fn cannot_reach(cause: &str) -> Failure {
    let remedy = match cause.contains("certificate") {
        true => "if a private authority signed it, set `ca` to that authority's certificate",
        false => "check the address, the firewall and `proxy`",
    };
    Next::Retry.because(format!("cannot reach the service: {cause}"), remedy)
}
