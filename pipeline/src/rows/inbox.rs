//! What an inbox for rows accepts.

use super::database::{Database, findings};
use super::family::Record;
use super::keeper::{Keeper, Search};
use super::pattern::Pattern;
use super::reject::{Reject, RejectFilter, Retried};
use super::schema::{Name, Table};
use super::sink::{self, Gathered, Roll, TableSink};
use super::terms::Terms;
use crate::{Finding, Item, Result, Sink, Writer};

/// A remedy. Only for such an inbox does the DDL include the grants.
pub(super) const LEAVE_DDL_TO_DBA: &str =
    "set `create = false` on the inbox and have a DBA run what `ferry preview JOB` then prints on the sending node";

/// An inbox for rows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InboxConfig {
    pub database: Database,
    /// Names or patterns of the tables that senders may write. `None` is any table in any schema.
    pub tables: Option<Vec<String>>,
    /// Whether absent tables and schemas are created.
    pub create: bool,
    /// Whether a sender may compare or look up what it wrote.
    pub read_back: bool,
    /// The writer claims no table, and leaves nothing of its stream behind once it is closed.
    pub one_off: bool,
    /// A target that holds rows is refused.
    pub only_empty: bool,
}

/// What loading some tables would take.
#[derive(Debug, Clone, Default)]
pub(super) struct Appraisal {
    /// Statements without their semicolons, in the order in which to run them.
    pub ddl: Vec<String>,
    pub findings: Vec<Finding>,
}

impl InboxConfig {
    /// Takes any table, and creates those that are absent.
    pub fn new(database: Database) -> Self {
        Self { database, tables: None, create: true, read_back: true, one_off: false, only_empty: false }
    }

    /// Finds the mistakes that show without touching the database.
    pub(super) fn validate(&self) -> Result<()> {
        Pattern::validate(self.tables.as_deref().unwrap_or_default())
    }

    /// Tries the connection and the grants. It changes nothing.
    #[doc(hidden)]
    pub fn check(&self) -> Vec<Finding> {
        let tables = self.tables.as_deref().unwrap_or_default();
        findings(self.validate().and_then(|()| self.database.connector().check_inbox(tables)))
    }

    /// Connects, and finds where `writer`'s stream stands.
    ///
    /// Another sink of the same job and shard that has staged but not committed makes this wait, and then fail as
    /// [`Unavailable`](crate::ErrorKind::Unavailable).
    pub fn open(&self, writer: &Writer) -> Result<Box<dyn Sink>> {
        Ok(Box::new(TableSink::open(self, writer)?))
    }

    /// As [`open`](Self::open), for a stream of one unit that stays unseen until [`gather`](Self::gather) publishes it.
    pub fn open_shard(&self, writer: &Writer) -> Result<Box<dyn Sink>> {
        Ok(Box::new(TableSink::open_shard(self, writer)?))
    }

    /// Publishes the shards of `asker`'s job together, once they are all in. `expect` hears of them just before.
    pub fn gather(
        &self,
        asker: &Writer,
        roll: &Roll,
        expect: &mut dyn FnMut(Vec<Item>) -> Result<()>,
    ) -> Result<Gathered> {
        sink::gather(self, asker, roll, expect)
    }

    /// Passes on the rejects in the inbox's tables, oldest first.
    pub fn rejects(&self, filter: &RejectFilter, each: &mut dyn FnMut(Reject) -> Result<()>) -> Result<()> {
        sink::list_rejects(self, filter, true, each)
    }

    /// As [`rejects`](Self::rejects), with each `row` left unread and null.
    pub fn rejects_without_rows(
        &self,
        filter: &RejectFilter,
        each: &mut dyn FnMut(Reject) -> Result<()>,
    ) -> Result<()> {
        sink::list_rejects(self, filter, false, each)
    }

    /// How many rejects the inbox's tables have from the nodes that `is_sender` accepts.
    pub fn count_rejects(&self, is_sender: &dyn Fn(&str) -> bool) -> Result<u64> {
        sink::count_rejects(self, is_sender)
    }

    /// Applies the quarantined rows that now fit. A row that stops a job is left to the node, which retries by itself.
    pub fn retry(&self, filter: &RejectFilter) -> Result<Retried> {
        sink::retry_rejects(self, filter)
    }

    /// Drops quarantined rows, and lets a stopped load go on without its row. Returns how many there were.
    ///
    /// No row that stops an archive can be skipped, and one that an archive has set aside only by its id.
    pub fn skip(&self, filter: &RejectFilter) -> Result<u64> {
        sink::skip_rejects(self, filter)
    }

    /// The full name of the target, if it exists. Refused unless the inbox lists it and it is the writer's job's.
    pub(super) fn locate(&self, writer: &Writer, table: &Table, terms: &Terms) -> Result<Option<Name>> {
        sink::locate(self, writer, table, terms)
    }
}

impl Keeper for InboxConfig {
    fn appraise(&self, asker: &Writer, loads: &[(Table, Terms)]) -> Result<Appraisal> {
        sink::appraise(self, asker, loads)
    }

    fn reads_back(&self) -> bool {
        self.read_back
    }

    fn find(&self, asker: &Writer, search: &Search) -> Result<Vec<Record>> {
        sink::find(self, asker, search)
    }
}
