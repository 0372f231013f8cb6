//! `ferry run --shard`, with no NATS.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::{Crew, digest};
use crate::harness::{Running, assert_says, ferry, put, start, tree, trio};

#[test]
fn the_table_switches_when_the_last_shard_of_a_round_is_in() {
    let Some(crew) = Crew::new("[cluster]\nname = \"plant\"") else { return };
    let [one, two, three] = &crew.workers;
    crew.fill(3000);
    crew.source.execute("CREATE TABLE keyless AS SELECT 1 AS n");
    crew.job("cluster = true", "tables = [\"*\"]", "");
    crew.start();

    assert_says(&one.ok("run sync --shard 1/3 --round monday"), &["holds 1 of 3 shards"]);
    let kept_for_monday = crew.target.staging_tables();
    assert_says(&two.ok("run sync --shard 2/3 --round tuesday"), &["holds 1 of 3 shards"]);
    assert_says(&three.ok("run sync --shard 3/3 --round tuesday"), &["holds 2 of 3 shards"]);
    assert_says(&one.ok("run sync --shard 3/3 --round tuesday"), &["holds 2 of 3 shards"]);
    assert_eq!(digest(&crew.target, "item"), None);

    // As a scheduler would, on a machine where no node runs.
    three.stop();
    let (binary, script) =
        (PathBuf::from(ferry().get_program()), concat!(env!("CARGO_MANIFEST_DIR"), "/examples/shards/run-shard"));
    let mut command = Command::new(script);
    command.env("PATH", format!("{}:/usr/bin:/bin", binary.parent().unwrap().display()));
    let said = Running::spawn(command.arg(three.path("")).args(["sync", "1/3", "tuesday"])).exits(0);
    assert!(said.contains("node three has stopped") && !said.contains("holds"), "{said}");
    ["item", "keyless"].into_iter().for_each(|table| crew.assert_same(table));
    assert_eq!(crew.target.staging_tables(), kept_for_monday);
    two.ok("verify sync");

    // Half of the new table must not pass for all of it.
    one.ok("run sync --shard 1/2");
    crew.source.execute("CREATE TABLE late(id int PRIMARY KEY); INSERT INTO late SELECT generate_series(1, 99)");
    assert_says(&two.ok("run sync --shard 2/2"), &["holds 1 of 2 shards"]);
    one.ok("run sync --shard 1/2");
    crew.assert_same("late");
}

#[test]
fn nodes_need_no_name_in_common_and_each_shard_remembers_its_cursor() {
    let Some(crew) = Crew::new("") else { return };
    let [one, two, _] = &crew.workers;
    crew.fill(3000);
    crew.job("", "tables = [\"item\"]", "");
    crew.start_only(&[one, two]);
    let [first, second] = [(one, 1), (two, 2)].map(|(node, shard)| node.spawn(&format!("run sync --shard {shard}/2")));
    [first, second].iter_mut().for_each(|run| _ = run.exits(0));
    crew.assert_same("item");

    crew.job("", "tables = [\"item\"]\nmode = \"incremental\"\ncursor = \"id\"", "");
    let run_both = || [1, 2].map(|shard| one.ok(&format!("run sync --shard {shard}/2"))).concat();
    run_both();
    one.crash();
    crew.add(3001, 3001);
    assert_says(&run_both(), &["1 row", "nothing"]);
    crew.assert_same("item");
    one.ok("verify sync");

    crew.job("", "tables = [\"item\"]\nmode = \"log\"", "");
    assert_says(&two.fails(2, "run sync --shard 1/2"), &["without --shard"]);
}

#[test]
fn each_file_is_one_shards() {
    let [plant, dmz, hq] = trio();
    plant.file_job("", "after_send = \"delete\"");
    (0..20).for_each(|at| _ = put(&plant.path(format!("out/{at}.txt")), b"x"));
    let all = tree(&plant.path("out"));
    start([&plant, &dmz, &hq]);
    plant.ok("run docs --shard 1/2");
    assert!((1..20).contains(&fs::read_dir(plant.path("out")).unwrap().count()));
    plant.ok("run docs --shard 2/2");
    assert_eq!((tree(&hq.path("files")), hq.delivered().len()), (all, 20));
    assert_eq!(fs::read_dir(plant.path("out")).unwrap().count(), 0);
}

#[test]
fn rounds_that_overlap_are_each_appended_once() {
    let Some(crew) = Crew::new("") else { return };
    let one = &crew.workers[0];
    crew.fill(100);
    crew.target.execute("CREATE TABLE item(id bigint, version int, code text)");
    crew.job("[params]\nday = 0", "tables = [\"item\"]\nwhere = \"id % 2 = :day\"", "write = \"append\"");
    crew.start_only(&[one]);
    let run = |(shard, day)| one.ok(&format!("run sync --shard {shard}/2 --round day{day} --set day={day}"));
    [(1, 0), (1, 1), (2, 0), (2, 1)].into_iter().for_each(|shard| _ = run(shard));
    [(1, 0), (2, 0)].into_iter().for_each(|shard| assert_says(&run(shard), &["appended this round before"]));
    crew.assert_same("item");
    assert_eq!(crew.target.staging_tables(), [""; 0]);
}

#[test]
fn shards_that_cannot_become_the_new_table_as_they_are_are_merged_into_it() {
    let Some(crew) = Crew::new("") else { return };
    let one = &crew.workers[0];
    crew.source.execute("CREATE TABLE twice AS SELECT i % 2500 AS id FROM generate_series(1, 5000) i");
    crew.job("", "tables = [\"twice\"]\nkey = [\"id\"]", "write = \"merge\"");
    crew.start_only(&[one]);
    [1, 2].into_iter().for_each(|shard| _ = one.ok(&format!("run sync --shard {shard}/2")));
    assert_eq!(crew.target.column("SELECT count(*) || ' ' || count(DISTINCT id) FROM twice"), ["2500 2500"]);
    assert_eq!(crew.target.staging_tables(), [""; 0]);
}
