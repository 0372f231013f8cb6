//! Choosing what to read next, and where in the source and the streams it starts.

use std::sync::Arc;
use std::time::Instant;

use ferry_pipeline::Pass;
use ferry_protocol::wire::Reason;

use super::place::{Place, Start};
use super::reading::{NO_RUN_YET, Reading};
use super::{Courier, Errand, Task};
use crate::Result;
use crate::config::{Job, Options};
use crate::history::{Occasion, Request};
use crate::report::{State, Trigger};

/// With this many runs on their way, what is new waits at its source and later goes as one run.
const MAX_UNASKED_RUNS: usize = 64;

impl Courier {
    /// Takes up the first run that is not all spooled, or else looks for something new if that is due.
    pub(super) fn begin(&mut self) -> Result<Option<Reading>> {
        let situation = self.passage.as_ref().map(|passage| passage.situation());
        let spooled = situation.as_ref().map(|situation| Place::of(&situation.spooled)).transpose()?;
        let errand = self.errands.iter().find(|errand| spooled.as_ref().is_none_or(|place| !place.is_past(errand.id)));
        let (run, task, as_of) = match errand {
            Some(errand) => (errand.id, errand.task.clone(), errand.view().as_of()),
            None => (NO_RUN_YET, Task::Send(Options::default()), jiff::Timestamp::now()),
        };
        let refusal = situation.as_ref().and_then(|situation| Some(situation.refusal.as_ref()?.1.reason));
        let is_refused = refusal.is_some();
        // A log that is not read piles up at its source, so the spool takes it while the target is merely down.
        let streams = self.job.as_ref().is_some_and(|job| job.streams());
        let is_barred = refusal.is_some_and(|reason| !streams || reason != Reason::UNAVAILABLE);
        let is_due = self.look_at.is_some_and(|at| at <= Instant::now());
        if run == NO_RUN_YET && (!is_due || is_barred || self.errands.len() >= MAX_UNASKED_RUNS) {
            self.source.take_if(|_| streams && is_due);
            return Ok(None);
        }
        let Some(job) = self.job.clone() else {
            let error = "its file is gone or has an error; see `ferry check`".to_owned();
            return self.end_runs(|errand| errand.id >= run, State::Failed, Some(error)).map(|_| None);
        };

        // It fell due while the job was being retired.
        if errand.is_some_and(|it| it.is_scheduled() && !it.has_begun()) && self.harbour.retirement(&self.name).exists()
        {
            self.end_runs(|errand| errand.id == run, State::Cancelled, None)?;
            return self.begin();
        }
        if errand.is_some_and(|errand| errand.lone_share(&job).is_some()) {
            return Ok(None);
        }
        if self.is_entering_term() {
            // Its streams are new, and its keeper has yet to hear of them.
            self.serve_term()?;
            return if self.is_entering_term() { Ok(None) } else { self.begin() };
        }

        let fingerprint = job.fingerprint(&self.harbour.folder);
        let next_pass_from = errand.and_then(|errand| errand.next_pass_from);
        let place = match spooled {
            // A run that failed without a word may have left half a chunk, for whose receipt this one would wait.
            Some(place) if job.archives() && place.is_mid_run && place.run != run && place.open_from.is_some() => {
                self.restart(Start::Resync)?;
                return self.begin();
            }
            Some(place) if place.fingerprint == fingerprint => {
                if errand.is_some_and(|errand| self.needs_new_streams(&job, errand, &place)) {
                    return if self.reload_afresh(run)? { self.begin() } else { Ok(None) };
                }
                place
            }
            // What was read for the old target still goes there, unless it cannot.
            Some(_) if self.errands.front().is_some_and(|it| it.id < run) && !is_refused => {
                let why =
                    "the job's ends have changed, and earlier runs are still on their way; `ferry cancel` drops them";
                errand.inspect(|errand| errand.change(|run| run.waiting = Some(why.into())));
                return Ok(None);
            }
            Some(_) if job.appends_what_is_new() && self.has_delivered()? => {
                let error = format!(
                    "the job's ends have changed, so it would append all its rows again; undo the edit, or allow that \
                     with `ferry retire {}`",
                    self.name
                );
                self.complain(&error);
                self.look_at = None;
                return self.end_runs(|errand| errand.id >= run, State::Failed, Some(error)).map(|_| None);
            }
            moved => {
                let start = match moved {
                    Some(_) if !job.archives() => Start::Reload,
                    None if Job::is_send(&self.name) => Start::Next,
                    // This may not be the job's first stream, only the first that this node remembers.
                    _ => Start::Resync,
                };
                match job.archived_tables() {
                    // The empty cursor voids what the old targets confirmed. Which keys are gone must not be forgotten.
                    Some(_) => self.close_source(),
                    None => self.forget_source()?,
                }
                self.reopen(&job.to, &Place { fingerprint, start, ..Place::default() })?;
                return self.begin();
            }
        };
        let (Some(passage), Some(situation)) = (&mut self.passage, situation.filter(|it| it.breach.is_none())) else {
            return Ok(None);
        };

        let messages = situation.spooled.mark.messages;
        passage.ends().try_for_each(|end| self.harbour.history.retract(end, messages))?;
        let options = match &task {
            // A reload of everything is owed already, so one of some tables will not do.
            Task::Send(options) if place.start == Start::Reload => Options { tables: Vec::new(), ..options.clone() },
            Task::Send(options) => options.clone(),
            Task::Repair(_) => Options::default(),
        };
        let (place, pass) = place.begin(run, options.reload, messages);
        // Any pass but a resumed one sees the source as it is now.
        self.look_at.take_if(|at| pass != Pass::Resume && *at <= Instant::now());
        self.board.lock().read_as = Some(Arc::clone(&job));
        let job = Arc::new(job.for_run(&options, job.day_of(as_of)).paced(jiff::Timestamp::now()));
        let mut reading = Reading::new(job, task, passage.writers(), place, pass);
        if next_pass_from == Some(messages) {
            // The cursor is still that of the pass before.
            reading.pass = Some(Pass::Next);
        }
        Ok(Some(reading))
    }

    pub(super) fn has_delivered(&self) -> Result<bool> {
        let applied = self.passage.as_ref().map(|passage| Place::of(&passage.situation().applied)).transpose()?;
        Ok(applied.is_some_and(|place| !place.cursor.is_empty()))
    }

    /// Begins a run that nobody asked for, unless an operator has asked for one in the meantime.
    pub(super) fn own_run(&mut self, job: &Job) -> Result<Option<u64>> {
        let mut board = self.board.lock();
        if !board.accepted.is_empty() {
            return Ok(None);
        }
        let request = Request::Job { name: self.name.clone(), options: Options::default() };
        let occasion = Occasion { trigger: Trigger::Watch, ..Occasion::default() };
        let run = self.harbour.history.accept(&request, &job.to, occasion)?;
        let id = run.id;
        board.add(Errand::new(run, Task::Send(Options::default())).routine(job.is_continuous()));
        self.errands.extend(board.accepted.drain(..));
        Ok(Some(id))
    }
}
