//! A node's description of itself.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// All that a node is doing at one moment. Only the newest matters.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Heartbeat {
    /// By the node's clock, as are all times that it reports.
    pub time: Timestamp,
    pub started: Timestamp,
    pub version: String,
    pub time_zone: String,
    #[serde(deserialize_with = "Permission::or_least")]
    pub monitor_may: Permission,
    /// The emergency brake is on.
    pub is_braked: bool,
    pub routes_hash: String,
    /// Edits that were refused.
    pub config_errors: Vec<String>,
    pub spool_used: u64,
    pub spool_capacity: u64,
    pub links: Vec<Link>,
    pub queues: Vec<Queue>,
    /// What it has sent over one-way paths, and can send again. The newest 100.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unconfirmed: Vec<Unconfirmed>,
    /// What comes to it over one-way paths, and stands still. The oldest 100.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<Gap>,
    /// If it is a worker in one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<super::Cluster>,
    pub jobs: Vec<Job>,
    pub inboxes: Vec<Inbox>,
    pub exports: Vec<Export>,
}

/// What a node lets the monitor do. Each includes those before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Permission {
    View,
    #[default]
    Control,
    Edit,
}

impl Permission {
    /// A value from a later version would otherwise cost the monitor every heartbeat of that node.
    fn or_least<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let name = String::deserialize(from)?;
        Ok([Self::Control, Self::Edit].into_iter().find(|known| known.name() == name).unwrap_or(Self::View))
    }

    /// As `node.toml` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::View => "view",
            Self::Control => "control",
            Self::Edit => "edit",
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Link {
    pub neighbour: String,
    pub up: bool,
    pub since: Option<Timestamp>,
    pub problem: Option<String>,
    /// Bytes since the node started.
    pub sent: u64,
    pub received: u64,
    /// It is a folder, and is up while this node can use that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_folder: bool,
    /// Set if it is one-way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub direction: Option<Direction>,
}

/// Of a one-way link, as one of its ends sees it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Out,
    In,
}

/// A stream that has left over a one-way path.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Unconfirmed {
    pub job: String,
    /// `node:inbox`.
    pub to: String,
    /// How many packets have been sent.
    pub packets: u64,
    /// The first of them that `ferry resend` can send again.
    pub kept_from: u64,
    pub kept_bytes: u64,
}

/// A stream that comes over a one-way path and stands still. Its origin cannot know.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Gap {
    pub origin: String,
    pub job: String,
    pub inbox: String,
    /// How many packets have not arrived. If none, the inbox refuses the stream.
    pub missing: u64,
    /// The first of them, for `ferry resend --from`.
    pub from: Option<u64>,
    /// The bytes that have arrived and wait.
    pub waiting: u64,
    pub problem: Problem,
}

/// The bytes that a node holds of all streams from one node to another.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Queue {
    pub origin: String,
    pub destination: String,
    /// Not yet sent on, or not yet taken by the inbox.
    pub waiting: u64,
    /// Now with later hops, and kept until the destination confirms it.
    pub unconfirmed: u64,
    pub next_hop: Option<String>,
    pub reachable: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Job {
    pub name: String,
    /// `files`, `data files`, `full`, `incremental`, `trigger`, `log`, `archive`, `kafka` or `search`.
    pub mode: String,
    /// A connection's name or a path.
    pub source: String,
    /// Each is `node:inbox`.
    pub to: Vec<String>,
    /// As its file says it, such as `every 10s`. `None` if it runs only on request.
    pub schedule: Option<String>,
    pub next_run: Option<Timestamp>,
    pub is_paused: bool,
    /// It came from the monitor, which may therefore edit it.
    pub is_deployed: bool,
    /// The workers of the node's cluster share it. Each tells only of the runs that it leads.
    #[serde(default)]
    pub is_in_cluster: bool,
    /// Something that needs an operator, whether or not a run is under way.
    pub problem: Option<Problem>,
    /// The age in seconds of the oldest run that is not applied yet. For a job that streams changes, how far its
    /// target may be behind its source.
    pub lag: u64,
    /// How many bytes of its log the source database keeps for this job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retained_log: Option<u64>,
    /// A job that follows changes tells of few of its runs. This is what the others have delivered since the node
    /// started. `None` for any other job.
    pub untold: Option<Tally>,
    /// The oldest few of those that have not ended.
    pub runs: Vec<Run>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Run {
    pub id: u64,
    pub job: String,
    pub to: Vec<String>,
    pub state: State,
    /// Who or what began it: `request`, `schedule`, `after`, `watch`, `retry` or `monitor`.
    pub trigger: String,
    pub accepted: Timestamp,
    /// When reading began.
    pub began: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    /// As far as the source could tell beforehand.
    pub expected: Tally,
    pub read: Tally,
    /// Durable at the destination.
    pub staged: Tally,
    /// The file or table that is being read.
    pub subject: Option<String>,
    pub tables: Vec<TableProgress>,
    /// For an archive: what has become of each source table's rows. At most 200.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub accounts: Vec<TableAccount>,
    /// Why it stands still, if it will go on by itself.
    pub waiting: Option<String>,
    /// It stands still as its operator wants: paused, outside its window, or awaiting its turn.
    pub is_held: bool,
    /// Why the destination takes no more, until somebody sees to it.
    pub refusal: Option<Problem>,
    pub error: Option<Problem>,
    /// When it will be tried again, if it failed.
    pub retry_at: Option<Timestamp>,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Queued,
    Reading,
    Spooled,
    Applied,
    /// All of it has left over a one-way path, and nothing will confirm it.
    Sent,
    Failed,
    Cancelled,
    #[serde(other)]
    Unknown,
}

impl State {
    pub fn is_success(self) -> bool {
        matches!(self, Self::Applied | Self::Sent)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Tally {
    pub files: u64,
    pub tables: u64,
    pub rows: u64,
    pub bytes: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TableProgress {
    pub table: String,
    pub rows: u64,
    /// The source's estimate, if it has one.
    pub expected: Option<u64>,
    pub is_read: bool,
}

/// Over a run that ends well, `read` is `written` plus `rejected`, and `written` is `deleted` plus `kept`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TableAccount {
    pub table: String,
    pub read: u64,
    /// Applied at the target.
    pub written: u64,
    /// Not fit to be archived, and left where they are.
    pub rejected: u64,
    pub deleted: u64,
    /// Written and not deleted: their unit had changed, or the job only copies.
    pub kept: u64,
}

/// The sum keeps its own `table`.
impl std::ops::AddAssign<&Self> for TableAccount {
    fn add_assign(&mut self, other: &Self) {
        self.read += other.read;
        self.written += other.written;
        self.rejected += other.rejected;
        self.deleted += other.deleted;
        self.kept += other.kept;
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub cause: String,
    /// Empty if the cause says it already.
    pub remedy: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Inbox {
    pub name: String,
    /// `files`, `rows`, `data files` or `kafka`.
    pub kind: String,
    pub allow: Vec<String>,
    /// Rows that it could not apply.
    pub rejects: u64,
}

/// What a job from the monitor may read, and where it may send it. It has a connection or a path.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Export {
    /// What the connection is to, such as `database` or `kafka`. Empty for a path.
    #[serde(default)]
    pub kind: String,
    pub connection: Option<String>,
    pub path: Option<String>,
    /// Patterns. `None` is any table, and any query.
    pub tables: Option<Vec<String>>,
    pub to: Vec<String>,
    pub modify: bool,
}

/// A valid `routes.toml`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Routes {
    pub toml: String,
    pub hash: String,
    pub monitor: Option<String>,
    pub nodes: Vec<String>,
    /// Who dials, and whom.
    pub links: Vec<(String, String)>,
}

/// What is wrong with a file.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Flaw {
    pub line: Option<usize>,
    pub message: String,
}
