//! Rows from anything but a database.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::Path;
use std::sync::Arc;

use super::schema::Table;
use super::{Input, Write};
use crate::connect::{Need, Profile, Same, Shared};
use crate::{Error, ErrorKind, Finding, Result, Source};

/// What a connector's source provides. It becomes an [`Input`] with `into`.
pub(super) trait RowFeed: Debug + Same {
    fn profile(&self) -> Profile;

    /// What a job from the monitor needs exports for.
    fn needs(&self) -> Vec<Need>;

    /// Finds the mistakes that show without touching a server or disk. `write` is the target's, if the job states it.
    fn validate(&self, usage: &Usage, write: Option<Write>) -> Result<()>;

    /// Tries the source, and changes nothing.
    fn check(&self, usage: &Usage) -> Vec<Finding>;

    /// `state` is a folder that belongs to this job alone, and outlives the process.
    fn open(&self, usage: &Usage, state: &Path) -> Result<Box<dyn Source>>;

    /// A source that keeps no state and deletes nothing: of every row, or if it is `incomparable`, of the first ones.
    fn snapshot(&self, usage: &Usage) -> Result<Box<dyn Source>>;

    /// The tables of a [`snapshot`](Self::snapshot).
    fn describe(&self, usage: &Usage) -> Result<Vec<Table>>;

    /// If it archives, how many rows of each table a run would take.
    fn census(&self) -> Result<Vec<(String, u64)>> {
        Ok(Vec::new())
    }
}

/// What the rest of a job means for its source.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Usage {
    /// The values of `:name`.
    pub params: BTreeMap<String, String>,
    /// Batches end sooner than usual, at this many rows or bytes, so that a slow rate is kept smoothly.
    pub small_batches: Option<(usize, usize)>,
    /// The target keeps every row that it is sent, so a second copy would double them. Set for `open`.
    pub(super) appends: bool,
    /// A row that cannot be read is sent as a reject, and does not end the pass. Set for `open`.
    pub(super) quarantines: bool,
    /// All of the source's tables go to one. Set for `open`.
    pub(super) gathered: bool,
}

/// A connector's source, as one job uses it.
#[derive(Debug, Clone, PartialEq)]
pub struct Feed {
    pub(super) rows: Shared<dyn RowFeed>,
    pub usage: Usage,
}

impl Feed {
    pub fn profile(&self) -> Profile {
        self.rows.profile()
    }

    pub fn needs(&self) -> Vec<Need> {
        self.rows.needs()
    }

    /// If it archives, how many rows of each table a run would take.
    pub fn census(&self) -> Result<Vec<(String, u64)>> {
        self.rows.census()
    }
}

impl<T: RowFeed> From<T> for Input {
    fn from(rows: T) -> Self {
        Self::Feed(Feed { rows: Shared(Arc::new(rows)), usage: Usage::default() })
    }
}

/// For a job that has `what`, and no `write`.
pub(super) fn unstated_write(what: &str) -> Error {
    let cause = format!("a job with {what} must say what becomes of the rows already in its target");
    Error::new(ErrorKind::Config, cause, "set the target's `write` to \"replace\", \"append\" or \"merge\"")
}
