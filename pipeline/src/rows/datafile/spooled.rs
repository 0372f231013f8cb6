//! A complete unit's spool, as the tables that its files will hold.

use std::ops::Range;

use arrow::array::{BooleanArray, StringArray};

use super::write::Content;
use crate::rows::arrays::Cells;
use crate::rows::batch::RowBatch;
use crate::rows::schema::{Column, Kind, Table, Type};
use crate::rows::spooling::{Spool, rejects_of};
use crate::rows::terms::{Terms, Write};
use crate::rows::wire::malformed;
use crate::{Error, ErrorKind, Result};

/// The column that marks a merge's deletions.
const DELETED: &str = "_ferry_deleted";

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

impl Spool {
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
