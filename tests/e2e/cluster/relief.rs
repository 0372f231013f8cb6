//! A source that one worker cannot read, and another can.

use ferry_protocol::monitor::ShardState;
use ferry_test_servers::Nats;

use super::{Crew, nats, seen_by};
use crate::harness::{assert_says, wait_for};

/// The worker `two` has a wrong name for the database, and `one` a wrong address for hq.
fn with_each_unable(lease: &str) -> Option<(Crew, Nats)> {
    let nats = nats(Nats::start)?;
    let crew = Crew::new(&format!("[cluster]\nurl = \"{}\"\nlease = \"{lease}\"", nats.url()))?;
    let [one, two, three] = &crew.workers;
    crew.fill(5000);
    crew.job("cluster = true\nshards = 4", "tables = [\"item\"]", "");
    two.edit("node.toml", &crew.source.url(), &format!("{}_absent", crew.source.url()));
    one.edit("routes.toml", &crew.hq.address, &three.address);
    crew.hq.start();
    for worker in [one, two] {
        worker.start();
        wait_for("the worker to join", || worker.status().cluster.unwrap().problem.is_none());
    }
    Some((crew, nats))
}

#[test]
fn a_shard_that_cannot_start_waits_for_a_worker_that_is_about_to_be_ready() {
    let Some((crew, _nats)) = with_each_unable("30s") else { return };
    let [one, two, _] = &crew.workers;
    let mut run = one.spawn("run sync");
    wait_for("a false start", || {
        let is_tried = seen_by(two).shards.iter().any(|it| it.attempts > 0 && it.state == ShardState::Queued);
        is_tried || run.has_exited()
    });
    one.write("routes.toml", two.read("routes.toml"));
    assert_says(&run.exits(0), &["5000 rows", "more than one attempt"]);
    crew.assert_same("item");
    assert_says(&two.log(), &["cannot start on this node", "_absent"]);
}

#[test]
fn a_worker_that_never_gets_ready_does_not_keep_a_run_from_failing() {
    let Some((crew, _nats)) = with_each_unable("3s") else { return };
    assert_says(&crew.workers[0].fails(1, "run sync"), &["_absent"]);
}

#[test]
fn a_leader_that_cannot_reach_the_source_hands_its_run_on_until_each_has_tried() {
    let Some((crew, _nats)) = Crew::with_nats() else { return };
    let [one, two, three] = &crew.workers;
    let closed = format!("postgres://ferry@{}/db", three.address);
    crew.fill(5000);
    crew.job(
        "cluster = true\nshards = 4\nretries = 1\nretry_delay = \"1h\"",
        "tables = [\"item\"]",
        "write = \"replace\"",
    );
    one.edit("node.toml", &crew.source.url(), &closed);
    crew.start_only(&[one, two]);
    assert_says(&one.ok("run sync"), &["5000 rows"]);
    crew.assert_same("item");
    one.wait_for_log("run 1 applied");
    assert_says(&one.log(), &["leaves the run to two"]);

    two.edit("node.toml", &crew.source.url(), &closed);
    two.ok("resume sync");
    assert_says(&one.fails(1, "run sync"), &["on two: cannot connect", "tried again"]);
    assert_eq!([one, two].map(|worker| worker.status().jobs[0].retry_at.is_some()), [true, false]);
    assert!(two.status().last_runs.is_empty());
}
