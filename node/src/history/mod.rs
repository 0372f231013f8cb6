//! The runs that a node has accepted, and the record of what it has delivered and received.
//!
//! Both are promises to an operator, so they live in SQLite, which syncs. An item is written down before its message
//! is committed, and is stamped with a time once the stream is applied that far. Only stamped items are reported.

mod archives;
mod changes;
mod chores;
mod losses;
pub(crate) mod news;
mod plans;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::time::Duration;

use ferry_pipeline::Item;
use ferry_protocol::StreamId;
use jiff::Timestamp;
use parking_lot::Mutex;
use rusqlite::types::Type;
use rusqlite::{Connection, OpenFlags, Row, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub use archives::RunAccount;
pub(crate) use changes::{Changes, Sums};
pub(crate) use chores::Chore;
pub use ferry_protocol::monitor::Delivery;
pub use losses::Loss;
pub(crate) use news::{News, Sequel};
pub(crate) use plans::{Occasion, Retry};

use crate::config::{Job, Options, Target, Targets};
use crate::database::Database;
use crate::report::Run;
use crate::{Error, Folder, Result};

const DATABASE: Database = Database { name: "history.db", migrations: &[include_str!("schema.sql")] };
/// What [`deliveries_in`] reads.
const SELECT_DELIVERIES: &str =
    "SELECT applied, incoming, origin, destination || ':' || inbox, job, run, items, unconfirmed FROM deliveries";

/// What was asked for, kept so that a run survives a restart.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Request {
    Job {
        name: String,
        options: Options,
    },
    Repair {
        name: String,
    },
    /// One attempt at a shard, which no restart takes up.
    Shard {
        name: String,
    },
    Send {
        paths: Vec<OsString>,
    },
}

/// One end of a stream. A node that sends to itself records both.
#[derive(Debug, Clone)]
pub(crate) struct End {
    pub(crate) stream: StreamId,
    pub(crate) is_incoming: bool,
    pub(crate) origin: String,
    pub(crate) to: Target,
    pub(crate) job: String,
}

/// The items that one message finishes.
pub(crate) struct Finished {
    pub(crate) run: u64,
    pub(crate) message: u64,
    pub(crate) items: Vec<Item>,
}

#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub job: Option<String>,
    pub since: Option<Timestamp>,
}

pub struct History {
    connection: Mutex<Connection>,
    latest_news: watch::Sender<u64>,
}

impl History {
    pub(crate) fn open(folder: &Folder) -> Result<Self> {
        let connection = DATABASE.open(folder)?;
        Ok(Self { latest_news: watch::Sender::new(highest(&connection, "news")?), connection: Mutex::new(connection) })
    }

    /// For reading, whether or not the node runs. `None` if it has never run.
    pub fn read(folder: &Folder) -> Result<Option<Self>> {
        if !DATABASE.path(folder).try_exists().map_err(Error::io(&folder.data()))? {
            crate::config::Document::read(folder.node_toml())?;
            return Ok(None);
        }
        let connection = Connection::open_with_flags(DATABASE.path(folder), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        let has_tables = DATABASE.version(&connection)? > 0;
        Ok(has_tables.then(|| Self { connection: Mutex::new(connection), latest_news: watch::Sender::new(0) }))
    }

    /// Hands each delivery to `each`, oldest first.
    pub fn deliveries<E: From<Error>>(
        &self,
        filter: &Filter,
        mut each: impl FnMut(Delivery) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let sql =
            format!("{SELECT_DELIVERIES} WHERE applied >= ?1 AND (?2 IS NULL OR job = ?2) ORDER BY applied, rowid");
        let connection = self.connection.lock();
        let mut query = connection.prepare(&sql).map_err(Error::from)?;
        let since = filter.since.map_or(i64::MIN, Timestamp::as_millisecond);
        for batch in query.query_map(params![since, filter.job], deliveries_in).map_err(Error::from)? {
            batch.map_err(Error::from)?.into_iter().try_for_each(&mut each)?;
        }
        Ok(())
    }

    pub(crate) fn accept(&self, request: &Request, to: &Targets, occasion: Occasion<'_>) -> Result<Run> {
        let mut connection = self.connection.lock();
        let transaction = connection.transaction()?;
        transaction.execute("INSERT INTO runs(request) VALUES (?1)", [json(request)?])?;
        let id = transaction.last_insert_rowid() as u64;
        let job = match request {
            Request::Job { name, .. } | Request::Repair { name } | Request::Shard { name } => name.clone(),
            Request::Send { .. } => Job::send_name(id),
        };
        let Occasion { trigger, due, attempt, cluster_run, .. } = occasion;
        let run = Run { trigger, due, attempt, cluster_run, ..Run::new(id, job, to.clone(), Timestamp::now()) };
        save(&transaction, &run)?;
        occasion.record(&transaction, &run.job)?;
        transaction.commit()?;
        Ok(run)
    }

    /// Makes sure that later runs get numbers above `run`, even if this file is older than the spool.
    pub(crate) fn reserve(&self, run: u64) -> Result<()> {
        let connection = self.connection.lock();
        if highest(&connection, "runs")? < run {
            connection.execute_batch(&format!(
                "BEGIN; INSERT INTO runs(id, request) VALUES ({run}, ''); DELETE FROM runs WHERE id = {run}; COMMIT"
            ))?;
        }
        Ok(())
    }

    pub(crate) fn save(&self, run: &Run) -> Result<()> {
        Ok(save(&self.connection.lock(), run)?)
    }

    /// Oldest first.
    pub(crate) fn unfinished(&self) -> Result<Vec<(Request, Run)>> {
        let connection = self.connection.lock();
        let mut query = connection.prepare("SELECT request, run FROM runs WHERE ended IS NULL ORDER BY id")?;
        Ok(query.query_map([], |row| Ok((parse(row, 0)?, parse(row, 1)?)))?.collect::<rusqlite::Result<_>>()?)
    }

    /// Newest first.
    pub(crate) fn last_runs(&self, most: u32) -> Result<Vec<Run>> {
        let connection = self.connection.lock();
        let mut query = connection.prepare("SELECT run FROM runs WHERE ended NOT NULL ORDER BY ended DESC LIMIT ?1")?;
        Ok(query.query_map([most], |row| parse(row, 0))?.collect::<rusqlite::Result<_>>()?)
    }

    /// Writes down items whose messages are about to be committed.
    pub(crate) fn expect(&self, end: &End, finished: &[Finished]) -> Result<()> {
        const SQL: &str =
            "INSERT OR REPLACE INTO deliveries VALUES (?1, ?2, ?3, NULL, ?4, ?5, ?6, ?7, ?8, ?9, NULL, 0)";
        if finished.is_empty() {
            return Ok(());
        }
        let mut connection = self.connection.lock();
        let transaction = connection.transaction()?;
        let End { stream, is_incoming, origin, to, job } = end;
        for Finished { run, message, items } in finished {
            let (stream, message, run, items) = (stream.to_string(), *message as i64, *run as i64, json(items)?);
            transaction
                .execute(SQL, params![stream, message, is_incoming, origin, to.node, to.inbox, job, run, items])?;
        }
        Ok(transaction.commit()?)
    }

    /// The stream's messages below `applied` are visible.
    pub(crate) fn stamp(&self, end: &End, applied: u64) -> Result<()> {
        self.stamp_as(end, applied, false)
    }

    /// Those below `sent` have left over a one-way path.
    pub(crate) fn stamp_unconfirmed(&self, end: &End, sent: u64) -> Result<()> {
        self.stamp_as(end, sent, true)
    }

    fn stamp_as(&self, end: &End, messages: u64, is_unconfirmed: bool) -> Result<()> {
        const SQL: &str = "UPDATE deliveries INDEXED BY pending_deliveries SET applied = ?4, unconfirmed = ?5
                           WHERE stream = ?1 AND incoming = ?2 AND message < ?3 AND applied IS NULL";
        let (stream, now) = (end.stream.to_string(), Timestamp::now().as_millisecond());
        self.connection.lock().execute(SQL, params![stream, end.is_incoming, messages as i64, now, is_unconfirmed])?;
        Ok(())
    }

    /// The stream's messages from `message` on will never be applied as they were written down.
    pub(crate) fn retract(&self, end: &End, message: u64) -> Result<()> {
        const SQL: &str =
            "DELETE FROM deliveries WHERE stream = ?1 AND incoming = ?2 AND message >= ?3 AND applied IS NULL";
        self.connection.lock().execute(SQL, params![end.stream.to_string(), end.is_incoming, message as i64])?;
        Ok(())
    }

    /// Whether anything of an arriving stream is on record.
    pub(crate) fn has_received(&self, stream: StreamId) -> Result<bool> {
        const SQL: &str = "SELECT EXISTS (SELECT 1 FROM deliveries WHERE stream = ?1 AND incoming = 1)";
        Ok(self.connection.lock().query_row(SQL, [stream.to_string()], |row| row.get(0))?)
    }

    /// How many items were delivered from `message` on, and when the first was.
    pub(crate) fn delivered_from(&self, end: &End, message: u64) -> Result<(u64, Option<Timestamp>)> {
        const SQL: &str = "SELECT coalesce(sum(json_array_length(items)), 0), min(applied) FROM deliveries
                           WHERE stream = ?1 AND incoming = ?2 AND message >= ?3 AND applied NOT NULL";
        let read = |row: &Row<'_>| Ok((row.get::<_, i64>(0)? as u64, row.get::<_, Option<i64>>(1)?.map(time)));
        Ok(self.connection.lock().query_row(
            SQL,
            params![end.stream.to_string(), end.is_incoming, message as i64],
            read,
        )?)
    }

    pub(crate) fn prune(&self, keep: Duration) -> Result<()> {
        let (connection, before) =
            (self.connection.lock(), Timestamp::now().as_millisecond() - keep.as_millis() as i64);
        connection.execute("DELETE FROM news WHERE time < ?1", [before])?;
        connection.execute("DELETE FROM losses WHERE time < ?1 AND NOT is_open", [before])?;
        connection.execute("DELETE FROM runs WHERE ended < ?1", [before])?;
        connection.execute("DELETE FROM deliveries WHERE applied < ?1", [before])?;
        Ok(())
    }
}

/// The highest number that `table` has ever given to a row.
fn highest(connection: &Connection, table: &str) -> rusqlite::Result<u64> {
    const SQL: &str = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = ?1";
    connection.query_row(SQL, [table], |row| row.get::<_, i64>(0)).map(|highest| highest as u64)
}

fn save(connection: &Connection, run: &Run) -> rusqlite::Result<()> {
    let ended = run.ended.map(Timestamp::as_millisecond);
    connection
        .execute("UPDATE runs SET run = ?2, ended = ?3 WHERE id = ?1", params![run.id as i64, json(run)?, ended])?;
    Ok(())
}

fn deliveries_in(row: &Row<'_>) -> rusqlite::Result<Vec<Delivery>> {
    let direction = match (row.get(1)?, row.get(7)?) {
        (true, _) => "received",
        (false, true) => "unconfirmed",
        (false, false) => "sent",
    };
    let delivery = |Item { name, rows, bytes, hash }| {
        Ok(Delivery {
            time: time(row.get(0)?),
            direction: direction.to_owned(),
            from: row.get(2)?,
            to: row.get(3)?,
            job: row.get(4)?,
            run: row.get::<_, i64>(5)? as u64,
            name,
            rows,
            bytes,
            blake3: hash,
        })
    };
    parse::<Vec<Item>>(row, 6)?.into_iter().map(delivery).collect()
}

fn time(millisecond: i64) -> Timestamp {
    Timestamp::from_millisecond(millisecond).unwrap_or_default()
}

fn json(value: &impl Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

fn parse<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(&row.get::<_, String>(column)?)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into()))
}
