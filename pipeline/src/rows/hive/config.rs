//! What an inbox for Hive accepts, and where it puts it.

use std::path::{Path, PathBuf};

use super::names;
use super::partition::Rule;
use super::sink::HiveOutlet;
use crate::files::{self, Existing};
use crate::rows::connector::is_listed;
use crate::rows::pattern::{Namespace, Pattern};
use crate::rows::schema::Name;
use crate::rows::spooling::SpoolingSink;
use crate::rows::{ByTable, verify};
use crate::{Error, ErrorKind, Finding, Result, Sink, Writer};

/// An inbox that keeps each table as a folder of partitioned Parquet files.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HiveInbox {
    pub path: PathBuf,
    /// Columns, or `year(column)`, `month(column)` and `day(column)`. An archive's children follow their root.
    pub partition_by: ByTable<Vec<String>>,
    /// The URI under which Hive sees `path`, if that is not `file://` and the same path.
    pub location: Option<String>,
    /// Names or patterns of the tables that senders may write. `None` is any table in any schema.
    pub tables: Option<Vec<String>>,
    /// Whether a sender may look up what it wrote.
    pub read_back: bool,
}

impl HiveInbox {
    /// Takes any table, and partitions none.
    pub fn new(path: PathBuf) -> Self {
        Self { path, partition_by: ByTable::default(), location: None, tables: None, read_back: true }
    }

    /// Finds the mistakes that show without a look at the disk.
    pub fn validate(&self) -> Result<()> {
        if self.location.as_ref().is_some_and(|it| !it.starts_with('/') && !it.contains(":/")) {
            let remedy = "write it like \"hdfs://namenode/warehouse/cold\"";
            return Err(Error::new(ErrorKind::Config, "`location` is neither a URI nor an absolute path", remedy));
        }
        self.partition_by.validate_patterns()?;
        self.partition_by.values().try_for_each(|rules| Rule::all(rules).map(drop))?;
        Pattern::validate(self.tables.as_deref().unwrap_or_default())
    }

    /// Tries the folder.
    pub(super) fn check(&self) -> Vec<Finding> {
        match self.validate() {
            Ok(()) => files::InboxConfig { path: self.path.clone(), existing: Existing::Replace }.check(),
            Err(fault) => vec![Finding::Fault(fault)],
        }
    }

    /// `state` is one folder for all such inboxes of a node. It also holds each unit until that is published.
    ///
    /// Finishes a commit that a crash interrupted. A sink that is still open for the same stream fails from then on.
    pub fn open(&self, state: &Path, writer: &Writer) -> Result<Box<dyn Sink>> {
        self.validate()?;
        Ok(Box::new(SpoolingSink::open(HiveOutlet::new(self, state, writer), &self.path, state, writer)?))
    }

    /// Answers a question from `asker`, whose `stream` and `epoch` do not matter. It writes nothing, and needs nothing
    /// but the tables' folders.
    pub fn answer(&self, _state: &Path, asker: &Writer, question: &[u8]) -> Result<Vec<u8>> {
        verify::answer(self, asker, question)
    }

    /// The name of the table's folder. Refused before anything is looked up, so that the refusal tells the sender
    /// nothing about the table.
    pub(super) fn folder_of(&self, table: &Name) -> Result<String> {
        let schema = table.schema.clone().unwrap_or_else(|| names::DEFAULT_DATABASE.into());
        let namespace = Namespace { default_schema: Some(names::DEFAULT_DATABASE.into()), ignores_case: true };
        if let Some(tables) = &self.tables
            && !is_listed(&Pattern::all(tables, &namespace)?, &Name { schema: Some(schema), ..table.clone() })
        {
            let remedy = "add it to the inbox's `tables`, or leave it out of the job";
            return Err(Error::new(ErrorKind::NotAllowed, format!("the inbox does not accept table {table}"), remedy));
        }
        names::folder(table)
    }

    /// Where Hive finds a table's folder.
    pub(super) fn location_of(&self, folder: &str) -> String {
        let local = || format!("file://{}", std::path::absolute(&self.path).as_ref().unwrap_or(&self.path).display());
        format!("{}/{folder}", self.location.clone().unwrap_or_else(local).trim_end_matches('/'))
    }
}
