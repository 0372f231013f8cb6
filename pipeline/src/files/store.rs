//! What the ledger and the journal share: a SQLite file whose commits survive a power cut.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, ErrorCode, Params, ToSql, Transaction, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::disk::OrCannot;
use super::stamp::since_epoch;
use crate::{Error, ErrorKind, Result};

const VERSION: i64 = 1;
const BUSY_PATIENCE: Duration = Duration::from_secs(60);

/// For how long a file is remembered after it was last seen or delivered.
pub(super) const MEMORY_DAYS: i64 = 90;

/// The limit keeps a damaged length from asking for all the memory there is.
pub(super) const ENCODING: bincode::config::Configuration<
    bincode::config::LittleEndian,
    bincode::config::Varint,
    bincode::config::Limit<{ 16 << 20 }>,
> = bincode::config::standard().with_limit();

pub(crate) struct Store {
    connection: Connection,
    path: PathBuf,
}

impl Store {
    /// Opens the file, and creates it with `schema` if it is new.
    pub(crate) fn open(path: &Path, schema: &str) -> Result<Self> {
        // SQLite does not wait its turn when two connections switch a new file to WAL at once.
        static OPENING: Mutex<()> = Mutex::new(());
        let _alone = OPENING.lock().unwrap_or_else(PoisonError::into_inner);

        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder).or_cannot("create", folder.display())?;
        }
        let connection = Connection::open(path).map_err(|error| explain(path, &error))?;
        let store = Self { connection, path: path.to_owned() };
        let version = store.with(|db| {
            db.busy_timeout(BUSY_PATIENCE)?;
            db.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 8388608",
            )?;
            db.query_row("PRAGMA user_version", [], |row| row.get(0))
        })?;
        match version {
            0 => store.atomically(|| {
                store.with(|db| db.execute_batch(&format!("{schema}; PRAGMA user_version = {VERSION}")))
            })?,
            VERSION => {}
            _ => {
                let cause = format!("\"{}\" has format {version}, and this Ferry reads {VERSION}", path.display());
                return Err(Error::new(ErrorKind::Config, cause, "run the newer Ferry that wrote it"));
            }
        }
        Ok(store)
    }

    pub(crate) fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.connection).map_err(|error| explain(&self.path, &error))
    }

    /// Returns how many rows it changed.
    pub(crate) fn execute(&self, statement: &str, params: impl Params) -> Result<usize> {
        self.with(|db| db.prepare_cached(statement)?.execute(params))
    }

    /// Runs `work` as one transaction, and so with one sync.
    pub(crate) fn atomically<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let begun = Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate);
        let transaction = begun.map_err(|error| explain(&self.path, &error))?;
        let outcome = work()?;
        self.with(|_| transaction.commit())?;
        Ok(outcome)
    }
}

fn explain(path: &Path, error: &rusqlite::Error) -> Error {
    let (kind, remedy) = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => (ErrorKind::DiskFull, "free some space there"),
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            (ErrorKind::Unavailable, "close any other program that has it open")
        }
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
            (ErrorKind::NotAllowed, "give the user that runs Ferry access to it")
        }
        Some(ErrorCode::SystemIoFailure) => (ErrorKind::Unavailable, "check the disk and its free space"),
        _ => (ErrorKind::Other, "check the disk, and restore the node's data folder if the file is damaged"),
    };
    Error::new(kind, format!("cannot use \"{}\": {error}", path.display()), remedy)
}

/// Days since 1970.
pub(super) fn today() -> i64 {
    (since_epoch().as_secs() / 86_400) as i64
}

/// A value that is stored as one blob.
pub(crate) struct Packed<T>(pub T);

impl<T: Serialize> ToSql for Packed<T> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        let bytes = bincode::serde::encode_to_vec(&self.0, ENCODING);
        parameter.assign_transient_blob(bytes.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?)
    }
}

impl<T: DeserializeOwned> FromSql for Packed<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let decoded = bincode::serde::decode_from_slice(value.as_blob()?, ENCODING);
        decoded.map(|(value, _)| Self(value)).map_err(|error| FromSqlError::Other(error.into()))
    }
}
