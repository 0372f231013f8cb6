//! The log of who did what, and what came of it.

use jiff::Timestamp;
use rusqlite::{Connection, Row};
use serde::de::DeserializeOwned;
use serde::de::value::{Error as Unknown, StrDeserializer};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Actor, Via};
use crate::Result;
use crate::database::{now, time};
use crate::text::clip;

const TEXT_SIZE: usize = 1000;

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct AuditEntry {
    pub(crate) id: i64,
    time: Timestamp,
    /// A user's or a token's name. Empty for a caller who proved neither.
    who: String,
    via: Via,
    address: Option<String>,
    /// Such as `login`, `run` or `create_token`.
    action: String,
    /// Such as `plant/reports`.
    subject: String,
    outcome: AuditOutcome,
    detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum AuditOutcome {
    Done,
    /// The monitor did not allow it.
    Refused,
    Failed,
    /// A command that its node has not answered.
    Sent,
}

/// An entry that is yet to be written.
#[derive(Debug, Clone)]
pub(crate) struct Deed {
    pub(crate) action: String,
    pub(crate) subject: String,
    pub(crate) outcome: AuditOutcome,
    pub(crate) detail: String,
}

impl Deed {
    pub(crate) fn done(action: &str, subject: &str) -> Self {
        Self { action: action.into(), subject: subject.into(), outcome: AuditOutcome::Done, detail: String::new() }
    }

    pub(crate) fn refused(action: &str, subject: &str, cause: &str) -> Self {
        Self { outcome: AuditOutcome::Refused, ..Self::done(action, subject).with(cause) }
    }

    pub(crate) fn with(self, detail: &str) -> Self {
        Self { detail: detail.into(), ..self }
    }

    /// Returns the entry's id.
    pub(crate) fn log(self, writer: &Connection, actor: &Actor) -> Result<i64> {
        let mut insert = writer.prepare_cached("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)")?;
        let (via, outcome, address) = (word(actor.via)?, word(self.outcome)?, actor.address.map(|it| it.to_string()));
        let [action, subject, detail] =
            [self.action, self.subject, self.detail].map(|text| clip(&text, TEXT_SIZE).into_owned());
        Ok(insert.insert((now(), &actor.name, via, address, action, subject, outcome, detail))?)
    }
}

/// Completes the entry of a command that was sent.
pub(crate) fn conclude(writer: &Connection, entry: i64, outcome: AuditOutcome, detail: String) -> Result<()> {
    let mut update = writer.prepare_cached("UPDATE audit SET outcome = ?, detail = ? WHERE id = ?")?;
    update.execute((word(outcome)?, &*clip(&detail, TEXT_SIZE), entry))?;
    Ok(())
}

pub(crate) fn newest(reader: &Connection, who: Option<&str>, before: i64, limit: usize) -> Result<Vec<AuditEntry>> {
    let of_one = if who.is_some() { "who = ?1" } else { "?1 IS NULL" };
    let mut select =
        reader.prepare_cached(&format!("SELECT * FROM audit WHERE {of_one} AND id < ?2 ORDER BY id DESC LIMIT ?3"))?;
    let entries = select.query_map((who, before, limit as i64), |row| {
        Ok(AuditEntry {
            id: row.get(0)?,
            time: time(row.get(1)?),
            who: row.get(2)?,
            via: variant(row, 3)?,
            address: row.get(4)?,
            action: row.get(5)?,
            subject: row.get(6)?,
            outcome: variant(row, 7)?,
            detail: row.get(8)?,
        })
    })?;
    Ok(entries.collect::<rusqlite::Result<_>>()?)
}

/// Removes up to `most` entries from before `horizon`, and says how many.
pub(crate) fn remove_old(writer: &Connection, horizon: i64, most: u32) -> Result<usize> {
    let mut delete = writer
        .prepare_cached("DELETE FROM audit WHERE id IN (SELECT id FROM audit ORDER BY id LIMIT ?) AND time < ?")?;
    Ok(delete.execute((most, horizon))?)
}

/// Variants are stored as the API spells them.
fn word(variant: impl Serialize) -> Result<String> {
    Ok(serde_json::from_value(serde_json::to_value(variant)?)?)
}

fn variant<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
    let word = StrDeserializer::<Unknown>::new(row.get_ref(column)?.as_str()?);
    Ok(T::deserialize(word).map_err(rusqlite::types::FromSqlError::other)?)
}
