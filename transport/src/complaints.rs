//! Warnings that others can provoke, logged at a pace that cannot fill a disk or hide other lines.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const QUIET: Duration = Duration::from_secs(60);
/// The most different complaints in any such time.
const MOST: usize = 256;

#[derive(Default)]
pub(crate) struct Complaints {
    recent: Mutex<HashMap<String, Complaint>>,
}

struct Complaint {
    is_warning: bool,
    logged: Instant,
    repeated: Instant,
}

impl Complaints {
    pub(crate) fn warn(&self, complaint: impl ToString) {
        self.unless_recent(complaint, true).inspect(|complaint| tracing::warn!("{complaint}"));
    }

    pub(crate) fn inform(&self, remark: impl ToString) {
        self.unless_recent(remark, false).inspect(|remark| tracing::info!("{remark}"));
    }

    /// Of those that still recur, newest first.
    pub(crate) fn latest_warnings(&self, most: usize) -> Vec<String> {
        let recent = self.recent.lock();
        let mut warnings: Vec<_> =
            recent.iter().filter(|(_, it)| it.is_warning && it.repeated.elapsed() < QUIET).collect();
        warnings.sort_by_key(|(_, it)| std::cmp::Reverse(it.repeated));
        warnings.into_iter().take(most).map(|(line, _)| line.clone()).collect()
    }

    fn unless_recent(&self, line: impl ToString, is_warning: bool) -> Option<String> {
        let (line, now, mut recent) = (line.to_string(), Instant::now(), self.recent.lock());
        recent.retain(|_, it| now < it.repeated + QUIET);
        let has_room = recent.len() < MOST;
        match recent.get_mut(&line) {
            Some(known) if now < known.logged + QUIET => {
                known.repeated = now;
                return None;
            }
            None if !has_room => return None,
            _ => {}
        }
        recent.insert(line.clone(), Complaint { is_warning, logged: now, repeated: now });
        Some(line)
    }
}
