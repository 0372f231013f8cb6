//! One table's way into its staging table.

use super::RUN_AGAIN;
use super::held::Held;
use super::policy::{Plan, Policy};
use super::sift::stage;
use super::unit::Workshop;
use crate::rows::arrays::Cells;
use crate::rows::batch::{Digest, Operation, Rows};
use crate::rows::schema::{Name, Table};
use crate::rows::store::{Feed, Parcel, Store};
use crate::rows::terms::Terms;
use crate::rows::value::Value;
use crate::{Error, ErrorKind, Result, hash};

/// One or more parts of the same definition, one after another.
pub(super) struct Load {
    pub table: Table,
    pub terms: Terms,
    pub staging: Name,
    /// Of the target's columns as they were when the staging table was made to match them.
    pub shape: [u8; 32],
    /// How many rows the staging table holds.
    pub staged: u64,
    /// Some of them may be deletions.
    pub deletes: bool,
    /// The lowest number that a row of the latest part can have. The last two fields are that part's too.
    pub part_start: i64,
    pub received: Digest,
    pub finished: bool,
    /// The ledger has all of the above as it stands.
    pub is_saved: bool,
    /// No key is staged twice.
    pub is_folded: bool,
    /// Received, and not staged yet.
    pub held: Held,
}

impl Load {
    pub(super) fn new(plan: &Plan, first_row: i64) -> Self {
        Self {
            table: plan.source.clone(),
            terms: plan.terms.clone(),
            staging: plan.route.staging.clone(),
            shape: plan.shape(),
            staged: 0,
            deletes: false,
            part_start: first_row,
            received: Digest::default(),
            finished: false,
            is_saved: false,
            is_folded: true,
            held: Held::default(),
        }
    }

    pub(super) fn begin_part(&mut self, terms: &Terms, first_row: i64) {
        (self.terms, self.part_start) = (terms.clone(), first_row);
        (self.received, self.finished) = (Digest::default(), false);
    }

    /// The staging tables of the other loads of its table, if all of them only add rows of one kind, as shards do.
    pub(super) fn peers<'a>(&self, loads: &'a [Self]) -> Option<Vec<&'a Name>> {
        let others = loads.iter().filter(|other| other.table.name == self.table.name && other.staging != self.staging);
        let is_like = |other: &Self| {
            other.table == self.table && other.shape == self.shape && other.terms.differs_only_in_part(&self.terms)
        };
        others.map(|other| (is_like(other) && !other.deletes && !self.deletes).then_some(&other.staging)).collect()
    }

    /// Looks at the target again. A load may last days, and the rows staged so far fit only the columns it had then.
    pub(super) fn replan(&self, store: &mut dyn Store, policy: &mut Policy) -> Result<Plan> {
        let mut plan = policy.recent_plan(store, &self.table, &self.terms)?;
        if plan.shape() != self.shape {
            let cause = format!("the columns of table {} changed while it was being loaded", plan.route.target);
            return Err(Error::new(ErrorKind::Config, cause, RUN_AGAIN));
        }
        plan.route.staging = self.staging.clone();
        Ok(plan)
    }

    /// `numbers` has one for each row.
    pub(super) fn stage(
        &mut self,
        shop: &mut Workshop,
        plan: &Plan,
        numbers: &[i64],
        columns: &[Cells],
        operations: &[Operation],
    ) -> Result<()> {
        let needs_hashes = plan.route.fields.iter().any(|field| field.feed == Feed::KeyHash);
        let key_hashes = if needs_hashes { key_hashes(&self.table, columns, numbers.len()) } else { Vec::new() };
        let parcel = Parcel { rows: 0..numbers.len(), columns, numbers, operations, key_hashes: &key_hashes };
        self.staged += stage(shop.store.as_mut(), plan, &parcel, &mut shop.quarantine)?;
        self.deletes |= operations.contains(&Operation::Delete);
        (self.is_saved, self.is_folded) = (false, false);
        Ok(())
    }

    pub(super) fn stage_held(&mut self, shop: &mut Workshop) -> Result<()> {
        if self.held.count() == 0 {
            return Ok(());
        }
        let (plan, was_empty) = (self.replan(shop.store.as_mut(), &mut shop.policy)?, self.staged == 0);
        let joined = std::mem::take(&mut self.held).join(&plan);
        self.stage(shop, &plan, &joined.numbers, &joined.columns, &joined.operations)?;
        self.is_folded = was_empty && plan.folds_in_memory();
        Ok(())
    }

    pub(super) fn finish(&mut self, sent: &Digest) -> Result<()> {
        if self.received != *sent {
            let (name, received, sent) = (&self.table.name, self.received.rows, sent.rows);
            let cause = format!("the {received} rows received for table {name} are not the {sent} that were sent");
            return Err(Error::new(ErrorKind::BadData, cause, RUN_AGAIN));
        }
        self.finished = true;
        Ok(())
    }
}

/// A row is numbered by its message and its place in it, so it has the same number however often it is tried.
pub(super) fn first_row_of(message: u64) -> Result<i64> {
    let end = message.checked_add(1).and_then(|next| next.checked_mul(Rows::MAX_COUNT as u64));
    let end = end.and_then(|end| i64::try_from(end).ok());
    let too_long = || Error::new(ErrorKind::BadData, "the stream is too long", "cancel the job and run it again");
    Ok(end.ok_or_else(too_long)? - Rows::MAX_COUNT as i64)
}

/// Lets a later change find the rejects that it supersedes, even those whose keys the target cannot hold.
fn key_hashes(table: &Table, columns: &[Cells], count: usize) -> Vec<i64> {
    let mut key = Vec::new();
    let hash = |row| {
        key.clear();
        put_key(&mut key, table, columns, row);
        short_hash(&key)
    };
    (0..count).map(hash).collect()
}

pub(super) fn put_key(out: &mut Vec<u8>, table: &Table, columns: &[Cells], row: usize) {
    put_values(out, table.key.iter().map(|&index| columns[index].get(row)));
}

/// As the staging table has it for a row with this key.
pub(super) fn key_hash<'a>(key: impl Iterator<Item = Value<'a>>) -> i64 {
    let mut bytes = Vec::new();
    put_values(&mut bytes, key);
    short_hash(&bytes)
}

fn put_values<'a>(out: &mut Vec<u8>, key: impl Iterator<Item = Value<'a>>) {
    let mut digits = itoa::Buffer::new();
    for value in key {
        // An integer that is widened to a decimal comes as text, and is still the same key.
        let bytes = match value {
            Value::Int(integer) => digits.format(integer).as_bytes(),
            Value::Text(text) => text.as_bytes(),
            other => &other.to_tagged(),
        };
        out.extend((bytes.len() as u64).to_be_bytes());
        out.extend(bytes);
    }
}

pub(super) fn short_hash(bytes: &[u8]) -> i64 {
    i64::from_be_bytes(hash::prefix(bytes))
}
