//! Mode "log" beside PostgreSQL's own logical replication, which runs directly between the same two servers.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ferry_test_servers::{MariaDb, Postgres};
use mysql::prelude::Queryable;
use postgres::{Client, NoTls};
use tempfile::TempDir;

use crate::ferry::Ferry;
use crate::figure::Figure;
use crate::tables::{COLUMNS, sql, start_postgres, value};

const PEER: &str = "logical replication";
const ROUNDS: u64 = 3;
const FIRST_ROWS: u64 = 500_000;
/// Each has 50 inserts, 35 updates and 15 deletions. None touches a row that a recent one did, so little can be folded.
const TRANSACTIONS: u64 = 10_000;
const UPDATED_ROWS: u64 = 300_000;
const BEATS: &str = "id bigint PRIMARY KEY, note text";
const CHECKSUM: &str = "SELECT concat_ws(' ', count(*), sum(id), sum(customer), sum(char_length(note))) FROM orders";
/// Long enough to span several of a streaming job's runs.
const WRITING_TIME: Duration = Duration::from_secs(25);
const PATIENCE: Duration = Duration::from_secs(120);
/// Just under 2 Mbit/s.
const THIN_RATE: u64 = 244 << 10;

pub(crate) fn drain(root: &Path) -> Result<Vec<Figure>> {
    let (origin, destination, ferry) = (start_postgres()?, start_postgres()?, Ferry::start(root)?);
    let mariadb = MariaDb::start().context("no MariaDB")?;
    let (source, maria_url) = (origin.new_database(), mariadb.new_database());
    let mut maria = mysql::Conn::new(format!("{maria_url}?prefer_socket=false").as_str())?;
    let mut postgres = Client::connect(&source, NoTls)?;
    postgres.batch_execute(&format!("CREATE TABLE orders({COLUMNS}); {}", postgres_rows(1, FIRST_ROWS)))?;
    maria.query_drop(format!("CREATE TABLE orders({})", COLUMNS.replace("timestamp", "datetime")))?;
    maria.query_drop(maria_rows(1, FIRST_ROWS))?;

    let subscriber = subscribe(&source, &destination, "orders", COLUMNS)?;
    let mut targets = vec![subscriber.clone()];
    for (job, source) in [("postgres", &source), ("mariadb", &maria_url)] {
        targets.push(follow(&ferry, job, source, &destination)?);
    }
    let mut times = [const { Vec::new() }; 3];
    for round in 0..ROUNDS {
        sql(&subscriber, "ALTER SUBSCRIPTION peer DISABLE")?;
        ferry.command(&["pause", "postgres"])?;
        ferry.command(&["pause", "mariadb"])?;
        wait_until(&mut postgres, "SELECT NOT bool_or(active) FROM pg_replication_slots")?;
        for number in round * TRANSACTIONS..(round + 1) * TRANSACTIONS {
            postgres.batch_execute(&transaction(number, postgres_rows))?;
            maria.query_drop(transaction(number, maria_rows))?;
        }
        let expected = value(&source, CHECKSUM)?;
        let last = FIRST_ROWS + (round + 1) * TRANSACTIONS * 50;
        let starts: [&dyn Fn() -> Result<()>; 3] =
            [&|| enable(&subscriber), &|| ferry.command(&["resume", "postgres"]).map(drop), &|| {
                ferry.command(&["resume", "mariadb"]).map(drop)
            }];
        for ((start, target), times) in starts.iter().zip(&targets).zip(&mut times) {
            let mut watcher = Client::connect(target, NoTls)?;
            watcher.batch_execute("CHECKPOINT")?;
            rustix::fs::sync();
            start()?;
            let began = Instant::now();
            wait_until(&mut watcher, &format!("SELECT EXISTS (SELECT FROM orders WHERE id = {last})"))?;
            times.push(began.elapsed().as_secs_f64());
            ensure!(value(target, CHECKSUM)? == expected, "a copy differs");
        }
    }
    let [theirs, from_postgres, from_mariadb] = times;
    let race = |source, ours| Figure::race(&format!("A million changes from {source}"), ours, PEER, &theirs);
    Ok(vec![
        race("PostgreSQL", &from_postgres).at_least(1.0).at_least(1.5),
        race("MariaDB", &from_mariadb).at_least(0.7),
        ferry.peak("with both")?.at_most(200.0),
    ])
}

pub(crate) fn transaction_memory(root: &Path) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    let (origin, destination) = (start_postgres()?, start_postgres()?);
    for rows in [1_000_000, 3_000_000] {
        let (root, source) = (TempDir::new_in(root)?, origin.new_database());
        let ferry = Ferry::start(root.path())?;
        sql(&source, &format!("CREATE TABLE orders({COLUMNS})"))?;
        let target = follow(&ferry, "orders", &source, &destination)?;
        sql(&source, &postgres_rows(1, rows))?;
        wait_until(&mut Client::connect(&target, NoTls)?, "SELECT EXISTS (SELECT FROM orders)")?;
        ensure!(value(&target, CHECKSUM)? == value(&source, CHECKSUM)?, "a part of the transaction was visible");
        figures.push(ferry.peak(&format!("one transaction of {} million rows", rows / 1_000_000))?.at_most(200.0));
    }
    Ok(figures)
}

pub(crate) fn latency(root: &Path) -> Result<Vec<Figure>> {
    let (origin, destination, ferry) = (start_postgres()?, start_postgres()?, Ferry::start(root)?);
    let source = beats(&origin)?;
    let target = subscribe(&source, &destination, "beats", BEATS)?;
    let theirs = time_commits(&source, &target, 1000)?;
    sql(&target, "DROP SUBSCRIPTION peer")?;

    let source = beats(&origin)?;
    let target = follow(&ferry, "beats", &source, &destination)?;
    let (ours, what) = (time_commits(&source, &target, 1000)?, "Commit to visible at 1,000 a second");
    Ok(vec![
        Figure::alone(format!("{what}, median"), ours.median, " ms").beside(PEER, theirs.median),
        Figure::alone(format!("{what}, 99th percentile"), ours.p99, " ms").at_most(100.0).beside(PEER, theirs.p99),
    ])
}

pub(crate) fn thin(root: &Path) -> Result<Vec<Figure>> {
    let ferry = Ferry::start_with(root, &format!("rate = '{}KiB/s'", THIN_RATE >> 10))?;
    let (origin, destination) = (start_postgres()?, start_postgres()?);
    let source = beats(&origin)?;
    let target = follow(&ferry, "beats", &source, &destination)?;
    let what = "Commit to visible at 100 a second over 2 Mbit/s, 99th percentile";
    Ok(vec![Figure::alone(what, time_commits(&source, &target, 100)?.p99, " ms")])
}

/// In milliseconds.
struct Delays {
    median: f64,
    p99: f64,
}

/// Commits one row at a time, while another connection asks the target every millisecond how far it has come.
fn time_commits(source: &str, target: &str, per_second: u32) -> Result<Delays> {
    let (mut writer, mut watcher) = (Client::connect(source, NoTls)?, Client::connect(target, NoTls)?);
    let insert = writer.prepare("INSERT INTO beats VALUES ($1, md5(random()::text))")?;
    let newest = watcher.prepare("SELECT max(id) FROM beats")?;
    let (count, began) = (per_second * WRITING_TIME.as_secs() as u32, Instant::now());
    let write = move || {
        let commit = |id| {
            let due = began + Duration::from_secs(1) * id / per_second;
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            let sent = Instant::now();
            writer.execute(&insert, &[&i64::from(id)]).map(|_| sent)
        };
        (1..=count).map(commit).collect::<Result<Vec<_>, _>>()
    };
    let (writing, mut seen) = (std::thread::spawn(write), Vec::new());
    while seen.len() < count as usize {
        ensure!(began.elapsed() < WRITING_TIME + PATIENCE, "only {} of {count} commits arrived", seen.len());
        let visible: i64 = watcher.query_one(&newest, &[])?.get(0);
        seen.resize(visible as usize, Instant::now());
        std::thread::sleep(Duration::from_millis(1));
    }
    let sent = writing.join().ok().context("the writer panicked")??;
    ensure!(value(target, "SELECT count(*)::text FROM beats WHERE id > 0")? == count.to_string(), "rows are missing");

    let rate = f64::from(count) / sent[sent.len() - 1].duration_since(began).as_secs_f64();
    let mut delays: Vec<_> = seen.into_iter().zip(sent).map(|(seen, sent)| seen.duration_since(sent)).collect();
    ensure!(rate > 0.95 * f64::from(per_second), "the source took only {rate:.0} commits a second");
    delays.sort();
    let [median, p99] = [50, 99].map(|it| delays[(delays.len() - 1) * it / 100].as_secs_f64() * 1e3);
    Ok(Delays { median, p99 })
}

fn beats(server: &Postgres) -> Result<String> {
    let url = server.new_database();
    sql(&url, &format!("CREATE TABLE beats({BEATS}); INSERT INTO beats VALUES (0)")).map(|()| url)
}

/// Returns a new database that a job keeps up to date, once it has the first copy.
fn follow(ferry: &Ferry, job: &str, source: &str, destination: &Postgres) -> Result<String> {
    let target = destination.new_database();
    ferry.table_job_with(job, "mode = 'log'", source, &target)?;
    ferry.command(&["run", job]).map(|_| target)
}

/// As [`follow`], by logical replication.
fn subscribe(source: &str, destination: &Postgres, table: &str, columns: &str) -> Result<String> {
    let target = destination.new_database();
    sql(source, &format!("CREATE PUBLICATION peer FOR TABLE {table}"))?;
    sql(&target, &format!("CREATE TABLE {table}({columns})"))?;
    sql(&target, "ALTER SYSTEM SET wal_retrieve_retry_interval = '50ms'")?;
    sql(&target, "SELECT pg_reload_conf()")?;
    sql(&target, &format!("CREATE SUBSCRIPTION peer CONNECTION '{source}' PUBLICATION peer"))?;
    let is_copied = "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel";
    wait_until(&mut Client::connect(&target, NoTls)?, is_copied).map(|()| target)
}

/// Returns once the worker runs, so that the wait for its launch is not counted against it.
fn enable(subscriber: &str) -> Result<()> {
    let mut client = Client::connect(subscriber, NoTls)?;
    client.batch_execute("ALTER SUBSCRIPTION peer ENABLE")?;
    wait_until(&mut client, "SELECT bool_or(pid IS NOT NULL) FROM pg_stat_subscription")
}

fn wait_until(client: &mut Client, condition: &str) -> Result<()> {
    let began = Instant::now();
    while client.query_one(condition, &[])?.get::<_, Option<bool>>(0) != Some(true) {
        ensure!(began.elapsed() < PATIENCE, "waited in vain for: {condition}");
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

fn transaction(number: u64, rows: fn(u64, u64) -> String) -> String {
    let insert = rows(FIRST_ROWS + number * 50 + 1, 50);
    let (updated, deleted) = (number * 7919 % (UPDATED_ROWS / 35) * 35, UPDATED_ROWS + number * 15);
    format!(
        "BEGIN; {insert};
         UPDATE orders SET customer = customer + 1, paid = NOT paid WHERE id > {updated} AND id <= {updated} + 35;
         DELETE FROM orders WHERE id > {deleted} AND id <= {deleted} + 15; COMMIT"
    )
}

fn postgres_rows(first: u64, count: u64) -> String {
    format!(
        "INSERT INTO orders SELECT n, n * 7919 % 100000, n % 50, n % 99991 / 100.0, n / 8.0, n % 2 = 1, \
         date '2020-01-01' + (n % 2000)::int, timestamp '2020-01-01' + n * interval '61.001 s', md5(n::text), \
         CASE WHEN n % 10 > 0 THEN '订单 ' || n || ' for line ' || n % 12 END FROM generate_series({first}::int8, {}) n",
        first + count - 1
    )
}

pub(crate) fn maria_rows(first: u64, count: u64) -> String {
    format!(
        "INSERT INTO orders SELECT seq, seq * 7919 % 100000, seq % 50, seq % 99991 / 100, seq / 8e0, seq % 2, \
         '2020-01-01' + INTERVAL seq % 2000 DAY, '2020-01-01' + INTERVAL seq * 61.001 SECOND, md5(seq), \
         IF(seq % 10, concat('订单 ', seq, ' for line ', seq % 12), NULL) FROM seq_{first}_to_{}",
        first + count - 1
    )
}
