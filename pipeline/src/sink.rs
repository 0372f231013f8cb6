//! The applying end of a job.

use crate::{Batch, Interrupter, Result};

/// Applies one stream's batches exactly once.
///
/// Work comes in units (a file, a table's load) that span any number of batches and become visible whole. A batch that
/// begins a unit drops any unit still open.
///
/// After an error the sink is dropped. Opening it again returns to the last commit, as a crash would.
pub trait Sink: Send {
    /// Where the last commit left the stream, in this process or an earlier one.
    fn position(&self) -> &Position;

    /// Takes the stream's message number `number`. Numbers rise, and skip messages that are not batches.
    /// Nothing is visible or sure to be durable before [`commit`](Self::commit).
    fn stage(&mut self, number: u64, batch: &Batch) -> Result<()>;

    /// The names of the items staged since the last call that will not be published, as the inbox has them already.
    fn take_declined(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// Whether the next batch might fail unless a commit comes first.
    fn wants_commit(&self) -> bool {
        false
    }

    /// Whether it holds part of a unit that would cost far more to apply if a commit came before the rest.
    fn awaits_rest(&self) -> bool {
        false
    }

    /// Whether part of a unit may have taken effect for good, which only a sink that applies at least once allows.
    /// Such a unit must go on after an error, as its rows in another stream would not be known for repeats.
    fn is_midway(&self) -> bool {
        false
    }

    /// For another thread, if [`stage`](Self::stage) may take long. The sink must be opened again afterwards.
    fn interrupter(&self) -> Option<Interrupter> {
        None
    }

    /// Makes what was staged durable, publishes the units that it finished, and moves the position to `staged` and
    /// `bookmark`, all or nothing. Fails if anything else has moved the position since this sink read it.
    fn commit(&mut self, staged: u64, bookmark: &[u8]) -> Result<()>;

    /// Drops the open unit, if any, with all that it had staged. The next commit makes that final.
    fn abort(&mut self) -> Result<()>;

    /// Ends the stream for good: drops what is not published, and durably marks the position as closed.
    fn close(&mut self) -> Result<()>;
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Position {
    /// Messages below this number are durable.
    pub staged: u64,
    /// Messages below this number are visible. It equals `staged` unless a unit is open, and is then the number of
    /// the batch that began the unit.
    pub applied: u64,
    /// The caller's own record of this place.
    pub bookmark: Vec<u8>,
    /// The stream was closed, or another took its place. It accepts nothing more.
    pub closed: bool,
    /// The latest unit that put rows in quarantine.
    pub rejected: Option<Rejected>,
}

/// What the origin may know of the rows that one unit put in quarantine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rejected {
    /// The number of the message that published the unit.
    pub at: u64,
    /// Tables, columns, counts and causes, but no values, in at most 500 bytes.
    pub summary: String,
}

/// Who writes to a sink.
///
/// Of the streams that share `origin`, `job` and `shard`, only the one with the highest `epoch` is open. Opening a
/// sink closes the older ones and drops their open units; a sink opened for an older one reports itself closed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Writer {
    /// The stream's id, as 32 lower-case hex digits.
    pub stream: String,
    pub origin: String,
    pub job: String,
    pub shard: u32,
    /// At most `i64::MAX`.
    pub epoch: u64,
}

impl Writer {
    /// The origin of shards whose nodes have no name in common. Its tables are those of any job of the same name.
    pub const ANY_SHARD: &str = "shards";
}
