//! A batch of rows: one stretch of one table's load.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::arrays::Cells;
use super::schema::{Name, Table};
use super::terms::{Terms, Write};
use super::unread::Unread;
use crate::{Item, Tally};

/// Rows of one table, with the table's definition. The fields after `table` take effect in their order.
#[derive(Debug, Clone, PartialEq)]
pub struct RowBatch {
    /// Under the names that the target should use.
    pub(super) table: Arc<Table>,
    pub(super) terms: Arc<Terms>,
    pub(super) begins_unit: bool,
    /// Drops whatever an earlier attempt at this table had loaded.
    pub(super) begins_load: bool,
    pub(super) rows: Option<Rows>,
    /// What the source could not make rows of. No digest counts them.
    pub(super) unread: Vec<Unread>,
    /// All that the source sent for this table, which the sink must have counted too.
    pub(super) ends_load: Option<Digest>,
    pub(super) ends_unit: bool,
}

impl RowBatch {
    pub(super) fn empty(table: Arc<Table>) -> Self {
        Self {
            table,
            terms: Arc::default(),
            begins_unit: false,
            begins_load: false,
            rows: None,
            unread: Vec::new(),
            ends_load: None,
            ends_unit: false,
        }
    }

    pub(crate) fn tally(&self) -> Tally {
        let (rows, bytes) = self.rows.as_ref().map_or((0, 0), |rows| (rows.count as u64, rows.encoded.len() as u64));
        Tally { tables: self.ends_load.is_some().into(), rows, bytes, ..Tally::default() }
    }

    pub(crate) fn finished(&self) -> Vec<Item> {
        self.ends_load.iter().map(|digest| digest.item(&self.table.name)).collect()
    }

    pub(crate) fn begins_unit(&self) -> bool {
        self.begins_unit
    }

    pub(crate) fn is_change(&self) -> bool {
        self.terms.changes_only || self.terms.write != Write::Replace
    }

    pub(crate) fn awaits_more(&self) -> bool {
        !self.ends_unit
    }

    pub(crate) fn subject(&self) -> Option<String> {
        Some(self.table.name.to_string())
    }
}

/// About how many rows a table's load will have.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Estimate {
    pub(super) table: Name,
    pub rows: u64,
}

impl Estimate {
    /// As its batches name it.
    pub fn subject(&self) -> String {
        self.table.to_string()
    }
}

/// At least one row, as one array for each of the table's columns.
#[derive(Clone)]
pub(super) struct Rows {
    pub count: usize,
    pub columns: Vec<Cells>,
    /// Empty if every row is a put.
    pub operations: Vec<Operation>,
    /// The same rows as they travel, which is what both ends hash.
    pub encoded: Bytes,
}

impl Rows {
    pub(super) const MAX_COUNT: usize = 1 << 17;

    pub(super) fn operation(&self, row: usize) -> Operation {
        self.operations.get(row).copied().unwrap_or_default()
    }

    pub(super) fn is_deleted(&self, row: usize) -> bool {
        self.operation(row) == Operation::Delete
    }

    pub(super) fn has_deletions(&self) -> bool {
        self.operations.contains(&Operation::Delete)
    }
}

/// What a row asks of its target. The numbers are those on the wire.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Operation {
    /// The row as it now stands. In a table with no key, one more such row.
    #[default]
    Put = 0,
    /// Only a merge has any. Only the key has values; in a table with no key, all do, and one such row goes.
    Delete = 1,
    /// A put of a row that the source did not have before.
    Insert = 2,
}

impl Operation {
    pub(super) fn deleting(deletes: bool) -> Self {
        if deletes { Self::Delete } else { Self::Put }
    }

    /// As [`Rows::operations`] holds them.
    pub(super) fn unless_plain(operations: Vec<Self>) -> Vec<Self> {
        if operations.iter().all(|&operation| operation == Self::Put) { Vec::new() } else { operations }
    }
}

impl PartialEq for Rows {
    fn eq(&self, other: &Self) -> bool {
        self.encoded == other.encoded
    }
}

/// Values stay out of logs.
impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("count", &self.count).finish_non_exhaustive()
    }
}

/// What one table's load has carried so far. The hash is a chain, so either end can store it and go on after a crash.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Digest {
    pub rows: u64,
    pub bytes: u64,
    pub hash: [u8; 32],
}

impl Digest {
    pub(super) fn item(&self, table: &Name) -> Item {
        Item { name: table.to_string(), rows: Some(self.rows), bytes: self.bytes, hash: hex::encode(self.hash) }
    }

    pub(super) fn add(&mut self, rows: &Rows) {
        self.rows += rows.count as u64;
        self.bytes += rows.encoded.len() as u64;
        self.hash = blake3::Hasher::new().update(&self.hash).update(&rows.encoded).finalize().into();
    }
}
