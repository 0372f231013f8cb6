//! A cluster, as one of its workers sees it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Cluster {
    /// The sender that inboxes see. Empty until this node has joined.
    pub name: String,
    /// Why this node takes no part now. The rest is then what it last knew.
    pub problem: Option<String>,
    pub workers: Vec<Worker>,
    /// Those that have a run under way, or follow changes.
    pub jobs: Vec<ClusterJob>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Worker {
    pub name: String,
    pub is_alive: bool,
    /// How many shards it is working on, and how many it would take.
    pub busy: u32,
    pub slots: u32,
    /// The jobs for which it has another file than the reporting node.
    pub differs_in: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ClusterJob {
    pub name: String,
    /// The cluster's number for the run. `None` for a job that follows changes.
    pub run: Option<u64>,
    /// The worker that leads the run, or that follows the changes.
    pub worker: Option<String>,
    pub shard_count: u32,
    pub shards_done: u32,
    /// The first 256.
    pub shards: Vec<Shard>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Shard {
    /// From 1.
    pub number: u32,
    pub state: ShardState,
    pub worker: Option<String>,
    /// How often it has been taken in this run.
    pub attempts: u32,
    pub files: u64,
    pub rows: u64,
    pub bytes: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ShardState {
    #[default]
    Queued,
    Running,
    Done,
    Failed,
    #[serde(other)]
    Unknown,
}
