//! `[monitor.alerting]`: thresholds, the digest and the heartbeat.

use std::path::PathBuf;

use bytesize::ByteSize;
use jiff::SignedDuration;
use jiff::civil::Time;
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, de};

use super::Address;
use crate::alerts::channels::PROXY_SCHEMES;

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    no_progress_after: Limit,
    lag: Limit,
    retained_log: SizeLimit,
    #[serde(deserialize_with = "percent")]
    pub(crate) spool_percent: u64,
    pub(crate) remind_every: Limit,
    /// An alert that returns this soon is flapping, and must then stay away as long.
    pub(crate) flap_window: Limit,
    overrides: Vec<Override>,
    #[serde(deserialize_with = "time_of_day")]
    pub(crate) digest: Option<Time>,
    #[serde(deserialize_with = "time_zone")]
    pub(crate) time_zone: Option<TimeZone>,
    pub(crate) heartbeat: Option<Pulse>,
}

impl Default for Settings {
    fn default() -> Self {
        let minutes = |count| Limit(Some(SignedDuration::from_mins(count)));
        Self {
            no_progress_after: minutes(15),
            lag: minutes(60),
            retained_log: SizeLimit(Some(ByteSize::gib(1))),
            spool_percent: 80,
            remind_every: minutes(4 * 60),
            flap_window: minutes(10),
            overrides: Vec::new(),
            digest: None,
            time_zone: None,
            heartbeat: None,
        }
    }
}

/// Other thresholds for some nodes or jobs. The last that applies wins.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Override {
    node: Option<String>,
    job: Option<String>,
    silent_after: Option<Limit>,
    no_progress_after: Option<Limit>,
    lag: Option<Limit>,
    retained_log: Option<SizeLimit>,
}

/// An outside watchdog, which raises its own alarm when the calls stop.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pulse {
    pub(crate) url: Address,
    #[serde(default = "a_minute")]
    pub(crate) every: Limit,
    pub(crate) proxy: Option<Address>,
    pub(crate) ca: Option<PathBuf>,
}

impl Settings {
    pub(super) fn validate(&self) -> Result<(), String> {
        if self.overrides.iter().any(|it| it.job.is_some() && it.silent_after.is_some()) {
            return Err("`silent_after` is about a node; move it to an override without `job`".into());
        }
        self.heartbeat.iter().try_for_each(|pulse| {
            pulse.url.check_scheme("heartbeat.url", &["https", "http"])?;
            pulse.proxy.iter().try_for_each(|proxy| proxy.check_scheme("heartbeat.proxy", PROXY_SCHEMES))
        })
    }

    /// `None` if that of `[monitor]` holds.
    pub(crate) fn silent_after(&self, node: &str) -> Option<Limit> {
        self.overrides_of(node, None).find_map(|it| it.silent_after)
    }

    pub(crate) fn no_progress_after(&self, node: &str, job: &str) -> Limit {
        self.overrides_of(node, Some(job)).find_map(|it| it.no_progress_after).unwrap_or(self.no_progress_after)
    }

    pub(crate) fn lag(&self, node: &str, job: &str) -> Limit {
        self.overrides_of(node, Some(job)).find_map(|it| it.lag).unwrap_or(self.lag)
    }

    pub(crate) fn retained_log(&self, node: &str, job: &str) -> Option<ByteSize> {
        self.overrides_of(node, Some(job)).find_map(|it| it.retained_log).unwrap_or(self.retained_log).0
    }

    fn overrides_of(&self, node: &str, job: Option<&str>) -> impl Iterator<Item = &Override> {
        self.overrides.iter().rev().filter(move |it| {
            it.node.as_deref().is_none_or(|name| name == node) && (it.job.is_none() || it.job.as_deref() == job)
        })
    }
}

/// A duration, or `"off"`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Limit(pub(crate) Option<SignedDuration>);

impl Limit {
    pub(crate) fn is_reached_by(self, span: SignedDuration) -> bool {
        self.0.is_some_and(|limit| span >= limit)
    }
}

impl TryFrom<String> for Limit {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text == "off" {
            return Ok(Self(None));
        }
        let seconds = humantime::parse_duration(&text).ok().and_then(|span| u32::try_from(span.as_secs()).ok());
        let limit = seconds.filter(|&seconds| seconds > 0).map(|it| Self(Some(SignedDuration::from_secs(it.into()))));
        limit.ok_or_else(|| {
            format!("\"{text}\" is not a duration; write one like \"30s\", \"5m\" or \"3d\", or \"off\"")
        })
    }
}

/// A size, or `"off"`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
struct SizeLimit(Option<ByteSize>);

impl TryFrom<String> for SizeLimit {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.parse() {
            _ if text == "off" => Ok(Self(None)),
            Ok(size @ ByteSize(1..)) => Ok(Self(Some(size))),
            _ => Err(format!("\"{text}\" is not a size; write one like \"500MiB\" or \"10GiB\", or \"off\"")),
        }
    }
}

fn a_minute() -> Limit {
    Limit(Some(SignedDuration::from_mins(1)))
}

fn percent<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let percent = u64::deserialize(deserializer).ok().filter(|percent| (1..=100).contains(percent));
    percent.ok_or_else(|| de::Error::custom("this is not a percentage; write a number from 1 to 100"))
}

fn time_of_day<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Time>, D::Error> {
    let time = String::deserialize(deserializer).ok().and_then(|text| text.parse().ok());
    time.map(Some).ok_or_else(|| de::Error::custom("this is not a time of day; write one in quotes, like \"08:00\""))
}

fn time_zone<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<TimeZone>, D::Error> {
    let name = String::deserialize(deserializer)?;
    let advice = |_| de::Error::custom(format!("\"{name}\" is not a time zone; write one like \"Asia/Shanghai\""));
    TimeZone::get(&name).map(Some).map_err(advice)
}
