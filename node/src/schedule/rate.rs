//! How fast a job may read.

use std::num::NonZeroU64;
use std::time::{Duration, Instant};

use ferry_pipeline::Tally;
use ferry_transport::Window;
use jiff::civil::Time;

/// How much unused time a job may make up for at once.
const BURST: Duration = Duration::from_millis(250);

/// So much a second.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Limit {
    #[default]
    Unlimited,
    Rows(NonZeroU64),
    Bytes(NonZeroU64),
}

impl Limit {
    pub(crate) fn shared_by(self, sharers: u32) -> Self {
        let share =
            |rate: NonZeroU64| NonZeroU64::new(rate.get() / u64::from(sharers.max(1))).unwrap_or(NonZeroU64::MIN);
        match self {
            Self::Unlimited => self,
            Self::Rows(rate) => Self::Rows(share(rate)),
            Self::Bytes(rate) => Self::Bytes(share(rate)),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Rates {
    /// No two overlap.
    pub(crate) hours: Vec<(Window, Limit)>,
    pub(crate) otherwise: Limit,
}

impl Rates {
    pub(crate) fn counts_rows(&self) -> bool {
        self.hours.iter().map(|(_, limit)| limit).chain([&self.otherwise]).any(|limit| matches!(limit, Limit::Rows(_)))
    }

    pub(crate) fn at(&self, time: Time) -> Limit {
        self.hours.iter().find(|(hours, _)| hours.contains(time)).map_or(self.otherwise, |&(_, limit)| limit)
    }
}

/// Lets each batch pass once the time that it costs has gone by, so that a run is never ahead of its rate.
pub(crate) struct Meter {
    /// When all that has passed was paid for.
    paid_at: Instant,
}

impl Meter {
    pub(crate) fn new(now: Instant) -> Self {
        Self { paid_at: now }
    }

    /// Charges for `batch`, or says how long to wait before asking again. The limit may change in between.
    pub(crate) fn pass(&mut self, now: Instant, limit: Limit, batch: Tally) -> Result<(), Duration> {
        let seconds = |amount: u64, rate: NonZeroU64| Duration::from_secs_f64(amount as f64 / rate.get() as f64);
        let paid_at = self.paid_at
            + match limit {
                Limit::Unlimited => Duration::ZERO,
                Limit::Rows(rate) => seconds(batch.rows, rate),
                Limit::Bytes(rate) => seconds(batch.bytes, rate),
            };
        if paid_at > now {
            return Err(paid_at - now);
        }
        self.paid_at = paid_at.max(now.checked_sub(BURST).unwrap_or(now));
        Ok(())
    }
}
