//! What workers' heartbeats say of a job that they share. Each lists the job, but has only the runs that it has led.

use std::collections::BTreeSet;

use ferry_protocol::monitor::{Cluster, ClusterJob, Heartbeat};

/// The job's run or follower, unless the worker is out of touch and knows only what was.
pub(crate) fn work_on<'a>(heartbeat: &'a Heartbeat, job: &str) -> Option<&'a ClusterJob> {
    in_touch(heartbeat)?.jobs.iter().find(|it| it.name == job)
}

pub(crate) fn in_touch(heartbeat: &Heartbeat) -> Option<&Cluster> {
    heartbeat.cluster.as_ref().filter(|cluster| cluster.problem.is_none())
}

/// The other workers that `node` itself names. A name alone makes no cluster: two segments may have chosen the same.
pub(crate) fn peers<'a>(node: &str, heartbeat: &'a Heartbeat) -> BTreeSet<&'a str> {
    let workers = heartbeat.cluster.iter().flat_map(|cluster| &cluster.workers);
    workers.map(|worker| &*worker.name).filter(|name| *name != node).collect()
}

/// A job of the same name may be each node's own, and a worker may have moved to another cluster.
pub(crate) fn share(one: &Heartbeat, other: &Heartbeat, job: &str) -> bool {
    let names = one.cluster.as_ref().zip(other.cluster.as_ref());
    names.is_some_and(|(one, other)| one.name == other.name) && is_shared(one, job) && is_shared(other, job)
}

pub(crate) fn is_shared(heartbeat: &Heartbeat, job: &str) -> bool {
    heartbeat.jobs.iter().any(|it| it.is_in_cluster && it.name == job)
}
