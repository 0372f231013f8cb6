//! What a job reads from a database.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};

use super::database::{Database, findings};
use super::family::{Family, Record, Row};
use super::keeper::KeyRange;
use super::pattern::Pattern;
use super::schema::{Name, Table};
use super::source::archive::{self, Archive, By, Sample};
use super::source::{self, Replica, Shard, TableSource};
use crate::connect::List;
use crate::{Error, ErrorKind, Finding, Result, Source};

/// A job's source. `docs/modes.md` is the manual.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourceConfig {
    pub database: Database,
    /// Names or patterns, in the default schema unless they name one: `orders`, `hr.item_*`.
    pub tables: Vec<String>,
    /// Names or patterns to leave out.
    pub exclude: Vec<String>,
    /// One `SELECT`, read as a table named `query`. With it, `tables` and `exclude` are not used.
    pub query: Option<String>,
    /// The values of `:name` in `query` and `where`.
    pub params: BTreeMap<String, String>,
    pub mode: Mode,
    /// For every table.
    pub settings: TableSettings,
    /// By a table's name or pattern. What is set here takes the place of what `settings` has.
    pub table: BTreeMap<String, TableSettings>,
    /// How late a row may commit and still be read by mode `incremental`. `None` is five minutes.
    pub lookback: Option<Duration>,
    pub start: Start,
    /// How many connections may read one table at once.
    pub shards: u32,
    /// `node/job`, from which triggers, their log and a slot take their names.
    pub owner: String,
    /// The tables that a reload copies afresh. Empty is all of them.
    pub reload_only: Vec<String>,
    /// The target keeps every row that it is sent, so a second copy would double them. A flow sets this.
    pub appends: bool,
    /// Batches end sooner than usual, at this many rows or bytes, so that a slow rate is kept smoothly.
    pub small_batches: Option<(usize, usize)>,
    /// The caller goes on to [`Source::extend`] each pass, so the log is not hung up on between them.
    pub lingers: bool,
    /// Only this part is read, since other nodes read the rest.
    pub shard: Option<Shard>,
    /// Another node may take the job over at any moment, with nothing of this one's spool.
    pub changes_hands: bool,
    /// `tables` names only some of the job's, so `table` may have settings for others. A preview sets this.
    pub is_excerpt: bool,
    /// For mode `archive`.
    pub archiving: Archiving,
}

/// `docs/archive.md` is the manual.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Archiving {
    /// Of every root table.
    pub children: Vec<Children>,
    /// `delete = false`.
    pub only_copies: bool,
    /// Deleting waits while any of these, each with its connection's name, is more than `max_lag` behind.
    pub replicas: Vec<(String, Database)>,
    /// `None` is five seconds.
    pub max_lag: Option<Duration>,
    /// How many root rows one transaction may delete. `None` is as many as have 5000 rows in all.
    pub batch: Option<usize>,
    /// A root's column of dates or times, and the unit by which it is split: `day`, `month` or `year`.
    pub split: Option<(String, String)>,
    /// All root tables go to one target, so they share their keys. A flow sets this.
    pub gathered: bool,
    /// A run takes the I-th of every N periods, or else root tables. I counts from 1.
    pub shard: Option<(u32, u32)>,
}

impl Archiving {
    pub(super) const DEFAULT_ROWS: u64 = 5000;
    pub(super) const DEFAULT_MAX_LAG: Duration = Duration::from_secs(5);

    fn validate(&self) -> Result<()> {
        let refuse = |cause: &str, remedy: &str| Err(Error::new(ErrorKind::Config, cause, remedy));
        if self.batch == Some(0) {
            return refuse("a `batch` of no rows would delete nothing", "choose 1 or more");
        }
        if self.shard.is_some_and(|(shard, shards)| !(1..=shards).contains(&shard)) {
            return refuse("there is no such shard", "write I/N, with I from 1 to N");
        }
        self.split.iter().try_for_each(|(_, by)| By::parse(by).map(drop))
    }
}

/// The rows of one table that belong to a parent's row.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Children {
    pub table: String,
    /// The parent's column for each of this table's.
    pub on: BTreeMap<String, String>,
    #[serde(default)]
    pub children: Vec<Children>,
}

/// Tables' positions hold a hash of these numbers, so they must not change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Every row, on each run.
    #[default]
    Full = 0,
    /// The rows whose cursor has moved.
    Incremental = 1,
    /// The rows that triggers have seen change.
    Trigger = 2,
    /// The changes in the database's own log.
    Log = 3,
    /// Rows with their children, which are deleted once the target has them.
    Archive = 4,
}

impl Mode {
    /// Whether it sees every change, deletions included.
    pub fn follows_changes(self) -> bool {
        matches!(self, Self::Trigger | Self::Log)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    #[default]
    Beginning,
    /// Skips the first copy.
    Now,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TableSettings {
    /// A row is read when any of these has moved.
    #[serde(deserialize_with = "one_or_many")]
    pub cursor: Vec<String>,
    /// A condition in the source's own SQL.
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// Empty is the primary key.
    #[serde(deserialize_with = "one_or_many")]
    pub key: Vec<String>,
    /// Empty is all of them.
    #[serde(deserialize_with = "one_or_many")]
    pub columns: Vec<String>,
}

impl SourceConfig {
    pub(super) const DEFAULT_LOOKBACK: Duration = Duration::from_secs(5 * 60);
    pub const MAX_SHARDS: u32 = 16;

    /// Every table of the default schema, whole.
    pub fn new(database: Database) -> Self {
        Self {
            database,
            tables: vec!["*".into()],
            exclude: Vec::new(),
            query: None,
            params: BTreeMap::new(),
            mode: Mode::default(),
            settings: TableSettings::default(),
            table: BTreeMap::new(),
            lookback: None,
            start: Start::default(),
            shards: 1,
            owner: String::new(),
            reload_only: Vec::new(),
            appends: false,
            small_batches: None,
            lingers: false,
            shard: None,
            changes_hands: false,
            is_excerpt: false,
            archiving: Archiving::default(),
        }
    }

    /// Finds the mistakes that show without touching the database.
    pub(super) fn validate(&self) -> Result<()> {
        let refuse = |cause: &str, remedy: &str| Err(Error::new(ErrorKind::Config, cause, remedy));
        let has_cursor = self.table.values().chain([&self.settings]).any(|settings| !settings.cursor.is_empty());
        let is_incremental = self.mode == Mode::Incremental;
        if self.query.is_none() && self.tables.is_empty() {
            return refuse(
                "the source names no tables",
                "list names or patterns in `tables`, or write [\"*\"] for all",
            );
        }
        if self.query.is_some() && self.mode.follows_changes() {
            return refuse("a query has neither triggers nor a log", "name `tables`, or use mode \"incremental\"");
        }
        if self.mode == Mode::Archive {
            self.archiving.validate()?;
            if self.query.is_some() {
                return refuse(
                    "a query has no rows of its own to archive",
                    "name `tables`, and choose rows with `where`",
                );
            }
            if self.start == Start::Now || self.shards > 1 {
                return refuse("mode \"archive\" takes neither `start` nor `shards`", "remove them");
            }
        } else if self.archiving != Archiving::default() {
            return refuse("`children` and its like belong to mode \"archive\"", "set that mode, or remove them");
        }
        if is_incremental && !has_cursor {
            return refuse("mode \"incremental\" has no `cursor`", "name a column that rises whenever a row changes");
        }
        if !is_incremental && (has_cursor || self.lookback.is_some()) {
            return refuse("`cursor` and `lookback` belong to mode \"incremental\"", "set that mode, or remove them");
        }
        if self.mode == Mode::Full && self.start == Start::Now {
            return refuse("mode \"full\" has no first copy to skip", "remove `start`, or choose another mode");
        }
        if !(1..=Self::MAX_SHARDS).contains(&self.shards) {
            return refuse("`shards` is out of range", &format!("choose 1 to {}", Self::MAX_SHARDS));
        }
        let overridden: Vec<_> = self.table.keys().cloned().collect();
        [&self.tables, &self.exclude, &self.reload_only, &overridden]
            .into_iter()
            .try_for_each(|it| Pattern::validate(it))
    }

    /// Tries the connection, the grants and the settings, and warns of what a target will not get exactly.
    #[doc(hidden)]
    pub fn check(&self) -> Vec<Finding> {
        let check = if self.mode == Mode::Archive { archive::check } else { source::check };
        findings(self.validate().and_then(|()| check(self)))
    }

    /// Does not connect: a pass does. `state` is a folder that belongs to this job alone, and outlives the process.
    #[doc(hidden)]
    pub fn open(&self, state: &Path) -> Result<Box<dyn Source>> {
        self.validate()?;
        Ok(match self.mode {
            Mode::Log => Box::new(Replica::new(self.clone(), state)),
            Mode::Archive => Box::new(Archive::new(self.clone(), state)),
            _ => Box::new(TableSource::new(self.clone(), Some(state))),
        })
    }

    /// A source of every row that the job covers, as whole loads. It keeps no state and changes nothing. Of an
    /// archive it has only the first records of each root.
    #[doc(hidden)]
    pub fn snapshot(&self) -> Result<Box<dyn Source>> {
        self.validate()?;
        Ok(match self.mode {
            Mode::Archive => Box::new(Sample::new(self.clone())),
            _ => Box::new(TableSource::new(Self { mode: Mode::Full, ..self.clone() }, None)),
        })
    }

    /// Removes the job's triggers, log table and slot from the database, whatever its mode is now. Says what it removed.
    pub fn retire(&self) -> Result<Vec<String>> {
        source::retire(self)
    }

    /// Sees that the job does the source no harm, whether or not it runs. Returns how many bytes of its log the database
    /// keeps for the job's sake, if it keeps any. It connects each time.
    pub fn tend_log(&self) -> Result<Option<u64>> {
        source::tend_log(self)
    }

    /// The tables as a pass would yield them, in its order.
    pub(super) fn describe(&self) -> Result<Vec<Table>> {
        self.validate()?;
        match self.mode {
            Mode::Archive => Ok(self.families()?.into_iter().flat_map(|(_, tables)| tables).collect()),
            _ => source::describe(self),
        }
    }

    /// How many rows of each table an archive would take now, unless it would be refused.
    pub fn census(&self) -> Result<Vec<(String, u64)>> {
        self.validate()?;
        archive::census(self)
    }

    /// Each root with its tables, in the order of [`Family::tables`]. Only an archive's have children.
    pub(super) fn families(&self) -> Result<Vec<(Family, Vec<Table>)>> {
        self.validate()?;
        archive::families(self)
    }

    /// The first records of a range in the order of their keys, whatever `where` says, and whether it may hold more.
    pub(super) fn find_live(&self, root: &Name, range: &KeyRange, limit: usize) -> Result<(Vec<Record>, bool)> {
        self.validate()?;
        archive::find_live(self, root, range, limit)
    }

    /// Inserts an archived record in one transaction, unless its key is live. `tables` has the columns that the record
    /// has. `state` is as for [`open`](Self::open), and a run may be under way.
    pub(super) fn put_back(&self, state: &Path, root: &Name, tables: &[Table], record: &Record) -> Result<()> {
        self.validate()?;
        archive::put_back(self, state, root, tables, record)
    }

    /// The roots from which this job has deleted a record with that key.
    pub(super) fn archived_from(&self, state: &Path, key: &Row) -> Result<Vec<Name>> {
        self.validate()?;
        archive::archived_from(self, state, key)
    }
}

fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Vec<String>, D::Error> {
    List::deserialize(deserializer).map(|names| names.0)
}
