//! A spooled unit, as changes to items.

use std::ops::Range;
use std::sync::Arc;

use super::{Change, Id};
use crate::rows::batch::{RowBatch, Rows};
use crate::rows::family::{Family, Record, Row};
use crate::rows::schema::{Name, Table};
use crate::rows::spooling::{Spool, rejects_of};
use crate::rows::terms::Terms;
use crate::rows::value::Value;
use crate::rows::wire::malformed;
use crate::{Error, ErrorKind, Result};

/// A family's loads are joined in memory. A source sends at most a chunk and one largest record, which is less.
const MAX_FAMILY_BYTES: u64 = 192 << 20;

/// What a unit has for one of the store's tables: a load, a load for each table of a family, or a load's rejects.
pub(super) struct Parcel {
    /// In the order of [`Family::tables`].
    pub tables: Vec<Table>,
    pub terms: Arc<Terms>,
    /// Each table's place in the spool.
    loads: Vec<Range<u64>>,
    bytes: u64,
    /// It stands for what the source could not read, and not for the rows.
    is_rejects: bool,
}

/// Gives ids to the rows of one unit that have no key.
pub(super) struct Serials {
    unit: String,
    count: u64,
}

pub(super) fn partial() -> Error {
    malformed("has only some of the tables of an archive")
}

impl Serials {
    /// `number` is that of the message that ended the unit.
    pub(super) fn new(stream: &str, number: u64) -> Self {
        Self { unit: format!("{stream}{number:012x}"), count: 0 }
    }

    fn next(&mut self) -> Id {
        self.count += 1;
        Id::Serial(format!("{}{:010x}", self.unit, self.count))
    }
}

impl Parcel {
    /// Those of a finished unit, in their order, once every load has matched its source's count and hash.
    pub(super) fn all(spool: &Spool) -> Result<Vec<Self>> {
        let (mut parcels, mut rejects, mut unread) = (Vec::<Self>::new(), Vec::new(), None);
        spool.audit(|_, batch, load| {
            unread.take_if(|_| batch.begins_load);
            if !batch.unread.is_empty() {
                unread = Some(rejects_of(batch)?);
            }
            let Some((load, sent)) = load.zip(batch.ends_load) else { return Ok(()) };
            rejects.extend(unread.take().map(|sample| Self::rejects(sample, load.clone())));
            if parcels.last().is_none_or(|last| last.lacks().is_none()) {
                let terms = batch.terms.clone();
                parcels.push(Self { tables: Vec::new(), terms, loads: Vec::new(), bytes: 0, is_rejects: false });
            }
            parcels.last_mut().ok_or_else(partial)?.add(batch, load, sent.bytes)
        })?;
        if parcels.last().is_some_and(|last| last.lacks().is_some()) {
            return Err(partial());
        }
        parcels.append(&mut rejects);
        Ok(parcels)
    }

    fn rejects(RowBatch { table, terms, .. }: RowBatch, load: Range<u64>) -> Self {
        Self { tables: vec![Table::clone(&table)], terms, loads: vec![load], bytes: 0, is_rejects: true }
    }

    /// The table of its family that must come next.
    fn lacks(&self) -> Option<&Name> {
        self.terms.family.as_ref()?.tables().nth(self.tables.len())
    }

    fn add(&mut self, batch: &RowBatch, load: Range<u64>, bytes: u64) -> Result<()> {
        self.bytes += bytes;
        if let Some(next) = self.lacks() {
            if *next != batch.table.name || self.terms.family != batch.terms.family {
                return Err(partial());
            }
            if self.bytes > MAX_FAMILY_BYTES {
                return Err(malformed(&format!("has more than {} MiB of an archive", MAX_FAMILY_BYTES >> 20)));
            }
        }
        self.tables.push(Table::clone(&batch.table));
        self.loads.push(load);
        Ok(())
    }

    /// Passes on its changes in their order: a batch's at a time, or all of a family's.
    pub(super) fn unpack(
        &self,
        spool: &Spool,
        serials: &mut Serials,
        mut each: impl FnMut(Vec<Change>) -> Result<()>,
    ) -> Result<()> {
        if let Some(family) = &self.terms.family {
            return each(self.records(spool, family, serials)?);
        }
        spool.replay(self.loads[0].clone(), |_, batch| {
            let rows = match self.is_rejects {
                true if batch.unread.is_empty() => return Ok(()),
                true => rows_in(&rejects_of(&batch)?),
                false => rows_in(&batch),
            };
            let change = |(root, deletes)| self.change(Record { root, children: Vec::new() }, deletes, serials);
            each(rows.into_iter().map(change).collect::<Result<_>>()?)
        })
    }

    fn records(&self, spool: &Spool, family: &Family, serials: &mut Serials) -> Result<Vec<Change>> {
        let read = |load: &Range<u64>| {
            let mut rows = Vec::new();
            let replayed = spool.replay(load.clone(), |_, batch| {
                rows.append(&mut rows_in(&batch));
                Ok(())
            });
            replayed.map(|()| rows.into_iter().unzip::<_, _, Vec<_>, Vec<_>>())
        };
        let (roots, deletions) = read(&self.loads[0])?;
        let children = self.loads[1..].iter().map(|load| match read(load)? {
            (_, deletions) if deletions.contains(&true) => Err(malformed("deletes a child of an archive")),
            (rows, _) => Ok(rows),
        });
        let records = family.gather(&self.tables, roots, children.collect::<Result<_>>()?)?;
        records.into_iter().zip(deletions).map(|(record, deletes)| self.change(record, deletes, serials)).collect()
    }

    fn change(&self, record: Record, deletes: bool, serials: &mut Serials) -> Result<Change> {
        let Table { name, key, .. } = &self.tables[0];
        let values = record.root.pick(key);
        if values.values().any(|value| value == Value::Null) {
            let cause = format!("a row of table {name} has NULL in its key");
            return Err(Error::new(ErrorKind::BadData, cause, "choose another `key`, or leave such rows out"));
        }
        let id = if key.is_empty() { serials.next() } else { Id::Key(values) };
        Ok(Change { id, record: (!deletes).then_some(record) })
    }
}

/// Each with whether it is a deletion.
fn rows_in(batch: &RowBatch) -> Vec<(Row, bool)> {
    let all = |rows: &Rows| (0..rows.count).map(|row| (Row::of(rows, row), rows.is_deleted(row))).collect();
    batch.rows.as_ref().map(all).unwrap_or_default()
}
