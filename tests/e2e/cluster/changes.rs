//! A job that follows changes, as its lease passes from worker to worker.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::{Crew, seen_by};
use crate::harness::{Node, assert_says, wait_for};

/// Kills the worker that has the lease, and freezes the next, while rows keep coming.
fn hand_over_twice(crew: &Crew, change: &str) -> &'static str {
    let follower = |onlooker: &Node, not: &[&str]| {
        wait_for("a worker to follow", || seen_by(onlooker).worker.is_some_and(|it| !not.contains(&&it[..])));
        let rows = || {
            crew.target.tables().contains(&"item".into()).then(|| crew.target.column("SELECT count(*)::text FROM item"))
        };
        let before = rows();
        wait_for("rows to arrive", || rows() != before);
        crew.named(&seen_by(onlooker).worker.unwrap())
    };
    let (is_done, source) = (AtomicBool::new(false), &crew.source);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut session = source.session();
            for id in (1001..20_000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                session(&format!("INSERT INTO item(id) VALUES ({id}); {change}"));
                std::thread::sleep(Duration::from_millis(5));
            }
        });
        let first = follower(&crew.workers[0], &[]);
        let others: Vec<_> = crew.workers.iter().filter(|worker| worker.name != first.name).collect();
        first.kill();
        let second = follower(others[0], &[first.name]);
        let last = others.into_iter().find(|worker| worker.name != second.name).unwrap();
        second.freeze();
        follower(last, &[first.name, second.name]);
        second.thaw();
        follower(last, &[first.name, second.name]);
        is_done.store(true, Ordering::Relaxed);
        second.name
    })
}

#[test]
fn a_log_that_is_appended_goes_on_from_what_the_target_has() {
    let Some((crew, _nats)) = Crew::with_nats() else { return };
    crew.fill(1000);
    crew.job("cluster = true", "tables = [\"item\"]\nmode = \"log\"", "write = \"append\"");
    crew.start();
    let onlooker = crew.named(hand_over_twice(&crew, ""));
    onlooker.ok("run sync");
    crew.assert_same("item");

    assert_says(&onlooker.ok("retire sync"), &["replication slot"]);
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(crew.source.column("SELECT slot_name::text FROM pg_replication_slots"), [""; 0]);
}

#[test]
fn triggers_lose_no_change_and_need_no_second_copy() {
    let Some((crew, _nats)) = Crew::with_nats() else { return };
    crew.fill(1000);
    crew.job("cluster = true", "tables = [\"item\"]\nmode = \"trigger\"", "");
    crew.start();
    crew.wait_until_same("item");
    crew.target.execute("INSERT INTO item(id, version) VALUES (-1, 0)");
    let change = "UPDATE item SET version = version + 1 WHERE id = (SELECT max(id) - 900 FROM item)";
    let onlooker = crew.named(hand_over_twice(&crew, change));
    onlooker.ok("run sync");
    assert_eq!(crew.target.column("DELETE FROM item WHERE id = -1 RETURNING id::text"), ["-1"]);
    crew.assert_same("item");
    onlooker.ok("verify sync");
}

#[test]
fn a_follower_that_cannot_reach_the_source_gives_way() {
    let Some((crew, _nats)) = Crew::with_nats() else { return };
    let [one, two, _] = &crew.workers;
    crew.fill(10);
    crew.job("cluster = true", "tables = [\"item\"]\nmode = \"trigger\"", "");
    one.edit("node.toml", &crew.source.url(), &format!("postgres://nobody@{}/db", two.address));
    crew.start_only(&[one]);
    wait_for("it to have the lease", || seen_by(one).worker.is_some());
    two.start();
    crew.wait_until_same("item");
}

#[test]
fn a_scheduled_log_job_lets_go_of_the_log_with_or_without_a_cluster() {
    let Some((crew, _nats)) = Crew::with_nats() else { return };
    let one = &crew.workers[0];
    crew.fill(10);
    crew.start_only(&[one]);
    for (round, top) in (0..).zip(["", "cluster = true"]) {
        crew.job(
            &format!("schedule = \"0 0 29 2 *\"\n{top}"),
            "tables = [\"item\"]\nmode = \"log\"",
            &format!("table = \"t{round}\""),
        );
        one.ok("run sync");
        let before = crew.source.column("SELECT pg_current_wal_lsn()::text").concat();
        crew.add(11 + round, 11 + round);
        assert_says(&one.ok("run sync"), &["1 row"]);
        let sql = format!("SELECT (confirmed_flush_lsn > '{before}')::text FROM pg_replication_slots");
        assert_eq!(crew.source.column(&sql), ["true"], "{top}");
        one.ok("retire sync");
    }
}
