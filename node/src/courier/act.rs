//! A job's actions: those before a run's first read, and those after it is applied.
//!
//! A job with actions has one run under way at a time, so that no action meets another run's rows.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::Duration;

use super::place::Place;
use super::{Courier, Errand};
use crate::Result;
use crate::actions::{self, Action, Scene};
use crate::config::{Job, Origin};
use crate::report::{ActionsDone, Run, State};

/// An action on a thread of its own. Dropping this calls it off.
pub(super) struct Performance {
    /// Its place in the job's file, in words.
    name: String,
    mark: String,
    outcome: Receiver<std::result::Result<(), String>>,
    is_called_off: Arc<AtomicBool>,
}

#[derive(Clone, Copy)]
enum Side {
    Before,
    After,
}

/// Whether the courier may go on to read.
pub(super) enum Gate {
    Open,
    /// With how soon to ask again, if no news comes.
    Shut(Option<Duration>),
}

impl Side {
    fn of(self, done: &mut ActionsDone) -> &mut Vec<String> {
        match self {
            Self::Before => &mut done.before,
            Self::After => &mut done.after,
        }
    }
}

impl Performance {
    /// It wakes the calling thread when it has ended.
    fn start(name: String, action: Action, scene: Scene) -> Result<Self> {
        let mark = action.mark();
        let ((tell, outcome), is_called_off) = (mpsc::channel(), Arc::<AtomicBool>::default());
        let (courier, flag) = (std::thread::current(), Arc::clone(&is_called_off));
        crate::thread::spawn("action", move || {
            let _ = tell.send(action.perform(&scene, &|| flag.load(Ordering::Relaxed)));
            courier.unpark();
        })?;
        Ok(Self { name, mark, outcome, is_called_off })
    }

    fn poll(&self) -> Option<std::result::Result<(), String>> {
        match self.outcome.try_recv() {
            Ok(outcome) => Some(outcome),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Disconnected) => Some(Err("it hit a bug in Ferry; report it with the node's log".into())),
        }
    }
}

impl Drop for Performance {
    fn drop(&mut self) {
        self.is_called_off.store(true, Ordering::Relaxed);
    }
}

impl Courier {
    /// Sees to the actions of the oldest run. Call it before beginning to read a run.
    pub(super) fn act(&mut self) -> Result<Gate> {
        let Some(errand) = self.errands.front() else { return Ok(Gate::Open) };
        let (is_delivered, expected_after) = (errand.is_delivered, errand.expects_after());
        let Some(job) = self.job.clone() else {
            let error = "the run is applied, but its [[after_run]] is not done, as its file is gone or has an error";
            return if is_delivered { self.conclude(expected_after.then(|| error.into())) } else { Ok(Gate::Open) };
        };
        if expected_after == job.after_run.is_empty() {
            errand.change(|run| run.actions.expects_after = !expected_after);
            self.harbour.history.save(&errand.view())?;
        }
        if is_delivered {
            return self.work_off(&job, Side::After);
        }
        if !job.has_actions() && errand.performance.is_none() {
            return Ok(Gate::Open);
        }
        let spooled = self.passage.as_ref().map(|passage| Place::of(&passage.situation().spooled)).transpose()?;
        match spooled.unwrap_or_default() {
            place if place.is_past(errand.id) => Ok(Gate::Shut(None)),
            // A repair, or a run that had begun to read when the job was given these actions.
            place if errand.options().is_none() || place.run == errand.id => Ok(Gate::Open),
            _ => self.work_off(&job, Side::Before),
        }
    }

    /// Whether a run that is applied has still to wait for actions.
    pub(super) fn owes_actions(&self, errand: &Errand) -> bool {
        let Run { actions: done, error, .. } = errand.view();
        let has_next = |job: &Arc<Job>| actions::next(&job.after_run, &done.after).is_some();
        let has_more = errand.performance.is_some() || self.job.as_ref().map_or(done.expects_after, has_next);
        has_more && errand.options().is_some() && error.is_none() && !errand.is_onlooker
    }

    fn work_off(&mut self, job: &Arc<Job>, side: Side) -> Result<Gate> {
        let Some(errand) = self.errands.front_mut() else { return Ok(Gate::Open) };
        if let Some(performance) = errand.performance.take() {
            match performance.poll() {
                None => {
                    errand.performance = Some(performance);
                    return Ok(Gate::Shut(None));
                }
                Some(Ok(())) => errand.change(|run| side.of(&mut run.actions).push(performance.mark.clone())),
                Some(Err(error)) => {
                    errand.may_retry = true;
                    let but = if errand.is_delivered { "the run is applied, but " } else { "" };
                    return self.conclude(Some(format!("{but}{} failed: {error}", performance.name)));
                }
            }
            self.harbour.history.save(&errand.view())?;
        }

        let (list, key, is_last) = match (side, &job.source) {
            (Side::Before, Origin::Nothing) => (&job.before_run, "actions", true),
            (Side::Before, _) => (&job.before_run, "before_run", false),
            (Side::After, _) => (&job.after_run, "after_run", true),
        };
        let Some((number, action)) = actions::next(list, side.of(&mut errand.view().actions)) else {
            return if is_last { self.conclude(None) } else { Ok(Gate::Open) };
        };
        if let Side::Before = side {
            errand.begin();
        }
        let name = format!("number {number} of [[{key}]]");
        errand.change(|run| (run.subject, run.waiting) = (Some(name.clone()), None));
        errand.performance = Some(Performance::start(name, action.clone(), scene(&self.harbour, job, errand))?);
        Ok(Gate::Shut(None))
    }

    /// Ends the oldest run.
    fn conclude(&mut self, error: Option<String>) -> Result<Gate> {
        let (oldest, state) = (self.errands.front(), if error.is_some() { State::Failed } else { State::Applied });
        let id = oldest.map(|errand| errand.id);
        self.end_runs(|errand| Some(errand.id) == id, state, error)?;
        Ok(Gate::Shut(Some(Duration::ZERO)))
    }
}

fn scene(harbour: &super::Harbour, job: &Job, errand: &Errand) -> Scene {
    let run = errand.view();
    let facts = [
        ("node", harbour.me.clone()),
        ("job", run.job.clone()),
        ("run", run.cluster_run.unwrap_or(run.id).to_string()),
    ];
    let params = job.params_for(&errand.options().cloned().unwrap_or_default(), job.day_of(run.as_of()));
    Scene {
        folder: harbour.folder.clone(),
        owner: format!("job-{}", run.job),
        values: facts.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(params).collect(),
        input: None,
    }
}
