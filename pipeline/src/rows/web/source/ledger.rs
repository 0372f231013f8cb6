//! What a job remembers beside its cursor: its table, and what its last passes asked and met.

use std::ops::Range;
use std::path::Path;

use rusqlite::{OptionalExtension, params};

use crate::Result;
use crate::files::{Packed, Store};
use crate::rows::schema::Table;
use crate::rows::web::template::Arg;

const SCHEMA: &str = "
    CREATE TABLE tables (source TEXT PRIMARY KEY, definition BLOB NOT NULL) STRICT;
    CREATE TABLE root (id INTEGER PRIMARY KEY, name TEXT NOT NULL) STRICT;
    CREATE TABLE requests (pass INTEGER PRIMARY KEY, hash BLOB NOT NULL) STRICT;
    CREATE TABLE met (
        pass  INTEGER NOT NULL,
        hash  BLOB NOT NULL,
        times INTEGER NOT NULL,
        rank  BLOB, -- of its cursor
        value BLOB, -- of its cursor, as the service spelled it
        PRIMARY KEY (pass, hash)
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE stocked (key BLOB PRIMARY KEY, place BLOB NOT NULL) STRICT, WITHOUT ROWID";

pub(super) struct Ledger(Store);

impl Ledger {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        Store::open(&folder.join("web.db"), SCHEMA).map(Self)
    }

    pub(super) fn table(&self, source: &str) -> Result<Option<Table>> {
        let sql = "SELECT definition FROM tables WHERE source = ?";
        let bytes = self.0.with(|db| db.query_row(sql, [source], |row| row.get::<_, Vec<u8>>(0)).optional())?;
        bytes.map(|bytes| Table::decode(bytes.into())).transpose()
    }

    pub(super) fn save_table(&self, source: &str, table: &Table) -> Result<()> {
        self.0.execute("INSERT OR REPLACE INTO tables VALUES (?, ?)", params![source, table.encode()]).map(drop)
    }

    /// The root of the last XML that had rows.
    pub(super) fn root(&self) -> Result<Option<String>> {
        self.0.with(|db| db.query_row("SELECT name FROM root", [], |row| row.get(0)).optional())
    }

    pub(super) fn save_root(&self, name: &str) -> Result<()> {
        self.0.execute("INSERT OR REPLACE INTO root VALUES (0, ?)", [name]).map(drop)
    }

    /// Whether that pass is known to have made another request.
    pub(super) fn asked_otherwise(&self, pass: i64, hash: &[u8]) -> Result<bool> {
        self.0.with(|db| db.prepare("SELECT 1 FROM requests WHERE pass = ? AND hash <> ?")?.exists(params![pass, hash]))
    }

    pub(super) fn save_request(&self, pass: i64, hash: &[u8]) -> Result<()> {
        self.0.execute("INSERT OR REPLACE INTO requests VALUES (?, ?)", params![pass, hash]).map(drop)
    }

    /// Gives `work` the number of a new pass, of which nothing stays if it fails. Numbers follow the clock, so that a
    /// ledger made anew takes no old cursor for its own.
    pub(super) fn with_pass<T>(&self, work: impl FnOnce(i64) -> Result<T>) -> Result<T> {
        let (sql, now) =
            ("SELECT max(coalesce(max(pass), 0) + 1, ?) FROM requests", jiff::Timestamp::now().as_microsecond());
        self.0.atomically(|| {
            let outcome = work(self.0.with(|db| db.query_row(sql, [now], |row| row.get(0)))?)?;
            self.0.with(|db| db.execute("DELETE FROM stocked", [])).map(|_| outcome)
        })
    }

    /// Returns how often the pass has now met such a row.
    pub(super) fn meet(&self, pass: i64, hash: &[u8], cursor: Option<(Vec<u8>, Arg)>) -> Result<i64> {
        let sql = "INSERT INTO met VALUES (?, ?, 1, ?, ?) ON CONFLICT DO UPDATE SET times = times + 1 RETURNING times";
        let (rank, value) = cursor.unzip();
        self.0.with(|db| {
            db.prepare_cached(sql)?.query_row(params![pass, hash, rank, value.map(Packed)], |row| row.get(0))
        })
    }

    /// Notes where the stock has the row with this key, and returns where it had one before.
    pub(super) fn restock(&self, key: &[u8], place: Range<u64>) -> Result<Option<Range<u64>>> {
        self.0.with(|db| {
            let mut find = db.prepare_cached("SELECT place FROM stocked WHERE key = ?")?;
            let earlier = find.query_row([key], |row| Ok(row.get::<_, Packed<_>>(0)?.0)).optional()?;
            db.prepare_cached("INSERT OR REPLACE INTO stocked VALUES (?, ?)")?.execute(params![key, Packed(place)])?;
            Ok(earlier)
        })
    }

    pub(super) fn times(&self, pass: i64, hash: &[u8]) -> Result<i64> {
        let sql = "SELECT coalesce(max(times), 0) FROM met WHERE pass = ? AND hash = ?";
        self.0.with(|db| db.prepare_cached(sql)?.query_row(params![pass, hash], |row| row.get(0)))
    }

    /// The pass's highest cursor between the two ranks.
    pub(super) fn highest(&self, pass: i64, above: &[u8], below: &[u8]) -> Result<Option<Arg>> {
        let sql = "SELECT value FROM met WHERE pass = ? AND rank > ? AND rank < ? ORDER BY rank DESC LIMIT 1";
        self.0.with(|db| {
            db.query_row(sql, params![pass, above, below], |row| Ok(row.get::<_, Packed<_>>(0)?.0)).optional()
        })
    }

    pub(super) fn forget(&self, pass: i64) -> Result<()> {
        self.0.execute("DELETE FROM met WHERE pass = ?", [pass]).map(drop)
    }

    pub(super) fn forget_before(&self, pass: i64) -> Result<()> {
        self.0.execute("DELETE FROM requests WHERE pass < ?", [pass])?;
        self.0.execute("DELETE FROM met WHERE pass < ?", [pass]).map(drop)
    }
}
