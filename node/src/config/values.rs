//! Values that are written as strings: names, rates, addresses and targets.

use std::fmt::{self, Display};
use std::num::NonZeroU64;
use std::str::FromStr;

pub(super) use ferry_pipeline::connect::{List, Parsed, Size, Span};
use serde::{Deserialize, Serialize};

const MAX_NAME: usize = 100;

/// Names appear in logs, file names and other nodes' databases, so they hold nothing that needs quoting there.
pub(crate) fn check_name(of: &str, name: &str) -> Result<(), String> {
    let is_plain = name.chars().all(|it| it.is_alphanumeric() || "-_. ".contains(it));
    if is_plain && name.len() <= MAX_NAME && name.starts_with(|it: char| it.is_alphanumeric() || it == '_') {
        return Ok(());
    }
    Err(format!("{name:?} cannot name {of}; use letters, digits, `-`, `_` and `.`, in at most {MAX_NAME} bytes"))
}

pub(crate) fn short_hash(bytes: &[u8]) -> u64 {
    let hash = blake3::hash(bytes);
    u64::from_be_bytes(std::array::from_fn(|at| hash.as_bytes()[at]))
}

/// A form of some settings that may be stored, sent or hashed: JSON, with fields in the order of their declaration.
pub(crate) fn stable_text(settings: &impl Serialize) -> String {
    serde_json::to_string(settings).expect("settings hold only text, numbers, lists and tables")
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Rate(pub(super) NonZeroU64);

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size = text.trim().strip_suffix("/s").unwrap_or_default();
        if ["Kb", "Mb", "Gb", "bit"].iter().any(|unit| size.ends_with(unit)) {
            return Err(format!("\"{text}\" reads as bits, and rates are in bytes; divide by 8 and write \"5MiB/s\""));
        }
        let rate = size.parse().ok().and_then(|Size(bytes)| NonZeroU64::new(bytes)).map(Self);
        rate.ok_or_else(|| format!("\"{text}\" is not a rate; write one above zero, like \"5MiB/s\""))
    }
}

/// `host:port`.
#[derive(Debug, Clone)]
pub(super) struct Endpoint(pub(super) String);

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_host = |host: &str| {
            !host.is_empty() && !host.contains(['/', ' ']) && (host.starts_with('[') || !host.contains(':'))
        };
        match text.rsplit_once(':') {
            Some((host, port)) if is_host(host) && port.parse::<std::num::NonZeroU16>().is_ok() => {
                Ok(Self(text.into()))
            }
            _ => Err(format!("\"{text}\" is not an address; write host and port, like \"192.0.2.7:7400\"")),
        }
    }
}

/// Where a job's data goes: `node:inbox`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub node: String,
    pub inbox: String,
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let advice = || format!("\"{text}\" is not a target; write NODE:INBOX, like \"hq:reports\"");
        let (node, inbox) = text.split_once(':').ok_or_else(advice)?;
        check_name("a node", node).and(check_name("an inbox", inbox))?;
        Ok(Self { node: node.to_owned(), inbox: inbox.to_owned() })
    }
}

impl Target {
    pub(crate) fn tell_of_rejects(&self, summary: &str) -> String {
        format!("{self} rejected rows: {summary}; `ferry rejects list` on {} shows them", self.node)
    }
}

impl Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.node, self.inbox)
    }
}

/// The inboxes that one read goes to. Only a job without a source has none.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Targets(pub(crate) Vec<Target>);

impl std::ops::Deref for Targets {
    type Target = [Target];

    fn deref(&self) -> &[Target] {
        &self.0
    }
}

impl Display for Targets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(Target::to_string).collect::<Vec<_>>().join(", "))
    }
}
