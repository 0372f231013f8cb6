//! What a job remembers beside its cursor: the tables that it has seen, and progress too large for a cursor.

use std::path::Path;

use rusqlite::{OptionalExtension, params};

use super::progress::Progress;
use super::read::Shape;
use crate::Result;
use crate::files::{Packed, Store};
use crate::rows::schema::Table;

const SCHEMA: &str = "
    CREATE TABLE shapes (name TEXT PRIMARY KEY, topic TEXT NOT NULL, database TEXT, definition BLOB NOT NULL) STRICT;
    CREATE TABLE progress (number INTEGER PRIMARY KEY, progress BLOB NOT NULL) STRICT";

/// The number of the place at which a job with `start = "now"` began.
const BEGINNING: i64 = 0;

pub(super) struct Ledger(Store);

impl Ledger {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        Store::open(&folder.join("kafka.db"), SCHEMA).map(Self)
    }

    pub(super) fn shapes(&self) -> Result<Vec<Shape>> {
        let sql = "SELECT topic, database, definition FROM shapes";
        let rows: Vec<(String, Option<String>, Vec<u8>)> =
            self.0.with(|db| db.prepare(sql)?.query_map([], |row| row.try_into())?.collect())?;
        let shape = |(topic, database, bytes): (_, _, Vec<u8>)| {
            Ok(Shape { topic, database, table: Table::decode(bytes.into())?.into() })
        };
        rows.into_iter().map(shape).collect()
    }

    pub(super) fn save_shapes(&self, shapes: &[Shape]) -> Result<()> {
        let save = |Shape { topic, database, table }: &Shape| {
            let values = params![table.name.quoted(), topic, database, table.encode()];
            self.0.execute("INSERT OR REPLACE INTO shapes VALUES (?, ?, ?, ?)", values).map(drop)
        };
        if shapes.is_empty() { Ok(()) } else { self.0.atomically(|| shapes.iter().try_for_each(save)) }
    }

    /// Returns its number. Numbers follow the clock, so that a ledger made anew takes no old cursor for its own.
    pub(super) fn keep(&self, progress: &Progress) -> Result<i64> {
        let sql = "INSERT INTO progress SELECT max(coalesce(max(number), 0) + 1, ?), ? FROM progress RETURNING number";
        let now = jiff::Timestamp::now().as_microsecond();
        self.0.atomically(|| self.0.with(|db| db.query_row(sql, params![now, Packed(progress)], |row| row.get(0))))
    }

    pub(super) fn recall(&self, number: i64) -> Result<Option<Progress>> {
        let sql = "SELECT progress FROM progress WHERE number = ?";
        self.0.with(|db| db.query_row(sql, [number], |row| Ok(row.get::<_, Packed<_>>(0)?.0)).optional())
    }

    pub(super) fn forget_before(&self, number: i64) -> Result<()> {
        let sql = "DELETE FROM progress WHERE number > ? AND number < ?";
        self.0.execute(sql, [BEGINNING, number]).map(drop)
    }

    /// What was `now` when this was first asked. A job has no cursor until its first row, and must not skip that row.
    pub(super) fn beginning(&self, now: Progress) -> Result<Progress> {
        let sql = "INSERT OR IGNORE INTO progress VALUES (?, ?)";
        self.0.execute(sql, params![BEGINNING, Packed(&now)])?;
        Ok(self.recall(BEGINNING)?.unwrap_or(now))
    }
}
