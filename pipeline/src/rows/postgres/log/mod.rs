//! PostgreSQL's own log: a publication, a slot of the same name, and `pgoutput` over a replication connection.

mod check;
mod connection;
mod layout;
mod login;
pub(crate) mod pgoutput;
mod tail;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use layout::Layout;
use login::Login;
use tail::PostgresTail;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSqlOwned, PgLsn, ToSql};

use super::catalog;
use super::config::Config;
use super::error::Explain;
use crate::rows::arrays;
use crate::rows::changelog::{ChangeLog, Drift, Horizon, Mark, Offset, Shape, Tail};
use crate::rows::postgres::client::Client;
use crate::rows::reader::{Canceller, Reader};
use crate::rows::schema::{Name, Table};
use crate::rows::value::Value;
use crate::{Error, ErrorKind, Finding, Result};

/// How long to wait for what takes a moment: an earlier reader to leave the slot, or a commit to show.
const PATIENCE: Duration = Duration::from_secs(10);

const SLOT: &str = "
    SELECT confirmed_flush_lsn, wal_status IS NOT DISTINCT FROM 'lost', pg_current_wal_insert_lsn()
    FROM pg_replication_slots WHERE slot_name = $1 AND database = current_database()";

/// The server sends only what it has flushed. A commit flushes all before it, and takes the reader past it.
const HEAD: &str = "
    SELECT CASE WHEN inserted <= pg_current_wal_flush_lsn() THEN inserted
                ELSE pg_logical_emit_message(true, 'ferry', '') END
    FROM pg_current_wal_insert_lsn() inserted";

const WRITERS: &str = "
    SELECT ARRAY(SELECT DISTINCT virtualtransaction FROM pg_locks
                 WHERE relation = ANY ($1) AND mode = 'RowExclusiveLock' AND granted
                   AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))";

const SNAPSHOT: &str = "SELECT pg_current_snapshot()::text";

pub(super) struct PostgresLog {
    config: Config,
    client: Client,
    /// Of the slot and the publication. It needs no quotes.
    name: String,
    is_cancelled: Arc<AtomicBool>,
}

impl PostgresLog {
    pub(super) fn connect(config: &Config, name: &str) -> Result<Self> {
        let (mut client, _) = config.connect()?;
        let session = "SET synchronous_commit = local; SET jit = off";
        client.batch_execute(session).explain(|| format!("connect to {config}"))?;
        Ok(Self { config: config.clone(), client, name: name.to_owned(), is_cancelled: Arc::default() })
    }

    fn ask<T: FromSqlOwned>(&mut self, doing: &str, sql: &str, params: &[&(dyn ToSql + Sync)]) -> Result<T> {
        self.client.query_one(sql, params).and_then(|row| row.try_get(0)).explain(|| doing.into())
    }

    fn login(&mut self) -> Result<Login> {
        let row = self.client.query_one("SELECT session_user::text, current_database()::text", &[]);
        let (user, database) =
            row.and_then(|row| Ok((row.try_get(0)?, row.try_get(1)?))).explain(|| "log in".into())?;
        Ok(Login { config: self.config.clone(), user, database })
    }

    /// Tries until `attempt` has a result, at growing intervals. `None` if `patience` runs out first.
    fn poll<T>(
        &mut self,
        patience: Duration,
        mut attempt: impl FnMut(&mut Self) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let began = Instant::now();
        loop {
            let outcome = attempt(self)?;
            if outcome.is_some() || began.elapsed() >= patience {
                return Ok(outcome);
            }
            if self.is_cancelled.load(Ordering::Relaxed) {
                return Err(Error::new(
                    ErrorKind::Unavailable,
                    "the wait for the source was given up",
                    "run the job again",
                ));
            }
            thread::sleep((began.elapsed() / 2).min(Duration::from_millis(200)));
        }
    }

    /// Runs a function on the slot if it meets `condition`, once no one is reading it. Says whether it did.
    fn on_slot(&mut self, doing: &str, call: &str, condition: &str) -> Result<bool> {
        let sql = format!(
            "SELECT {call} FROM pg_replication_slots
             WHERE slot_name = '{}' AND database = current_database() AND {condition}",
            self.name
        );
        let done = self.poll(PATIENCE, |log| match log.client.execute(&sql, &[]) {
            Err(error) if error.code() == Some(&SqlState::OBJECT_IN_USE) => Ok(None),
            outcome => outcome.map(|rows| Some(rows > 0)).explain(|| format!("{doing} replication slot {}", log.name)),
        });
        done?.ok_or_else(|| self.in_use())
    }

    fn drop_slot(&mut self) -> Result<bool> {
        self.on_slot("drop", "pg_drop_replication_slot(slot_name)", "true")
    }

    fn in_use(&self) -> Error {
        let cause = format!("replication slot {} is in use by another connection", self.name);
        Error::new(ErrorKind::Unavailable, cause, "wait for it to end, or stop the other node that has this one's name")
    }

    /// Where the slot has been released to, whether it is lost, and where the log ends.
    fn slot(&mut self) -> Result<Option<(Offset, bool, Offset)>> {
        let read = |row: tokio_postgres::Row| {
            let released = row.try_get::<_, Option<PgLsn>>(0)?.map_or(0, offset);
            Ok((released, row.try_get(1)?, offset(row.try_get(2)?)))
        };
        let row = self.client.query_opt(SLOT, &[&self.name]);
        row.and_then(|row| row.map(read).transpose()).explain(|| format!("look up replication slot {}", self.name))
    }

    fn publication(&mut self) -> Result<Option<u32>> {
        let name = self.name.clone();
        self.ask("look up the publication", "SELECT (SELECT oid FROM pg_publication WHERE pubname = $1)", &[&name])
    }

    fn layouts(&mut self, tables: &[&Name]) -> Result<Vec<Option<Layout>>> {
        Layout::of(&mut self.client, &self.name, tables)
    }

    /// `table` is SQL.
    fn withdraw(&mut self, table: &str) -> Result<()> {
        let sql = format!("ALTER PUBLICATION {} DROP TABLE ONLY {table}", self.name);
        self.execute(&format!("withdraw table {table}"), &sql)
    }

    fn execute(&mut self, doing: &str, sql: &str) -> Result<()> {
        self.client.batch_execute(sql).explain(|| doing.into())
    }
}

impl ChangeLog for PostgresLog {
    fn canceller(&self) -> Canceller {
        let (config, token, is_cancelled) =
            (self.config.clone(), self.client.cancel_token(), self.is_cancelled.clone());
        Arc::new(move || {
            is_cancelled.store(true, Ordering::Relaxed);
            config.cancel(&token);
        })
    }

    fn check(&mut self, tables: &[&Table]) -> Result<Vec<Finding>> {
        check::check(self, tables)
    }

    /// A publication that was made anew does not cover the log before it.
    fn identity(&mut self) -> Result<String> {
        Ok(format!("publication {}", self.publication()?.unwrap_or_default()))
    }

    fn publish(&mut self, tables: &[&Name]) -> Result<()> {
        let layouts: Vec<_> = self.layouts(tables)?.into_iter().flatten().collect();
        let wanted: Vec<_> = layouts.iter().flat_map(Layout::publishable).collect();
        let name = self.name.clone();
        if self.publication()?.is_none() {
            if self.ask::<String>("read wal_level", "SELECT current_setting('wal_level')", &[])? != "logical" {
                return Ok(());
            }
            self.execute("create the job's publication", &format!("CREATE PUBLICATION {name}"))?;
        }
        let sql = "SELECT ARRAY(SELECT prrelid::regclass::text FROM pg_publication_rel r JOIN pg_publication p
                                ON p.oid = prpubid WHERE pubname = $1 AND prrelid <> ALL ($2)
                                                     AND pg_has_role(pubowner, 'USAGE'))";
        let oids: Vec<_> = wanted.iter().map(|member| member.oid).collect();
        // One at a time, as each takes a lock.
        for table in self.ask::<Vec<String>>("list the published tables", sql, &[&name, &oids])? {
            self.withdraw(&table)?;
        }
        for table in wanted.iter().filter(|member| member.publication.is_none()).map(|member| &member.name) {
            self.execute(
                &format!("publish table {table}"),
                &format!("ALTER PUBLICATION {name} ADD TABLE ONLY {table}"),
            )?;
        }
        Ok(())
    }

    fn withdraw_harmful(&mut self) -> Result<()> {
        let sql = "SELECT nspname::text, relname::text FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid
                   JOIN pg_class c ON c.oid = prrelid JOIN pg_namespace n ON n.oid = relnamespace
                   WHERE pubname = $1 AND pg_has_role(pubowner, 'USAGE')";
        let names = self
            .client
            .query(sql, &[&self.name])
            .and_then(catalog::names)
            .explain(|| "list the published tables".into())?;
        let layouts = self.layouts(&names.iter().collect::<Vec<_>>())?;
        let mut harmful = layouts.iter().flatten().filter(|layout| layout.leaves().any(|leaf| !leaf.names_its_rows()));
        harmful.try_for_each(|layout| layout.members.first().map_or(Ok(()), |table| self.withdraw(&table.name)))
    }

    fn establish(&mut self) -> Result<Offset> {
        self.drop_slot()?;
        let (doing, name) = (format!("create replication slot {}", self.name), self.name.clone());
        // It waits for the open transactions, and holds none of them up.
        self.execute(&doing, "SET lock_timeout = 0")?;
        let created =
            self.ask(&doing, "SELECT lsn FROM pg_create_logical_replication_slot($1, 'pgoutput')", &[&name])?;
        self.execute(&doing, "SET lock_timeout = '10s'").map(|()| offset(created))
    }

    fn gap(&mut self, from: Offset) -> Result<Option<String>> {
        let problem = match self.slot()? {
            None => "was dropped",
            Some((_, true, _)) => "is lost, as the server would keep no more log for it (max_slot_wal_keep_size)",
            Some((released, ..)) if released > from => "has moved past the job's position",
            Some((.., end)) if end < from => "is on a server that was restored to an earlier time",
            Some(_) => return Ok(None),
        };
        Ok(Some(format!("replication slot {} {problem}", self.name)))
    }

    fn evict(&mut self) -> Result<()> {
        let sql = "SELECT count(pg_terminate_backend(active_pid)) FROM pg_replication_slots WHERE slot_name = $1";
        let name = self.name.clone();
        self.ask::<i64>("take the replication slot over", sql, &[&name]).map(drop)
    }

    fn tail(&mut self, from: Offset) -> Result<Box<dyn Tail>> {
        // The server would skip ahead without a word.
        if let Some(gap) = self.gap(from)? {
            return Err(missing(&gap));
        }
        let (login, released) = (self.login()?, self.slot()?.map_or(0, |(released, ..)| released));
        let sql = "SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::int8";
        let skew = self.ask::<i64>("read the server's clock", sql, &[])? - Timestamp::now().as_microsecond();
        let start = format!(
            "START_REPLICATION SLOT {0} LOGICAL {1} (proto_version '1', publication_names '{0}')",
            self.name,
            lsn(from)
        );
        let connection = self.poll(PATIENCE, |_| login.start(&start))?.ok_or_else(|| self.in_use())?;
        Ok(Box::new(PostgresTail::new(connection, released, skew)))
    }

    fn head(&mut self) -> Result<Offset> {
        self.ask("find the end of the log", HEAD, &[]).map(offset)
    }

    fn shapes(&mut self, tables: &[&Name]) -> Result<Vec<Option<Shape>>> {
        Ok(self.layouts(tables)?.iter().map(|layout| layout.as_ref().map(Layout::shape)).collect())
    }

    fn drift(&mut self, old: &Shape, new: &Shape) -> Result<Drift> {
        Ok(Layout::from_shape(old).zip(Layout::from_shape(new)).map_or(Drift::Replaced, |(old, new)| new.drift(&old)))
    }

    fn await_writers(&mut self, tables: &[&Name]) -> Result<()> {
        let layouts = self.layouts(tables)?.into_iter().flatten();
        let oids: Vec<_> = layouts.flat_map(|layout| layout.members).map(|member| member.oid).collect();
        let writers = |log: &mut Self| log.ask::<Vec<String>>("look for open transactions", WRITERS, &[&oids]);
        let earlier = writers(self)?;
        let have_ended = |log: &mut Self| Ok((!writers(log)?.iter().any(|it| earlier.contains(it))).then_some(()));
        self.poll(Duration::MAX, have_ended).map(drop)
    }

    fn snapshot(&mut self, reader: &mut dyn Reader, _tables: &[&Name], recent: &[u32]) -> Result<Mark> {
        self.await_visible(recent)?;
        reader.begin()?;
        let (mut horizon, subject) = (None, Name { schema: None, table: "pg_current_snapshot".into() });
        reader.query(&subject, SNAPSHOT, &[arrays::Layout::Text], &mut |row| {
            if let [Value::Text(text)] = row {
                horizon = parse_snapshot(text);
            }
            Ok(())
        })?;
        Ok(Mark { horizon: Some(horizon.ok_or_else(garbled)?), end: self.head()? })
    }

    fn await_visible(&mut self, recent: &[u32]) -> Result<&'static str> {
        let shown = self.poll(PATIENCE, |log| {
            let horizon = parse_snapshot(&log.ask::<String>("take a snapshot", SNAPSHOT, &[])?).ok_or_else(garbled)?;
            Ok(recent.iter().all(|&id| horizon.has(id)).then_some(""))
        });
        shown?.ok_or_else(|| {
            let cause = "a transaction is in the source's log, and still does not show in its tables";
            Error::new(ErrorKind::Unavailable, cause, "check the server's synchronous standby")
        })
    }

    fn release(&mut self, offset: Offset) -> Result<()> {
        let to = lsn(offset);
        let is_behind = format!("confirmed_flush_lsn < '{to}' AND restart_lsn IS NOT NULL");
        self.on_slot("advance", &format!("pg_replication_slot_advance(slot_name, '{to}')"), &is_behind).map(drop)
    }

    fn retained(&mut self) -> Result<Option<u64>> {
        let sql =
            "SELECT (SELECT (pg_current_wal_lsn() - restart_lsn)::int8 FROM pg_replication_slots WHERE slot_name = $1)";
        let name = self.name.clone();
        let bytes: Option<i64> = self.ask("measure the retained log", sql, &[&name])?;
        Ok(bytes.map(|bytes| bytes.max(0).unsigned_abs()))
    }

    fn retire(&mut self) -> Result<Vec<String>> {
        let mut removed = Vec::new();
        if self.drop_slot()? {
            removed.push(format!("the replication slot {}", self.name));
        }
        let name = self.name.clone();
        let sql = "SELECT (SELECT pg_has_role(pubowner, 'USAGE') FROM pg_publication WHERE pubname = $1)";
        match self.ask("look up the publication", sql, &[&name])? {
            Some(true) => {
                self.execute(&format!("drop publication {name}"), &format!("DROP PUBLICATION {name}"))?;
                removed.push(format!("the publication {name}"));
            }
            // Without its slot it keeps no log, so the job is retired all the same.
            Some(false) => removed.push(format!(
                "the publication stays, since another user owns it; have a superuser run DROP PUBLICATION {name}"
            )),
            None => {}
        }
        Ok(removed)
    }
}

fn offset(lsn: PgLsn) -> Offset {
    u64::from(lsn).cast_signed()
}

fn lsn(offset: Offset) -> PgLsn {
    offset.cast_unsigned().into()
}

/// `oldest:next:running,…`, of ids that are 64 bits wide. The log has only their lower halves.
fn parse_snapshot(text: &str) -> Option<Horizon> {
    let id = |digits: &str| digits.parse::<u64>().ok().map(|id| id as u32);
    let (next, running) = text.split_once(':')?.1.split_once(':')?;
    Some(Horizon { next: id(next)?, running: running.split_terminator(',').map(id).collect::<Option<_>>()? })
}

fn missing(what_happened: &str) -> Error {
    Error::new(ErrorKind::Config, format!("{what_happened}, so changes may be missing"), "run the job with --reload")
}

fn garbled() -> Error {
    let remedy = "connect to PostgreSQL itself, with no pooler in between";
    Error::new(ErrorKind::Other, "the server sent something that is not PostgreSQL's logical replication", remedy)
}
