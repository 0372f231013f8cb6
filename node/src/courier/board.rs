//! What other threads see of a courier, and how they steer it.

use std::fmt;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use ferry_pipeline::Tally;
use ferry_transport::{Valve, Window};
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use super::Errand;
use super::lag::Lag;
use crate::Result;
use crate::config::Job;
use crate::report::Run;

pub(crate) enum Order {
    /// The watched folder may have changed.
    Look,
    /// The job's file was edited or removed.
    Define(Option<Arc<Job>>),
    /// The exports no longer allow what the job has been reading.
    Revoke,
    /// For an attempt at a shard: it is no longer wanted.
    Quit,
    Stop(mpsc::Sender<Result<Stopped>>),
    /// Answers with the number of runs dropped.
    Cancel(oneshot::Sender<Result<usize>>),
    /// Answers with what it removed from the source.
    Retire(oneshot::Sender<Result<Vec<String>>>),
}

impl Order {
    /// Whether it is worth giving up a call to the source for.
    pub(super) fn is_urgent(&self) -> bool {
        matches!(self, Self::Revoke | Self::Quit | Self::Stop(_) | Self::Cancel(_) | Self::Retire(_))
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Stopped {
    pub(crate) runs: usize,
    pub(crate) retries: usize,
    /// Runs that append, and are all spooled. Taking them back could double rows.
    pub(crate) spared: usize,
}

/// Why a job may neither read nor send.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hold {
    Braked,
    Paused,
    Outside(Window),
    /// Another worker may have taken its work over.
    Adrift,
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Braked => f.write_str("the node's brake is on, until `ferry resume --all`"),
            Self::Paused => f.write_str("the job is paused, until `ferry resume`"),
            Self::Outside(window) => write!(f, "the job works only in its window, {window}"),
            Self::Adrift => f.write_str("this node is not in touch with its cluster, through NATS"),
        }
    }
}

#[derive(Default)]
pub(crate) struct Board {
    pub(crate) runs: Vec<watch::Receiver<Run>>,
    pub(crate) problem: Option<String>,
    /// What the runs that are not on record have delivered.
    pub(crate) forgotten: Tally,
    pub(crate) lag: Lag,
    /// The version of the job that last began to read. A run keeps it, whatever becomes of the file.
    pub(crate) read_as: Option<Arc<Job>>,
    /// Numbered and queued under this one lock, so that a job's runs are always in the order of their numbers.
    pub(super) accepted: Vec<Errand>,
    /// How many urgent orders are waiting.
    pub(super) urgent: usize,
    hold: Option<Hold>,
    /// Those of the job's streams. They are shut while there is a hold.
    valves: Vec<Valve>,
}

impl Board {
    pub(crate) fn hold(&self) -> Option<Hold> {
        self.hold
    }

    pub(super) fn add(&mut self, errand: Errand) {
        self.runs.retain(|run| !run.borrow().state.is_over());
        self.runs.push(errand.subscribe());
        self.accepted.push(errand);
    }

    pub(super) fn set_hold(&mut self, hold: Option<Hold>) {
        self.hold = hold;
        self.valves.iter().for_each(|valve| valve.set_open(hold.is_none()));
    }

    pub(super) fn set_valves(&mut self, valves: impl Iterator<Item = Valve>) {
        self.valves = valves.collect();
        self.set_hold(self.hold);
    }
}

pub(crate) struct Handle {
    pub(super) orders: mpsc::Sender<Order>,
    pub(super) thread: JoinHandle<()>,
    pub(crate) board: Arc<Mutex<Board>>,
}

impl Handle {
    /// Queues the run that `accept` makes.
    pub(crate) fn run(&self, accept: impl FnOnce() -> Result<Errand>) -> Result<watch::Receiver<Run>> {
        let mut board = self.board.lock();
        let errand = accept()?;
        let view = errand.subscribe();
        board.add(errand);
        self.thread.thread().unpark();
        Ok(view)
    }

    pub(crate) fn order(&self, order: Order) {
        self.board.lock().urgent += usize::from(order.is_urgent());
        let _ = self.orders.send(order);
        self.thread.thread().unpark();
    }

    /// Once this returns with a hold, no more packets leave, whatever the courier is doing.
    pub(crate) fn set_hold(&self, hold: Option<Hold>) {
        let mut board = self.board.lock();
        if board.hold != hold {
            board.set_hold(hold);
            self.thread.thread().unpark();
        }
    }

    /// The courier of a `ferry send` ends with its one run.
    pub(crate) fn is_finished(&self) -> bool {
        self.thread.is_finished()
    }
}
