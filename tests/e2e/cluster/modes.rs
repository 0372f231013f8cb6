//! What each kind of job remembers when its runs move from worker to worker.

use std::fs;

use ferry_test_servers::{MariaDb, Nats};
use tempfile::TempDir;

use super::{ALLOWED, Crew, digest, has_no_run, nats, wait_until_busy};
use crate::harness::{Database, assert_says, noise, put, skip, tree, wait_for};

#[test]
fn every_kind_of_key_is_shared_out_and_linked_tables_are_replaced_together() {
    let Some((crew, _nats)) = Crew::with_nats() else { return };
    let schema = "CREATE TABLE parent(id int PRIMARY KEY, boss int REFERENCES parent);
         CREATE TABLE child(code text PRIMARY KEY, parent int REFERENCES parent);
         CREATE TABLE reading(at timestamptz, meter int, PRIMARY KEY (at, meter));
         CREATE TABLE daily(day date, n int, PRIMARY KEY (day, n));
         CREATE TABLE tenant(tenant int, id uuid, PRIMARY KEY (tenant, id));
         CREATE TABLE keyless(n int); CREATE TABLE empty(id int PRIMARY KEY);";
    [&crew.source, &crew.target].into_iter().for_each(|database| database.execute(schema));
    crew.source.execute(
        "INSERT INTO parent SELECT i, -i FROM generate_series(-1500, 1500) i;
         INSERT INTO child SELECT '键' || i, i % 1500 FROM generate_series(1, 3000) i;
         INSERT INTO reading SELECT '2026-01-01'::timestamptz + i * interval '0.7 s', 1 FROM generate_series(1, 3000) i;
         INSERT INTO reading VALUES ('2026-01-01', 2);
         INSERT INTO daily SELECT '2026-01-01'::date + i / 10, i FROM generate_series(1, 3000) i;
         INSERT INTO tenant SELECT 1, gen_random_uuid() FROM generate_series(1, 3000);
         INSERT INTO keyless SELECT i % 7 FROM generate_series(1, 3000) i",
    );
    crew.job("cluster = true\nshards = 5", "tables = [\"*\"]", "");
    crew.start();
    for worker in &crew.workers[..2] {
        crew.target.execute("INSERT INTO empty VALUES (1)");
        assert_says(&worker.ok("run sync"), &["7 tables", "18002 rows"]);
        ["parent", "child", "reading", "daily", "tenant", "keyless", "empty"]
            .into_iter()
            .for_each(|it| crew.assert_same(it));
    }
    let loads = |table: &str| crew.hq.delivered().iter().filter(|name| *name == table).count() / 2;
    assert_eq!(["parent", "child", "reading", "daily", "tenant", "keyless"].map(loads), [5, 5, 5, 5, 5, 1]);
    crew.workers[2].ok("verify sync");
    assert_says(&crew.workers[2].fails(2, "verify sync --repair"), &["--reload"]);
}

#[test]
fn mariadb_is_shared_out_into_sqlite_and_into_itself() {
    let Some((crew, _nats)) = Crew::with_nats() else { return };
    let Some(server) = MariaDb::start() else { return skip("MariaDB is not installed") };
    let (source, target) = (Database::MySql(server.new_database()), Database::sqlite(&crew.hq));
    source.execute(
        "CREATE TABLE a(id BIGINT UNSIGNED PRIMARY KEY) SELECT seq AS id FROM seq_1_to_3000;
         CREATE TABLE b(id VARCHAR(9) PRIMARY KEY) SELECT concat('k', seq) AS id FROM seq_1_to_3000;
         CREATE TABLE c(id DATETIME PRIMARY KEY) SELECT '2026-01-01' + INTERVAL seq MINUTE AS id FROM seq_1_to_3000",
    );
    crew.workers.iter().for_each(|worker| worker.edit("node.toml", &crew.source.url(), &source.url()));
    crew.hq.edit("node.toml", &crew.target.url(), &target.url());
    crew.job("cluster = true\nshards = 3", "tables = [\"*\"]", "");
    crew.start();
    assert_says(&crew.workers[0].ok("run sync"), &["3 tables", "9000 rows"]);
    assert_eq!(crew.hq.delivered().len(), 9);
    crew.workers[1].ok("verify sync");

    crew.hq.edit("node.toml", &target.url(), &server.new_database());
    crew.hq.ok("trace one");
    crew.job("cluster = true\nshards = 12", "tables = [\"*\"]", "");
    [0, 1].into_iter().for_each(|worker| _ = crew.workers[worker].ok("run sync"));
    crew.workers[2].ok("verify sync");
    assert!(!crew.hq.log().contains("holds a lock"), "the shards waited for each other");
}

#[test]
fn any_worker_takes_the_next_incremental_run_and_a_stopped_one_counts_for_nothing() {
    let Some((crew, nats)) = Crew::with_nats() else { return };
    let [one, two, three] = &crew.workers;
    crew.fill(6000);
    crew.target.execute("CREATE TABLE item(id bigint, version int, code text)");
    let job =
        |top: &str| crew.job(top, "tables = [\"item\"]\nmode = \"incremental\"\ncursor = \"id\"", "write = \"append\"");
    job("cluster = true\nshards = 4");
    crew.start_only(&[one]);
    assert_says(&one.ok("run sync"), &["6000 rows"]);
    one.kill();

    job("cluster = true\nshards = 4\nrate = \"300rows/s\"");
    two.start();
    three.start();
    crew.add(6001, 9000);
    two.ok("run sync --no-wait");
    wait_for("some shards to be in", || super::seen_by(three).shards_done >= 3);
    assert_says(&three.ok("stop sync"), &["stopped 1 run"]);
    job("cluster = true\nshards = 7");
    assert_says(&three.ok("run sync"), &["3000 rows", "keeps its 4 shards"]);
    crew.assert_same("item");
    assert_says(&two.ok("run sync"), &["nothing"]);
    crew.assert_same("item");

    let stored = nats.stored();
    let holds = |text: &str| stored.windows(text.len()).any(|window| window == text.as_bytes());
    assert!(holds("charter") && !holds("item") && !holds("postgres") && !holds("SQLite"));

    let deduped = "write = \"append\"\n[[steps]]\ndedupe = [\"id\"]";
    crew.job("cluster = true", "tables = [\"item\"]\nmode = \"incremental\"\ncursor = \"id\"", deduped);
    assert_says(&two.fails(1, "run sync"), &["append all its rows again"]);
    job("cluster = true\nshards = 4");

    let streams = crew.target.column("SELECT count(*)::text FROM _ferry_streams");
    two.ok("run sync");
    assert_eq!(crew.target.column("SELECT count(*)::text FROM _ferry_streams"), streams);

    // As if the target had been restored from a backup of before the last run.
    crew.target.execute("UPDATE _ferry_streams SET epoch = 1 WHERE shard < -1000000000");
    crew.add(9001, 9002);
    assert_says(&two.fails(1, "run sync"), &["restored from a backup"]);
}

#[test]
fn an_archive_loses_nothing_with_its_worker_and_knows_the_keys_that_it_deleted() {
    let Some((crew, _nats)) = Crew::with_nats() else { return };
    let [one, two, three] = &crew.workers;
    crew.fill(6000);
    crew.source.execute(
        "CREATE TABLE part(item bigint REFERENCES item, n int, PRIMARY KEY (item, n));
         INSERT INTO part SELECT id, n FROM item, generate_series(1, 2) n",
    );
    let before = ["item", "part"].map(|table| digest(&crew.source, table));
    let archive = "tables = [\"item\"]\nmode = \"archive\"\nwhere = \"id > 0\"\nchildren = [{ table = \"part\", on = { item = \"id\" } }]";
    crew.job("cluster = true\nshards = 4\nrate = \"4000rows/s\"", archive, "");
    crew.start();
    let mut run = one.spawn("run sync");
    let victim = [two, three].into_iter().find(|worker| {
        wait_for("rows to go", || digest(&crew.source, "item") != before[0]);
        super::seen_by(one).shards.iter().any(|shard| shard.worker.as_deref() == Some(worker.name))
    });
    victim.unwrap().kill();
    run.exits(0);
    assert_eq!(["item", "part"].map(|table| digest(&crew.target, table)), before);
    assert_eq!(crew.source.column("SELECT count(*)::text FROM item"), ["0"]);
    assert_says(&one.ok("lookup sync 77"), &[r#""found":"archive""#, r#""id":77"#]);

    crew.source.execute("INSERT INTO item SELECT i, 9, 'reused' FROM generate_series(1, 6000) i");
    crew.job("cluster = true\nshards = 4", archive, "");
    one.fails(1, "run sync");
    assert_eq!(digest(&crew.target, "item"), before[0]);

    crew.source.execute("DROP TABLE part, item");
    assert_says(&one.spawn("lookup sync 77").exits(0), &[r#""id":77"#]);
}

#[test]
fn each_file_of_a_shared_folder_arrives_once_though_a_worker_dies() {
    let Some(nats) = nats(Nats::start) else { return };
    let (Some(crew), shared) = (Crew::joining(&nats), TempDir::new().unwrap()) else { return };
    let [one, two, three] = &crew.workers;
    (0..60)
        .for_each(|at| _ = put(&shared.path().join(format!("{}/{at}.bin", at % 3)), &noise(&at.to_string(), 40_000)));
    fs::create_dir(shared.path().join("empty")).unwrap();
    crew.route("rate = \"200KiB/s\"");
    crew.hq.configure(&format!("[inboxes.files]\npath = \"files\"\nexisting = \"rename\"\n{ALLOWED}"));
    let job = format!(
        "cluster = true\nshards = 6\n[source]\npath = {:?}\nsettle = \"0s\"\n[target]\nto = \"hq:files\"",
        shared.path()
    );
    crew.workers.iter().for_each(|worker| _ = worker.write("jobs/sync.toml", &job));
    crew.start();

    one.ok("run sync --no-wait");
    wait_until_busy(two, one);
    wait_for("a first file", || !crew.hq.delivered().is_empty());
    two.kill();
    wait_for("the run to end", || has_no_run(one));
    assert_eq!(tree(&crew.hq.path("files")), tree(shared.path()));

    put(&shared.path().join("new.txt"), b"new");
    assert_says(&three.ok("run sync"), &["1 file,"]);
    assert_eq!(tree(&crew.hq.path("files")), tree(shared.path()));
}
