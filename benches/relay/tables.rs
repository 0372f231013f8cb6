//! First loads of tables, beside the databases' own pipes, dlt and pgloader, which all copy directly.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use ferry_test_servers::{MariaDb, Postgres};
use postgres::{Client, NoTls};
use tempfile::TempDir;

use crate::ferry::Ferry;
use crate::figure::Figure;
use crate::succeed;

const ROUNDS: usize = 5;
const ROWS: u64 = 2_000_000;

pub(crate) const COLUMNS: &str = "id bigint PRIMARY KEY, customer integer NOT NULL, quantity smallint, price decimal(12, 2), \
                       weight double precision, paid boolean, day date, placed timestamp(6), code varchar(32), note text";
/// Depends on every column of every row, and not on the column types that each tool chooses.
pub(crate) const DIGEST: &str = "SELECT count(*) || ' ' || sum(hashtext(concat_ws('|', id, customer, quantity, price::numeric(12, 2), \
                      weight::float8, paid::int, day, placed::timestamp, code, note))) FROM orders";
const DLT: &str = "import sys, dlt; from dlt.sources.sql_database import sql_table; \
    source, target = (url.replace('postgres:', 'postgresql+psycopg2:') for url in sys.argv[1:]); \
    dlt.pipeline('bench', destination=dlt.destinations.postgres(sys.argv[2].replace('postgres:', 'postgresql:').replace('@', ':x@')), \
    dataset_name='public').run(sql_table(source, 'orders', backend='connectorx', backend_kwargs={'conn': sys.argv[1]}), \
    loader_file_format='csv')";

/// Copies `orders` into the empty database at the URL that it is given.
type Contender<'a> = (&'a str, &'a dyn Fn(&str) -> Result<()>);

pub(crate) fn postgres(root: &Path) -> Result<Vec<Figure>> {
    let (server, ferry) = (start_postgres()?, Ferry::start(root)?);
    let source = postgres_orders(&server, ROWS)?;
    let python = std::env::var("DLT_PYTHON").context("set DLT_PYTHON to a Python that has dlt")?;
    let pipe = |target: &str| {
        sql(target, &format!("CREATE TABLE orders({COLUMNS})"))?;
        shell(
            "psql -X \"$0\" -c 'COPY orders TO STDOUT BINARY' | psql -X \"$1\" -c 'COPY orders FROM STDIN BINARY'",
            &source,
            target,
        )
    };
    let dlt = |target: &str| {
        let state = TempDir::new_in(root)?;
        let mut dlt = Command::new(&python);
        dlt.env("DLT_DATA_DIR", state.path()).env("RUNTIME__DLTHUB_TELEMETRY", "false").env("PGTZ", "UTC");
        succeed(dlt.args(["-c", DLT, &source, target])).map(drop)
    };
    let [ours, piped, by_dlt] =
        race(&server, &[("ferry", &|target| load(&ferry, &source, target)), ("COPY", &pipe), ("dlt", &dlt)])?;
    let beside = |peer, theirs| Figure::race("2 million rows, PostgreSQL to PostgreSQL", &ours, peer, theirs);
    Ok(vec![
        beside("binary `COPY` piped into `COPY`", &piped).at_least(0.7).at_least(0.9),
        beside("dlt", &by_dlt).at_least(2.0),
    ])
}

pub(crate) fn mariadb(root: &Path) -> Result<Vec<Figure>> {
    let (maria, server, ferry) = (MariaDb::start().context("no MariaDB")?, start_postgres()?, Ferry::start(root)?);
    let source = maria.new_database();
    let (login, place) =
        source.trim_start_matches("mysql://").split_once("@127.0.0.1:").context("an unexpected URL")?;
    let ((user, password), (port, database)) =
        (login.split_once(':').unwrap_or((login, "")), place.split_once('/').context("no database")?);
    let client = format!(
        "mariadb --no-defaults --default-character-set=utf8mb4 -h127.0.0.1 -P{port} -u{user} --password={password} {database}"
    );
    let fill = format!(
        "CREATE TABLE orders({}) CHARSET utf8mb4; INSERT INTO orders SELECT seq, seq * 7919 % 100000, seq % 50, seq % 99991 / 100, \
         seq / 8e0, seq % 2, '2020-01-01' + INTERVAL seq % 2000 DAY, '2020-01-01' + INTERVAL seq * 61.001 SECOND, md5(seq), \
         IF(seq % 10, concat('订单 ', seq, ' for line ', seq % 12), NULL) FROM seq_1_to_{ROWS}",
        COLUMNS.replace("timestamp", "datetime")
    );
    shell(&format!("{client} -e \"$0\""), &fill, "")?;

    let pipe = |target: &str| {
        sql(target, &format!("CREATE TABLE orders({COLUMNS})"))?;
        shell(
            &format!(
                "{client} --quick -NBe 'SELECT * FROM orders' | psql -X \"$1\" -c \"COPY orders FROM STDIN (NULL 'NULL')\""
            ),
            "",
            target,
        )
    };
    let pgloader = |target: &str| {
        let folder = TempDir::new_in(root)?;
        succeed(Command::new("pgloader").arg("--root-dir").arg(folder.path()).args([&source, target]))?;
        sql(target, &format!("ALTER TABLE {database}.orders SET SCHEMA public"))
    };
    let [ours, piped, by_pgloader] = race(
        &server,
        &[("ferry", &|target| load(&ferry, &source, target)), ("mariadb", &pipe), ("pgloader", &pgloader)],
    )?;
    let beside = |peer, theirs| Figure::race("2 million rows, MariaDB to PostgreSQL", &ours, peer, theirs);
    Ok(vec![
        beside("`mariadb` piped into `COPY`", &piped).at_least(0.7),
        beside("pgloader", &by_pgloader).at_least(2.0),
    ])
}

pub(crate) fn memory(root: &Path) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for rows in [ROWS, 10 * ROWS] {
        let (root, server) = (TempDir::new_in(root)?, start_postgres()?);
        let (ferry, source, target) =
            (Ferry::start(root.path())?, postgres_orders(&server, rows)?, server.new_database());
        load(&ferry, &source, &target)?;
        figures.push(ferry.peak(&format!("{} million rows", rows / 1_000_000))?.at_most(200.0));
        ensure!(value(&target, "SELECT count(*)::text FROM orders")? == rows.to_string(), "rows are missing");
    }
    Ok(figures)
}

pub(crate) fn many(root: &Path) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    let (server, ferry) = (start_postgres()?, Ferry::start(root)?);
    for tables in [1000, 5000] {
        let (source, target) = (server.new_database(), server.new_database());
        let mut client = Client::connect(&source, NoTls)?;
        for table in 0..tables {
            let sql = format!(
                "CREATE TABLE t{table}(id int PRIMARY KEY, note text); INSERT INTO t{table} SELECT generate_series(1, 10), 'x'"
            );
            client.batch_execute(&sql)?;
        }
        let (began, mut connections) = (Instant::now(), 0);
        std::thread::scope(|scope| {
            let loading = scope.spawn(|| load(&ferry, &source, &target));
            while !loading.is_finished() {
                let open =
                    client.query_one("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'ferry'", &[])?;
                connections = open.get::<_, i64>(0).max(connections);
                std::thread::sleep(std::time::Duration::from_millis(50));
            }
            loading.join().ok().context("the load panicked")?
        })?;
        let what = format!("Each of {tables} small tables in one job, on {connections} connections");
        figures.push(Figure::alone(what, 1e3 * began.elapsed().as_secs_f64() / f64::from(tables), " ms"));
        ensure!(
            value(&target, "SELECT count(*)::text FROM pg_tables WHERE tablename ~ '^t[0-9]'")? == tables.to_string(),
            "tables are missing"
        );
        server.drop_database(&source);
    }
    Ok(figures)
}

pub(crate) fn verify(root: &Path) -> Result<Vec<Figure>> {
    let (server, ferry) = (start_postgres()?, Ferry::start(root)?);
    let (source, target) = (postgres_orders(&server, 1_000_000)?, server.new_database());
    load(&ferry, &source, &target)?;
    sql(
        &target,
        "UPDATE orders SET quantity = -1 WHERE id % 250000 = 1; DELETE FROM orders WHERE id % 333333 = 0;
                  INSERT INTO orders(id, customer) VALUES (-1, 0), (-2, 0), (-3, 0)",
    )?;
    let (before, began) = (ferry.traffic()?, Instant::now());
    ferry.command(&["verify", job_name(&target), "--repair"])?;
    let (seconds, bytes) = (began.elapsed().as_secs_f64(), ferry.traffic()? - before);
    ensure!(value(&source, DIGEST)? == value(&target, DIGEST)?, "the repair failed");
    let table: f64 = value(&source, "SELECT pg_relation_size('orders')::text")?.parse()?;
    Ok(vec![
        Figure::alone("`verify --repair`, with 10 bad rows in a million", seconds, " s"),
        Figure::alone("What it sent, of the table's size", 100.0 * bytes as f64 / table, "%").at_most(1.0),
    ])
}

/// Takes turns, each into a new database, checks that all copies are alike, and returns each contender's times.
fn race(server: &Postgres, contenders: &[Contender<'_>; 3]) -> Result<[Vec<f64>; 3]> {
    let (mut times, mut first) = ([const { Vec::new() }; 3], None);
    for round in 0..ROUNDS {
        // The last contender is slow enough for one round to tell.
        for ((name, contender), times) in contenders.iter().zip(&mut times).take(contenders.len() - round.min(1)) {
            let target = server.new_database();
            sql(&target, "CHECKPOINT")?;
            rustix::fs::sync();
            let began = Instant::now();
            contender(&target)?;
            times.push(began.elapsed().as_secs_f64());
            let digest = value(&target, DIGEST)?;
            ensure!(
                digest.starts_with(&format!("{ROWS} ")) && *first.get_or_insert(digest.clone()) == digest,
                "{name}'s copy differs"
            );
            server.drop_database(&target);
        }
    }
    Ok(times)
}

fn load(ferry: &Ferry, source: &str, target: &str) -> Result<()> {
    ferry.table_job(job_name(target), source, target)?;
    ferry.command(&["run", job_name(target)]).map(drop)
}

fn job_name(target: &str) -> &str {
    target.rsplit('/').next().unwrap_or_default()
}

/// In UTC, so that a tool which turns a timestamp into an instant still makes an equal copy.
pub(crate) fn start_postgres() -> Result<Postgres> {
    let server = Postgres::start().context("no PostgreSQL")?;
    sql(&server.new_database(), "ALTER ROLE CURRENT_USER SET timezone = 'UTC'")?;
    Ok(server)
}

pub(crate) fn postgres_orders(server: &Postgres, rows: u64) -> Result<String> {
    let url = server.new_database();
    let fill = format!(
        "CREATE TABLE orders({COLUMNS}); INSERT INTO orders SELECT n, n * 7919 % 100000, n % 50, n % 99991 / 100.0, n / 8.0, \
         n % 2 = 1, date '2020-01-01' + (n % 2000)::int, timestamp '2020-01-01' + n * interval '61.001 s', md5(n::text), \
         CASE WHEN n % 10 > 0 THEN '订单 ' || n || ' for line ' || n % 12 END FROM generate_series(1::int8, {rows}) n"
    );
    sql(&url, &fill)?;
    sql(&url, "VACUUM ANALYZE").map(|()| url)
}

pub(crate) fn sql(url: &str, statements: &str) -> Result<()> {
    Ok(Client::connect(url, NoTls)?.batch_execute(statements)?)
}

pub(crate) fn value(url: &str, query: &str) -> Result<String> {
    Ok(Client::connect(url, NoTls)?.query_one(query, &[])?.try_get(0)?)
}

fn shell(script: &str, zeroth: &str, first: &str) -> Result<()> {
    succeed(Command::new("bash").args(["-o", "pipefail", "-c", script, zeroth, first])).map(drop)
}
