//! Leaving work to another worker, when the fault may be this machine's alone.

use std::time::Instant;

use super::Cluster;
use super::view::View;

/// On so many workers a run or a shard may fail to start, before that is its outcome.
const MAX_FALSE_STARTS: usize = 3;

/// This worker takes none of a job's work for a while, as it could not read the source.
pub(super) struct Shyness {
    run: Option<u64>,
    until: Instant,
}

impl View {
    /// Who should try next, and whether it has said that it is ready. `failed_on` includes this worker.
    pub(super) fn relief(&self, job: &str, recipe: Option<u64>, failed_on: &[String]) -> Option<(String, bool)> {
        let untried = self.able(job, recipe).filter(|(pulse, _)| !failed_on.contains(&pulse.worker.node));
        let (pulse, is_ready) = untried.max_by_key(|(_, is_ready)| *is_ready)?;
        (failed_on.len() < MAX_FALSE_STARTS).then(|| (pulse.worker.node.clone(), is_ready))
    }
}

impl Cluster {
    pub(super) fn is_shy(&self, job: &str) -> bool {
        self.shyness.lock().get(job).is_some_and(|shyness| Instant::now() < shyness.until)
    }

    /// For a lease.
    pub(super) fn step_back(&self, job: &str, run: Option<u64>) {
        self.shyness.lock().insert(job.to_owned(), Shyness { run, until: Instant::now() + self.config.lease });
    }

    /// Whether a shard that could not start here is worth leaving to another.
    ///
    /// A pulse may be older than the resume that began the run, so a worker that is not ready gets a lease, once a run.
    pub(super) fn awaits_relief(&self, job: &str, run: Option<u64>, recipe: Option<u64>, failed_on: &[String]) -> bool {
        let Some((_, is_ready)) = self.look(|view| view.relief(job, recipe, failed_on)) else { return false };
        if !is_ready && self.shyness.lock().get(job).is_none_or(|shyness| shyness.run != run) {
            self.step_back(job, run);
        }
        is_ready || self.is_shy(job)
    }
}
