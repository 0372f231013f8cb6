//! Leaving a job's streams behind: when they cannot go on, or an operator says so.

use std::time::Duration;

use ferry_pipeline::rows::Input;
use ferry_transport::Breach;
use jiff::Timestamp;

use super::one_way::lost_on_the_way;
use super::place::{Place, Start};
use super::reading::Reading;
use super::{Courier, Errand, Stopped};
use crate::config::Job;
use crate::history::End;
use crate::report::{State, add_note, count};
use crate::{Error, Result};

/// The shortest life of a stream, so that no fault can make a job spin.
const SHORTEST_STREAM: Duration = Duration::from_secs(1);

impl Courier {
    /// Drops what is queued, and rewinds the job to what was last applied.
    pub(super) fn cancel(&mut self) -> Result<usize> {
        if let Some((cluster, _)) = self.cluster().filter(|_| self.term.is_none()) {
            return match self.stop_in_cluster(&cluster, true)? {
                Stopped { runs, spared: 0, .. } => Ok(runs),
                _ => Err(Error::Failed(
                    "its target is publishing a run, which cannot be dropped now; any others are".into(),
                )),
            };
        }
        // Posts stay until they are applied, so those that are spooled would be appended a second time.
        if self.appends && self.job.as_ref().is_some_and(|job| job.posts.is_some()) {
            return self.stop().map(|stopped| stopped.runs);
        }
        self.follow()?;
        self.harbour.history.drop_retries(&self.name)?;
        self.take_back(|_| true, State::Cancelled, None)
    }

    /// Ends the runs that match, and drops all that is spooled. Any other runs are read again.
    pub(super) fn take_back(
        &mut self,
        matches: impl Fn(&Errand) -> bool,
        state: State,
        error: Option<String>,
    ) -> Result<usize> {
        self.reading.iter_mut().for_each(Reading::drop_uncommitted);
        self.suspend()?;
        let dropped = self.end_runs(matches, state, error)?;
        let Some(situation) = self.passage.as_ref().map(|passage| passage.situation()) else { return Ok(dropped) };
        if Job::is_send(&self.name) {
            self.hang_up()?;
        } else if situation.applied.mark.messages != situation.spooled.mark.messages && situation.breach.is_none() {
            self.restart(Start::Resync)?;
        }
        self.look_in(Duration::ZERO);
        Ok(dropped)
    }

    /// Drops what is queued, takes the job's traces out of its source, and forgets what it has sent.
    pub(super) fn retire(&mut self) -> Result<Vec<String>> {
        let gone = || Error::Usage(format!("jobs/{}.toml must be there, to say which database to clear", self.name));
        let job = self.job.clone().ok_or_else(gone)?;
        self.reading.iter_mut().for_each(Reading::drop_uncommitted);
        self.suspend()?;
        if let Some((cluster, _)) = self.cluster() {
            self.leave_term()?;
            cluster.retire(&self.name)?;
        }
        self.end_runs(|_| true, State::Cancelled, None)?;
        self.harbour.history.drop_retries(&self.name)?;
        self.hang_up()?;
        self.forget_source()?;
        (self.look_at, self.board.lock().problem) = (None, None);

        self.write_retirement()?;
        tracing::info!("job {} is retired", self.name);
        match job.flow().map(|flow| &flow.input) {
            Some(Input::Tables(source)) => Ok(source.retire()?),
            _ => Ok(Vec::new()),
        }
    }

    pub(super) fn write_retirement(&self) -> Result<()> {
        let (ledger, marker) = (self.harbour.folder.ledger(&self.name), self.harbour.retirement(&self.name));
        std::fs::create_dir_all(ledger).and_then(|()| std::fs::write(&marker, "")).map_err(Error::io(&marker))
    }

    /// Clears up after a `ferry send`, once all that it spooled is delivered. Returns whether it has.
    pub(super) fn clear_up(&mut self) -> Result<bool> {
        if let Some(situation) = self.passage.as_ref().map(|passage| passage.situation()) {
            let is_on_its_way = situation.applied.mark != situation.spooled.mark && situation.breach.is_none();
            if is_on_its_way && !Place::of(&situation.spooled)?.is_mid_run {
                return Ok(false);
            }
        }
        self.hang_up()?;
        self.forget_source().map(|()| true)
    }

    /// The stream to `end` had seen `had` messages applied.
    pub(super) fn mend_breach(&mut self, end: &End, breach: &Breach, had: u64) -> Result<Option<Duration>> {
        let node = &end.to.node;
        let cause = match *breach {
            Breach::Diverged => {
                format!("{node} has more than this node remembers sending: this node was restored from a backup")
            }
            Breach::Closed => format!("{node} has a newer stream of this job: this node was restored from a backup"),
            Breach::Damaged(ref damage) => format!("its stream cannot go on: {damage}"),
            Breach::Gap { has } if has >= had => format!("{node} has lost what it had staged"),
            Breach::Gap { has } => {
                let (items, time) = self.harbour.history.delivered_from(end, has)?;
                let (lost, since) =
                    (count(items, "item"), time.map(|time| format!(" since {time:.0}")).unwrap_or_default());
                let cause = match self.passage.as_ref().is_some_and(|passage| passage.situation().is_presumed) {
                    true => format!("{}, and may lack the {lost} sent{since}", lost_on_the_way(node)),
                    false => {
                        format!("gap: {node} was restored from a backup, and may lack the {lost} delivered{since}")
                    }
                };
                return self.mend_gap(&cause, time);
            }
        };
        self.mend(&cause, Start::Resync, *breach == Breach::Closed)
    }

    /// The destination may lack what was delivered `since` then.
    pub(super) fn mend_gap(&mut self, cause: &str, since: Option<Timestamp>) -> Result<Option<Duration>> {
        let since = since.map(|since| format!(" --since {since:.0}")).unwrap_or_default();
        self.mend(&format!("{cause}; `ferry history --job {}{since}` lists them", self.name), Start::Reload, false)
    }

    fn mend(&mut self, cause: &str, start: Start, is_outbid: bool) -> Result<Option<Duration>> {
        self.reading = None;
        let Some(passage) = self.passage.as_ref().filter(|_| !Job::is_send(&self.name) || !self.errands.is_empty())
        else {
            return Ok(None);
        };

        // A job that sends only what is new would repeat its whole past, and that is for an operator to decide.
        let is_cumulative = self.job.as_ref().is_none_or(|job| !job.sends_everything());
        if start == Start::Reload && is_cumulative && !self.errands.iter().any(Errand::reloads_all) {
            let name = &self.name;
            let remedy = match &self.job {
                Some(job) if job.appends() => {
                    format!("put the target right by hand; `ferry retire {name}` then starts the job afresh")
                }
                Some(job) if job.archives() => format!(
                    "an archive cannot send deleted rows again, so recover them from a later backup of either end; \
                     `ferry retire {name}` then starts the job afresh"
                ),
                _ => format!("reload with `ferry run {name} --reload`"),
            };
            let error = format!("{cause}; {remedy}");
            self.complain(&error);
            self.look_at = None;
            return self.end_runs(|_| true, State::Failed, Some(error)).map(|_| None);
        }
        if let Some(left) = SHORTEST_STREAM.checked_sub(passage.began.elapsed()) {
            return Ok(Some(left));
        }

        if let (Start::Reload, true, Some(job)) = (start, self.errands.is_empty(), self.job.clone()) {
            self.own_run(&job)?;
        }
        if is_outbid {
            self.leap = self.leap.saturating_mul(1024);
        }
        let note = format!("{cause}; {}", if start == Start::Reload { "sending all again" } else { "resyncing" });
        tracing::warn!("job {}: {note}", self.name);
        self.errands.iter().for_each(|errand| errand.change(|run| _ = add_note(&mut run.notes, &note)));
        self.restart(start).map(|()| Some(Duration::ZERO))
    }

    /// Goes on from what was last applied, in new streams to the same targets.
    pub(super) fn restart(&mut self, start: Start) -> Result<()> {
        let Some(passage) = &self.passage else { return Ok(()) };
        if self.term.is_some() {
            return self.give_up_term(start);
        }
        self.reopen(&passage.targets(), &passage.sequel(start, self.appends)?)?;
        self.look_in(Duration::ZERO);
        Ok(())
    }
}
