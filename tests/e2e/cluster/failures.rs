//! Workers and NATS servers that die, freeze or join in the middle of a run.

use ferry_protocol::monitor::ShardState;
use ferry_test_servers::Nats;

use super::{Crew, digest, has_no_run, nats, seen_by, wait_until_busy};
use crate::harness::{Running, assert_says, ferry, names, wait_for};

#[test]
fn a_run_outlives_its_leader_and_the_leading_nats_server_and_switches_the_table_at_once() {
    let Some(mut nats) = nats(Nats::start_three) else { return };
    let Some(crew) = Crew::joining(&nats) else { return };
    let [one, two, three] = &crew.workers;
    crew.fill(60_000);
    crew.target
        .execute("CREATE TABLE item(id bigint PRIMARY KEY, version int, code text); INSERT INTO item VALUES (-1)");
    crew.route("rate = \"200KiB/s\"");
    crew.job("cluster = true\nshards = 12", "tables = [\"item\"]", "");
    crew.start_only(&[one, two]);

    let before = digest(&crew.target, "item");
    one.ok("run sync --no-wait");
    wait_for("a first shard", || seen_by(two).shards_done > 0);
    wait_until_busy(one, two);
    assert_says(&two.ok("status"), &["worker one  up", "led by one", "of 12 shards done", "running on one"]);
    one.kill();
    nats.kill(nats.leader_of("KV_ferry").unwrap());
    three.start();

    let mut has_helped = false;
    wait_for("the table", || {
        has_helped |=
            seen_by(two).shards.iter().any(|it| it.state == ShardState::Done && it.worker.as_deref() == Some("three"));
        digest(&crew.target, "item") != before
    });
    crew.assert_same("item");
    assert!(has_helped, "a worker that joined late got no shard");
    wait_for("the staging tables to go", || crew.target.staging_tables().is_empty());
    wait_for("a new leader to record the run", || {
        let runs = [two, three].map(|worker| worker.status().last_runs).concat();
        runs.iter().any(|run| run.state.is_success() && (run.read.tables, run.read.rows) == (1, 60_000))
    });
    assert_eq!(crew.hq.delivered(), ["item"; 12]);
}

#[test]
fn a_frozen_worker_that_wakes_appends_nothing_twice_and_the_shards_share_a_snapshot() {
    let Some((crew, _nats)) = Crew::with_nats() else { return };
    let [one, two, _] = &crew.workers;
    crew.fill(40_000);
    crew.route("rate = \"300KiB/s\"");
    crew.target.execute("CREATE TABLE item(id bigint, version int, code text)");
    crew.job("cluster = true\nshards = 6", "tables = [\"item\"]", "write = \"append\"");
    crew.start_only(&[one, two]);

    let as_it_was = digest(&crew.source, "item");
    let mut run = one.spawn("run sync");
    wait_until_busy(two, one);
    two.freeze();
    crew.source.execute("UPDATE item SET version = 1");
    wait_for("its shard to go to another", || seen_by(one).shards.iter().any(|shard| shard.attempts > 1));
    two.thaw();
    assert_says(&run.exits(0), &["40000 rows", "more than one attempt"]);
    two.wait_for_empty_spool();
    assert_eq!(digest(&crew.target, "item"), as_it_was);
}

#[test]
fn work_waits_while_nats_is_down_and_a_shard_that_one_worker_cannot_start_goes_to_another() {
    let Some((crew, mut nats)) = Crew::with_nats() else { return };
    let [one, two, _] = &crew.workers;
    crew.fill(5000);
    crew.job("cluster = true\nshards = 4", "tables = [\"item\"]", "");
    two.edit("node.toml", &crew.source.url(), &format!("{}_absent", crew.source.url()));
    crew.start_only(&[one, two]);

    one.ok("resume sync");
    nats.kill(0);
    wait_for("the node to notice", || one.status().cluster.unwrap().problem.is_some());
    let mut run = one.spawn("run sync");
    wait_for("the run to say why it waits", || run.said().contains("not in touch with its cluster"));
    assert_says(&one.fails(1, "pause sync"), &["this node alone"]);
    run.kill();
    one.crash();
    nats.restart(0);
    wait_for("the pause to reach the other", || two.status().jobs[0].is_paused);
    assert!(one.status().jobs[0].is_paused);
    two.ok("resume sync");
    crew.wait_until_same("item");
    wait_for("the run to end", || has_no_run(one));

    // Only a worker with the leader's file is worth another try.
    one.edit("jobs/sync.toml", "[\"item\"]", "[\"item\"]\nwhere = \"1 / (id - id) = 1\"");
    one.edit("jobs/sync.toml", "to =", "write = \"replace\"\nto =");
    assert_says(&one.fails(1, "run sync"), &["item"]);
    crew.assert_same("item");
}

#[test]
fn the_demo_kills_a_worker_checks_itself_and_leaves_nothing_behind() {
    let (Some(_), scratch) = (nats(Nats::start), tempfile::tempdir().unwrap()) else { return };
    let said = Running::spawn(ferry().args(["demo", "--cluster", "--once"]).env("TMPDIR", scratch.path())).exits(0);
    assert_says(&said, &["running on plant-2", "more than one attempt", "120000 rows", "Both sides match"]);
    assert_eq!(names(scratch.path()), [""; 0]);
}

#[test]
fn a_worker_that_loses_its_link_gives_up_its_shards_and_its_run() {
    let Some((crew, _nats)) = Crew::with_nats() else { return };
    let [one, two, _] = &crew.workers;
    crew.fill(20_000);
    crew.route("rate = \"200KiB/s\"");
    crew.job("cluster = true\nshards = 4", "tables = [\"item\"]", "");
    crew.start_only(&[one, two]);
    let mut run = one.spawn("run sync");
    wait_until_busy(one, two);
    one.edit("routes.toml", &crew.hq.address, &crew.workers[2].address);
    run.exits(0);
    crew.assert_same("item");
    assert!(two.status().last_runs[0].state.is_success());
}
