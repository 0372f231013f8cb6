//! What a job has seen on a server: the listings in hand, and since when each unsent file has stayed as it is.
//!
//! A listing is kept on disk, which sorts it, frees the connection, and keeps its size from deciding our memory.

use std::path::Path;
use std::time::Duration;

use rusqlite::{OptionalExtension, Row, params};

use crate::Result;
use crate::files::name::Name;
use crate::files::stamp::{Stamp, since_epoch};
use crate::files::store::{Packed, Store};
use crate::remote::{Kind, Listed};

const SCHEMA: &str = "
    CREATE TABLE listings (
        depth INTEGER NOT NULL,
        leaf  BLOB NOT NULL,
        entry BLOB NOT NULL,
        PRIMARY KEY (depth, leaf)
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE unsent (
        name    BLOB PRIMARY KEY,
        stamp   BLOB NOT NULL,
        since   INTEGER NOT NULL, -- in milliseconds, by this machine's clock
        is_seen INTEGER NOT NULL  -- by the look that is under way
    ) STRICT, WITHOUT ROWID";

/// A server's clock may be hours off. It can shorten a wait for a file to settle, but not to less than this.
const WATCHED_AT_LEAST: Duration = Duration::from_secs(5);

pub(super) struct Looks {
    store: Store,
    /// Within this time, a second write may leave a file's stamp as it is.
    tick: Duration,
    /// Whether a file's own time counts. If it misleads, a file that is kept is sent again when it has grown.
    heeds_times: bool,
}

impl Looks {
    pub(super) fn open(path: &Path, tick: Duration, heeds_times: bool) -> Result<Self> {
        Ok(Self { store: Store::open(path, SCHEMA)?, tick, heeds_times })
    }

    /// Runs one look at everything, and then forgets the files that it did not ask about.
    pub(super) fn during_one(&mut self, look: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.store.with(|db| db.execute_batch("BEGIN; UPDATE unsent SET is_seen = 0"))?;
        let outcome = look(self).and_then(|()| {
            self.store.with(|db| db.execute_batch("DELETE FROM listings; DELETE FROM unsent WHERE NOT is_seen; COMMIT"))
        });
        if outcome.is_err() {
            // SQLite may have rolled back already.
            let _ = self.store.execute("ROLLBACK", []);
        }
        outcome
    }

    pub(super) fn clear_listing(&self, depth: i64) -> Result<()> {
        self.store.execute("DELETE FROM listings WHERE depth = ?", [depth]).map(drop)
    }

    /// In a bucket, a file and a folder can have one name. The folder is kept, and the file is returned.
    pub(super) fn add_to_listing(&self, depth: i64, entry: Listed) -> Result<Option<Listed>> {
        let query = "SELECT entry FROM listings WHERE depth = ? AND leaf = ?";
        let read = |row: &Row<'_>| Ok(row.get::<_, Packed<Listed>>(0)?.0);
        let twin = self
            .store
            .with(|db| db.prepare_cached(query)?.query_row(params![depth, &entry.leaf[..]], read).optional())?;
        let (kept, displaced) = match twin.filter(|twin| twin.kind != entry.kind) {
            Some(twin) if twin.kind == Kind::Folder => (twin, Some(entry)),
            twin => (entry, twin),
        };
        let values = params![depth, &kept.leaf[..], Packed(&kept)];
        self.store.execute("INSERT OR REPLACE INTO listings VALUES (?, ?, ?)", values).map(|_| displaced)
    }

    /// The next few entries, by name.
    pub(super) fn take_from_listing(&self, depth: i64) -> Result<Vec<Listed>> {
        let query = "SELECT entry FROM listings WHERE depth = ? ORDER BY leaf LIMIT 1000";
        let page: Vec<Listed> = self.store.with(|db| {
            db.prepare_cached(query)?.query_map([depth], |row| Ok(row.get::<_, Packed<_>>(0)?.0))?.collect()
        })?;
        if let Some(last) = page.last() {
            self.store.execute("DELETE FROM listings WHERE depth = ? AND leaf <= ?", params![depth, &last.leaf[..]])?;
        }
        Ok(page)
    }

    /// How much longer the file must stay as it is, to have been left alone for `settle`.
    pub(super) fn time_until_settled(&self, name: &Name, stamp: &Stamp, settle: Duration) -> Result<Duration> {
        let now = since_epoch();
        let see = "INSERT INTO unsent VALUES (?1, ?2, ?3, 1)
                   ON CONFLICT DO UPDATE SET since = iif(stamp = ?2, min(since, ?3), ?3), stamp = ?2, is_seen = 1
                   RETURNING since";
        let values = params![name.as_bytes(), Packed(stamp), now.as_millis() as i64];
        let since: i64 = self.store.with(|db| db.prepare_cached(see)?.query_row(values, |row| row.get(0)))?;
        let watched = now.saturating_sub(Duration::from_millis(since.unsigned_abs()));
        // The time is that of the start of a tick.
        let age = now.saturating_sub(Duration::from_secs(stamp.modified.seconds.max(0).unsigned_abs()) + self.tick);
        let least = if self.heeds_times { settle.min(WATCHED_AT_LEAST) } else { settle };
        let by_watching = least.max(self.tick).saturating_sub(watched);
        Ok(by_watching.max(settle.saturating_sub(watched.max(age))))
    }
}
