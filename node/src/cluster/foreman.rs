//! Leading one run: cutting it into shards, keeping the open ones in the queue, and having its targets publish them.
//!
//! All that it decides is in the job's record, so another node can go on at any point. Only the snapshot dies with it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferry_pipeline::Share;
use ferry_pipeline::connect::Gait;
use ferry_pipeline::rows::{Gathered, Roll, Survey};

use super::records::{ClusterRun, JobRecord, Layout, Phase, Plan};
use super::report::Report;
use super::view::Shard;
use super::{Cluster, Duty};
use crate::courier::{Harbour, Hold, Term};
use crate::petition::{Petition, Petitioner};
use crate::{Error, Result};

const PAUSE: Duration = Duration::from_millis(500);
/// A shard that waits this long while a worker has room is queued again.
const OVERLOOKED: Duration = Duration::from_secs(5);
/// What a failed run has left at its target goes with the next run anyway.
const CLEAR_UP_TIME: Duration = Duration::from_secs(20);

struct Foreman<'a> {
    cluster: &'a Cluster,
    harbour: &'a Harbour,
    job: &'a str,
    number: u64,
    /// It keeps the run's snapshot alive.
    survey: Option<Survey>,
    /// For each shard that it has queued, how many attempts there had been before.
    queued: BTreeMap<u32, u32>,
    /// Until then, whatever is in the queue is left from another run or leader.
    has_queued: bool,
    /// When a shard was last queued, or no worker had room.
    stirred: Instant,
    /// Set while the targets hold shards that they have not been asked to publish.
    unpublished: Option<(Duty, Plan)>,
}

pub(super) fn run(cluster: &Cluster, harbour: &Harbour, job: &str, number: u64) {
    let (queued, stirred) = (BTreeMap::new(), Instant::now());
    let mut foreman =
        Foreman { cluster, harbour, job, number, survey: None, queued, has_queued: false, stirred, unpublished: None };
    let mut news = 0;
    while let Some((record, duty)) = foreman.charge() {
        let outcome = if cluster.is_in_touch() { foreman.step(&record, &duty) } else { Ok(()) };
        foreman.tell(outcome.as_ref().err().map(Error::to_string));
        match outcome {
            Ok(()) => news = cluster.await_news(news),
            Err(_) => std::thread::sleep(PAUSE),
        }
    }
    foreman.tell(None);
    foreman.clear_up();
}

impl Foreman<'_> {
    /// `None` once there is nothing left for this node to do.
    fn charge(&self) -> Option<(JobRecord, Duty)> {
        let is_ours = |run: &ClusterRun| {
            (run.number, &run.leader) == (self.number, &self.cluster.me.node) && !matches!(run.phase, Phase::Done(_))
        };
        let record =
            self.cluster.look(|view| view.job(self.job).filter(|it| it.runs.first().is_some_and(is_ours)).cloned());
        record.zip(self.cluster.duties.lock().get(self.job).cloned())
    }

    fn tell(&self, obstacle: Option<String>) {
        let mut obstacles = self.cluster.obstacles.lock();
        obstacles.remove(self.job);
        obstacles.extend(obstacle.map(|obstacle| (self.job.to_owned(), obstacle)));
    }

    fn step(&mut self, record: &JobRecord, duty: &Duty) -> Result<()> {
        let Some(run) = record.runs.first() else { return Ok(()) };
        match (&run.phase, duty.hold) {
            (Phase::Gathering(plan), _) => self.gather(record, duty, plan),
            (_, Some(Hold::Adrift)) => Ok(()),
            // A snapshot holds up the database's upkeep, and a pause may last for days.
            (_, Some(_)) => {
                self.survey = None;
                Ok(())
            }
            (Phase::Released, None) => self.plan(record, run, duty),
            (Phase::Sharing(plan), None) => self.share(duty, plan),
            (Phase::Queued | Phase::Done(_), None) => Ok(()),
        }
    }

    /// Moves the run on, if it is still where `is_due` expects it. `also` may change the rest of the record.
    fn advance(&self, is_due: fn(&Phase) -> bool, phase: &Phase, also: impl Fn(&mut JobRecord)) -> Result<()> {
        self.cluster.change_job(self.job, |record| {
            if let Some(run) = record.led(self.number, &self.cluster.me.node).filter(|run| is_due(&run.phase)) {
                run.phase = phase.clone();
                // Its retries, and the jobs that follow it, are known only to the node that led it first.
                if let (Phase::Done(_), Some(first)) = (phase, run.failed_on.first()) {
                    run.leader.clone_from(first);
                }
                also(record);
            }
        })
    }

    fn plan(&mut self, record: &JobRecord, run: &ClusterRun, duty: &Duty) -> Result<()> {
        let is_due = |phase: &Phase| *phase == Phase::Released;
        let (options, wanted) = (&run.order.options, duty.job.sharing.as_ref().map_or(1, |sharing| sharing.shards));
        let job = duty.job.for_run(options, duty.job.day_of(run.order.as_of));
        let forgets = job.profile().gait == Gait::Whole || (options.reload && options.tables.is_empty());
        // A job that cannot be split has one shard whatever it had before.
        let must_change = job.why_unsplittable().is_some() && record.layout.shards > 1;
        let is_new = record.layout.shards == 0 || must_change || (forgets && (wanted > 1 || record.layout.shards > 1));
        let fail = |error: String| self.advance(is_due, &Phase::Done(Report::failure(error)), |_| ());
        if is_new && record.layout.shards > 0 && job.appends_what_is_new() {
            let remedy = format!("undo the edit, or allow that with `ferry retire {}`", self.job);
            return fail(format!("the job can no longer be split, so it would append all its rows again; {remedy}"));
        }
        let shards = if is_new { wanted } else { record.layout.shards };
        let surveyed = job.flow().filter(|_| shards > 1 && !job.archives()).map(|flow| flow.survey(shards));
        self.survey = match surveyed.transpose() {
            Ok(survey) => survey.flatten(),
            Err(error) if self.pass_on(run, duty, &error)? => return Ok(()),
            Err(error) if run.failed_on.is_empty() => return fail(error.to_string()),
            Err(error) => return fail(format!("on {}: {error}", self.cluster.me.node)),
        };

        let survey = self.survey.as_ref();
        let era = if record.layout.shards == 0 && shards == 1 { record.layout.era } else { self.number };
        let layout = Layout { era, shards, cut: survey.map(|survey| Arc::new(survey.cut.clone())) };
        let remedy = if job.refuses_reload() { "`ferry retire`" } else { "a run with --reload" };
        let note = format!("the job keeps its {shards} shards, by which it remembers what it has sent, until {remedy}");
        let plan = Plan {
            layout: if is_new { layout } else { record.layout.clone() },
            recipe: duty.job.recipe,
            is_gathered: job.is_gathered(shards),
            builds_on_last: !is_new && !forgets,
            parts: Vec::new(),
            snapshot: survey.and_then(|survey| survey.snapshot.clone()),
            expected: survey.filter(|_| is_new).map(|survey| survey.expected).unwrap_or_default(),
            notes: (shards != wanted).then_some(note).into_iter().collect(),
        };
        self.advance(is_due, &Phase::Sharing(plan.clone()), |record| {
            if !plan.is_gathered {
                record.layout = plan.layout.clone();
            }
        })
    }

    /// Returns whether another worker leads the run now, as the source may not keep that one out.
    fn pass_on(&self, run: &ClusterRun, duty: &Duty, error: &ferry_pipeline::Error) -> Result<bool> {
        let (job, me) = (self.job, &self.cluster.me.node);
        let failed_on: Vec<_> = run.failed_on.iter().chain([me]).cloned().collect();
        let relief = self.cluster.look(|view| view.relief(job, Some(duty.job.recipe), &failed_on));
        // A worker that is not ready gets one chance, since its pulse may only be old.
        let is_worth_it =
            |(_, is_ready): &(String, bool)| Term::is_kept_out(error) && (*is_ready || !run.failed_on.contains(me));
        let Some((leader, _)) = relief.filter(is_worth_it) else { return Ok(false) };
        tracing::warn!("job {job}: this node leaves the run to {leader}: {error}");
        self.cluster.change_job(job, |record| {
            if let Some(run) = record.led(self.number, me) {
                (run.leader, run.failed_on) = (leader.clone(), failed_on.clone());
            }
            true
        })
    }

    fn share(&mut self, duty: &Duty, plan: &Plan) -> Result<()> {
        let (job, is_due) = (self.job, |phase: &Phase| matches!(phase, Phase::Sharing(_)));
        self.unpublished = plan.is_gathered.then(|| (duty.clone(), plan.clone()));
        let (mut open, mut is_whole, mut has_failed) = (Vec::new(), true, false);
        let (mut sum, has_room) = self.cluster.look(|view| {
            for (number, shard) in view.shards(job, self.number, plan) {
                match shard {
                    Shard::Open(record) => open.push((number, record.map_or(0, |record| record.attempts))),
                    Shard::Held(_) => is_whole = false,
                    Shard::Ended(record) => {
                        has_failed |= record.outcome.as_ref().is_some_and(|(it, _)| it.error.is_some())
                    }
                }
            }
            let has_room = view.willing(job, Some(plan.recipe)).any(|pulse| view.load(pulse) < pulse.slots);
            (view.sum(job, self.number, plan), has_room)
        });
        is_whole &= open.is_empty();
        if !is_whole && plan.recipe != duty.job.recipe {
            sum.error =
                Some("the job's file was edited during the run; give all workers the same, and run it again".into());
        } else if is_whole && plan.is_gathered && !has_failed {
            self.survey = None;
            return self.advance(is_due, &Phase::Gathering(Plan { parts: self.parts(plan), ..plan.clone() }), |_| ());
        } else if !(is_whole || (plan.is_gathered && has_failed)) {
            return self.enqueue(open, has_room);
        }
        self.advance(is_due, &Phase::Done(Report { waiting: None, refusal: None, ..sum }), |_| ())
    }

    fn enqueue(&mut self, open: Vec<(u32, u32)>, has_room: bool) -> Result<()> {
        if !has_room || open.len() < self.queued.len() {
            self.stirred = Instant::now();
        }
        let is_overlooked = self.stirred.elapsed() > OVERLOOKED;
        self.queued.retain(|&shard, &mut attempts| !is_overlooked && open.binary_search(&(shard, attempts)).is_ok());
        let store = self.cluster.store()?;
        if !std::mem::replace(&mut self.has_queued, true) || (is_overlooked && !open.is_empty()) {
            self.cluster.wait(store.streams.empty_queue(self.job))?;
        }
        for (shard, attempts) in open {
            if !self.queued.contains_key(&shard) {
                self.cluster.wait(store.streams.enqueue(self.job, self.number, shard))?;
                self.queued.insert(shard, attempts);
                self.stirred = Instant::now();
            }
        }
        Ok(())
    }

    /// The attempts that have sent anything, or may have.
    fn parts(&self, plan: &Plan) -> Vec<(u32, u64)> {
        let epoch = |shard: Shard<'_>| match shard {
            Shard::Ended(record) => {
                record.outcome.as_ref().filter(|(it, _)| it.read.tables > 0).map(|(_, epoch)| *epoch)
            }
            Shard::Held(record) | Shard::Open(Some(record)) => Some(record.epoch),
            Shard::Open(None) => None,
        };
        self.cluster.look(|view| {
            view.shards(self.job, self.number, plan)
                .filter_map(|(number, shard)| Some((number, epoch(shard)?)))
                .collect()
        })
    }

    /// Names the plan's parts as the `target`-th of the job's targets knows them.
    fn roll(&self, plan: &Plan, target: u32) -> Roll {
        let lane = |shard| Share::new(shard, plan.layout.shards).map(|share| Term::first_lane(share) + target);
        let parts: Vec<_> = plan.parts.iter().filter_map(|&(shard, epoch)| Some((lane(shard)?, epoch))).collect();
        Roll { round: format!("run {}", self.number), needed: parts.len() as u32, parts, ..Roll::default() }
    }

    fn gather(&mut self, record: &JobRecord, duty: &Duty, plan: &Plan) -> Result<()> {
        self.unpublished = None;
        let keep_waiting = |obstacle| {
            self.tell(obstacle);
            self.charge().map(drop).ok_or(Error::Interrupted)
        };
        let cluster = &self.cluster.name()?;
        let petitioner = Petitioner { harbour: self.harbour, cluster, job: self.job, keep_waiting: &keep_waiting };
        let mut sum = self.cluster.look(|view| view.sum(self.job, self.number, plan));
        let (mut marks, mut is_published) = (record.published.1.clone(), true);
        for (target, to) in (0..).zip(duty.job.to.iter()).filter(|_| !plan.parts.is_empty()) {
            let mark = marks.entry(to.to_string()).or_default();
            let roll = Roll { follows: if plan.builds_on_last { *mark } else { 0 }, ..self.roll(plan, target) };
            match petitioner.gather(to, self.number, roll)? {
                Ok((Gathered::Published { mark: new, .. }, trouble)) => {
                    (*mark, sum.error) = (new, sum.error.or(trouble))
                }
                Ok(_) => return Err(crate::petition::strange_answer(to)),
                Err(refusal) => (is_published, sum.error) = (false, Some(refusal)),
            }
        }
        self.advance(
            |phase| matches!(phase, Phase::Gathering(_)),
            &Phase::Done(sum),
            |record| {
                if is_published {
                    (record.layout, record.published) = (plan.layout.clone(), (self.number, marks.clone()));
                }
            },
        )
    }

    /// Has the targets drop the shards of a run that has failed or was stopped.
    fn clear_up(&mut self) {
        self.survey = None;
        let is_alive = |run: &ClusterRun| run.number == self.number && run.plan().is_some();
        let is_alive =
            self.cluster.look(|view| view.job(self.job).is_none_or(|record| record.runs.iter().any(is_alive)));
        let (Some((duty, plan)), Ok(cluster), false) = (&self.unpublished, self.cluster.name(), is_alive) else {
            return;
        };
        let until = Instant::now() + CLEAR_UP_TIME;
        let keep_waiting = |_| if Instant::now() < until { Ok(()) } else { Err(Error::Interrupted) };
        let petitioner =
            Petitioner { harbour: self.harbour, cluster: &cluster, job: self.job, keep_waiting: &keep_waiting };
        let plan = Plan { parts: self.parts(plan), ..plan.clone() };
        for (target, to) in (0..).zip(duty.job.to.iter()) {
            let roll = Roll { withdraws: true, ..self.roll(&plan, target) };
            let _ = petitioner.ask(to, &Petition::Gather { run: self.number, roll });
        }
    }
}
