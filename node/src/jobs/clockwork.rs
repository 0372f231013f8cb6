//! Gives the agendas the time, stores what they decide, and begins the runs that are due.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferry_pipeline::Tally;
use ferry_protocol::monitor::Missed;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::task::block_in_place;

use super::{Entry, Jobs};
use crate::Result;
use crate::config::{Job, Options};
use crate::courier::{Errand, Task};
use crate::history::{Occasion, Request, Retry};
use crate::report::Trigger;
use crate::schedule::{Agenda, LATE, Miss, Moment, Standing, Timing, Why};

/// The wall clock may jump and windows close, so the scheduler never sleeps for long.
const LONGEST_SLEEP: Duration = Duration::from_millis(500);
const SHORTEST_SLEEP: Duration = Duration::from_millis(50);

/// How far a job's runs had come when they were last seen to move.
pub(super) struct Movement {
    runs: Vec<(u64, Tally, Tally)>,
    seen: Instant,
}

/// Never returns.
pub(crate) async fn keep_time(jobs: &Mutex<Jobs>) {
    let harbour = block_in_place(|| Arc::clone(&jobs.lock().harbour));
    loop {
        let wake_at = tokio::time::Instant::now() + block_in_place(|| jobs.lock().tick(true));
        tokio::time::sleep(SHORTEST_SLEEP).await;
        let _ = tokio::time::timeout_at(wake_at, harbour.run_ended.notified()).await;
    }
}

impl Jobs {
    /// After an edit. Nothing begins yet, since the command that took the edit in may be a pause.
    pub(super) fn revise_plans(&mut self) -> Result<()> {
        let job = |name: &String| self.entries.get(name).and_then(|entry| entry.job.as_ref());
        let has_file = |name: &String| job(name).is_some() || self.errors.contains_key(name);
        for name in self.agendas.keys().filter(|name| !has_file(name)).cloned().collect::<Vec<_>>() {
            self.harbour.history.forget_plans(&name)?;
            self.agendas.remove(&name);
        }
        for name in self.entries.keys().filter(|name| job(name).is_some_and(|job| job.timing.retries == 0)) {
            self.harbour.history.drop_retries(name)?;
        }
        self.tick(false);
        Ok(())
    }

    /// The latest success of each job that `job` runs after.
    pub(super) fn successes(&self, job: &Job) -> Result<BTreeMap<String, u64>> {
        job.timing.upstream().iter().map(|name| Ok((name.clone(), self.harbour.history.last_success(name)?))).collect()
    }

    pub(super) fn retries(&self, name: &str, job: &Job) -> Result<Vec<Retry>> {
        if job.timing.retries == 0 { Ok(Vec::new()) } else { self.harbour.history.retries(name) }
    }

    /// Returns how soon to call it again.
    fn tick(&mut self, may_begin: bool) -> Duration {
        let (now, mut trouble) = (Timestamp::now(), None);
        self.follow_cluster();
        self.apply_holds(now);
        let names = self.entries.keys().filter(|name| !Job::is_send(name)).chain(self.errors.keys());
        for name in names.cloned().collect::<Vec<_>>() {
            let outcome = match self.entries.get(&name).and_then(|entry| entry.job.clone()) {
                Some(job) => self.see_to(&name, &job, now, may_begin),
                None => self.see_to_broken(&name, now),
            };
            trouble = trouble.or(outcome.err().map(|error| format!("job {name} cannot be scheduled: {error}")));
        }
        if let Some(new) = trouble.as_ref().filter(|_| trouble != self.trouble) {
            tracing::error!("{new}");
        }
        (self.trouble, self.was_down) = (trouble, false);

        let dues = self.agendas.values().filter_map(Agenda::next_due).filter(|&due| due > now);
        dues.map(|due| due.duration_since(now).unsigned_abs()).fold(LONGEST_SLEEP, Duration::min)
    }

    fn see_to(&mut self, name: &str, job: &Job, now: Timestamp, may_begin: bool) -> Result<()> {
        let timing = &job.timing;
        // In this order, a run that has just failed is seen either as under way or by its retry.
        let activity = self.entries.get_mut(name).and_then(Entry::activity);
        let (retries, successes) = (self.retries(name, job)?, self.successes(job)?);
        let failure = |name: &String| Ok((name.clone(), self.harbour.history.last_failure(name)?));
        let failures = timing.guarded().iter().map(failure).collect::<Result<_>>()?;
        let is_paused = self.is_paused(name) || (timing.rule.is_some() && self.harbour.retirement(name).exists());
        // Only the node that has led a run knows that the jobs after it are due.
        let cluster = self.cluster_of(job).filter(|_| timing.leaders().next().is_none()).cloned();
        let standing = match activity {
            _ if is_paused => Standing::Paused,
            Some(standing) => standing,
            None if cluster.as_ref().is_some_and(|cluster| !cluster.may_schedule(name)) => Standing::Busy,
            None if retries.is_empty() => Standing::Free,
            None => Standing::Busy,
        };
        let moment = Moment { now, was_down: self.was_down, standing, successes: &successes, failures: &failures };

        let mut agenda = self.agendas.get(name).cloned().unwrap_or_default();
        let mut miss = agenda.advance(timing, &moment);
        if let Some(cluster) = &cluster {
            agenda.settle(|due| cluster.has_answered(name, due, timing));
            // While this node was down, another may have kept the time.
            miss.take_if(|miss| matches!(miss.why, Why::Down { .. }) || cluster.has_answered(name, miss.due, timing));
        }
        if miss.is_some() {
            self.store(name, agenda.clone(), miss, timing)?;
        }
        if may_begin && let Some(due) = agenda.take_due(timing, &moment) {
            let trigger = if timing.leaders().next().is_none() { Trigger::Schedule } else { Trigger::After };
            let occasion = Occasion { trigger, due: Some(due), agenda: Some(&agenda), ..Occasion::default() };
            self.begin(name, Options::default(), occasion)?;
            self.agendas.insert(name.to_owned(), agenda);
            return Ok(());
        }
        self.store(name, agenda, None, timing)?;

        let may_retry = may_begin && !is_paused && activity.is_none() && timing.is_open(now);
        match retries.into_iter().find(|retry| may_retry && retry.is_due(now)) {
            // The job has been edited since.
            Some(retry) if job.check_options(&retry.options).is_err() => {
                self.harbour.history.drop_retries(name).map(drop)
            }
            Some(Retry { run, due, attempt, options, .. }) => {
                let occasion = Occasion {
                    trigger: Trigger::Retry,
                    due: Some(due),
                    attempt,
                    settles: &[run],
                    ..Occasion::default()
                };
                self.begin(name, options, occasion)
            }
            None => Ok(()),
        }
    }

    /// A job whose file was already broken when the node started has only its agenda to go by.
    fn see_to_broken(&mut self, name: &str, now: Timestamp) -> Result<()> {
        let Some(mut agenda) = self.agendas.get(name).filter(|_| !self.is_paused(name)).cloned() else { return Ok(()) };
        let (miss, zone) = (agenda.advance_broken(now), self.harbour.setup.borrow().network.time_zone.clone());
        self.store(name, agenda, miss, &Timing { zone, ..Timing::default() })
    }

    fn begin(&self, name: &str, options: Options, occasion: Occasion<'_>) -> Result<()> {
        let request = Request::Job { name: name.to_owned(), options: options.clone() };
        self.queue(name, &request, occasion, |run| Errand::new(run, Task::Send(options))).map(drop)
    }

    fn store(&mut self, name: &str, agenda: Agenda, miss: Option<Miss>, timing: &Timing) -> Result<()> {
        if *self.agendas.get(name).unwrap_or(&Agenda::default()) == agenda {
            return Ok(());
        }
        let missed =
            miss.map(|miss| Missed { job: name.to_owned(), due: miss.due, problem: miss.problem(name, timing) });
        self.harbour.history.plan(name, &agenda, missed.as_ref())?;
        if let Some(Missed { problem, .. }) = missed {
            tracing::warn!("job {name}: {}; {}", problem.cause, problem.remedy);
        }
        self.agendas.insert(name.to_owned(), agenda);
        Ok(())
    }
}

impl Entry {
    /// `None` if all the job's runs have ended.
    fn activity(&mut self) -> Option<Standing> {
        let (mut runs, mut is_held) = (Vec::new(), false);
        for run in self.courier.board.lock().runs.iter().map(|run| run.borrow()).filter(|run| !run.state.is_over()) {
            is_held |= run.is_held && runs.is_empty();
            runs.push((run.id, run.read, run.staged));
        }
        self.movement.take_if(|movement| is_held || movement.runs != runs);
        if runs.is_empty() {
            return None;
        }
        let still = self.movement.get_or_insert_with(|| Movement { runs, seen: Instant::now() }).seen.elapsed();
        Some(if still >= LATE.unsigned_abs() { Standing::Stuck } else { Standing::Busy })
    }
}
