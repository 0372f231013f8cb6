//! What an engine provides so that its own log can be followed. `source/replica/` holds all the logic.
//!
//! A table is copied under a snapshot whose [`Mark`] says exactly which transactions it has, and from then on gets the
//! others from the log. Whatever the log cannot say of a row is left `None`, and is read from the table.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::batch::Operation;
use super::reader::{Canceller, Reader};
use super::schema::{Name, Table};
use super::value::Value;
use crate::{Finding, Result};

/// A place in the log. It is positive, and rises.
pub(super) type Offset = i64;

/// A connection that keeps what one job needs at the source, such as a slot.
pub(super) trait ChangeLog: Send {
    /// Ends any call that is waiting for the application's transactions.
    fn canceller(&self) -> Canceller;

    /// Names each missing setting or grant with the statement that fixes it, and each kind of change to these tables
    /// that the log does not show. They have the job's columns and keys. It changes nothing.
    fn check(&mut self, tables: &[&Table]) -> Result<Vec<Finding>>;

    /// Tells this log from any other whose offsets might look the same.
    fn identity(&mut self) -> Result<String>;

    /// Has the log carry the changes to just these tables. It must be cheap if it does already, and must never make
    /// the application's writes fail.
    fn publish(&mut self, _tables: &[&Name]) -> Result<()> {
        Ok(())
    }

    /// Stops carrying each table that has been altered so that the application's writes to it now fail.
    fn withdraw_harmful(&mut self) -> Result<()> {
        Ok(())
    }

    /// Lets go of whatever was kept, and keeps the log from now on. Returns where that is.
    fn establish(&mut self) -> Result<Offset>;

    /// Cuts off any other reader of the job's log, such as a node that has frozen.
    fn evict(&mut self) -> Result<()> {
        Ok(())
    }

    /// Says why, if the log can no longer be read from `from`: "replication slot x was dropped".
    fn gap(&mut self, from: Offset) -> Result<Option<String>>;

    /// The transactions that commit from `from` on, where there is no gap. A job has one tail at a time.
    fn tail(&mut self, from: Offset) -> Result<Box<dyn Tail>>;

    /// An offset after every transaction that has committed. A tail reaches it soon, with no further write.
    fn head(&mut self) -> Result<Offset>;

    /// In one query, however many tables there are. `None` for one that is gone.
    fn shapes(&mut self, tables: &[&Name]) -> Result<Vec<Option<Shape>>>;

    /// What became of the table's existing rows, without a trace in the log, when it went from `old` to `new`.
    fn drift(&mut self, old: &Shape, new: &Shape) -> Result<Drift>;

    /// Waits for the transactions that wrote these tables before they were published.
    fn await_writers(&mut self, _tables: &[&Name]) -> Result<()> {
        Ok(())
    }

    /// Calls the reader's `begin`. Its snapshot has every transaction on these tables that lies before `establish`, or
    /// that a tail has yielded; `recent` are the ids of the last of those. Writers may be held up only for a moment.
    fn snapshot(&mut self, reader: &mut dyn Reader, tables: &[&Name], recent: &[u32]) -> Result<Mark>;

    /// A log shows a commit a moment before queries do. Returns once a `SELECT` that ends with the result is sure to
    /// see these transactions.
    fn await_visible(&mut self, recent: &[u32]) -> Result<&'static str>;

    /// Lets the server drop the log before `offset`, while there is no tail.
    fn release(&mut self, _offset: Offset) -> Result<()> {
        Ok(())
    }

    /// How many bytes of log the server keeps for this job's sake. `None` if it keeps none.
    fn retained(&mut self) -> Result<Option<u64>> {
        Ok(None)
    }

    /// Removes what `publish` and `establish` made, and says what that was and what it may not remove. It must work on
    /// a server with no log.
    fn retire(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

/// A connection that streams committed transactions, in order. After an error it is dropped.
pub(super) trait Tail: Send {
    /// Replaces the tables whose changes are wanted. It may be called between any two calls of `next`.
    fn watch(&mut self, tables: &[Watched<'_>]) -> Result<()>;

    /// Waits for at most `patience`, which may be zero. Rows go to `each`, and the event is then [`Event::Rows`].
    fn next(&mut self, patience: Duration, each: &mut dyn FnMut(Change<'_>) -> Result<()>) -> Result<Event>;

    /// As [`ChangeLog::release`].
    fn release(&mut self, _offset: Offset) -> Result<()> {
        Ok(())
    }
}

pub(super) struct Watched<'a> {
    /// With the job's columns and key.
    pub table: &'a Table,
    pub shape: &'a Shape,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Event {
    /// Nothing came in time.
    Quiet,
    Begin(Transaction),
    /// Something was read, which may have been nothing of interest.
    Rows,
    /// These tables, by their places in `watch`, were emptied. It comes within a transaction.
    Truncated(Vec<usize>),
    /// These tables' rows changed in a way that the log does not spell out. It comes within a transaction.
    Drifted(Vec<usize>, Drift),
    /// Some table may no longer have its watched shape, or has yet to be given it.
    Altered,
    /// All before this offset has been yielded, and no transaction is open. A commit is one of these.
    Reached(Offset),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Transaction {
    /// It had committed when the log's head was past this, and not before.
    pub offset: Offset,
    /// As [`Horizon`] counts, or 0.
    pub id: u32,
    /// Of its commit, by this node's clock.
    pub time: Timestamp,
}

/// Its values are those of the watched table's columns, in the forms that [`Reader::scan`] gives. A value is `None` if
/// the log leaves it out, or has it under an earlier type.
#[derive(Debug, Clone, Copy)]
pub(super) struct Change<'a> {
    /// Its place in `watch`.
    pub table: usize,
    /// An update is a `Put`.
    pub operation: Operation,
    /// Empty for an insert, and perhaps for an update that left the key alone.
    pub old: &'a [Option<Value<'a>>],
    /// Empty for a deletion.
    pub new: &'a [Option<Value<'a>>],
}

/// A table's definition and storage. It changes whenever [`Reader::describe`] would, and otherwise seldom.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Shape {
    /// In the engine's own encoding. It is stored.
    pub bytes: Vec<u8>,
    /// Two rows may share a key until their transaction ends, so the order of its changes proves nothing.
    pub has_deferred_key: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Drift {
    /// The rows are as they were, but for any that now have a value in one of these new columns.
    Added(Vec<String>),
    /// They are the same rows, with the same keys, and any value may differ.
    Rewritten,
    /// Rows have gone, as with a partition, and none has come.
    Shrunk,
    /// Rows may have come or gone.
    Replaced,
}

/// Which transactions a snapshot has.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Mark {
    /// None from here on. A tail reaches it soon, with no further write.
    pub end: Offset,
    /// Without it, all before `end`.
    pub horizon: Option<Horizon>,
}

/// Of transaction ids, which wrap around.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Horizon {
    /// This one and all later ones had not ended.
    pub next: u32,
    pub running: Vec<u32>,
}

impl Mark {
    pub(super) fn has(&self, transaction: &Transaction) -> bool {
        transaction.offset < self.end && self.horizon.as_ref().is_none_or(|horizon| horizon.has(transaction.id))
    }
}

impl Horizon {
    pub(super) fn has(&self, id: u32) -> bool {
        id.wrapping_sub(self.next).cast_signed() < 0 && !self.running.contains(&id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_has_what_had_ended_even_as_ids_wrap() {
        let mark = Mark { end: 100, horizon: Some(Horizon { next: 5, running: vec![u32::MAX, 3] }) };
        let has = |offset, id| mark.has(&Transaction { offset, id, time: Timestamp::UNIX_EPOCH });
        assert!(has(99, u32::MAX - 1) && has(99, 4));
        assert!(!has(99, u32::MAX) && !has(99, 3) && !has(99, 5) && !has(100, 4));
    }
}
