//! What a job's file says about time.

use std::time::Duration;

use ferry_transport::Window;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::{Cron, Rates};

/// The back-off stops doubling here.
const LONGEST_BACK_OFF: Duration = Duration::from_hours(1);

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Timing {
    /// `None` if the scheduler never starts the job.
    pub(crate) rule: Option<Rule>,
    pub(crate) zone: TimeZone,
    /// A run that was due while the node was down, or the job paused, is not made up for.
    pub(crate) skips_missed: bool,
    pub(crate) window: Option<Window>,
    pub(crate) retries: u32,
    pub(crate) retry_delay: Duration,
    pub(crate) timeout: Option<Duration>,
    pub(crate) rates: Rates,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Rule {
    At(Timestamp),
    /// At least a second.
    Every(Duration),
    Cron(Cron),
    /// When all of `successes` have been applied again, or any of `failures` has failed for good.
    After {
        successes: Vec<String>,
        failures: Vec<String>,
    },
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            rule: None,
            zone: TimeZone::UTC,
            skips_missed: false,
            window: None,
            retries: 0,
            retry_delay: Duration::from_secs(10),
            timeout: None,
            rates: Rates::default(),
        }
    }
}

impl Timing {
    /// The rule, much as the file has it.
    pub(crate) fn describe(&self) -> Option<String> {
        Some(match self.rule.as_ref()? {
            Rule::At(time) => format!("at {}", self.spell(*time)),
            Rule::Every(period) => format!("every {}", humantime::format_duration(*period)),
            Rule::Cron(cron) => cron.to_string(),
            Rule::After { successes, failures } => {
                let failures = (!failures.is_empty()).then(|| format!("a failure of {}", failures.join(" or ")));
                let successes = (!successes.is_empty()).then(|| successes.join(", "));
                format!("after {}", successes.into_iter().chain(failures).collect::<Vec<_>>().join(", or "))
            }
        })
    }

    /// A time, as the job's own clock shows it.
    pub(crate) fn spell(&self, time: Timestamp) -> String {
        let time = self.zone.to_datetime(time);
        time.strftime(if time.second() == 0 { "%F %R" } else { "%F %T" }).to_string()
    }

    /// The jobs whose successes this one runs after.
    pub(crate) fn upstream(&self) -> &[String] {
        if let Some(Rule::After { successes, .. }) = &self.rule { successes } else { &[] }
    }

    /// The jobs whose failures this one runs after.
    pub(crate) fn guarded(&self) -> &[String] {
        if let Some(Rule::After { failures, .. }) = &self.rule { failures } else { &[] }
    }

    /// All the jobs that can start this one.
    pub(crate) fn leaders(&self) -> impl Iterator<Item = &String> {
        self.upstream().iter().chain(self.guarded())
    }

    /// When a job that is new at `now` is first due. Only an `at` can lie before that.
    pub(super) fn first_due(&self, now: Timestamp) -> Option<Timestamp> {
        match self.rule.as_ref()? {
            Rule::At(time) => Some(*time),
            Rule::Every(_) => Some(now),
            Rule::Cron(_) | Rule::After { .. } => self.due_after(now, now),
        }
    }

    /// The first due time later than `time`. `anchor` is any other, and gives `every` its beat.
    pub(super) fn due_after(&self, time: Timestamp, anchor: Timestamp) -> Option<Timestamp> {
        match self.rule.as_ref()? {
            Rule::At(at) => Some(*at).filter(|&at| at > time),
            Rule::Every(period) => {
                let period = period.as_nanos() as i128;
                let into_period = time.duration_since(anchor).as_nanos().rem_euclid(period);
                Timestamp::from_nanosecond(time.as_nanosecond() - into_period + period).ok()
            }
            Rule::Cron(cron) => cron.after(time, &self.zone),
            Rule::After { .. } => None,
        }
    }

    /// Whether a run that was due at `last` also answers the time `due`, by another node's beat.
    pub(crate) fn covers(&self, last: Timestamp, due: Timestamp) -> bool {
        // A clock that was far ahead must not silence the job until then.
        last.duration_since(Timestamp::now()) < super::LATE && self.due_after(last, last).is_none_or(|next| next > due)
    }

    /// The last due time from `first` to `now`. Found by halving, since there may be millions.
    pub(super) fn latest_due(&self, first: Timestamp, now: Timestamp) -> Timestamp {
        let (mut latest, mut none_after) = (first, now);
        let due_after = |time| self.due_after(time, first).filter(|&due| due <= now);
        while let Some(next) = due_after(latest) {
            let middle = next + none_after.duration_since(next) / 2;
            match due_after(middle) {
                Some(due) => latest = due,
                None => (latest, none_after) = (next, middle),
            }
        }
        latest
    }

    /// When a job that is new at `now` would start its runs, if they took no time.
    pub(crate) fn starts(&self, now: Timestamp) -> impl Iterator<Item = Timestamp> {
        let first = self.first_due(now).filter(|&due| due >= now);
        let following = move |&start: &Timestamp| Some(self.admit(self.due_after(start, first?)?));
        std::iter::successors(first.map(|due| self.admit(due)), following)
    }

    pub(crate) fn is_open(&self, time: Timestamp) -> bool {
        self.window.is_none_or(|window| window.contains(self.zone.to_datetime(time).time()))
    }

    /// `time` if the window is open then, or else when it next opens.
    pub(crate) fn admit(&self, time: Timestamp) -> Timestamp {
        let Some(window) = self.window.filter(|_| !self.is_open(time)) else { return time };
        let days = self.zone.to_datetime(time).date().series(jiff::Span::new().days(1)).take(3);
        let openings = days.map(|day| self.zone.to_ambiguous_timestamp(day.to_datetime(window.opens())));
        let openings = openings.flat_map(|opening| [opening.earlier().ok(), opening.later().ok()]).flatten();
        // Clocks may also jump into the window.
        let jump = self.zone.following(time).next().map(|transition| transition.timestamp());
        openings.chain(jump).filter(|&opening| opening > time && self.is_open(opening)).min().unwrap_or(time)
    }

    /// How long to wait after a failure that `attempt` others came before. `None` if no retry is left.
    pub(crate) fn back_off(&self, attempt: u32) -> Option<Duration> {
        let doubled = self.retry_delay.saturating_mul(2u32.saturating_pow(attempt));
        (attempt < self.retries).then(|| doubled.min(LONGEST_BACK_OFF.max(self.retry_delay)))
    }

    /// How far the clock may be set back while the job just waits for it to catch up, and so repeats no run.
    pub(super) fn tolerance(&self) -> SignedDuration {
        match &self.rule {
            Some(Rule::Cron(cron)) if cron.has_fixed_times() => SignedDuration::from_hours(3),
            Some(Rule::Cron(_) | Rule::Every(_)) => SignedDuration::from_mins(1),
            Some(Rule::At(_) | Rule::After { .. }) | None => SignedDuration::MAX,
        }
    }
}
