//! Alerts: finding what is wrong, and telling people.
//!
//! ```text
//! store ──► rules ──► alerts.db: alerts, outbox ──► a sender for each channel ──► service
//! ```
//!
//! - An event is judged exactly once: the cursor moves in the transaction that stores the alerts and the outbox.
//! - A message is sent at least once. After a crash it may be sent again, with the same id.
//! - No address or secret of a channel reaches the database, the log or the API.

mod api;
mod channels;
mod config;
mod desk;
mod digest;
mod engine;
mod letter;
mod message;
mod model;
mod outbox;
mod pulse;
mod records;
mod rules;
mod sender;
mod template;
mod words;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use parking_lot::Mutex;

pub(crate) use self::api::router;
pub(crate) use self::config::{Channel, Settings};
pub(crate) use self::config::{check, validate};
use self::desk::Desk;
pub(crate) use self::engine::run;
pub(crate) use self::model::*;
use self::sender::Sender;
use crate::changes::Topic;
use crate::database::Database;
use crate::store::Store;
use crate::{Monitor, Result};

/// Without a look at the store for this long, the engine is stuck.
const STUCK_AFTER: Duration = Duration::from_secs(15);

pub(crate) struct Alerts {
    database: Database,
    /// `None` until it is loaded, and again after a change to it could not be stored.
    desk: tokio::sync::Mutex<Option<Desk>>,
    senders: Mutex<Vec<Arc<Sender>>>,
    counts: Mutex<Counts>,
    judged: Mutex<Option<Instant>>,
}

impl Alerts {
    pub(crate) fn open(data: &Path, store: &Store) -> Result<Self> {
        let database = Database::open(&data.join("alerts.db"), &[include_str!("schema.sql")])?;
        let newest: i64 = store.database.read_blocking(|reader| {
            let sql = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'outcomes'";
            Ok(reader.query_one(sql, [], |row| row.get(0))?)
        })?;
        // A store that was wiped or restored gives out its numbers again.
        database.write_blocking(|writer| {
            let bookmark = records::bookmark(writer)?;
            records::save_bookmark(writer, &records::Bookmark { cursor: bookmark.cursor.min(newest), ..bookmark })
        })?;
        let (desk, senders, counts, judged) = Default::default();
        Ok(Self { database, desk, senders, counts, judged })
    }

    pub(crate) fn counts(&self) -> Counts {
        let failing_channels = self.senders.lock().iter().filter(|sender| sender.has_problem()).count() as u64;
        Counts { failing_channels, ..*self.counts.lock() }
    }

    fn is_judging(&self) -> bool {
        self.judged.lock().is_some_and(|judged| judged.elapsed() < STUCK_AFTER)
    }
}

/// In the order of `node.toml`. A channel that has not changed keeps its sender, and so its token.
fn senders(monitor: &Monitor) -> Vec<Arc<Sender>> {
    let mut senders = monitor.alerts.senders.lock();
    let sender = |channel: &Channel| {
        let known = senders.iter().find(|sender| sender.channel == *channel).cloned();
        known.unwrap_or_else(|| Arc::new(Sender::new(channel.clone())))
    };
    *senders = monitor.config().alerts.iter().map(sender).collect();
    senders.clone()
}

/// The one way to change alerts and silences. When it returns, the change is on disk.
async fn edit<T>(monitor: &Monitor, change: impl FnOnce(&mut Desk, Timestamp) -> Result<T>) -> Result<T> {
    let Alerts { database, desk, counts, .. } = &monitor.alerts;
    let mut place = desk.lock().await;
    let (config, now) = (monitor.config(), Timestamp::now());
    let senders = &senders(monitor);
    // It is out of its place until it is stored, so neither an error nor a dropped request leaves it ahead of the disk.
    let mut desk = match place.take() {
        Some(desk) => desk,
        None => database.write(move |writer| Desk::load(writer, now, &config.alerting)).await?,
    };
    let outcome = change(&mut desk, now);
    if let Some(batch) = desk.take_batch(now, senders) {
        let is_news = batch.is_news();
        database.write(move |writer| batch.store(writer)).await?;
        if is_news {
            senders.iter().for_each(|sender| sender.news.notify_one());
            monitor.announce(Topic::Alerts);
        }
    }
    *counts.lock() = desk.counts();
    *place = Some(desk);
    outcome
}

/// For the digest, and for times in messages: as configured, or else that of the monitor's node.
fn time_zone(monitor: &Monitor) -> TimeZone {
    let own = || {
        let node = monitor.store.node(monitor.store.routes()?.monitor.as_deref()?)?;
        TimeZone::get(&node.heartbeat.as_ref()?.time_zone).ok()
    };
    monitor.config().alerting.time_zone.clone().or_else(own).unwrap_or_else(TimeZone::system)
}
