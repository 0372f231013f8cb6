//! The second of a file's two readings, which makes batches. It runs on a thread of its own, one batch ahead.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use super::read::{DataFile, Heading, Record, Scan};
use super::survey::{Route, Survey, spell};
use crate::rows::arrays::{CellsBuilder, Layout};
use crate::rows::batch::{Digest, RowBatch, Rows};
use crate::rows::schema::{Kind, Table, Type};
use crate::rows::terms::{Terms, Write};
use crate::rows::value::Value;
use crate::{Error, ErrorKind, Result};

const BATCH_BYTES: usize = 1 << 20;

pub(in crate::rows) struct Load(Receiver<Result<RowBatch>>);

impl Load {
    pub(in crate::rows) fn start(
        file: Arc<DataFile>,
        survey: Survey,
        write: Write,
        small_batches: Option<(usize, usize)>,
    ) -> Result<Self> {
        let (rows, bytes) = small_batches.unwrap_or((usize::MAX, usize::MAX));
        let full = (rows.min(Rows::MAX_COUNT), bytes.min(BATCH_BYTES));
        let (batches, receiver) = mpsc::sync_channel(1);
        let work = move || {
            if let Err(error) = send_all(&file, survey, write, full, &batches) {
                let _ = batches.send(Err(error));
            }
        };
        thread::Builder::new().name("ferry-data-file".into()).spawn(work).map_err(|error| {
            Error::new(ErrorKind::Unavailable, format!("cannot start a thread: {error}"), "lower `max_runs`")
        })?;
        Ok(Self(receiver))
    }

    /// Call until a batch ends the load. The thread has let go of the file by then.
    pub(in crate::rows) fn next(&mut self) -> Result<RowBatch> {
        self.0.recv().unwrap_or_else(|_| Err(cut_off()))
    }
}

fn send_all(
    file: &DataFile,
    survey: Survey,
    write: Write,
    (full_rows, full_bytes): (usize, usize),
    batches: &SyncSender<Result<RowBatch>>,
) -> Result<()> {
    let Survey { sheet, table, routes, rows, .. } = survey;
    let is_one_of_many = file.reading.sheet.as_deref() == Some("*");
    let part = if is_one_of_many { format!("{}:{sheet}", file.name) } else { file.name.clone() };
    let mut gathered = Gathered {
        columns: builders(&table),
        filled: vec![0; table.columns.len()],
        table: Arc::new(table),
        terms: Arc::new(Terms { write, part, ..Terms::default() }),
        rows: 0,
        bytes: 0,
        sent: Digest::default(),
    };
    let mut each = |_: &[Heading], record: &Record| {
        if gathered.bytes >= full_bytes || gathered.rows >= full_rows {
            batches.send(Ok(gathered.take()?)).map_err(|_| cut_off())?;
        }
        gathered.push(&routes, record).ok_or_else(|| changed(&file.name))
    };
    file.read(&sheet, &mut Scan::new(file, &mut each))?;
    let last = gathered.take()?;
    if gathered.sent.rows != rows {
        return Err(changed(&file.name));
    }
    batches.send(Ok(RowBatch { ends_load: Some(gathered.sent), ..last })).map_err(|_| cut_off())
}

struct Gathered {
    table: Arc<Table>,
    terms: Arc<Terms>,
    columns: Vec<CellsBuilder>,
    /// For each column, the last row of this batch that had a cell in it, counted from 1.
    filled: Vec<usize>,
    rows: usize,
    bytes: usize,
    sent: Digest,
}

impl Gathered {
    /// `None` if the row is not as the survey found it.
    fn push(&mut self, routes: &[Option<Route>], record: &Record) -> Option<()> {
        self.rows += 1;
        for (index, kind, text) in record.cells() {
            let Route { column, habit } = (*routes.get(index)?)?;
            let data_type = self.table.columns[column].data_type;
            let text = match habit {
                Some(habit) => spell(kind, text, data_type, habit)?,
                None if (kind, data_type.kind) == (Kind::Date, Kind::Timestamp) => {
                    Some(format!("{text} 00:00:00").into())
                }
                None => Some(Cow::Borrowed(text)),
            };
            let Some(text) = text else { continue };
            push_text(&mut self.columns[column], data_type, &text)?;
            self.filled[column] = self.rows;
            self.bytes += text.len();
        }
        for (cells, _) in self.columns.iter_mut().zip(&self.filled).filter(|(_, filled)| **filled != self.rows) {
            cells.push(Value::Null);
        }
        self.bytes += 8 * self.columns.len();
        Some(())
    }

    fn take(&mut self) -> Result<RowBatch> {
        let (terms, begins_load) = (self.terms.clone(), self.sent.rows == 0);
        let mut batch = RowBatch { terms, begins_load, ..RowBatch::empty(self.table.clone()) };
        if self.rows > 0 {
            let columns = std::mem::replace(&mut self.columns, builders(&self.table));
            let rows = Rows::new(&self.table, self.rows, columns.into_iter().map(CellsBuilder::finish).collect())?;
            self.sent.add(&rows);
            self.filled.fill(0);
            (self.rows, self.bytes) = (0, 0);
            batch.rows = Some(rows);
        }
        Ok(batch)
    }
}

/// `None` unless the text is a value of the type, in the form that rows travel in.
pub(in crate::rows) fn push_text(cells: &mut CellsBuilder, data_type: Type, text: &str) -> Option<()> {
    let bytes;
    cells.push(match Layout::of(data_type) {
        Layout::Bool => Value::Bool(text.parse().ok()?),
        Layout::Int => Value::Int(text.parse().ok()?),
        Layout::Float => Value::Float(text.parse().ok()?),
        Layout::Bytes => {
            bytes = hex::decode(text.strip_prefix("\\x")?).ok()?;
            Value::Bytes(&bytes)
        }
        Layout::Text | Layout::Mixed => Value::Text(text),
    });
    Some(())
}

fn builders(table: &Table) -> Vec<CellsBuilder> {
    table.columns.iter().map(|column| CellsBuilder::new(column.data_type)).collect()
}

pub(super) fn changed(name: &str) -> Error {
    Error::new(
        ErrorKind::Unavailable,
        format!("{name:?} changed while it was read"),
        "try again once nothing writes to it",
    )
}

fn cut_off() -> Error {
    Error::new(ErrorKind::Other, "reading stopped unexpectedly", "look in the node's log, and run the job again")
}
