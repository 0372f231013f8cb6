//! Tending and measuring the log that a job's source keeps for it. That matters most while the job is paused or
//! failing, so it has a thread of its own.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use ferry_pipeline::rows::SourceConfig;
use parking_lot::Mutex;

/// Each measurement is a login at the source. A new job has nothing to measure at first.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Measures until it is dropped.
pub(super) struct LogGauge {
    bytes: Arc<Mutex<Option<u64>>>,
    _alive: mpsc::Sender<()>,
}

impl LogGauge {
    pub(super) fn start(source: SourceConfig) -> Option<Self> {
        let ((alive, dropped), bytes) = (mpsc::channel(), Arc::new(Mutex::new(None)));
        let gauge = Self { bytes: Arc::clone(&bytes), _alive: alive };
        let measure = move || {
            let mut pause = FIRST_PAUSE;
            while dropped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                // A source that cannot be reached has not let go of anything. The job itself tells of that trouble.
                if let Ok(measured) = source.tend_log() {
                    *bytes.lock() = measured;
                }
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        };
        crate::thread::spawn("gauge", measure).inspect_err(|error| tracing::error!("{error}")).ok()?;
        Some(gauge)
    }

    pub(super) fn bytes(&self) -> Option<u64> {
        *self.bytes.lock()
    }
}
