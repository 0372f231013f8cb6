//! One job's thread: it reads the source into a stream, run after run, and follows the receipts.
//!
//! Runs are read one at a time, but the next need not wait for the last to be applied. What a courier must know after
//! a crash is in two durable places: the history lists the runs that have not ended, and the stream's last commit
//! says how far they were read.

mod accounts;
mod act;
mod attempt;
mod begin;
mod board;
mod commit;
mod follow;
mod lag;
mod liaison;
mod lone;
mod mend;
mod one_way;
mod outcome;
mod passage;
mod place;
mod porter;
mod read;
mod reading;
mod restrain;
mod run;
mod shed;
mod stopwatch;
mod streak;
mod term;
mod turns;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use ferry_pipeline::Source;
use ferry_transport::{Outgoing, Transport};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

pub(crate) use attempt::Attempt;
pub(crate) use board::{Handle, Hold, Order, Stopped};
pub(crate) use run::{Errand, Task};
pub(crate) use term::{Keeper, Memo, Tenure, Term};
pub(crate) use turns::Turns;

use crate::cluster::Cluster;
use crate::config::{Job, Origin, Setup, Targets};
use crate::history::History;
use crate::message::Label;
use crate::report::State;
use crate::talk::Askers;
use crate::{Error, Folder, Result};
use board::Board;
use outcome::Recorded;
use passage::Passage;
use place::Place;
use porter::Porter;
use reading::Reading;
use stopwatch::booking_period;
use turns::Ticket;

/// After trouble on this node, such as a full disk.
const PAUSE: Duration = Duration::from_secs(1);
const WAIT_FOR_PORTER: Duration = Duration::from_millis(100);
const WATCH_TERM: Duration = Duration::from_millis(250);
const NOTHING_TO_DO: Duration = Duration::from_secs(3600);

/// What all couriers share.
pub(crate) struct Harbour {
    pub(crate) me: String,
    pub(crate) folder: Folder,
    pub(crate) transport: Transport,
    pub(crate) history: Arc<History>,
    pub(crate) setup: watch::Receiver<Arc<Setup>>,
    pub(crate) cluster: Option<Arc<Cluster>>,
    pub(crate) askers: Askers,
    pub(crate) turns: Turns,
    /// Wakes the scheduler.
    pub(crate) run_ended: Notify,
}

impl Harbour {
    /// A retired job stays still, even one that follows changes, until somebody runs it.
    pub(crate) fn retirement(&self, job: &str) -> PathBuf {
        self.folder.ledger(job).join("retired")
    }

    /// The name under which the job's nodes send, if they share it.
    pub(crate) fn sender_of(&self, job: &Job) -> Result<Option<String>> {
        match &self.cluster {
            _ if job.sharing.is_none() => Ok(None),
            Some(cluster) => cluster.name().map(Some),
            None => Ok(self.setup.borrow().cluster.as_ref().and_then(|cluster| cluster.name.clone())),
        }
    }
}

pub(crate) struct Courier {
    harbour: Arc<Harbour>,
    name: String,
    job: Option<Arc<Job>>,
    /// Whether the job appends, or did when it last had a file.
    appends: bool,
    board: Arc<Mutex<Board>>,
    /// The runs that have not ended, oldest first.
    errands: VecDeque<Errand>,
    passage: Option<Passage>,
    /// With the version of the job that it was opened for.
    source: Option<(Arc<Job>, Box<dyn Source>)>,
    porter: Porter,
    reading: Option<Reading>,
    ticket: Option<Ticket>,
    /// `max_runs`, while that keeps it from reading.
    awaits_turn: Option<usize>,
    /// When a job that watches a folder, or follows changes, next looks for something to send.
    look_at: Option<Instant>,
    /// No reading until then.
    rest_until: Option<Instant>,
    /// By how much the next stream's epoch must exceed this one's.
    leap: u64,
    /// What went wrong in a run that nobody waited for. The next run that somebody asks for vouches for it too.
    untold: Option<String>,
    recorded: Option<Recorded>,
    term: Option<Term>,
    /// As the term's keeper last got it.
    memo: Option<Memo>,
    /// It has one shard of one run, and ends with its term.
    is_attempt: bool,
}

impl Courier {
    /// `streams` and `errands` are what a restart found.
    pub(crate) fn spawn(
        harbour: Arc<Harbour>,
        name: String,
        job: Option<Arc<Job>>,
        streams: Vec<(Outgoing, Label)>,
        errands: Vec<Errand>,
        hold: Option<Hold>,
    ) -> Result<Handle> {
        let passage = Passage::recover(&harbour, streams)?;
        let spooled = passage.as_ref().and_then(|passage| passage.situation().spooled.mark.messages.checked_sub(1));
        let courier = Self::new(harbour, name, job, passage);
        let mut board = courier.board.lock();
        if let Some((message, oldest)) = spooled.zip(errands.first()) {
            board.lag.handle_read(message, oldest.view().accepted);
        }
        errands.into_iter().for_each(|errand| board.add(errand));
        board.set_hold(hold);
        board.set_valves(courier.passage.iter().flat_map(Passage::streams).map(Outgoing::valve));
        drop(board);
        courier.start()
    }

    fn new(harbour: Arc<Harbour>, name: String, job: Option<Arc<Job>>, passage: Option<Passage>) -> Self {
        let board = Arc::new(Mutex::new(Board::default()));
        board.lock().read_as = job.clone();
        Self {
            passage,
            look_at: None,
            harbour,
            name,
            appends: job.as_ref().is_some_and(|job| job.appends()),
            job,
            board,
            errands: VecDeque::new(),
            source: None,
            porter: Porter::default(),
            reading: None,
            ticket: None,
            awaits_turn: None,
            rest_until: None,
            leap: 1,
            untold: None,
            recorded: None,
            term: None,
            memo: None,
            is_attempt: false,
        }
    }

    fn start(self) -> Result<Handle> {
        let ((orders, inbox), board) = (mpsc::channel(), Arc::clone(&self.board));
        let thread = crate::thread::spawn("courier", move || self.work(&inbox))?;
        Ok(Handle { orders, thread, board })
    }

    fn work(mut self, orders: &mpsc::Receiver<Order>) {
        self.passage.iter().flat_map(Passage::streams).for_each(Outgoing::wake_me);
        self.look_in(Duration::ZERO);
        loop {
            // In this order, a run never meets an older version of its job than the one that it was asked of.
            let accepted = std::mem::take(&mut self.board.lock().accepted);
            self.rest_until.take_if(|_| !accepted.is_empty());
            self.errands.extend(accepted);
            orders.try_iter().for_each(|order| self.obey(order));
            match self.step() {
                Ok(None) => return,
                Ok(Some(Duration::ZERO)) => {}
                Ok(Some(pause)) => std::thread::park_timeout(pause),
                Err(trouble) => {
                    // Whatever was not committed is read again.
                    (self.reading, self.ticket) = (None, None);
                    self.rest(&trouble.to_string(), PAUSE);
                    std::thread::park_timeout(PAUSE);
                }
            }
        }
    }

    fn obey(&mut self, order: Order) {
        let is_urgent = order.is_urgent();
        match order {
            Order::Look => self.look_in(Duration::ZERO),
            Order::Define(job) => {
                self.appends = job.as_ref().map_or(self.appends, |job| job.appends());
                self.job = job;
                self.reading.iter_mut().for_each(Reading::cut_short);
                self.source.take_if(|_| self.reading.is_none());
                self.look_in(Duration::ZERO);
            }
            Order::Revoke => self.revoke().unwrap_or_else(|trouble| self.complain(&trouble.to_string())),
            Order::Quit => self.term.iter_mut().for_each(Term::give_up),
            Order::Stop(answer) => _ = answer.send(self.stop()),
            Order::Cancel(answer) => _ = answer.send(self.cancel()),
            Order::Retire(answer) => _ = answer.send(self.retire()),
        }
        self.board.lock().urgent -= usize::from(is_urgent);
    }

    /// Does one piece of work. Returns how long to wait for news, or `None` if the courier is no longer needed.
    fn step(&mut self) -> Result<Option<Duration>> {
        if self.refuse_without_receipts()? {
            return Ok(Some(PAUSE));
        }
        let liaise_again = self.liaise()?;
        self.serve_term()?;
        let follow_again = if self.is_entering_term() { None } else { self.follow()? };
        if self.is_attempt && self.errands.is_empty() {
            return self.leave_term().map(|()| None);
        }
        if Job::is_send(&self.name) && self.errands.is_empty() && !self.porter.is_busy() && self.clear_up()? {
            return Ok(None);
        }
        self.enforce_timeout()?;

        let (now, hold) = (Instant::now(), self.board.lock().hold());
        let hold = hold.or(self.is_entering_term().then_some(Hold::Adrift));
        self.errands.iter().filter_map(|errand| errand.attempt.as_ref()).for_each(|it| it.courier.set_hold(hold));
        // Before reading too, since that may block.
        self.show_holds(hold);
        self.awaits_turn = None;
        let read_again = match self.rest_until.filter(|&until| now < until) {
            _ if hold.is_some() => self.suspend().map(|()| None)?,
            Some(until) => Some(until - now),
            None if self.porter.is_busy() => {
                let why = "the source has not yet let go of an earlier query";
                let next = self.errands.iter().find(|errand| errand.state() < State::Spooled);
                next.inspect(|errand| errand.change(|run| run.waiting = Some(why.into())));
                None
            }
            None => self.read()?,
        };
        self.show_holds(hold);
        if self.reading.is_none() {
            self.ticket.take_if(|_| self.awaits_turn.is_none());
            if self.look_at.is_none() {
                self.source = None;
                self.porter.release();
            }
        }
        let watch_clock = self.time_left().zip(self.timeout()).map(|(left, timeout)| left.min(booking_period(timeout)));
        let watch_term = self.term.as_ref().map(|_| WATCH_TERM);
        let others =
            [liaise_again, watch_term, follow_again, watch_clock, self.porter.is_busy().then_some(WAIT_FOR_PORTER)];
        Ok(Some(others.into_iter().flatten().chain(read_again).min().unwrap_or(NOTHING_TO_DO)))
    }

    fn look_in(&mut self, delay: Duration) {
        let at = Instant::now() + delay;
        let looks = self.job.as_ref().is_some_and(|job| job.looks_for_work());
        self.look_at = (looks && !self.harbour.retirement(&self.name).exists())
            .then(|| self.look_at.map_or(at, |sooner| sooner.min(at)));
    }

    /// Stops reading for a while, and says why.
    fn rest(&mut self, cause: &str, pause: Duration) {
        self.rest_until = Some(Instant::now() + pause);
        self.complain(cause);
        self.errands.iter().for_each(|errand| errand.change(|run| run.waiting = Some(cause.to_owned())));
    }

    /// Shows a problem in the status, and logs it if it is new.
    fn complain(&self, problem: &str) {
        if self.board.lock().problem.replace(problem.to_owned()).as_deref() != Some(problem) {
            tracing::warn!("job {}: {problem}", self.name);
        }
    }

    /// The source, for a call. Whoever takes it puts it back, unless it is given up.
    fn take_source(&mut self, job: &Arc<Job>) -> ferry_pipeline::Result<Box<dyn Source>> {
        self.check_paths(job)?;
        let folder = self.ledger();
        let ledger = || {
            // If this fails, opening the ledger says why.
            let _ = std::fs::create_dir_all(&folder);
            folder
        };
        let is_current = |(opened_for, _): &(Arc<Job>, _)| Arc::ptr_eq(opened_for, job) || opened_for == job;
        match (self.source.take().filter(is_current), &job.source) {
            (Some((_, source)), _) => Ok(source),
            (None, Origin::Rows(flow)) => flow.open(&ledger()),
            (None, Origin::Files(files, small_batches)) => files.open(&ledger(), *small_batches, job.share),
            (None, Origin::Nothing) => {
                Err(ferry_pipeline::Error::new(ferry_pipeline::ErrorKind::Config, "the job has no source now", ""))
            }
        }
    }

    fn ledger(&self) -> PathBuf {
        self.term.as_ref().map_or_else(|| self.harbour.folder.ledger(&self.name), Term::ledger)
    }

    fn close_source(&mut self) {
        self.source = None;
        self.porter.wait();
    }

    fn forget_source(&mut self) -> Result<()> {
        self.close_source();
        let ledger = self.ledger();
        if ledger.exists() { std::fs::remove_dir_all(&ledger).map_err(Error::io(&ledger)) } else { Ok(()) }
    }

    /// Begins streams at `place`, and closes those before. The runs that have not ended will be read again.
    fn reopen(&mut self, to: &Targets, place: &Place) -> Result<()> {
        self.reading = None;
        let after_last = self.passage.as_ref().map_or(0, |passage| passage.epoch.saturating_add(self.leap));
        let least = self.term.as_ref().map_or_else(Label::epoch_now, |term| term.epoch);
        let epoch = after_last.max(least).min(Label::MAX_EPOCH);
        let refuses_reload = self.job.as_ref().map_or(self.appends, |job| job.refuses_reload());
        let passage = Passage::open(&self.harbour, &self.name, to, epoch, place, refuses_reload, self.term.as_ref())?;
        passage.streams().for_each(Outgoing::wake_me);
        self.board.lock().set_valves(passage.streams().map(Outgoing::valve));
        self.errands.iter_mut().for_each(|errand| errand.requeue(to));
        self.board.lock().problem = None;
        self.board.lock().lag.handle_rewind();
        self.term.iter_mut().for_each(Term::renew_streams);
        self.passage.replace(passage).map_or(Ok(()), |old| old.close(&self.harbour))
    }

    /// Gives up the job's streams, with all that they hold.
    fn hang_up(&mut self) -> Result<()> {
        self.reading = None;
        self.passage.iter().try_for_each(|passage| passage.close(&self.harbour))?;
        self.passage = None;
        Ok(())
    }
}
