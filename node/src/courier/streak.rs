//! Streaming: a run that goes on when its pass ends, and sends each change as it comes.
//!
//! A run costs several syncs, and so lasts some seconds. Within it, each round of reading costs one, of the spool.
//! A round leaves at once if the last has been applied. Otherwise changes gather for the next, so that a slow link
//! or target gets fewer and fuller packets rather than a queue.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ferry_pipeline::{Pass, Source};
use jiff::Timestamp;

use super::Courier;
use super::commit::COMMIT_AGE;
use super::reading::{NO_RUN_YET, Reading};
use crate::Result;
use crate::report::State;

/// How often a job looks for changes if its source cannot wait for them.
const FOLLOW_EVERY: Duration = Duration::from_millis(500);
/// The courier hears nothing else while it waits for the source.
const PATIENCE: Duration = Duration::from_millis(80);
/// Sources ask for a new start a little sooner.
const LONGEST_RUN: Duration = Duration::from_secs(12);
/// With this many runs on their way, the destination is down, and the next run lasts much longer.
const CLOGGED: usize = 4;
const LONGEST_CLOGGED_RUN: Duration = Duration::from_secs(3600);
/// Changes gather for at most this long, or until they are likely to make this many bytes.
const GATHER_TIME: Duration = Duration::from_secs(1);
const GATHER_BYTES: u64 = 256 << 10;

pub(super) struct Streak {
    began: Instant,
    /// When the source was last started.
    started: Instant,
    /// When the last round ended, and the run's bytes at that time.
    round: (Instant, u64),
    /// Between two passes: the next waits until then, unless all is applied.
    gather_until: Option<Instant>,
    is_first_pass: bool,
    is_cut_short: bool,
}

/// What came of waiting for the source.
enum Wait {
    More,
    Nothing,
    NeedsStart,
    /// A hold, an urgent order or a timeout came first.
    GivenUp,
}

impl Streak {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self { began: now, started: now, round: (now, 0), gather_until: None, is_first_pass: true, is_cut_short: false }
    }

    pub(super) fn cut_short(&mut self) {
        self.is_cut_short = true;
    }

    fn end_round(&mut self, now: Instant, bytes: u64) {
        let (then, before) = std::mem::replace(&mut self.round, (now, bytes));
        self.gather_until = Some(now + gathering_time(now - then, bytes - before));
    }
}

/// For a source that has just taken `time` to yield `bytes`. One with a backlog is not held up.
fn gathering_time(time: Duration, bytes: u64) -> Duration {
    match bytes {
        0 => GATHER_TIME,
        GATHER_BYTES.. => Duration::ZERO,
        _ => time.mul_f64(GATHER_BYTES as f64 / bytes as f64).min(GATHER_TIME),
    }
}

impl Reading {
    pub(super) fn is_between_passes(&self) -> bool {
        self.streak.as_ref().is_some_and(|streak| streak.gather_until.is_some())
    }

    /// How soon after this run a job that follows changes looks for more.
    pub(super) fn next_look(&self) -> Duration {
        match &self.streak {
            Some(streak) => FOLLOW_EVERY.saturating_sub(streak.started.elapsed()),
            None if self.job.streams() && self.place.run != NO_RUN_YET => Duration::ZERO,
            None => FOLLOW_EVERY,
        }
    }
}

impl Courier {
    /// Sends what the pass has read, and keeps the run open.
    pub(super) fn end_pass(&mut self, mut reading: Reading) -> Result<()> {
        self.commit(&mut reading)?;
        if let Some(streak) = &mut reading.streak {
            streak.end_round(Instant::now(), reading.place.tally.bytes);
            if std::mem::take(&mut streak.is_first_pass) {
                match reading.place.omissions() {
                    Some(problem) => self.complain(&problem),
                    None => self.board.lock().problem = self.passage.as_ref().and_then(|it| it.refusal.clone()),
                }
            }
        }
        self.board.lock().lag.handle_caught_up(Timestamp::now());
        (reading.follows_changes, self.ticket) = (true, None);
        self.reading = Some(reading);
        Ok(())
    }

    /// Between two passes. Returns how soon to read again, if no news comes.
    pub(super) fn linger(&mut self, mut reading: Reading) -> Result<Option<Duration>> {
        let is_clogged = self.errands.len() > CLOGGED && reading.has_written;
        if self.is_streak_over(&reading, if is_clogged { LONGEST_CLOGGED_RUN } else { LONGEST_RUN }) {
            return self.end(reading, None).map(|()| Some(Duration::ZERO));
        }
        let gathering = reading.streak.as_ref().and_then(|it| it.gather_until?.checked_duration_since(Instant::now()));
        if gathering.is_some()
            && reading.has_written
            && self.passage.as_ref().is_some_and(|passage| !passage.is_settled())
        {
            self.reading = Some(reading);
            return Ok(gathering);
        }

        let wait = self.wait_for_changes(&reading);
        self.take_remarks(&mut reading);
        match (wait, &mut reading.streak) {
            (Ok(Wait::Nothing), _) => self.board.lock().lag.handle_caught_up(Timestamp::now()),
            (Ok(Wait::More), Some(streak)) => {
                (streak.gather_until, reading.commit_by) = (None, Instant::now() + COMMIT_AGE);
            }
            (Ok(Wait::NeedsStart), Some(streak)) if is_clogged && streak.started.elapsed() >= FOLLOW_EVERY => {
                (streak.gather_until, streak.started, reading.pass) = (None, Instant::now(), Some(Pass::Next));
            }
            (Ok(Wait::GivenUp), _) => return self.set_aside(reading).map(|()| Some(Duration::ZERO)),
            (Ok(_), _) => return self.end(reading, None).map(|()| Some(Duration::ZERO)),
            (Err(error), _) => return self.fail(reading, &error).map(|()| Some(Duration::ZERO)),
        }
        self.reading = Some(reading);
        Ok(Some(Duration::ZERO))
    }

    fn is_streak_over(&self, reading: &Reading, longest: Duration) -> bool {
        // Most of a timeout is left for the last changes to arrive.
        let longest = self.timeout().map_or(longest, |timeout| longest.min(timeout / 4));
        let is_awaited = self.errands.back().is_some_and(|last| last.state() == State::Queued);
        is_awaited || reading.streak.as_ref().is_none_or(|it| it.is_cut_short || it.began.elapsed() >= longest)
    }

    fn wait_for_changes(&mut self, reading: &Reading) -> ferry_pipeline::Result<Wait> {
        let source = self.take_source(&reading.job)?;
        let extend = |source: &mut dyn Source| source.extend(PATIENCE);
        let Some((source, has_more)) = self.attend(source, true, extend)? else { return Ok(Wait::GivenUp) };
        self.source = Some((Arc::clone(&reading.job), source));
        Ok(has_more?.map_or(Wait::NeedsStart, |has_more| if has_more { Wait::More } else { Wait::Nothing }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trickle_gathers_and_a_backlog_does_not() {
        let time = |millis, bytes| gathering_time(Duration::from_millis(millis), bytes).as_millis();
        assert_eq!(
            [time(10, 500), time(10, GATHER_BYTES / 2), time(900, GATHER_BYTES), time(10, 0)],
            [1000, 20, 0, 1000]
        );
    }
}
