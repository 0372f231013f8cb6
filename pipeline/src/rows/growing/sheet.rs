//! The lines of one batch. They stay text until it is full, since a later line may widen a column.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use regex::bytes::Regex;

use super::Parsed;
use super::columns::{Columns, Found};
use super::config::{LogSource, first_fails};
use super::lines::{Line, MAX_LINE_BYTES};
use super::syntax::{Parser, bad_expression};
use crate::Result;
use crate::rows::arrays::CellsBuilder;
use crate::rows::batch::{Digest, RowBatch, Rows};
use crate::rows::datafile::push_text;
use crate::rows::schema::{Kind, Table};
use crate::rows::terms::{Terms, Write};
use crate::rows::unread::Unread;
use crate::rows::value::Value;

const BATCH_BYTES: usize = 2 << 20;

pub(super) struct Sheet {
    name: String,
    parser: Parser,
    ignore: Option<Regex>,
    columns: Columns,
    /// The rows, and the bytes, that fill it.
    full: (usize, usize),
    text: String,
    /// For each column, the rows that have a value, and where in `text` it is.
    cells: Vec<Vec<(usize, Range<usize>)>>,
    rows: usize,
    unread: Vec<Unread>,
}

impl Sheet {
    pub(super) fn new(config: &LogSource, found: Vec<Found>) -> Result<Self> {
        let parser = Parser::new(config)?;
        let (rows, bytes) = config.small_batches.unwrap_or((usize::MAX, usize::MAX));
        Ok(Self {
            name: config.table_name(),
            ignore: config.ignore.as_deref().map(Regex::new).transpose().map_err(|it| bad_expression("ignore", &it))?,
            columns: Columns::new(config, parser.columns(), found)?,
            parser,
            full: (rows.min(Rows::MAX_COUNT - Unread::MAX_COUNT), bytes.min(BATCH_BYTES)),
            text: String::new(),
            cells: Vec::new(),
            rows: 0,
            unread: Vec::new(),
        })
    }

    pub(super) fn table(&self) -> Option<Table> {
        self.columns.table(&self.name)
    }

    pub(super) fn found_columns(&self) -> Vec<Found> {
        if self.parser.columns().is_none() { self.columns.found() } else { Vec::new() }
    }

    pub(super) fn is_full(&self) -> bool {
        let bytes = self.text.len() + 8 * self.rows * self.columns.len();
        self.rows >= self.full.0 || bytes >= self.full.1 || self.unread.len() == Unread::MAX_COUNT
    }

    /// As a row or as a reject.
    pub(super) fn push(&mut self, file: &Path, line: &Line<'_>) {
        if line.bytes.trim_ascii().is_empty() || self.ignore.as_ref().is_some_and(|it| it.is_match(line.bytes)) {
            return;
        }
        let known = self.columns.len();
        if let Err(cause) = self.push_row(line) {
            self.columns.truncate(known);
            self.unread.push(Unread::new(format!("{}, line {}", file.display(), line.number), cause, line.bytes));
        }
    }

    fn push_row(&mut self, line: &Line<'_>) -> Parsed<()> {
        if line.is_too_long {
            return Err(format!("the line is longer than {} MiB", MAX_LINE_BYTES >> 20));
        }
        let mut decoded = String::new();
        let mut cells = self.parser.parse(line.bytes, &mut decoded, &mut self.columns)?;
        self.columns.fit(&mut cells)?;
        self.cells.resize_with(self.columns.len(), Vec::new);
        for cell in cells {
            let start = self.text.len();
            self.text.push_str(&cell.text);
            self.cells[cell.column].push((self.rows, start..self.text.len()));
        }
        self.rows += 1;
        Ok(())
    }

    /// When the first line says that it was written.
    pub(super) fn first_instant(&self) -> Option<Timestamp> {
        let column = (0..self.cells.len()).find(|&column| self.columns.data_type(column).kind == Kind::Instant)?;
        self.text[self.cells[column].first()?.1.clone()].parse().ok()
    }

    /// A whole unit, unless there is nothing to send.
    pub(super) fn take(&mut self) -> Result<Option<RowBatch>> {
        let table = match (self.table(), self.unread.first()) {
            (None, Some(first)) => return Err(first_fails(first)),
            (Some(table), first) if self.rows > 0 || first.is_some() => table,
            _ => return Ok(None),
        };
        let arrays = || (0..table.columns.len()).map(|column| self.array(column).finish()).collect();
        let rows = (self.rows > 0).then(|| Rows::new(&table, self.rows, arrays())).transpose()?;
        let mut sent = Digest::default();
        rows.iter().for_each(|rows| sent.add(rows));
        let unread = std::mem::take(&mut self.unread);
        self.columns.mark_sent();
        self.clear();
        Ok(Some(RowBatch {
            terms: Arc::new(Terms { write: Write::Append, ..Terms::default() }),
            begins_unit: true,
            begins_load: true,
            rows,
            unread,
            ends_load: Some(sent),
            ends_unit: true,
            ..RowBatch::empty(Arc::new(table))
        }))
    }

    fn array(&self, column: usize) -> CellsBuilder {
        let data_type = self.columns.data_type(column);
        let (mut array, mut cells) = (CellsBuilder::new(data_type), self.cells[column].iter().peekable());
        for row in 0..self.rows {
            match cells.next_if(|cell| cell.0 == row).map(|cell| &self.text[cell.1.clone()]) {
                Some(text) => push_text(&mut array, data_type, text).expect("every cell was fitted to its column"),
                None => array.push(Value::Null),
            }
        }
        array
    }

    pub(super) fn clear(&mut self) {
        self.text.clear();
        self.cells.iter_mut().for_each(Vec::clear);
        self.unread.clear();
        self.rows = 0;
    }
}
