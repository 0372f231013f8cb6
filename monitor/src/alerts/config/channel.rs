//! One `[[monitor.alerts]]`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;

use super::{Address, Secret};
use crate::alerts::channels::{self, Service};
use crate::alerts::{Alert, ChannelKind, Language, Severity};

const MAX_NAME: usize = 100;

/// Somewhere that alerts are sent.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Keys")]
pub(crate) struct Channel {
    pub(crate) keys: Keys,
    pub(crate) service: Arc<dyn Service>,
}

/// The keys of all kinds in one table, so that an error can point at its line.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Keys {
    pub(crate) kind: ChannelKind,
    pub(crate) name: Option<String>,
    #[serde(default)]
    pub(crate) language: Language,
    #[serde(default)]
    pub(crate) nodes: Vec<String>,
    #[serde(default)]
    pub(crate) severity: Severity,
    pub(crate) digest: Option<bool>,
    pub(crate) proxy: Option<Address>,
    pub(crate) ca: Option<PathBuf>,

    pub(crate) url: Option<Address>,
    pub(crate) secret: Option<Secret>,
    pub(crate) headers: Option<Secret<BTreeMap<String, String>>>,
    pub(crate) to: Option<Vec<String>>,
    pub(crate) corp_id: Option<String>,
    pub(crate) agent_id: Option<u64>,
    pub(crate) app_id: Option<String>,
    pub(crate) template_id: Option<String>,
    pub(crate) fields: Option<BTreeMap<String, String>>,
    pub(crate) server: Option<String>,
    pub(crate) port: Option<u16>,
    pub(crate) tls: Option<Tls>,
    pub(crate) user: Option<String>,
    pub(crate) password: Option<Secret>,
    pub(crate) from: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Tls {
    Starttls,
    #[serde(rename = "tls")]
    Implicit,
    None,
}

impl Keys {
    /// Refuses the keys that belong to other kinds.
    pub(crate) fn allow(&self, own: &[&str]) -> Result<(), String> {
        let given = [
            ("url", self.url.is_some()),
            ("secret", self.secret.is_some()),
            ("headers", self.headers.is_some()),
            ("to", self.to.is_some()),
            ("corp_id", self.corp_id.is_some()),
            ("agent_id", self.agent_id.is_some()),
            ("app_id", self.app_id.is_some()),
            ("template_id", self.template_id.is_some()),
            ("fields", self.fields.is_some()),
            ("server", self.server.is_some()),
            ("port", self.port.is_some()),
            ("tls", self.tls.is_some()),
            ("user", self.user.is_some()),
            ("password", self.password.is_some()),
            ("from", self.from.is_some()),
        ];
        match given.into_iter().find(|(key, is_given)| *is_given && !own.contains(key)) {
            Some((key, _)) => Err(format!("`{key}` is for other kinds; this one takes {}", own.join(", "))),
            None => Ok(()),
        }
    }

    pub(crate) fn recipients(&self, most: usize) -> Result<Vec<String>, String> {
        let to = required("to", &self.to)?;
        if to.is_empty() || to.len() > most || to.iter().any(String::is_empty) {
            return Err(format!("`to` must list from 1 to {most} recipients; correct it"));
        }
        Ok(to)
    }

    /// All that no error may repeat.
    pub(crate) fn secrets(&self) -> Vec<String> {
        let addresses = self.url.iter().chain(&self.proxy).flat_map(Address::secrets);
        let words = self.secret.iter().chain(&self.password).map(Secret::expose);
        addresses.chain(words.chain(self.headers.iter().flat_map(|it| it.expose().values())).cloned()).collect()
    }

    fn check(&self) -> Result<(), String> {
        let is_name = |name: &String| (1..=MAX_NAME).contains(&name.len()) && !name.contains(char::is_control);
        if !self.name.iter().all(is_name) {
            return Err(format!("`name` must be one line of 1 to {MAX_NAME} bytes; correct it"));
        }
        self.url.iter().try_for_each(|url| url.check_scheme("url", &["https", "http"]))?;
        let proxies = if self.kind == ChannelKind::Email { &["http"][..] } else { channels::PROXY_SCHEMES };
        self.proxy.iter().try_for_each(|proxy| proxy.check_scheme("proxy", proxies))
    }
}

pub(crate) fn required<T: Clone>(key: &str, value: &Option<T>) -> Result<T, String> {
    value.clone().ok_or_else(|| format!("`{key}` is missing; add it"))
}

impl TryFrom<Keys> for Channel {
    type Error = String;

    fn try_from(keys: Keys) -> Result<Self, String> {
        let service = keys.check().and_then(|()| channels::service(&keys));
        Ok(Self { service: service.map_err(|flaw| format!("in this {} channel, {flaw}", keys.kind.name()))?, keys })
    }
}

impl Channel {
    /// Ties its outbox to it, wherever it stands in the file.
    pub(crate) fn id(&self) -> String {
        self.keys.name.as_ref().map_or_else(|| self.destination(), |name| format!("named {name}"))
    }

    /// The same for channels that share a rate limit. It is stored, so it gives nothing away.
    pub(crate) fn destination(&self) -> String {
        let Keys { kind, url, to, corp_id, agent_id, app_id, server, .. } = &self.keys;
        let url = url.as_ref().map(|url| url.expose().as_str());
        let parts = serde_json::json!([url, to, corp_id, agent_id, app_id, server]);
        format!("{} {}", kind.name(), &blake3::hash(parts.to_string().as_bytes()).to_hex()[..16])
    }

    pub(crate) fn hears_of(&self, node: &str) -> bool {
        self.keys.nodes.is_empty() || self.keys.nodes.iter().any(|wanted| wanted == node)
    }

    /// `cut_off` are the nodes that a silent relay's alert stands for.
    pub(crate) fn wants(&self, alert: &Alert, cut_off: &[String]) -> bool {
        alert.severity >= self.keys.severity && cut_off.iter().chain([&alert.node]).any(|node| self.hears_of(node))
    }
}

impl PartialEq for Channel {
    fn eq(&self, other: &Self) -> bool {
        self.keys == other.keys
    }
}

impl Eq for Channel {}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.keys.fmt(f)
    }
}

/// As the log names it.
impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} channel", self.keys.kind.name())?;
        self.keys.name.iter().try_for_each(|name| write!(f, " \"{name}\""))
    }
}
