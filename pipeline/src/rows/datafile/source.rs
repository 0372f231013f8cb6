//! Makes one unit of a pass's files, with a load for each.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use super::load::Load;
use super::read::DataFile;
use super::survey::Survey;
use crate::rows::terms::Write;
use crate::{Batch, Cursor, Error, Pass, Remark, Result, Source, Tally};

/// Where a source's files come from, and what it remembers of them. By default that is nothing.
pub(super) trait Supply: Send {
    fn start(&mut self, from: &[u8], pass: Pass) -> Result<()>;

    /// The next file, once the one before is done with.
    fn next(&mut self) -> Result<Option<DataFile>>;

    /// Says that the latest file cannot be read. An error ends the pass.
    fn refuse(&mut self, error: Error) -> Result<()> {
        Err(error)
    }

    /// Says that the latest file has no columns.
    fn found_nothing(&mut self, file: &DataFile) -> Result<()>;

    /// Says that the latest file will be sent.
    fn found_rows(&mut self) {}

    /// The cursor that follows a batch.
    fn cursor(&mut self, _ends_unit: bool) -> Result<Cursor> {
        Ok(Cursor::new())
    }

    fn confirm(&mut self, _cursor: &[u8]) -> Result<()> {
        Ok(())
    }

    fn take_remarks(&mut self) -> Vec<Remark> {
        Vec::new()
    }
}

pub(super) struct FileRows<S> {
    supply: S,
    /// Takes the place of the files' names.
    table: Option<String>,
    write: Write,
    small_batches: Option<(usize, usize)>,
    /// The sheets that are surveyed and not yet begun.
    waiting: VecDeque<(Arc<DataFile>, Survey)>,
    load: Option<Load>,
    has_begun: bool,
    notes: Vec<Remark>,
    /// Further reads fail too, so that a broken pass never looks complete.
    failure: Option<Error>,
}

impl<S: Supply> FileRows<S> {
    pub(super) fn new(supply: S, table: Option<String>, write: Write, small_batches: Option<(usize, usize)>) -> Self {
        Self {
            supply,
            table,
            write,
            small_batches,
            waiting: VecDeque::new(),
            load: None,
            has_begun: false,
            notes: Vec::new(),
            failure: None,
        }
    }

    /// Surveys files until one has rows to send, or none is left.
    fn look_ahead(&mut self) -> Result<()> {
        while self.waiting.is_empty() {
            let Some(file) = self.supply.next()?.map(Arc::new) else { break };
            match surveys(&file, self.table.as_deref()) {
                Ok(surveys) if surveys.is_empty() => self.supply.found_nothing(&file)?,
                Ok(surveys) => {
                    self.supply.found_rows();
                    for mut survey in surveys {
                        self.notes.extend(survey.notes.drain(..).map(Remark::Note));
                        self.waiting.push_back((file.clone(), survey));
                    }
                }
                Err(error) => self.supply.refuse(error)?,
            }
        }
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<(Batch, Cursor)>> {
        let load = match &mut self.load {
            Some(load) => load,
            None => {
                let Some((file, survey)) = self.waiting.pop_front() else { return Ok(None) };
                self.load.insert(Load::start(file, survey, self.write, self.small_batches)?)
            }
        };
        let mut batch = load.next()?;
        batch.begins_unit = !std::mem::replace(&mut self.has_begun, true);
        if batch.ends_load.is_some() {
            self.load = None;
            self.look_ahead()?;
            batch.ends_unit = self.waiting.is_empty();
        }
        let cursor = self.supply.cursor(batch.ends_unit)?;
        Ok(Some((Batch::Rows(batch), cursor)))
    }
}

pub(super) fn surveys(file: &DataFile, table: Option<&str>) -> Result<Vec<Survey>> {
    let stem = Path::new(&file.name).file_stem().unwrap_or_default().to_string_lossy();
    let is_by_sheet = file.reading.sheet.as_deref() == Some("*");
    let survey = |sheet: String| {
        let table = table.unwrap_or(if is_by_sheet { &sheet } else { &stem }).to_owned();
        Survey::of(file, sheet, table).transpose()
    };
    file.sheets()?.into_iter().filter_map(survey).collect()
}

impl<S: Supply> Source for FileRows<S> {
    /// Expects only the first file's rows: the others have not been read yet.
    fn start(&mut self, from: &[u8], pass: Pass) -> Result<Tally> {
        (self.load, self.has_begun) = (None, false);
        self.waiting.clear();
        let started = self.supply.start(from, pass).and_then(|()| self.look_ahead());
        self.failure = started.clone().err();
        let rows = self.waiting.iter().map(|(_, survey)| survey.rows).sum();
        started.map(|()| Tally { tables: self.waiting.len() as u64, rows, ..Tally::default() })
    }

    fn read(&mut self) -> Result<Option<(Batch, Cursor)>> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.next_batch().inspect_err(|error| self.failure = Some(error.clone()))
    }

    fn confirm(&mut self, cursor: &[u8]) -> Result<()> {
        self.supply.confirm(cursor)
    }

    fn take_remarks(&mut self) -> Vec<Remark> {
        self.notes.drain(..).chain(self.supply.take_remarks()).collect()
    }
}
