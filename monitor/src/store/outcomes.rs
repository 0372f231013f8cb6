//! Ended runs, missed runs and verifications, in the order in which they arrived.

use ferry_protocol::monitor::{Missed, Run, State, Verification};
use jiff::Timestamp;
use rusqlite::{Connection, Row, ToSql};
use serde::de::DeserializeOwned;

use super::fit;
use crate::Result;
use crate::database::json;

const SIZE: usize = 128 << 10;
/// What a row takes besides its body, with its indexes.
const OVERHEAD: usize = 500;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Outcome {
    Run(Box<Run>),
    Missed(Missed),
    Verified(Verification),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Recorded<T> {
    pub(crate) id: i64,
    pub(crate) node: String,
    pub(crate) what: T,
}

pub(crate) trait Kind: DeserializeOwned {
    const NAME: &str;
}

impl Kind for Run {
    const NAME: &str = "run";
}

impl Kind for Missed {
    const NAME: &str = "missed";
}

impl Kind for Verification {
    const NAME: &str = "verified";
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Filter {
    pub(crate) node: Option<String>,
    pub(crate) job: Option<String>,
    pub(crate) state: Option<State>,
    pub(crate) before: Option<i64>,
}

impl Filter {
    pub(crate) fn job(node: &str, job: &str) -> Self {
        Self { node: Some(node.to_owned()), job: Some(job.to_owned()), ..Self::default() }
    }
}

/// Says whether it is new.
pub(super) fn insert(writer: &Connection, node: &str, outcome: Outcome, now: Timestamp) -> Result<bool> {
    let (kind, job, state, key, body) = match outcome {
        Outcome::Run(run) => (Run::NAME, run.job.clone(), state_name(run.state), run_key(&run), fit(run, SIZE)?.json),
        Outcome::Missed(it) => (Missed::NAME, it.job.clone(), None, it.due.to_string(), fit(it, SIZE)?.json),
        Outcome::Verified(it) => {
            let key = format!("{} {:.200}", it.time, it.to);
            (Verification::NAME, it.job.clone(), None, key, fit(it, SIZE)?.json)
        }
    };
    let mut insert = writer.prepare_cached(
        "INSERT INTO outcomes(kind, node, job, state, key, received, size, body) VALUES (?, ?, ?, ?, ?, ?, ?, ?)
         ON CONFLICT DO NOTHING",
    )?;
    let size = (body.len() + OVERHEAD) as i64;
    Ok(insert.execute((kind, node, job, state, key, now.as_millisecond(), size, body))? > 0)
}

/// The number alone will not do: a node whose `data/` was wiped counts from 1 again.
fn run_key(run: &Run) -> String {
    format!("{} {}", run.id, run.accepted)
}

/// For the states in which a run ends.
pub(crate) fn state_name(state: State) -> Option<&'static str> {
    match state {
        State::Applied => Some("applied"),
        State::Sent => Some("sent"),
        State::Failed => Some("failed"),
        State::Cancelled => Some("cancelled"),
        _ => None,
    }
}

pub(super) fn has_ended(reader: &Connection, node: &str, job: &str, run: &Run) -> Result<bool> {
    let mut select = reader.prepare_cached("SELECT 1 FROM outcomes WHERE (node, kind, job, key) = (?, ?, ?, ?)")?;
    Ok(select.exists((node, Run::NAME, job, run_key(run)))?)
}

pub(crate) fn last_run(reader: &Connection, node: &str, job: &str) -> Result<Option<Run>> {
    Ok(newest(reader, &Filter::job(node, job), 1)?.pop().map(|recorded| recorded.what))
}

pub(crate) fn newest<T: Kind>(reader: &Connection, filter: &Filter, limit: usize) -> Result<Vec<Recorded<T>>> {
    let (before, limit, kind) = (filter.before.unwrap_or(i64::MAX), limit as i64, T::NAME);
    let chosen = [
        ("node", filter.node.as_deref()),
        ("job", filter.job.as_deref()),
        ("state", filter.state.and_then(state_name)),
    ];
    let (mut index, mut conditions) = (String::new(), String::new());
    let mut values: Vec<&dyn ToSql> = vec![&kind, &before];
    for (column, value) in chosen.iter().filter(|(_, value)| value.is_some()) {
        index += &format!("_{column}");
        conditions += &format!(" AND {column} = ?");
        values.push(value);
    }
    values.push(&limit);
    let mut select = reader.prepare_cached(&format!(
        "SELECT id, node, body FROM outcomes INDEXED BY outcomes_by{}
         WHERE kind = ? AND id < ? {conditions} ORDER BY id DESC LIMIT ?",
        if index.is_empty() { "_kind" } else { &index }
    ))?;
    Ok(select.query_map(&*values, |row| recorded(row, json(row, 2)?))?.collect::<rusqlite::Result<_>>()?)
}

pub(super) fn after(reader: &Connection, cursor: i64, limit: usize) -> Result<Vec<Recorded<Outcome>>> {
    let mut select =
        reader.prepare_cached("SELECT id, node, body, kind FROM outcomes WHERE id > ? ORDER BY id LIMIT ?")?;
    let rows = select.query_map((cursor, limit as i64), |row| {
        let what = match row.get_ref(3)?.as_str()? {
            Run::NAME => Outcome::Run(json(row, 2)?),
            Missed::NAME => Outcome::Missed(json(row, 2)?),
            _ => Outcome::Verified(json(row, 2)?),
        };
        recorded(row, what)
    })?;
    Ok(rows.collect::<rusqlite::Result<_>>()?)
}

fn recorded<T>(row: &Row<'_>, what: T) -> rusqlite::Result<Recorded<T>> {
    Ok(Recorded { id: row.get(0)?, node: row.get(1)?, what })
}
