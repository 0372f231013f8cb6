//! URLs that name several hosts of one cluster, on a port that either speaks TLS or does not.

use std::path::Path;

use super::tls::{self, Mode, Tls};
use crate::{Error, ErrorKind, Finding, Result};

/// At least one, each with its port. Any of them will do.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Hosts(Vec<(String, u16)>);

/// `ACCOUNT@HOST:PORT,HOST:PORT/PATH?OPTIONS`, with its `%` escapes still in it.
pub(super) struct Parts<'a> {
    pub account: Option<&'a str>,
    pub hosts: Hosts,
    /// Empty, or starts with `/`. It does not end with one.
    pub path: &'a str,
    pub tls: Tls,
    /// Those that are not about TLS.
    pub options: Vec<&'a str>,
}

impl<'a> Parts<'a> {
    /// Reads what follows `://`. A relative file starts at `base`. `malformed` is given what follows "the URL".
    pub(super) fn parse(
        text: &'a str,
        default_port: u16,
        base: &Path,
        malformed: impl Fn(&str) -> Error,
    ) -> Result<Self> {
        let (place, query) = text.split_once('?').unwrap_or((text, ""));
        let (account, place) = place.split_once('@').map_or((None, place), |(account, place)| (Some(account), place));
        // Part of such a password would be taken for a host, and those are shown.
        if place.contains('@') || query.contains('@') {
            return Err(malformed("has a stray @ or ?"));
        }
        let (hosts, path) = place.split_at(place.find('/').unwrap_or(place.len()));
        let hosts = hosts.split(',').map(|text| host(text, default_port)).collect::<Option<_>>();
        let hosts = Hosts(hosts.ok_or_else(|| malformed("has an invalid host or port"))?);

        let (mut tls, options) = Tls::parse(query, base)?;
        if tls.mode == Mode::Preferred {
            if options.len() < query.split('&').filter(|option| !option.is_empty()).count() {
                let cause = "this server's port either speaks TLS or does not, so TLS cannot be merely preferred";
                return Err(Error::new(ErrorKind::Config, cause, "set sslmode to disable, require or verify-full"));
            }
            tls.mode = Mode::Off;
        }
        Ok(Self { account, hosts, path: path.trim_end_matches('/'), tls, options })
    }
}

impl Hosts {
    /// Each as `host:port`.
    pub(super) fn endpoints(&self) -> Vec<String> {
        self.0.iter().map(|(host, port)| format!("{host}:{port}")).collect()
    }

    /// What `ferry check` says of a connection that was made to `server`.
    pub(super) fn privacy(&self, tls: &Tls, server: &str) -> Option<Finding> {
        let is_local = self.0.iter().all(|(host, _)| tls::is_loopback(host.trim_matches(['[', ']'])));
        tls.finding(server, tls.mode != Mode::Off, is_local)
    }
}

fn host(text: &str, default_port: u16) -> Option<(String, u16)> {
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, port.parse().ok()?),
        None => (text, default_port),
    };
    Some((url::Host::parse(host).ok()?.to_string(), port))
}
