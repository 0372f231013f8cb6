//! The whole network at one moment, worked out once for every page that asks.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use ferry_protocol::monitor::{ClusterJob, Heartbeat, Job, Routes, Run, State, Tally};
use jiff::Timestamp;

use crate::api::views::{
    Health, JobCounts, JobState, JobSummary, LinkCounts, LinkSummary, NodeCounts, NodeSummary, Overview, Point, Totals,
};
use crate::api::{List, Prepared};
use crate::store::{Node, Store, series};
use crate::text::clip;
use crate::{Config, Result, cluster};

const DAY: Duration = Duration::from_hours(24);
/// From this share of its capacity, a spool is nearly full.
const FULL: f64 = 0.9;
const LONGEST_WORD: usize = 100;

#[derive(Default)]
pub(crate) struct Survey {
    pub(crate) overview: Overview,
    /// By name.
    pub(crate) nodes: Vec<NodeSummary>,
    /// The same, ready to send.
    pub(crate) map: Prepared,
    pub(crate) routes: Prepared,
    /// By state, node and name.
    pub(crate) jobs: Vec<Listing>,
}

/// A job's place in the list.
pub(crate) struct Listing {
    pub(crate) state: JobState,
    pub(crate) node: Arc<Node>,
    health: Health,
    heartbeat: Arc<Heartbeat>,
    index: usize,
    /// The node that has the job's last run: this one, or another worker.
    last_leader: Arc<Node>,
    /// What a search looks through, in lower case.
    pub(crate) words: String,
}

impl Survey {
    /// Blocks.
    pub(crate) fn take(store: &Store, config: &Config) -> Result<Self> {
        let (routes, nodes, time) = (store.routes().unwrap_or_default(), store.nodes(), Timestamp::now());
        let (mut summaries, mut jobs) = (Vec::new(), Vec::new());
        for node in &nodes {
            let peers = peers(store, node);
            let summary = summarize(node, &peers, &routes, config);
            jobs.extend(listings(node, &peers, summary.health));
            summaries.push(summary);
        }
        jobs.sort_by(|one, other| one.key().cmp(&other.key()));

        let day = store.database.read_blocking(|reader| series::read(reader, "", "", time - DAY))?;
        let mut sum = Point::default();
        day.points.into_iter().for_each(|point| sum.absorb(point));
        let volume = Tally { files: sum.files, rows: sum.rows, bytes: sum.bytes, ..Tally::default() };
        let own_queues = summaries.iter().flat_map(|node| node.queues.iter().filter(|it| it.origin == node.name));
        let overview = Overview {
            time,
            monitor: routes.monitor.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            nodes: count_nodes(&summaries),
            jobs: count_jobs(jobs.iter().map(|listing| listing.state)),
            links: count_links(&summaries, &routes),
            backlog: total(own_queues.flat_map(|queue| [queue.waiting, queue.unconfirmed])),
            throughput: total(summaries.iter().flat_map(|node| &node.links).map(|link| link.send_rate)),
            rejects: total(summaries.iter().map(|node| node.rejects)),
            alerts: Default::default(),
            day: Totals { applied: sum.applied, failed: sum.failed, volume },
        };
        let list = List::whole(summaries);
        Ok(Self { overview, map: Prepared::json(&list)?, routes: Prepared::json(&routes)?, nodes: list.items, jobs })
    }
}

impl Listing {
    pub(crate) fn key(&self) -> (JobState, &str, &str) {
        (self.state, &self.node.name, &self.job().name)
    }

    pub(crate) fn job(&self) -> &Job {
        &self.heartbeat.jobs[self.index]
    }

    pub(crate) fn last_run(&self) -> Option<&Run> {
        last_run(&self.last_leader, self.job())
    }

    pub(crate) fn work(&self) -> Option<&ClusterJob> {
        cluster::work_on(&self.heartbeat, &self.job().name)
    }

    pub(crate) fn has_run_under_way(&self) -> bool {
        has_run_under_way(&self.heartbeat, self.job())
    }

    pub(crate) fn summary(&self) -> JobSummary {
        JobSummary {
            node: self.node.name.clone(),
            node_health: self.health,
            monitor_may: self.heartbeat.monitor_may,
            is_braked: self.heartbeat.is_braked,
            state: self.state,
            job: self.job().clone(),
            cluster: self.work().map(|work| ClusterJob { shards: Vec::new(), ..work.clone() }),
            last_run: self.last_run().cloned(),
            last_run_on: Some(&self.last_leader.name).filter(|name| **name != self.node.name).cloned(),
        }
    }
}

/// The other workers of its cluster.
pub(crate) fn peers(store: &Store, node: &Node) -> Vec<Arc<Node>> {
    let names = node.heartbeat.iter().flat_map(|heartbeat| cluster::peers(&node.name, heartbeat));
    names.filter_map(|name| store.node(name)).collect()
}

pub(crate) fn shares(node: &Node, peer: &Node, job: &str) -> bool {
    node.heartbeat.as_ref().zip(peer.heartbeat.as_ref()).is_some_and(|(own, other)| cluster::share(own, other, job))
}

pub(crate) fn listings(node: &Arc<Node>, peers: &[Arc<Node>], health: Health) -> impl Iterator<Item = Listing> {
    node.heartbeat.iter().flat_map(move |heartbeat| {
        heartbeat.jobs.iter().enumerate().map(move |(index, job)| Listing {
            state: job_state(node, peers, heartbeat, job),
            node: Arc::clone(node),
            health,
            heartbeat: Arc::clone(heartbeat),
            index,
            last_leader: Arc::clone(later_leader(node, peers, job).unwrap_or(node)),
            words: format!("{}/{}\n{}\n{}", node.name, job.name, job.source, job.to.join("\n")).to_lowercase(),
        })
    })
}

fn last_run<'a>(node: &'a Node, job: &Job) -> Option<&'a Run> {
    node.last_runs.get(&job.name)?.as_deref()
}

/// The worker that led the job's last run, unless `node` did.
fn later_leader<'a>(node: &Node, peers: &'a [Arc<Node>], job: &Job) -> Option<&'a Arc<Node>> {
    let ended = |node: &Node| last_run(node, job).map(|run| run.ended.unwrap_or(run.accepted));
    let later = peers.iter().filter(|peer| job.is_in_cluster && ended(peer) > ended(node));
    later.filter(|peer| shares(node, peer, &job.name)).max_by_key(|peer| ended(peer))
}

fn has_run_under_way(heartbeat: &Heartbeat, job: &Job) -> bool {
    !job.runs.is_empty() || cluster::work_on(heartbeat, &job.name).is_some_and(|work| work.run.is_some())
}

fn job_state(node: &Node, peers: &[Arc<Node>], heartbeat: &Heartbeat, job: &Job) -> JobState {
    if job.problem.is_some() || job.runs.iter().any(|run| run.refusal.is_some()) {
        JobState::Troubled
    } else if job.is_paused || heartbeat.is_braked {
        JobState::Paused
    } else if has_run_under_way(heartbeat, job) {
        JobState::Running
    } else if last_run(node, job).is_some_and(|run| run.state == State::Failed)
        && later_leader(node, peers, job).is_none()
    {
        JobState::Troubled
    } else {
        JobState::Idle
    }
}

pub(crate) fn summarize(node: &Node, peers: &[Arc<Node>], routes: &Routes, config: &Config) -> NodeSummary {
    let (name, is_silent) = (node.name.clone(), node.quiet_for() > config.silent_after);
    let Some(heartbeat) = &node.heartbeat else {
        let ends = routes.links.iter().flat_map(|(from, to)| [(from, to), (to, from)]);
        let neighbours: BTreeSet<_> = ends.filter(|(near, _)| **near == name).map(|(_, far)| far.clone()).collect();
        let links =
            neighbours.into_iter().map(|neighbour| LinkSummary { neighbour, ..LinkSummary::default() }).collect();
        return NodeSummary { name, heard: node.heard, links, ..NodeSummary::default() };
    };
    let jobs = count_jobs(heartbeat.jobs.iter().map(|job| job_state(node, peers, heartbeat, job)));
    let links = heartbeat.links.iter().map(|link| {
        let [send_rate, receive_rate] = if link.up && !is_silent { node.gauges.rates(&link.neighbour) } else { [0; 2] };
        let (up, is_folder, direction) = (link.up, link.is_folder, link.direction);
        LinkSummary { neighbour: word(&link.neighbour), up, is_folder, direction, send_rate, receive_rate }
    });
    let is_troubled = jobs.troubled > 0
        || heartbeat.links.iter().any(|link| !link.up)
        || !heartbeat.gaps.is_empty()
        || heartbeat.cluster.as_ref().is_some_and(|cluster| cluster.problem.is_some())
        || !heartbeat.config_errors.is_empty()
        || heartbeat.spool_used as f64 > FULL * heartbeat.spool_capacity as f64;
    NodeSummary {
        name,
        health: match (is_silent, is_troubled) {
            (true, _) => Health::Silent,
            (false, true) => Health::Troubled,
            (false, false) => Health::Healthy,
        },
        heard: node.heard,
        version: Some(word(&heartbeat.version)),
        monitor_may: Some(heartbeat.monitor_may),
        is_braked: heartbeat.is_braked,
        routes_hash: Some(word(&heartbeat.routes_hash)),
        routes_differ: heartbeat.routes_hash != routes.hash,
        spool_used: heartbeat.spool_used,
        spool_capacity: heartbeat.spool_capacity,
        jobs,
        rejects: total(heartbeat.inboxes.iter().map(|inbox| inbox.rejects)),
        unconfirmed: total(heartbeat.unconfirmed.iter().map(|sent| sent.kept_bytes)),
        gaps: heartbeat.gaps.len(),
        missing: total(heartbeat.gaps.iter().map(|gap| gap.missing)),
        links: links.collect(),
        queues: heartbeat.queues.iter().filter(|it| it.waiting > 0 || it.unconfirmed > 0).cloned().collect(),
    }
}

fn count_nodes(nodes: &[NodeSummary]) -> NodeCounts {
    let with = |health| nodes.iter().filter(|node| node.health == health).count();
    NodeCounts {
        total: nodes.len(),
        healthy: with(Health::Healthy),
        troubled: with(Health::Troubled),
        silent: with(Health::Silent),
        unknown: with(Health::Unknown),
        braked: nodes.iter().filter(|node| node.is_braked).count(),
        routes_differ: nodes.iter().filter(|node| node.routes_differ).count(),
    }
}

fn count_jobs(states: impl Iterator<Item = JobState>) -> JobCounts {
    states.fold(JobCounts::default(), |counts, state| JobCounts {
        total: counts.total + 1,
        troubled: counts.troubled + usize::from(state == JobState::Troubled),
        running: counts.running + usize::from(state == JobState::Running),
        paused: counts.paused + usize::from(state == JobState::Paused),
    })
}

fn count_links(nodes: &[NodeSummary], routes: &Routes) -> LinkCounts {
    let witnesses = nodes.iter().filter(|node| matches!(node.health, Health::Healthy | Health::Troubled));
    let claims: HashMap<_, _> =
        witnesses.flat_map(|node| node.links.iter().map(|link| ((&node.name, &link.neighbour), link.up))).collect();
    let is_up = |(from, to): &&(String, String)| {
        let claims = [claims.get(&(from, to)), claims.get(&(to, from))];
        claims.contains(&Some(&true)) && !claims.contains(&Some(&false))
    };
    LinkCounts { total: routes.links.len(), up: routes.links.iter().filter(is_up).count() }
}

fn total(numbers: impl Iterator<Item = u64>) -> u64 {
    numbers.fold(0, u64::saturating_add)
}

fn word(text: &str) -> String {
    clip(text, LONGEST_WORD).into_owned()
}
