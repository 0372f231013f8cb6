//! What an engine provides so that its rows can be archived. `source/archive/` writes the SQL and holds the logic.

use std::time::Duration;

use super::reader::{Description, Reader};
use super::schema::Name;
use super::store::{Index, Link, Verdict};
use crate::{Error, ErrorKind, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    /// [`Editor::begin_edit`] works, and no statement waits more than about a second for a lock.
    Write,
}

/// A reader that knows what a delete would set off. [`Reader::end`] rolls an edit back.
pub(super) trait Editor: Reader {
    /// Every foreign key, with its tables named as [`Reader::list`] names them.
    fn foreign_keys(&mut self) -> Result<Vec<ForeignKey>>;

    fn fabric(&mut self, name: &Name) -> Result<Fabric>;

    /// How far this replica is behind. An error of kind `Config` if it is none, and of another if it is stuck.
    fn lag(&mut self) -> Result<Duration>;

    /// Takes a snapshot even if that stops the writers, since it will be let go at once.
    fn begin_briefly(&mut self) -> Result<()> {
        self.begin()
    }

    /// Begins a transaction that locks no gaps, checks foreign keys, and sees whatever others have committed.
    fn begin_edit(&mut self) -> Result<()>;

    /// Ends a `SELECT` that locks its rows. Unless it `waits`, it leaves out those that others have locked.
    fn locking(&self, waits: bool) -> &'static str {
        if waits { " FOR UPDATE" } else { " FOR UPDATE SKIP LOCKED" }
    }

    /// The names of the columns that the table has now.
    fn columns(&mut self, table: &Description) -> Result<Vec<String>>;

    /// Runs one statement on `table`, or `COMMIT`, and returns how many rows it changed. After a refusal the
    /// transaction is good only for `end`.
    fn change(&mut self, table: &Name, sql: &str) -> Result<Verdict<u64>>;
}

pub(super) struct ForeignKey {
    pub link: Link,
    /// What follows `ON DELETE`, if deleting a parent changes or deletes the child's rows.
    pub action: Option<String>,
}

impl ForeignKey {
    /// `rule` is as the standard spells it.
    pub(super) fn new(link: Link, rule: String) -> Self {
        Self { link, action: Some(rule).filter(|rule| !matches!(rule.as_str(), "RESTRICT" | "NO ACTION")) }
    }
}

/// What a table has besides its columns.
#[derive(Default)]
pub(super) struct Fabric {
    pub indexes: Vec<Index>,
    /// The columns that the engine computes, and takes no value for.
    pub generated: Vec<String>,
    /// Each column whose collation takes differing texts for equal, with that collation as SQL.
    pub loose_collations: Vec<(String, String)>,
    /// The names of the triggers and rules that a delete sets off.
    pub on_delete: Vec<String>,
    /// Why a delete could lose data.
    pub hazard: Option<Error>,
    /// The grant without which the account cannot lock and delete rows.
    pub lacks: Option<Error>,
}

pub(super) fn no_replica() -> Error {
    Error::new(ErrorKind::Config, "it is not a replica", "correct the job's `replicas`")
}

pub(super) fn not_replicating() -> Error {
    Error::new(ErrorKind::Unavailable, "its replication has stopped", "start it, or take it out of `replicas`")
}
