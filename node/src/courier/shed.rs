//! An archive's run: deleting at the source what every target has applied, between reads.
//!
//! The run stays open in the stream until the last row is deleted, so whatever carries a run on after a pause or a
//! crash carries the deleting on too, and nothing is deleted while no run is under way. Deleting comes before reading,
//! and so keeps up with it. A fresh pass waits until all before it is deleted, so that no row is on its way twice.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ferry_pipeline::{Account, Cursor, Pass, Shed, Source, Tally};
use jiff::Timestamp;

use super::place::Place;
use super::reading::Reading;
use super::{Courier, Errand};
use crate::Result;
use crate::config::Job;
use crate::message::Message;
use crate::report::State;
use crate::schedule::{Limit, Meter};

/// How many passes may follow a run's first, for what changed on its way.
const MAX_EXTRA_PASSES: u32 = 2;
/// A delete that is under way gets this long to finish before a hold cuts it off, so that it is counted.
const GRACE: Duration = Duration::from_secs(1);
/// The rate may change, so a run that waits looks again this often.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// For a rate in bytes, until the run has read some rows.
const USUAL_ROW_BYTES: u64 = 256;

pub(super) struct Shedding {
    /// The rate for which the source has sized its chunks.
    paced_for: Limit,
    /// The job's file was edited or removed, and no more may be deleted by the old one.
    pub(super) is_superseded: bool,
    /// How many applied messages the source has been told of, and for how many it has nothing left to delete.
    confirmed: Option<u64>,
    done: Option<u64>,
    /// Reading has its own, so a row costs the rate once on its way out and not again when it is deleted.
    meter: Meter,
    /// The rows of the last delete, until their time has gone by.
    unpaid: u64,
    /// The source wants to be left alone until then.
    backs_off_until: Option<Instant>,
    /// The pass has ended.
    is_read: bool,
    /// Of what lies beyond the last whole chunk, and would be read again after a break.
    pub(super) unspooled: Vec<Account>,
}

enum Backlog {
    /// All that is spooled is applied, and deleted.
    None,
    AwaitsReceipt,
    AwaitsRate(Duration),
    /// This many messages are applied, and they reach this cursor.
    Due(u64, Cursor),
}

impl Shedding {
    pub(super) fn new(paced_for: Limit) -> Self {
        Self {
            paced_for,
            is_superseded: false,
            confirmed: None,
            done: None,
            meter: Meter::new(Instant::now()),
            unpaid: 0,
            backs_off_until: None,
            is_read: false,
            unspooled: Vec::new(),
        }
    }

    /// Pays for the last delete, or says how long until it can. `read` tells how large rows are.
    fn pay(&mut self, limit: Limit, read: Tally) -> std::result::Result<(), Duration> {
        let row_bytes = read.bytes.checked_div(read.rows).unwrap_or(USUAL_ROW_BYTES);
        let cost = Tally { rows: self.unpaid, bytes: self.unpaid.saturating_mul(row_bytes), ..Tally::default() };
        self.meter.pass(Instant::now(), limit, cost).map(|()| self.unpaid = 0)
    }

    /// Takes in what came of deleting with `messages` applied. Returns why the run waits now, if it does.
    fn handle_shed(&mut self, messages: u64, shed: Shed) -> Option<String> {
        self.confirmed = Some(messages);
        match shed {
            Shed::Done => self.done = Some(messages),
            Shed::Rows(rows) => self.unpaid = rows,
            Shed::Wait(pause, why) => {
                self.backs_off_until = Instant::now().checked_add(pause);
                return Some(why);
            }
        }
        None
    }
}

impl Courier {
    /// Deletes a little, reads a little or ends the run. Returns how soon to call it again, if no news comes.
    pub(super) fn archive(&mut self, mut reading: Reading) -> Result<Option<Duration>> {
        let Some(shedding) = &mut reading.shedding else { return self.read_on(reading) };
        let (limit, is_mid_chunk) = (reading.job.limit_at(Timestamp::now()), reading.place.open_from.is_some());
        // Chunks that suit the night's rate would come in bursts by day.
        if shedding.is_superseded || (shedding.paced_for != limit && !is_mid_chunk && !shedding.is_read) {
            self.reading = Some(reading);
            return self.suspend().map(|()| Some(Duration::ZERO));
        }
        if let Some(left) = shedding.backs_off_until.and_then(|until| until.checked_duration_since(Instant::now())) {
            return Ok(self.stand_by(reading, Some(left)));
        }

        let backlog = self.backlog(&reading.job, shedding, self.share_of(limit), reading.place.tally)?;
        let is_between_passes = shedding.is_read || reading.pass.is_some_and(|pass| pass != Pass::Resume);
        // Half a chunk is of no use to the target.
        let can_end_chunk = is_mid_chunk && reading.unpaid.is_none() && reading.stalled.is_none();
        match (backlog, is_between_passes) {
            (Backlog::Due(messages, cursor), _) if is_between_passes || !can_end_chunk => {
                self.begin_early(&reading);
                self.shed(reading, messages, cursor).map(|()| Some(Duration::ZERO))
            }
            (Backlog::None, true) => self.pass_again(reading),
            (Backlog::AwaitsRate(wait), true) => Ok(self.stand_by(reading, Some(wait))),
            (_, true) => {
                self.begin_early(&reading);
                Ok(self.stand_by(reading, None))
            }
            (Backlog::AwaitsRate(wait), false) => Ok(self.read_on(reading)?.map(|pause| pause.min(wait))),
            (_, false) => self.read_on(reading),
        }
    }

    /// What counts is what the slowest target has applied.
    fn backlog(&self, job: &Job, shedding: &mut Shedding, limit: Limit, read: Tally) -> Result<Backlog> {
        let situation = self.passage.as_ref().map(|passage| passage.situation());
        let situation = situation.filter(|it| it.breach.is_none() && !(it.is_presumed && job.needs_receipts()));
        let Some(situation) = situation else { return Ok(Backlog::AwaitsReceipt) };
        let (applied, cursor) = (situation.applied.mark.messages, Place::of(&situation.applied)?.cursor);
        Ok(
            if shedding.done != Some(applied)
                && !cursor.is_empty()
                && !(situation.is_in_doubt() && job.needs_receipts())
            {
                shedding.pay(limit, read).map_or_else(Backlog::AwaitsRate, |()| Backlog::Due(applied, cursor))
            } else if applied == situation.spooled.mark.messages {
                Backlog::None
            } else {
                Backlog::AwaitsReceipt
            },
        )
    }

    /// What an earlier run has left undone is this one's first work, and counts towards its timeout.
    fn begin_early(&mut self, reading: &Reading) {
        let first = self.errands.front_mut().filter(|errand| errand.id == reading.place.run && !errand.has_begun());
        first.into_iter().for_each(Errand::begin);
    }

    /// A run that does not read leaves its turn to other jobs.
    fn stand_by(&mut self, reading: Reading, pause: Option<Duration>) -> Option<Duration> {
        (self.reading, self.ticket) = (Some(reading), None);
        pause.map(|pause| pause.min(LONGEST_WAIT))
    }

    fn shed(&mut self, mut reading: Reading, messages: u64, cursor: Cursor) -> Result<()> {
        let is_news = reading.shedding.as_ref().is_some_and(|shedding| shedding.confirmed != Some(messages));
        if is_news {
            self.keep_before_confirming()?;
        }
        let shed = move |source: &mut dyn Source| {
            if is_news {
                source.confirm(&cursor)?;
            }
            source.shed()
        };
        let attended = self.take_source(&reading.job).and_then(|it| self.attend_at_least(GRACE, it, true, shed));
        let (source, outcome) = match attended {
            Ok(Some(attended)) => attended,
            Ok(None) => return self.set_aside(reading),
            Err(error) => return self.fail(reading, &error),
        };
        self.source = Some((Arc::clone(&reading.job), source));
        self.take_remarks(&mut reading);
        self.take_accounts(&mut reading)?;
        match outcome {
            Ok(shed) => {
                let waiting = reading.shedding.as_mut().and_then(|shedding| shedding.handle_shed(messages, shed));
                self.show(&reading, |run| run.waiting = waiting);
                self.reading = Some(reading);
                Ok(())
            }
            Err(error) => self.fail(reading, &error),
        }
    }

    /// With nothing on its way or left to delete: starts the pass that is due, or ends the run.
    fn pass_again(&mut self, mut reading: Reading) -> Result<Option<Duration>> {
        if !reading.shedding.as_mut().is_some_and(|shedding| std::mem::take(&mut shedding.is_read)) {
            // The pass that is about to start will see whatever has changed so far.
            self.errand_mut(reading.place.run).into_iter().for_each(|errand| errand.is_outdated = false);
            return self.read_on(reading);
        }
        self.book_spooled(&mut reading)?;
        let messages = self.passage.as_ref().map(|passage| passage.situation().spooled.mark.messages);
        let Some(errand) = self.errand_mut(reading.place.run) else { return Ok(Some(Duration::ZERO)) };
        if errand.is_outdated && reading.job.deletes_rows() {
            if errand.extra_passes < MAX_EXTRA_PASSES {
                (errand.extra_passes, errand.next_pass_from) = (errand.extra_passes + 1, messages);
                // It will meet them again.
                errand.forget_rejected();
                (reading.pass, reading.place.missed) = (Some(Pass::Next), Default::default());
                self.reading = Some(reading);
                return Ok(Some(Duration::ZERO));
            }
            errand.note("some units kept changing, so they stay in the source until a later run".into());
        }
        errand.close_accounts();
        self.end(reading, None).map(|()| Some(Duration::ZERO))
    }

    /// Sends a chunk off as soon as it is whole, since the next may be long in coming.
    pub(super) fn end_chunk(&mut self, reading: &mut Reading) -> Result<()> {
        if let Some(errand) = self.errand(reading.place.run) {
            // A pass that was resumed has counted the same tables again.
            reading.place.tally.tables = reading.place.tally.tables.min(errand.view().tables.len() as u64);
        }
        reading.sum_up();
        self.commit(reading)?;
        self.book_spooled(reading)
    }

    /// Keeps the run open for the deleting.
    pub(super) fn end_reading(&mut self, mut reading: Reading) -> Result<()> {
        // A break left half a chunk, of which nothing remains to send. No receipt would come for it.
        if reading.place.open_from.take().is_some() {
            reading.write(&Message::End { run: reading.place.run })??;
            self.commit(&mut reading)?;
        }
        reading.shedding.iter_mut().for_each(|shedding| shedding.is_read = true);
        self.show(&reading, |run| {
            (run.state, run.subject, run.waiting, run.is_spool_full) = (State::Spooled, None, None, false);
            run.tables.iter_mut().for_each(|table| table.is_read = true);
        });
        self.reading = Some(reading);
        Ok(())
    }
}
