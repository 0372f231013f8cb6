//! What keeps a run from reading on: holds, `max_runs`, `timeout` and `ferry stop`.

use std::time::{Duration, Instant};

use ferry_pipeline::{Error, ErrorKind, Pass, Source};

use super::place::Place;
use super::reading::Reading;
use super::stopwatch::book;
use super::{Courier, Errand, Hold, Stopped, Task};
use crate::Result;
use crate::config::{Job, Options};
use crate::report::State;

impl Courier {
    /// Does `work` with `source`, unless an urgent order or a timeout comes first. With `heeds_holds`, so may a hold.
    pub(super) fn attend<T: Send + 'static>(
        &mut self,
        source: Box<dyn Source>,
        heeds_holds: bool,
        work: impl FnOnce(&mut dyn Source) -> T + Send + 'static,
    ) -> ferry_pipeline::Result<Option<(Box<dyn Source>, T)>> {
        self.attend_at_least(Duration::ZERO, source, heeds_holds, work)
    }

    /// As [`attend`](Self::attend), but nothing cuts `work` off before `grace` has gone by.
    pub(super) fn attend_at_least<T: Send + 'static>(
        &mut self,
        grace: Duration,
        source: Box<dyn Source>,
        heeds_holds: bool,
        work: impl FnOnce(&mut dyn Source) -> T + Send + 'static,
    ) -> ferry_pipeline::Result<Option<(Box<dyn Source>, T)>> {
        let deadline = self.time_left().or(self.timeout()).map(|left| Instant::now() + left);
        let (began, timeout) = (Instant::now(), self.timeout());
        self.porter.call(source, work, || {
            // If this fails, the next step says so.
            let _ = timeout.map(|timeout| book(&self.errands, timeout, &self.harbour.history));
            let board = self.board.lock();
            let is_called_off = board.urgent > 0 || (heeds_holds && board.hold().is_some());
            began.elapsed() >= grace && (is_called_off || deadline.is_some_and(|at| at <= Instant::now()))
        })
    }

    /// Spools what was read, and lets go of the source with its snapshot and locks. The run goes on as after a restart.
    pub(super) fn suspend(&mut self) -> Result<()> {
        let Some(mut reading) = self.reading.take() else {
            self.source = None;
            return Ok(());
        };
        let source = reading.mender.take().or(self.source.take().map(|(_, source)| source));
        source.map(|source| self.porter.dismiss(source)).transpose()?;
        self.set_aside(reading)
    }

    /// For a pass that will be started again.
    pub(super) fn set_aside(&mut self, mut reading: Reading) -> Result<()> {
        self.look_in(Duration::ZERO);
        reading.sum_up();
        self.commit(&mut reading)?;
        self.errand(reading.place.run).map_or(Ok(()), |errand| self.harbour.history.save(&errand.view()))
    }

    /// Whether `reading` may go on now. If not, it has a place in the line.
    pub(super) fn has_turn(&mut self, reading: &Reading) -> bool {
        // Changes come in small runs without end, which should neither use up a turn nor wait hours for one.
        // A worker's `slots` limit its shards.
        if reading.follows_changes || self.is_attempt {
            return true;
        }
        let limit = self.harbour.setup.borrow().max_runs;
        let is_up = self.ticket.get_or_insert_with(|| self.harbour.turns.join()).is_up(limit);
        self.awaits_turn = (!is_up).then_some(limit);
        is_up
    }

    /// Shows which runs stand still on purpose. The clocks of the others run towards their timeout.
    pub(super) fn show_holds(&mut self, hold: Option<Hold>) {
        let turn = self.awaits_turn.map(|limit| format!("other jobs come first, since max_runs is {limit}"));
        let (appends, mut is_behind) = (self.appends, false);
        for errand in &mut self.errands {
            let is_unread = errand.state() < State::Spooled;
            let why = hold.map(|hold| hold.to_string()).or_else(|| turn.clone().filter(|_| is_unread));
            let is_held = why.is_some() || (is_behind && is_unread);
            errand.change(|run| {
                if std::mem::replace(&mut run.is_held, is_held) || why.is_some() {
                    run.waiting = why;
                }
            });
            errand.clock.set_running(!is_held && errand.has_begun() && (is_unread || !appends));
            is_behind |= is_unread;
        }
    }

    /// Until the first run is out of time.
    pub(super) fn time_left(&self) -> Option<Duration> {
        let spent = self.errands.iter().filter_map(|errand| errand.clock.if_running()).max()?;
        Some(self.timeout()?.saturating_sub(spent))
    }

    pub(super) fn enforce_timeout(&mut self) -> Result<()> {
        let Some(timeout) = self.timeout() else { return Ok(()) };
        let is_late = |errand: &&mut Errand| errand.clock.if_running().is_some_and(|spent| spent >= timeout);
        let Some(errand) = self.errands.iter_mut().find(is_late) else {
            return book(&self.errands, timeout, &self.harbour.history);
        };
        errand.may_retry = true;
        let (id, run) = (errand.id, errand.view());
        let obstacle = run.to.iter().find_map(|to| self.harbour.transport.obstacle(&to.node));
        let why = obstacle.or(run.refusal).or(run.waiting).map(|why| format!(" ({why})")).unwrap_or_default();
        let error = format!(
            "the run took longer than its timeout of {}{why}; see what slowed it, or raise `timeout`",
            humantime::format_duration(timeout)
        );
        self.abort(&[id], State::Failed, Some(error)).map(drop)
    }

    /// Ends the runs that are under way, or else the first that is queued.
    pub(super) fn stop(&mut self) -> Result<Stopped> {
        if let Some((cluster, _)) = self.cluster().filter(|_| self.term.is_none()) {
            return self.stop_in_cluster(&cluster, false);
        }
        self.follow()?;
        let appends = self.appends;
        let current = self.errands.iter().enumerate().filter(|(at, errand)| *at == 0 || errand.has_begun());
        let (spared, stopped): (Vec<_>, Vec<_>) = current
            .map(|(_, errand)| errand)
            .partition(|errand| appends && errand.state() == State::Spooled && !errand.is_delivered);
        let (spared, stopped) = (spared.len(), stopped.iter().map(|errand| errand.id).collect::<Vec<_>>());
        let runs = if stopped.is_empty() { 0 } else { self.abort(&stopped, State::Cancelled, None)? };
        Ok(Stopped { runs, spared, retries: self.harbour.history.drop_retries(&self.name)? })
    }

    /// Stops all runs, unless the job has a version that the exports allow, under which they go on.
    pub(super) fn revoke(&mut self) -> Result<()> {
        if self.job.is_some() {
            return self.suspend();
        }
        self.follow()?;
        let is_spared = |errand: &Errand| self.appends && errand.state() == State::Spooled;
        let runs: Vec<_> = self.errands.iter().filter(|errand| !is_spared(errand)).map(|errand| errand.id).collect();
        let error = format!(
            "{} no longer exports what the job sends; see to [[exports]] in its node.toml, and run the job again",
            self.harbour.me
        );
        self.abort(&runs, State::Failed, Some(error)).map(drop)
    }

    /// A link can lead out of an exported folder without any edit, so each call to the source looks again.
    pub(super) fn check_paths(&self, job: &Job) -> ferry_pipeline::Result<()> {
        if !job.is_deployed || self.harbour.setup.borrow().oversight.exports.allow_paths(job) {
            return Ok(());
        }
        let cause = format!("{} no longer exports the place that the job's path leads to", self.harbour.me);
        Err(Error::new(ErrorKind::Config, cause, "look for a link in that path, and see to [[exports]] in node.toml"))
    }

    pub(super) fn abort(&mut self, runs: &[u64], state: State, error: Option<String>) -> Result<usize> {
        let is_chosen = |errand: &Errand| runs.contains(&errand.id);
        if !self.appends {
            return self.take_back(is_chosen, state, error);
        }
        // Nobody knows how much of what is spooled has been appended already. So it is delivered, and only the table
        // that is unfinished is dropped.
        self.suspend()?;
        let job = self.job.clone().or_else(|| self.board.lock().read_as.clone());
        if let (Some(passage), Some(job)) = (&mut self.passage, job) {
            let place = Place::of(&passage.situation().spooled)?;
            if place.is_mid_run && runs.contains(&place.run) {
                let task = Task::Send(Options::default());
                let mut reading = Reading::new(job, task, passage.writers(), place, Pass::Resume);
                self.seal(&mut reading)?;
            }
        }
        self.end_runs(is_chosen, state, error)
    }

    pub(super) fn timeout(&self) -> Option<Duration> {
        self.job.as_ref()?.timing.timeout
    }
}
