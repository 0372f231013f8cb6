//! What the API says about the network. An `Option` is always present, as null if need be.

use std::sync::Arc;

use ferry_protocol::monitor::{
    ClusterJob, Direction, Flaw, Heartbeat, Job, Level, Missed, Permission, Queue, Routes, Run, Tally, Verification,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The whole network in a few numbers.
#[derive(Debug, Clone, Default, PartialEq, Serialize, ToSchema)]
pub(crate) struct Overview {
    /// By the monitor's clock.
    pub(crate) time: Timestamp,
    /// The node that runs the monitor.
    pub(crate) monitor: Option<String>,
    pub(crate) version: String,
    pub(crate) nodes: NodeCounts,
    pub(crate) jobs: JobCounts,
    pub(crate) links: LinkCounts,
    /// Bytes that origins hold until their destinations confirm them.
    pub(crate) backlog: u64,
    /// Bytes per second, over all links.
    pub(crate) throughput: u64,
    pub(crate) rejects: u64,
    pub(crate) alerts: crate::alerts::Counts,
    /// The last 24 hours.
    pub(crate) day: Totals,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, ToSchema)]
pub(crate) struct NodeCounts {
    pub(crate) total: usize,
    pub(crate) healthy: usize,
    pub(crate) troubled: usize,
    pub(crate) silent: usize,
    pub(crate) unknown: usize,
    pub(crate) braked: usize,
    pub(crate) routes_differ: usize,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, ToSchema)]
pub(crate) struct JobCounts {
    pub(crate) total: usize,
    pub(crate) troubled: usize,
    pub(crate) running: usize,
    pub(crate) paused: usize,
}

/// The links in `routes.toml`. One is up if an end says so and none denies it; a silent node says nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, ToSchema)]
pub(crate) struct LinkCounts {
    pub(crate) total: usize,
    pub(crate) up: usize,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, ToSchema)]
pub(crate) struct Totals {
    /// Runs that ended so.
    pub(crate) applied: u64,
    pub(crate) failed: u64,
    /// What destinations have confirmed.
    pub(crate) volume: Tally,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Health {
    Healthy,
    /// It reports a troubled job, a link that is down, a gap, a refused edit, a spool that is nearly full, or that it
    /// is out of touch with its cluster.
    Troubled,
    /// Nothing was heard for `silent_after`, so all else about it is old.
    Silent,
    /// It is in `routes.toml`, and has never reported.
    #[default]
    Unknown,
}

/// What the map shows of a node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, ToSchema)]
pub(crate) struct NodeSummary {
    pub(crate) name: String,
    pub(crate) health: Health,
    /// By the monitor's clock.
    pub(crate) heard: Option<Timestamp>,
    pub(crate) version: Option<String>,
    pub(crate) monitor_may: Option<Permission>,
    pub(crate) is_braked: bool,
    pub(crate) routes_hash: Option<String>,
    /// From the monitor's.
    pub(crate) routes_differ: bool,
    pub(crate) spool_used: u64,
    pub(crate) spool_capacity: u64,
    pub(crate) jobs: JobCounts,
    pub(crate) rejects: u64,
    /// The bytes that it has sent over one-way paths, and keeps to send again.
    pub(crate) unconfirmed: u64,
    /// How many streams that come to it over one-way paths stand still, and how many packets they lack.
    pub(crate) gaps: usize,
    pub(crate) missing: u64,
    /// As the node reports them, or as `routes.toml` has them until it does.
    pub(crate) links: Vec<LinkSummary>,
    /// Those that hold something.
    pub(crate) queues: Vec<Queue>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, ToSchema)]
pub(crate) struct LinkSummary {
    pub(crate) neighbour: String,
    pub(crate) up: bool,
    pub(crate) is_folder: bool,
    /// Set if it is one-way.
    pub(crate) direction: Option<Direction>,
    /// Bytes per second.
    pub(crate) send_rate: u64,
    pub(crate) receive_rate: u64,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct NodeDetail {
    pub(crate) summary: NodeSummary,
    /// The seconds by which the node's clock is ahead of the monitor's.
    pub(crate) clock_offset: i64,
    #[schema(value_type = Option<Heartbeat>)]
    pub(crate) heartbeat: Option<Arc<Heartbeat>>,
}

/// In the order in which jobs are listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum JobState {
    /// It has a problem, its destination refuses it, or its last run failed on this node.
    Troubled,
    /// Here, or anywhere in its cluster.
    Running,
    /// By itself, or by the brake.
    Paused,
    Idle,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct JobSummary {
    pub(crate) node: String,
    pub(crate) node_health: Health,
    pub(crate) monitor_may: Permission,
    pub(crate) is_braked: bool,
    pub(crate) state: JobState,
    pub(crate) job: Job,
    /// What its cluster is doing for it, if this node is in touch. In a list, it lacks its shards.
    pub(crate) cluster: Option<ClusterJob>,
    /// The newest that has ended, on any worker. In a list, it lacks its tables and notes.
    pub(crate) last_run: Option<Run>,
    /// The worker that led `last_run`, unless this node did.
    pub(crate) last_run_on: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct JobDetail {
    #[serde(flatten)]
    pub(crate) summary: JobSummary,
    /// The newest for each target.
    pub(crate) verifications: Vec<Verification>,
    /// The newest few.
    pub(crate) missed: Vec<Missed>,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct RunRecord {
    /// The monitor's own number, which is unique among all nodes.
    pub(crate) id: i64,
    pub(crate) node: String,
    pub(crate) run: Run,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct MissedRecord {
    pub(crate) id: i64,
    pub(crate) node: String,
    pub(crate) missed: Missed,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct VerificationRecord {
    pub(crate) id: i64,
    pub(crate) node: String,
    pub(crate) verification: Verification,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct LogRecord {
    pub(crate) id: i64,
    pub(crate) node: String,
    pub(crate) time: Timestamp,
    pub(crate) level: Level,
    pub(crate) job: Option<String>,
    pub(crate) text: String,
}

/// Volume and lag in steps of equal length, by the monitor's clock.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Series {
    /// In seconds.
    pub(crate) step: i64,
    /// Oldest first, and without gaps.
    pub(crate) points: Vec<Point>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, ToSchema)]
pub(crate) struct Point {
    /// When the step began.
    pub(crate) time: Timestamp,
    /// What destinations confirmed during it.
    pub(crate) files: u64,
    pub(crate) rows: u64,
    pub(crate) bytes: u64,
    /// Runs that ended so.
    pub(crate) applied: u64,
    pub(crate) failed: u64,
    /// The longest, in seconds, that a run had been waiting to be applied.
    pub(crate) lag: u64,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RoutesDraft {
    pub(crate) toml: String,
}

/// Has one of the two.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct RoutesCheck {
    pub(crate) routes: Option<Routes>,
    pub(crate) flaw: Option<Flaw>,
}
