//! How to open a SQLite file.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ferry_platform::permissions;
use rusqlite::{Connection, OpenFlags, Statement};

use super::capture::SqliteCapture;
use super::dialect::Sqlite;
use super::error::Explain;
use super::sink::SqliteStore;
use super::source::SqliteReader;
use crate::rows::connector::Connector;
use crate::rows::editor::{Access, Editor};
use crate::rows::reader::{Capture, Reader};
use crate::rows::script::Script;
use crate::rows::store::Store;
use crate::{Error, ErrorKind, Finding, Result};

const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Config {
    /// Absolute, so that SQLite never takes it for a URI or `:memory:`.
    path: PathBuf,
}

impl Config {
    pub(super) fn parse(url: &str, base: &Path) -> Result<Self> {
        let path = url.strip_prefix("sqlite:").unwrap_or(url);
        let path = Some(path.strip_prefix("//").unwrap_or(path)).filter(|path| !matches!(*path, "" | ":memory:"));
        let path = path.and_then(|path| std::path::absolute(base.join(path)).ok());
        let no_file = || Error::new(ErrorKind::Config, "the SQLite URL names no file", "write it as sqlite:plant.db");
        Ok(Self { path: path.ok_or_else(no_file)? })
    }

    fn connect(&self, flags: OpenFlags) -> Result<Connection> {
        let connect = || {
            let connection = Connection::open_with_flags(&self.path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            // Opening reads nothing, and so notices nothing.
            connection.query_row("SELECT count(*) FROM sqlite_schema", [], |_| Ok(()))?;
            Ok(connection)
        };
        connect().explain(|| format!("open {self}"))
    }
}

impl Connector for Config {
    fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }

    fn endpoint(&self) -> Option<String> {
        None
    }

    fn check(&self) -> Result<Vec<Finding>> {
        if !self.path.exists() {
            return Ok(vec![Finding::Warning(format!(
                "{self} does not exist; an inbox creates it, a job cannot read it"
            ))]);
        }
        self.connect(OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        Ok(vec![Finding::Fine(format!("{self} is a SQLite database"))])
    }

    fn check_inbox(&self, _tables: &[String]) -> Result<Vec<Finding>> {
        self.check()?;
        // The journal is a file beside the database.
        for path in self.path.parent().into_iter().chain(self.path.exists().then_some(self.path.as_path())) {
            permissions::check(path, permissions::Access::WRITE_OK).map_err(|error| {
                let cause = format!("cannot write to {}: {error}", path.display());
                Error::new(ErrorKind::NotAllowed, cause, "make sure that it exists and the node's user may write to it")
            })?;
        }
        Ok(vec![Finding::Fine(format!("{self} can be written"))])
    }

    fn reader(&self) -> Result<Box<dyn Reader>> {
        Ok(Box::new(SqliteReader::new(self.connect(OpenFlags::SQLITE_OPEN_READ_ONLY)?)))
    }

    fn editor(&self, access: Access) -> Result<Box<dyn Editor>> {
        Ok(Box::new(SqliteReader::new(self.connect(match access {
            Access::Read => OpenFlags::SQLITE_OPEN_READ_ONLY,
            Access::Write => OpenFlags::SQLITE_OPEN_READ_WRITE,
        })?)))
    }

    fn capture(&self, prefix: &str) -> Result<Box<dyn Capture>> {
        Ok(Box::new(SqliteCapture::new(self.connect(OpenFlags::SQLITE_OPEN_READ_WRITE)?, prefix)))
    }

    fn script(&self) -> Result<Script> {
        let connection = self.connect(OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        let handle = connection.get_interrupt_handle();
        Ok(Script {
            dialect: &Sqlite,
            cancel: Arc::new(move || handle.interrupt()),
            run: Box::new(move |sql, doing| {
                let run = |mut statement: Statement<'_>| statement.query_map([], |_| Ok(()))?.try_for_each(|row| row);
                connection.prepare(sql).and_then(run).explain(|| doing.into())
            }),
        })
    }

    fn store(&self) -> Result<Box<dyn Store>> {
        Ok(Box::new(SqliteStore::new(
            self.connect(OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)?,
        )?))
    }

    fn onlooker(&self) -> Result<Box<dyn Store>> {
        if self.path.exists() {
            return self.store();
        }
        Ok(Box::new(SqliteStore::new(Connection::open_in_memory().explain(|| format!("open {self}"))?)?))
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sqlite:{}", self.path.display())
    }
}
