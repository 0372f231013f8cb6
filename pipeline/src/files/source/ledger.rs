//! A job's numbered list of the files that it has sent, followed by those that it is about to send.

use std::path::Path;

use blake3::Hash;
use rusqlite::types::{FromSqlError, Type};
use rusqlite::{OptionalExtension, Params, Row, params};

use crate::Result;
use crate::files::name::Name;
use crate::files::stamp::Stamp;
use crate::files::store::{MEMORY_DAYS, Packed, Store, today};

/// Numbers are never used twice, so a cursor from a forgotten pass cannot confirm the lines of a later one.
const SCHEMA: &str = "
    CREATE TABLE lines (
        number    INTEGER PRIMARY KEY AUTOINCREMENT,
        name      BLOB NOT NULL,
        stamp     BLOB NOT NULL,
        hash      BLOB,
        to_delete INTEGER NOT NULL,
        seen_day  INTEGER NOT NULL,
        replaces  INTEGER -- the line of the version before, which stays until this one is confirmed
    ) STRICT;
    CREATE INDEX by_name ON lines (name);
    CREATE INDEX deletions ON lines (number) WHERE to_delete;
    CREATE INDEX replacements ON lines (number) WHERE replaces IS NOT NULL";

const UNSAVED_HASHES: usize = 16_384;

#[derive(Debug, Clone)]
pub(super) struct Line {
    pub number: i64,
    pub name: Name,
    pub stamp: Stamp,
    /// Known once the file has been read, unless a crash came soon after.
    pub hash: Option<Hash>,
    pub to_delete: bool,
    seen_day: i64,
}

impl Line {
    pub(super) fn content_bytes(&self) -> u64 {
        if self.stamp.is_folder { 0 } else { self.stamp.size }
    }

    fn from_row(row: &Row) -> rusqlite::Result<Self> {
        let damaged =
            |error| rusqlite::Error::FromSqlConversionFailure(1, Type::Blob, FromSqlError::other(error).into());
        Ok(Self {
            number: row.get(0)?,
            name: Name::new(row.get::<_, Vec<u8>>(1)?).map_err(damaged)?,
            stamp: row.get::<_, Packed<_>>(2)?.0,
            hash: row.get::<_, Option<[u8; 32]>>(3)?.map(Hash::from),
            to_delete: row.get(4)?,
            seen_day: row.get(5)?,
        })
    }
}

pub(super) struct Rewound {
    pub forgot_lines: bool,
    /// The ledger had never reached this place: it was lost, or restored from a backup.
    pub was_behind: bool,
}

pub(super) struct Ledger {
    store: Store,
    struck_out: Vec<i64>,
    /// Saved lazily. Without its hash, a file whose metadata alone has changed is sent again, and that is all.
    hashes: Vec<(i64, Hash)>,
}

impl Ledger {
    pub(super) fn open(path: &Path) -> Result<Self> {
        Ok(Self { store: Store::open(path, SCHEMA)?, struck_out: Vec::new(), hashes: Vec::new() })
    }

    pub(super) fn atomically<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.store.atomically(work)
    }

    /// Forgets the lines after `last`, and makes sure that new ones are numbered above it.
    pub(super) fn rewind(&mut self, last: i64) -> Result<Rewound> {
        self.save()?;
        self.atomically(|| {
            let forgot_lines = self.store.execute("DELETE FROM lines WHERE number > ?", [last])? > 0;
            let highest = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence";
            let was_behind = self.store.with(|db| db.query_row(highest, [], |row| row.get::<_, i64>(0)))? < last;
            if was_behind {
                self.store.execute("DELETE FROM sqlite_sequence", [])?;
                self.store.execute("INSERT INTO sqlite_sequence VALUES ('lines', ?)", [last])?;
            }
            Ok(Rewound { forgot_lines, was_behind })
        })
    }

    pub(super) fn latest(&self, name: &Name) -> Result<Option<Line>> {
        let query = "SELECT * FROM lines WHERE name = ? ORDER BY number DESC LIMIT 1";
        self.store.with(|db| db.prepare_cached(query)?.query_row([name.as_bytes()], Line::from_row).optional())
    }

    /// The next few lines.
    pub(super) fn lines_after(&self, number: i64) -> Result<Vec<Line>> {
        self.lines("SELECT * FROM lines WHERE number > ? ORDER BY number LIMIT 1000", [number])
    }

    /// The next few lines whose files are to be deleted.
    pub(super) fn deletions(&self, after: i64, through: i64) -> Result<Vec<Line>> {
        let query = "SELECT * FROM lines WHERE to_delete AND number > ? AND number <= ? ORDER BY number LIMIT 1000";
        self.lines(query, [after, through])
    }

    pub(super) fn append(&self, name: &Name, stamp: &Stamp, to_delete: bool, replaces: Option<&Line>) -> Result<()> {
        let insert = "INSERT INTO lines (name, stamp, to_delete, seen_day, replaces) VALUES (?, ?, ?, ?, ?)";
        let replaces = replaces.map(|line| line.number);
        self.store.execute(insert, params![name.as_bytes(), Packed(stamp), to_delete, today(), replaces]).map(drop)
    }

    /// Records that the line's content is still there, now under `stamp`.
    pub(super) fn note_seen(&self, line: &Line, stamp: &Stamp) -> Result<()> {
        if line.seen_day != today() || line.stamp != *stamp {
            let update = "UPDATE lines SET stamp = ?, seen_day = ? WHERE number = ?";
            self.store.execute(update, params![Packed(stamp), today(), line.number])?;
        }
        Ok(())
    }

    /// Forgets files only long after they went, so that a share that was unmounted for a while is not sent again.
    pub(super) fn forget_long_gone(&self) -> Result<()> {
        self.store.execute("DELETE FROM lines WHERE seen_day < ?", [today() - MEMORY_DAYS]).map(drop)
    }

    /// Drops the older versions of the lines up to `through`, since no pass will start before those again.
    pub(super) fn drop_replaced(&self, through: i64) -> Result<()> {
        self.atomically(|| {
            let delete = "DELETE FROM lines WHERE number IN
                          (SELECT replaces FROM lines WHERE replaces IS NOT NULL AND number <= ?)";
            self.store.execute(delete, [through])?;
            self.store
                .execute("UPDATE lines SET replaces = NULL WHERE replaces IS NOT NULL AND number <= ?", [through])
                .map(drop)
        })
    }

    pub(super) fn remove(&self, number: i64) -> Result<()> {
        self.store.execute("DELETE FROM lines WHERE number = ?", [number]).map(drop)
    }

    /// Gives up deleting the line's file. Without the hash, any other file of that name counts as new.
    pub(super) fn spare(&self, number: i64) -> Result<()> {
        self.store.execute("UPDATE lines SET to_delete = 0, hash = NULL WHERE number = ?", [number]).map(drop)
    }

    /// Takes effect with the next save.
    pub(super) fn strike_out(&mut self, line: &Line) {
        self.struck_out.push(line.number);
    }

    /// Takes effect with the next save.
    pub(super) fn note_hash(&mut self, line: &Line, hash: Hash) {
        self.hashes.push((line.number, hash));
    }

    /// Saves if a cursor could not be handed over safely otherwise, or to bound memory.
    pub(super) fn save_if_due(&mut self) -> Result<()> {
        if self.struck_out.is_empty() && self.hashes.len() < UNSAVED_HASHES { Ok(()) } else { self.save() }
    }

    pub(super) fn save(&mut self) -> Result<()> {
        self.atomically(|| {
            for (number, hash) in &self.hashes {
                self.store.execute("UPDATE lines SET hash = ? WHERE number = ?", params![hash.as_bytes(), number])?;
            }
            self.struck_out.iter().try_for_each(|&number| self.remove(number))
        })?;
        self.struck_out.clear();
        self.hashes.clear();
        Ok(())
    }

    fn lines(&self, query: &str, params: impl Params) -> Result<Vec<Line>> {
        self.store.with(|db| db.prepare_cached(query)?.query_map(params, Line::from_row)?.collect())
    }
}
