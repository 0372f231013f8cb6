//! What an archive remembers: each document that it has sent, and how far that has come.

use std::path::Path;

use rusqlite::{Row, params};

use crate::Result;
use crate::files::Store;
use crate::rows::search::index::Index;
use crate::rows::search::walk::Hit;

const SCHEMA: &str = "
    CREATE TABLE documents (
        id TEXT NOT NULL, index_name TEXT NOT NULL, uuid TEXT NOT NULL, routing TEXT,
        seq_no INTEGER NOT NULL, primary_term INTEGER NOT NULL, state INTEGER NOT NULL, chunk INTEGER NOT NULL,
        PRIMARY KEY (id, index_name)
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX unsettled ON documents (state, chunk) WHERE state > 0;
    CREATE TABLE counter (chunk INTEGER NOT NULL) STRICT;
    INSERT INTO counter VALUES (0)";

const ENTRIES: &str = "SELECT id, index_name, uuid, routing, seq_no, primary_term, state FROM documents";

/// The numbers are those on disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// The target may have the only copy, which nothing may overwrite.
    Gone = 0,
    Sent = 1,
    /// The target has applied it.
    Due = 2,
    /// The cluster may have been asked to delete it.
    Deleting = 3,
    /// The target may have an old version of it. It is to be sent again, or else retracted.
    Stale = 4,
    /// The target has been told to drop its version.
    Retracted = 5,
}

pub(super) struct Entry {
    pub id: String,
    pub index: String,
    pub uuid: String,
    pub routing: Option<String>,
    pub seq_no: i64,
    pub primary_term: i64,
    pub state: State,
}

pub(super) struct Ledger(pub Store);

impl Ledger {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        Store::open(&folder.join("search.db"), SCHEMA).map(Self)
    }

    /// Later chunks may or may not have arrived, so nothing of them is deleted before it has been sent again.
    pub(super) fn rewind(&self, chunk: i64) -> Result<()> {
        let sql = "UPDATE documents SET state = ? WHERE state > 0 AND chunk > ?";
        self.0.atomically(|| {
            self.0.execute(sql, [State::Stale as i64, chunk])?;
            self.0.execute("UPDATE counter SET chunk = max(chunk, ?)", [chunk]).map(drop)
        })
    }

    pub(super) fn number_chunk(&self) -> Result<i64> {
        self.0.with(|db| db.query_row("UPDATE counter SET chunk = chunk + 1 RETURNING chunk", [], |row| row.get(0)))
    }

    /// The document that has this id at the target. With no `index`, it may be of any.
    pub(super) fn holder(&self, id: &str, index: Option<&str>) -> Result<Option<Entry>> {
        let sql = format!("{ENTRIES} WHERE id = ?1 AND (?2 IS NULL OR index_name = ?2) ORDER BY state LIMIT 1");
        self.0.with(|db| db.prepare_cached(&sql)?.query_map(params![id, index], Entry::read)?.next().transpose())
    }

    pub(super) fn enter(&self, index: &Index, hit: &Hit, chunk: i64) -> Result<()> {
        let Hit { id, routing, seq_no, primary_term, .. } = hit;
        let values = params![id, index.name, index.uuid, routing, seq_no, primary_term, State::Sent as i64, chunk];
        let sql = "INSERT OR REPLACE INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        self.0.execute(sql, values).map(drop)
    }

    /// Returns how many documents of each index that makes due.
    pub(super) fn confirm(&self, chunk: i64) -> Result<Vec<(String, u64)>> {
        const COVERED: &str = "WHERE state > 0 AND state = ?1 AND chunk <= ?2";
        let (sent, count) = (State::Sent as i64, |row: &Row<'_>| Ok((row.get(0)?, row.get::<_, i64>(1)? as u64)));
        self.0.atomically(|| {
            self.0.with(|db| {
                let sql = format!("SELECT index_name, count(*) FROM documents {COVERED} GROUP BY 1");
                let counts = db.prepare(&sql)?.query_map([sent, chunk], count)?.collect();
                db.execute(&format!("UPDATE documents SET state = ?3 {COVERED}"), [sent, chunk, State::Due as i64])?;
                db.execute(&format!("DELETE FROM documents {COVERED}"), [State::Retracted as i64, chunk])?;
                counts
            })
        })
    }

    /// The oldest in this state, as long as they are of one index.
    pub(super) fn oldest(&self, state: State, limit: usize) -> Result<Vec<Entry>> {
        let sql = format!("{ENTRIES} WHERE state > 0 AND state = ? ORDER BY chunk LIMIT ?");
        let mut entries: Vec<_> = self
            .0
            .with(|db| db.prepare_cached(&sql)?.query_map([state as i64, limit as i64], Entry::read)?.collect())?;
        let uuid = entries.first().map(|entry: &Entry| entry.uuid.clone());
        entries.retain(|entry| Some(&entry.uuid) == uuid.as_ref());
        Ok(entries)
    }

    /// With a `chunk`, it becomes part of that.
    pub(super) fn set(&self, entry: &Entry, state: State, chunk: Option<i64>) -> Result<()> {
        let sql = "UPDATE documents SET state = ?, chunk = coalesce(?, chunk) WHERE id = ? AND index_name = ?";
        self.0.execute(sql, params![state as i64, chunk, entry.id, entry.index]).map(drop)
    }
}

impl Entry {
    fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        let number: i64 = row.get(6)?;
        let states = [State::Sent, State::Due, State::Deleting, State::Stale, State::Retracted];
        Ok(Self {
            id: row.get(0)?,
            index: row.get(1)?,
            uuid: row.get(2)?,
            routing: row.get(3)?,
            seq_no: row.get(4)?,
            primary_term: row.get(5)?,
            state: states.into_iter().find(|&state| state as i64 == number).unwrap_or(State::Gone),
        })
    }
}
