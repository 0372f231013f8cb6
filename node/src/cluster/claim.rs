//! One worker's hold on one shard, or on a job that follows changes.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferry_pipeline::Tally;
use parking_lot::Mutex;

use super::Cluster;
use super::mirror::Mirror;
use super::records::{Keepsake, Phase, ShardRecord, Work, Worker};
use super::report::Report;
use super::view::{Shard, View, shard_key};
use crate::config::Job;
use crate::courier::{Harbour, Keeper, Memo, Tenure, Term};
use crate::message::Label;
use crate::petition::Petitioner;
use crate::report::Run;
use crate::{Error, Result};

/// Leaves room for the streams that one term may open after its first.
const EPOCH_STEP: u64 = 16;
/// A pulse goes to every worker, so it tells of few tables.
const SHOWN_TABLES: usize = 10;
/// A worker that cannot reach a target or the source for so many leases gives way to one that can.
pub(super) const LEASES_CUT_OFF: u32 = 2;

/// What is to be claimed.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Wish {
    pub job: String,
    /// `None` for a job that follows changes.
    pub run: Option<u64>,
    pub shard: u32,
    pub era: u64,
    /// That of the run, if there is one.
    pub recipe: Option<u64>,
    pub is_gathered: bool,
    /// The last run that was.
    pub published: u64,
}

impl ShardRecord {
    /// Takes it for `worker`, unless that would undo another's work. Returns whether it has.
    pub(super) fn take(&mut self, wish: &Wish, worker: &Worker, is_alive: impl Fn(&Worker) -> bool, now: u64) -> bool {
        let is_busy = self.is_held && self.worker != *worker && is_alive(&self.worker);
        if self.run == wish.run {
            if is_busy || self.outcome.is_some() {
                return false;
            }
        } else if wish.run.map_or(is_busy, |run| self.run > Some(run)) {
            return false;
        } else {
            let proposed = self.proposed.take().filter(|_| self.run == Some(wish.published));
            *self = Self { run: wish.run, epoch: self.epoch, kept: proposed.or(self.kept.take()), ..Self::default() };
        }
        // A new layout of gathered shards counts only once it is published.
        self.kept.take_if(|kept| kept.era != wish.era && !wish.is_gathered);
        self.job.clone_from(&wish.job);
        (self.worker, self.is_held, self.proposed) = (worker.clone(), true, None);
        (self.epoch, self.attempts) = (now.max(self.epoch + EPOCH_STEP), self.attempts.saturating_add(1));
        true
    }
}

pub(super) struct Claim {
    cluster: Arc<Cluster>,
    harbour: Arc<Harbour>,
    wish: Wish,
    key: String,
    pub epoch: u64,
    mirror: Mirror,
    /// As the record has it, or for a gathered shard as it will.
    kept: Option<Keepsake>,
    /// When its targets could last be reached.
    reached: Mutex<Instant>,
}

impl Cluster {
    pub(super) fn claim(self: &Arc<Self>, harbour: &Arc<Harbour>, wish: Wish) -> Result<Option<Claim>> {
        let (key, mirror) = (shard_key(&wish.job, wish.shard), Mirror::new(harbour.folder.scratch()?));
        let work = Work { job: wish.job.clone(), run: wish.run, shard: wish.shard, report: Report::default() };
        match self.work.lock().entry(key.clone()) {
            std::collections::btree_map::Entry::Occupied(_) => return Ok(None),
            free => _ = free.or_insert(work),
        }
        let (cluster, harbour, reached) = (Arc::clone(self), Arc::clone(harbour), Mutex::new(Instant::now()));
        let mut claim = Claim { cluster, harbour, wish, key, epoch: 0, mirror, kept: None, reached };
        let (now, is_alive) = (Label::epoch_now(), |it: &Worker| self.look(|view| view.is_alive(it)));
        let taken = claim.change(|record| record.take(&claim.wish, &self.me, is_alive, now).then(|| record.clone()))?;
        Ok(taken.map(|record| {
            (claim.epoch, claim.kept) = (record.epoch, record.kept.filter(|kept| kept.era == claim.wish.era));
            claim
        }))
    }

    /// A term of following the job's changes, if no other worker has one.
    pub(crate) fn claim_changes(
        self: &Arc<Self>,
        harbour: &Arc<Harbour>,
        name: &str,
        job: &Job,
    ) -> Result<Option<Term>> {
        let era = self.look(|view| {
            let is_free = matches!(view.shard(name, None, 0), Shard::Open(_));
            let is_willing = view.willing(name, None).any(|pulse| pulse.worker == self.me);
            let (era, is_retired) = view.job(name).map_or((0, false), |record| (record.layout.era, record.is_retired));
            (is_free && is_willing && !is_retired).then_some(era)
        });
        let Some(era) = era.filter(|_| !self.is_shy(name)) else { return Ok(None) };
        let wish =
            Wish { job: name.to_owned(), run: None, shard: 0, era, recipe: None, is_gathered: false, published: 0 };
        let (sender, claim) = (self.name()?, self.claim(harbour, wish)?);
        Ok(claim.map(|claim| {
            tracing::info!("job {name}: this node follows its changes now");
            Term::new(job, sender, claim.epoch, claim)
        }))
    }
}

impl Wish {
    /// Whether the attempt with `epoch` is still the one that counts.
    pub(super) fn is_wanted(&self, view: &View, epoch: u64) -> bool {
        let is_current = match self.run {
            Some(number) => view
                .current_run(&self.job)
                .is_some_and(|run| run.number == number && matches!(run.phase, Phase::Sharing(_))),
            None => view.job(&self.job).map_or(0, |record| record.layout.era) == self.era,
        };
        is_current && view.shard_record(&self.job, self.shard).is_some_and(|record| record.epoch == epoch)
    }
}

impl Claim {
    /// Also drops the blocks that the record no longer names.
    fn change<T>(&self, mut change: impl FnMut(&mut ShardRecord) -> T) -> Result<T> {
        let (outcome, spent) = self.cluster.change(&self.key, |record: &mut ShardRecord| {
            let mut spent: BTreeSet<_> = record.blocks().collect();
            let outcome = change(record);
            record.blocks().for_each(|block| _ = spent.remove(&block));
            (outcome, spent)
        })?;
        let store = self.cluster.store()?;
        // A block that stays behind only takes room, until the job is retired.
        let _ = spent.into_iter().try_for_each(|block| self.cluster.wait(store.streams.drop_block(block)));
        Ok(outcome)
    }

    fn change_own(&self, mut change: impl FnMut(&mut ShardRecord)) -> Result<()> {
        let is_own = self.change(|record| (record.epoch == self.epoch).then(|| change(record)).is_some())?;
        if is_own { Ok(()) } else { Err(Error::Failed("another worker has taken the work over".into())) }
    }

    fn has_stand_in(&self) -> bool {
        self.cluster
            .look(|view| view.willing(&self.wish.job, self.wish.recipe).any(|pulse| pulse.worker != self.cluster.me))
    }

    /// Whether it cannot reach a target that another worker can, and has not for a while.
    fn is_cut_off(&self) -> bool {
        let (cluster, mut reached) = (&self.cluster, self.reached.lock());
        let duty = cluster.duties.lock().get(&self.wish.job).cloned();
        if duty.is_none_or(|duty| duty.hold.is_some() || duty.is_ready(&self.harbour)) || !self.has_stand_in() {
            *reached = Instant::now();
        }
        reached.elapsed() > cluster.config.lease * LEASES_CUT_OFF
    }
}

impl Keeper for Claim {
    fn ledger(&self) -> &Path {
        self.mirror.folder()
    }

    fn recall(&mut self) -> Result<Option<Memo>> {
        let Keepsake { memo, ledger, .. } = self.kept.clone().unwrap_or_default();
        self.mirror.restore(&self.cluster, &self.wish.job, ledger).map(|is_whole| is_whole.then_some(memo))
    }

    fn keep(&mut self, memo: &Memo) -> Result<()> {
        let ledger = self.mirror.capture(&self.cluster, &self.wish.job)?;
        let keepsake = Some(Keepsake { era: self.wish.era, memo: memo.clone(), ledger });
        if keepsake != self.kept && !self.wish.is_gathered {
            self.change_own(|record| record.kept.clone_from(&keepsake))?;
        }
        self.kept = keepsake;
        Ok(())
    }

    fn conclude(&mut self, run: &mut Run, (_, epoch): (u32, u64), _: Petitioner<'_>) -> Result<()> {
        let (me, report) = (&self.cluster.me, Report::of(run.clone()));
        let Wish { job, run: number, recipe, .. } = &self.wish;
        let is_false_start = run.error.is_some() && run.read == Tally::default() && run.accounts.is_empty();
        if let Some(error) = run.error.as_ref().filter(|_| is_false_start) {
            tracing::warn!("job {job}: shard {} cannot start on this node: {error}", self.wish.shard + 1);
        }
        self.change_own(|record| {
            record.is_held = false;
            if !record.failed_on.contains(&me.node) {
                record.failed_on.extend(is_false_start.then(|| me.node.clone()));
            }
            if !(is_false_start && self.cluster.awaits_relief(job, *number, *recipe, &record.failed_on)) {
                record.proposed = self.kept.clone().filter(|_| self.wish.is_gathered);
                record.outcome = Some((report.clone(), epoch));
            }
        })
    }

    fn tenure(&self) -> Tenure {
        if !self.cluster.look(|view| self.wish.is_wanted(view, self.epoch)) || self.is_cut_off() {
            Tenure::Lost
        } else if self.cluster.is_in_touch() {
            Tenure::Sure
        } else {
            Tenure::Doubtful
        }
    }

    fn give_way(&self, failing_for: Duration) -> bool {
        let gives_way = failing_for > self.cluster.config.lease * LEASES_CUT_OFF && self.has_stand_in();
        if gives_way {
            self.cluster.step_back(&self.wish.job, self.wish.run);
        }
        gives_way
    }

    fn sharers(&self) -> u32 {
        let job = &self.wish.job;
        self.cluster.look(|view| {
            let Some((run, plan)) = view.current_run(job).and_then(|run| Some((run.number, run.plan()?))) else {
                return 1;
            };
            view.shards(job, run, plan).filter(|(_, shard)| matches!(shard, Shard::Held(_))).count() as u32
        })
    }

    fn show(&self, run: Option<Run>) {
        let mut report = run.map(Report::of).unwrap_or_default();
        report.tables.drain(..report.tables.len().saturating_sub(SHOWN_TABLES));
        report.accounts.truncate(SHOWN_TABLES);
        self.cluster.work.lock().entry(self.key.clone()).and_modify(|work| work.report = report);
    }
}

/// The dispatcher then lets go of the record, however long NATS takes to answer.
impl Drop for Claim {
    fn drop(&mut self) {
        self.cluster.work.lock().remove(&self.key);
    }
}
