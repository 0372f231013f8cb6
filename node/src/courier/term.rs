//! A *term*: the time for which a courier works on something that another node may take over.
//!
//! - Each term has streams and a ledger of its own. It starts from what its [`Keeper`] recalls, and nothing of it is
//!   taken up after a restart.
//! - Its epoch is above that of every term before, so the inbox closes their streams.
//! - The source is told that something is applied only once the keeper has that cursor, and the ledger for it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferry_pipeline::rows::pass_notes;
use ferry_pipeline::{ErrorKind, Share};
use ferry_protocol::StreamId;
use serde::{Deserialize, Serialize};

use super::passage::Passage;
use super::place::{Place, Start};
use super::{Courier, Errand};
use crate::config::{Job, MAX_TARGETS, short_hash};
use crate::message::Hints;
use crate::petition::{Petition, Petitioner, Ruling, strange_answer};
use crate::report::{Run, State};
use crate::schedule::Limit;
use crate::{Error, Result};

/// A ledger also changes while nothing is sent.
const KEEP_EVERY: Duration = Duration::from_secs(1);

/// Keeps what the next term must know.
pub(crate) trait Keeper: Send {
    /// The folder for the term's ledger.
    fn ledger(&self) -> &Path;

    /// Fills that folder. `None` if what was kept is lost.
    fn recall(&mut self) -> Result<Option<Memo>>;

    /// Saves that folder as it is, with `memo`. Costs little if neither has changed.
    fn keep(&mut self, memo: &Memo) -> Result<()>;

    /// Ends a shard's term, whose first stream had this lane and epoch. It may add to the `run`.
    fn conclude(&mut self, run: &mut Run, stream: (u32, u64), petitioner: Petitioner<'_>) -> Result<()>;

    fn tenure(&self) -> Tenure {
        Tenure::Sure
    }

    /// Whether another node should try, now that the source has failed this one for so long.
    fn give_way(&self, _failing_for: Duration) -> bool {
        false
    }

    /// How many terms share the job's rate now.
    fn sharers(&self) -> u32;

    fn show(&self, _run: Option<Run>) {}
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tenure {
    Sure,
    /// Another node may have taken over.
    Doubtful,
    Lost,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Memo {
    /// Where the next streams begin. Empty if there were none before.
    place: Vec<u8>,
    /// A stream that may have been applied beyond that, with its epoch.
    unsettled: Option<(StreamId, u64)>,
}

/// How a term makes up for what its predecessor may have sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Manner {
    /// Nothing counts until the run is published.
    Gathered,
    /// The inbox stores the source's cursor with the rows, and hands it over.
    Exact,
    /// It is sent again, and the inbox knows it for a repeat.
    Resync,
}

pub(crate) struct Term {
    keeper: Box<dyn Keeper>,
    /// The name by which the inbox knows all who share the job.
    pub(super) sender: String,
    share: Share,
    /// The `shard` in the label of the stream to the first target.
    pub(super) lane: u32,
    pub(super) epoch: u64,
    manner: Manner,
    /// `None` until its streams are open, and the keeper knows of them.
    kept: Option<Instant>,
    /// Since when the source has been out of reach.
    failing_since: Option<Instant>,
    /// Its streams cannot go on.
    is_over: bool,
}

impl Term {
    pub(crate) fn new(job: &Job, sender: String, epoch: u64, keeper: impl Keeper + 'static) -> Self {
        let manner = match job.flow() {
            _ if job.is_gathered(job.share.count()) => Manner::Gathered,
            Some(_) if !job.archives() && job.to.len() == 1 => Manner::Exact,
            _ => Manner::Resync,
        };
        Self {
            keeper: Box::new(keeper),
            sender,
            share: job.share,
            epoch,
            manner,
            kept: None,
            lane: Self::first_lane(job.share),
            failing_since: None,
            is_over: false,
        }
    }

    /// No two ways of splitting a job share one.
    pub(crate) fn first_lane(share: Share) -> u32 {
        ((share.count() - 1) * Share::MAX_COUNT + share.index()) * MAX_TARGETS as u32
    }

    /// Moves it to lanes of the round's own, above all others, so that rounds which overlap leave each other alone.
    pub(super) fn in_round(self, round: &str) -> Self {
        const LANES: u64 = 1 << 27;
        let place = LANES + (short_hash(round.as_bytes()) % LANES + u64::from(self.share.index())) % (LANES - 1);
        Self { lane: (place * MAX_TARGETS as u64) as u32, ..self }
    }

    /// Whether the source might let another node in.
    pub(crate) fn is_kept_out(error: &ferry_pipeline::Error) -> bool {
        matches!(error.kind, ErrorKind::Unavailable | ErrorKind::NotAllowed)
    }

    /// After each call to the source.
    pub(super) fn handle_reading(&mut self, error: Option<&ferry_pipeline::Error>) {
        let is_failing = error.is_some_and(Self::is_kept_out);
        self.failing_since = is_failing.then(|| self.failing_since.unwrap_or_else(Instant::now));
        self.is_over |= self.failing_since.is_some_and(|since| self.keeper.give_way(since.elapsed()));
    }

    pub(super) fn hints(&self, hints: Hints) -> Hints {
        Hints { is_gathered: self.manner == Manner::Gathered, is_part: self.share != Share::WHOLE, ..hints }
    }

    pub(super) fn ledger(&self) -> PathBuf {
        self.keeper.ledger().to_owned()
    }

    pub(super) fn sends_cursors(&self) -> bool {
        self.manner == Manner::Exact
    }

    pub(super) fn is_gathered(&self) -> bool {
        self.manner == Manner::Gathered
    }

    pub(super) fn renew_streams(&mut self) {
        self.kept = None;
    }

    pub(super) fn give_up(&mut self) {
        self.is_over = true;
    }

    pub(super) fn tenure(&self) -> Tenure {
        if self.is_over { Tenure::Lost } else { self.keeper.tenure() }
    }
}

impl Courier {
    /// Opens the term's streams if it is new, and otherwise keeps the keeper up to date.
    pub(super) fn serve_term(&mut self) -> Result<()> {
        let (Some(term), Some(job)) = (&self.term, self.job.clone()) else { return Ok(()) };
        term.keeper.show(self.errands.front().map(Errand::view));
        match term.kept {
            _ if term.tenure() != Tenure::Sure || self.board.lock().hold().is_some() => Ok(()),
            None => self.enter_term(&job),
            Some(kept) if kept.elapsed() >= KEEP_EVERY => self.keep(None),
            Some(_) => Ok(()),
        }
    }

    pub(super) fn is_entering_term(&self) -> bool {
        self.term.as_ref().is_some_and(|term| term.kept.is_none() || term.tenure() != Tenure::Sure)
    }

    fn enter_term(&mut self, job: &Arc<Job>) -> Result<()> {
        if self.passage.is_none() {
            let Some(place) = self.recall(job)? else { return self.refuse_without_ledger(job) };
            self.reopen(&job.to, &place)?;
            self.look_in(Duration::ZERO);
        }
        // No packet may leave before a successor could learn of its stream.
        self.keep_before_confirming()?;
        self.term.iter_mut().for_each(|term| term.kept = Some(Instant::now()));
        Ok(())
    }

    fn refuse_without_ledger(&mut self, job: &Job) -> Result<()> {
        let afresh = match job.refuses_reload() {
            true => format!("put the target right by hand, and start afresh with `ferry retire {}`", self.name),
            false => format!("copy afresh with `ferry run {} --reload`", self.name),
        };
        let error = format!("NATS has lost what the job remembers having sent; restore its store, or {afresh}");
        self.end_runs(|_| true, State::Failed, Some(error.clone()))?;
        if self.is_attempt { Ok(()) } else { Err(Error::Failed(error)) }
    }

    fn recall(&mut self, job: &Job) -> Result<Option<Place>> {
        let reloads = self.errands.iter().any(Errand::reloads_all);
        let term = self.term.as_mut().ok_or(Error::Interrupted)?;
        let Some(memo) = term.keeper.recall()?.or(reloads.then(Memo::default)) else { return Ok(None) };
        let (manner, shard) = (term.manner, term.lane);
        let fresh = Place { fingerprint: job.fingerprint(&self.harbour.folder), ..Place::default() };
        let mut place = if memo.place.is_empty() { fresh } else { Place::decode(&memo.place)? };
        match (manner, memo.unsettled, job.to.iter().next()) {
            (Manner::Exact, Some((stream, epoch)), Some(to)) => {
                let handover = Petition::Handover { stream, shard, epoch };
                match self.petition(|_, petitioner| petitioner.ask(to, &handover))? {
                    Ruling::Cursor(cursor) if cursor.is_empty() => {}
                    Ruling::Cursor(cursor) => place.cursor = cursor,
                    _ => return Err(strange_answer(to)),
                }
            }
            (Manner::Resync, unsettled, _) if unsettled.is_some() || memo.place.is_empty() => {
                place.start = place.start.max(Start::Resync);
            }
            _ => {}
        }
        if place.predecessors.len() != job.to.len() || reloads {
            place.predecessors.clear();
        }
        Ok(Some(place))
    }

    /// Waits for the inbox until an urgent order comes, or the term is lost.
    fn petition<T>(&mut self, work: impl FnOnce(&mut dyn Keeper, Petitioner<'_>) -> Result<T>) -> Result<T> {
        let term = self.term.as_mut().ok_or(Error::Interrupted)?;
        let keep_waiting = |obstacle: Option<String>| {
            if let Some(obstacle) = obstacle {
                self.errands.iter().for_each(|errand| errand.change(|run| run.waiting = Some(obstacle.clone())));
                self.board.lock().problem = Some(obstacle);
            }
            let is_called_off = self.board.lock().urgent > 0 || self.board.lock().hold().is_some();
            if is_called_off { Err(Error::Failed("it has stopped waiting for the destination".into())) } else { Ok(()) }
        };
        let (harbour, cluster, job) = (&*self.harbour, &term.sender[..], &self.name[..]);
        work(term.keeper.as_mut(), Petitioner { harbour, cluster, job, keep_waiting: &keep_waiting })
    }

    /// A cursor that the inbox hands over is of use only with the ledger to which it refers.
    pub(super) fn keep_before_sending(&mut self) -> Result<()> {
        if self.term.as_ref().is_some_and(Term::sends_cursors) { self.keep(None) } else { Ok(()) }
    }

    pub(super) fn keep_before_confirming(&mut self) -> Result<()> {
        if self.term.as_ref().is_none_or(Term::is_gathered) {
            return Ok(());
        }
        self.keep(self.memo(Start::Next, false)?)
    }

    /// `None` keeps the last one.
    fn keep(&mut self, memo: Option<Memo>) -> Result<()> {
        self.memo = memo.or(self.memo.take());
        let (Some(term), Some(memo)) = (&mut self.term, &self.memo) else { return Ok(()) };
        term.keeper.keep(memo)?;
        term.kept.iter_mut().for_each(|kept| *kept = Instant::now());
        Ok(())
    }

    fn memo(&self, start: Start, is_settled: bool) -> Result<Option<Memo>> {
        let (Some(term), Some(passage)) = (&self.term, &self.passage) else { return Ok(None) };
        let mut place = passage.sequel(start, false)?;
        place.predecessors.retain(|_| !term.is_gathered());
        let unsettled = passage.streams().next().filter(|_| !is_settled).map(|stream| (stream.id(), passage.epoch));
        Ok(Some(Memo { place: place.encode(), unsettled }))
    }

    /// In place of new streams: only a new term can learn where those must start.
    pub(super) fn give_up_term(&mut self, start: Start) -> Result<()> {
        let is_owed = |term: &Term| start == Start::Reload && !term.is_gathered() && term.tenure() == Tenure::Sure;
        if self.term.as_ref().is_some_and(is_owed) {
            self.keep(self.memo(start, false)?)?;
        }
        self.reading = None;
        self.term.iter_mut().for_each(Term::give_up);
        Ok(())
    }

    /// Drops the term's streams. The runs that somebody asked for stay, and start again.
    pub(super) fn leave_term(&mut self) -> Result<()> {
        self.reading = None;
        self.close_source();
        self.hang_up()?;
        let is_own = |errand: &Errand| errand.is_shard || errand.view().trigger == crate::report::Trigger::Watch;
        self.errands.iter_mut().filter(|errand| is_own(errand)).for_each(|errand| errand.is_onlooker = true);
        self.end_runs(is_own, State::Cancelled, None)?;
        for errand in &mut self.errands {
            errand.requeue(&errand.view().to);
        }
        (self.term, self.memo, self.ticket, self.look_at) = (None, None, None, None);
        // Another worker may fail in between, so the next success here is news.
        self.recorded = None;
        let mut board = self.board.lock();
        (board.problem, board.lag) = Default::default();
        Ok(())
    }

    /// Hands a shard's finished run to the keeper.
    pub(super) fn conclude_term(&mut self, run: &mut Run) -> Result<()> {
        let is_settled = self.passage.as_ref().is_some_and(Passage::is_settled);
        if run.state.is_success() || self.term.as_ref().is_some_and(|term| !term.is_gathered()) {
            self.close_source();
            self.keep(self.memo(Start::Next, is_settled)?)?;
        }
        if self.job.as_ref().is_some_and(|job| job.archives()) {
            pass_notes(&self.ledger(), &self.harbour.folder.ledger(&self.name))?;
        }
        let epoch = self.passage.as_ref().map_or(0, |passage| passage.epoch);
        let lane = self.term.as_ref().map_or(0, |term| term.lane);
        self.petition(|keeper, petitioner| keeper.conclude(run, (lane, epoch), petitioner))
    }

    /// This courier's share of the job's rate.
    pub(super) fn share_of(&self, limit: Limit) -> Limit {
        limit.shared_by(self.term.as_ref().map_or(1, |term| term.keeper.sharers()))
    }
}
