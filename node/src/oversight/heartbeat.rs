//! The node's description of itself.

use ferry_protocol::monitor::{self, Heartbeat};
use ferry_transport::LinkStatus;
use jiff::Timestamp;

use super::stream::size;
use super::telling::{self, problem, tidy};
use crate::config::{Inbox, Job, Setup, Target};
use crate::daemon::Node;
use crate::one_way::{gaps, resend};
use crate::report::{JobStatus, count};

const MAX_BYTES: usize = 1 << 20;
const MAX_RUNS: usize = 3;
const MAX_TABLES: usize = 100;
const MAX_ERRORS: usize = 20;
const MAX_ONE_WAY_STREAMS: usize = 100;
/// Reporting moves a few packets by itself, which must not pass for news.
const QUIET_PACKETS: u64 = 8;

pub(super) fn take(node: &Node, setup: &Setup) -> Heartbeat {
    let (time, transport) = (Timestamp::now(), node.harbour.transport.status());
    let mut config_errors: Vec<_> = node.refused_edit().iter().map(ToString::to_string).collect();
    config_errors.extend(node.oversight.trouble().into_iter().chain(node.posts.trouble.lock().clone()));

    let mut jobs = node.jobs.lock();
    let (is_braked, errors, statuses) = (jobs.is_braked(), jobs.errors().clone(), jobs.status());
    let definitions: Vec<_> = statuses.iter().map(|status| jobs.definition(&status.name).ok()).collect();
    drop(jobs);
    let described = statuses.into_iter().zip(definitions);
    let mut jobs: Vec<_> = described.map(|(status, job)| describe(node, setup, status, job.as_deref(), time)).collect();
    for (name, error) in &errors {
        config_errors.push(error.to_string());
        // A job that cannot run is listed too, so that it can be mended or removed.
        if jobs.iter().all(|job| job.name != *name) {
            jobs.push(monitor::Job { name: name.clone(), ..Default::default() });
        }
        if let Some(job) = jobs.iter_mut().find(|job| job.name == *name && job.to.is_empty()) {
            (job.problem, job.is_deployed) = (Some(problem(&error.message)), node.is_deployed(name));
        }
    }

    let mut heartbeat = Heartbeat {
        time,
        started: node.started,
        version: env!("CARGO_PKG_VERSION").to_owned(),
        time_zone: setup.network.time_zone.iana_name().map_or_else(|| offset(setup, time), str::to_owned),
        monitor_may: setup.oversight.may,
        is_braked,
        routes_hash: transport.routes_hash,
        config_errors: config_errors.iter().take(MAX_ERRORS).map(|error| tidy(error)).collect(),
        spool_used: transport.spool_used,
        spool_capacity: transport.spool_capacity,
        links: transport.links.into_iter().map(link).collect(),
        queues: transport.queues,
        unconfirmed: resend::list(&node.harbour.transport).into_iter().take(MAX_ONE_WAY_STREAMS).collect(),
        gaps: gaps::list(&node.harbour).into_iter().take(MAX_ONE_WAY_STREAMS).collect(),
        cluster: node.harbour.cluster.as_ref().map(|cluster| cluster.status()),
        jobs,
        inboxes: setup.inboxes.iter().map(|(name, it)| inbox(node, name, it)).collect(),
        exports: setup.oversight.exports.terms().cloned().collect(),
    };
    shrink(&mut heartbeat, MAX_BYTES);
    heartbeat
}

/// Whether `new` says more than that time has passed.
pub(super) fn is_news(old: &Heartbeat, new: &Heartbeat, packet_size: usize) -> bool {
    let mut aged = Heartbeat { time: new.time, spool_capacity: new.spool_capacity, ..old.clone() };
    aged.jobs
        .iter_mut()
        .zip(&new.jobs)
        .for_each(|(old, new)| (old.lag, old.retained_log) = (new.lag, new.retained_log));
    for (old, new) in aged.links.iter_mut().zip(&new.links) {
        if old.sent.abs_diff(new.sent) + old.received.abs_diff(new.received) <= QUIET_PACKETS * packet_size as u64 {
            (old.sent, old.received) = (new.sent, new.received);
        }
    }
    aged != *new
}

fn describe(node: &Node, setup: &Setup, status: JobStatus, job: Option<&Job>, now: Timestamp) -> monitor::Job {
    let oldest = status.runs.iter().map(|run| run.accepted).min().unwrap_or(now);
    // Outside its window a job is meant to fall behind, and with no run to say so the monitor could not know.
    let lag = status.lag.filter(|_| status.held.is_none() || status.is_paused);
    let runs = status.runs.into_iter().take(MAX_RUNS).map(|mut run| {
        run.waiting = node.obstacle(&run);
        telling::run(run, MAX_TABLES)
    });
    let (mode, source) = job.map_or(("files", String::new()), |job| source_of(job, node, setup));
    monitor::Job {
        name: status.name,
        mode: mode.to_owned(),
        source: tidy(&source),
        to: status.to.iter().flat_map(|to| to.iter()).map(Target::to_string).collect(),
        schedule: status.schedule,
        next_run: status.next_run,
        is_paused: status.is_paused,
        is_deployed: job.is_some_and(|job| job.is_deployed),
        is_in_cluster: job.is_some_and(Job::is_led),
        problem: status.problem.as_ref().map(problem),
        lag: lag.unwrap_or(now.duration_since(oldest).as_secs().max(0).cast_unsigned()),
        retained_log: status.retained_log,
        untold: status.untold.map(telling::tally),
        runs: runs.collect(),
    }
}

fn source_of(job: &Job, node: &Node, setup: &Setup) -> (&'static str, String) {
    let profile = job.profile();
    if job.posts.is_some() {
        return ("posts", String::new());
    }
    let path = profile.path.as_deref().map(|path| path.strip_prefix(node.harbour.folder.path()).unwrap_or(path));
    let connection = setup.connections.iter().find(|(_, connection)| job.connection.as_ref() == Some(connection));
    let name = connection.map(|(name, _)| name.clone()).or(path.map(|path| path.display().to_string()));
    (profile.kind, name.unwrap_or_default())
}

fn offset(setup: &Setup, time: Timestamp) -> String {
    format!("UTC{}", setup.network.time_zone.to_offset(time))
}

fn link(
    LinkStatus { neighbour, up, since, problem, sent, received, folder, direction, .. }: LinkStatus,
) -> monitor::Link {
    let (problem, is_folder) = (problem.as_deref().map(tidy), folder.is_some());
    monitor::Link { neighbour, up, since, problem, sent, received, is_folder, direction }
}

fn inbox(node: &Node, name: &str, Inbox { allow, store, .. }: &Inbox) -> monitor::Inbox {
    // Any other origin is allowed, or is a cluster.
    let strangers = || {
        let nodes: Vec<_> = node.setup.borrow().network.nodes.keys().cloned().collect();
        nodes.into_iter().filter(|name| !allow.contains(name) && *name != node.harbour.me).collect()
    };
    let rejects = store.tables().map_or(0, |tables| node.oversight.census.rejects(name, tables, strangers()));
    monitor::Inbox { name: name.to_owned(), kind: store.kind().to_owned(), allow: allow.clone(), rejects }
}

/// Sheds detail, and then the quietest jobs, until it fits.
fn shrink(heartbeat: &mut Heartbeat, most: usize) {
    if size(heartbeat) <= most {
        return;
    }
    for job in &mut heartbeat.jobs {
        job.runs.truncate(1);
        job.runs.iter_mut().for_each(|run| (run.tables, run.notes) = (Vec::new(), Vec::new()));
    }
    heartbeat.cluster.iter_mut().flat_map(|cluster| &mut cluster.jobs).for_each(|job| job.shards.clear());
    heartbeat.jobs.sort_by_key(|job| (job.problem.is_none(), job.runs.is_empty()));
    heartbeat.queues.sort_by_key(|queue| std::cmp::Reverse(queue.waiting + queue.unconfirmed));
    let all = heartbeat.jobs.len();
    while size(heartbeat) > most && heartbeat.jobs.len() + heartbeat.queues.len() > 0 {
        heartbeat.jobs.truncate(heartbeat.jobs.len() * 3 / 4);
        heartbeat.queues.truncate(heartbeat.queues.len() * 3 / 4);
    }
    if let left_out @ 1.. = all - heartbeat.jobs.len() {
        let jobs = count(left_out as u64, "job");
        heartbeat.config_errors.push(format!("this report has no room for {jobs}; `ferry status` shows them all"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_traffic_of_reporting_is_no_news() {
        let after = |sent, up| {
            let links = vec![monitor::Link { sent, up, ..Default::default() }];
            Heartbeat { time: Timestamp::now(), spool_capacity: sent, links, ..Default::default() }
        };
        let news =
            [(2000, true), (9000, true), (0, false)].map(|(sent, up)| is_news(&after(0, true), &after(sent, up), 1000));
        assert_eq!(news, [false, true, true]);
    }

    #[test]
    fn a_node_with_too_many_jobs_reports_those_in_trouble() {
        let job = |number: u32| {
            let problem = (number == 999).then(|| problem("it is stuck"));
            monitor::Job { name: number.to_string(), problem, ..Default::default() }
        };
        let mut heartbeat = Heartbeat { jobs: (0..1000).map(job).collect(), ..Default::default() };
        shrink(&mut heartbeat, 10_000);
        assert!(size(&heartbeat) < 10_200 && heartbeat.jobs[0].name == "999");
        assert!(heartbeat.config_errors[0].contains(&format!("{} jobs", 1000 - heartbeat.jobs.len())));
    }
}
