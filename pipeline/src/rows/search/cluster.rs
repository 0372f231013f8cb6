//! Where a cluster is, and how to log in.

use std::fmt;
use std::path::Path;

use reqwest::Method;
use serde::Deserialize;

use super::client::Client;
use crate::rows::database::findings;
use crate::rows::http::{Endpoint, Request, Service};
use crate::{Error, ErrorKind, Finding, Result};

pub(super) const SERVICE: Service = Service {
    name: "a search cluster",
    schemes: &["opensearch", "elasticsearch"],
    default_port: 9200,
    takes_api_key: true,
};

/// Before it, every document had a type.
const OLDEST_ELASTICSEARCH: u32 = 7;

/// Elasticsearch or OpenSearch. Neither `Display` nor `Debug` shows a secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cluster(pub(super) Endpoint);

#[derive(Deserialize)]
struct Greeting {
    version: Version,
}

#[derive(Deserialize)]
struct Version {
    number: String,
    /// Only OpenSearch has one.
    distribution: Option<String>,
}

impl Cluster {
    /// A relative file in the URL starts at `base`.
    pub fn parse(url: &str, base: &Path) -> Result<Self> {
        SERVICE.parse(url, base).map(Self)
    }

    /// Tries the connection and the login.
    pub fn check(&self) -> Vec<Finding> {
        findings(self.greet().map(|said| [Finding::Fine(said)].into_iter().chain(self.0.privacy()).collect()))
    }

    /// Each `host:port` that this node may dial.
    pub(super) fn endpoints(&self) -> Vec<String> {
        self.0.endpoints()
    }

    pub(super) fn greet(&self) -> Result<String> {
        let (client, request) = (Client::new(self), Request::new(Method::GET, "/", "ask for the version"));
        let reply = client.http.send(&request)?;
        // The login is good, and a user with rights only on indexes may not ask.
        if reply.status == 403 {
            return Ok(format!("{self} answers"));
        }
        let Greeting { version: Version { number, distribution } } = client.read(&request, &reply)?;
        let is_old = |major: &str| major.parse().is_ok_and(|major: u32| major < OLDEST_ELASTICSEARCH);
        match distribution {
            Some(_) => Ok(format!("{self} answers: OpenSearch {number}")),
            None if number.split('.').next().is_some_and(is_old) => {
                let remedy = format!("upgrade it to version {OLDEST_ELASTICSEARCH} or later");
                Err(Error::new(ErrorKind::Config, format!("{self} is Elasticsearch {number}"), remedy))
            }
            None => Ok(format!("{self} answers: Elasticsearch {number}")),
        }
    }
}

impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
