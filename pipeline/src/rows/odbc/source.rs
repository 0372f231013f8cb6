//! Reads tables through a driver. Every statement is in a transaction that is rolled back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::catalog::{self, Relation};
use super::cell::Cell;
use super::config::LastDdl;
use super::error::{Explain, Failure, Fault};
use super::facts::wrap;
use super::fetch::{EachCells, Shape};
use super::session::Session;
use super::{describe, triggers};
use crate::rows::arrays::Layout;
use crate::rows::connector::EachRow;
use crate::rows::pattern::Namespace;
use crate::rows::reader::{Canceller, Description, Dialect, Reader, Reference, Scan, changed};
use crate::rows::schema::{Name, Table};
use crate::rows::source::Collector;
use crate::rows::value::Value;
use crate::{Error, ErrorKind, Result};

pub(super) struct OdbcReader {
    session: Session,
    last_ddl: LastDdl,
    has_begun: bool,
    /// The library cannot cancel a statement, so this ends a read only at its next row.
    is_cancelled: Arc<AtomicBool>,
}

impl OdbcReader {
    pub(super) fn new(session: Session, last_ddl: LastDdl) -> Self {
        Self { session, last_ddl, has_begun: false, is_cancelled: Arc::default() }
    }

    /// Under the snapshot if there is one, or else in a transaction of its own.
    fn within<T>(&mut self, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        if self.has_begun {
            return work(&mut self.session);
        }
        let outcome = self.begin().and_then(|()| work(&mut self.session));
        let ended = self.end();
        outcome.and_then(|done| ended.map(|()| done))
    }

    fn read(&mut self, table: &Name, sql: &str, shape: Shape<'_>, each: &mut EachCells<'_>) -> Result<()> {
        let (is_cancelled, doing) = (Arc::clone(&self.is_cancelled), || format!("read table {table}"));
        is_cancelled.store(false, Ordering::Relaxed);
        let mut stopped = None;
        let outcome = self.within(|session| {
            let outcome = session.select(sql, &[], shape, &mut |row| {
                let taken = if is_cancelled.load(Ordering::Relaxed) { Err(cancelled()) } else { each(row) };
                taken.inspect_err(|error| stopped = Some(error.clone()))
            });
            match outcome {
                Err(Failure::Own(error)) => {
                    Err(Error { cause: format!("cannot {}: {}", doing(), error.cause), ..error })
                }
                other => other.explain_by_code(doing),
            }
        });
        stopped.map_or(outcome, Err)
    }
}

fn cancelled() -> Error {
    Error::new(ErrorKind::Unavailable, "the read was cancelled", "run the job again")
}

fn too_fine(table: &Name, column: &str) -> Error {
    let cause = format!("a value of column {column} of {table} has more decimals than its driver said it could");
    Error::new(ErrorKind::BadData, cause, "cast it to a decimal that has enough, or to text, in the job's `query`")
}

impl Reader for OdbcReader {
    fn namespace(&self) -> Namespace {
        self.session.namespace()
    }

    fn dialect(&self) -> &'static dyn Dialect {
        self.session.facts
    }

    fn canceller(&self) -> Canceller {
        let is_cancelled = Arc::clone(&self.is_cancelled);
        Arc::new(move || is_cancelled.store(true, Ordering::Relaxed))
    }

    fn begin(&mut self) -> Result<()> {
        let age = self.last_ddl.lock().map_or(Duration::MAX, |at| at.elapsed());
        std::thread::sleep(self.session.facts.reading.settling.saturating_sub(age));
        self.has_begun = true;
        self.session.run_all(self.session.facts.reading.begin).explain_in_full(|| "take a snapshot".into())
    }

    fn end(&mut self) -> Result<()> {
        self.has_begun = false;
        self.session.rollback().explain_in_full(|| "end the snapshot".into())
    }

    fn hold(&mut self, tables: &[&Description]) -> Result<()> {
        let Some(rewritten) = self.session.facts.reading.rewritten else { return Ok(()) };
        for Description { table: Table { name, .. }, from, .. } in tables {
            let locked = self.session.columns(&format!("SELECT 1 FROM {from} WHERE 1 = 0"));
            let found = locked.and_then(|_| self.session.integers(rewritten, &[Value::Text(&name.quoted())]));
            if !found.explain_in_full(|| format!("read table {name}"))?.is_empty() {
                return Err(changed(name));
            }
        }
        Ok(())
    }

    fn list(&mut self) -> Result<Vec<Name>> {
        self.within(|session| catalog::tables(session, ""))
    }

    fn references(&mut self) -> Result<Vec<Reference>> {
        let links = self.within(|session| catalog::links(session, session.facts.catalog.links))?.into_iter();
        let references = links.map(|(constraint, link)| Reference {
            constraint,
            child: link.child,
            parent: link.parent,
            evades_triggers: false,
        });
        Ok(references.collect())
    }

    fn describe(&mut self, name: &Name) -> Result<Description> {
        let relation = self.within(|session| Relation::find(session, name))?.ok_or_else(|| changed(name))?;
        Ok(describe::table(self.session.facts, name, &relation))
    }

    fn describe_query(&mut self, name: &Name, sql: &str) -> Result<Description> {
        self.within(|session| describe::query(session, name, sql).explain_in_full(|| "run the job's query".into()))
    }

    fn scan(&mut self, scan: &Scan<'_>, out: &mut Collector<'_>) -> Result<()> {
        let types: Vec<_> = out.table().columns.iter().map(|column| column.data_type).collect();
        let outcome = self.read(scan.table, &scan.sql(), Shape::Many(scan.layouts), &mut |row| {
            row.iter_mut().zip(&types).for_each(|(cell, &data_type)| cell.respell(data_type));
            if let Some(index) = row.iter().zip(&types).position(|(cell, &data_type)| cell.exceeds_scale(data_type)) {
                return Err(too_fine(scan.table, &out.table().columns[index].name));
            }
            out.push(&row.iter().map(Cell::value).collect::<Vec<_>>())?;
            if out.is_full() { out.flush() } else { Ok(()) }
        });
        // The server's own words are the better ones, if it says them with no row to quote.
        if outcome.as_ref().is_err_and(|error| error.kind != ErrorKind::Unavailable) {
            self.end().and_then(|()| self.rehearse(scan))?;
        }
        outcome
    }

    fn rehearse(&mut self, scan: &Scan<'_>) -> Result<()> {
        let (sql, doing) = (self.session.facts.first_rows(&scan.sql(), 0), || format!("read table {}", scan.table));
        self.within(|session| session.columns(&sql).map(drop).explain_in_full(doing))
    }

    fn query(&mut self, table: &Name, sql: &str, layouts: &[Layout], each: &mut EachRow<'_>) -> Result<()> {
        self.read(table, sql, Shape::Few(layouts), &mut |row| each(&row.iter().map(Cell::value).collect::<Vec<_>>()))
    }

    fn logged_keys(&mut self, log: &str, table: &Table, condition: &str) -> Result<String> {
        let key = self.within(|session| triggers::key(session, table))?;
        Ok(triggers::logged_keys(self.session.facts, log, &key, condition))
    }

    /// Nothing, for a user who may not see others' transactions.
    fn oldest_transaction(&mut self) -> Result<Duration> {
        let Some(oldest) = self.session.facts.reading.oldest else { return Ok(Duration::ZERO) };
        let seconds = self.within(|session| match session.integers(oldest, &[]) {
            Err(failure) if matches!(failure.fault(), Some(Fault::Denied | Fault::Sql)) => Ok(Vec::new()),
            other => other.explain_in_full(|| "look for open transactions".into()),
        })?;
        Ok(Duration::from_secs(seconds.first().and_then(|&seconds| seconds.try_into().ok()).unwrap_or(0)))
    }

    fn blind_spots(&mut self, name: &Name) -> Result<Vec<String>> {
        Ok(self.session.facts.triggers.caveats.iter().map(|caveat| wrap(caveat, &name.to_string())).collect())
    }
}
