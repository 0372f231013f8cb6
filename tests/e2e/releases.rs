//! What a release has stored opens whole in every later one.
//!
//! `tests/releases/` holds one site for each release: three nodes that stopped with work under way. They are never
//! made again. `FERRY_RELEASE=NAME tests/run releases::` adds this version's.

use std::fs::{self, File};
use std::path::Path;

use tempfile::TempDir;

use crate::harness::*;

const SAVED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/releases");
/// A file inbox knows what it has delivered by its full path, so a site must come back where it was.
const SITE: &str = "/tmp/ferry-saved-site";
const NAMES: [&str; 3] = ["plant", "dmz", "hq"];
/// So that nothing saved grows too old.
const FOR_EVER: &str = "36500d";
const JOBS: [(&str, &str); 3] = [
    ("stock", "tables = ['stock']\nmode = 'trigger'\n[target]"),
    ("journal", "tables = ['journal']\nmode = 'incremental'\ncursor = 'id'\n[target]\nwrite = 'append'"),
    ("cold", "tables = ['orders']\nmode = 'archive'\nwhere = 'closed'\n[target]"),
];

#[test]
fn every_saved_site_goes_on_where_it_stopped() {
    let lock = File::create(format!("{SITE}.lock")).unwrap();
    lock.lock().unwrap();
    let scratch = TempDir::new().unwrap();
    let newest = std::env::var("FERRY_RELEASE").map(|name| Path::new(SAVED).join(format!("{name}.tar.gz")));
    let newest = newest.unwrap_or(scratch.path().join("site.tar.gz"));
    assert!(!newest.exists(), "that release is saved already");
    save(&newest);
    let saved = files_below(Path::new(SAVED));
    assert!(!saved.is_empty(), "the saved sites are gone");
    saved.iter().chain([&newest]).for_each(|site| go_on(site));
}

/// Each job has one run that is applied, and one that is spooled at the plant and held by the dmz.
fn save(archive: &Path) {
    let nodes = empty_folders().map(|(name, folder)| Node::init(name, folder));
    let [plant, dmz, hq] = &nodes;
    Routes::relayed(nodes.each_ref(), "", "").install();
    nodes.iter().for_each(|node| node.configure(&format!("keep_history = '{FOR_EVER}'")));
    hq.file_inbox("files", "");
    plant.file_job("", "");
    plant.configure("[connections.erp]\nurl = 'sqlite:rows.db'");
    hq.configure("[connections.erp]\nurl = 'sqlite:rows.db'\n[inboxes.erp]\nconnection = 'erp'\nallow = ['plant']");
    for (job, text) in JOBS {
        // With no time to run at, a job that follows changes would run by itself.
        plant.write(
            format!("jobs/{job}.toml"),
            format!("at = '2999-01-01 00:00'\n[source]\nconnection = 'erp'\n{text}\nto = 'hq:erp'"),
        );
    }
    Database::sqlite(plant).execute(
        "CREATE TABLE stock(id INTEGER PRIMARY KEY, count INTEGER); INSERT INTO stock VALUES (1, 0), (2, 0), (3, 0);
         CREATE TABLE journal(id INTEGER PRIMARY KEY); CREATE TABLE orders(id INTEGER PRIMARY KEY, closed INTEGER)",
    );
    let api = Api::set_up(hq, &nodes.each_ref());
    hq.configure(&format!("keep = '{FOR_EVER}'"));
    hq.write("api", format!("{} {}", api.url, api.token));
    start(nodes.each_ref());

    work(plant, 1, "run");
    fs::remove_file(hq.path("files/1.txt")).unwrap();
    api.wait_for("runs", |runs| runs["items"].as_array().is_some_and(|runs| runs.len() == 4));
    api.wait_for("logs?node=plant&q=applied", |logs| logs["items"][0].is_object());
    hq.kill();
    work(plant, 2, "run --no-wait");
    plant.wait_until_held_by(dmz);
    dmz.stop();
    plant.ok("pause stock");
    plant.kill();
    // Only that format keeps the fractions of a second, without which every file would count as changed.
    tool(&format!(
        "tar --create --format=posix --gzip --exclude=control.sock --directory {SITE} --file {} .",
        archive.display()
    ));
}

fn go_on(archive: &Path) {
    println!("{}", archive.display());
    let folders = empty_folders();
    tool(&format!("tar --extract --no-same-owner --directory {SITE} --file {}", archive.display()));
    let nodes = folders.map(|(name, folder)| Node::adopt(name, folder));
    let [plant, dmz, hq] = &nodes;
    Routes::relayed(nodes.each_ref(), "", "").install();
    let (url, token) = hq.read("api").split_once(' ').map(|(url, token)| (url.to_owned(), token.to_owned())).unwrap();
    let api = Api::move_from(&url, hq, &nodes.each_ref(), token);

    hq.start();
    api.wait_for("runs?node=plant", |runs| runs["items"].as_array().is_some_and(|runs| runs.len() == 4));
    api.wait_for("logs?node=plant&q=applied", |logs| logs["items"][0].is_object());
    start([dmz, plant]);
    assert!(plant.status().jobs.iter().all(|job| job.is_paused == (job.name == "stock")));
    plant.ok("resume stock");
    plant.wait_until_idle();
    assert_eq!(names(&hq.path("files")), ["2.txt"], "what was spooled arrives, and what was taken does not return");

    work(plant, 3, "run");
    let (source, target) = (Database::sqlite(plant), Database::sqlite(hq));
    assert_eq!(names(&hq.path("files")), ["2.txt", "3.txt"]);
    assert_eq!(target.column("SELECT id || ':' || count FROM stock ORDER BY id"), ["1:1", "2:2", "3:3"]);
    for table in ["journal", "orders"] {
        assert_eq!(target.column(&format!("SELECT id || '' FROM {table} ORDER BY id")), ["1", "2", "3"], "{table}");
    }
    assert_eq!(source.column("SELECT id || '' FROM orders"), [""; 0]);
    assert_says(&plant.ok("lookup cold 1"), &["archive"]);
    for node in [plant, hq] {
        let files: Vec<_> = node.delivered().into_iter().filter(|name| name.ends_with(".txt")).collect();
        assert_eq!(files, ["1.txt", "2.txt", "3.txt"], "{}", node.name);
        assert!(!node.log().contains("resyncing"), "{}", node.log());
    }
}

/// Gives each job something new, and runs it.
fn work(plant: &Node, number: u32, run: &str) {
    plant.write(format!("out/{number}.txt"), "some words");
    Database::sqlite(plant).execute(&format!(
        "UPDATE stock SET count = {number} WHERE id = {number};
         INSERT INTO journal VALUES ({number}); INSERT INTO orders VALUES ({number}, 1)"
    ));
    for job in ["docs", "stock", "journal", "cold"] {
        plant.ok(&format!("{run} {job}"));
    }
}

fn empty_folders() -> [(&'static str, TempDir); 3] {
    let _ = fs::remove_dir_all(SITE);
    fs::create_dir(SITE).unwrap();
    NAMES.map(|name| (name, tempfile::Builder::new().prefix(name).rand_bytes(0).tempdir_in(SITE).unwrap()))
}
