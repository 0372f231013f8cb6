//! From a cursor to a pass that is ready to read: its snapshot, its plan and its first table.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::choice::{choose, widen_reload};
use super::cursor::{Midway, Place, Progress};
use super::ledger::Ledger;
use super::log::Changes;
use super::plan::Plan;
use super::reading::Reading;
use super::triggers::{Triggers, blind_spots};
use super::window::Horizon;
use crate::rows::batch::{Digest, Estimate};
use crate::rows::config::{Mode, SourceConfig, Start};
use crate::rows::reader::{Canceller, Reader};
use crate::{Pass, Result, Tally};

/// What a source keeps from one pass to the next.
pub(super) struct Job {
    pub config: SourceConfig,
    /// `None` in mode `full`, which has no state.
    pub folder: Option<PathBuf>,
    pub ledger: Option<Ledger>,
    /// Only a trigger job stays connected.
    pub triggers: Option<Triggers>,
    pub reader: Option<Box<dyn Reader>>,
    pub notes: Vec<String>,
    pub estimates: Vec<Estimate>,
    /// Of the latest pass's connections.
    pub cancellers: Arc<Mutex<Vec<Canceller>>>,
}

/// A snapshot, and what is to be read under it.
struct Outset {
    plan: Plan,
    changes: Option<Changes>,
    /// The round that the pass will have read.
    round: i64,
}

impl Job {
    pub(super) fn open_ledger(&mut self) -> Result<()> {
        if self.ledger.is_none() {
            self.ledger = self.folder.as_deref().map(Ledger::open).transpose()?;
        }
        Ok(())
    }

    /// `None` if it is plain that there is nothing to read.
    pub(super) fn open(&mut self, from: &[u8], pass: Pass) -> Result<Option<(Reading, Tally)>> {
        let mode = self.config.mode;
        let place = Place::decode(from);
        if pass == Pass::Resume && place.as_ref().is_some_and(|place| place.midway.is_none()) {
            return Ok(None);
        }
        let mut place = place.unwrap_or_default();
        place.midway.take_if(|_| pass != Pass::Resume);
        let mut reload = place.midway.as_ref().map_or(pass == Pass::Reload, |midway| midway.reload);
        let mut start = self.config.start;
        self.open_ledger()?;
        let version = place.midway.as_ref().map_or(place.settled, |midway| midway.pending).version;
        match &self.ledger {
            Some(ledger) if version > 0 && !ledger.has(version)? => {
                self.notes
                    .push("this node no longer knows how far each table was read, so all are copied afresh".into());
                (place, reload, start) = (Place::default(), false, Start::Beginning);
            }
            Some(_) => {}
            None => place.settled = Progress::default(),
        }

        let mut reader = match self.reader.take() {
            Some(reader) => reader,
            None => self.config.database.connector().reader()?,
        };
        *self.cancellers.lock() = vec![reader.canceller()];
        let asked = Instant::now();
        let mut oldest = if mode == Mode::Incremental { reader.oldest_transaction()? } else { Duration::ZERO };
        let outset = match mode {
            Mode::Trigger => self.open_log(reader.as_mut(), &mut place, reload, pass)?,
            _ => {
                oldest = oldest.max(self.take_snapshot(reader.as_mut())?);
                None
            }
        };
        let lookback = self.config.lookback.unwrap_or(SourceConfig::DEFAULT_LOOKBACK);
        let horizon = Horizon { now: Timestamp::now(), delay: lookback.saturating_add(oldest + asked.elapsed()) };
        let Outset { plan, changes, round } = match outset {
            Some(outset) => outset,
            None if mode == Mode::Trigger => {
                self.reader = Some(reader);
                return Ok(None);
            }
            None => {
                let mut chosen = choose(&self.config, reader.as_mut(), &mut self.notes)?;
                if reload {
                    widen_reload(&self.config, reader.as_mut(), &mut chosen, &mut self.notes)?;
                }
                self.config.shard.iter().filter(|_| mode == Mode::Full).try_for_each(|it| it.check_whole(&chosen))?;
                chosen.retain(|chosen| mode != Mode::Full || !reload || chosen.reloads);
                let mut plan = Plan::new(&self.config, reader.as_mut(), &chosen)?;
                self.config.shard.iter().try_for_each(|shard| shard.narrow_plan(&mut plan, reader.dialect(), mode))?;
                Outset { plan, changes: None, round: 0 }
            }
        };

        let pending = Progress { round, ..place.settled };
        let beginning = Midway { plan: plan.fingerprint, reload, pending, ..Midway::default() };
        let from = place.midway.and_then(|midway| resume(&plan, midway, &mut self.notes)).unwrap_or(beginning);
        let copies = place.settled.version == 0 || reload;
        let expected = if copies { self.estimate(reader.as_mut(), &plan, &from)? } else { Tally::default() };
        let forks = match self.config.shards as usize {
            shards @ 2.. if copies && self.config.query.is_none() => reader.fork(shards - 1)?,
            _ => Vec::new(),
        };
        self.cancellers.lock().extend(forks.iter().map(|fork| fork.canceller()));
        let readers = [reader].into_iter().chain(forks).collect();
        let (resends, appends, settled) = (pass == Pass::Resync, self.config.appends, place.settled);
        let mut reading = Reading { readers, plan, mode, start, horizon, changes, resends, appends, settled, from };
        reading.hold(reading.from.table)?;
        Ok(Some((reading, expected)))
    }

    /// Takes up the one that the run's shards share, or else a new one. Says how old a transaction that it misses may be.
    fn take_snapshot(&mut self, reader: &mut dyn Reader) -> Result<Duration> {
        if let Some(snapshot) = self.config.shard.as_ref().and_then(|shard| shard.snapshot.as_ref()) {
            if reader.begin_at(&snapshot.name)? {
                return Ok(Timestamp::now().duration_since(snapshot.misses_since).unsigned_abs());
            }
            self.notes.push("the run's snapshot was lost, so some shards have their rows as they stood later".into());
        }
        reader.begin().map(|()| Duration::ZERO)
    }

    /// Triggers are in place before a round is claimed, and that comes before the snapshot. So whatever the snapshot
    /// misses is in a later round.
    fn open_log(
        &mut self,
        reader: &mut dyn Reader,
        place: &mut Place,
        reload: bool,
        pass: Pass,
    ) -> Result<Option<Outset>> {
        let Self { config, ledger: Some(ledger), triggers, notes, .. } = self else { return Err(super::cut_off()) };
        let triggers = match triggers {
            Some(triggers) => triggers,
            None => triggers.insert(Triggers::connect(config)?),
        };
        let Progress { version, round: read } = place.settled;
        let rounds = triggers.log.rounds()?.filter(|rounds| (rounds.pruned..=rounds.claimed).contains(&read));
        if let Some(rounds) = rounds.filter(|_| !reload && place.midway.is_none())
            && let Some(mut tables) = triggers.steady_tables(config, reader, ledger, version)?
        {
            if !triggers.log.has_entries_after(read)? {
                return Ok(None);
            }
            let round = triggers.log.claim(rounds)?;
            reader.begin()?;
            let mut changes = triggers.log.changes(reader, read)?;
            if !changes.tags.keys().any(|tag| tables.contains_key(tag)) {
                // Only a table that has left the job changed. An empty load takes the cursor past its entries.
                changes.tags.extend(tables.keys().min().map(|tag| (tag.clone(), false)));
            }
            let mut changed: Vec<_> = changes.tags.keys().filter_map(|tag| tables.remove(tag)).collect();
            changed.sort_by(|one, other| one.name.cmp(&other.name));
            let plan = Plan::new(config, reader, &changed)?;
            // A table with a new key needs new triggers, and only a plan of all tables can resume a copy.
            if plan.tables.iter().all(|planned| changes.tags.get(&changes.tag(planned)) == Some(&false)) {
                return Ok(Some(Outset { plan, changes: Some(changes), round }));
            }
            reader.end()?;
        }

        let mut chosen = choose(config, reader, notes)?;
        if reload {
            widen_reload(config, reader, &mut chosen, notes)?;
        }
        let before = Plan::new(config, reader, &chosen)?;
        let version = place.midway.as_ref().map_or(version, |midway| midway.pending.version);
        let mends = reload || pass == Pass::Resync;
        let at = Progress { version, round: read };
        let (rounds, was_aligned) = triggers.align(config, &before, ledger, at, mends, notes)?;
        if !was_aligned {
            place.midway = None;
            notes.extend(blind_spots(reader, &chosen.iter().map(|chosen| &chosen.name).collect::<Vec<_>>())?);
        }
        place.settled.round = read.max(rounds.pruned);
        let round = triggers.log.claim(rounds)?;
        reader.begin()?;
        let plan = Plan::new(config, reader, &chosen)?;
        if plan.fingerprint != before.fingerprint {
            return Err(super::changed());
        }
        Ok(Some(Outset { plan, changes: Some(triggers.log.changes(reader, place.settled.round)?), round }))
    }

    /// What is left to copy.
    fn estimate(&mut self, reader: &mut dyn Reader, plan: &Plan, from: &Midway) -> Result<Tally> {
        let tables = &plan.tables[from.table..];
        let whole = tables.iter().filter(|it| it.chosen.query.is_none() && it.chosen.settings.filter.is_none());
        let estimates = whole.map(|it| Ok(Estimate { table: it.name().clone(), rows: reader.estimate(&it.source)? }));
        self.estimates = estimates.collect::<Result<_>>()?;
        let rows = self.estimates.iter().fold(0u64, |rows, estimate| rows.saturating_add(estimate.rows));
        Ok(Tally { tables: tables.len() as u64, rows: rows.saturating_sub(from.sent.rows), ..Tally::default() })
    }
}

/// Where an interrupted pass goes on, if it can.
pub(super) fn resume(plan: &Plan, midway: Midway, notes: &mut Vec<String>) -> Option<Midway> {
    let Some(planned) = plan.tables.get(midway.table).filter(|_| midway.plan == plan.fingerprint) else {
        notes.push("the tables changed while the run was interrupted, so it starts again".into());
        return None;
    };
    let (name, resumes) = (planned.name(), !midway.lanes.is_empty());
    let from = match resumes {
        true => format!("after row {} of table {name}", midway.sent.rows),
        false => format!("at the start of table {name}"),
    };
    notes.push(format!("the run resumes {from} under a new snapshot; rows from there on are as they stand now"));
    Some(Midway { sent: if resumes { midway.sent } else { Digest::default() }, ..midway })
}
