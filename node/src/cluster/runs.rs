//! A job's queue of runs, which any worker may add to, stop or look at.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Cluster;
use super::records::{ClusterRun, Ended, JobRecord, Layout, Order, Phase};
use super::report::Report;
use super::view::{Shard, View, job_key};
use crate::config::Job;
use crate::report::{Run, State, Trigger};
use crate::schedule::Timing;
use crate::{Error, Result};

pub(super) const MAX_RUNS: usize = 64;
const MAX_ERROR: usize = 1000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Submission {
    Accepted(u64),
    /// Another worker has begun the run that was due.
    Needless,
    Refused(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// First in the queue, and waiting for its leader.
    Next,
    Queued,
    Sharing,
    Gathering,
    Done,
    Ended(State),
}

pub(crate) struct Standing {
    pub(crate) stage: Stage,
    pub(crate) is_led_here: bool,
    pub(crate) report: Report,
}

impl JobRecord {
    /// `is_refused` is the run that a target will take no more of. One that is asked for takes its place.
    pub(super) fn submit(
        &mut self,
        order: &Order,
        leader: &str,
        timing: &Timing,
        is_refused: Option<u64>,
    ) -> Submission {
        let known = self.runs.iter().map(|run| (&run.order.ticket, run.number));
        let mut known = known.chain(self.ended.iter().map(|run| (&run.ticket, run.number)));
        if let Some((_, number)) = known.find(|(ticket, _)| **ticket == order.ticket) {
            return Submission::Accepted(number);
        }
        let is_asked = matches!(order.trigger, Trigger::Request | Trigger::Monitor);
        let is_answered = order.trigger == Trigger::Schedule && self.answers(order.as_of, timing);
        if is_answered || (self.is_retired && !is_asked) {
            return Submission::Needless;
        }
        if self.runs.len() >= MAX_RUNS {
            return Submission::Refused(format!("{MAX_RUNS} runs are queued already; wait, or use `ferry cancel`"));
        }
        self.last_number += 1;
        let number = self.last_number;
        if let Some(refused) = is_refused.filter(|_| is_asked) {
            self.call_off(refused, State::Failed, Some("its target refused it, and a new run takes its place"));
        }
        if order.trigger == Trigger::Schedule {
            self.last_due = Some(order.as_of);
        }
        self.is_retired = false;
        let (leader, order) = (leader.to_owned(), order.clone());
        self.runs.push(ClusterRun { number, leader, order, phase: Phase::Queued, failed_on: Vec::new() });
        Submission::Accepted(number)
    }

    /// Whether a run has begun for the time `due`.
    pub(super) fn answers(&self, due: Timestamp, timing: &Timing) -> bool {
        self.last_due.is_some_and(|last| timing.covers(last, due))
    }

    /// The run, if `leader` leads it.
    pub(super) fn led(&mut self, number: u64, leader: &str) -> Option<&mut ClusterRun> {
        self.runs.iter_mut().find(|run| run.number == number && run.leader == leader)
    }

    /// Ends a run, unless a target may have published it. Returns whether it is over.
    pub(super) fn call_off(&mut self, number: u64, state: State, error: Option<&str>) -> bool {
        let is_beyond = |run: &ClusterRun| run.number == number && matches!(run.phase, Phase::Gathering(_));
        let may = !self.runs.iter().any(is_beyond);
        if may {
            self.end(number, state, Default::default(), error);
        }
        may
    }

    fn end(&mut self, number: u64, state: State, read: ferry_pipeline::Tally, error: Option<&str>) {
        for ClusterRun { leader, order, .. } in self.runs.extract_if(.., |run| run.number == number) {
            let error = error.map(|error| error[..error.floor_char_boundary(MAX_ERROR)].to_owned());
            self.ended.push(Ended { number, ticket: order.ticket, leader, state, read, error });
        }
        self.ended.drain(..self.ended.len().saturating_sub(MAX_RUNS));
    }
}

impl View {
    fn refused_run(&self, job: &str) -> Option<u64> {
        let run = self.current_run(job)?;
        let sum = self.sum(job, run.number, run.plan()?);
        (sum.refusal.is_some() && !sum.must_go_on).then_some(run.number)
    }

    /// Of a run that waits for its turn, or for the worker that follows the job's changes.
    fn queued_report(&self, job: &str, is_first: bool) -> Report {
        let (follower, mut report) = (self.shard(job, None, 0), Report::default());
        match self.report(job, 0, follower) {
            Some((theirs, worker)) => {
                report.add(
                    &Report { waiting: theirs.waiting.clone(), refusal: theirs.refusal.clone(), ..Report::default() },
                    worker,
                );
            }
            None if !is_first => report.waiting = Some("an earlier run of the cluster comes first".into()),
            None if self.willing(job, None).next().is_none() => {
                report.waiting = Some("no worker can take it; `ferry status` on each says why".into());
            }
            None => {}
        }
        report
    }
}

impl Cluster {
    pub(super) fn change_job<T>(&self, job: &str, change: impl FnMut(&mut JobRecord) -> T) -> Result<T> {
        self.change(&job_key(job), change)
    }

    pub(crate) fn submit(&self, name: &str, job: &Job, order: &Order) -> Result<Submission> {
        let is_refused = self.look(|view| view.refused_run(name));
        self.change_job(name, |record| record.submit(order, &self.me.node, &job.timing, is_refused))
    }

    /// Whether this node should begin the job's next scheduled run, when that is due.
    pub(crate) fn may_schedule(&self, job: &str) -> bool {
        self.is_in_touch()
            && self.look(|view| view.timekeeper(job) == Some(&self.me.node) && view.current_run(job).is_none())
    }

    pub(crate) fn has_answered(&self, job: &str, due: Timestamp, timing: &Timing) -> bool {
        self.look(|view| view.job(job).is_some_and(|record| record.answers(due, timing)))
    }

    pub(crate) fn is_retired(&self, job: &str) -> bool {
        self.look(|view| view.job(job).is_some_and(|record| record.is_retired))
    }

    pub(crate) fn led_here(&self, job: &str) -> Vec<(u64, Order)> {
        self.look(|view| {
            let runs = view.job(job).into_iter().flat_map(|record| &record.runs);
            runs.filter(|run| run.leader == self.me.node).map(|run| (run.number, run.order.clone())).collect()
        })
    }

    pub(crate) fn lead_all(&self, job: &str) -> Result<()> {
        self.take_over(job, |_, _| true)
    }

    /// Becomes the leader of the runs whose present leader is chosen.
    pub(super) fn take_over(&self, job: &str, is_chosen: impl Fn(&View, &str) -> bool) -> Result<()> {
        let chosen: Vec<_> = self.look(|view| {
            let leaders = view.job(job).into_iter().flat_map(|record| &record.runs).map(|run| &run.leader);
            leaders.filter(|leader| **leader != self.me.node && is_chosen(view, leader)).cloned().collect()
        });
        if chosen.is_empty() {
            return Ok(());
        }
        self.change_job(job, |record| {
            record
                .runs
                .iter_mut()
                .filter(|run| chosen.contains(&run.leader))
                .for_each(|run| run.leader = self.me.node.clone());
        })
    }

    pub(crate) fn standing(&self, job: &str, number: u64) -> Standing {
        self.look(|view| {
            let (runs, ended) = view.job(job).map_or((&[][..], &[][..]), |record| (&record.runs, &record.ended));
            if let Some(at) = runs.iter().position(|run| run.number == number) {
                let (stage, report) = match &runs[at].phase {
                    Phase::Queued => {
                        (if at == 0 { Stage::Next } else { Stage::Queued }, view.queued_report(job, at == 0))
                    }
                    Phase::Released => (Stage::Sharing, Report::default()),
                    Phase::Sharing(plan) => (Stage::Sharing, view.sum(job, number, plan)),
                    Phase::Gathering(plan) => (Stage::Gathering, view.sum(job, number, plan)),
                    Phase::Done(report) => (Stage::Done, report.clone()),
                };
                let is_led_here = runs[at].leader == self.me.node;
                let waiting =
                    report.waiting.clone().or_else(|| self.obstacles.lock().get(job).cloned().filter(|_| at == 0));
                return Standing { stage, is_led_here, report: Report { waiting, ..report } };
            }
            match ended.iter().find(|run| run.number == number).cloned() {
                Some(Ended { leader, state, read, error, .. }) => {
                    let report = Report { read, staged: read, error, ..Report::default() };
                    Standing { stage: Stage::Ended(state), is_led_here: leader == self.me.node, report }
                }
                None => {
                    let error =
                        "the cluster no longer knows how it ended; `ferry history` at its target shows what arrived";
                    Standing {
                        stage: Stage::Ended(State::Cancelled),
                        is_led_here: true,
                        report: Report::failure(error.into()),
                    }
                }
            }
        })
    }

    /// Lets the shards of a run that this node leads begin.
    pub(crate) fn release_run(&self, job: &str, number: u64) -> Result<()> {
        self.change_job(job, |record| {
            let run = record.led(number, &self.me.node).filter(|run| run.phase == Phase::Queued);
            run.into_iter().for_each(|run| run.phase = Phase::Released);
        })
    }

    /// Ends a run that this node leads, as `run` has ended here.
    pub(crate) fn end_run(&self, job: &str, number: u64, run: &Run) -> Result<()> {
        let is_over = self.change_job(job, |record| match record.led(number, &self.me.node).map(|run| &run.phase) {
            Some(Phase::Gathering(_)) => false,
            Some(_) => {
                record.end(number, run.state, run.read, run.error.as_deref());
                true
            }
            None => true,
        })?;
        if is_over {
            Ok(())
        } else {
            Err(Error::Failed("its target is publishing it, so it cannot be ended now".into()))
        }
    }

    /// Returns how many runs it has ended, and how many it could not.
    pub(crate) fn stop_runs(&self, job: &str, all: bool) -> Result<(usize, usize)> {
        // Chosen once, or a second try would stop the next run.
        let chosen: Vec<_> = self.change_job(job, |record| {
            record.runs.iter().take(if all { MAX_RUNS } else { 1 }).map(|run| run.number).collect()
        })?;
        let stop =
            |record: &mut JobRecord| chosen.iter().filter(|&&run| record.call_off(run, State::Cancelled, None)).count();
        self.change_job(job, stop).map(|stopped| (stopped, chosen.len() - stopped))
    }

    /// Ends all the job's runs, and forgets what it has sent. Returns once no worker follows its changes.
    pub(crate) fn retire(&self, job: &str) -> Result<()> {
        self.change_job(job, |record| {
            let numbers: Vec<_> = record.runs.iter().map(|run| run.number).collect();
            numbers.into_iter().for_each(|number| record.end(number, State::Cancelled, Default::default(), None));
            record.last_number += 1;
            (record.layout, record.is_retired) = (Layout { era: record.last_number, ..Layout::default() }, true);
            record.published = Default::default();
        })?;
        let until = Instant::now() + 2 * self.config.lease;
        while self.look(|view| matches!(view.shard(job, None, 0), Shard::Held(_))) && Instant::now() < until {
            std::thread::sleep(Duration::from_millis(50));
        }
        self.wait(self.store()?.streams.drop_blocks(job))
    }
}
