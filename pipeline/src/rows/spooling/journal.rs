//! What a node's spooling inboxes of one kind remember: each stream's place, the renames that it owes, and each file's job.

use std::path::{Path, PathBuf};

use rusqlite::{OptionalExtension, Params, params};
use serde::{Deserialize, Serialize};

use crate::files::{Packed, Store};
use crate::{Error, ErrorKind, Result, Writer};

const SCHEMA: &str = "
    CREATE TABLE streams (
        stream   TEXT PRIMARY KEY,
        job      TEXT NOT NULL,
        epoch    INTEGER NOT NULL,
        revision INTEGER NOT NULL,
        closed   INTEGER NOT NULL,
        state    BLOB NOT NULL
    ) STRICT;
    CREATE INDEX by_job ON streams (job);
    CREATE TABLE tables (
        path   BLOB PRIMARY KEY, -- of a replaced file, or of numbered files without their ends
        owner  TEXT,             -- the job that replaces the file
        number INTEGER NOT NULL  -- of the last numbered file, which a consumer may have taken away
    ) STRICT";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(in crate::rows) struct State {
    pub staged: u64,
    pub applied: u64,
    pub bookmark: Vec<u8>,
    /// The length of the open unit's spool.
    pub spooled: Option<u64>,
    /// Finished files that are to get their names. One that is gone has got it.
    pub owed: Vec<Rename>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in crate::rows) struct Rename {
    pub hidden: String,
    pub stem: String,
    pub replaces: bool,
}

pub(in crate::rows) struct Journal {
    store: Store,
    writer: Writer,
    /// Names the streams that take one another's place.
    job: String,
    /// Rises whenever a sink opens the stream, which shuts out the one before.
    revision: i64,
}

impl Journal {
    /// Returns the stream's state, and whether it is closed.
    pub(super) fn open(folder: &Path, place: &Path, writer: &Writer) -> Result<(Self, State, bool)> {
        let job = format!("{}/{}/{}/{}", writer.origin, writer.job, writer.shard, place.display());
        let mut journal =
            Self { store: Store::open(&folder.join("journal.db"), SCHEMA)?, writer: writer.clone(), job, revision: 0 };
        let (stream, job, epoch) = (&writer.stream, &journal.job, writer.epoch as i64);
        let (revision, is_closed, Packed(state)) = journal.store.atomically(|| {
            let join = "INSERT INTO streams VALUES (?, ?, ?, 0, 0, ?) ON CONFLICT DO UPDATE SET revision = revision + 1";
            journal.execute(join, params![stream, job, epoch, Packed(State::default())])?;
            let close = "UPDATE streams SET closed = 1 WHERE job = ?1 AND epoch < (SELECT max(epoch) FROM streams WHERE job = ?1)";
            journal.execute(close, [job])?;
            let query = "SELECT revision, closed, state FROM streams WHERE stream = ?";
            journal.store.with(|db| db.query_row(query, [stream], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?))))
        })?;
        journal.revision = revision;
        Ok((journal, state, is_closed))
    }

    /// The job's streams that were closed, each with the renames that it may still owe.
    pub(in crate::rows) fn closed_streams(&self) -> Result<Vec<(String, State)>> {
        let query = "SELECT stream, state FROM streams WHERE job = ? AND closed ORDER BY epoch";
        self.store.with(|db| {
            db.prepare(query)?.query_map([&self.job], |row| Ok((row.get(0)?, row.get::<_, Packed<_>>(1)?.0)))?.collect()
        })
    }

    /// What any stream's last commit owed.
    pub(in crate::rows) fn owed_by(&self, stream: &str) -> Result<Vec<Rename>> {
        let query = "SELECT state FROM streams WHERE stream = ?";
        let state =
            self.store.with(|db| db.query_row(query, [stream], |row| row.get::<_, Packed<State>>(0)).optional())?;
        Ok(state.map(|Packed(state)| state.owed).unwrap_or_default())
    }

    /// Fails if the stream was closed, or another sink has opened it.
    pub(in crate::rows) fn check_turn(&self) -> Result<()> {
        let query = "SELECT 1 FROM streams WHERE stream = ? AND revision = ? AND NOT closed";
        let is_ours =
            self.store.with(|db| db.prepare_cached(query)?.exists(params![self.writer.stream, self.revision]))?;
        let overtaken =
            || Error::new(ErrorKind::Unavailable, "another writer has taken this stream's place", "wait for it");
        is_ours.then_some(()).ok_or_else(overtaken)
    }

    pub(in crate::rows) fn save(&self, state: &State, closes: bool) -> Result<()> {
        self.store.atomically(|| {
            self.check_turn()?;
            let update = "UPDATE streams SET state = ?, closed = ? WHERE stream = ?";
            self.execute(update, params![Packed(state), closes, self.writer.stream])
        })
    }

    /// Makes the file this job's, unless it is there and another job's. Otherwise each would erase the other's rows.
    pub(in crate::rows) fn claim(&self, path: &Path, is_there: impl Fn() -> Result<bool>) -> Result<()> {
        let (key, us) =
            (path.as_os_str().as_encoded_bytes(), format!("job {} of {}", self.writer.job, self.writer.origin));
        self.store.atomically(|| {
            let query = "SELECT owner FROM tables WHERE path = ?";
            let owner =
                self.store.with(|db| db.query_row(query, [key], |row| row.get::<_, Option<String>>(0)).optional())?;
            match owner.flatten() {
                Some(owner) if owner == us => Ok(()),
                Some(owner) if is_there()? => {
                    let cause = format!("the file {:?} belongs to {owner}", path.file_name().unwrap_or_default());
                    Err(Error::new(ErrorKind::NotAllowed, cause, "choose another target table, or remove that file"))
                }
                _ => self.execute(
                    "INSERT INTO tables VALUES (?1, ?2, 0) ON CONFLICT DO UPDATE SET owner = ?2",
                    params![key, us],
                ),
            }
        })
    }

    /// Notes that this job has written there.
    pub(in crate::rows) fn remember(&self, path: &Path) -> Result<()> {
        self.execute(
            "INSERT OR IGNORE INTO tables VALUES (?, NULL, 0)",
            [self.ours(path).as_os_str().as_encoded_bytes()],
        )
    }

    pub(in crate::rows) fn remembers(&self, path: &Path) -> Result<bool> {
        let (query, key) = ("SELECT 1 FROM tables WHERE path = ?", self.ours(path));
        self.store.with(|db| db.prepare(query)?.exists([key.as_os_str().as_encoded_bytes()]))
    }

    fn ours(&self, path: &Path) -> PathBuf {
        path.join(&self.writer.origin).join(&self.writer.job)
    }

    pub(in crate::rows) fn next_number(&self, path: &Path) -> Result<i64> {
        let take =
            "INSERT INTO tables VALUES (?, NULL, 1) ON CONFLICT DO UPDATE SET number = number + 1 RETURNING number";
        self.store.atomically(|| {
            self.store.with(|db| db.query_row(take, [path.as_os_str().as_encoded_bytes()], |row| row.get(0)))
        })
    }

    fn execute(&self, statement: &str, params: impl Params) -> Result<()> {
        self.store.execute(statement, params).map(drop)
    }
}
