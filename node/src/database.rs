//! Opening the node's SQLite files, and bringing them up to date.
//!
//! A file's version is the number of migrations that it has had. One that was released is never edited: add another.

use rusqlite::{Connection, ErrorCode};

use crate::{Error, Folder, Result};

pub(crate) struct Database {
    /// Its path below `data/`.
    pub(crate) name: &'static str,
    /// Each takes the file from one version to the next.
    pub(crate) migrations: &'static [&'static str],
}

impl Database {
    pub(crate) fn path(&self, folder: &Folder) -> std::path::PathBuf {
        folder.data().join(self.name)
    }

    /// Creates or migrates the file. The connection syncs each commit.
    pub(crate) fn open(&self, folder: &Folder) -> Result<Connection> {
        let connection = Connection::open(self.path(folder)).map_err(|error| self.unusable(error))?;
        let execute = |sql: &str| connection.execute_batch(sql).map_err(|error| self.unusable(error));
        execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
        let (pending, latest) = (self.migrations[self.version(&connection)?..].join(";"), self.migrations.len());
        if !pending.is_empty() {
            execute(&format!("BEGIN; {pending}; PRAGMA user_version = {latest}; COMMIT"))?;
        }
        Ok(connection)
    }

    /// 0 if the file has no tables yet. Fails if it is from a later Ferry.
    pub(crate) fn version(&self, connection: &Connection) -> Result<usize> {
        let version = connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
        let version = version.map_err(|error| self.unusable(error))? as usize;
        if version > self.migrations.len() {
            let cause = format!("data/{} was written by a later version of Ferry", self.name);
            return Err(Error::Failed(format!("{cause}; upgrade this node again")));
        }
        Ok(version)
    }

    pub(crate) fn unusable(&self, error: rusqlite::Error) -> Error {
        Error::Failed(format!("cannot use data/{}: {error}; {}", self.name, remedy(&error)))
    }
}

pub(crate) fn remedy(error: &rusqlite::Error) -> &'static str {
    match error.sqlite_error_code() {
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
            ferry_platform::remedy::OWNERSHIP
        }
        _ => "check the disk that holds data/",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_file_is_migrated_once_and_a_later_one_refused() {
        const FIRST: &str = "CREATE TABLE t(a); INSERT INTO t VALUES (1)";
        let old = Database { name: "t.db", migrations: &[FIRST] };
        let new = Database { name: "t.db", migrations: &[FIRST, "ALTER TABLE t ADD b DEFAULT 2"] };
        let root = tempfile::tempdir().unwrap();
        let folder = Folder::new(root.path()).unwrap();
        std::fs::create_dir(folder.data()).unwrap();

        old.open(&folder).unwrap();
        new.open(&folder).unwrap();
        assert!(old.open(&folder).unwrap_err().to_string().contains("data/t.db was written by a later version"));
        let sum = new.open(&folder).unwrap().query_row("SELECT sum(a + b) FROM t", [], |row| row.get::<_, i64>(0));
        assert_eq!(sum.unwrap(), 3);
    }
}
