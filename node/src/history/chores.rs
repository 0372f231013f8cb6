//! The runs for which an inbox's `after_delivery` has yet to be done.
//!
//! One is written down before the run's end is committed, and is due once the stream is applied past that. It then
//! belongs to the job and not to the stream, so a stream that takes this one's place sees to it. As it falls due, it
//! takes all of the job's deliveries that no other has, also those of a run that was stopped before its end.

use ferry_protocol::monitor::Delivery;
use rusqlite::{OptionalExtension, Row, params};

use super::{End, History, SELECT_DELIVERIES, deliveries_in, json, parse};
use crate::Result;

pub(crate) struct Chore {
    id: i64,
    pub(crate) run: u64,
    /// A mark for each action that has ended.
    pub(crate) done: Vec<String>,
}

impl History {
    /// Sets the stream's items that are written down, and not applied yet, aside for a chore.
    pub(crate) fn earmark(&self, end: &End) -> Result<()> {
        const SQL: &str = "UPDATE deliveries INDEXED BY pending_deliveries SET chore = 0
                           WHERE stream = ?1 AND incoming = 1 AND applied IS NULL AND chore IS NULL";
        self.connection.lock().prepare_cached(SQL)?.execute([end.stream.to_string()])?;
        Ok(())
    }

    /// `message` ends `run`, and is about to be committed.
    pub(crate) fn owe(&self, end: &End, message: u64, run: u64) -> Result<()> {
        const SQL: &str =
            "INSERT OR IGNORE INTO chores(stream, message, origin, inbox, job, run) VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        let values = params![end.stream.to_string(), message as i64, end.origin, end.to.inbox, end.job, run as i64];
        self.connection.lock().execute(SQL, values)?;
        Ok(())
    }

    /// The job's oldest that is due, now that the stream's messages below `applied` are visible.
    pub(crate) fn next_chore(&self, end: &End, applied: u64) -> Result<Option<Chore>> {
        const FALL_DUE: &str = "UPDATE chores SET is_due = 1 WHERE stream = ?1 AND message < ?2 AND NOT is_due";
        const OLDEST: &str = "SELECT id, run, done FROM chores
                              WHERE origin = ?1 AND inbox = ?2 AND job = ?3 AND is_due ORDER BY id LIMIT 1";
        const TAKE: &str = "UPDATE deliveries SET chore = ?4
                            WHERE chore = 0 AND origin = ?1 AND inbox = ?2 AND job = ?3 AND applied NOT NULL";
        let (connection, End { stream, origin, to, job, .. }) = (self.connection.lock(), end);
        connection.prepare_cached(FALL_DUE)?.execute(params![stream.to_string(), applied as i64])?;
        let read =
            |row: &Row<'_>| Ok(Chore { id: row.get(0)?, run: row.get::<_, i64>(1)? as u64, done: parse(row, 2)? });
        let chore = connection.prepare_cached(OLDEST)?.query_row([origin, &to.inbox, job], read).optional()?;
        if let Some(chore) = chore.as_ref().filter(|chore| chore.done.is_empty()) {
            connection.execute(TAKE, params![origin, to.inbox, job, chore.id])?;
        }
        Ok(chore)
    }

    /// Hands the chore's deliveries to `each`, in order.
    pub(crate) fn delivered_for(&self, chore: &Chore, mut each: impl FnMut(Delivery) -> Result<()>) -> Result<()> {
        let connection = self.connection.lock();
        let mut query = connection.prepare(&format!("{SELECT_DELIVERIES} WHERE chore = ?1 ORDER BY rowid"))?;
        for batch in query.query_map([chore.id], deliveries_in)? {
            batch?.into_iter().try_for_each(&mut each)?;
        }
        Ok(())
    }

    pub(crate) fn advance_chore(&self, chore: &mut Chore, mark: String) -> Result<()> {
        chore.done.push(mark);
        self.connection
            .lock()
            .execute("UPDATE chores SET done = ?2 WHERE id = ?1", params![chore.id, json(&chore.done)?])?;
        Ok(())
    }

    pub(crate) fn drop_chore(&self, chore: &Chore) -> Result<()> {
        let mut connection = self.connection.lock();
        let transaction = connection.transaction()?;
        transaction.execute("UPDATE deliveries SET chore = NULL WHERE chore = ?1", [chore.id])?;
        transaction.execute("DELETE FROM chores WHERE id = ?1", [chore.id])?;
        Ok(transaction.commit()?)
    }
}
