//! What a rule finds, in both languages.

use ferry_protocol::monitor::Problem;
use jiff::{SignedDuration, Timestamp};

use crate::alerts::{Alert, Kind, Severity};
use crate::text::clip;

/// Above any valid name, and any useful sentence.
const MAX_NAME: usize = 210;
const MAX_SENTENCE: usize = 2000;

/// One trouble. It has at most one open alert.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    pub(super) node: String,
    pub(super) job: Option<String>,
    pub(super) subject: Option<String>,
    pub(super) kind: Kind,
}

impl Key {
    pub(super) fn node(kind: Kind, node: &str) -> Self {
        Self { node: node.to_owned(), job: None, subject: None, kind }
    }

    pub(super) fn job(kind: Kind, node: &str, job: &str) -> Self {
        Self { job: Some(clip(job, MAX_NAME).into_owned()), ..Self::node(kind, node) }
    }

    pub(super) fn about(self, subject: &str) -> Self {
        Self { subject: Some(clip(subject, MAX_NAME).into_owned()), ..self }
    }

    pub(super) fn of(Alert { node, job, subject, kind, .. }: &Alert) -> Self {
        Self { node: node.clone(), job: job.clone(), subject: subject.clone(), kind: *kind }
    }
}

pub(super) enum Verdict {
    Raise(Box<Finding>),
    /// Between two thresholds, or not known: the alert stays as it is, open or not.
    Hold,
    Clear,
    /// The rule is turned off.
    Off,
}

pub(super) struct Finding {
    pub(super) severity: Severity,
    pub(super) en: Problem,
    pub(super) zh: Problem,
    pub(super) event: Option<Occurrence>,
    /// The nodes that cannot be heard because this one is silent.
    pub(super) cut_off: Vec<String>,
}

/// By the node's clock.
#[derive(Clone, Copy)]
pub(super) struct Occurrence {
    pub(super) time: Timestamp,
    /// Only work that began then or later shows that the trouble is over.
    pub(super) began: Timestamp,
}

/// English, then Chinese.
pub(super) type Both = [String; 2];

impl Finding {
    pub(super) fn new(severity: Severity, cause: Both, remedy: Both) -> Self {
        let [en, zh] = [0, 1].map(|it| Problem { cause: sentence(&cause[it]), remedy: sentence(&remedy[it]) });
        Self { severity, en, zh, event: None, cut_off: Vec::new() }
    }
}

impl From<Finding> for Verdict {
    fn from(finding: Finding) -> Self {
        Self::Raise(Box::new(finding))
    }
}

fn sentence(text: &str) -> String {
    clip(text, MAX_SENTENCE).into_owned()
}

pub(super) fn both(en: &str, zh: &str) -> Both {
    [en.to_owned(), zh.to_owned()]
}

/// A node's own words, which are not translated.
pub(super) fn quoted(text: &str) -> Both {
    both(text, text)
}

pub(super) fn remedy_of(problem: &Problem) -> Both {
    match problem.remedy.as_str() {
        "" => both("see to the cause; the job's log may say more", "请根据原因处理，详情见作业日志"),
        remedy => quoted(remedy),
    }
}

/// Coarse, so that an alert's text does not change with every heartbeat.
pub(super) fn span(duration: SignedDuration) -> Both {
    let (count, en, zh) = match duration.as_secs().max(0) {
        seconds @ ..120 => (seconds, "second", "秒"),
        seconds @ 120..7200 => (seconds / 60, "minute", "分钟"),
        seconds @ 7200..172_800 => (seconds / 3600, "hour", "小时"),
        seconds => (seconds / 86_400, "day", "天"),
    };
    [format!("{count} {en}{}", if count == 1 { "" } else { "s" }), format!("{count} {zh}")]
}
