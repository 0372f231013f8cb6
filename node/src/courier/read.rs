//! Reading a run from its source into the stream, one batch at a time.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferry_pipeline::{Batch, Cursor, ErrorKind, Remark, Source};
use ferry_transport::{Outgoing, Writer};
use jiff::Timestamp;

use super::act::Gate;
use super::passage::Passage;
use super::place::Start;
use super::reading::{NO_RUN_YET, Reading};
use super::{Courier, Errand, Task, Term};
use crate::Result;
use crate::history::Finished;
use crate::message::Message;
use crate::report::{Run, State};
use crate::schedule::Meter;

const WAIT_FOR_ROOM: Duration = Duration::from_millis(100);
/// A run that the spool has had no room for this long gives its turn to another.
const YIELD_AFTER: Duration = Duration::from_secs(2);
/// `max_runs` and the rate may change, so a run that waits for either looks again this often.
const WAIT_FOR_TURN: Duration = Duration::from_secs(1);
const WAIT_FOR_RATE: Duration = Duration::from_secs(1);
const WAIT_FOR_SOURCE: Duration = Duration::from_secs(3);
const MAX_CAUSE: usize = 1000;

/// What came of asking the source for more.
#[allow(clippy::large_enum_variant, reason = "nearly every one is a batch")]
enum Next {
    Batch(Batch, Cursor),
    End,
    /// A hold, an urgent order or a timeout came first.
    GivenUp,
}

impl Courier {
    /// Returns how soon to call it again, if no news comes.
    pub(super) fn read(&mut self) -> Result<Option<Duration>> {
        if let Some((cluster, job)) = self.cluster().filter(|_| self.term.is_none()) {
            return self.lead(&cluster, &job);
        }
        if self.reading.is_none()
            && let Gate::Shut(again) = self.act()?
        {
            return Ok(again);
        }
        if let Some(job) = self.job.clone().filter(|_| self.reading.is_none())
            && let Some(share) = self.errands.front().and_then(|errand| errand.lone_share(&job))
        {
            return self.run_lone_shard(&job, share);
        }
        let reading = match self.reading.take() {
            Some(reading) => reading,
            None => match self.begin()? {
                Some(reading) => reading,
                None => return Ok(self.look_at.and_then(|at| at.checked_duration_since(Instant::now()))),
            },
        };
        if reading.shedding.is_some() { self.archive(reading) } else { self.read_on(reading) }
    }

    pub(super) fn read_on(&mut self, mut reading: Reading) -> Result<Option<Duration>> {
        if !self.passage.iter().flat_map(Passage::streams).all(Outgoing::has_room) {
            self.commit(&mut reading)?;
            self.show(&reading, |run| {
                run.waiting = Some("the spool is full, so reading waits for the destination".into());
                (run.is_spool_full, run.is_held) = (true, false);
            });
            self.ticket.take_if(|_| reading.stalled.get_or_insert_with(Instant::now).elapsed() >= YIELD_AFTER);
            return Ok(self.wait_with(reading, WAIT_FOR_ROOM));
        }
        reading.stalled = None;
        if !self.has_turn(&reading) {
            self.commit(&mut reading)?;
            return Ok(self.wait_with(reading, WAIT_FOR_TURN));
        }
        if let Some((batch, cursor)) = reading.unpaid.take() {
            return self.pay(reading, batch, cursor);
        }
        if reading.is_between_passes() {
            return self.linger(reading);
        }

        let (asked, next) = (Instant::now(), self.next_batch(&mut reading));
        self.term.iter_mut().for_each(|term| term.handle_reading(next.as_ref().err()));
        if reading.place.run == NO_RUN_YET && matches!(next, Ok(Next::Batch(..))) {
            let run = self.own_run(&reading.job).inspect_err(|_| self.look_in(Duration::ZERO))?;
            let Some(run) = run else { return Ok(Some(Duration::ZERO)) };
            reading.place.run = run;
            self.errand_mut(run).into_iter().for_each(Errand::begin);
        }
        self.take_remarks(&mut reading);
        self.take_accounts(&mut reading)?;

        match next {
            Ok(Next::Batch(batch, cursor)) => return self.pay(reading, batch, cursor),
            Ok(Next::End) if reading.streak.is_some() => self.end_pass(reading)?,
            Ok(Next::End) if reading.shedding.is_some() => self.end_reading(reading)?,
            Ok(Next::End) => self.end(reading, None)?,
            Ok(Next::GivenUp) => {
                if reading.place.run == NO_RUN_YET && self.timeout().is_some_and(|timeout| asked.elapsed() >= timeout) {
                    self.complain("the source did not answer within the job's `timeout`; look for locks there");
                }
                self.set_aside(reading)?;
            }
            Err(error) => self.fail(reading, &error)?,
        }
        Ok(Some(Duration::ZERO))
    }

    /// A pass that has not started is dropped, since the job or its queue may change in the meantime.
    fn wait_with(&mut self, reading: Reading, pause: Duration) -> Option<Duration> {
        if reading.pass.is_none() || reading.shedding.is_some() || (reading.streak.is_some() && reading.has_written) {
            self.reading = Some(reading);
        } else {
            self.look_in(Duration::ZERO);
        }
        Some(pause)
    }

    fn next_batch(&mut self, reading: &mut Reading) -> ferry_pipeline::Result<Next> {
        let start = reading.pass.take().map(|pass| (reading.place.cursor.clone(), pass));
        if start.is_some() {
            reading.meter = Meter::new(Instant::now());
            self.errand_mut(reading.place.run).into_iter().for_each(Errand::begin);
        }
        let source = match (reading.mender.take(), &reading.task) {
            (Some(mender), _) => mender,
            (None, Task::Send(_)) => self.take_source(&reading.job)?,
            (None, Task::Repair(repair)) => {
                // Nobody would listen to it in the meantime.
                self.source.take_if(|(job, _)| job.streams());
                let failed = |cause: String| ferry_pipeline::Error::new(ErrorKind::Other, cause, "verify again");
                let repair = repair.as_ref().ok_or_else(|| failed("a restart interrupted the repair".into()))?;
                let scratch = self.harbour.folder.scratch().map_err(|error| failed(error.to_string()))?;
                repair.open(reading.scratch.insert(scratch).path())?
            }
        };
        let read = move |source: &mut dyn Source| {
            let expected = start.map(|(cursor, pass)| source.start(&cursor, pass)).transpose()?;
            Ok((expected.unwrap_or_default(), source.read()?))
        };
        let Some((source, outcome)) = self.attend(source, true, read)? else { return Ok(Next::GivenUp) };
        if reading.is_repair() {
            reading.mender = Some(source);
        } else {
            self.source = Some((Arc::clone(&reading.job), source));
        }
        self.check_paths(&reading.job)?;
        outcome.map(|(expected, next)| {
            reading.expected += expected;
            next.map_or(Next::End, |(batch, cursor)| Next::Batch(batch, cursor))
        })
    }

    /// Pushes the batch if the rate allows. That is the rate of the job's file as it is now.
    fn pay(&mut self, mut reading: Reading, batch: Batch, cursor: Cursor) -> Result<Option<Duration>> {
        let (now, limit) = (Instant::now(), self.job.as_ref().unwrap_or(&reading.job).limit_at(Timestamp::now()));
        let Err(wait) = reading.meter.pass(now, self.share_of(limit), batch.tally()) else {
            return self.push(reading, batch, cursor).map(|()| Some(Duration::ZERO));
        };
        if reading.commit_by <= now + wait {
            self.commit(&mut reading)?;
        }
        self.show(&reading, |run| {
            (run.expected, run.subject) = (reading.expected, batch.subject());
            (run.waiting, run.is_spool_full) = (None, false);
        });
        reading.unpaid = Some((batch, cursor));
        self.reading = Some(reading);
        Ok(Some(wait.min(WAIT_FOR_RATE)))
    }

    fn push(&mut self, mut reading: Reading, batch: Batch, cursor: Cursor) -> Result<()> {
        let (run, subject, awaits_more) = (reading.place.run, batch.subject(), batch.awaits_more());
        let is_change = reading.job.sums_changes() && !reading.is_repair() && batch.is_change();
        let is_wanted = !awaits_more && self.term.as_ref().is_some_and(Term::sends_cursors);
        let sent = Cow::Borrowed(if is_wanted { &cursor[..] } else { &[] });
        let message =
            match reading.write(&Message::Batch { run, batch: Cow::Borrowed(&batch), is_change, cursor: sent })? {
                Ok(message) => message,
                Err(error) => return self.fail(reading, &error),
            };
        let (mut tally, items) = reading.changes.sift(run, message, &batch, is_change);
        if is_change {
            // A run that was resumed remembers how many tables it had counted, but not which.
            tally.tables = tally.tables.min(reading.changes.tables_seen().saturating_sub(reading.place.tally.tables));
        }
        if let (Batch::Rows(_), Some(table), Some(errand)) = (&batch, &subject, self.errand_mut(run)) {
            // An archive has a load of each table in every chunk.
            errand.count(table, tally.rows, &if reading.shedding.is_some() { Vec::new() } else { batch.finished() });
        }
        if !reading.is_repair() {
            let changed_at = self.source.as_ref().and_then(|(_, source)| source.changed_at());
            self.board.lock().lag.handle_read(message, changed_at.unwrap_or_else(Timestamp::now));
        }
        // Half a file is not visible either, and on a one-way path no receipt says so.
        let is_open = awaits_more || (batch.ends_mid_file() && reading.shedding.is_none());
        reading.place.open_from = reading.place.open_from.or(Some(message)).filter(|_| is_open);
        reading.finished.extend((!items.is_empty()).then_some(Finished { run, message, items }));
        reading.place.tally += tally;
        reading.has_written = true;
        if !reading.is_repair() {
            reading.place.cursor = cursor;
        }
        if reading.shedding.is_some() && !awaits_more {
            self.end_chunk(&mut reading)?;
        } else if reading.writers.iter().any(Writer::is_due) || reading.commit_by <= Instant::now() {
            match batch.ends_mid_file() {
                true => self.start_commit(&mut reading)?,
                false => self.commit(&mut reading)?,
            }
        }
        self.show(&reading, |run| {
            (run.state, run.expected, run.read) = (State::Reading, reading.expected, reading.place.tally);
            (run.subject, run.waiting, run.is_spool_full) = (subject, None, false);
        });
        self.reading = Some(reading);
        Ok(())
    }

    /// A run that is under way outlasts a source that is down, as it does a link that is.
    pub(super) fn fail(&mut self, mut reading: Reading, error: &ferry_pipeline::Error) -> Result<()> {
        self.source = None;
        if error.kind == ErrorKind::DiskFull || (error.kind == ErrorKind::Unavailable && reading.has_written) {
            reading.sum_up();
            self.commit(&mut reading)?;
            self.rest(&error.to_string(), WAIT_FOR_SOURCE);
            self.look_in(Duration::ZERO);
            return Ok(());
        }
        self.end(reading, Some(error.to_string()))
    }

    pub(super) fn end(&mut self, mut reading: Reading, failure: Option<String>) -> Result<()> {
        let run = reading.place.run;
        let error = failure.clone().or(reading.place.omissions());
        match &error {
            Some(error) if run == NO_RUN_YET || reading.job.streams() => self.complain(error),
            _ => self.board.lock().problem = None,
        }

        if reading.job.is_continuous() {
            self.look_in(if failure.is_some() { WAIT_FOR_SOURCE } else { reading.next_look() });
        }
        if failure.is_none() && !reading.is_repair() {
            self.board.lock().lag.handle_caught_up(Timestamp::now());
        }

        self.errand_mut(run).into_iter().for_each(|errand| errand.may_retry = error.is_some());
        if failure.is_none() && self.has_nothing_to_say(&reading) {
            return self.end_runs(|errand| errand.id == run, State::Applied, error).map(drop);
        }
        if run != NO_RUN_YET && (failure.is_none() || reading.has_written) {
            self.show(&reading, |view| {
                (view.read, view.subject, view.error) = (reading.place.tally, None, error.or(view.error.take()));
            });
            // Once a later run has committed, only the history remembers how this one went.
            self.errand(run).map(|errand| self.harbour.history.save(&errand.view())).transpose()?;
            if failure.is_none() && !reading.is_repair() {
                reading.place.start = Start::Next;
            }
            self.seal(&mut reading)?;
        }
        match failure {
            Some(failure) => _ = self.end_runs(|errand| errand.id == run, State::Failed, Some(failure))?,
            None => {
                self.show(&reading, |run| (run.state, run.waiting, run.is_spool_full) = (State::Spooled, None, false))
            }
        }
        Ok(())
    }

    /// A scheduled run that found nothing, with nothing on its way before it, need not trouble the destination.
    fn has_nothing_to_say(&self, reading: &Reading) -> bool {
        let is_first = self.errands.front().is_some_and(|it| it.id == reading.place.run && it.is_scheduled());
        !reading.has_written && is_first && self.passage.as_ref().is_some_and(Passage::is_settled)
    }

    /// Spools the run's end, at which the destination drops any unit that is unfinished.
    pub(super) fn seal(&mut self, reading: &mut Reading) -> Result<()> {
        if let Some(from) = reading.place.open_from {
            reading.finished.retain(|finished| finished.message < from);
            self.passage.iter().flat_map(Passage::ends).try_for_each(|end| self.harbour.history.retract(end, from))?;
        }
        reading.sum_up();
        reading.write(&Message::End { run: reading.place.run })??;
        reading.place.is_mid_run = false;
        self.commit(reading)
    }

    pub(super) fn take_remarks(&mut self, reading: &mut Reading) {
        let source = reading.mender.as_mut().or(self.source.as_mut().map(|(_, source)| source));
        let (estimates, remarks) = source.map(|it| (it.take_estimates(), it.take_remarks())).unwrap_or_default();
        let errand = self.errand(reading.place.run).inspect(|errand| errand.expect(&estimates));
        let is_worth_logging = errand.is_some_and(|errand| !(errand.is_scheduled() && self.has_just_failed()));
        for remark in remarks {
            match remark {
                Remark::LookAgain(delay) => self.look_in(delay),
                Remark::Outdated => self.errand_mut(reading.place.run).into_iter().for_each(|it| it.is_outdated = true),
                Remark::Note(note) => self.errand(reading.place.run).into_iter().for_each(|it| it.note(note.clone())),
                Remark::Missed(error) => {
                    let (missed, first) = &mut reading.place.missed;
                    if is_worth_logging {
                        tracing::warn!("job {}: {error}", self.name);
                    }
                    if *missed == 0 {
                        *first = error.to_string();
                        first.truncate(first.floor_char_boundary(MAX_CAUSE));
                    }
                    *missed += 1;
                }
            }
        }
    }

    pub(super) fn show(&self, reading: &Reading, change: impl FnOnce(&mut Run)) {
        if let Some(errand) = self.errand(reading.place.run) {
            errand.change(change);
        }
    }

    pub(super) fn errand(&self, run: u64) -> Option<&Errand> {
        self.errands.iter().find(|errand| errand.id == run)
    }

    pub(super) fn errand_mut(&mut self, run: u64) -> Option<&mut Errand> {
        self.errands.iter_mut().find(|errand| errand.id == run)
    }
}
