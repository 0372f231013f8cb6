//! Stores nodes' events.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use ferry_protocol::StreamId;
use ferry_protocol::monitor::{Event, Heartbeat, Missed, Run, State, Tally, Verification};
use jiff::Timestamp;
use rusqlite::Transaction;

use super::gauges::combine;
use super::series::Samples;
use super::{Node, Outcome, Store, abridged, fit, logs, outcomes, retention};
use crate::api::views::Point;
use crate::changes::Topic;
use crate::text::clip;
use crate::{Config, Error, Result};

const HEARTBEAT_SIZE: usize = 2 << 20;
pub(super) const NAME_SIZE: usize = 200;
const MOST_BOOKMARKS: u32 = 256;
/// For so long, a heartbeat is not replaced by an earlier one out of another stream's backlog.
const HEARTBEAT_PRECEDENCE: Duration = Duration::from_secs(30);

/// Events out of one node's stream, and how far the stream has been read with them.
pub(crate) struct Parcel {
    pub(crate) node: String,
    pub(crate) stream: StreamId,
    pub(crate) events: Vec<Event>,
    pub(crate) bookmark: Vec<u8>,
}

/// A parcel while it is being stored.
struct Batch<'a> {
    transaction: &'a Transaction<'a>,
    node: &'a mut Node,
    stream: StreamId,
    now: Timestamp,
    samples: Samples,
    heartbeat_json: Option<String>,
    log_lines: u32,
    has_outcomes: bool,
}

impl Store {
    /// Whichever caller gets its turn first writes the parcels of all who wait, so a slow disk is synced once for many.
    pub(crate) fn record(&self, parcel: Parcel, config: &Config) -> Result<()> {
        let (receipt, outcome) = mpsc::channel();
        self.waiting.lock().push((parcel, receipt));
        let _turn = self.recording.lock();
        if let Ok(outcome) = outcome.try_recv() {
            return outcome;
        }
        let (parcels, receipts): (Vec<_>, Vec<_>) = std::mem::take(&mut *self.waiting.lock()).into_iter().unzip();
        let outcomes = self.commit(parcels, config).unwrap_or_else(|error| vec![Err(error); receipts.len()]);
        receipts.into_iter().zip(outcomes).for_each(|(receipt, outcome)| _ = receipt.send(outcome));
        let lost = |_| Err(Error::internal("the events were not stored", "look in the monitor's log"));
        outcome.try_recv().unwrap_or_else(lost)
    }

    fn commit(&self, parcels: Vec<Parcel>, config: &Config) -> Result<Vec<Result<()>>> {
        let (mut changed, mut topics, mut outcomes) = (BTreeMap::new(), Vec::new(), Vec::new());
        self.database.write_blocking(|transaction| {
            for Parcel { node: name, stream, events, bookmark } in parcels {
                let known = changed.get(&name).cloned().or_else(|| self.nodes.read().get(&name).cloned());
                let mut node = known.map_or_else(|| Node::new(&name), Arc::unwrap_or_clone);
                // One node's bad parcel must not undo the others'.
                transaction.execute_batch("SAVEPOINT parcel")?;
                let outcome = Batch::new(transaction, &mut node, stream).store(events, &bookmark, config);
                transaction.execute_batch(if outcome.is_ok() { "RELEASE parcel" } else { "ROLLBACK TO parcel" })?;
                outcomes.push(outcome.map(|news| {
                    topics.extend(news.into_iter().flatten());
                    changed.insert(name, Arc::new(node));
                }));
            }
            logs::index(transaction)
        })?;
        self.nodes.write().extend(changed);
        self.ticks.send_replace(());
        topics.into_iter().for_each(|topic| self.changes.announce(topic));
        Ok(outcomes)
    }
}

impl<'a> Batch<'a> {
    fn new(transaction: &'a Transaction<'a>, node: &'a mut Node, stream: StreamId) -> Self {
        let (now, samples) = (Timestamp::now(), Samples::default());
        (node.heard, node.quiet_since) = (Some(now), Instant::now());
        Self { transaction, node, stream, now, samples, heartbeat_json: None, log_lines: 0, has_outcomes: false }
    }

    /// Says what has changed besides the node itself.
    fn store(mut self, events: Vec<Event>, bookmark: &[u8], config: &Config) -> Result<[Option<Topic>; 2]> {
        self.transaction.prepare_cached("INSERT OR IGNORE INTO usage(node) VALUES (?)")?.execute([&self.node.name])?;
        events.into_iter().try_for_each(|event| self.add(event))?;
        self.samples.points().for_each(|point| self.node.gauges.totals.absorb(point));
        self.store_node(bookmark)?;
        let (transaction, name) = (self.transaction, &self.node.name);
        let has_points = self.samples.store(transaction, name, self.now, config.keep)?;
        if self.has_outcomes {
            retention::cap_outcomes(transaction, name, retention::OUTCOME_BYTES)?;
        }
        if self.log_lines > 0 {
            logs::count(transaction, name, self.log_lines.into())?;
            retention::cap_logs(transaction, config.max_log_lines, self.log_lines)?;
        }
        Ok([(self.has_outcomes || has_points).then_some(Topic::Runs), (self.log_lines > 0).then_some(Topic::Logs)])
    }

    fn add(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Heartbeat(heartbeat) => self.add_heartbeat(*heartbeat)?,
            Event::Run(run) => self.add_run(*run)?,
            Event::Missed(missed) => {
                self.add_outcome(Outcome::Missed(Missed { job: job_name(&missed.job), ..missed }))?;
            }
            Event::Verified(result) => {
                self.add_outcome(Outcome::Verified(Verification { job: job_name(&result.job), ..result }))?;
            }
            Event::Log(line) => {
                logs::insert(self.transaction, &self.node.name, line, self.now)?;
                self.log_lines += 1;
            }
            Event::Answer { .. } | Event::Unknown => {}
        }
        Ok(())
    }

    fn add_heartbeat(&mut self, heartbeat: Heartbeat) -> Result<()> {
        let is_earlier = self.node.heartbeat.as_ref().is_some_and(|latest| heartbeat.time < latest.time);
        let is_rival = |(stream, time): (_, Instant)| stream != self.stream && time.elapsed() < HEARTBEAT_PRECEDENCE;
        if is_earlier && self.node.beat.is_some_and(is_rival) {
            return Ok(());
        }
        let fitted = fit(heartbeat, HEARTBEAT_SIZE)?;
        let (mut heartbeat, mut json) = (fitted.value, fitted.json);
        if fitted.is_cut {
            heartbeat.config_errors.push(
                "this node's status is over 2 MiB, so the monitor shows only part of it; \
                 `ferry status` on the node shows it all"
                    .into(),
            );
            json = serde_json::to_string(&heartbeat)?;
        }
        self.node.gauges.read(&heartbeat, self.now);
        let time = self.own_time(heartbeat.time);
        let before = self.node.heartbeat.clone().filter(|before| before.started == heartbeat.started);
        let jobs_before = before.iter().flat_map(|before| &before.jobs);
        let counted: BTreeMap<_, _> = jobs_before.filter_map(|job| Some((&job.name, job.untold?))).collect();
        for job in &heartbeat.jobs {
            let name = job_name(&job.name);
            self.samples.add(&name, Point { time, lag: job.lag, ..Point::default() });
            if let Some(untold) = job.untold {
                // Its runs count once they have ended, since any of them may end up in this sum.
                let counted = counted.get(&job.name).copied().unwrap_or_default();
                let Tally { files, rows, bytes, .. } = combine(untold, counted, u64::saturating_sub);
                self.samples.add(&name, Point { time, files, rows, bytes, ..Point::default() });
                continue;
            }
            for run in job.runs.iter().filter(|run| run.staged != Tally::default()) {
                // The end of a run may overtake the last heartbeat that shows it.
                if !outcomes::has_ended(self.transaction, &self.node.name, &name, run)? {
                    let Tally { files, rows, bytes, .. } = self.node.gauges.advance(run);
                    self.samples.add(&name, Point { time, files, rows, bytes, ..Point::default() });
                }
            }
        }
        self.heartbeat_json = Some(json);
        (self.node.heartbeat, self.node.beat) = (Some(Arc::new(heartbeat)), Some((self.stream, Instant::now())));
        self.node.recall_last_runs(self.transaction)
    }

    fn add_run(&mut self, run: Run) -> Result<()> {
        let run = Run { job: job_name(&run.job), ..run };
        if !self.add_outcome(Outcome::Run(Box::new(run.clone())))? {
            return Ok(());
        }
        let Tally { files, rows, bytes, .. } = self.node.gauges.advance(&run);
        self.node.gauges.forget(&run);
        let (applied, failed) = (u64::from(run.state.is_success()), u64::from(run.state == State::Failed));
        let ended = run.ended.unwrap_or(run.accepted);
        // A run that begins and ends between two heartbeats has lagged too.
        let lag = applied * ended.duration_since(run.accepted).as_secs().max(0).unsigned_abs();
        self.samples.add(&run.job, Point { time: self.own_time(ended), files, rows, bytes, applied, failed, lag });
        if let Some(last) = self.node.last_runs.get_mut(&run.job) {
            *last = Some(abridged(run));
        }
        Ok(())
    }

    /// Says whether it is new.
    fn add_outcome(&mut self, outcome: Outcome) -> Result<bool> {
        let is_new = outcomes::insert(self.transaction, &self.node.name, outcome, self.now)?;
        self.has_outcomes |= is_new;
        Ok(is_new)
    }

    /// A past moment on the node's clock, as the monitor's clock had it.
    fn own_time(&self, time: Timestamp) -> Timestamp {
        time.checked_sub(self.node.clock_offset()).map_or(self.now, |time| time.min(self.now))
    }

    fn store_node(&self, bookmark: &[u8]) -> Result<()> {
        let (transaction, name, now) = (self.transaction, &self.node.name, self.now.as_millisecond());
        transaction
            .prepare_cached(
                "INSERT INTO nodes VALUES (?1, ?2, ?3, ?4)
                 ON CONFLICT DO UPDATE SET heard = ?2, heartbeat = coalesce(?3, heartbeat), gauges = ?4",
            )?
            .execute((name, now, &self.heartbeat_json, serde_json::to_string(&self.node.gauges)?))?;
        let mut replace = transaction.prepare_cached("REPLACE INTO bookmarks VALUES (?, ?, ?, ?)")?;
        replace.execute((name, self.stream.to_string(), bookmark, now))?;
        transaction
            .prepare_cached(
                "DELETE FROM bookmarks WHERE node = ?1 AND stream IN (
                     SELECT stream FROM bookmarks WHERE node = ?1 AND stream <> ?2
                     ORDER BY received DESC LIMIT -1 OFFSET ?3)",
            )?
            .execute((name, self.stream.to_string(), MOST_BOOKMARKS))?;
        Ok(())
    }
}

/// Never empty, which in a series stands for all jobs.
fn job_name(name: &str) -> String {
    clip(if name.is_empty() { "?" } else { name }, NAME_SIZE).into_owned()
}
