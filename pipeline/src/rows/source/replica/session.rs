//! A job's connections and its place in the log, kept in step with the source's tables.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::followed::{Followed, Standing};
use super::logbook::Logbook;
use super::newcomers::{Unfit, find_unfit};
use super::spout::Spout;
use super::stream::Stream;
use crate::rows::changelog::{ChangeLog, Drift, Offset, Shape};
use crate::rows::config::SourceConfig;
use crate::rows::reader::{Canceller, Reader};
use crate::rows::schema::{Name, Table};
use crate::rows::source::Event;
use crate::rows::source::choice::choose;
use crate::rows::source::cursor::{Midway, Progress};
use crate::rows::source::ledger::Ledger;
use crate::rows::source::plan::Planned;
use crate::rows::source::scope::would_double;
use crate::{Finding, Result};

/// How often to look for new tables, and for changes that the log does not show.
const SURVEY_EVERY: Duration = Duration::from_secs(10);
const TIDY_EVERY: Duration = Duration::from_secs(1);
/// A successor knows only of the lulls that have been handed on to it, which takes about a second.
const RIPE_AFTER: Duration = Duration::from_secs(10);

/// Up to this much log is kept for changes that are spooled but not applied, so that `cancel` needs no new copy.
const MAX_KEPT_FOR_REWIND: Offset = 256 << 20;

/// What the caller tells a session, even while it is on its thread.
#[derive(Default)]
pub(super) struct Signals {
    pub applied: Mutex<Progress>,
    pub spooled: Mutex<Progress>,
    pub is_stopped: AtomicBool,
}

impl Signals {
    /// Stops this one's session, in favour of one that starts at `from`.
    pub(super) fn successor(&self, from: Progress) -> Self {
        self.is_stopped.store(true, Ordering::Relaxed);
        let applied = Some(*self.applied.lock()).filter(|applied| applied.round <= from.round).unwrap_or(from);
        Self { applied: applied.into(), spooled: from.into(), is_stopped: false.into() }
    }
}

pub(super) struct Session {
    pub config: SourceConfig,
    pub folder: PathBuf,
    pub log: Box<dyn ChangeLog>,
    pub reader: Box<dyn Reader>,
    pub ledger: Ledger,
    pub logbook: Logbook,
    pub signals: Arc<Signals>,
    pub cancellers: Arc<Mutex<Vec<Canceller>>>,
    /// Parents come before their children.
    pub tables: Vec<Followed>,
    pub unfit: Vec<Unfit>,
    /// Of the plan that `tables` came from.
    pub fingerprint: [u8; 32],
    /// As the last unit's cursor has it.
    pub settled: Progress,
    /// A copy that is to go on.
    pub interrupted: Option<Midway>,
    pub stream: Stream,
    pub notes: Vec<String>,
    pub upkeep: Upkeep,
}

pub(super) struct Upkeep {
    surveyed: Instant,
    tidied: Instant,
    noted: Offset,
    released: Offset,
    confirmed_version: i64,
    /// An offset that may be released once it has waited long enough, and since when it has.
    ripening: Option<(Instant, Offset)>,
}

impl Upkeep {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self { surveyed: now, tidied: now, noted: 0, released: 0, confirmed_version: 0, ripening: None }
    }

    /// What may be released now, when the log is `needed` from here. What a session began with is ripe at once.
    fn ripen(&mut self, needed: Offset) -> Offset {
        if self.ripening.is_some_and(|(since, _)| since.elapsed() < RIPE_AFTER) {
            return self.released;
        }
        self.ripening.replace((Instant::now(), needed)).map_or(needed, |(_, ripe)| ripe)
    }
}

impl Session {
    /// One pass. It ends once the stream has reached its goal, and nothing is left to copy.
    pub(super) fn run(&mut self, events: SyncSender<Event>) -> Result<()> {
        if self.stream.tail.is_none() || self.stream.is_between_units() {
            self.copy_whole(&events)?;
        }
        loop {
            self.unit(Spout::new(&events, self.settled))?;
            if self.stream.offset >= self.stream.goal && !self.copy_whole(&events)? && !self.copy_range(&events)? {
                break;
            }
        }
        if !self.config.lingers {
            self.tidy()?;
            self.stream.hang_up();
        }
        Ok(())
    }

    pub(super) fn needs_survey(&self) -> bool {
        self.upkeep.surveyed.elapsed() >= SURVEY_EVERY
    }

    /// Readies it for another pass. Returns false if the job now has other tables.
    pub(super) fn survey(&mut self) -> Result<bool> {
        let chosen = choose(&self.config, self.reader.as_mut(), &mut Vec::new())?;
        let mut known: Vec<_> = self.tables.iter().map(|table| table.planned.name()).collect();
        known.extend(self.unfit.iter().map(|unfit| &unfit.chosen.name));
        known.sort();
        let is_gone = |table: &Followed| matches!(table.standing, Standing::Gone);
        if !known.into_iter().eq(chosen.iter().map(|chosen| &chosen.name)) || self.tables.iter().any(is_gone) {
            return Ok(false);
        }
        let unfit = self.unfit.iter().map(|unfit| &unfit.chosen);
        if find_unfit(&self.config, self.log.as_mut(), self.reader.as_mut(), unfit)?.len() < self.unfit.len() {
            return Ok(false);
        }
        self.reshape()?;
        (self.stream.goal, self.upkeep.surveyed) = (self.log.head()?, Instant::now());
        Ok(true)
    }

    /// Takes up the tables' present definitions.
    pub(super) fn reshape(&mut self) -> Result<()> {
        let is_as_known = |(table, shape): (&Followed, &Option<Shape>)| {
            matches!(table.standing, Standing::Gone) || shape.as_ref() == Some(&table.shape)
        };
        let names: Vec<_> = self.tables.iter().map(|table| table.planned.name().clone()).collect();
        let names: Vec<_> = names.iter().collect();
        if self.tables.iter().zip(&self.log.shapes(&names)?).all(is_as_known) {
            return Ok(());
        }
        let published = self.log.publish(&names);
        let mut altered = Vec::new();
        for (index, shape) in self.log.shapes(&names)?.into_iter().enumerate() {
            match shape {
                _ if is_as_known((&self.tables[index], &shape)) => {}
                Some(shape) => {
                    let old = &self.tables[index].planned;
                    let planned = Planned::new(&self.config, self.reader.as_mut(), &old.chosen)?;
                    altered.push((index, Planned { ends_unit: old.ends_unit, ..planned }, shape));
                }
                None => {
                    self.ledger.void([&names[index].quoted()])?;
                    self.tables[index].clear();
                    self.tables[index].standing = Standing::Gone;
                }
            }
        }
        require(self.log.as_mut(), altered.iter().map(|(_, planned, _)| planned.table.as_ref()))?;
        published?;
        for (index, planned, shape) in altered {
            self.stream.flush(&mut self.tables[index])?;
            let table = &mut self.tables[index];
            let columns = table.position().columns;
            (table.planned, table.shape, self.fingerprint) = (planned, shape, [0; 32]);
            self.reconcile(index, &columns)?;
        }
        self.stream.watch(&self.tables)
    }

    /// Brings a table's track to its present shape. The destination has it with these `columns`.
    pub(super) fn reconcile(&mut self, index: usize, columns: &[String]) -> Result<()> {
        let Followed { planned, shape, standing: Standing::Tracked(track), is_news, .. } = &mut self.tables[index]
        else {
            return Ok(());
        };
        if track.shape == *shape {
            return Ok(());
        }
        let (drift, table) = (self.log.drift(&track.shape, shape)?, &planned.table);
        let has_new_key = !table.key_columns().map(|column| &column.name).eq(&track.key);
        // Without a key, all its columns tell a row from the others.
        let has_new_identity = track.key.is_empty() && !table.columns.iter().map(|column| &column.name).eq(columns);
        (track.shape, *is_news) = (shape.clone(), true);
        if !self.config.appends && (has_new_key || has_new_identity) {
            return self.lose(index, "had its key or its columns changed");
        }
        self.stream.touch(index, &mut self.tables[index]);
        self.absorb(index, drift)
    }

    pub(super) fn absorb(&mut self, index: usize, drift: Drift) -> Result<()> {
        if !self.tables[index].absorb(drift) {
            return self.lose(index, "was changed in a way that the log does not show");
        }
        if self.tables[index].backlog().is_some() {
            // The log may have older values, which must not follow those that are read now.
            self.stream.goal = self.log.head()?;
            self.stream.touch(index, &mut self.tables[index]);
        }
        Ok(())
    }

    /// Gives up following a table until it has been copied whole.
    pub(super) fn lose(&mut self, index: usize, what_happened: &str) -> Result<()> {
        let table = &mut self.tables[index];
        let name = table.planned.name();
        if self.config.appends {
            return Err(would_double(&format!("table {name} {what_happened}")));
        }
        // In every version, since from now on the log is let go of without regard to this table.
        self.ledger.void([&name.quoted()])?;
        self.notes.push(format!("table {name} {what_happened}, so it is copied afresh"));
        (table.standing, table.is_news) = (Standing::Void, false);
        table.clear();
        Ok(())
    }

    pub(super) fn tidy_if_due(&mut self) -> Result<()> {
        if self.upkeep.tidied.elapsed() >= TIDY_EVERY { self.tidy() } else { Ok(()) }
    }

    /// Lets go of the log, and of the positions, that no pass will need.
    pub(super) fn tidy(&mut self) -> Result<()> {
        let (applied, spooled) = (*self.signals.applied.lock(), *self.signals.spooled.lock());
        let (upkeep, offset) = (&mut self.upkeep, self.stream.offset);
        upkeep.tidied = Instant::now();
        let ripe = self.config.changes_hands.then(|| self.logbook.offset_of(applied)).transpose()?;
        let ripe = ripe.map(|needed| upkeep.ripen(needed.unwrap_or(0)));
        if self.stream.is_between_units() && offset > upkeep.noted.max(self.settled.round) {
            self.logbook.note_lull(self.settled.round, offset, applied.round.min(self.settled.round))?;
            upkeep.noted = offset;
        }
        if std::mem::replace(&mut upkeep.confirmed_version, applied.version) != applied.version {
            self.ledger.confirm(applied.version)?;
        }
        let rewind = self.logbook.offset_of(spooled)?.map(|spooled| spooled - MAX_KEPT_FOR_REWIND);
        let needed = ripe.unwrap_or(self.logbook.offset_of(applied)?.max(rewind).unwrap_or(0));
        if needed.min(offset) > upkeep.released {
            upkeep.released = needed.min(offset);
            match &mut self.stream.tail {
                Some(tail) => tail.release(upkeep.released)?,
                None => self.log.release(upkeep.released)?,
            }
        }
        Ok(())
    }

    pub(super) fn names(&self, indexes: &[usize]) -> Vec<Name> {
        indexes.iter().map(|&index| self.tables[index].planned.name().clone()).collect()
    }
}

/// Stops at the first fault, and returns the warnings.
pub(super) fn require<'a>(log: &mut dyn ChangeLog, tables: impl Iterator<Item = &'a Table>) -> Result<Vec<String>> {
    let findings = log.check(&tables.collect::<Vec<_>>())?.into_iter().filter_map(|finding| match finding {
        Finding::Fine(_) => None,
        Finding::Warning(warning) => Some(Ok(warning)),
        Finding::Fault(error) => Some(Err(error)),
    });
    findings.collect()
}
