//! What the scheduler must not forget: agendas, pauses, retries, time spent, and each job's latest success and failure.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::{History, json, parse};
use crate::Result;
use crate::config::Options;
use crate::report::Trigger;
use crate::schedule::Agenda;

/// Why a run is accepted, and what that settles. One transaction stores both, so no crash loses a run or doubles it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Occasion<'a> {
    pub(crate) trigger: Trigger,
    pub(crate) due: Option<Timestamp>,
    pub(crate) attempt: u32,
    /// The cluster's run that it stands for.
    pub(crate) cluster_run: Option<u64>,
    /// The job's, as it is with this run begun.
    pub(crate) agenda: Option<&'a Agenda>,
    /// The failed runs whose retries this one is, or makes needless.
    pub(crate) settles: &'a [u64],
}

/// Another try at a run that failed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Retry {
    pub(crate) run: u64,
    pub(crate) failed: Timestamp,
    pub(crate) at: Timestamp,
    /// That of the first try.
    pub(crate) due: Timestamp,
    pub(crate) attempt: u32,
    pub(crate) options: Options,
}

impl Occasion<'_> {
    pub(super) fn record(&self, connection: &Connection, job: &str) -> rusqlite::Result<()> {
        for &run in self.settles {
            connection.execute("DELETE FROM retries WHERE run = ?1", [run as i64])?;
        }
        self.agenda.map_or(Ok(()), |agenda| save_agenda(connection, job, agenda))
    }
}

impl Retry {
    /// A clock that was set back past the failure does not prolong the wait.
    pub(crate) fn is_due(&self, now: Timestamp) -> bool {
        !(self.failed..self.at).contains(&now)
    }
}

impl History {
    pub(crate) fn agendas(&self) -> Result<BTreeMap<String, Agenda>> {
        let connection = self.connection.lock();
        let mut query = connection.prepare("SELECT job, agenda FROM agendas")?;
        Ok(query.query_map([], |row| Ok((row.get(0)?, parse(row, 1)?)))?.collect::<rusqlite::Result<_>>()?)
    }

    /// Drops the agenda and the retries of a job whose file is gone.
    pub(crate) fn forget_plans(&self, job: &str) -> Result<()> {
        self.drop_retries(job)?;
        self.connection.lock().execute("DELETE FROM agendas WHERE job = ?1", [job])?;
        Ok(())
    }

    pub(crate) fn pauses(&self) -> Result<BTreeSet<String>> {
        let connection = self.connection.lock();
        let mut query = connection.prepare("SELECT job FROM pauses")?;
        Ok(query.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
    }

    pub(crate) fn set_paused(&self, job: &str, is_paused: bool) -> Result<()> {
        let sql =
            if is_paused { "INSERT OR IGNORE INTO pauses VALUES (?1)" } else { "DELETE FROM pauses WHERE job = ?1" };
        self.connection.lock().execute(sql, [job])?;
        Ok(())
    }

    /// In the order of the runs that failed.
    pub(crate) fn retries(&self, job: &str) -> Result<Vec<Retry>> {
        let connection = self.connection.lock();
        let mut query = connection.prepare_cached("SELECT retry FROM retries WHERE job = ?1 ORDER BY run")?;
        Ok(query.query_map([job], |row| parse(row, 0))?.collect::<rusqlite::Result<_>>()?)
    }

    /// Returns how many there were.
    pub(crate) fn drop_retries(&self, job: &str) -> Result<usize> {
        Ok(self.connection.lock().execute("DELETE FROM retries WHERE job = ?1", [job])?)
    }

    /// How much has counted towards the run's timeout.
    pub(crate) fn spent(&self, run: u64) -> Result<Duration> {
        const SQL: &str = "SELECT spent_ms FROM runs WHERE id = ?1";
        let spent = self.connection.lock().query_row(SQL, [run as i64], |row| row.get::<_, i64>(0))?;
        Ok(Duration::from_millis(spent as u64))
    }

    pub(crate) fn set_spent(&self, run: u64, spent: Duration) -> Result<()> {
        const SQL: &str = "UPDATE runs SET spent_ms = ?2 WHERE id = ?1";
        self.connection.lock().execute(SQL, [run as i64, spent.as_millis() as i64])?;
        Ok(())
    }

    /// The number of the job's latest run to have been applied, or 0.
    pub(crate) fn last_success(&self, job: &str) -> Result<u64> {
        self.last_run("SELECT run FROM successes WHERE job = ?1", job)
    }

    /// The number of the job's latest run to have failed with no retry left, or 0.
    pub(crate) fn last_failure(&self, job: &str) -> Result<u64> {
        self.last_run("SELECT run FROM failures WHERE job = ?1", job)
    }

    fn last_run(&self, sql: &str, job: &str) -> Result<u64> {
        let connection = self.connection.lock();
        let mut query = connection.prepare_cached(sql)?;
        Ok(query.query_row([job], |row| row.get::<_, i64>(0)).optional()?.unwrap_or_default() as u64)
    }
}

pub(super) fn save_agenda(connection: &Connection, job: &str, agenda: &Agenda) -> rusqlite::Result<()> {
    connection.execute("INSERT OR REPLACE INTO agendas VALUES (?1, ?2)", params![job, json(agenda)?]).map(drop)
}
