//! The network, its nodes and its routes.

use std::sync::Arc;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use ferry_protocol::monitor as contract;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::extract::GREATEST_LIMIT;
use super::views::{NodeDetail, NodeSummary, Overview, RoutesCheck, RoutesDraft};
use super::{Json, List, Path, Query, Routes, Viewer, limit};
use crate::store::Node;
use crate::survey::{peers, summarize};
use crate::{Error, Monitor, Result};

pub(super) fn router() -> Routes {
    Routes::new()
        .routes(routes!(read_overview))
        .routes(routes!(list_nodes))
        .routes(routes!(read_node))
        .routes(routes!(read_routes))
        .routes(routes!(check_routes))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct NodesQuery {
    after: Option<String>,
    /// 1000 unless given.
    limit: Option<usize>,
}

/// Counts and totals for the whole network.
#[utoipa::path(get, path = "/overview", tag = "nodes", responses((status = OK, body = Overview)))]
async fn read_overview(State(monitor): State<Arc<Monitor>>, _: Viewer) -> Json<Overview> {
    Json(Overview {
        time: jiff::Timestamp::now(),
        alerts: monitor.alerts.counts(),
        ..monitor.survey().overview.clone()
    })
}

/// The nodes of `routes.toml`, by name.
#[utoipa::path(
    get, path = "/nodes", tag = "nodes", params(NodesQuery), responses((status = OK, body = List<NodeSummary>)),
)]
async fn list_nodes(
    State(monitor): State<Arc<Monitor>>,
    _: Viewer,
    Query(query): Query<NodesQuery>,
    headers: HeaderMap,
) -> Result<Response> {
    let (survey, limit) = (monitor.survey(), limit(query.limit.or(Some(GREATEST_LIMIT)))?);
    if query.after.is_none() && survey.nodes.len() <= limit {
        return Ok(survey.map.reply(&headers, "no-store"));
    }
    let first = survey.nodes.partition_point(|node| Some(&node.name) <= query.after.as_ref());
    let nodes = survey.nodes[first..].iter().take(limit + 1).cloned().collect();
    Ok(Json(List::page(nodes, limit, |node| node.name.clone())).into_response())
}

/// One node, with all of its last heartbeat.
#[utoipa::path(
    get, path = "/nodes/{node}", tag = "nodes", params(("node" = String, Path)),
    responses((status = OK, body = NodeDetail)),
)]
async fn read_node(
    State(monitor): State<Arc<Monitor>>,
    _: Viewer,
    Path(name): Path<String>,
) -> Result<Json<NodeDetail>> {
    let node = find(&monitor, &name)?;
    Ok(Json(NodeDetail {
        summary: summary(&monitor, &node),
        clock_offset: node.clock_offset().as_secs(),
        heartbeat: node.heartbeat.clone(),
    }))
}

/// The `routes.toml` that is in force on the monitor's node.
#[utoipa::path(get, path = "/routes", tag = "routes", responses((status = OK, body = contract::Routes)))]
async fn read_routes(State(monitor): State<Arc<Monitor>>, _: Viewer, headers: HeaderMap) -> Response {
    monitor.survey().routes.reply(&headers, "no-store")
}

/// Read a draft of `routes.toml` as a node would. Nothing is installed.
#[utoipa::path(
    post, path = "/routes/check", tag = "routes", request_body = RoutesDraft,
    responses((status = OK, body = RoutesCheck)),
)]
async fn check_routes(
    State(monitor): State<Arc<Monitor>>,
    _: Viewer,
    Json(RoutesDraft { toml }): Json<RoutesDraft>,
) -> Result<Json<RoutesCheck>> {
    let switchboard = monitor.switchboard()?;
    Ok(Json(match tokio::task::spawn_blocking(move || switchboard.check_routes(&toml)).await? {
        Ok(routes) => RoutesCheck { routes: Some(routes), flaw: None },
        Err(flaw) => RoutesCheck { routes: None, flaw: Some(flaw) },
    }))
}

pub(super) fn find(monitor: &Monitor, name: &str) -> Result<Arc<Node>> {
    let unknown = || Error::not_found(format!("routes.toml has no node {name:?}"), "check the name");
    monitor.store.node(name).ok_or_else(unknown)
}

pub(super) fn summary(monitor: &Monitor, node: &Node) -> NodeSummary {
    summarize(node, &peers(&monitor.store, node), &monitor.store.routes().unwrap_or_default(), &monitor.config())
}
