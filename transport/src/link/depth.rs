//! How much may wait for a line whose speed nobody has stated.
//!
//! Nothing can overtake what has been written, so on a slow line that must be little. On a fast one it must be much, or
//! TCP runs dry between writes, and never learns the line's speed.

use std::time::{Duration, Instant};

/// What waits takes about this long to leave.
const MOMENT: Duration = Duration::from_millis(100);
const LEAST: usize = 16 << 10;
const MOST: usize = 4 << 20;
/// Writes end before their bytes have left, so only several depths of them tell the speed.
const SAMPLE_DEPTHS: usize = 4;

pub(super) struct Depth {
    bytes: usize,
    written: usize,
    since: Instant,
}

impl Depth {
    pub(super) fn new(now: Instant) -> Self {
        Self { bytes: LEAST, written: 0, since: now }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Says whether the depth has changed.
    pub(super) fn handle_written(&mut self, now: Instant, bytes: usize) -> bool {
        self.written += bytes;
        let took = now - self.since;
        if self.written < SAMPLE_DEPTHS * self.bytes && took < 2 * SAMPLE_DEPTHS as u32 * MOMENT {
            return false;
        }
        let in_a_moment = (self.written as f64 * MOMENT.div_duration_f64(took)) as usize;
        let before = self.bytes;
        *self = Self { bytes: in_a_moment.clamp(LEAST, MOST.min(2 * before)), written: 0, since: now };
        self.bytes != before
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_the_line_up_and_down_within_seconds() {
        let mut now = Instant::now();
        let mut depth = Depth::new(now);
        for (rate, settled) in [(12_500_000, 1_250_000), (250_000, 25_000), (1 << 30, MOST), (20_000, LEAST)] {
            let end = now + Duration::from_secs(3);
            while now < end {
                now += Duration::from_secs_f64(LEAST as f64 / f64::from(rate));
                depth.handle_written(now, LEAST);
            }
            assert!(depth.bytes().abs_diff(settled) < 100, "{} bytes at {rate} a second", depth.bytes());
        }
    }
}
