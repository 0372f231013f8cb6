//! Runs that have ended or were missed, numbered in the order in which that happened.
//!
//! Each is written in the transaction that makes it true, so a reader that keeps its place overlooks none.

use ferry_protocol::monitor::Missed;
use jiff::Timestamp;
use rusqlite::{Row, Transaction, params};
use tokio::sync::watch;

use super::plans::{Retry, save_agenda};
use super::{History, highest, json, parse, save};
use crate::Result;
use crate::report::{Run, State};
use crate::schedule::Agenda;

#[derive(Debug, Clone, PartialEq)]
pub enum News {
    Ended(Box<Run>),
    Missed(Missed),
}

/// What follows from a run's end.
#[derive(Default)]
pub(crate) struct Sequel {
    /// The run is not worth remembering. What it delivered stays on record.
    pub(crate) is_forgotten: bool,
    /// It counts for the jobs that run after this one.
    pub(crate) can_lead: bool,
    pub(crate) retry: Option<Retry>,
}

impl History {
    /// Oldest first, each with its number. The first is numbered above 0.
    pub(crate) fn news_after(&self, cursor: u64, most: u32) -> Result<Vec<(u64, News)>> {
        const SQL: &str = "SELECT news.id, missed IS NULL, coalesce(missed, runs.run)
                           FROM news LEFT JOIN runs ON runs.id = news.run
                           WHERE news.id > ?1 AND coalesce(missed, runs.run) NOT NULL ORDER BY news.id LIMIT ?2";
        let read = |row: &Row<'_>| {
            let news = if row.get(1)? { News::Ended(parse(row, 2)?) } else { News::Missed(parse(row, 2)?) };
            Ok((row.get::<_, i64>(0)? as u64, news))
        };
        let connection = self.connection.lock();
        let mut query = connection.prepare_cached(SQL)?;
        Ok(query.query_map(params![cursor as i64, most], read)?.collect::<rusqlite::Result<_>>()?)
    }

    /// The number of the latest news.
    pub(crate) fn latest_news(&self) -> watch::Receiver<u64> {
        self.latest_news.subscribe()
    }

    pub(crate) fn end(&self, run: &Run, sequel: &Sequel) -> Result<()> {
        let id = run.id as i64;
        self.announce(|transaction| {
            if sequel.is_forgotten {
                transaction.execute("DELETE FROM runs WHERE id = ?1", [id])?;
            } else {
                save(transaction, run)?;
                transaction.execute("INSERT INTO news(time, run) VALUES (?1, ?2)", [now(), id])?;
            }
            if run.state.is_success() && sequel.can_lead {
                transaction.execute("INSERT OR REPLACE INTO successes VALUES (?1, ?2)", params![run.job, id])?;
            }
            if run.state == State::Failed && sequel.retry.is_none() && sequel.can_lead {
                transaction.execute("INSERT OR REPLACE INTO failures VALUES (?1, ?2)", params![run.job, id])?;
            }
            if let Some(retry) = &sequel.retry {
                transaction.execute(
                    "INSERT OR REPLACE INTO retries VALUES (?1, ?2, ?3)",
                    params![id, run.job, json(retry)?],
                )?;
            }
            Ok(())
        })
    }

    /// Stores a job's agenda, with the run that it has given up on, if any.
    pub(crate) fn plan(&self, job: &str, agenda: &Agenda, missed: Option<&Missed>) -> Result<()> {
        self.announce(|transaction| {
            if let Some(missed) = missed {
                transaction.execute("INSERT INTO news(time, missed) VALUES (?1, ?2)", params![now(), json(missed)?])?;
            }
            save_agenda(transaction, job, agenda)
        })
    }

    fn announce(&self, write: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<()>) -> Result<()> {
        let mut connection = self.connection.lock();
        let transaction = connection.transaction()?;
        write(&transaction)?;
        let latest = highest(&transaction, "news")?;
        transaction.commit()?;
        self.latest_news.send_if_modified(|known| std::mem::replace(known, latest) != latest);
        Ok(())
    }
}

fn now() -> i64 {
    Timestamp::now().as_millisecond()
}
