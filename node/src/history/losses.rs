//! What has been given up at the far end of a one-way path. Only this node knows, so it must not forget.

use std::ops::Range;

use jiff::Timestamp;
use rusqlite::{Params, params};
use serde::{Deserialize, Serialize};

use super::{History, json, parse};
use crate::Result;

const SHOWN: u32 = 10;

/// The part of a stream that will never be applied.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    pub time: Timestamp,
    pub(crate) origin: String,
    pub(crate) job: String,
    pub inbox: String,
    pub(crate) stream: String,
    pub(crate) epoch: u64,
    pub packets: Range<u64>,
    pub(crate) cause: String,
    pub(crate) remedy: String,
    /// The job is thought to go on in this stream, so all its runs are dropped.
    pub(crate) is_open: bool,
}

impl History {
    /// In place of what was on record for its stream.
    pub(crate) fn record_loss(&self, loss: &Loss) -> Result<()> {
        let values = params![loss.origin, loss.stream, loss.time.as_millisecond(), loss.is_open, json(loss)?];
        self.connection.lock().execute("INSERT OR REPLACE INTO losses VALUES (?1, ?2, ?3, ?4, ?5)", values)?;
        Ok(())
    }

    pub(crate) fn loss(&self, origin: &str, stream: &str) -> Result<Option<Loss>> {
        Ok(self.losses("SELECT loss FROM losses WHERE origin = ?1 AND stream = ?2", [origin, stream])?.pop())
    }

    pub(crate) fn open_losses(&self) -> Result<Vec<Loss>> {
        self.losses("SELECT loss FROM losses WHERE is_open ORDER BY time", [])
    }

    pub(crate) fn last_losses(&self) -> Result<Vec<Loss>> {
        self.losses("SELECT loss FROM losses ORDER BY time DESC LIMIT ?1", [SHOWN])
    }

    fn losses(&self, sql: &str, values: impl Params) -> Result<Vec<Loss>> {
        let connection = self.connection.lock();
        let mut query = connection.prepare_cached(sql)?;
        Ok(query.query_map(values, |row| parse(row, 0))?.collect::<rusqlite::Result<_>>()?)
    }
}
