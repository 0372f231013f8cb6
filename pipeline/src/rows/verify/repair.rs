//! A source of just those rows that comparisons found wanting.

use std::collections::{HashSet, VecDeque};
use std::path::Path;
use std::sync::Arc;

use super::compare::{Compared, Comparison, Fault};
use super::expectation::Expectation;
use crate::rows::arrays::CellsBuilder;
use crate::rows::batch::{Digest, Operation, RowBatch, Rows};
use crate::rows::schema::{Column, Name, Table};
use crate::rows::terms::{Terms, Write};
use crate::rows::value::Value;
use crate::rows::{Flow, Input, Mode};
use crate::{Batch, Cursor, Error, ErrorKind, Pass, Remark, Result, Source, Tally};

const DELETIONS_PER_BATCH: usize = 4096;

/// What to send again, so that each of a job's targets matches.
#[derive(Debug)]
pub struct Repair {
    flow: Flow,
    comparisons: Vec<Comparison>,
}

impl Repair {
    pub fn new(flow: Flow, comparisons: Vec<Comparison>) -> Result<Self> {
        let refuse = |cause: String, remedy| Err(Error::new(ErrorKind::Config, cause, remedy));
        if flow.archive_source().is_some() {
            return refuse("an archive may hold the only copy of its rows".into(), "check units with `ferry lookup`");
        }
        if flow.target.write == Some(Write::Append) {
            return refuse("an appended table may hold the only copy of its rows".into(), "mend it by hand");
        }
        if flow.input.profile().repeats_rows && flow.target.write == Some(Write::Merge) {
            let cause = "several files may hold a row, and nothing says which is the latest".into();
            return refuse(cause, "touch the files that are right, and run the job");
        }
        let mut differing = comparisons.iter().flat_map(|it| it.tables.values()).filter(|table| !table.is_match());
        // The log would bring changes that the copy already holds, and without a key they would count twice.
        let is_logged = matches!(&flow.input, Input::Tables(source) if source.mode == Mode::Log);
        if let Some(table) = differing.clone().find(|table| is_logged && table.table.key.is_empty()) {
            let cause = format!("table {} has no key to mend it by", table.table.name);
            return refuse(cause, "copy it afresh with `ferry run JOB --reload --table TABLE`");
        }
        if let Some(table) =
            differing.find(|table| table.table.key.is_empty() && table.expectation != Expectation::Mirror)
        {
            return refuse(
                format!("table {} has no key to mend it by", table.table.name),
                "name one with `key` in the job",
            );
        }
        Ok(Self { flow, comparisons })
    }

    /// Its cursors mean nothing: every pass starts from the beginning, and reads the rows as they then stand.
    pub fn open(self: &Arc<Self>, scratch: &Path) -> Result<Box<dyn Source>> {
        let described = self.flow.describe()?;
        let load_time =
            self.flow.target.load_time.as_ref().and(described.first()).and_then(|(table, _)| table.columns.last());
        Ok(Box::new(Mender {
            repair: Arc::clone(self),
            snapshot: self.flow.snapshot(scratch)?,
            load_time: load_time
                .map(|column| (column.clone(), jiff::Timestamp::now().strftime("%F %T%.6f+00").to_string())),
            ready: VecDeque::new(),
            is_in_unit: false,
            sent: Digest::default(),
            purged: HashSet::new(),
        }))
    }
}

struct Mender {
    repair: Arc<Repair>,
    snapshot: Box<dyn Source>,
    load_time: Option<(Column, String)>,
    /// The last of an open unit stays here until it is known whether it ends the unit.
    ready: VecDeque<RowBatch>,
    is_in_unit: bool,
    sent: Digest,
    /// The targets whose extra rows have been deleted.
    purged: HashSet<Name>,
}

impl Source for Mender {
    fn start(&mut self, _: &[u8], _: Pass) -> Result<Tally> {
        (self.ready, self.is_in_unit, self.purged) = (VecDeque::new(), false, HashSet::new());
        self.snapshot.start(&[], Pass::Next).map(|_| Tally::default())
    }

    fn read(&mut self) -> Result<Option<(Batch, Cursor)>> {
        while self.ready.len() <= usize::from(self.is_in_unit) {
            let Some((Batch::Rows(batch), _)) = self.snapshot.read()? else { break };
            self.mend(&batch)?;
            if let (true, Some(last)) = (batch.ends_unit && std::mem::take(&mut self.is_in_unit), self.ready.back_mut())
            {
                last.ends_unit = true;
            }
        }
        Ok(self.ready.pop_front().map(|batch| (Batch::Rows(batch), Cursor::new())))
    }

    /// It changes nothing at its source.
    fn confirm(&mut self, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn take_remarks(&mut self) -> Vec<Remark> {
        self.snapshot.take_remarks()
    }

    fn interrupter(&self) -> Option<crate::Interrupter> {
        self.snapshot.interrupter()
    }

    fn halt(&mut self) {
        self.snapshot.halt();
    }
}

impl Mender {
    fn mend(&mut self, batch: &RowBatch) -> Result<()> {
        let repair = Arc::clone(&self.repair);
        let tables = repair.comparisons.iter().filter_map(|comparison| comparison.tables.get(&batch.table.name));
        let tables: Vec<_> = tables.filter(|table| !table.is_match()).collect();
        if tables.is_empty() {
            return Ok(());
        }
        let is_whole = tables.iter().any(|table| table.whole.is_some() || table.table.key.is_empty());
        let write =
            if is_whole && tables[0].expectation == Expectation::Mirror { Write::Replace } else { Write::Merge };
        let mut table = Table::clone(&batch.table);
        table.columns.extend(self.load_time.iter().map(|(column, _)| column.clone()));
        let empty = RowBatch {
            terms: Arc::new(Terms { write, ..Terms::clone(&batch.terms) }),
            ..RowBatch::empty(table.into())
        };

        if batch.begins_load {
            self.sent = Digest::default();
            self.push(RowBatch { begins_load: true, ..empty.clone() });
            // Deletions go first: a key that has appeared since, or that the target takes for the same, must stay.
            if write == Write::Merge && self.purged.insert(batch.table.name.clone()) {
                tables.iter().try_for_each(|table| self.delete_extras(table, &empty))?;
            }
        }
        if let Some(rows) = &batch.rows {
            let mut wanted = vec![is_whole; rows.count];
            for table in tables.iter().filter(|_| !is_whole) {
                let mut hasher = table.hasher(&batch.table)?;
                (0..rows.count).for_each(|row| wanted[row] |= table.faults.contains_key(&hasher.hash(rows, row).key));
            }
            let wanted: Vec<_> = (0..rows.count).filter(|&row| wanted[row]).collect();
            self.push_rows(&empty, wanted.len(), false, &|row, column| rows.columns[column].get(wanted[row]))?;
        }
        if batch.ends_load.is_some() {
            self.push(RowBatch { ends_load: Some(self.sent), ..empty });
        }
        Ok(())
    }

    fn delete_extras(&mut self, table: &Compared, empty: &RowBatch) -> Result<()> {
        let keys =
            table.faults.values().filter_map(|fault| if let Fault::Extra(key) = fault { Some(key) } else { None });
        let parts: Vec<_> = table.table.key_columns().map(|column| empty.table.find_column(&column.name)).collect();
        keys.collect::<Vec<_>>().chunks(DELETIONS_PER_BATCH).try_for_each(|keys| {
            self.push_rows(empty, keys.len(), true, &|row, column| {
                let part = parts.iter().position(|&part| part == Some(column));
                part.and_then(|part| Value::from_tagged(&keys[row][part])).unwrap_or(Value::Null)
            })
        })
    }

    fn push_rows<'a>(
        &mut self,
        empty: &RowBatch,
        count: usize,
        deleted: bool,
        value: &dyn Fn(usize, usize) -> Value<'a>,
    ) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let table = &empty.table;
        let columns = table.columns.iter().enumerate().map(|(index, column)| {
            let mut cells = CellsBuilder::new(column.data_type);
            let time = self.load_time.as_ref().filter(|_| index + 1 == table.columns.len() && !deleted);
            (0..count)
                .for_each(|row| cells.push(time.map_or_else(|| value(row, index), |(_, time)| Value::Text(time))));
            cells.finish()
        });
        let rows = Rows::changes(table, count, columns.collect(), vec![Operation::deleting(deleted); count])?;
        self.sent.add(&rows);
        self.push(RowBatch { rows: Some(rows), ..empty.clone() });
        Ok(())
    }

    fn push(&mut self, batch: RowBatch) {
        let begins_unit = !std::mem::replace(&mut self.is_in_unit, true);
        self.ready.push_back(RowBatch { begins_unit, ..batch });
    }
}
