//! The live database, which may be locked or silent and must not keep anybody from the archive.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;

use crate::rows::flow::Kin;
use crate::rows::keeper::KeyRange;
use crate::rows::verify::Finds;
use crate::rows::{Database, SourceConfig};
use crate::{Error, ErrorKind, Result};

/// Calls that were given up. Each holds a connection until its database answers.
static STRAGGLERS: Mutex<Vec<(Database, JoinHandle<()>)>> = Mutex::new(Vec::new());
/// For each database.
const MAX_STRAGGLERS: usize = 4;

pub(super) struct Live {
    pub source: SourceConfig,
    /// For each call.
    patience: Duration,
    /// Once the database has proved unavailable, it is not waited for again.
    outage: Option<Error>,
}

impl Live {
    pub(super) fn new(source: SourceConfig, patience: Duration) -> Self {
        Self { source, patience, outage: None }
    }

    pub(super) fn find(&mut self, kin: &Kin, range: &KeyRange, limit: usize) -> Result<Finds> {
        let (root, range) = (kin.source.0.root.clone(), range.clone());
        let (records, has_more) = self.call(move |source| source.find_live(&root, &range, limit))?;
        Ok(Finds { records, has_more })
    }

    /// For work that only reads, since it may be given up.
    pub(super) fn call<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&SourceConfig) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let outcome = self.outage.clone().map_or_else(|| self.within_patience(work), Err);
        self.outage = outcome.as_ref().err().filter(|error| error.kind == ErrorKind::Unavailable).cloned();
        outcome
    }

    fn within_patience<T: Send + 'static>(
        &self,
        work: impl FnOnce(&SourceConfig) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let database = &self.source.database;
        let silent = |what: &str| {
            let cause = format!("the live database has not answered {what}");
            Error::new(ErrorKind::Unavailable, cause, "check that it is up and that no lock holds the job's tables")
        };
        STRAGGLERS.lock().retain(|(_, thread)| !thread.is_finished());
        if STRAGGLERS.lock().iter().filter(|(asked, _)| asked == database).count() >= MAX_STRAGGLERS {
            return Err(silent("earlier lookups yet"));
        }

        let (source, (sender, outcome)) = (self.source.clone(), mpsc::channel());
        let thread = Builder::new().name("lookup".into()).spawn(move || _ = sender.send(work(&source)));
        let thread = thread.map_err(|error| {
            Error::new(ErrorKind::Other, format!("cannot start a thread: {error}"), "raise the limit")
        })?;
        outcome.recv_timeout(self.patience).unwrap_or_else(|silence| {
            if silence == RecvTimeoutError::Disconnected {
                return Err(Error::new(
                    ErrorKind::Other,
                    "the lookup hit a bug in Ferry",
                    "report it with the node's log",
                ));
            }
            STRAGGLERS.lock().push((database.clone(), thread));
            Err(silent(&format!("within {:.0?}", self.patience)))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn a_silent_database_is_given_up_and_not_piled_with_calls() {
        let source = SourceConfig::new(Database::parse("sqlite:silent.db", Path::new("/nowhere")).unwrap());
        let (mut releases, mut causes) = (Vec::new(), Vec::new());
        for _ in 0..=MAX_STRAGGLERS {
            let (mut live, (release, held)) = (Live::new(source.clone(), Duration::ZERO), mpsc::channel::<()>());
            releases.push(release);
            let error = live.call(move |_| Ok(held.recv())).unwrap_err();
            assert_eq!(live.call(|_| Ok(())), Err(error.clone()));
            causes.push(error.cause);
        }
        assert!(causes.pop().unwrap().contains("earlier lookups"));
        assert!(causes.iter().all(|cause| cause.contains("within")));
    }
}
