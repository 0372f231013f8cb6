//! A link's `rate`, as a token bucket.

use std::num::NonZeroU64;
use std::time::{Duration, Instant};

/// How much unused time a link may make up for at once.
const BURST: Duration = Duration::from_millis(50);

pub(super) struct Pace {
    /// When all that was sent so far will have been paid for.
    paid_at: Instant,
}

impl Pace {
    pub(super) fn new(now: Instant) -> Self {
        Self { paid_at: now }
    }

    /// How many bytes may leave now, or when to ask again. Anything above none allows a whole packet.
    pub(super) fn allowance(&mut self, now: Instant, rate: NonZeroU64) -> Result<u64, Instant> {
        self.paid_at = self.paid_at.max(now.checked_sub(BURST).unwrap_or(now));
        let saved = now.checked_duration_since(self.paid_at).ok_or(self.paid_at)?;
        Ok(((saved.as_secs_f64() * rate.get() as f64) as u64).max(1))
    }

    pub(super) fn spend(&mut self, bytes: usize, rate: NonZeroU64) {
        self.paid_at += Duration::from_secs_f64(bytes as f64 / rate.get() as f64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_keeps_to_its_rate_even_after_a_long_rest() {
        let (rate, packet) = (NonZeroU64::new(1 << 20).unwrap(), 16 << 10);
        let mut pace = Pace::new(Instant::now());
        let start = Instant::now() + Duration::from_secs(3600);
        let (mut now, mut sent) = (start, 0);
        while now < start + Duration::from_secs(10) {
            match pace.allowance(now, rate) {
                Ok(bytes) => {
                    let bytes = bytes.next_multiple_of(packet);
                    pace.spend(bytes as usize, rate);
                    sent += bytes;
                }
                Err(later) => now = later,
            }
        }
        assert!((10 << 20..(10 << 20) + 100_000).contains(&sent), "{sent}");
    }
}
