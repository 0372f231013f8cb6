//! The rules about a job that a cluster's workers share. Its trouble may begin on one of them, and end on another.

use std::collections::BTreeMap;

use ferry_protocol::monitor::{Heartbeat, ShardState};
use jiff::{SignedDuration, Timestamp};

use super::finding::{Finding, Key, Verdict, both};
use super::{Book, Network};
use crate::alerts::Severity;
use crate::cluster::{in_touch, is_shared, peers, share, work_on};

/// Longer than NATS takes to choose a leader, or a worker to join.
const ADRIFT: SignedDuration = SignedDuration::from_mins(1);

/// For each trouble that work on a node has disproved: when the latest such work began.
pub(super) type Successes = BTreeMap<Key, Timestamp>;

/// Ends the alerts that other workers have made out of date.
pub(super) fn judge(book: &mut Book, now: Timestamp, network: &Network<'_>, successes: &mut Successes) {
    successes.retain(|key, _| {
        let mut jobs = network.heartbeat(&key.node).into_iter().flat_map(|heartbeat| &heartbeat.jobs);
        let job = jobs.find(|job| job.is_in_cluster && key.job.as_ref() == Some(&job.name));
        job.is_some_and(|job| key.subject.as_ref().is_none_or(|target| job.to.contains(target)))
    });
    let open: Vec<_> = book.open().map(|case| Key::of(&case.alert)).collect();
    for key in open {
        let mut others = on_peers(network, &key);
        if key.kind.is_event() {
            if let Some(&began) = others.filter_map(|other| successes.get(&other)).max() {
                book.clear_event(now, &key, began);
            }
        } else if !network.is_heard(now, &key.node)
            && others.any(|other| has_outlived(network, now, &other.node, &key.node))
        {
            book.apply(now, key.clone(), Verdict::Off);
        }
    }
}

/// For what every worker sees alike, where the first to tell of it is enough.
pub(super) fn is_told_by_peer(book: &Book, now: Timestamp, network: &Network<'_>, key: &Key) -> bool {
    !book.is_open(key) && on_peers(network, key).any(|other| book.is_open(&other) && network.is_heard(now, &other.node))
}

/// Then this worker's own runs of the job only look on, or wait behind that one's.
pub(super) fn is_anothers_turn(node: &str, heartbeat: &Heartbeat, job: &str) -> bool {
    work_on(heartbeat, job).and_then(|work| work.worker.as_ref()).is_some_and(|worker| worker != node)
}

/// Other jobs have every slot.
pub(super) fn awaits_slot(heartbeat: &Heartbeat, job: &str) -> bool {
    let Some((cluster, work)) = in_touch(heartbeat).zip(work_on(heartbeat, job)) else { return false };
    let has = |state| work.shards.iter().any(|shard| shard.state == state);
    let is_full = cluster.workers.iter().all(|worker| !worker.is_alive || worker.busy >= worker.slots);
    is_full && has(ShardState::Queued) && !has(ShardState::Running)
}

/// One alert for the worker, however many jobs it has. `since` is by its own clock.
pub(super) fn adrift(heartbeat: &Heartbeat, since: &mut Option<Timestamp>) -> Verdict {
    let Some(problem) = heartbeat.cluster.as_ref().and_then(|cluster| cluster.problem.as_ref()) else {
        *since = None;
        return if heartbeat.cluster.is_some() { Verdict::Clear } else { Verdict::Off };
    };
    if heartbeat.time.duration_since(*since.get_or_insert(heartbeat.time)) < ADRIFT {
        return Verdict::Hold;
    }
    let cause = [
        format!("this worker is out of touch with its cluster, and works on no cluster job: {problem}"),
        format!("该工作节点与集群失去联系，无法处理集群作业：{problem}"),
    ];
    let remedy = both(
        "run `ferry check` on it, and see that most NATS servers run",
        "请在该节点上运行 `ferry check`，并确认多数 NATS 服务器在运行",
    );
    Finding::new(Severity::Critical, cause, remedy).into()
}

/// The same trouble, on each other worker that shares the job.
fn on_peers<'a>(network: &'a Network<'_>, key: &'a Key) -> impl Iterator<Item = Key> {
    let shared = network.heartbeat(&key.node).zip(key.job.as_ref()).filter(|(own, job)| is_shared(own, job));
    shared.into_iter().flat_map(move |(own, job)| {
        let shares = move |peer: &&str| network.heartbeat(peer).is_some_and(|other| share(own, other, job));
        peers(&key.node, own).into_iter().filter(shares).map(|peer| Key { node: peer.to_owned(), ..key.clone() })
    })
}

/// The cluster goes on without `lost`, so what that last said of its jobs no longer holds.
fn has_outlived(network: &Network<'_>, now: Timestamp, witness: &str, lost: &str) -> bool {
    let cluster = network.heartbeat(witness).filter(|_| network.is_heard(now, witness)).and_then(in_touch);
    cluster.is_some_and(|cluster| !cluster.workers.iter().any(|worker| worker.name == lost && worker.is_alive))
}
