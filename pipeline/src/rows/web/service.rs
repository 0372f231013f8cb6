//! A connection: where a service is, and how to log in to it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;

use super::base::Base;
use super::client::Client;
use super::grant::{Carrier, Grant, Token};
use super::invalid;
use super::login::LoginKeys;
use super::oauth::OauthKeys;
use crate::connect::{Parsed, Span};
use crate::rows::database::findings;
use crate::rows::http::basic;
use crate::{Finding, Result};

const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_WAIT: Duration = Duration::from_secs(60);
const LONGEST: Duration = Duration::from_secs(3600);

/// What a connection has beside its URL.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ServiceKeys {
    user: Option<String>,
    password: Option<String>,
    /// A bearer token.
    token: Option<String>,
    oauth2: Option<OauthKeys>,
    login: Option<LoginKeys>,
    headers: BTreeMap<String, String>,
    query: BTreeMap<String, String>,
    timeout: Option<Parsed<Span>>,
    max_wait: Option<Parsed<Span>>,
}

/// A REST or SOAP service. Neither `Display` nor `Debug` shows a secret.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct WebService {
    pub base: Base,
    /// Every request carries them.
    pub headers: HeaderMap,
    pub grant: Option<Grant>,
    /// For one whole reply.
    pub timeout: Duration,
    /// No request is tried again later than this after its first try.
    pub max_wait: Duration,
    pub memory: Memory,
}

/// What the jobs and inboxes of one connection have learnt. It is no part of the configuration.
#[derive(Clone, Default)]
pub(super) struct Memory {
    pub token: Arc<Mutex<Option<Token>>>,
    /// The service has asked not to be called before this.
    pub quiet_until: Arc<Mutex<Option<Instant>>>,
}

impl PartialEq for Memory {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Memory {}

impl WebService {
    /// Relative files start at `folder`.
    pub(super) fn parse(url: &str, keys: ServiceKeys, folder: &Path) -> Result<Self> {
        let ServiceKeys { user, password, token, oauth2, login, headers: named, query, timeout, max_wait } = keys;
        let mut base = Base::parse(url, folder)?;
        base.query.extend(query);
        let mut headers = HeaderMap::new();
        for (name, value) in &named {
            let (name, value) = header(name, value)?;
            headers.insert(name, value);
        }
        let oauth2 = oauth2.map(|keys| keys.grant(&base, folder)).transpose()?;
        let login = login.map(|keys| keys.grant(&base, folder)).transpose()?;
        let logins = [
            base.account.is_some(),
            user.is_some(),
            token.is_some(),
            oauth2.is_some(),
            // Another may be for a gateway in front of the service.
            login.as_ref().is_some_and(|login| oauth2.is_some() || login.sets_header("authorization")),
            headers.contains_key(AUTHORIZATION),
        ];
        if logins.into_iter().filter(|&is_given| is_given).count() > 1 {
            let remedy = "keep one of the URL's user, `user`, `token`, `oauth2`, `login` and an Authorization header";
            return Err(invalid("the connection has two logins", remedy));
        }
        match (user, password) {
            (Some(user), password) => base.account = Some((user, password.unwrap_or_default())),
            (None, Some(_)) => return Err(invalid("the connection has a `password` and no `user`", "add `user`")),
            (None, None) => {}
        }
        let account = base.account.as_ref().map(|(user, password)| basic(user, password));
        if let Some(value) = account.or(token.map(|token| format!("Bearer {token}"))) {
            headers.insert(AUTHORIZATION, header("Authorization", &value)?.1);
        }
        Ok(Self {
            grant: oauth2.or(login),
            base,
            headers,
            timeout: patience("timeout", timeout, TIMEOUT)?,
            max_wait: patience("max_wait", max_wait, MAX_WAIT)?,
            memory: Memory::default(),
        })
    }

    /// Whether every request has this option in its query.
    pub(super) fn sets_option(&self, name: &str) -> bool {
        let is_token = |grant: &Grant| matches!(&grant.carrier, Carrier::Query(option) if option == name);
        self.base.query.iter().any(|(option, _)| option == name) || self.grant.iter().any(is_token)
    }

    /// Each `host:port` that this node may dial.
    pub(super) fn endpoints(&self) -> Vec<String> {
        let mut endpoints = vec![self.base.endpoint()];
        endpoints.extend(self.grant.as_ref().map(|grant| grant.issuer.endpoint()));
        endpoints.dedup();
        endpoints
    }

    /// Gets a token if it needs one, and asks for the base with HEAD, which changes nothing.
    pub(super) fn check(&self) -> Vec<Finding> {
        findings(Client::new(self).knock().map(|status| {
            let answer = match status {
                401 => Finding::Warning(format!("{self} answers its own URL with HTTP status 401; check the login")),
                _ => Finding::Fine(format!("{self} answers")),
            };
            let issuer = self.grant.as_ref().map(|grant| &grant.issuer).filter(|it| it.to_string() != self.to_string());
            [Some(answer), self.base.privacy(), issuer.and_then(Base::privacy)].into_iter().flatten().collect()
        }))
    }

    /// What must not be shown if the service quotes it.
    pub(super) fn secrets(&self) -> Vec<String> {
        let headers = self.headers.values().map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
        let mut secrets: Vec<_> = headers.flat_map(|it| it.split(' ').map(String::from).collect::<Vec<_>>()).collect();
        secrets.extend(self.base.query.iter().chain(&self.base.account).map(|(_, value)| value.clone()));
        secrets.extend(self.memory.token.lock().iter().map(|token| token.text.clone()));
        secrets.extend(self.grant.iter().flat_map(|grant| grant.secrets.clone()));
        secrets.push(self.base.url().path().into());
        secrets
    }
}

impl fmt::Display for WebService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.base.fmt(f)
    }
}

impl fmt::Debug for WebService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WebService({self})")
    }
}

pub(super) fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue)> {
    let parsed = HeaderName::try_from(name)
        .map_err(|_| invalid(format!("no header can be named {name:?}"), "use letters, digits and -"))?;
    let mut value = HeaderValue::from_bytes(value.as_bytes())
        .map_err(|_| invalid(format!("the header {name} holds a line break or control character"), "remove it"))?;
    value.set_sensitive(true);
    Ok((parsed, value))
}

fn patience(key: &str, given: Option<Parsed<Span>>, default: Duration) -> Result<Duration> {
    let patience = given.map_or(default, |Parsed(Span(duration))| duration);
    if patience > LONGEST { Err(invalid(format!("`{key}` is over an hour"), "shorten it")) } else { Ok(patience) }
}
