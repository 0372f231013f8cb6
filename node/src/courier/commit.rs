//! Making what a run has read durable, along with all that must be so before it leaves.

use std::time::{Duration, Instant};

use super::passage::Passage;
use super::reading::Reading;
use super::{Courier, Tenure};
use crate::Result;

/// The longest that a message waits for others to share its sync, while the source keeps yielding.
pub(super) const COMMIT_AGE: Duration = Duration::from_millis(100);

impl Courier {
    pub(super) fn commit(&mut self, reading: &mut Reading) -> Result<()> {
        if !self.prepare_commit(reading)? {
            return Ok(());
        }
        reading.writers.iter_mut().try_for_each(|writer| writer.commit(reading.place.encode()))?;
        reading.commit_by = Instant::now() + COMMIT_AGE;
        if let Some((_, source)) = self.source.as_mut().filter(|_| reading.has_written && !reading.is_repair()) {
            source.spooled(&reading.place.cursor);
        }
        Ok(())
    }

    /// Does not wait for the disk, and so cannot tell the source. Several streams do wait, as they must stay level.
    pub(super) fn start_commit(&mut self, reading: &mut Reading) -> Result<()> {
        if reading.writers.len() > 1 {
            return self.commit(reading);
        }
        if self.prepare_commit(reading)? {
            reading.writers.iter_mut().try_for_each(|writer| writer.start_commit(reading.place.encode()))?;
            reading.commit_by = Instant::now() + COMMIT_AGE;
        }
        Ok(())
    }

    /// Returns whether this node may still send it.
    fn prepare_commit(&mut self, reading: &mut Reading) -> Result<bool> {
        if self.term.as_ref().is_some_and(|term| term.tenure() == Tenure::Lost) {
            return Ok(false);
        }
        self.keep_before_sending()?;
        let finished = std::mem::take(&mut reading.finished);
        self.passage.iter().flat_map(Passage::ends).try_for_each(|end| self.harbour.history.expect(end, &finished))?;
        Ok(true)
    }
}
