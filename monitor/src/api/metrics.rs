//! For machines that watch the monitor: Prometheus and a health check.

use std::fmt;
use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use ferry_protocol::monitor::{self as contract, Queue};
use jiff::Timestamp;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use utoipa_axum::routes;

use super::views::{Health, JobState, NodeSummary, Point};
use super::{Routes, Viewer};
use crate::survey::Listing;
use crate::{Error, Monitor, Result};

pub(super) fn router() -> Routes {
    Routes::new().routes(routes!(read_metrics)).routes(routes!(check_health))
}

/// Whether the monitor is up and can read its files.
#[utoipa::path(
    get, path = "/healthz", tag = "service", security(()),
    responses((status = OK, body = String, content_type = "text/plain")),
)]
async fn check_health(State(monitor): State<Arc<Monitor>>) -> Result<&'static str> {
    let read = monitor.store.database.read(|reader| Ok(reader.prepare_cached("SELECT 1 FROM nodes")?.exists([])?));
    read.await.map(|_| "ok\n").map_err(|_| Error::unavailable("the monitor cannot read its files", "look in its log"))
}

/// The network's state, for Prometheus.
#[utoipa::path(
    get, path = "/metrics", tag = "service",
    responses((status = OK, body = String, content_type = "application/openmetrics-text")),
)]
async fn read_metrics(State(monitor): State<Arc<Monitor>>, _: Viewer) -> Result<Response> {
    let body = tokio::task::spawn_blocking(move || {
        let (mut registry, mut body) = (Registry::with_prefix("ferry"), String::new());
        registry.register_collector(Box::new(Scrape(monitor)));
        text::encode(&mut body, &registry).map(|()| body)
    });
    let body = body.await?.map_err(|_| Error::internal("cannot write the metrics", "try again"))?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], body).into_response())
}

/// A metric's name, its help, and how to read it off a `T`.
type Reading<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);
type Labels<'a> = Vec<(&'static str, &'a str)>;

const OF_NODES: [Reading<NodeSummary>; 10] = [
    ("node_up", "The node has reported lately.", |it| flag(matches!(it.health, Health::Healthy | Health::Troubled))),
    ("node_heard_timestamp_seconds", "When the node last reported.", |it| it.heard.map(seconds)),
    ("node_braked", "The emergency brake is on.", |it| flag(it.is_braked)),
    ("node_routes_differ", "Its routes.toml is not the monitor's.", |it| flag(it.routes_differ)),
    ("node_spool_used_bytes", "What its spool holds.", |it| Some(it.spool_used as f64)),
    ("node_spool_capacity_bytes", "What its spool may hold.", |it| Some(it.spool_capacity as f64)),
    ("node_rejects", "Rows that its inboxes could not apply.", |it| Some(it.rejects as f64)),
    ("node_unconfirmed_bytes", "Sent over one-way paths, and kept to send again.", |it| Some(it.unconfirmed as f64)),
    ("node_gaps", "Streams that come over one-way paths and stand still.", |it| Some(it.gaps as f64)),
    ("node_missing_packets", "The packets that those streams lack.", |it| Some(it.missing as f64)),
];

const OF_ALERTS: [Reading<crate::alerts::Counts>; 4] = [
    ("alerts_open", "Alerts that have not ended.", |it| Some(it.open as f64)),
    ("alerts_critical", "Those of them that are critical.", |it| Some(it.critical as f64)),
    ("alerts_unattended", "Those that are neither acknowledged nor silenced.", |it| Some(it.unattended as f64)),
    ("alert_channels_failing", "Channels whose last message did not reach all.", |it| Some(it.failing_channels as f64)),
];

const OF_QUEUES: [Reading<Queue>; 2] = [
    ("queue_waiting_bytes", "Held here, and not yet sent on.", |it| Some(it.waiting as f64)),
    ("queue_unconfirmed_bytes", "Sent on, and not yet confirmed.", |it| Some(it.unconfirmed as f64)),
];

const OF_JOBS: [Reading<Listing>; 9] = [
    ("job_troubled", "The job needs an operator.", |it| flag(it.state == JobState::Troubled)),
    ("job_paused", "The job is paused.", |it| flag(it.job().is_paused)),
    ("job_running", "A run is under way.", |it| flag(it.has_run_under_way())),
    ("job_lag_seconds", "The age of the oldest run or change that is not applied.", |it| Some(it.job().lag as f64)),
    ("job_retained_log_bytes", "The log that its source keeps for it.", |it| Some(it.job().retained_log? as f64)),
    ("job_next_run_timestamp_seconds", "When it is due.", |it| it.job().next_run.map(seconds)),
    ("job_last_run_timestamp_seconds", "When its last run ended.", |it| it.last_run()?.ended.map(seconds)),
    ("job_last_run_applied", "Its last run succeeded.", |it| flag(it.last_run()?.state.is_success())),
    ("job_last_run_bytes", "What its last run delivered.", |it| Some(it.last_run()?.staged.bytes as f64)),
];

struct Scrape(Arc<Monitor>);

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scrape")
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (survey, nodes, encoder) = (self.0.survey(), self.0.store.nodes(), &mut encoder);
        gauges(encoder, &OF_NODES, survey.nodes.iter().map(|node| (vec![("node", &*node.name)], node)))?;
        let queues = survey.nodes.iter().flat_map(|node| node.queues.iter().map(|queue| (&*node.name, queue)));
        let queues = queues
            .map(|(node, it)| (vec![("node", node), ("origin", &it.origin), ("destination", &it.destination)], it));
        gauges(encoder, &OF_QUEUES, queues)?;
        let jobs = survey.jobs.iter().map(|it| (vec![("node", &*it.node.name), ("job_name", &it.job().name)], it));
        gauges(encoder, &OF_JOBS, jobs)?;
        let monitor = vec![("node", survey.overview.monitor.as_deref().unwrap_or_default())];
        gauges(encoder, &OF_ALERTS, [(monitor, &self.0.alerts.counts())].into_iter())?;

        let links = nodes.iter().flat_map(|node| {
            let links = node.heartbeat.iter().flat_map(|heartbeat| &heartbeat.links);
            links.map(|link| (vec![("node", &*node.name), ("neighbour", &link.neighbour)], link))
        });
        gauges(
            encoder,
            &[("link_up", "This end has the link up.", |link: &contract::Link| flag(link.up))],
            links.clone(),
        )?;
        let (sent, received) =
            (links.clone().map(|(labels, it)| (labels, it.sent)), links.map(|(labels, it)| (labels, it.received)));
        counter(encoder, "link_sent_bytes", "Since the node started.", sent)?;
        counter(encoder, "link_received_bytes", "Since the node started.", received)?;

        let totals = nodes.iter().map(|node| (vec![("node", &*node.name)], node.gauges.totals));
        let total = |of: fn(&Point) -> u64| totals.clone().map(move |(labels, totals)| (labels, of(&totals)));
        counter(encoder, "runs_applied", "Runs that succeeded.", total(|it| it.applied))?;
        counter(encoder, "runs_failed", "Runs that failed.", total(|it| it.failed))?;
        counter(encoder, "delivered_files", "Confirmed by destinations.", total(|it| it.files))?;
        counter(encoder, "delivered_rows", "Confirmed by destinations.", total(|it| it.rows))?;
        counter(encoder, "delivered_bytes", "Confirmed by destinations.", total(|it| it.bytes))
    }
}

fn gauges<'a, T: 'a>(
    encoder: &mut DescriptorEncoder<'_>,
    readings: &[Reading<T>],
    subjects: impl Iterator<Item = (Labels<'a>, &'a T)>,
) -> fmt::Result {
    let subjects: Vec<_> = subjects.collect();
    for (name, help, read) in readings {
        let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for (labels, value) in subjects.iter().filter_map(|(labels, subject)| Some((labels, read(subject)?))) {
            ConstGauge::new(value).encode(family.encode_family(labels)?)?;
        }
    }
    Ok(())
}

fn counter<'a>(
    encoder: &mut DescriptorEncoder<'_>,
    name: &str,
    help: &str,
    mut values: impl Iterator<Item = (Labels<'a>, u64)>,
) -> fmt::Result {
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
    values.try_for_each(|(labels, value)| ConstCounter::new(value).encode(family.encode_family(&labels)?))
}

fn flag(holds: bool) -> Option<f64> {
    Some(u8::from(holds).into())
}

fn seconds(time: Timestamp) -> f64 {
    time.as_second() as f64
}
