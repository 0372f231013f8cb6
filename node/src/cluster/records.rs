//! What workers keep in the key-value store. Each value is JSON, sealed with the cluster's key.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ferry_pipeline::Tally;
use ferry_pipeline::rows::{Cut, Snapshot};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::report::Report;
use crate::config::Options;
use crate::courier::Memo;
use crate::report::{State, Trigger};

/// Written by its worker alone, ten times in each lease.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Pulse {
    pub worker: Worker,
    pub beat: u64,
    pub lease: Duration,
    pub has_left: bool,
    pub slots: u32,
    pub offers: BTreeMap<String, Offer>,
    pub work: Vec<Work>,
}

/// One run of one node's process.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Worker {
    pub node: String,
    pub life: u64,
}

/// A job that a worker has a file for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Offer {
    pub recipe: u64,
    /// Nothing holds it, and its targets can be reached.
    pub is_ready: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Work {
    pub job: String,
    /// `None` for a job that follows changes.
    pub run: Option<u64>,
    pub shard: u32,
    pub report: Report,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Pause {
    /// Or the brake's name.
    pub job: String,
    pub is_paused: bool,
    pub count: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct JobRecord {
    pub last_number: u64,
    /// Of the last run that its schedule began.
    pub last_due: Option<Timestamp>,
    /// Oldest first. Only the first is worked on.
    pub runs: Vec<ClusterRun>,
    /// The latest, for those who look on.
    pub ended: Vec<Ended>,
    pub layout: Layout,
    /// The last run whose shards were gathered, and what each target said when it published them.
    pub published: (u64, BTreeMap<String, u64>),
    pub is_retired: bool,
}

/// How a job is split. What each shard remembers holds only for as long as this does.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Layout {
    pub era: u64,
    /// 0 until a run has needed it.
    pub shards: u32,
    pub cut: Option<Arc<Cut>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct ClusterRun {
    pub number: u64,
    pub leader: String,
    pub order: Order,
    pub phase: Phase,
    /// The leaders that could not reach the source to plan it. The first gets it back when it is done.
    #[serde(default)]
    pub failed_on: Vec<String>,
}

/// What a node asks the cluster to run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) ticket: String,
    pub(crate) options: Options,
    pub(crate) trigger: Trigger,
    pub(crate) as_of: Timestamp,
    pub(crate) attempt: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Phase {
    Queued,
    /// Its `before_run` is done.
    Released,
    Sharing(Plan),
    /// A target may have published it, so it can no longer be called off.
    Gathering(Plan),
    /// Only its `after_run` is left.
    Done(Report),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Plan {
    pub layout: Layout,
    pub recipe: u64,
    pub is_gathered: bool,
    /// It sends only what the last run has not.
    pub builds_on_last: bool,
    /// Once all shards are in: those that have sent anything, each with its epoch.
    pub parts: Vec<(u32, u64)>,
    pub snapshot: Option<Snapshot>,
    pub expected: Tally,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Ended {
    pub number: u64,
    pub ticket: String,
    pub leader: String,
    pub state: State,
    pub read: Tally,
    pub error: Option<String>,
}

/// The latest attempt at one shard, in whichever run, and what the shard remembers from run to run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ShardRecord {
    pub job: String,
    /// `None` for a job that follows changes.
    pub run: Option<u64>,
    pub worker: Worker,
    pub is_held: bool,
    /// Rises with each attempt.
    pub epoch: u64,
    pub attempts: u32,
    /// The nodes on which it could not even start.
    pub failed_on: Vec<String>,
    /// Set once it has ended, with the epoch of its streams.
    pub outcome: Option<(Report, u64)>,
    pub kept: Option<Keepsake>,
    /// Takes the place of `kept` if the run is published.
    pub proposed: Option<Keepsake>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Keepsake {
    pub era: u64,
    pub memo: Memo,
    pub ledger: Files,
}

/// The blocks of each file in a ledger.
pub(super) type Files = BTreeMap<String, Vec<Block>>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Block {
    /// Its place in the stream of blocks.
    pub at: u64,
    pub hash: String,
}

impl ClusterRun {
    pub(super) fn plan(&self) -> Option<&Plan> {
        if let Phase::Sharing(plan) | Phase::Gathering(plan) = &self.phase { Some(plan) } else { None }
    }
}

impl ShardRecord {
    pub(super) fn blocks(&self) -> impl Iterator<Item = u64> {
        self.kept.iter().chain(&self.proposed).flat_map(|it| it.ledger.values().flatten()).map(|block| block.at)
    }
}
