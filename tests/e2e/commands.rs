//! What the commands print, and how they exit.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::harness::*;

#[test]
fn the_demo_checks_itself_and_leaves_nothing_behind() {
    let scratch = tempfile::tempdir().unwrap();
    let said =
        Running::spawn(ferry().args(["demo", "--once"]).current_dir(&scratch).env("TMPDIR", scratch.path())).exits(0);
    assert_says(&said, &["1  dmz", "2  hq", "Both sides match", "/#code=", "The monitor has heard from 3 nodes"]);
    assert_says(&said, &["Each row is in just one place", "690123450000000033"]);
    assert_eq!(names(scratch.path()), [""; 0]);
}

#[test]
fn init_prints_the_lines_for_the_routes_and_never_overwrites() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("new/hq");
    let run = |arguments: &[&str]| Running::spawn(ferry().arg("-C").arg(&folder).args(arguments));
    let mut init = run(&["init", "hq"]);
    init.exits(0);
    fs::write(folder.join("routes.toml"), init.stdout()).unwrap();
    run(&["check"]).exits(0);
    assert_eq!(folder.join("node.key").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let before = tree(&folder);
    assert_says(&run(&["init", "other"]).exits(2), &["never overwritten"]);
    assert_eq!(tree(&folder), before);
}

#[test]
fn a_folder_has_one_node_which_sigterm_stops() {
    let [plant, ..] = trio();
    assert_says(&plant.fails(1, "status"), &["no node is running"]);
    plant.start();
    assert_says(&plant.fails(1, "node"), &["already running"]);
    assert_eq!(plant.path("data/control.sock").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    plant.write("a", "a");
    let mut send = plant.spawn("send a hq:files");
    wait_for("the command to say why it waits", || send.said().contains("hq is unreachable"));
    plant.stop();
    assert_says(&send.exits(1), &["the node stopped"]);
    plant.fails(1, "status");
}

#[test]
fn wrong_usage_exits_2_and_failed_work_1() {
    let [plant, ..] = trio();
    plant.file_job("", "");
    plant.write("a", "a");
    plant.start();
    for (code, line, phrase) in [
        (2, "sned", "send"),
        (2, "send a hq", "NODE:INBOX"),
        (2, "send a hk:files", "did you mean `hq`"),
        (2, "run dcos", "did you mean `docs`"),
        (2, "cancel dcos", "did you mean `docs`"),
        (2, "trace hk", "did you mean `hq`"),
        (2, "-C out node", "ferry init"),
        (1, "send absent hq:files", "absent"),
        (1, "trace hq", "hq is unreachable"),
    ] {
        assert_says(&plant.fails(code, line), &[phrase]);
    }
    fs::remove_dir(plant.path("out")).unwrap();
    assert_says(&plant.fails(1, "run docs"), &["out"]);
}

#[test]
fn check_lists_the_openings_and_names_a_typo() {
    let [plant, dmz, _] = trio();
    assert_says(&plant.ok("check"), &["cannot reach", &format!("out: TCP to {}", dmz.address)]);
    assert_says(&dmz.ok("check --offline"), &["from plant", "from hq"]);
    dmz.start();
    assert_says(&plant.ok("check"), &["answers"]);
    plant.edit("routes.toml", "[nodes", "packet_sise = \"16KiB\"\n[nodes");
    assert_says(&plant.fails(2, "check --offline"), &["routes.toml:1", "packet_sise", "packet_size"]);
}

#[test]
fn status_shows_which_hop_holds_what() {
    let [plant, dmz, _] = trio();
    plant.write("a.bin", noise("a", MIB));
    start([&dmz, &plant]);
    plant.ok("send --no-wait a.bin hq:files");
    plant.wait_until_held_by(&dmz);

    let [origin, relay] = [&plant, &dmz].map(|node| serde_json::from_str::<Value>(&node.ok("status --json")).unwrap());
    assert_eq!(origin["routes_hash"].as_str().unwrap(), relay["routes_hash"]);
    assert_eq!(origin["links"][0]["up"], true);
    assert_eq!(origin["jobs"][0]["runs"][0]["state"], "spooled");
    assert!(relay["queues"][0]["waiting"].as_u64().unwrap() >= MIB as u64);
    assert_says(&plant.ok("status"), &["is at dmz or beyond", "hq is unreachable", "send-1"]);
    assert_says(&dmz.ok("status"), &["plant → hq", "waits here"]);

    plant.ok("cancel send-1");
    [&plant, &dmz].into_iter().for_each(Node::wait_for_empty_spool);
}

#[test]
fn both_ends_record_a_delivery_in_every_format() {
    let [plant, dmz, hq] = trio();
    assert_says(&plant.ok("history"), &["No deliveries"]);
    plant.write("=1+1,x", "content");
    start([&dmz, &hq, &plant]);
    plant.ok("send =1+1,x hq:files");
    let hash = blake3::hash(b"content").to_string();

    for (node, direction) in [(&plant, "sent"), (&hq, "received")] {
        node.kill();
        assert_says(&node.ok("history"), &[direction, "plant → hq:files", "=1+1,x", &hash[..16]]);
        let json: Value = serde_json::from_str(&node.ok("history --json")).unwrap();
        assert_eq!([&json[0]["name"], &json[0]["blake3"], &json[0]["direction"]], ["=1+1,x", &hash, direction]);
        let csv = node.ok("history --csv");
        assert_eq!(csv.lines().count(), 2);
        assert_says(&csv, &[&format!(",{direction},plant,hq:files,send-1,1,\"'=1+1,x\",,7,{hash}")]);
        for filter in ["--job other", "--since 2999-01-01"] {
            assert_says(&node.ok(&format!("history {filter}")), &["No deliveries"]);
        }
    }
}

#[test]
fn bash_completes_commands_and_their_flags() {
    let script = r#"eval "$("$0" completions bash)"
        offer() { COMP_WORDS=(ferry "$@") COMP_CWORD=$#; _ferry ferry "${!#}" ""; echo "${COMPREPLY[*]}"; }
        offer veri; offer verify --rep"#;
    let mut bash = std::process::Command::new("bash");
    assert_eq!(Running::spawn(bash.args(["-c", script]).arg(ferry().get_program())).exits(0), "verify\n--repair\n");
}

#[test]
fn each_command_has_a_man_page() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("man/man1");
    Running::spawn(ferry().arg("man").arg(&folder)).exits(0);
    let page = |name: &str| fs::read_to_string(folder.join(name)).unwrap();
    assert_says(&page("ferry.1"), &[r"ferry\-verify(1)", "2 wrong usage"]);
    assert_says(&page("ferry-rejects-list.1"), &[r"\-\-inbox"]);
    assert_says(&Running::spawn(ferry().arg("man").arg(folder.join("ferry.1"))).exits(1), &["name a folder"]);
}
