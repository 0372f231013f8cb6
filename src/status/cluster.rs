//! The cluster's part of `ferry status`.

use ferry_node::Tally;
use ferry_node::report::{count, describe};
use ferry_protocol::monitor::{Cluster, ClusterJob, Shard, ShardState, Worker};

use super::remark;
use crate::terminal::section;

const SHARDS_SHOWN: usize = 16;

pub(crate) fn show(cluster: &Cluster) -> std::io::Result<()> {
    let problem = cluster.problem.iter().map(|problem| vec!["out of touch".to_owned(), problem.clone()]);
    let rows = problem.chain(cluster.workers.iter().flat_map(worker)).chain(cluster.jobs.iter().flat_map(job));
    section(format!("Cluster {}", cluster.name).trim_end(), rows)
}

fn worker(Worker { name, is_alive, busy, slots, differs_in }: &Worker) -> Vec<Vec<String>> {
    let state =
        if *is_alive { format!("up, {busy} of {} busy", count((*slots).into(), "slot")) } else { "down".to_owned() };
    let differs = |job| remark(format!("it has another file for job {job}, so they share no run; make them the same"));
    [vec![format!("worker {name}"), state]]
        .into_iter()
        .chain(differs_in.iter().filter(|_| *is_alive).map(differs))
        .collect()
}

fn job(ClusterJob { name, run, worker, shard_count, shards_done, shards }: &ClusterJob) -> Vec<Vec<String>> {
    let state = match (run, worker) {
        (Some(run), Some(leader)) if *shard_count == 0 => format!("run {run}, led by {leader}"),
        (Some(run), Some(leader)) => format!("run {run}, led by {leader}: {shards_done} of {shard_count} shards done"),
        (_, Some(follower)) => format!("{follower} follows its changes"),
        (_, None) => "no worker follows its changes now".to_owned(),
    };
    let shards = shards.iter().filter_map(shard).take(SHARDS_SHOWN).map(remark);
    [vec![format!("job {name}"), state]].into_iter().chain(shards).collect()
}

/// Only one that is under way, or has failed.
fn shard(&Shard { number, state, ref worker, attempts, files, rows, bytes }: &Shard) -> Option<String> {
    let state = match state {
        ShardState::Running => "running",
        ShardState::Failed => "failed",
        ShardState::Queued | ShardState::Done | ShardState::Unknown => return None,
    };
    let attempt = if attempts > 1 { format!(" (attempt {attempts})") } else { String::new() };
    let read = if rows > 0 { count(rows, "row") } else { describe(Tally { files, bytes, ..Tally::default() }) };
    Some(format!("shard {number} {state} on {}{attempt}: {read}", worker.as_ref()?))
}
