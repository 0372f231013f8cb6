//! One commit's rows on disk, so that they can be written partition by partition while memory stays flat.

use std::cell::Cell;
use std::path::Path;

use rusqlite::{Connection, ErrorCode, params};
use tempfile::TempPath;

use crate::files::OrCannot;
use crate::rows::packing::{pack, unpack};
use crate::rows::spooling::hidden_prefix;
use crate::rows::value::Value;
use crate::{Error, ErrorKind, Result};

/// Never committed: SQLite writes pages out only when they overflow its 16 MiB of cache.
const SETUP: &str = "
    PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -16384;
    BEGIN;
    CREATE TABLE arrivals (number INTEGER PRIMARY KEY, lot INTEGER, folder TEXT, sortable BLOB, body BLOB);
    CREATE INDEX in_order ON arrivals (lot, folder, sortable);
    CREATE TABLE superseded (lot INTEGER, sortable BLOB, until INTEGER, PRIMARY KEY (lot, sortable)) WITHOUT ROWID";

const CURRENT: &str = "
    SELECT folder, sortable, body FROM arrivals a INDEXED BY in_order
    WHERE lot = ? AND NOT EXISTS (
        SELECT 1 FROM superseded s WHERE s.lot = a.lot AND s.sortable = a.sortable AND s.until > a.number
    )
    ORDER BY folder, sortable, number";

pub(super) struct Sorter {
    connection: Connection,
    counter: Cell<i64>,
    _file: TempPath,
}

/// The rows and the superseded keys of one table.
#[derive(Clone, Copy)]
pub(super) struct Lot<'a> {
    sorter: &'a Sorter,
    number: i64,
}

impl Sorter {
    pub(super) fn new(folder: &Path, stream: &str) -> Result<Self> {
        let file = tempfile::Builder::new().prefix(&(hidden_prefix(stream) + "sorter-")).tempfile_in(folder);
        let file = file.or_cannot("write in", folder.display())?.into_temp_path();
        let connection = Connection::open(&file).map_err(unusable)?;
        connection.execute_batch(SETUP).map_err(unusable)?;
        Ok(Self { connection, counter: Cell::new(0), _file: file })
    }

    pub(super) fn new_lot(&self) -> Lot<'_> {
        Lot { sorter: self, number: self.next() }
    }

    fn next(&self) -> i64 {
        self.counter.replace(self.counter.get() + 1)
    }

    fn execute(&self, statement: &str, params: impl rusqlite::Params) -> Result<()> {
        self.connection.prepare_cached(statement).and_then(|mut it| it.execute(params)).map(drop).map_err(unusable)
    }
}

impl Lot<'_> {
    pub(super) fn push<'v>(self, partition: &str, key: &[u8], row: impl IntoIterator<Item = Value<'v>>) -> Result<()> {
        let mut body = Vec::new();
        pack(row, &mut body);
        let row = params![self.sorter.next(), self.number, partition, key, body];
        self.sorter.execute("INSERT INTO arrivals VALUES (?, ?, ?, ?, ?)", row)
    }

    /// All the rows that have had this key so far are to go, here and in the table's files.
    pub(super) fn supersede(self, key: &[u8]) -> Result<()> {
        let row = params![self.number, key, self.sorter.next()];
        self.sorter.execute("INSERT OR REPLACE INTO superseded VALUES (?, ?, ?)", row)
    }

    pub(super) fn supersedes_any(self, lowest: &[u8], highest: &[u8]) -> Result<bool> {
        let query = "SELECT 1 FROM superseded WHERE lot = ? AND sortable BETWEEN ? AND ?";
        let query = self.sorter.connection.prepare_cached(query);
        query.and_then(|mut query| query.exists(params![self.number, lowest, highest])).map_err(unusable)
    }

    /// Shows `each` the partition, the key and the values of every row that was not superseded, in that order.
    pub(super) fn in_order(self, mut each: impl FnMut(&str, &[u8], &[Value<'_>]) -> Result<()>) -> Result<()> {
        let mut query = self.sorter.connection.prepare(CURRENT).map_err(unusable)?;
        let mut rows = query.query([self.number]).map_err(unusable)?;
        while let Some(row) = rows.next().map_err(unusable)? {
            let bytes = |column: usize| row.get_ref(column).ok()?.as_bytes().ok();
            let read = || Some((str::from_utf8(bytes(0)?).ok()?, bytes(1)?, unpack(bytes(2)?)?));
            let (partition, key, values) = read().ok_or_else(|| failure(ErrorKind::Other, "they are damaged"))?;
            each(partition, key, &values)?;
        }
        Ok(())
    }
}

fn unusable(error: rusqlite::Error) -> Error {
    let is_full = error.sqlite_error_code() == Some(ErrorCode::DiskFull);
    failure(if is_full { ErrorKind::DiskFull } else { ErrorKind::Other }, &error.to_string())
}

fn failure(kind: ErrorKind, problem: &str) -> Error {
    Error::new(kind, format!("rows cannot be sorted: {problem}"), "check the room and rights in the node's data folder")
}
