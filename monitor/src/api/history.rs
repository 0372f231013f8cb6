//! What has happened: runs, verifications, charts and logs. Lists go back from what arrived last.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use ferry_protocol::monitor::{self as contract, Level};
use jiff::Timestamp;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::extract::before;
use super::views::{LogRecord, MissedRecord, RunRecord, Series, VerificationRecord};
use super::{Json, List, Query, Routes, Viewer, limit};
use crate::store::logs::{self, Search};
use crate::store::outcomes::{self, Filter, Kind};
use crate::store::{Recorded, series};
use crate::{Error, Monitor, Result};

const LONGEST_SEARCH: usize = 1000;

pub(super) fn router() -> Routes {
    Routes::new()
        .routes(routes!(list_runs))
        .routes(routes!(list_missed))
        .routes(routes!(list_verifications))
        .routes(routes!(read_series))
        .routes(routes!(search_logs))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct RunsQuery {
    node: Option<String>,
    job: Option<String>,
    /// `applied`, `failed` or `cancelled`.
    #[param(inline)]
    state: Option<contract::State>,
    before: Option<String>,
    limit: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct HistoryQuery {
    node: Option<String>,
    job: Option<String>,
    before: Option<String>,
    limit: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct SeriesQuery {
    node: Option<String>,
    /// Needs `node`.
    job: Option<String>,
    /// A day ago unless given. Steps are a minute up to 6 hours, 10 minutes up to 2 days, an hour up to 16, and then 4.
    since: Option<Timestamp>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct LogsQuery {
    /// Any part of a line, in either case. No character is special.
    q: Option<String>,
    node: Option<String>,
    job: Option<String>,
    /// This and worse.
    #[param(inline)]
    level: Option<Level>,
    before: Option<String>,
    limit: Option<usize>,
}

/// Runs that have ended. Those under way are listed with their jobs.
#[utoipa::path(get, path = "/runs", tag = "history", params(RunsQuery), responses((status = OK, body = List<RunRecord>)))]
async fn list_runs(
    State(monitor): State<Arc<Monitor>>,
    _: Viewer,
    Query(RunsQuery { node, job, state, before, limit }): Query<RunsQuery>,
) -> Result<Json<List<RunRecord>>> {
    if state.is_some_and(|state| outcomes::state_name(state).is_none()) {
        let remedy = "choose applied, sent, failed or cancelled; runs under way are listed with their jobs";
        return Err(Error::invalid("no run ends in that state", remedy));
    }
    let record = |Recorded { id, node, what }| RunRecord { id, node, run: what };
    list(&monitor, HistoryQuery { node, job, before, limit }, state, record).await
}

/// Scheduled runs that did not start.
#[utoipa::path(
    get, path = "/missed", tag = "history", params(HistoryQuery), responses((status = OK, body = List<MissedRecord>)),
)]
async fn list_missed(
    State(monitor): State<Arc<Monitor>>,
    _: Viewer,
    Query(query): Query<HistoryQuery>,
) -> Result<Json<List<MissedRecord>>> {
    list(&monitor, query, None, |Recorded { id, node, what }| MissedRecord { id, node, missed: what }).await
}

/// Comparisons of sources with their targets.
#[utoipa::path(
    get, path = "/verifications", tag = "history", params(HistoryQuery),
    responses((status = OK, body = List<VerificationRecord>)),
)]
async fn list_verifications(
    State(monitor): State<Arc<Monitor>>,
    _: Viewer,
    Query(query): Query<HistoryQuery>,
) -> Result<Json<List<VerificationRecord>>> {
    let record = |Recorded { id, node, what }| VerificationRecord { id, node, verification: what };
    list(&monitor, query, None, record).await
}

async fn list<T: Kind + Send + 'static, R>(
    monitor: &Monitor,
    query: HistoryQuery,
    state: Option<contract::State>,
    record: impl Fn(Recorded<T>) -> R,
) -> Result<Json<List<R>>> {
    let (before, limit) = (Some(before(query.before.as_deref())?), limit(query.limit)?);
    let filter = Filter { node: query.node, job: query.job, state, before };
    let rows = monitor.store.database.read(move |reader| outcomes::newest(reader, &filter, limit + 1)).await?;
    let List { items, next } = List::page(rows, limit, |last| last.id.to_string());
    Ok(Json(List { items: items.into_iter().map(record).collect(), next }))
}

/// Volume and lag over time, for a job, a node or the network.
#[utoipa::path(get, path = "/series", tag = "history", params(SeriesQuery), responses((status = OK, body = Series)))]
async fn read_series(
    State(monitor): State<Arc<Monitor>>,
    _: Viewer,
    Query(SeriesQuery { node, job, since }): Query<SeriesQuery>,
) -> Result<Json<Series>> {
    if node.is_none() && job.is_some() {
        return Err(Error::invalid("several nodes may have a job of that name", "give `node` too"));
    }
    let (node, job) = (node.unwrap_or_default(), job.unwrap_or_default());
    let since = since.unwrap_or_else(|| Timestamp::now() - Duration::from_hours(24));
    monitor.store.database.read(move |reader| series::read(reader, &node, &job, since)).await.map(Json)
}

/// Search all nodes' logs.
///
/// A search that reads very many lines in vain returns a short page, whose `next` goes on from there.
#[utoipa::path(get, path = "/logs", tag = "history", params(LogsQuery), responses((status = OK, body = List<LogRecord>)))]
async fn search_logs(
    State(monitor): State<Arc<Monitor>>,
    _: Viewer,
    Query(query): Query<LogsQuery>,
) -> Result<Json<List<LogRecord>>> {
    let (before, limit) = (Some(before(query.before.as_deref())?), limit(query.limit)?);
    let text = query.q.unwrap_or_default().trim().to_owned();
    if text.len() > LONGEST_SEARCH {
        return Err(Error::invalid(format!("the text is over {LONGEST_SEARCH} bytes"), "search for a part of it"));
    }
    let search = Search { text, node: query.node, job: query.job, level: query.level.unwrap_or_default(), before };
    let (items, next) = monitor.store.database.read(move |reader| logs::search(reader, &search, limit)).await?;
    Ok(Json(List { items, next: next.map(|id| id.to_string()) }))
}
