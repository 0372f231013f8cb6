//! From a cursor to a session: which tables the destination has, and whether the log still goes on from there.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;

use super::followed::{Followed, Standing};
use super::logbook::Logbook;
use super::newcomers::find_unfit;
use super::session::{Session, Signals, Upkeep, require};
use super::stream::Stream;
use crate::rows::changelog::{ChangeLog, Offset, Shape};
use crate::rows::config::SourceConfig;
use crate::rows::reader::{Canceller, Reader};
use crate::rows::schema::Name;
use crate::rows::source::choice::{Chosen, choose, widen_reload};
use crate::rows::source::cursor::Place;
use crate::rows::source::ledger::{Ledger, Position};
use crate::rows::source::opening::resume;
use crate::rows::source::plan::Plan;
use crate::rows::source::scope::would_double;
use crate::{Error, ErrorKind, Pass, Result};

struct Prepared {
    plan: Plan,
    shapes: HashMap<Name, Option<Shape>>,
    warnings: Vec<String>,
}

fn prepare(
    config: &SourceConfig,
    log: &mut dyn ChangeLog,
    reader: &mut dyn Reader,
    chosen: &[Chosen],
) -> Result<Prepared> {
    let names: Vec<_> = chosen.iter().map(|chosen| &chosen.name).collect();
    // Before any refusal, since it also withdraws a table that can no longer be published without harm.
    let published = log.publish(&names);
    // Before the plan, so that a change in between shows in the next survey.
    let shapes = names.iter().copied().cloned().zip(log.shapes(&names)?).collect();
    let plan = Plan::new(config, reader, chosen)?;
    let warnings = require(log, plan.tables.iter().map(|planned| planned.table.as_ref()))?;
    published.map(|()| Prepared { plan, shapes, warnings })
}

impl Session {
    pub(super) fn open(
        config: &SourceConfig,
        folder: &Path,
        place: Place,
        pass: Pass,
        signals: Arc<Signals>,
        cancellers: Arc<Mutex<Vec<Canceller>>>,
    ) -> Result<Self> {
        let (mut log, mut reader) = (super::connect(config)?, config.database.connector().reader()?);
        let stopped = Arc::clone(&signals);
        let stop: Canceller = Arc::new(move || stopped.is_stopped.store(true, Ordering::Relaxed));
        *cancellers.lock() = vec![stop, log.canceller(), reader.canceller()];
        if config.changes_hands {
            log.evict()?;
        }

        let mut notes = Vec::new();
        let mut chosen = choose(config, reader.as_mut(), &mut notes)?;
        if pass == Pass::Reload {
            widen_reload(config, reader.as_mut(), &mut chosen, &mut notes)?;
        }
        let (ledger, mut unfit) = (Ledger::open(folder)?, Vec::new());
        let mut prepared = prepare(config, log.as_mut(), reader.as_mut(), &chosen);
        if prepared.as_ref().is_err_and(|error| error.kind != ErrorKind::Unavailable) {
            let sent = ledger.all(place.settled.version)?;
            let is_new = |chosen: &&Chosen| !sent.contains_key(&chosen.name.quoted());
            if !chosen.iter().all(|chosen| is_new(&chosen)) {
                unfit = find_unfit(config, log.as_mut(), reader.as_mut(), chosen.iter().filter(is_new))?;
            }
            if !unfit.is_empty() {
                chosen.retain(|chosen| unfit.iter().all(|unfit| unfit.chosen.name != chosen.name));
                prepared = prepare(config, log.as_mut(), reader.as_mut(), &chosen);
            }
        }
        let Prepared { plan, mut shapes, warnings } = prepared?;

        let midway = place.midway.filter(|_| pass == Pass::Resume);
        let interrupted = midway.and_then(|midway| resume(&plan, midway, &mut notes));
        let settled = interrupted.as_ref().map_or(place.settled, |midway| midway.pending);
        let tables = plan.tables.into_iter().map(|planned| {
            let shape = shapes.remove(planned.name()).flatten().ok_or_else(|| {
                let cause = format!("table {} was dropped as it was being read", planned.name());
                Error::new(ErrorKind::Unavailable, cause, "run the job again")
            })?;
            Ok(Followed::new(planned, shape, Standing::New, config.appends))
        });
        let mut session = Self {
            tables: tables.collect::<Result<_>>()?,
            fingerprint: plan.fingerprint,
            config: config.clone(),
            folder: folder.to_owned(),
            logbook: Logbook::open(folder)?,
            stream: Stream::new(config.small_batches),
            upkeep: Upkeep::new(),
            ledger,
            unfit,
            log,
            reader,
            signals,
            cancellers,
            settled,
            interrupted,
            notes,
        };
        session.recall(pass)?;
        match session.find_offset()? {
            Some(offset) => session.go_on_from(offset, pass)?,
            None => {
                session.establish()?;
                session.notes.extend(warnings);
            }
        }
        if session.interrupted.is_some() {
            session.settled.version = place.settled.version;
        }
        Ok(session)
    }

    /// Gives each table the standing that the ledger has for it.
    fn recall(&mut self, pass: Pass) -> Result<()> {
        let version = self.settled.version;
        let is_forgotten = version > 0 && !self.ledger.has(version)?;
        self.ledger.rewind(version)?;
        if is_forgotten {
            self.notes.push("this node no longer knows how far each table was read, so all are copied afresh".into());
            self.tables.iter_mut().for_each(|table| table.standing = Standing::Void);
            return Ok(());
        }
        let (mut positions, mut void) = (self.ledger.all(version)?, Vec::new());
        let (appends, mut moved) = (self.config.appends, None);
        let mut recalled = Vec::new();
        for (index, table) in self.tables.iter_mut().enumerate() {
            let (name, chosen) = (table.planned.name(), &table.planned.chosen);
            let is_reloaded = pass == Pass::Reload && chosen.reloads;
            let Some(Position { scope, columns, track, .. }) = positions.remove(&name.quoted()) else {
                table.standing = if is_reloaded { Standing::Void } else { Standing::New };
                continue;
            };
            moved = chosen.scope.moved_from(&scope, appends)?.or(moved);
            // The destination may have some of the changes already, which only a key makes harmless.
            let would_repeat = pass == Pass::Resync && table.planned.table.key.is_empty() && !appends;
            match track.filter(|_| scope == chosen.scope && !is_reloaded && !would_repeat) {
                Some(track) => {
                    table.standing = Standing::Tracked(*track);
                    recalled.push((index, columns));
                }
                None if appends => return Err(would_double(&format!("table {name} or its settings were replaced"))),
                None => {
                    table.standing = Standing::Void;
                    void.push(name.quoted());
                }
            }
        }
        self.notes.extend(moved.map(|moved| {
            format!("{moved}, so its tables are copied afresh; the old database may still keep its log for the job")
        }));
        // A table that has left the job misses changes from now on.
        let left = positions.iter().filter(|(_, position)| position.track.is_some()).map(|(name, _)| name);
        self.ledger.void(void.iter().chain(left))?;
        if self.tables.iter().any(|table| table.track().is_some()) {
            // Before the tables are compared with their tracks, since a gap explains whatever that would find.
            self.check_gap(pass)?;
        }
        recalled.into_iter().try_for_each(|(index, columns)| self.reconcile(index, &columns))
    }

    /// Changes that went unseen are an error, unless the pass is there to mend things.
    fn check_gap(&mut self, pass: Pass) -> Result<()> {
        let gap = match self.logbook.offset_of(self.settled)? {
            None => Some("this node no longer knows which log it was reading".to_owned()),
            Some(offset) => match self.log.gap(offset)? {
                None if self.log.identity()? != self.logbook.identity => {
                    Some(format!("the log of {} is no longer the one that the job was reading", self.config.database))
                }
                gap => gap,
            },
        };
        let Some(gap) = gap else { return Ok(()) };
        if self.config.appends {
            return Err(would_double(&gap));
        }
        if matches!(pass, Pass::Next | Pass::Resume) {
            let cause = format!("{gap}, so changes may be missing");
            return Err(Error::new(ErrorKind::Config, cause, "run the job with --reload"));
        }
        self.notes.push(format!("{gap}; all tables are copied afresh"));
        let names: Vec<_> = self.tables.iter().map(|table| table.planned.name().quoted()).collect();
        self.tables.iter_mut().for_each(|table| table.standing = Standing::Void);
        self.ledger.void(&names)
    }

    /// `None` if no table depends on the log so far.
    fn find_offset(&self) -> Result<Option<Offset>> {
        let is_needed = self.tables.iter().any(|table| table.track().is_some());
        if is_needed { self.logbook.offset_of(self.settled) } else { Ok(None) }
    }

    fn go_on_from(&mut self, offset: Offset, pass: Pass) -> Result<()> {
        (self.stream.offset, self.stream.goal) = (offset, self.log.head()?);
        // Until then the destination has rows of different moments, which no unit may leave it with.
        if pass == Pass::Resync || self.interrupted.is_some() {
            self.stream.whole_until = self.stream.goal;
        }
        Ok(())
    }

    fn establish(&mut self) -> Result<()> {
        let offset = self.log.establish()?;
        self.logbook.begin_era(self.log.identity()?, self.ledger.head())?;
        (self.settled.round, self.stream.offset, self.interrupted) = (offset, offset, None);
        Ok(())
    }
}
