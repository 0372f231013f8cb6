//! Alerts, silences and channels, as the API shows them.

use ferry_protocol::monitor::Problem;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = AlertKind)]
pub(crate) enum Kind {
    RunFailed,
    /// A destination refuses the job's data, or something else keeps it from running. Without a job, a worker is out
    /// of touch with its cluster.
    JobBlocked,
    RunMissed,
    NodeSilent,
    NoProgress,
    Lag,
    /// A source database keeps much of its log for a job's sake, and its disk may fill.
    LogRetained,
    SpoolFilling,
    Rejects,
    /// What comes over a one-way path lacks packets or is refused, and its origin cannot know.
    Gap,
    VerifyMismatch,
    ConfigRefused,
}

impl Kind {
    /// It tells of something that happened, where the others tell of a state that lasts.
    pub(super) fn is_event(self) -> bool {
        matches!(self, Self::RunFailed | Self::RunMissed | Self::VerifyMismatch)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    #[default]
    Warning,
    Critical,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Alert {
    pub(crate) id: u64,
    pub(crate) kind: Kind,
    /// The worst that it has been.
    pub(crate) severity: Severity,
    pub(crate) node: String,
    pub(crate) job: Option<String>,
    /// The inbox that has rejects or a gap, or the target that was verified.
    pub(crate) subject: Option<String>,
    pub(crate) cause: String,
    pub(crate) remedy: String,
    /// The same in Chinese, except for what the node itself said.
    pub(crate) zh: Problem,
    /// How often it has happened.
    pub(crate) count: u64,
    pub(crate) raised: Timestamp,
    /// When it last happened. For an event, this is by the node's clock, and may be long before `raised`.
    pub(crate) happened: Timestamp,
    /// It came back soon after it ended, so this time it must stay away for a while.
    pub(crate) is_flapping: bool,
    pub(crate) acknowledged: Option<Acknowledgement>,
    pub(crate) silenced_until: Option<Timestamp>,
    /// `None` while it is open.
    pub(crate) resolved: Option<Resolution>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Acknowledgement {
    pub(crate) by: String,
    pub(crate) time: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Resolution {
    pub(crate) time: Timestamp,
    pub(crate) how: Ending,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = AlertEnding)]
pub(crate) enum Ending {
    Recovered,
    /// Its node, job or inbox is gone, or its rule was turned off.
    Removed,
    /// An event was acknowledged, and has not happened again for a day.
    Lapsed,
}

/// Keeps alerts from being sent. They are still listed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Silence {
    pub(crate) id: u64,
    pub(crate) node: Option<String>,
    pub(crate) job: Option<String>,
    pub(crate) kind: Option<Kind>,
    pub(crate) until: Timestamp,
    pub(crate) comment: String,
    pub(crate) by: String,
    pub(crate) created: Timestamp,
}

impl Silence {
    pub(super) fn covers(&self, alert: &Alert) -> bool {
        self.node.as_ref().is_none_or(|node| *node == alert.node)
            && (self.job.is_none() || self.job == alert.job)
            && self.kind.is_none_or(|kind| kind == alert.kind)
    }
}

/// It covers every alert, unless narrowed.
#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewSilence {
    pub(crate) node: Option<String>,
    pub(crate) job: Option<String>,
    pub(crate) kind: Option<Kind>,
    pub(crate) until: Timestamp,
    #[serde(default)]
    pub(crate) comment: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ChannelKind {
    Webhook,
    Wecom,
    WecomApp,
    Wechat,
    Dingtalk,
    Feishu,
    Email,
}

impl ChannelKind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Webhook => "webhook",
            Self::Wecom => "wecom",
            Self::WecomApp => "wecom-app",
            Self::Wechat => "wechat",
            Self::Dingtalk => "dingtalk",
            Self::Feishu => "feishu",
            Self::Email => "email",
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = ChannelLanguage)]
pub(crate) enum Language {
    #[default]
    En,
    Zh,
}

/// One `[[monitor.alerts]]`, without its address and secrets.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, ToSchema)]
pub(crate) struct ChannelStatus {
    /// Its place in `node.toml`, from 0.
    pub(crate) index: usize,
    pub(crate) kind: ChannelKind,
    pub(crate) name: Option<String>,
    pub(crate) language: Language,
    /// Empty if it hears of all nodes.
    pub(crate) nodes: Vec<String>,
    /// The least that it hears of.
    pub(crate) severity: Severity,
    /// Alerts that are yet to be sent.
    pub(crate) waiting: u64,
    /// Alerts that were refused, given up or crowded out.
    pub(crate) lost: u64,
    pub(crate) last_sent: Option<Timestamp>,
    /// When it will try again.
    pub(crate) retry_at: Option<Timestamp>,
    /// What went wrong the last time, until a message reaches everybody.
    pub(crate) problem: Option<Problem>,
    pub(crate) failing_since: Option<Timestamp>,
}

/// What the service said to a test message. With both set, some recipients have it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, ToSchema)]
pub(crate) struct ChannelTest {
    pub(crate) is_delivered: bool,
    pub(crate) problem: Option<Problem>,
}

/// Of the alerts that are open.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, ToSchema)]
#[schema(as = AlertCounts)]
pub(crate) struct Counts {
    pub(crate) open: u64,
    pub(crate) critical: u64,
    /// Neither acknowledged nor silenced.
    pub(crate) unattended: u64,
    pub(crate) failing_channels: u64,
}
