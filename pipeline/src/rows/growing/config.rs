//! What a job says about its logs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::ledger::Ledger;
use super::listing::Scope;
use super::sheet::Sheet;
use super::source::Follower;
use crate::rows::Start;
use crate::rows::batch::RowBatch;
use crate::rows::schema::Table;
use crate::rows::unread::Unread;
use crate::{Batch, Error, ErrorKind, Finding, Pass, Remark, Result, Source};

/// How a line becomes a row.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Syntax {
    Nginx {
        /// As `nginx.conf` has it, or only its text. The default is nginx's `combined`.
        log_format: Option<String>,
        /// The query string's parameters that get columns.
        parameters: Vec<String>,
    },
    JsonLines,
    /// Each named group is a column.
    Regex(String),
}

/// A job's source: the lines that are added to files.
#[derive(Debug, Clone, PartialEq)]
pub struct LogSource {
    /// A folder of logs, or one log.
    pub path: PathBuf,
    pub syntax: Syntax,
    /// Glob patterns, each of which also takes the rotated names of what it matches.
    pub include: Vec<String>,
    /// A regular expression for the lines that are neither rows nor rejects.
    pub ignore: Option<String>,
    /// The default is UTF-8.
    pub encoding: Option<String>,
    /// Columns' types by their names, as for data files.
    pub types: BTreeMap<String, String>,
    pub key: Vec<String>,
    pub start: Start,
    /// `None` follows the files, and a last line waits for its line break. Otherwise a file that has been left alone
    /// for this long is complete without one.
    pub settle: Option<Duration>,
    /// The rows, and the bytes, that fill a batch, if fewer than usual.
    pub small_batches: Option<(usize, usize)>,
}

impl LogSource {
    /// Follows the files from their first lines.
    pub fn new(path: impl Into<PathBuf>, syntax: Syntax) -> Self {
        Self {
            path: path.into(),
            syntax,
            include: Vec::new(),
            ignore: None,
            encoding: None,
            types: BTreeMap::new(),
            key: Vec::new(),
            start: Start::Beginning,
            settle: None,
            small_batches: None,
        }
    }

    pub(super) fn follows(&self) -> bool {
        self.settle.is_none()
    }

    /// Where its files are. One log's rotated files lie beside it.
    pub(super) fn folder(&self) -> &Path {
        // One log is missing for a moment when it is rotated, so a path that is named like a file is taken for one.
        let is_folder = self.path.metadata().map_or(self.path.extension().is_none(), |found| found.is_dir());
        self.path.parent().filter(|_| !is_folder).unwrap_or(&self.path)
    }

    /// Finds the mistakes that show without a look at the disk.
    pub fn validate(&self) -> Result<()> {
        Scope::new(self)?;
        Sheet::new(self, Vec::new()).map(drop)
    }

    /// Lists the files, and tries the format on the first lines.
    pub fn check(&self) -> Vec<Finding> {
        let (batch, remarks) = match self.sample() {
            Ok(sample) => sample,
            Err(fault) => return vec![Finding::Fault(fault)],
        };
        let rows = batch.as_ref().map_or(0, |batch| batch.tally().rows);
        let unread = batch.map(|batch| batch.unread).unwrap_or_default();
        let shown = self.path.display();
        let verdict = match (rows, unread.first()) {
            (0, None) => Finding::Warning(format!("\"{shown}\" has no line yet to try the format on")),
            (_, None) => Finding::Fine(format!("the first {rows} lines in \"{shown}\" can be read")),
            (0, Some(first)) => Finding::Fault(first_fails(first)),
            (_, Some(first)) => Finding::Warning(format!(
                "{} of the first {} lines would be rejects, such as {}: {}",
                unread.len(),
                rows + unread.len() as u64,
                first.place,
                first.cause
            )),
        };
        let remarks = remarks.into_iter().filter_map(|remark| match remark {
            Remark::Note(note) => Some(Finding::Warning(note)),
            Remark::Missed(fault) => Some(Finding::Fault(fault)),
            Remark::LookAgain(_) | Remark::Outdated => None,
        });
        remarks.chain([verdict]).collect()
    }

    /// Each pass reads the lines that are new. `state` is a folder of this job's own, for its ledger.
    pub fn open(&self, state: &Path) -> Result<Box<dyn Source>> {
        Ok(Box::new(Follower::new(self, Ledger::open(&state.join("logs.db"))?)?))
    }

    /// Each pass reads every line. Nothing is remembered.
    pub(super) fn snapshot(&self) -> Result<Box<dyn Source>> {
        Ok(Box::new(Follower::new(&Self { start: Start::Beginning, ..self.clone() }, Ledger::forgetful())?))
    }

    /// The one table, as far as the first lines show its columns. None if only lines can, and there are none.
    pub(in crate::rows) fn describe(&self) -> Result<Vec<Table>> {
        let table = match self.sample()?.0 {
            Some(batch) => Some(Table::clone(&batch.table)),
            None => Sheet::new(self, Vec::new())?.table(),
        };
        Ok(table.into_iter().collect())
    }

    fn sample(&self) -> Result<(Option<RowBatch>, Vec<Remark>)> {
        let mut source = self.snapshot()?;
        source.start(&[], Pass::Next)?;
        let batch = source.read()?.and_then(|(batch, _)| if let Batch::Rows(rows) = batch { Some(rows) } else { None });
        Ok((batch, source.take_remarks()))
    }

    /// The folder's name, or the file's without its extension.
    pub(super) fn table_name(&self) -> String {
        self.path.file_stem().map_or("log".into(), |stem| stem.to_string_lossy().into_owned())
    }
}

pub(super) fn first_fails(Unread { place, cause, .. }: &Unread) -> Error {
    let remedy = "correct the job's format, or pass over those lines with `ignore` or `start = \"now\"`";
    Error::new(ErrorKind::BadData, format!("no line can be read so far; {place}: {cause}"), remedy)
}
