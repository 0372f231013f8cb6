//! Jobs, as their nodes last reported them.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::extract::State;
use ferry_protocol::monitor::{Missed, Verification};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::extract::bad_cursor;
use super::views::{JobDetail, JobState, JobSummary};
use super::{Json, List, Path, Query, Routes, Viewer, limit, nodes};
use crate::store::outcomes::{self, Filter};
use crate::survey::{listings, peers, shares};
use crate::{Error, Monitor, Result};

/// Enough to hold the newest for each of a job's targets.
const VERIFICATIONS: usize = 32;
const MISSED: usize = 5;

pub(super) fn router() -> Routes {
    Routes::new().routes(routes!(list_jobs)).routes(routes!(read_job))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct JobsQuery {
    node: Option<String>,
    /// Part of `node/job`, of the source or of a target, in either case.
    q: Option<String>,
    #[param(inline)]
    state: Option<JobState>,
    after: Option<String>,
    limit: Option<usize>,
}

/// All nodes' jobs with their runs under way, troubled ones first.
#[utoipa::path(get, path = "/jobs", tag = "jobs", params(JobsQuery), responses((status = OK, body = List<JobSummary>)))]
async fn list_jobs(
    State(monitor): State<Arc<Monitor>>,
    _: Viewer,
    Query(query): Query<JobsQuery>,
) -> Result<Json<List<JobSummary>>> {
    let (survey, limit) = (monitor.survey(), limit(query.limit)?);
    let after = query.after.as_deref().map(serde_json::from_str::<(JobState, String, String)>).transpose();
    let first = after.map_err(|_| bad_cursor())?.map_or(0, |(state, node, job)| {
        survey.jobs.partition_point(|listing| listing.key() <= (state, node.as_str(), job.as_str()))
    });
    let text = query.q.unwrap_or_default().trim().to_lowercase();
    let chosen = survey.jobs[first..].iter().filter(|listing| {
        query.state.is_none_or(|state| state == listing.state)
            && query.node.as_ref().is_none_or(|node| *node == listing.node.name)
            && listing.words.contains(&text)
    });
    let jobs = chosen.take(limit + 1).map(|listing| listing.summary()).collect();
    Ok(Json(List::page(jobs, limit, |last| serde_json::json!([last.state, last.node, last.job.name]).to_string())))
}

/// One job, with its last run and how it last compared with its targets.
#[utoipa::path(
    get, path = "/nodes/{node}/jobs/{job}", tag = "jobs", params(("node" = String, Path), ("job" = String, Path)),
    responses((status = OK, body = JobDetail)),
)]
async fn read_job(
    State(monitor): State<Arc<Monitor>>,
    _: Viewer,
    Path((name, job)): Path<(String, String)>,
) -> Result<Json<JobDetail>> {
    let node = nodes::find(&monitor, &name)?;
    let peers = peers(&monitor.store, &node);
    let listing =
        listings(&node, &peers, nodes::summary(&monitor, &node).health).find(|listing| listing.job().name == job);
    let unknown =
        || Error::not_found(format!("{name} reports no job {job:?}"), "check the name; its past runs are still listed");
    let listing = listing.ok_or_else(unknown)?;
    let summary = JobSummary { cluster: listing.work().cloned(), ..listing.summary() };
    let sharers = peers.iter().filter(|peer| shares(&node, peer, &job));
    let filters: Vec<_> = sharers.chain([&node]).map(|worker| Filter::job(&worker.name, &job)).collect();
    let detail = monitor.store.database.read(move |reader| {
        let (filter, mut verifications) = (Filter::job(&name, &job), Vec::<Verification>::new());
        let mut results = Vec::new();
        for filter in &filters {
            results.extend(outcomes::newest::<Verification>(reader, filter, VERIFICATIONS)?);
        }
        results.sort_by_key(|recorded| Reverse(recorded.id));
        for recorded in results {
            if verifications.iter().all(|newer| newer.to != recorded.what.to) {
                verifications.push(recorded.what);
            }
        }
        let missed = outcomes::newest::<Missed>(reader, &filter, MISSED)?.into_iter().map(|it| it.what).collect();
        let last_run = outcomes::last_run(reader, summary.last_run_on.as_ref().unwrap_or(&name), &job)?;
        let summary = JobSummary { last_run, ..summary };
        Ok(JobDetail { summary, verifications, missed })
    });
    detail.await.map(Json)
}
