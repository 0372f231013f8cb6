//! The node's record of where each stream of files stands, and of what each job has delivered.

use std::path::Path;

use rusqlite::{Params, Row, params};
use serde::{Deserialize, Serialize};

use super::part::Progress;
use super::staging::Arrival;
use crate::files::store::{MEMORY_DAYS, Packed, Store, today};
use crate::{Error, ErrorKind, Position, Result, Writer};

/// `job` is a digest of the inbox, the origin and the job's name.
const SCHEMA: &str = "
    CREATE TABLE streams (
        stream TEXT PRIMARY KEY,
        state  BLOB NOT NULL,
        intent BLOB,
        closed INTEGER NOT NULL DEFAULT 0,
        staged INTEGER NOT NULL DEFAULT 0, -- as in `state`, for compare-and-set
        job    BLOB NOT NULL,
        shard  INTEGER NOT NULL,
        epoch  INTEGER NOT NULL
    ) STRICT;
    CREATE INDEX successions ON streams (job, shard, epoch);
    CREATE TABLE delivered (
        job     BLOB NOT NULL,
        name    BLOB NOT NULL,
        version BLOB NOT NULL,
        day     INTEGER NOT NULL,
        PRIMARY KEY (job, name)
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE upkeep (day INTEGER NOT NULL) STRICT;
    INSERT INTO upkeep VALUES (0)";

/// Where a commit leaves a stream.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct State {
    pub staged: u64,
    pub bookmark: Vec<u8>,
    pub part: Option<Progress>,
}

impl State {
    pub(super) fn position(&self, closed: bool) -> Position {
        let applied = self.part.as_ref().map_or(self.staged, |part| part.slot.number);
        Position { staged: self.staged, applied, bookmark: self.bookmark.clone(), closed, rejected: None }
    }
}

/// A commit whose files are durable, but perhaps not yet in place.
#[derive(Serialize, Deserialize)]
pub(super) struct Intent {
    pub state: State,
    /// The length of the manifest.
    pub arrivals: u64,
}

pub(super) struct Record {
    pub stream: String,
    pub state: State,
    pub intent: Option<Intent>,
    pub closed: bool,
}

impl Record {
    fn from_row(row: &Row) -> rusqlite::Result<Self> {
        let (Packed(state), intent) = (row.get(1)?, row.get::<_, Option<Packed<_>>>(2)?);
        Ok(Self { stream: row.get(0)?, state, intent: intent.map(|intent| intent.0), closed: row.get(3)? })
    }
}

/// The journal, as one job that writes to one inbox sees it.
pub(super) struct Journal {
    store: Store,
    job: [u8; 16],
}

impl Journal {
    pub(super) fn open(path: &Path, inbox: &Path, writer: &Writer) -> Result<Self> {
        let mut hasher = blake3::Hasher::new();
        for part in [inbox.as_os_str().as_encoded_bytes(), writer.origin.as_bytes(), writer.job.as_bytes()] {
            hasher.update(&(part.len() as u64).to_be_bytes()).update(part);
        }
        let mut job = [0; 16];
        hasher.finalize_xof().fill(&mut job);
        Ok(Self { store: Store::open(path, SCHEMA)?, job })
    }

    /// Adds the stream if it is new. Returns the streams, perhaps this one, that are outdated but not yet closed.
    /// Of two with the same epoch, the one that came later stays.
    pub(super) fn enrol(&self, writer: &Writer) -> Result<Vec<Record>> {
        let epoch = i64::try_from(writer.epoch).unwrap_or(i64::MAX);
        self.store.atomically(|| {
            // An inbox that was moved has a new digest.
            let insert = "INSERT INTO streams (stream, state, job, shard, epoch) VALUES (?1, ?2, ?3, ?4, ?5)
                          ON CONFLICT DO UPDATE SET job = ?3 WHERE job <> ?3";
            self.store
                .execute(insert, params![writer.stream, Packed(State::default()), self.job, writer.shard, epoch])?;
            let outdated = "SELECT * FROM streams WHERE job = ?1 AND shard = ?2 AND NOT closed AND rowid <>
                (SELECT rowid FROM streams WHERE job = ?1 AND shard = ?2 ORDER BY epoch DESC, rowid DESC LIMIT 1)";
            self.store.with(|db| {
                db.prepare(outdated)?.query_map(params![self.job, writer.shard], Record::from_row)?.collect()
            })
        })
    }

    pub(super) fn record(&self, stream: &str) -> Result<Record> {
        self.store.with(|db| db.query_row("SELECT * FROM streams WHERE stream = ?", [stream], Record::from_row))
    }

    /// Moves a stream that stands at `from`, with nothing to publish.
    pub(super) fn advance(&self, stream: &str, from: u64, state: &State) -> Result<()> {
        let update = "UPDATE streams SET state = ?, staged = ?
                      WHERE stream = ? AND staged = ? AND intent IS NULL AND NOT closed";
        self.compare_and_set(update, params![Packed(state), state.staged.cast_signed(), stream, from.cast_signed()])
    }

    pub(super) fn intend(&self, stream: &str, from: u64, intent: &Intent) -> Result<()> {
        let update = "UPDATE streams SET intent = ? WHERE stream = ? AND staged = ? AND intent IS NULL AND NOT closed";
        self.compare_and_set(update, params![Packed(intent), stream, from.cast_signed()])
    }

    /// Ends the stream's intent, and remembers what was published. With no new `state`, it stays where it was.
    pub(super) fn conclude(
        &self,
        stream: &str,
        state: Option<&State>,
        published: impl Iterator<Item = Result<Arrival>>,
    ) -> Result<()> {
        let day = today();
        self.store.atomically(|| {
            for arrival in published {
                let arrival = arrival?;
                let insert = "INSERT OR REPLACE INTO delivered VALUES (?, ?, ?, ?)";
                self.store.execute(insert, params![self.job, arrival.name.as_bytes(), version(&arrival), day])?;
            }
            if self.store.execute("UPDATE upkeep SET day = ?1 WHERE day <> ?1", [day])? > 0 {
                self.store.execute("DELETE FROM delivered WHERE day < ?", [day - MEMORY_DAYS])?;
            }
            let update = "UPDATE streams SET intent = NULL, state = coalesce(?, state), staged = coalesce(?, staged)
                          WHERE stream = ? AND intent IS NOT NULL";
            self.compare_and_set(
                update,
                params![state.map(Packed), state.map(|state| state.staged.cast_signed()), stream],
            )
        })
    }

    /// Whether this is the version that the job last delivered under its name.
    pub(super) fn has_delivered(&self, arrival: &Arrival) -> Result<bool> {
        let query = "SELECT 1 FROM delivered WHERE job = ? AND name = ? AND version = ?";
        self.store
            .with(|db| db.prepare_cached(query)?.exists(params![self.job, arrival.name.as_bytes(), version(arrival)]))
    }

    pub(super) fn close(&self, stream: &str) -> Result<()> {
        self.store.execute("UPDATE streams SET closed = 1, intent = NULL WHERE stream = ?", [stream]).map(drop)
    }

    fn compare_and_set(&self, update: &str, params: impl Params) -> Result<()> {
        if self.store.execute(update, params)? == 1 { Ok(()) } else { Err(superseded()) }
    }
}

/// A file's hash and time. A folder has only one version.
fn version(arrival: &Arrival) -> impl rusqlite::ToSql {
    Packed(arrival.file.map(|file| (file.hash, arrival.modified)))
}

pub(super) fn superseded() -> Error {
    Error::new(ErrorKind::Other, "the stream was closed, or another writer has taken it over", "run the job again")
}
