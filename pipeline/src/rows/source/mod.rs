//! Reads tables from any engine, in any mode. `docs/modes.md` is the manual.
//!
//! `opening` takes a snapshot and makes a `plan`; `reading` then copies each table (`shards`), or follows its cursor
//! columns (`window`) or its triggers (`log`); `outlet` frames the rows and writes the `cursor` and the `ledger`.
//! `replica` follows a database's own log, and shares the plan, the copy and the ledger. `archive` moves rows away.
//!
//! Each pass runs on a thread of its own, because drivers stream rows only while they borrow their connection. The
//! thread works one batch ahead, and ends when its batches are no longer wanted.

pub(super) mod archive;
mod check;
mod choice;
mod collector;
mod cursor;
mod cut;
mod ledger;
mod log;
mod opening;
mod outlet;
mod params;
mod plan;
mod reading;
mod replica;
mod scope;
mod shards;
mod triggers;
mod units;
mod window;

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::{io, thread};

use jiff::Timestamp;

pub(super) use check::{check, describe};
pub(super) use collector::{Collector, recycle};
use cursor::{Place, Progress};
pub use cut::{Cut, Shard, Snapshot, Survey};
use ledger::Ledger;
use opening::Job;
use outlet::Outlet;
pub(super) use params::bind;
pub(super) use replica::{Replica, tend_log};
use triggers::Triggers;

use super::batch::{Estimate, RowBatch};
use super::config::{Mode, SourceConfig};
use super::reader::Reader;
use crate::{Batch, Cursor, Error, ErrorKind, Interrupter, Pass, Remark, Result, Source, Tally};

/// What a pass's thread hands over.
enum Event {
    /// With the time of its oldest change, if it comes from a log.
    Batch(Box<RowBatch>, Cursor, Option<Timestamp>),
    Note(String),
    /// With the connection, if the next pass is to use it.
    End(Result<Option<Box<dyn Reader>>>),
}

pub(super) struct TableSource {
    job: Job,
    state: State,
    confirmed: Progress,
    thread: Option<thread::JoinHandle<()>>,
}

enum State {
    Idle,
    Reading(Receiver<Event>),
    /// Further reads fail too, so that a broken pass never looks complete.
    Failed(Error),
}

impl TableSource {
    pub(super) fn new(config: SourceConfig, state: Option<&Path>) -> Self {
        let folder = state.filter(|_| config.mode != Mode::Full).map(Path::to_owned);
        let (notes, estimates, cancellers) = Default::default();
        let job = Job { config, folder, ledger: None, triggers: None, reader: None, notes, estimates, cancellers };
        Self { job, state: State::Idle, confirmed: Progress::default(), thread: None }
    }

    /// A connection that was kept may have been closed since, which is no fault yet.
    fn reconnecting<T>(&mut self, work: impl Fn(&mut Job) -> Result<T>) -> Result<T> {
        let was_connected = self.job.triggers.is_some();
        let mut attempt = || work(&mut self.job).inspect_err(|_| (self.job.triggers, self.job.reader) = (None, None));
        match attempt() {
            Err(error) if was_connected && error.kind == ErrorKind::Unavailable => attempt(),
            outcome => outcome,
        }
    }

    fn begin(&mut self, from: &[u8], pass: Pass) -> Result<Tally> {
        let Some((mut reading, expected)) = self.reconnecting(|job| job.open(from, pass))? else {
            return Ok(Tally::default());
        };
        let mut ledger = self.job.folder.as_deref().map(Ledger::open).transpose()?;
        ledger.iter_mut().try_for_each(|ledger| ledger.rewind(reading.from.pending.version))?;

        let (events, receiver) = mpsc::sync_channel(0);
        let mut outlet = Outlet::new(events.clone(), ledger, reading.settled, reading.from.clone());
        let pass = move || {
            let outcome = reading.run(&mut outlet);
            let outcome = outcome.map(|()| reading.readers.pop().filter(|_| reading.mode == Mode::Trigger));
            // Disconnect now, not when the caller next asks. If it has gone, no one needs the outcome.
            drop((reading, outlet));
            let _ = events.send(Event::End(outcome));
        };
        self.thread = Some(thread::Builder::new().name("ferry-rows".into()).spawn(pass).map_err(no_thread)?);
        self.state = State::Reading(receiver);
        Ok(expected)
    }
}

impl Source for TableSource {
    fn start(&mut self, from: &[u8], pass: Pass) -> Result<Tally> {
        self.state = State::Idle;
        self.begin(from, pass).inspect_err(|error| self.state = State::Failed(error.clone()))
    }

    fn read(&mut self) -> Result<Option<(Batch, Cursor)>> {
        loop {
            let events = match &self.state {
                State::Idle => return Ok(None),
                State::Failed(error) => return Err(error.clone()),
                State::Reading(events) => events,
            };
            match events.recv().unwrap_or_else(|_| Event::End(Err(cut_off()))) {
                Event::Batch(batch, cursor, _) => return Ok(Some((Batch::Rows(*batch), cursor))),
                Event::Note(note) => self.job.notes.push(note),
                Event::End(Ok(reader)) => (self.state, self.job.reader) = (State::Idle, reader),
                Event::End(Err(error)) => self.state = State::Failed(error),
            }
        }
    }

    fn confirm(&mut self, cursor: &[u8]) -> Result<()> {
        let settled = Place::decode(cursor).map_or(self.confirmed, |place| place.settled);
        if settled.version != self.confirmed.version {
            self.job.open_ledger()?;
            self.job.ledger.iter().try_for_each(|ledger| ledger.confirm(settled.version))?;
        }
        if settled.round != self.confirmed.round && self.job.config.mode == Mode::Trigger {
            self.reconnecting(|job| match &mut job.triggers {
                Some(triggers) => triggers.log.prune(settled.round),
                None => job.triggers.insert(Triggers::connect(&job.config)?).log.prune(settled.round),
            })?;
        }
        self.confirmed = settled;
        Ok(())
    }

    fn take_remarks(&mut self) -> Vec<Remark> {
        self.job.notes.drain(..).map(Remark::Note).collect()
    }

    fn take_estimates(&mut self) -> Vec<Estimate> {
        std::mem::take(&mut self.job.estimates)
    }

    fn interrupter(&self) -> Option<Interrupter> {
        let cancellers = Arc::clone(&self.job.cancellers);
        Some(Box::new(move || {
            let cancellers = cancellers.lock().clone();
            cancellers.iter().for_each(|cancel| cancel());
        }))
    }

    fn halt(&mut self) {
        self.state = State::Failed(cut_off());
        let _ = self.thread.take().map(thread::JoinHandle::join);
    }
}

/// Says what it removed.
pub(super) fn retire(config: &SourceConfig) -> Result<Vec<String>> {
    Ok([replica::retire(config)?, triggers::retire(config)?].concat())
}

/// The other end of a channel has gone.
fn cut_off() -> Error {
    Error::new(ErrorKind::Other, "reading stopped unexpectedly", "look in the node's log, and run the job again")
}

fn changed() -> Error {
    Error::new(ErrorKind::Unavailable, "a table was altered as its triggers were being installed", "run the job again")
}

fn no_thread(error: io::Error) -> Error {
    Error::new(ErrorKind::Unavailable, format!("cannot start a thread: {error}"), "lower `max_runs` or `shards`")
}
