//! Schedules, pauses and rates, which are the whole cluster's.

use std::time::{Duration, Instant};

use super::{Crew, digest, seen_by};
use crate::harness::{assert_says, wait_for};

#[test]
fn a_schedule_fires_once_whichever_workers_live() {
    let Some((crew, _nats)) = Crew::with_nats() else { return };
    let [one, two, three] = &crew.workers;
    crew.fill(1);
    crew.source.execute("CREATE TABLE fired(run serial, node text, at timestamptz DEFAULT now())");
    crew.start();
    let (began, period) = (Instant::now(), 2);
    let action = "[[after_run]]\nsql = \"INSERT INTO fired(node) VALUES (:node)\"";
    crew.job(&format!("cluster = true\nshards = 2\nevery = \"{period}s\""), "tables = [\"item\"]", action);
    let fired = |filter: &str| crew.source.column(&format!("SELECT node FROM fired WHERE {filter}")).len() as u64;
    wait_for("three runs", || fired("true") >= 3);
    one.kill();
    let before = fired("node <> 'one'");
    wait_for("another worker to keep the time", || fired("node <> 'one'") >= before + 2);
    assert!(fired("true") <= began.elapsed().as_secs() / period + 1);
    two.ok("pause sync");
    assert!([two, three].iter().all(|worker| !worker.log().contains("did not start")));
}

#[test]
fn a_pause_the_brake_and_the_rate_hold_every_worker() {
    let Some((crew, _nats)) = Crew::with_nats() else { return };
    let [one, two, three] = &crew.workers;
    crew.fill(12_000);
    crew.job("cluster = true\nshards = 6\nrate = \"2000rows/s\"", "tables = [\"item\"]", "");
    crew.start();

    assert_says(&one.ok("pause --all"), &["on every worker"]);
    wait_for("the brake to reach the others", || two.status().is_braked && three.status().is_braked);
    let mut run = two.spawn("run sync");
    three.crash();
    std::thread::sleep(Duration::from_secs(1));
    assert!(three.status().is_braked && seen_by(one).shards.is_empty());
    let began = Instant::now();
    three.ok("resume --all");

    let read = || seen_by(one).shards.iter().map(|shard| shard.rows).sum::<u64>();
    wait_for("some rows", || read() > 0);
    three.ok("pause sync");
    let paused = Instant::now();
    wait_for("the pause to reach the others", || crew.workers.iter().all(|worker| worker.status().jobs[0].is_paused));
    std::thread::sleep(Duration::from_secs(1));
    let before = read();
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!((read(), digest(&crew.target, "item")), (before, None));
    let other = "cluster = true\nshards = 2\n[source]\nconnection = \"source\"\ntables = [\"item\"]\n[target]\nto = \"hq:rows\"\ntable = \"other\"";
    crew.workers.iter().for_each(|worker| _ = worker.write("jobs/unpaused.toml", other));
    assert_says(&one.ok("run unpaused"), &["12000 rows"]);
    let pause = paused.elapsed();
    one.ok("resume sync");
    run.exits(0);
    crew.assert_same("item");
    assert!(began.elapsed() - pause >= Duration::from_secs(4), "six shards each had the whole rate");
}

#[test]
fn a_row_that_the_target_refuses_fails_the_run_and_changes_nothing() {
    let Some((crew, _nats)) = Crew::with_nats() else { return };
    let [one, two, _] = &crew.workers;
    crew.fill(5000);
    crew.target.execute("CREATE TABLE item(id bigint PRIMARY KEY CHECK (id <> 4321), version int, code text)");
    crew.target.execute("INSERT INTO item VALUES (-1)");
    crew.job("cluster = true\nshards = 4", "tables = [\"item\"]", "");
    crew.start_only(&[one, two]);
    assert_says(&one.fails(1, "run sync"), &["hq:rows refused it", "item"]);
    assert_eq!(crew.target.column("SELECT id::text FROM item"), ["-1"]);
    wait_for("the staging tables to go", || crew.target.staging_tables().is_empty());
    assert_says(&crew.hq.ok("rejects list"), &["4321"]);

    // This one is refused while its shard is staged, and the run waits until another takes its place.
    crew.target.execute("ALTER TABLE item ALTER code TYPE varchar(64)");
    crew.source.execute("UPDATE item SET code = code || 'x' WHERE id = 7");
    assert_says(&one.fails(1, "run sync"), &["hq:rows refused it", "code"]);
    crew.job("cluster = true\nshards = 4\non_error = \"quarantine\"", "tables = [\"item\"]", "");
    assert_says(&two.fails(1, "run sync"), &["rejected rows"]);
    assert_eq!(crew.target.column("SELECT count(*)::text FROM item"), ["4998"]);
    assert_says(&crew.hq.ok("rejects list"), &["4321", "code"]);
}
