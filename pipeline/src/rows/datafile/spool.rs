//! A unit's batches on disk, as they travel, until it ends and its files can be written.
//!
//! A half-written workbook or Parquet file cannot be taken up again after a crash, and a spool can.

use std::fs::File;
use std::ops::Range;

use arrow::array::{BooleanArray, StringArray};
use ferry_platform::disk::FileExt;

use super::write::Content;
use crate::files::OrCannot;
use crate::rows::arrays::Cells;
use crate::rows::batch::{Digest, RowBatch, Rows};
use crate::rows::schema::{Column, Kind, Name, Table, Type};
use crate::rows::terms::{OnError, Terms, Write};
use crate::rows::unread::Unread;
use crate::rows::wire::malformed;
use crate::{Batch, Error, ErrorKind, Result};

/// The column that marks a merge's deletions.
const DELETED: &str = "_ferry_deleted";

pub(in crate::rows) struct Spool {
    pub file: File,
    /// As messages call it.
    pub name: String,
    pub length: u64,
}

/// All of a unit's loads for one table.
pub(super) struct Spooled<'a> {
    spool: &'a Spool,
    origin: &'a str,
    /// With the columns that the terms add.
    table: Table,
    pub terms: Terms,
    loads: Vec<Range<u64>>,
    rows: u64,
    /// It stands for what the source could not read, and not for the rows.
    is_rejects: bool,
}

pub(in crate::rows) fn rows_of(batch: &Batch) -> Result<&RowBatch> {
    match batch {
        Batch::Rows(batch) => Ok(batch),
        _ => Err(Error::new(ErrorKind::Config, "this inbox takes rows, not files", "send to an inbox for files")),
    }
}

pub(in crate::rows) fn out_of_turn() -> Error {
    malformed("does not follow from the one before")
}

impl Spool {
    pub(in crate::rows) fn push(&mut self, batch: &RowBatch) -> Result<()> {
        let mut record = vec![0; 4];
        batch.encode(&mut record)?;
        let length = record.len() as u32 - 4;
        record[..4].copy_from_slice(&length.to_be_bytes());
        self.file.write_all_at(&record, self.length).or_cannot("write", &self.name)?;
        self.length += record.len() as u64;
        Ok(())
    }

    pub(in crate::rows) fn replay(
        &self,
        range: Range<u64>,
        mut each: impl FnMut(Range<u64>, RowBatch) -> Result<()>,
    ) -> Result<()> {
        let mut offset = range.start;
        while offset < range.end {
            let mut length = [0; 4];
            self.file.read_exact_at(&mut length, offset).or_cannot("read", &self.name)?;
            let mut bytes = vec![0; (u32::from_be_bytes(length) as usize).min(Batch::MAX_BYTES)];
            self.file.read_exact_at(&mut bytes, offset + 4).or_cannot("read", &self.name)?;
            let record = offset..offset + 4 + bytes.len() as u64;
            offset = record.end;
            each(record, RowBatch::decode(bytes.into())?)?;
        }
        Ok(())
    }

    /// Shows `each` every batch of the finished unit with its place. A batch that ends a load also comes with that
    /// load's place, once it has matched its source's count and hash.
    pub(in crate::rows) fn audit(
        &self,
        mut each: impl FnMut(Range<u64>, &RowBatch, Option<Range<u64>>) -> Result<()>,
    ) -> Result<()> {
        let mut open = None;
        self.replay(0..self.length, |record, batch| {
            if batch.begins_load {
                open = Some((record.start, batch.table.clone(), Digest::default()));
            }
            let (start, table, received) = open.as_mut().filter(|it| it.1 == batch.table).ok_or_else(out_of_turn)?;
            batch.rows.iter().for_each(|rows| received.add(rows));
            let Some(sent) = batch.ends_load else { return each(record, &batch, None) };
            if sent != *received {
                let cause = format!("the rows received for table {} are not those that were sent", table.name);
                return Err(Error::new(ErrorKind::BadData, cause, "cancel the job and run it again"));
            }
            let load = *start..record.end;
            open = None;
            each(record, &batch, Some(load))
        })?;
        if open.is_some() { Err(out_of_turn()) } else { Ok(()) }
    }

    /// The finished unit's tables.
    pub(super) fn tables<'a>(&'a self, origin: &'a str) -> Result<Vec<Spooled<'a>>> {
        let (mut tables, mut rejects) = (Vec::new(), Vec::new());
        self.audit(|record, batch, load| {
            if !batch.unread.is_empty() {
                add(&mut rejects, self.rejects(origin, batch, record)?)?;
            }
            let Some((load, sent)) = load.zip(batch.ends_load) else { return Ok(()) };
            let (table, terms, loads) = (widened(&batch.table, &batch.terms)?, Terms::clone(&batch.terms), vec![load]);
            add(&mut tables, Spooled { spool: self, origin, table, terms, loads, rows: sent.rows, is_rejects: false })
        })?;
        tables.append(&mut rejects);
        Ok(tables)
    }

    fn rejects<'a>(&'a self, origin: &'a str, batch: &RowBatch, record: Range<u64>) -> Result<Spooled<'a>> {
        let RowBatch { table, terms, .. } = rejects_of(batch)?;
        let (table, terms, rows) = (widened(&table, &terms)?, Terms::clone(&terms), batch.unread.len() as u64);
        Ok(Spooled { spool: self, origin, table, terms, loads: vec![record], rows, is_rejects: true })
    }
}

fn add<'a>(tables: &mut Vec<Spooled<'a>>, load: Spooled<'a>) -> Result<()> {
    // In a log, a truncation or another definition starts another file.
    let is_apart = |earlier: &Spooled<'_>| {
        let is_truncation = load.terms.write == Write::Replace && load.terms.changes_only;
        load.terms.from_log && (is_truncation || earlier.terms.write != load.terms.write || earlier.table != load.table)
    };
    match tables.iter_mut().rfind(|earlier| earlier.table.name == load.table.name).filter(|it| !is_apart(it)) {
        Some(earlier) => earlier.join(load)?,
        None => tables.push(load),
    }
    Ok(())
}

/// A folder has no quarantine, so what the source could not read becomes rows that are appended to a table of their own.
pub(in crate::rows) fn rejects_of(batch: &RowBatch) -> Result<RowBatch> {
    let unread = &batch.unread;
    if let (OnError::Stop, [Unread { place, cause, .. }, ..]) = (batch.terms.on_error, &unread[..]) {
        let remedy = "correct the job, or set `on_error = \"quarantine\"`";
        return Err(Error::new(ErrorKind::BadData, format!("{place}: {cause}"), remedy));
    }
    let table =
        Unread::table(Name { table: format!("{}_rejects", batch.table.name.table), ..batch.table.name.clone() });
    let columns = [
        StringArray::from_iter_values(unread.iter().map(|it| &it.place)),
        StringArray::from_iter_values(unread.iter().map(|it| &it.cause)),
        StringArray::from_iter_values(unread.iter().map(|it| String::from_utf8_lossy(&it.text))),
    ];
    let rows = Some(Rows::new(&table, unread.len(), columns.map(Cells::Text).into())?);
    let terms = Terms { write: Write::Append, changes_only: false, ..Terms::clone(&batch.terms) }.into();
    Ok(RowBatch { terms, rows, ..RowBatch::empty(table.into()) })
}

fn widened(table: &Table, terms: &Terms) -> Result<Table> {
    let mut table = table.clone();
    table.columns.extend(terms.origin_column.iter().map(|name| Column::new(name, Type::of(Kind::Text))));
    if terms.write == Write::Merge {
        // A deletion has only its key.
        table.columns.iter_mut().for_each(|column| column.nullable = true);
        table.columns.push(Column::new(DELETED, Type::of(Kind::Boolean)));
    }
    table.validate().map(|()| table)
}

impl Spooled<'_> {
    fn join(&mut self, other: Self) -> Result<()> {
        let names = |table: &Table| table.columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>();
        if names(&self.table) != names(&other.table) || self.terms.write != other.terms.write {
            let (table, one, other) = (&self.table.name, &self.terms.part, &other.terms.part);
            let cause = format!("{one:?} and {other:?} both go to table {table}, and their columns differ");
            return Err(Error::new(ErrorKind::BadData, cause, "give them the same columns, or different tables"));
        }
        for (ours, theirs) in self.table.columns.iter_mut().zip(&other.table.columns) {
            ours.nullable |= theirs.nullable;
            if ours.data_type != theirs.data_type {
                ours.data_type = Type::of(Kind::Text);
            }
        }
        self.loads.extend(other.loads);
        self.rows += other.rows;
        Ok(())
    }
}

impl Content for Spooled<'_> {
    fn table(&self) -> &Table {
        &self.table
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn batches(&self, each: &mut dyn FnMut(usize, &[Cells]) -> Result<()>) -> Result<()> {
        let mut widen = |_, batch: RowBatch| {
            let rows = if self.is_rejects { rejects_of(&batch)?.rows } else { batch.rows };
            let Some(rows) = rows else { return Ok(()) };
            let mut columns = rows.columns.clone();
            if self.terms.origin_column.is_some() {
                columns.push(Cells::Text(StringArray::new_repeated(self.origin, rows.count)));
            }
            if self.terms.write == Write::Merge {
                let marks: Vec<_> = (0..rows.count).map(|row| rows.is_deleted(row)).collect();
                columns.push(Cells::Bool(BooleanArray::from(marks)));
            } else if rows.has_deletions() {
                return Err(malformed("has deletions, and is no merge"));
            }
            each(rows.count, &columns)
        };
        self.loads.iter().try_for_each(|load| self.spool.replay(load.clone(), &mut widen))
    }
}
