//! What a node says about itself and its work. `ferry status --json` prints these.

use std::fmt;

use bytesize::ByteSize;
use ferry_pipeline::Tally;
pub use ferry_protocol::monitor::{Cluster, Direction, Gap, Queue, TableAccount, TableProgress, Unconfirmed};
pub use ferry_transport::LinkStatus;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Targets;

const MAX_NOTES: usize = 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub node: String,
    pub version: String,
    pub started: Timestamp,
    /// The emergency brake is on.
    pub is_braked: bool,
    /// Edits that were refused. The node runs on what it had before them.
    pub config_errors: Vec<String>,
    #[serde(flatten)]
    pub transport: ferry_transport::Status,
    /// What has left over one-way paths, and what stands still of all that comes over them.
    #[serde(default)]
    pub unconfirmed: Vec<Unconfirmed>,
    #[serde(default)]
    pub gaps: Vec<Gap>,
    /// The latest, newest first.
    #[serde(default)]
    pub given_up: Vec<crate::history::Loss>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Cluster>,
    pub jobs: Vec<JobStatus>,
    pub arrivals: Vec<Arrival>,
    /// The latest runs to have ended, newest first.
    pub last_runs: Vec<Run>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobStatus {
    pub name: String,
    /// `None` if the job's file is gone, and only what it had queued is left.
    pub to: Option<Targets>,
    pub watch: bool,
    /// Such as `every 10s`. `None` if it runs only on request.
    pub schedule: Option<String>,
    /// In the past, if a run is due and has to wait.
    pub next_run: Option<Timestamp>,
    /// When a run that failed will be tried again.
    pub retry_at: Option<Timestamp>,
    /// By its own name, whatever the brake does.
    pub is_paused: bool,
    /// Why it may not work now: a pause, the brake or its window.
    pub held: Option<String>,
    /// Something that needs an operator, whether or not a run is under way.
    pub problem: Option<String>,
    /// For a job that streams changes: how many seconds its target may be behind its source.
    pub lag: Option<u64>,
    /// How many bytes of its log the source keeps for this job.
    pub retained_log: Option<u64>,
    /// For the monitor: what a job that follows changes has delivered in runs that are not on record.
    #[serde(skip)]
    pub(crate) untold: Option<Tally>,
    pub runs: Vec<Run>,
}

/// A stream that an inbox is working on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    pub origin: String,
    pub job: String,
    pub inbox: String,
    /// The file or table at hand.
    pub subject: Option<String>,
    pub refusal: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: u64,
    /// The number that all of a cluster's workers know it by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cluster_run: Option<u64>,
    pub job: String,
    pub to: Targets,
    pub state: State,
    #[serde(default)]
    pub trigger: Trigger,
    /// When it, or the run that it repeats, should have begun, if not when it was accepted.
    pub due: Option<Timestamp>,
    /// How many tries have failed before it.
    #[serde(default)]
    pub attempt: u32,
    pub accepted: Timestamp,
    /// When reading began.
    pub began: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    /// As far as the source could tell beforehand.
    pub expected: Tally,
    pub read: Tally,
    /// Durable at the destination.
    pub staged: Tally,
    /// Its path is one-way, so `staged` has only left this node.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unconfirmed: bool,
    /// The file or table that is being read.
    pub subject: Option<String>,
    #[serde(default)]
    pub tables: Vec<TableProgress>,
    /// For an archive: what has become of each source table's rows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub accounts: Vec<TableAccount>,
    #[serde(default)]
    pub(crate) actions: ActionsDone,
    /// Why the run stands still, if it will go on by itself.
    pub waiting: Option<String>,
    /// It stands still as its operator wants: paused, outside its window, or awaiting its turn.
    #[serde(default)]
    pub is_held: bool,
    pub is_spool_full: bool,
    /// Why the destination takes no more, until somebody sees to it.
    pub refusal: Option<String>,
    /// The fault may lie in what was read, so another run may take this one's place.
    #[serde(skip)]
    pub(crate) is_data_refused: bool,
    pub notes: Vec<String>,
    /// Why the run has failed, or will have once the rest is delivered.
    pub error: Option<String>,
    /// When it will be tried again, if it failed.
    pub retry_at: Option<Timestamp>,
}

/// How far a run's actions have come.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ActionsDone {
    /// A mark for each that has ended.
    pub(crate) before: Vec<String>,
    pub(crate) after: Vec<String>,
    /// Its job had an `after_run` when that was last seen.
    pub(crate) expects_after: bool,
}

/// Who or what began a run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Trigger {
    #[default]
    Request,
    Monitor,
    Schedule,
    After,
    /// The job itself, on finding something new.
    Watch,
    Retry,
}

impl Trigger {
    pub(crate) fn is_scheduled(self) -> bool {
        matches!(self, Self::Schedule | Self::After)
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Request => "request",
            Self::Monitor => "monitor",
            Self::Schedule => "schedule",
            Self::After => "after",
            Self::Watch => "watch",
            Self::Retry => "retry",
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Queued,
    Reading,
    /// All of it is durable on this node, and on its way.
    Spooled,
    /// All of it is visible at the destination.
    Applied,
    /// All of it has left over a one-way path, and nothing will confirm it.
    Sent,
    Failed,
    Cancelled,
}

impl State {
    pub(crate) fn is_over(self) -> bool {
        self >= Self::Applied
    }

    pub fn is_success(self) -> bool {
        matches!(self, Self::Applied | Self::Sent)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Queued => "queued",
            Self::Reading => "reading",
            Self::Spooled => "spooled",
            Self::Applied => "applied",
            Self::Sent => "sent, unconfirmed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        })
    }
}

impl Run {
    pub(crate) fn new(id: u64, job: String, to: Targets, accepted: Timestamp) -> Self {
        let none = Tally::default();
        Self {
            id,
            cluster_run: None,
            job,
            to,
            state: State::Queued,
            trigger: Trigger::default(),
            due: None,
            attempt: 0,
            accepted,
            began: None,
            ended: None,
            expected: none,
            read: none,
            staged: none,
            is_unconfirmed: false,
            subject: None,
            tables: Vec::new(),
            accounts: Vec::new(),
            actions: ActionsDone::default(),
            waiting: None,
            is_held: false,
            is_spool_full: false,
            refusal: None,
            is_data_refused: false,
            notes: Vec::new(),
            error: None,
            retry_at: None,
        }
    }

    /// How many rows it has deleted, if it keeps accounts.
    pub fn deleted(&self) -> Option<u64> {
        self.accounts.iter().map(|account| account.deleted).reduce(u64::saturating_add)
    }

    /// The moment that decides its `:today`.
    pub(crate) fn as_of(&self) -> Timestamp {
        self.due.unwrap_or(self.accepted)
    }
}

/// Adds `note` unless it is there, or there are too many. Returns whether it has.
pub(crate) fn add_note(notes: &mut Vec<String>, note: &str) -> bool {
    let is_added = notes.len() < MAX_NOTES && !notes.iter().any(|it| it == note);
    notes.extend(is_added.then(|| note.to_owned()));
    is_added
}

/// "3 files, 1.5 MiB", or "2 tables, 400 rows".
pub fn describe(tally: Tally) -> String {
    match tally {
        Tally { tables: 0, rows: 0, files: 0, bytes: 0 } => "nothing".to_owned(),
        Tally { tables: 0, rows: 0, files, bytes } => format!("{}, {}", count(files, "file"), ByteSize(bytes)),
        Tally { tables, rows, .. } => format!("{}, {}", count(tables, "table"), count(rows, "row")),
    }
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Spells out control characters, so that a name or another node's words cannot forge a line or steer a terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|it| if it.is_control() { it.escape_default().to_string() } else { it.to_string() }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_are_few_and_differ() {
        let mut notes = Vec::new();
        assert_eq!([(); 2].map(|()| add_note(&mut notes, "resyncing")), [true, false]);
        (0..1000).for_each(|number| _ = add_note(&mut notes, &number.to_string()));
        assert_eq!(notes.len(), MAX_NOTES);
    }
}
