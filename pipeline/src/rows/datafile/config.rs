//! What a job, an inbox or a copy says about data files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::arrivals::Arrivals;
use super::format::Format;
use super::read;
use super::sink::DataOutlet;
use super::snapshot::Snapshot;
use super::source::{FileRows, surveys};
use super::spelling::{self, Habit};
use super::write::Writing;
use crate::files::{self, AfterSend, Existing, Include, Selection};
use crate::rows::schema::{Table, Type};
use crate::rows::spooling::SpoolingSink;
use crate::rows::terms::Write;
use crate::{Error, ErrorKind, Finding, Result, Sink, Source, Writer};

/// How to read a file, where its format leaves a choice.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Reading {
    /// The default is UTF-8. A byte-order mark overrides it.
    pub encoding: Option<String>,
    /// The default is comma, semicolon, tab or bar, by the header.
    pub separator: Option<String>,
    /// The default is the only sheet with data. `*` reads each sheet as a table of its name.
    pub sheet: Option<String>,
    /// The line or row of the column names, from 1. 0 says that there is none.
    pub header_row: Option<u32>,
    /// The XML element that is a row, or the JSON member that lists the rows.
    pub record: Option<String>,
    /// Columns' types by their names, such as `date` or `decimal(12,2)`.
    pub types: BTreeMap<String, String>,
    /// The columns of the primary key.
    pub key: Vec<String>,
    /// `types` lists every column, so all files make the same table: one that a file lacks is NULL, and any other is a fault.
    pub is_fixed: bool,
}

/// A job's source: rows out of files.
#[derive(Debug, Clone, PartialEq)]
pub struct DataSource {
    /// A folder of successive files, or one file.
    pub path: PathBuf,
    pub format: Format,
    pub reading: Reading,
    /// Glob patterns. None at all means the files with one of the format's extensions.
    pub include: Vec<String>,
    /// For how long a file must have been left alone before it is read.
    pub settle: Duration,
    pub after_send: AfterSend,
    /// The rows, and the bytes, that fill a batch, if fewer than usual.
    pub small_batches: Option<(usize, usize)>,
}

/// An inbox that writes rows as files.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DataInbox {
    pub path: PathBuf,
    pub format: Format,
    /// Of CSV. The default is UTF-8.
    pub encoding: Option<String>,
}

impl DataSource {
    /// Reads at once, and keeps the files.
    pub fn new(path: impl Into<PathBuf>, format: Format) -> Self {
        let (reading, after_send) = (Reading::default(), AfterSend::Keep);
        Self {
            path: path.into(),
            format,
            reading,
            include: Vec::new(),
            settle: Duration::ZERO,
            after_send,
            small_batches: None,
        }
    }

    /// One file, in the format that its extension names.
    #[doc(hidden)]
    pub fn file(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        let format = Format::of_path(&path).ok_or_else(|| {
            let cause = format!("the name \"{}\" does not tell its format", path.display());
            Error::new(ErrorKind::Config, cause, "set `format` to csv, xlsx, jsonl, json, xml or parquet")
        })?;
        Ok(Self::new(path, format))
    }

    /// Finds the mistakes that show without a look at the disk.
    pub(in crate::rows) fn validate(&self) -> Result<()> {
        let Reading { encoding, separator, sheet, header_row, record, types, key, .. } = &self.reading;
        let format = self.format;
        for (setting, is_set, applies) in [
            ("encoding", encoding.is_some(), format.is_text()),
            ("separator", separator.is_some(), format == Format::Csv),
            ("sheet", sheet.is_some(), format == Format::Xlsx),
            ("header_row", header_row.is_some(), matches!(format, Format::Csv | Format::Xlsx)),
            ("record", record.is_some(), matches!(format, Format::Json | Format::Jsonl | Format::Xml)),
        ] {
            if is_set && !applies {
                return Err(Error::new(ErrorKind::Config, format!("{format} has no `{setting}`"), "leave it out"));
            }
        }
        if key.iter().map(|name| name.to_lowercase()).collect::<BTreeSet<_>>().len() < key.len() {
            return Err(Error::new(ErrorKind::Config, "`key` names a column twice", "name it once"));
        }
        read::encoding(encoding.as_deref())?;
        separator.as_deref().map(read::separator).transpose()?;
        types.iter().try_for_each(|(column, setting)| declared(column, setting).map(drop))?;
        Include::new(&self.include).map(drop)
    }

    /// Tries the path, and reads the first few files that are there.
    #[doc(hidden)]
    pub fn check(&self) -> Vec<Finding> {
        const FILES: usize = 5;
        let paths = match self.validate().and_then(|()| Snapshot::paths(self)) {
            Ok(paths) => paths,
            Err(fault) => return vec![Finding::Fault(fault)],
        };
        let mut findings = self.as_files().check();
        for path in paths.iter().take(FILES) {
            match Snapshot::open(self, path).and_then(|file| surveys(&file, None)) {
                Ok(surveys) => findings.extend(surveys.into_iter().flat_map(|it| it.notes).map(Finding::Warning)),
                Err(fault) => findings.push(Finding::Fault(fault)),
            }
        }
        findings
    }

    /// Each pass reads the new and changed files. `state` is a folder of this job's own, for its ledger.
    #[doc(hidden)]
    pub fn open(&self, state: &Path) -> Result<Box<dyn Source>> {
        self.validate()?;
        Ok(Box::new(FileRows::new(Arrivals::open(self, state)?, None, Write::Replace, self.small_batches)))
    }

    /// Each pass reads every file, and fails if one cannot be read. Nothing is remembered or deleted.
    pub fn snapshot(&self) -> Result<Box<dyn Source>> {
        self.snapshot_as(None, Write::Replace)
    }

    /// As [`snapshot`](Self::snapshot), with a way to write, and perhaps one name for the tables of all the files.
    pub fn snapshot_as(&self, table: Option<String>, write: Write) -> Result<Box<dyn Source>> {
        self.validate()?;
        Ok(Box::new(FileRows::new(Snapshot::new(self.clone()), table, write, self.small_batches)))
    }

    /// The tables of the files that are there now. It reads all of them.
    pub(in crate::rows) fn describe(&self) -> Result<Vec<Table>> {
        self.validate()?;
        let mut tables = Vec::new();
        for path in Snapshot::paths(self)? {
            tables.extend(surveys(&Snapshot::open(self, &path)?, None)?.into_iter().map(|survey| survey.table));
        }
        Ok(tables)
    }

    /// A path that is not there yet is a file if it is named like one.
    pub(super) fn is_folder(&self) -> bool {
        self.path.metadata().map_or(self.path.extension().is_none(), |found| found.is_dir())
    }

    /// Whether a file in the folder, which `include` lets through, is to be read. Excel's locks start with `~$`.
    pub(super) fn takes(&self, name: &Path) -> bool {
        let is_hidden =
            name.iter().any(|part| [&b"."[..], b"~$"].iter().any(|it| part.as_encoded_bytes().starts_with(it)));
        !is_hidden && (!self.include.is_empty() || Format::of_path(name) == Some(self.format))
    }

    pub(super) fn as_files(&self) -> files::SourceConfig {
        let folder = self.as_folder();
        if self.is_folder() {
            return folder;
        }
        files::SourceConfig { selection: Selection::Paths(vec![self.path.clone()]), ..folder }
    }

    pub(super) fn as_folder(&self) -> files::SourceConfig {
        files::SourceConfig {
            selection: Selection::Below(self.path.clone()),
            include: self.include.clone(),
            settle: self.settle,
            after_send: self.after_send,
            small_batches: None,
            share: crate::Share::WHOLE,
        }
    }
}

pub(in crate::rows) fn declared(column: &str, setting: &str) -> Result<(Type, Option<Habit>)> {
    spelling::declared(setting).ok_or_else(|| {
        let remedy = "use text, integer, decimal, decimal(12,2), float, boolean, date, time, timestamp, timestamptz, \
                      json or binary";
        Error::new(ErrorKind::Config, format!("the type {setting:?} of column {column} is unknown"), remedy)
    })
}

impl DataInbox {
    /// Finds the mistakes that show without a look at the disk.
    pub(super) fn validate(&self) -> Result<()> {
        Writing::new(self.format, self.encoding.as_deref()).map(drop)
    }

    pub(super) fn check(&self) -> Vec<Finding> {
        match self.validate() {
            Ok(()) => files::InboxConfig { path: self.path.clone(), existing: Existing::Replace }.check(),
            Err(fault) => vec![Finding::Fault(fault)],
        }
    }

    /// `journal` is one folder for all such inboxes of a node. It also holds each unit until that is complete.
    ///
    /// Finishes a commit that a crash interrupted. A sink that is still open for the same stream fails from then on.
    pub fn open(&self, journal: &Path, writer: &Writer) -> Result<Box<dyn Sink>> {
        Ok(Box::new(SpoolingSink::open(DataOutlet::new(self, writer)?, &self.path, journal, writer)?))
    }
}
