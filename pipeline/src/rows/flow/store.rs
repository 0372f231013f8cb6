//! Room on disk for what steps must remember, so that memory stays flat.

use std::fmt::Display;
use std::fs;
use std::io::ErrorKind::StorageFull;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, ErrorCode, OptionalExtension};
use tempfile::TempDir;

use crate::{Error, ErrorKind, Result};

pub(super) struct Scratch(PathBuf);

impl Scratch {
    /// Removes what a crash left there. If that fails, it only takes up room.
    pub(super) fn new(path: &Path) -> Self {
        let _ = fs::remove_dir_all(path);
        Self(path.to_owned())
    }

    /// For this user alone, since it may hold values that are yet to be masked.
    pub(super) fn folder(&self) -> Result<TempDir> {
        let private = ferry_platform::permissions::of_a_private_folder();
        fs::create_dir_all(&self.0)
            .and_then(|()| tempfile::Builder::new().permissions(private).tempdir_in(&self.0))
            .map_err(disk_error)
    }
}

/// A map from hashes to bytes that lasts for one pass.
pub(super) struct Store {
    connection: Connection,
    _folder: TempDir,
}

impl Store {
    pub(super) fn new(scratch: &Scratch) -> Result<Self> {
        let folder = scratch.folder()?;
        let connection = Connection::open(folder.path().join("store")).map_err(store_error)?;
        // Never committed: SQLite writes pages out only when they overflow its 16 MiB of cache.
        let setup = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -16384;
                     BEGIN; CREATE TABLE map (hash BLOB PRIMARY KEY, body BLOB NOT NULL) WITHOUT ROWID";
        connection.execute_batch(setup).map_err(store_error)?;
        Ok(Self { connection, _folder: folder })
    }

    pub(super) fn get(&self, hash: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut select = self.connection.prepare_cached("SELECT body FROM map WHERE hash = ?").map_err(store_error)?;
        select.query_row([hash], |row| row.get(0)).optional().map_err(store_error)
    }

    pub(super) fn remove(&self, hash: &[u8]) -> Result<()> {
        let mut delete = self.connection.prepare_cached("DELETE FROM map WHERE hash = ?").map_err(store_error)?;
        delete.execute([hash]).map(drop).map_err(store_error)
    }

    pub(super) fn clear(&self) -> Result<()> {
        self.connection.execute_batch("DELETE FROM map").map_err(store_error)
    }

    /// If the hash is there already, changes nothing and returns what it has.
    pub(super) fn claim(&self, hash: &[u8], body: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut insert =
            self.connection.prepare_cached("INSERT OR IGNORE INTO map VALUES (?, ?)").map_err(store_error)?;
        if insert.execute([hash, body]).map_err(store_error)? == 1 { Ok(None) } else { self.get(hash) }
    }
}

pub(super) fn disk_error(error: std::io::Error) -> Error {
    unusable(error.kind() == StorageFull, error)
}

fn store_error(error: rusqlite::Error) -> Error {
    unusable(error.sqlite_error_code() == Some(ErrorCode::DiskFull), error)
}

fn unusable(is_full: bool, error: impl Display) -> Error {
    let kind = if is_full { ErrorKind::DiskFull } else { ErrorKind::Other };
    Error::new(
        kind,
        format!("its working files cannot be used: {error}"),
        "check the room and rights in the node's data folder",
    )
}
