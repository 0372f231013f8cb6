//! One job's account of the runs that are due.
//!
//! At most one run is ever owed. A later due time takes the place of an earlier one, so nothing piles up, however long
//! the node is down or the job stands still.

use std::collections::BTreeMap;

use ferry_protocol::monitor::Problem;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Rule, Timing};

/// A run that starts within this of its time is on time.
pub(crate) const LATE: SignedDuration = SignedDuration::from_mins(5);
/// While a job does not start, this much lies between the due times that are reported as missed.
const REMIND: SignedDuration = SignedDuration::from_hours(1);

/// Call [`advance`](Self::advance) as time passes, then [`take_due`](Self::take_due). Store it whenever it changes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Agenda {
    /// The rule that the rest was worked out for.
    rule: String,
    next: Option<Timestamp>,
    /// When `next` was worked out.
    reckoned: Timestamp,
    /// Due, and not begun.
    owed: Option<Timestamp>,
    /// The last due time reported as missed, since a run last began.
    told: Option<Timestamp>,
    /// The latest success of each job in `after`, when this job last ran.
    seen: BTreeMap<String, u64>,
    /// The same for the failures of the jobs in `after_failure`.
    #[serde(default)]
    seen_failures: BTreeMap<String, u64>,
}

pub(crate) struct Moment<'a> {
    pub(crate) now: Timestamp,
    /// This is the first moment since the node started.
    pub(crate) was_down: bool,
    pub(crate) standing: Standing,
    /// The number of the latest applied run of each job in `after`.
    pub(crate) successes: &'a BTreeMap<String, u64>,
    /// The number of the latest run to have failed for good, of each job in `after_failure`.
    pub(crate) failures: &'a BTreeMap<String, u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Free,
    /// By its operator, who does not expect it to run.
    Paused,
    /// A run has not ended, or is to be tried again.
    Busy,
    /// As `Busy`, and nothing has moved for a long time.
    Stuck,
}

/// A run that did not start when it should have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Miss {
    pub(crate) due: Timestamp,
    pub(crate) why: Why,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Why {
    Down {
        is_skipped: bool,
    },
    /// An `at` lay in the past when the node first saw it.
    Past,
    Busy,
    Broken,
}

impl Agenda {
    /// When the next run should begin, which is in the past if it has to wait.
    pub(crate) fn next_start(&self, timing: &Timing, now: Timestamp) -> Option<Timestamp> {
        let due = self.owed.or(self.next)?;
        Some(if due <= now && !timing.is_open(now) { timing.admit(now) } else { timing.admit(due) })
    }

    /// When there is next something to do, if nothing else happens.
    pub(crate) fn next_due(&self) -> Option<Timestamp> {
        self.next
    }

    pub(crate) fn advance(&mut self, timing: &Timing, moment: &Moment<'_>) -> Option<Miss> {
        let Moment { now, standing, successes, failures, .. } = *moment;
        let is_new = self.adopt(timing, moment);
        if is_new && let Some(due) = self.next.take_if(|due| now.duration_since(*due) > LATE) {
            return self.tell(due, Why::Past);
        }
        if self.reckoned.duration_since(now) > timing.tolerance() {
            (self.next, self.reckoned) = (timing.due_after(now, self.next.unwrap_or(now)), now);
        }
        let have_succeeded = successes.iter().all(|(job, run)| self.seen.get(job) != Some(run));
        if (!successes.is_empty() && have_succeeded) || *failures != self.seen_failures {
            self.owed.get_or_insert(now);
        }

        let lost = self.fall_due(timing, &Moment { was_down: moment.was_down && !is_new, ..*moment });
        let blocked = self.owed.filter(|_| standing == Standing::Stuck && timing.is_open(now));
        let (due, why) = lost.or(blocked.map(|due| (due, Why::Busy))).filter(|_| standing != Standing::Paused)?;
        self.tell(due, why)
    }

    /// In place of [`advance`](Self::advance), while the job's file cannot be read.
    pub(crate) fn advance_broken(&mut self, now: Timestamp) -> Option<Miss> {
        self.tell(self.owed.or(self.next).filter(|&due| due <= now)?, Why::Broken)
    }

    /// The due time of the run that is to begin now, if one is.
    pub(crate) fn take_due(&mut self, timing: &Timing, moment: &Moment<'_>) -> Option<Timestamp> {
        let due = self.owed.take_if(|_| moment.standing == Standing::Free && timing.is_open(moment.now))?;
        self.told = None;
        (self.seen, self.seen_failures) = (moment.successes.clone(), moment.failures.clone());
        Some(due)
    }

    /// Forgets the run that is owed, if another node has begun it.
    pub(crate) fn settle(&mut self, is_begun: impl FnOnce(Timestamp) -> bool) {
        self.owed.take_if(|due| is_begun(*due));
    }

    /// A run that somebody asked for also answers the successes before it.
    pub(crate) fn handle_request(&mut self, successes: &BTreeMap<String, u64>) {
        if !successes.is_empty() {
            (self.owed, self.seen) = (None, successes.clone());
        }
    }

    /// Starts afresh if the rule is not the one that it knows, and says whether it did.
    fn adopt(&mut self, timing: &Timing, moment: &Moment<'_>) -> bool {
        let mut rule = timing.describe().unwrap_or_default();
        if let Some(Rule::At(_) | Rule::Cron(_)) = timing.rule {
            rule = format!("{rule} in {}", timing.zone.iana_name().unwrap_or("local time"));
        }
        let is_new = rule != self.rule;
        if is_new {
            let (next, seen) = (timing.first_due(moment.now), moment.successes.clone());
            *self = Self {
                rule,
                next,
                reckoned: moment.now,
                owed: None,
                told: None,
                seen,
                seen_failures: moment.failures.clone(),
            };
        }
        is_new
    }

    /// Takes in the due times that have come. Returns the first that is lost, or very late.
    fn fall_due(&mut self, timing: &Timing, moment: &Moment<'_>) -> Option<(Timestamp, Why)> {
        let Moment { now, was_down, standing, .. } = *moment;
        let first = self.next.filter(|&due| due <= now)?;
        let latest = timing.latest_due(first, now);
        (self.next, self.reckoned) = (timing.due_after(now, first), now);

        let is_late = |due, time: Timestamp| time.duration_since(timing.admit(due)) >= LATE;
        let was_missed = (was_down && timing.admit(latest) <= now) || is_late(latest, now);
        let is_skipped = timing.skips_missed && (was_missed || standing == Standing::Paused);
        let replaced = if is_skipped { None } else { self.owed.replace(latest) };

        // Skipping a few beats of a frequent job loses nothing worth telling.
        if is_late(first, now) || (is_skipped && self.next.is_none_or(|next| is_late(first, next))) {
            return Some((first, Why::Down { is_skipped }));
        }
        let why = if was_down { Why::Down { is_skipped } } else { Why::Busy };
        replaced.filter(|&due| (was_down || standing != Standing::Free) && is_late(due, latest)).map(|due| (due, why))
    }

    fn tell(&mut self, due: Timestamp, why: Why) -> Option<Miss> {
        self.told.is_none_or(|told| due.duration_since(told).abs() >= REMIND).then(|| {
            self.told = Some(due);
            Miss { due, why }
        })
    }
}

impl Miss {
    pub(crate) fn problem(self, job: &str, timing: &Timing) -> Problem {
        const DOWN: &str = "the node was down, or its clock jumped";
        let run = format!("`ferry run {job}`");
        let (why, remedy) = match self.why {
            Why::Down { is_skipped: true } => {
                (DOWN, format!("the job skips missed runs, so use {run} if it is needed"))
            }
            Why::Down { is_skipped: false } => {
                (DOWN, "one run makes up for it; check that the node starts with its machine".to_owned())
            }
            Why::Past => ("that time had passed when the job was defined", format!("correct `at`, or use {run}")),
            Why::Busy => (
                "the run before it has not ended",
                format!("see to what holds that run up, or end it with `ferry stop {job}`"),
            ),
            Why::Broken => ("the job's file has an error", "correct what `ferry check` shows".to_owned()),
        };
        let zone = timing.zone.to_offset_info(self.due);
        let cause = format!("the run due at {} {} did not start: {why}", timing.spell(self.due), zone.abbreviation());
        Problem { cause, remedy }
    }
}
