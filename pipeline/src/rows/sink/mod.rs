//! Applies loads to any engine, exactly once.
//!
//! - Everything between two commits is one transaction of the target database: staged rows, each load's digest,
//!   rejects, published tables and the stream's position. A crash undoes all of it or none.
//! - That transaction begins by moving the stream's revision with a compare-and-set, so a sink that another has
//!   overtaken writes nothing.
//! - A target changes only when its unit ends, together with the unit's other targets, and only after every load has
//!   matched its source's count and hash.

mod appraise;
mod archive;
mod backlog;
mod claim;
mod evolution;
mod fresh;
mod gather;
mod held;
mod ledger;
mod load;
mod parts;
mod policy;
mod publish;
mod quarantine;
mod review;
mod sift;
mod staging;
mod unit;

use std::time::Duration;

pub(super) use appraise::{appraise, locate};
pub(super) use archive::find;
use backlog::Backlog;
pub(super) use evolution::holds;
pub(super) use gather::gather;
pub use gather::{Gathered, Roll};
use ledger::{Ledger, Stream};
use parts::Parts;
use policy::Policy;
use quarantine::Quarantine;
pub(super) use review::{count_rejects, list_rejects, retry_rejects, skip_rejects};
use staging::Stagings;
use unit::{Unit, Workshop};

use super::database::Database;
use super::inbox::InboxConfig;
use super::store::Store;
use super::wire::malformed;
use crate::{Batch, Error, ErrorKind, Position, Result, Sink, Writer};

const RUN_AGAIN: &str = "run the job again";

/// How long a log's loads go by what the target's catalogue last said.
const TRUST: Duration = Duration::from_secs(1);

pub(super) struct TableSink {
    shop: Workshop,
    /// As last committed.
    stream: Stream,
    backlog: Backlog,
    in_transaction: bool,
    /// The transaction was rolled back, so what this sink remembers is no longer true.
    failure: Option<Error>,
    /// Where this sink had to create Ferry's own tables.
    installed: Option<Database>,
}

impl TableSink {
    pub(super) fn open(config: &InboxConfig, writer: &Writer) -> Result<Self> {
        let mut store = config.database.connector().store()?;
        let policy = Policy::new(config, writer, &store.namespace())?;

        store.begin(&job_lock(writer))?;
        let mut ledger = Ledger(store.as_mut());
        let installed = ledger.install()?.then(|| config.database.clone());
        let stream = ledger.join(writer)?;
        let loads = ledger.loads(&writer.stream)?;
        store.commit()?;

        let mut stagings = Stagings::new(writer);
        if !stream.position.closed {
            stagings.sweep(store.as_mut())?;
        }
        let backlog = Backlog::resumed((!loads.is_empty()).then(|| Unit::resumed(stream.position.applied, loads)));
        let quarantine = Quarantine::new(writer, config.one_off);
        let shop = Workshop { store, policy, stagings, quarantine, links: None, is_shard: false };
        Ok(Self { shop, stream, backlog, in_transaction: false, failure: None, installed })
    }

    /// Its unit is not published, but held for [`gather`].
    pub(super) fn open_shard(config: &InboxConfig, writer: &Writer) -> Result<Self> {
        let mut sink = Self::open(config, writer)?;
        sink.shop.is_shard = true;
        if !sink.stream.position.closed {
            // This stream's epoch keeps them closed without their rows.
            let forget = |store: &mut dyn Store| Parts { store, writer }.drop_streams(writer.shard, writer.epoch);
            atomically(sink.shop.store.as_mut(), &job_lock(writer), forget)?;
        }
        Ok(sink)
    }

    /// Runs `work` in the stream's transaction, which it begins if need be.
    fn transact(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.begin().and_then(|()| work(self)).inspect_err(|error| {
            self.failure = Some(error.clone());
            // The first error is the one to report. The next attempt does again whatever fails here.
            let _ = self.roll_back().and_then(|()| self.show_stopper());
        })
    }

    fn begin(&mut self) -> Result<()> {
        if !self.in_transaction {
            let Workshop { store, policy, stagings, .. } = &mut self.shop;
            self.in_transaction = true;
            stagings.doubt_spares();
            store.begin(&job_lock(&policy.writer))?;
            Ledger(store.as_mut()).advance(&policy.writer, self.stream.revision)?;
        }
        Ok(())
    }

    fn roll_back(&mut self) -> Result<()> {
        self.shop.stagings.forget_spares();
        if self.in_transaction {
            self.shop.stagings.litter();
        }
        if std::mem::take(&mut self.in_transaction) { self.shop.store.rollback() } else { Ok(()) }
    }

    fn show_stopper(&mut self) -> Result<()> {
        let Workshop { store, policy, quarantine, .. } = &mut self.shop;
        match quarantine.take_stopper() {
            Some(stopper) if !policy.one_off => {
                atomically(store.as_mut(), &job_lock(&policy.writer), |store| quarantine.show(store, &stopper))
            }
            _ => Ok(()),
        }
    }

    fn finish(&mut self, position: Position) -> Result<()> {
        let Workshop { store, policy, .. } = &mut self.shop;
        Ledger(store.as_mut()).set_position(&policy.writer.stream, &position)?;
        store.commit()?;
        (self.in_transaction, self.backlog.has_published) = (false, false);
        self.stream = Stream { position, revision: self.stream.revision + 1 };
        Ok(())
    }

    /// What was committed stands even if this fails, and the next sink of the job tidies up again.
    fn tidy(&mut self) {
        let _ = self.shop.stagings.tidy(self.shop.store.as_mut());
    }
}

impl Sink for TableSink {
    fn position(&self) -> &Position {
        &self.stream.position
    }

    fn stage(&mut self, number: u64, batch: &Batch) -> Result<()> {
        self.transact(|sink| match batch {
            Batch::Rows(_) if number < sink.stream.position.staged => Err(out_of_turn()),
            Batch::Rows(batch) => sink.backlog.take(&mut sink.shop, number, batch),
            _ => {
                Err(Error::new(ErrorKind::Config, "this inbox takes rows, not files", "send to an inbox with a `path`"))
            }
        })
    }

    /// The next unit may alter a table that this transaction has written.
    fn wants_commit(&self) -> bool {
        self.backlog.has_published && !self.shop.store.dialect().alters_in_transaction
    }

    fn awaits_rest(&self) -> bool {
        self.backlog.holds_chunk()
    }

    fn commit(&mut self, staged: u64, bookmark: &[u8]) -> Result<()> {
        self.transact(|sink| {
            sink.backlog.save(&mut sink.shop)?;
            let applied = sink.backlog.open_since().unwrap_or(staged);
            let rejected = sink.backlog.rejected.take().or_else(|| sink.stream.position.rejected.clone());
            sink.finish(Position { staged, applied, bookmark: bookmark.to_vec(), closed: false, rejected })
        })?;
        self.tidy();
        Ok(())
    }

    fn abort(&mut self) -> Result<()> {
        self.transact(|sink| sink.backlog.drop_open(&mut sink.shop))
    }

    fn close(&mut self) -> Result<()> {
        if self.stream.position.closed {
            return Ok(());
        }
        // What no commit has published must not be published by this one.
        self.roll_back()?;
        (self.backlog, self.failure) = (Backlog::default(), None);
        self.transact(|sink| {
            Ledger(sink.shop.store.as_mut()).close(&sink.shop.policy.writer.stream)?;
            sink.finish(Position { closed: true, ..sink.stream.position.clone() })
        })?;
        let Workshop { store, policy, stagings, .. } = &mut self.shop;
        stagings.sweep(store.as_mut())?;
        if policy.one_off {
            ledger::leave(store.as_mut(), &policy.writer)?;
            if let Some(database) = &self.installed {
                ledger::uninstall(store.as_mut(), database.connector().onlooker()?.as_mut())?;
            }
        }
        Ok(())
    }
}

impl Drop for TableSink {
    fn drop(&mut self) {
        if self.roll_back().is_ok() {
            self.tidy();
        }
    }
}

/// Runs `work` in a transaction of its own.
fn atomically<T>(store: &mut dyn Store, lock: &str, work: impl FnOnce(&mut dyn Store) -> Result<T>) -> Result<T> {
    let done = store.begin(lock).and_then(|()| work(store)).and_then(|done| store.commit().map(|()| done));
    if done.is_err() {
        // A connection that cannot roll back is lost, which has the same effect.
        let _ = store.rollback();
    }
    done
}

/// Streams that can replace one another take turns.
fn job_lock(writer: &Writer) -> String {
    format!("{}/{}/{}", writer.origin, writer.job, writer.shard)
}

fn out_of_turn() -> Error {
    malformed("does not follow from the one before")
}
