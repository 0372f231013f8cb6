//! The URL of a server that speaks HTTP.

use std::fmt;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::rows::hosts::{Hosts, Parts};
use crate::rows::tls::{self, Tls};
use crate::{Error, ErrorKind, Finding, Result};

/// A kind of server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::rows) struct Service {
    /// As a message calls one: `an HBase REST gateway`.
    pub name: &'static str,
    /// Without `://`.
    pub schemes: &'static [&'static str],
    pub default_port: u16,
    /// The URL may have `api_key=…` in place of a user and a password.
    pub takes_api_key: bool,
}

/// Where a server is and how to log in. Neither `Display` nor `Debug` shows a secret.
#[derive(Clone, PartialEq, Eq)]
pub(in crate::rows) struct Endpoint {
    pub(super) service: Service,
    /// One of the service's.
    scheme: &'static str,
    hosts: Hosts,
    /// Comes before every path, as behind a proxy. Empty, or starts with `/`.
    pub(super) root: String,
    user: Option<String>,
    /// The header's value.
    pub(super) authorization: Option<String>,
    pub(super) tls: Tls,
}

/// The `Authorization` header for a user and a password.
pub(in crate::rows) fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{user}:{password}")))
}

impl Service {
    /// Reads `SCHEME://USER:PASSWORD@HOST:PORT,HOST:PORT/ROOT?sslmode=…`. A relative file starts at `base`.
    pub(in crate::rows) fn parse(&self, url: &str, base: &Path) -> Result<Endpoint> {
        let known = |&scheme: &&'static str| Some((scheme, url.strip_prefix(scheme)?.strip_prefix("://")?));
        let (scheme, rest) = self.schemes.iter().find_map(known).ok_or_else(|| self.malformed("has another scheme"))?;
        let Parts { account, hosts, path, tls, options } =
            Parts::parse(rest, self.default_port, base, |problem| self.malformed(problem))?;
        if !path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-_.~%".contains(&byte)) {
            return Err(self.malformed("has an invalid path"));
        }
        let (user, authorization) = self.login(account, &options)?;
        Ok(Endpoint { service: *self, scheme, hosts, root: path.to_owned(), user, authorization, tls })
    }

    /// The user, and the `Authorization` header.
    fn login(&self, account: Option<&str>, options: &[&str]) -> Result<(Option<String>, Option<String>)> {
        let api_key = match options {
            [] => None,
            [option] if self.takes_api_key && option.starts_with("api_key=") => option.strip_prefix("api_key="),
            _ => return Err(self.malformed("has an option that Ferry does not know")),
        };
        match (account.map(|account| account.split_once(':')), api_key.map(tls::decode).transpose()?) {
            (None, None) => Ok((None, None)),
            (Some(Some((user, password))), None) => {
                let (user, password) = (tls::decode(user)?, tls::decode(password)?);
                let header = basic(&user, &password);
                Ok((Some(user), Some(header)))
            }
            (None, Some(key)) if !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Ok((None, Some(format!("ApiKey {key}"))))
            }
            _ => Err(self.malformed("has half a login, or two")),
        }
    }

    fn malformed(&self, problem: &str) -> Error {
        let (scheme, port) = (self.schemes.first().unwrap_or(&""), self.default_port);
        let remedy = format!(
            "write {scheme}://HOST:{port} or {scheme}://USER:PASSWORD@HOST:{port}?sslmode=verify-full, with % escapes \
             for any @, ? or % in the password"
        );
        Error::new(ErrorKind::Config, format!("the URL of {} {problem}", self.name), remedy)
    }
}

impl Endpoint {
    /// Each `host:port` that this node may dial.
    pub(in crate::rows) fn endpoints(&self) -> Vec<String> {
        self.hosts.endpoints()
    }

    /// Names the server, whoever logs in and however.
    pub(in crate::rows) fn address(&self) -> String {
        format!("{}{}", self.endpoints().into_iter().min().unwrap_or_default(), self.root)
    }

    /// What `ferry check` says of a connection that was made.
    pub(in crate::rows) fn privacy(&self) -> Option<Finding> {
        self.hosts.privacy(&self.tls, &self.to_string())
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let user = self.user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
        write!(f, "{}://{user}{}{}", self.scheme, self.endpoints().join(","), self.root)
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Endpoint({self})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rows::tls::Mode;

    fn parse(url: &str) -> Result<Endpoint> {
        let service = Service { name: "a store", schemes: &["store"], default_port: 80, takes_api_key: true };
        service.parse(url, Path::new("/node"))
    }

    #[test]
    fn a_url_names_its_hosts_and_its_login() {
        let endpoint = parse("store://me:p%40w@a,[::1]:81/cold/?sslmode=verify-full").unwrap();
        assert_eq!(format!("{endpoint:?}"), "Endpoint(store://me@a:80,[::1]:81/cold)");
        assert_eq!((endpoint.authorization.as_deref(), endpoint.tls.mode), (Some("Basic bWU6cEB3"), Mode::VerifyName));
        let endpoint = parse("store://a?api_key=aGk=").unwrap();
        assert_eq!((endpoint.authorization.as_deref(), endpoint.tls.mode), (Some("ApiKey aGk="), Mode::Off));
    }

    #[test]
    fn what_is_unclear_is_refused_and_shows_no_secret() {
        for url in [
            "store://",
            "store://a,",
            "store://a/#",
            "store://a?sslmode=prefer",
            "store://a?password=hunter2",
            "store://hunter2@a",
            "store://me:x@hunter2@a",
            "store://me:1?hunter2@a",
            "store://me:hunter2@a?api_key=hunter2",
        ] {
            let error = parse(url).unwrap_err();
            assert!(error.kind == ErrorKind::Config && !error.to_string().contains("hunter2"), "{url}: {error}");
        }
    }
}
