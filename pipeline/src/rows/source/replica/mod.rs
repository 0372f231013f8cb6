//! Mode `log`: copies a job's tables, and then follows the database's own log. `docs/log.md` is the manual.
//!
//! A `session` holds the connections and the offset, and `opening` makes one from a cursor. It goes to a thread for
//! each pass, which takes turns at the `stream` of changes and at whatever is left to `copy`. `followed` turns one
//! table's changes into rows, and `spout` frames those as units.

mod copy;
mod followed;
mod logbook;
mod newcomers;
mod opening;
mod reread;
mod session;
mod spout;
mod stream;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub(super) use followed::Track;
use jiff::Timestamp;
use logbook::Logbook;
use parking_lot::Mutex;
use session::{Session, Signals};

use super::cursor::Place;
use super::plan::Planned;
use super::{Event, cut_off, no_thread};
use crate::rows::batch::Estimate;
use crate::rows::changelog::ChangeLog;
use crate::rows::config::{Mode, SourceConfig};
use crate::rows::reader::Canceller;
use crate::{Batch, Cursor, Error, ErrorKind, Finding, Interrupter, Pass, Remark, Result, Source, Tally, hash};

pub(in crate::rows) struct Replica {
    config: SourceConfig,
    folder: PathBuf,
    state: State,
    signals: Arc<Signals>,
    cancellers: Arc<Mutex<Vec<Canceller>>>,
    remarks: Vec<Remark>,
    estimates: Vec<Estimate>,
    changed_at: Option<Timestamp>,
}

enum State {
    Idle(Option<Box<Session>>),
    Reading(Receiver<Event>, JoinHandle<Result<Box<Session>>>),
    /// Further reads fail too, so that a broken pass never looks complete.
    Failed(Error),
}

impl Replica {
    pub(in crate::rows) fn new(config: SourceConfig, state: &Path) -> Self {
        let (signals, cancellers, remarks, estimates) = Default::default();
        let (folder, state) = (state.to_owned(), State::Idle(None));
        Self { config, folder, state, signals, cancellers, remarks, estimates, changed_at: None }
    }

    fn take_session(&mut self) -> Option<Box<Session>> {
        match std::mem::replace(&mut self.state, State::Idle(None)) {
            State::Idle(session) => session,
            State::Reading(..) | State::Failed(_) => None,
        }
    }

    fn begin(&mut self, from: &[u8], pass: Pass) -> Result<Tally> {
        let place = Place::decode(from).unwrap_or_default();
        let goes_on = matches!(pass, Pass::Next | Pass::Resume) && place.midway.is_none();
        let kept = self.take_session().filter(|session| goes_on && session.settled == place.settled);
        // Whatever is wrong with a session that was kept either passes, or shows again in a new one.
        let mut session = match kept.and_then(|mut session| session.survey().unwrap_or(false).then_some(session)) {
            Some(session) => session,
            None => {
                self.signals = Arc::new(self.signals.successor(place.settled));
                let (signals, cancellers) = (self.signals.clone(), self.cancellers.clone());
                Box::new(Session::open(&self.config, &self.folder, place, pass, signals, cancellers)?)
            }
        };
        self.remarks.extend(session.unfit.iter().map(|unfit| Remark::Missed(unfit.error.clone())));
        let expected;
        (expected, self.estimates) = session.estimate()?;
        self.launch(session).map(|()| expected)
    }

    fn launch(&mut self, mut session: Box<Session>) -> Result<()> {
        let (events, receiver) = mpsc::sync_channel(0);
        let pass = move || session.run(events).map(|()| session);
        let thread = thread::Builder::new().name("ferry-log".into()).spawn(pass).map_err(no_thread)?;
        self.state = State::Reading(receiver, thread);
        Ok(())
    }

    /// Lets go of the log up to what is applied. A scheduled job has hung up by the time that it hears of that.
    fn release(&self) -> Result<()> {
        let logbook = Logbook::open(&self.folder)?;
        let Some(offset) = logbook.offset_of(*self.signals.applied.lock())? else { return Ok(()) };
        let mut log = connect(&self.config)?;
        if log.identity()? == logbook.identity { log.release(offset) } else { Ok(()) }
    }

    fn wait(&mut self, patience: Duration) -> Result<Option<bool>> {
        let Some(mut session) = self.take_session() else { return Ok(None) };
        let has_news = if session.needs_survey() { None } else { Some(session.wait(patience)?) };
        match has_news {
            Some(true) => self.launch(session)?,
            _ => self.state = State::Idle(Some(session)),
        }
        Ok(has_news)
    }
}

impl Source for Replica {
    fn start(&mut self, from: &[u8], pass: Pass) -> Result<Tally> {
        self.begin(from, pass).inspect_err(|error| self.state = State::Failed(error.clone()))
    }

    fn read(&mut self) -> Result<Option<(Batch, Cursor)>> {
        loop {
            let event = match &self.state {
                State::Idle(_) => return Ok(None),
                State::Failed(error) => return Err(error.clone()),
                State::Reading(events, _) => events.recv(),
            };
            match event {
                Ok(Event::Batch(batch, cursor, changed_at)) => {
                    self.changed_at = changed_at;
                    return Ok(Some((Batch::Rows(*batch), cursor)));
                }
                Ok(Event::Note(note)) => self.remarks.push(Remark::Note(note)),
                Ok(Event::End(_)) | Err(_) => {
                    if let State::Reading(_, thread) = std::mem::replace(&mut self.state, State::Failed(cut_off()))
                        && let Ok(outcome) = thread.join()
                    {
                        self.state = outcome.map_or_else(State::Failed, |session| State::Idle(Some(session)));
                    }
                }
            }
        }
    }

    fn extend(&mut self, patience: Duration) -> Result<Option<bool>> {
        match &self.state {
            State::Reading(..) => Ok(Some(true)),
            State::Failed(error) => Err(error.clone()),
            State::Idle(_) => self.wait(patience).inspect_err(|error| self.state = State::Failed(error.clone())),
        }
    }

    fn changed_at(&self) -> Option<Timestamp> {
        self.changed_at
    }

    fn spooled(&mut self, cursor: &[u8]) {
        Place::decode(cursor).into_iter().for_each(|place| *self.signals.spooled.lock() = place.settled);
    }

    fn confirm(&mut self, cursor: &[u8]) -> Result<()> {
        Place::decode(cursor).into_iter().for_each(|place| *self.signals.applied.lock() = place.settled);
        let outcome = match &mut self.state {
            _ if self.config.lingers => Ok(()),
            State::Idle(Some(session)) => session.tidy().inspect_err(|_| self.state = State::Idle(None)),
            State::Idle(None) => self.release(),
            State::Reading(..) | State::Failed(_) => Ok(()),
        };
        // The next pass lets go of the log instead.
        outcome.or_else(|error| if error.kind == ErrorKind::Unavailable { Ok(()) } else { Err(error) })
    }

    fn take_remarks(&mut self) -> Vec<Remark> {
        std::mem::take(&mut self.remarks)
    }

    fn take_estimates(&mut self) -> Vec<Estimate> {
        std::mem::take(&mut self.estimates)
    }

    fn interrupter(&self) -> Option<Interrupter> {
        let cancellers = Arc::clone(&self.cancellers);
        Some(Box::new(move || {
            let cancellers = cancellers.lock().clone();
            cancellers.iter().for_each(|cancel| cancel());
        }))
    }

    fn halt(&mut self) {
        self.signals.is_stopped.store(true, Ordering::Relaxed);
        if let State::Reading(events, thread) = std::mem::replace(&mut self.state, State::Failed(cut_off())) {
            drop(events);
            let _ = thread.join();
        }
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.signals.is_stopped.store(true, Ordering::Relaxed);
    }
}

/// A slot's name must differ from those of the server's other databases.
fn try_connect(config: &SourceConfig) -> Result<Option<Box<dyn ChangeLog>>> {
    let connector = config.database.connector();
    let owner = format!("{}\0{}", config.owner, connector.name());
    connector.change_log(&format!("_ferry_{}", hash::hex(owner.as_bytes(), 16)))
}

fn connect(config: &SourceConfig) -> Result<Box<dyn ChangeLog>> {
    try_connect(config)?.ok_or_else(|| {
        let cause = format!("{} has no log that Ferry can follow", config.database);
        Error::new(ErrorKind::Config, cause, "use mode \"trigger\"")
    })
}

/// In another mode, it looks only for what an earlier version of the job left behind.
pub(super) fn check(config: &SourceConfig, tables: &[Planned]) -> Result<Vec<Finding>> {
    if config.mode == Mode::Log {
        return connect(config)?.check(&tables.iter().map(|planned| planned.table.as_ref()).collect::<Vec<_>>());
    }
    // A server that is too old to say has no slot of Ferry's.
    let retained = try_connect(config)?.and_then(|mut log| log.retained().ok().flatten());
    let warning = "the source still keeps its log for this job, which no longer reads it; run `ferry retire JOB`";
    Ok(retained.map(|_| Finding::Warning(warning.into())).into_iter().collect())
}

pub(super) fn retire(config: &SourceConfig) -> Result<Vec<String>> {
    try_connect(config)?.map_or(Ok(Vec::new()), |mut log| log.retire())
}

pub(in crate::rows) fn tend_log(config: &SourceConfig) -> Result<Option<u64>> {
    if config.mode != Mode::Log {
        return Ok(None);
    }
    let mut log = connect(config)?;
    // It may lose a race with the job, which then does the same.
    let _ = log.withdraw_harmful();
    log.retained()
}
