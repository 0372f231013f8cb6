//! The courier of a job that a cluster runs. Each of its runs stands for one of the cluster's.
//!
//! The node that leads a run does its actions, keeps its time, tries it again and puts it on record. Any other only
//! looks on. A job that follows changes is read by this courier itself, for as long as it has the term.

use std::sync::Arc;
use std::time::Duration;

use super::act::Gate;
use super::term::Tenure;
use super::{Courier, Errand, Stopped, Task};
use crate::cluster::{Cluster, Order as RunOrder, Stage, Submission};
use crate::config::Job;
use crate::history::{Occasion, Request};
use crate::report::{Run, State, Trigger};
use crate::{Error, Result};

const WHILE_BUSY: Duration = Duration::from_millis(50);
const WHILE_IDLE: Duration = Duration::from_millis(250);

impl Courier {
    /// The cluster that sees to this job, unless the courier has only one of its shards.
    pub(super) fn cluster(&self) -> Option<(Arc<Cluster>, Arc<Job>)> {
        self.harbour.cluster.clone().zip(self.job.clone().filter(|job| job.is_led() && !self.is_attempt))
    }

    /// Brings its runs into step with the cluster's. Returns how soon to call it again.
    pub(super) fn liaise(&mut self) -> Result<Option<Duration>> {
        let cluster = self.cluster();
        let may_serve = self.is_attempt || cluster.as_ref().is_some_and(|(_, job)| job.is_continuous());
        if self.term.as_ref().is_some_and(|term| !may_serve || term.tenure() == Tenure::Lost) {
            self.leave_term()?;
        }
        let Some((cluster, job)) = cluster else { return Ok(None) };
        if self.term.is_none() && self.passage.is_some() && !self.leave_own_streams(&job)? {
            return Ok(Some(WHILE_IDLE));
        }
        if cluster.is_in_touch() {
            self.mark_retirement(cluster.is_retired(&self.name))?;
            if job.is_continuous() && self.term.is_none() && self.board.lock().hold().is_none() {
                self.term = cluster.claim_changes(&self.harbour, &self.name, &job)?;
                self.errands.make_contiguous().sort_by_key(|errand| errand.id);
            }
            self.adopt(&cluster, &job)?;
            if self.term.is_some() {
                self.heed_stops(&cluster)?;
            } else {
                self.board.lock().problem = None;
                self.submit(&cluster, &job)?;
                self.errands.make_contiguous().sort_by_key(|errand| errand.view().cluster_run);
                self.errands
                    .iter()
                    .map(Errand::view)
                    .collect::<Vec<_>>()
                    .iter()
                    .try_for_each(|run| self.trail(&cluster, run))?;
            }
        }
        Ok(Some(if self.errands.is_empty() { WHILE_IDLE } else { WHILE_BUSY }))
    }

    /// Ends the runs of its term that another worker has stopped.
    fn heed_stops(&mut self, cluster: &Cluster) -> Result<()> {
        let is_stopped = |number| cluster.standing(&self.name, number).stage == Stage::Ended(State::Cancelled);
        let stopped = self.errands.iter().filter(|errand| errand.view().cluster_run.is_some_and(is_stopped));
        let stopped: Vec<_> = stopped.map(|errand| errand.id).collect();
        if stopped.is_empty() { Ok(()) } else { self.abort(&stopped, State::Cancelled, None).map(drop) }
    }

    /// For a job that ran on this node alone. Returns whether the cluster may start it afresh.
    fn leave_own_streams(&mut self, job: &Job) -> Result<bool> {
        self.suspend()?;
        if (job.appends_what_is_new() || job.profile().mode.follows_changes()) && self.has_delivered()? {
            let error = format!(
                "the cluster cannot go on from where this node alone left the job; remove `cluster = true`, run \
                 `ferry retire {}`, and put it back to start afresh",
                self.name
            );
            self.complain(&error);
            return self.end_runs(|_| true, State::Failed, Some(error)).map(|_| false);
        }
        self.leave_term().map(|()| true)
    }

    fn mark_retirement(&self, is_retired: bool) -> Result<()> {
        let marker = self.harbour.retirement(&self.name);
        match (is_retired, marker.exists()) {
            (true, false) => self.write_retirement(),
            (false, true) => std::fs::remove_file(&marker).map_err(Error::io(&marker)),
            _ => Ok(()),
        }
    }

    /// Takes up the runs that this node has come to lead.
    fn adopt(&mut self, cluster: &Cluster, job: &Job) -> Result<()> {
        if self.term.is_some() {
            cluster.lead_all(&self.name)?;
        }
        for (number, order) in cluster.led_here(&self.name) {
            let stands_for_it = |run: Run| run.cluster_run == Some(number) || self.ticket_of(&run) == order.ticket;
            if self.errands.iter().map(Errand::view).any(stands_for_it) {
                continue;
            }
            let RunOrder { options, trigger, as_of, attempt, .. } = order;
            let request = Request::Job { name: self.name.clone(), options: options.clone() };
            let occasion =
                Occasion { trigger, due: Some(as_of), attempt, cluster_run: Some(number), ..Occasion::default() };
            let mut board = self.board.lock();
            let run = self.harbour.history.accept(&request, &job.to, occasion)?;
            board.add(Errand::new(run, Task::Send(options)).asked(false));
            self.errands.extend(board.accepted.drain(..));
        }
        Ok(())
    }

    /// Tells one run of one node from any other, so that a crash cannot have it submitted twice.
    fn ticket_of(&self, run: &Run) -> String {
        format!("{}/{}/{}", self.harbour.me, run.id, run.accepted)
    }

    fn submit(&mut self, cluster: &Cluster, job: &Job) -> Result<()> {
        while let Some(at) = self.errands.iter().position(|errand| errand.view().cluster_run.is_none()) {
            let (run, options) = (self.errands[at].view(), self.errands[at].options().cloned().unwrap_or_default());
            let Run { id, trigger, attempt, .. } = run;
            let order = RunOrder { ticket: self.ticket_of(&run), options, trigger, as_of: run.as_of(), attempt };
            let submission = match trigger {
                Trigger::Watch => Submission::Needless,
                _ => cluster.submit(&self.name, job, &order)?,
            };
            match submission {
                Submission::Accepted(number) => {
                    self.errands[at].change(|run| run.cluster_run = Some(number));
                    self.harbour.history.save(&self.errands[at].view())?;
                }
                Submission::Needless => {
                    self.errands[at].is_onlooker = true;
                    self.end_runs(|errand| errand.id == id, State::Cancelled, None)?;
                }
                Submission::Refused(error) => {
                    _ = self.end_runs(|errand| errand.id == id, State::Failed, Some(error))?
                }
            }
        }
        Ok(())
    }

    /// Shows how the cluster's run stands, and ends this one with it.
    fn trail(&mut self, cluster: &Cluster, run: &Run) -> Result<()> {
        let Some((number, errand)) = run.cluster_run.zip(self.errand_mut(run.id)) else { return Ok(()) };
        let standing = cluster.standing(&run.job, number);
        errand.is_onlooker = !standing.is_led_here;
        if errand.is_onlooker || standing.stage == Stage::Gathering {
            errand.clock.reset();
        }
        if errand.is_delivered && !errand.is_onlooker {
            return Ok(());
        }
        if standing.stage > Stage::Queued && !errand.has_begun() {
            errand.begin();
        }
        errand.change(|run| run.take_progress(&standing.report));
        let state = match standing.stage {
            Stage::Done if standing.is_led_here => {
                if standing.report.error.is_some() {
                    State::Failed
                } else {
                    State::Applied
                }
            }
            Stage::Ended(state) => state,
            _ => return Ok(()),
        };
        errand.may_retry = standing.stage == Stage::Done && state == State::Failed;
        self.end_runs(|errand| errand.id == run.id, state, standing.report.error).map(drop)
    }

    /// In place of reading: does the actions of the oldest run, and lets its shards begin in between.
    pub(super) fn lead(&mut self, cluster: &Cluster, job: &Job) -> Result<Option<Duration>> {
        let Some(errand) = self.errands.front().filter(|_| !job.is_continuous()) else { return Ok(None) };
        let Some(number) = errand.view().cluster_run else { return Ok(None) };
        let standing = cluster.standing(&self.name, number);
        if !standing.is_led_here || !(errand.is_delivered || standing.stage == Stage::Next) {
            return Ok(None);
        }
        match self.act()? {
            Gate::Shut(again) => Ok(again),
            Gate::Open => cluster.release_run(&self.name, number).map(|()| None),
        }
    }

    /// Takes a run that ends here out of the cluster's queue.
    pub(super) fn tell_cluster(&self, errand: &Errand, run: &Run) -> Result<()> {
        match (&self.harbour.cluster, run.cluster_run.filter(|_| !errand.is_onlooker || self.term.is_some())) {
            (Some(cluster), Some(number)) => cluster.end_run(&self.name, number, run),
            _ => Ok(()),
        }
    }

    /// Ends the cluster's current run, or with `all` every one, whichever node leads it.
    pub(super) fn stop_in_cluster(&mut self, cluster: &Cluster, all: bool) -> Result<Stopped> {
        let (runs, spared) = cluster.stop_runs(&self.name, all)?;
        let retries = self.harbour.history.drop_retries(&self.name)?;
        self.liaise().map(|_| Stopped { runs, spared, retries })
    }
}
