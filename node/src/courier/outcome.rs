//! Ending runs: whether each is tried again, and whether it is worth a record.

use std::time::{Duration, Instant};

use ferry_pipeline::Tally;
use jiff::Timestamp;

use super::passage::Passage;
use super::{Courier, Errand};
use crate::Result;
use crate::config::Job;
use crate::history::{Retry, Sequel};
use crate::report::{Run, State, Trigger, describe};

/// Just under an hour, so that an hourly job has every run on record.
const REPEAT_AFTER: Duration = Duration::from_mins(55);

/// The last run to have been put on record.
pub(super) struct Recorded {
    at: Instant,
    state: State,
    error: Option<String>,
}

impl Courier {
    /// Durably ends the runs that match, and returns how many there were.
    pub(super) fn end_runs(
        &mut self,
        matches: impl Fn(&Errand) -> bool,
        state: State,
        error: Option<String>,
    ) -> Result<usize> {
        let mut ended = 0;
        let is_ready = |courier: &Self, errand: &Errand| state != State::Applied || !courier.owes_actions(errand);
        if state == State::Applied {
            self.errands.iter_mut().filter(|errand| matches(errand)).for_each(|errand| errand.is_delivered = true);
        }
        while let Some(at) = self.errands.iter().position(|errand| matches(errand) && is_ready(self, errand)) {
            let errand = &self.errands[at];
            match (state.is_success(), errand.is_routine) {
                (true, true) => self.untold = errand.view().error.or(self.untold.take()),
                (true, false) => {
                    errand.change(|run| run.error = self.untold.take().into_iter().chain(run.error.take()).next_back())
                }
                _ => {}
            }
            let mut run = errand.outcome(state, error.clone());
            if errand.is_shard && !errand.is_onlooker {
                self.conclude_term(&mut run)?;
            }
            let errand = &self.errands[at];
            self.tell_cluster(errand, &run)?;
            let is_anothers =
                errand.is_shard || (errand.is_onlooker && (self.term.is_none() || run.cluster_run.is_none()));
            let retry = if is_anothers { None } else { self.retry(errand, &mut run) };
            let can_lead = errand.options().is_some() && !Job::is_send(&self.name) && !is_anothers;
            // The first success after a failure, or after a restart, is news however routine: it ends any alert.
            let is_recovery = self.recorded.as_ref().is_none_or(|last| last.state == State::Failed);
            let is_forgotten = is_anothers
                || (errand.is_routine && run.state.is_success() && !is_recovery)
                || self.says_nothing_new(&run);
            if !run.accounts.is_empty() {
                let mut ends = self.passage.iter().flat_map(Passage::ends);
                ends.try_for_each(|end| self.harbour.history.fold(end, run.id))?;
            }
            self.harbour.history.end(&run, &Sequel { is_forgotten, can_lead, retry })?;
            if is_forgotten {
                self.board.lock().forgotten +=
                    if run.cluster_run.is_some() && is_anothers { Tally::default() } else { run.staged };
            } else {
                log(&run);
                self.recorded = Some(Recorded { at: Instant::now(), state: run.state, error: run.error.clone() });
            }
            errand.change(|view| *view = run);
            self.errands.remove(at);
            self.harbour.run_ended.notify_one();
            ended += 1;
        }
        Ok(ended)
    }

    /// Whether the run that was last put on record failed, a short while ago.
    pub(super) fn has_just_failed(&self) -> bool {
        self.recorded.as_ref().is_some_and(|last| last.state == State::Failed && last.at.elapsed() < REPEAT_AFTER)
    }

    fn says_nothing_new(&self, run: &Run) -> bool {
        let is_like = |last: &Recorded| (last.state, &last.error) == (run.state, &run.error);
        let is_repeat = self.recorded.as_ref().is_some_and(|last| is_like(last) && last.at.elapsed() < REPEAT_AFTER);
        let is_idle = run.read == Tally::default() && run.deleted().unwrap_or_default() == 0;
        is_repeat && run.trigger.is_scheduled() && is_idle && run.retry_at.is_none()
    }

    fn retry(&self, errand: &Errand, run: &mut Run) -> Option<Retry> {
        // A job that looks for its work will look again anyway, though not for what it has delivered.
        let job =
            self.job.as_ref().filter(|_| errand.may_retry && (run.trigger != Trigger::Watch || errand.is_delivered))?;
        let (options, delay) =
            (errand.options()?, job.timing.back_off(run.attempt).filter(|_| run.state == State::Failed)?);
        if job.appends() && !job.appends_what_is_new() && run.read.tables > 0 {
            run.notes
                .push("it is not tried again, since the tables that it has finished would be appended twice".into());
            return None;
        }
        let failed = run.ended.unwrap_or_else(Timestamp::now);
        let at = failed.checked_add(delay).ok()?;
        run.retry_at = Some(job.timing.admit(at));
        Some(Retry { run: run.id, failed, at, due: run.as_of(), attempt: run.attempt + 1, options: options.clone() })
    }
}

fn log(run: &Run) {
    let Run { job, id, to, state, .. } = run;
    if run.trigger.is_scheduled() {
        run.notes.iter().for_each(|note| tracing::info!("job {job}: {note}"));
    }
    let retry = run.retry_at.map(|at| format!(" (it is tried again at {at:.0})")).unwrap_or_default();
    match &run.error {
        Some(error) => tracing::warn!("job {job}: run {id} {state}: {error}{retry}"),
        None if *state == State::Applied && to.is_empty() => tracing::info!("job {job}: run {id} is done"),
        None if *state == State::Applied => {
            let deleted = run.deleted().map(|rows| format!(", {rows} deleted at the source")).unwrap_or_default();
            tracing::info!("job {job}: run {id} applied at {to}: {}{deleted}", describe(run.read))
        }
        None if *state == State::Sent => tracing::info!("job {job}: run {id} {state}, to {to}: {}", describe(run.read)),
        None => tracing::info!("job {job}: run {id} {state}"),
    }
}
