//! A unit's batches on disk, as they travel, until it ends.
//!
//! A half-written workbook or Parquet file cannot be taken up again after a crash, and a spool can.

use std::collections::HashSet;
use std::fs::File;
use std::hash::Hash;
use std::ops::Range;

use arrow::array::StringArray;
use ferry_platform::disk::FileExt;

use crate::files::OrCannot;
use crate::rows::arrays::Cells;
use crate::rows::batch::{Digest, RowBatch, Rows};
use crate::rows::schema::Name;
use crate::rows::terms::{OnError, Terms, Write};
use crate::rows::unread::Unread;
use crate::rows::wire::malformed;
use crate::{Batch, Error, ErrorKind, Result};

pub(in crate::rows) struct Spool {
    pub file: File,
    /// As messages call it.
    pub name: String,
    pub length: u64,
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
}

/// These inboxes have no quarantine, so what the source could not read is appended to a table of its own.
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

/// Whether the batch empties its `table`, given those that its unit has `emptied` so far. Several loads may make up one
/// table, as shard tables do, so only the first of them does. A truncation always does.
pub(in crate::rows) fn empties<T: Eq + Hash>(batch: &RowBatch, table: T, emptied: &mut HashSet<T>) -> bool {
    batch.terms.write == Write::Replace && batch.begins_load && (emptied.insert(table) || batch.terms.changes_only)
}
