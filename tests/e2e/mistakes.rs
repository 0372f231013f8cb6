//! What a new user gets wrong. Each mistake must be told with its cause and its remedy.

use std::fs;
use std::net::TcpListener;
use std::process::Stdio;

use crate::harness::*;

const NOBODY: u32 = 65534;

/// The job `erp`, between two SQLite files.
fn small_table_job(plant: &Node, hq: &Node) -> Database {
    let (source, target) = (Database::sqlite(plant), Database::sqlite(hq));
    source.fill(3);
    table_job(plant, &source, hq, &target);
    target
}

#[test]
fn a_wrong_key_for_the_far_end() {
    let ([plant, dmz, hq], stranger) = (trio(), Node::new("plant"));
    small_table_job(&plant, &hq);
    hq.edit("routes.toml", &plant.key, &stranger.key);
    plant.write("a", "a");
    start([&dmz, &hq, &plant]);
    plant.ok("send --no-wait a hq:files");
    wait_for("the path to be up", || plant.status().transport.queues.iter().any(|queue| queue.reachable));

    let silence = ["hq does not answer, although the path to it is up", &plant.status().transport.routes_hash];
    let [mut check, mut preview, mut verify, mut run, send] =
        ["check", "preview erp", "verify erp", "run erp", "send a hq:files"].map(|line| plant.spawn(line));
    assert_says(&check.exits(0), &[silence[0], silence[1], "is valid, with"]);
    assert_says(&preview.exits(0), &silence);
    for command in [&verify, &run, &send] {
        wait_for("the command to say why it waits", || command.said().contains(silence[0]));
    }
    assert_says(&plant.ok("status"), &silence);
    assert_says(&hq.ok("status"), &["refused a packet from plant", "install the same routes.toml"]);

    verify.kill();
    hq.edit("routes.toml", &stranger.key, &plant.key);
    // A new path has the origin ask again at once.
    dmz.crash();
    run.exits(0);
    assert!(!plant.ok("status").contains(silence[0]));
}

#[test]
fn check_asks_the_targets_of_every_job() {
    let [plant, dmz, hq] = trio();
    small_table_job(&plant, &hq);
    plant.file_job("", "");
    start([&dmz, &plant]);
    assert_says(&plant.ok("check"), &["hq:files was not asked", "is valid, with 2 warnings."]);
    hq.start();
    plant.ok("run docs");
    assert_says(&plant.ok("check"), &["allows this node", "takes the job's tables", "is valid."]);
    assert!(!dmz.log().contains("refused a connection"), "{}", dmz.log());

    plant.edit("jobs/docs.toml", "hq:files", "hq:filez");
    hq.edit("node.toml", "\"target\"\nallow = [\"plant\"]", "\"target\"\nallow = []");
    hq.wait_for_log("the edited configuration is in force");
    assert_says(
        &plant.fails(1, "check"),
        &["no inbox \"filez\"", "not allowed to write to \"rows\"", "2 checks failed"],
    );
    assert_says(&plant.ok("preview erp"), &["hq:rows would refuse it"]);

    plant.edit("jobs/erp.toml", "hq:rows", "hq:files");
    assert!(!plant.ok("preview erp").contains("warning"));
    assert_says(&plant.fails(1, "verify erp"), &["it is not a database"]);
}

#[test]
fn check_shows_why_a_link_is_down() {
    let ([plant, dmz, _], stranger) = (trio(), Node::new("dmz"));
    plant.edit("routes.toml", &dmz.key, &stranger.key);
    start([&dmz, &plant]);
    plant.wait_for_log("unknown key");
    assert_says(&plant.ok("check"), &["it is down", "unknown key", "with 1 warning."]);
    dmz.wait_for_log("refused a connection");
    assert_says(&dmz.ok("check"), &["refused a connection"]);
}

#[test]
fn check_tries_the_ports_of_a_stopped_node_and_names_ignored_files() {
    let [plant, dmz, _] = trio();
    let _taken = [&dmz, &plant].map(|node| TcpListener::bind(&node.address).unwrap());
    dmz.configure(&format!("[monitor]\nlisten = \"{}\"", plant.address));
    dmz.write("jobs/u.tml", "");
    let taken = [&dmz, &plant].map(|node| format!("cannot listen on {}", node.address));
    assert_says(&dmz.fails(1, "check"), &[&taken[0], &taken[1], "2 checks failed"]);
    assert_says(&dmz.ok("check --offline"), &["jobs/u.tml", "it is ignored"]);
}

#[test]
fn slips_in_the_files() {
    let [plant, _, hq] = trio();
    small_table_job(&plant, &hq);
    plant.file_job("", "");
    let (above, tables) = ("above the first [table]", "tables = [\"*\"]");
    for (node, file, old, new, advice) in [
        (&plant, "jobs/erp.toml", tables, "tables = [\"*\"]\nmode = \"cdc\"", "the choices are full, incremental"),
        (&plant, "jobs/erp.toml", tables, "table = \"parts\"", "write tables = ["),
        (&plant, "jobs/erp.toml", "rows\"", "rows\"\nevery = \"1m\"", above),
        (&plant, "jobs/docs.toml", "settle", "every = \"1m\"\nsettle", above),
        (&plant, "jobs/docs.toml", "\"out\"", "\"~/out\"", "${HOME}"),
        (&plant, "routes.toml", "to = \"dmz\"", "to = \"dmz\"\nmonitor = \"hq\"", above),
        (&plant, "node.toml", "url =", "listen = \"127.0.0.1:1\"\nurl =", above),
        (&hq, "node.toml", "allow", "listen = \"127.0.0.1:1\"\nallow", above),
        (&hq, "node.toml", "[\"plant\"]", "\"plant\"", "put it in brackets"),
        (&hq, "node.toml", "path = \"files\"", "path = \"~/in\"", "${HOME}"),
    ] {
        let before = node.read(file);
        node.edit(file, old, new);
        assert_says(&node.fails(2, "check --offline"), &[file, advice]);
        node.write(file, before);
    }
}

#[test]
fn slips_on_the_command_line() {
    let [plant, dmz, hq] = trio();
    let target = small_table_job(&plant, &hq);
    plant.file_job("", "");
    start([&dmz, &hq, &plant]);
    assert_says(&plant.fails(1, "status -C out"), &["is not a node's folder", "-C"]);
    for line in ["run erp.toml", "preview jobs/erp.toml"] {
        assert_says(&plant.fails(2, line), &["without its folder and .toml", "`erp`"]);
    }
    fs::remove_file(plant.path("jobs/docs.toml")).unwrap();
    for line in ["cancel docs", "cancel send-99"] {
        plant.fails(2, line);
    }

    plant.ok("run erp");
    for (since, is_listed) in [("2020-01-05T12:04:48Z", true), ("2999-01-05T08:00+08:00", false), ("2020-01-05", true)]
    {
        assert_eq!(plant.ok(&format!("history --since {since}")).contains("orders"), is_listed, "{since}");
    }

    target.execute("DELETE FROM orders");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut verify = ferry();
    verify.current_dir(plant.path("")).args(["verify", "erp"]).stdout(writer).stderr(Stdio::null());
    assert_eq!(verify.status().unwrap().code(), Some(1));
}

#[test]
fn root_in_another_users_folder() {
    if !has_root() {
        return;
    }
    let [plant, ..] = trio();
    std::os::unix::fs::chown(plant.path(""), Some(NOBODY), None).unwrap();
    for line in ["init plant", "node", "user list", "token list"] {
        assert_says(&plant.fails(2, line), &["runuser -u nobody -- ferry -C"]);
    }
    assert_says(&plant.ok("check"), &["tested as root", "runuser -u nobody"]);
    assert!(!plant.path("data").exists());
}

#[test]
fn a_log_job_whose_user_owns_nothing() {
    let (Some(server), [plant, dmz, hq]) = (postgres(), trio()) else { return };
    let url = server.new_database();
    let admin = Database::Postgres(url.clone());
    admin.execute("CREATE TABLE parts(id int PRIMARY KEY); CREATE ROLE reader LOGIN REPLICATION PASSWORD 'secret'");
    let source = Database::Postgres(format!("postgres://reader:secret@{}", url.rsplit_once('@').unwrap().1));
    table_job(&plant, &source, &hq, &Database::sqlite(&hq));
    plant.edit("jobs/erp.toml", "tables = [\"*\"]", "tables = [\"parts\"]\nmode = \"log\"");
    let said = plant.fails(1, "check");
    assert!(said.contains("SELECT") && !said.contains("GRANT CREATE"), "{said}");
    start([&dmz, &hq, &plant]);
    wait_for("the job to show its trouble", || plant.ok("status").contains("stalled"));

    admin.execute("GRANT SELECT ON parts TO reader");
    let said = plant.fails(1, "check");
    let creation = said[said.find("CREATE PUBLICATION").unwrap()..].lines().next().unwrap();
    admin.execute(creation);
    plant.ok("run erp");
    assert_says(&plant.ok("retire erp"), &["have a superuser run DROP PUBLICATION _ferry_", "erp is retired"]);
    assert_eq!(admin.column("SELECT slot_name::text FROM pg_replication_slots"), [""; 0]);
}
