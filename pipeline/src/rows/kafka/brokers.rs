//! How to reach a Kafka cluster.

use std::fmt;
use std::path::Path;

use rskafka::client::{Credentials, SaslConfig};

use super::client::Client;
use crate::rows::database::findings;
use crate::rows::hosts::{Hosts, Parts};
use crate::rows::tls::{self, Tls};
use crate::{Error, ErrorKind, Finding, Result};

const SCHEME: &str = "kafka://";
const DEFAULT_PORT: u16 = 9092;

/// Where a cluster is and how to log in. Neither `Display` nor `Debug` shows a password.
#[derive(Clone, PartialEq, Eq)]
pub struct Brokers {
    /// Any of them names the rest of the cluster.
    seeds: Hosts,
    login: Option<Login>,
    pub(super) tls: Tls,
}

#[derive(Clone, PartialEq, Eq)]
struct Login {
    mechanism: Mechanism,
    user: String,
    password: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mechanism {
    Plain,
    ScramSha256,
    ScramSha512,
}

impl Brokers {
    /// Reads `kafka://USER:PASSWORD@HOST:PORT,HOST:PORT?sasl=…&sslmode=…`. A relative path starts at `base`.
    pub fn parse(url: &str, base: &Path) -> Result<Self> {
        let rest = url.strip_prefix(SCHEME).ok_or_else(|| malformed("does not start with kafka://"))?;
        let Parts { account, hosts: seeds, path, tls, options } = Parts::parse(rest, DEFAULT_PORT, base, malformed)?;
        if !path.is_empty() {
            return Err(malformed("has an invalid host or port"));
        }
        let mechanism = match options[..] {
            [] => None,
            [option] if let Some(name) = option.strip_prefix("sasl=") => Mechanism::parse(name).map(Some)?,
            _ => return Err(malformed("has an option other than sasl, sslmode, sslrootcert, sslcert and sslkey")),
        };
        let login = match (account.map(|account| account.split_once(':')), mechanism) {
            (None, None) => None,
            (Some(Some((user, password))), Some(mechanism)) => {
                Some(Login { mechanism, user: tls::decode(user)?, password: tls::decode(password)? })
            }
            _ => return Err(malformed("must have a user, a password and `sasl`, or none of them")),
        };
        Ok(Self { seeds, login, tls })
    }

    /// Tries to connect. It changes nothing.
    pub fn check(&self) -> Vec<Finding> {
        findings(Client::connect(self).and_then(|client| client.topics()).map(|topics| {
            let privacy = self.seeds.privacy(&self.tls, &self.to_string());
            [Finding::Fine(format!("{self} answers; topics: {}", topics.len()))].into_iter().chain(privacy).collect()
        }))
    }

    /// Each `host:port` that this node dials first.
    pub(super) fn endpoints(&self) -> Vec<String> {
        self.seeds.endpoints()
    }

    pub(super) fn sasl(&self) -> Option<SaslConfig> {
        let Login { mechanism, user, password } = self.login.clone()?;
        let credentials = Credentials::new(user, password);
        Some(match mechanism {
            Mechanism::Plain => SaslConfig::Plain(credentials),
            Mechanism::ScramSha256 => SaslConfig::ScramSha256(credentials),
            Mechanism::ScramSha512 => SaslConfig::ScramSha512(credentials),
        })
    }
}

impl Mechanism {
    fn parse(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "plain" => Ok(Self::Plain),
            "scram-sha-256" => Ok(Self::ScramSha256),
            "scram-sha-512" => Ok(Self::ScramSha512),
            _ => {
                let remedy = "use plain, scram-sha-256 or scram-sha-512";
                Err(Error::new(ErrorKind::Config, "the Kafka URL's `sasl` is not one that Ferry has", remedy))
            }
        }
    }
}

fn malformed(problem: &str) -> Error {
    let remedy = "write kafka://HOST:PORT,HOST:PORT or kafka://USER:PASSWORD@HOST:PORT?sasl=scram-sha-512, with % \
                  escapes for any @, ? or % in the password";
    Error::new(ErrorKind::Config, format!("the Kafka URL {problem}"), remedy)
}

impl fmt::Display for Brokers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let user = self.login.as_ref().map(|login| format!("{}@", login.user)).unwrap_or_default();
        write!(f, "{SCHEME}{user}{}", self.endpoints().join(","))
    }
}

impl fmt::Debug for Brokers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Brokers({self})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rows::tls::Mode;

    fn parse(url: &str) -> Result<Brokers> {
        Brokers::parse(url, Path::new("/node"))
    }

    #[test]
    fn a_url_names_its_brokers_and_its_login() {
        let brokers = parse("kafka://me:p%40w@a,b:9093,[::1]?sasl=SCRAM-SHA-512&sslmode=verify-full").unwrap();
        assert_eq!(brokers.to_string(), "kafka://me@a:9092,b:9093,[::1]:9092");
        assert!(matches!(brokers.sasl(), Some(SaslConfig::ScramSha512(it)) if it.password == "p@w"));
        assert_eq!((brokers.tls.mode, parse("kafka://a/").unwrap().tls.mode), (Mode::VerifyName, Mode::Off));
    }

    #[test]
    fn what_is_unclear_is_refused_and_shows_no_password() {
        for url in [
            "kafka://",
            "kafka://a,",
            "kafka://a/topic",
            "kafka://a?sslmode=prefer",
            "kafka://a?sasl=plain",
            "kafka://a?password=hunter2",
            "kafka://me:hunter2@a",
            "kafka://me:hunter2@a?sasl=gssapi",
            "kafka://me:x@hunter2@a?sasl=plain",
            "kafka://hunter2:1?x@a?sasl=plain",
        ] {
            let error = parse(url).unwrap_err();
            assert!(error.kind == ErrorKind::Config && !error.to_string().contains("hunter2"), "{url}: {error}");
        }
    }
}
