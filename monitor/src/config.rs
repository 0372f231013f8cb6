//! The `[monitor]` table of `node.toml`.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};
use url::Url;

use crate::Result;

const DAY: Duration = Duration::from_hours(24);
/// Two heartbeats of an idle node.
const LEAST_SILENCE: Duration = Duration::from_secs(20);
const FEWEST_LOG_LINES: u32 = 1000;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "address")]
    pub listen: SocketAddr,
    /// Where browsers find the page, if not at `listen`.
    #[serde(deserialize_with = "origin")]
    pub(crate) url: Option<Url>,
    /// PEM files, from the node's folder.
    pub(crate) certificate: Option<PathBuf>,
    pub(crate) key: Option<PathBuf>,
    /// A proxy on this machine names each caller in `X-Forwarded-For`.
    pub(crate) behind_proxy: bool,
    /// For runs, logs and charts.
    #[serde(deserialize_with = "span")]
    pub(crate) keep: Duration,
    #[serde(deserialize_with = "span")]
    pub(crate) keep_audit: Duration,
    pub(crate) max_log_lines: u32,
    #[serde(deserialize_with = "span")]
    pub(crate) silent_after: Duration,
    #[serde(deserialize_with = "span")]
    pub(crate) session_lifetime: Duration,
    #[serde(deserialize_with = "span")]
    pub(crate) command_lifetime: Duration,
    pub(crate) alerts: Vec<crate::alerts::Channel>,
    pub(crate) alerting: crate::alerts::Settings,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 7480).into(),
            url: None,
            certificate: None,
            key: None,
            behind_proxy: false,
            keep: 90 * DAY,
            keep_audit: 400 * DAY,
            max_log_lines: 2_000_000,
            silent_after: Duration::from_mins(1),
            session_lifetime: Duration::from_hours(12),
            command_lifetime: Duration::from_mins(10),
            alerts: Vec::new(),
            alerting: Default::default(),
        }
    }
}

impl Config {
    /// Finds what is wrong between the keys, without reading a file.
    pub fn validate(&self) -> std::result::Result<(), String> {
        let is_local = self.listen.ip().to_canonical().is_loopback();
        if self.certificate.is_some() != self.key.is_some() {
            return Err("TLS needs both `certificate` and `key`; give the other one too".into());
        }
        if !is_local && self.certificate.is_none() {
            return Err(format!(
                "other machines can reach {}, so the monitor needs TLS; \
                 give `certificate` and `key`, or listen on 127.0.0.1",
                self.listen
            ));
        }
        if self.url.as_ref().is_some_and(|url| url.scheme() == "http" && (!is_loopback(url) || self.has_tls())) {
            return Err("`url` would send passwords without TLS; begin it with https://".into());
        }
        if self.behind_proxy && !(is_local && self.url.is_some()) {
            return Err("`behind_proxy` is for a proxy on this machine; listen on 127.0.0.1 and give its `url`".into());
        }
        if self.silent_after < LEAST_SILENCE {
            return Err("an idle node reports only every 10s; make `silent_after` at least \"20s\"".into());
        }
        if self.max_log_lines < FEWEST_LOG_LINES {
            return Err(format!("`max_log_lines` is too few to be of use; make it at least {FEWEST_LOG_LINES}"));
        }
        crate::alerts::validate(&self.alerts, &self.alerting)
    }

    /// Tries the files that the table names.
    pub fn check(&self, node_folder: &Path) -> Result<()> {
        crate::alerts::check(self, node_folder)?;
        crate::server::Endpoint::read(self, node_folder).map(drop)
    }

    /// The page's address, without a final slash.
    pub fn url(&self) -> String {
        let Some(url) = &self.url else {
            let scheme = if self.has_tls() { "https" } else { "http" };
            return match self.listen {
                listen if listen.ip().is_unspecified() => format!("{scheme}://localhost:{}", listen.port()),
                listen => format!("{scheme}://{listen}"),
            };
        };
        url.origin().ascii_serialization()
    }

    /// A link that logs in once. Browsers do not send the part after `#`, so no proxy's log holds the code.
    pub fn login_url(&self, code: &str) -> String {
        format!("{}/#code={code}", self.url())
    }

    /// Whether browsers reach the page over TLS, be it a proxy's.
    pub(crate) fn is_secure(&self) -> bool {
        self.has_tls() || self.url.as_ref().is_some_and(|url| url.scheme() == "https")
    }

    /// Whether the page is its host's main site. Only then may it hold browsers to TLS, which binds every port.
    pub(crate) fn owns_host(&self) -> bool {
        self.url.as_ref().is_some_and(|url| url.scheme() == "https" && url.port().is_none())
    }

    fn has_tls(&self) -> bool {
        self.certificate.is_some()
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(url::Host::Domain("localhost")),
    }
}

/// Reads a duration above zero, such as `90d`.
pub fn parse_span(text: &str) -> std::result::Result<Duration, String> {
    let span = humantime::parse_duration(text).ok().filter(|span| (1..=u32::MAX.into()).contains(&span.as_secs()));
    span.ok_or_else(|| format!("{text:?} is not a duration of a second or more; write one like \"10m\" or \"90d\""))
}

fn span<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Duration, D::Error> {
    parse_span(&String::deserialize(deserializer)?).map_err(de::Error::custom)
}

fn address<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<SocketAddr, D::Error> {
    let text = String::deserialize(deserializer)?;
    let advice = |_| format!("{text:?} is not an address; write an IP address and a port, like \"127.0.0.1:7480\"");
    text.parse().map_err(advice).map_err(de::Error::custom)
}

fn origin<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Option<Url>, D::Error> {
    let is_origin = |url: &Url| {
        matches!(url.scheme(), "http" | "https") && url.as_str() == format!("{}/", url.origin().ascii_serialization())
    };
    let url = Url::parse(&String::deserialize(deserializer)?).ok().filter(is_origin);
    let advice = "this is not the address of a site; write one without a path, like \"https://ferry.example.com\"";
    url.map(Some).ok_or_else(|| de::Error::custom(advice))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TLS: &str = "certificate = 'a.pem'\nkey = 'a.key'";

    fn read(text: &str) -> std::result::Result<Config, String> {
        let config: Config = toml::from_str(text).map_err(|error| error.to_string())?;
        config.validate().map(|()| config)
    }

    #[test]
    fn mistakes_are_refused_with_a_remedy() {
        for (text, remedy) in [
            ("listen = '0.0.0.0:7480'", "give `certificate` and `key`"),
            ("listen = '[::]:7480'", "give `certificate` and `key`"),
            ("listen = 'localhost'", "an IP address and a port"),
            ("key = 'a.key'", "give the other one"),
            ("url = 'http://ferry.example.com'", "https://"),
            ("url = 'https://example.com/ferry'", "without a path"),
            ("url = 'https://me:secret@example.com'", "without a path"),
            ("behind_proxy = true", "give its `url`"),
            ("keep = '0s'", "like \"10m\""),
            ("silent_after = '5s'", "at least \"20s\""),
            ("max_log_lines = 5", "at least 1000"),
            ("kep = '1d'", "unknown field"),
        ] {
            let error = read(text).unwrap_err();
            assert!(error.contains(remedy), "{text}: {error}");
        }
    }

    #[test]
    fn the_page_is_where_browsers_can_reach_it() {
        let url = |text: &str| read(text).unwrap().url();
        assert_eq!(url(""), "http://127.0.0.1:7480");
        assert_eq!(url(&format!("listen = '0.0.0.0:8443'\n{TLS}")), "https://localhost:8443");
        assert_eq!(url("url = 'https://Ferry.example.com:443/'\nbehind_proxy = true"), "https://ferry.example.com");
    }
}
