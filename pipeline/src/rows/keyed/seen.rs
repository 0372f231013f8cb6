//! The keys that a replace or the appends have put in one table.
//!
//! A database refuses a second row of one key. A shelf would let it take the first one's place without a word.

use std::fs;
use std::path::PathBuf;

use rusqlite::params;

use super::{Change, Id};
use crate::files::{OrCannot, Store, if_present};
use crate::rows::family::{Row, sortable_key};
use crate::rows::schema::Table;
use crate::{Error, ErrorKind, Result};

const SCHEMA: &str = "CREATE TABLE keys (key BLOB PRIMARY KEY, digest BLOB NOT NULL) STRICT, WITHOUT ROWID";

pub(super) struct Seen {
    /// It is this one's alone, and may not exist.
    pub folder: PathBuf,
}

impl Seen {
    /// Refuses a row whose key came before with other values. With the same values, it may be the same row again.
    pub(super) fn note(&self, table: &Table, changes: &[Change]) -> Result<()> {
        // An unchanged digest is set again, so that only a changed one leaves no row changed.
        let upsert = "INSERT INTO keys VALUES (?1, ?2) ON CONFLICT DO UPDATE SET digest = ?2 WHERE digest = ?2";
        let store = Store::open(&self.folder.join("keys.db"), SCHEMA)?;
        store.atomically(|| {
            for change in changes {
                let Change { id: Id::Key(key), record: Some(record) } = change else { continue };
                let (key, digest) = (sortable_key(table, key), digest(&record.root));
                if store.execute(upsert, params![key, &digest.as_bytes()[..16]])? == 0 {
                    let cause = format!("two different rows for table {} have the same key", table.name);
                    let remedy = "give the job a `key` that tells them apart, or set `write = \"merge\"` to keep the \
                                  later one; then cancel the job and run it again";
                    return Err(Error::new(ErrorKind::BadData, cause, remedy));
                }
            }
            Ok(())
        })
    }

    pub(super) fn forget(&self) -> Result<()> {
        if_present(fs::remove_dir_all(&self.folder)).map(drop).or_cannot("remove", self.folder.display())
    }
}

fn digest(row: &Row) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    for value in row.values() {
        let tagged = value.to_tagged();
        hasher.update(&(tagged.len() as u64).to_be_bytes()).update(&tagged);
    }
    hasher.finalize()
}
