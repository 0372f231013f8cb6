//! Mode "archive" beside pt-archiver, which runs directly between the same two MariaDB servers.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use ferry_test_servers::MariaDb;
use mysql::prelude::Queryable;
use mysql::{Conn, Opts};
use tempfile::TempDir;

use crate::ferry::Ferry;
use crate::figure::Figure;
use crate::streams::maria_rows;
use crate::succeed;
use crate::tables::COLUMNS;

const ROUNDS: usize = 3;
const COLD_ROWS: u64 = 1_000_000;
/// They follow the cold rows, and must stay.
const WARM_ROWS: u64 = 100_000;
/// Rows in each of pt-archiver's transactions. Ferry's deletions have 5,000.
const PEER_BATCHES: [(&str, u32); 2] =
    [("pt-archiver, 1,000 at a time", 1000), ("pt-archiver, 20,000 at a time", 20_000)];
const DIGEST: &str = "SELECT count(*), sum(crc32(concat_ws('|', id, customer, quantity, price, weight, paid, day, placed, \
                      code, note))) FROM orders";

pub(crate) fn race(root: &Path) -> Result<Vec<Figure>> {
    let (servers, ferry) = (Servers::start()?, Ferry::start(root)?);
    let mut times = [const { Vec::new() }; 3];
    for round in 0..ROUNDS {
        let job = format!("archive{round}");
        times[0].push(servers.time(COLD_ROWS, |source, target| archive(&ferry, &job, source, target, COLD_ROWS))?);
        for ((_, batch), times) in PEER_BATCHES.into_iter().zip(&mut times[1..]) {
            times.push(servers.time(COLD_ROWS, |source, target| pt_archiver(source, target, batch))?);
        }
    }
    let race = |((peer, _), theirs): (_, &Vec<f64>)| {
        Figure::race("Archiving a million rows", &times[0], peer, theirs).at_least(2.0)
    };
    Ok(PEER_BATCHES.into_iter().zip(&times[1..]).map(race).collect())
}

pub(crate) fn memory(root: &Path) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    let servers = Servers::start()?;
    for rows in [COLD_ROWS, 10 * COLD_ROWS] {
        let root = TempDir::new_in(root)?;
        let ferry = Ferry::start(root.path())?;
        servers.time(rows, |source, target| archive(&ferry, "archive", source, target, rows))?;
        figures.push(ferry.peak(&format!("archiving {} million rows", rows / 1_000_000))?);
    }
    Ok(figures)
}

struct Servers {
    live: MariaDb,
    archive: MariaDb,
}

impl Servers {
    fn start() -> Result<Self> {
        Ok(Self { live: MariaDb::start().context("no MariaDB")?, archive: MariaDb::start().context("no MariaDB")? })
    }

    /// Times `mover` on new databases, and checks that it moved just the cold rows.
    fn time(&self, cold: u64, mover: impl FnOnce(&str, &str) -> Result<()>) -> Result<f64> {
        let (source, target) = (self.live.new_database(), self.archive.new_database());
        let (mut live, mut archive) = (connect(&source)?, connect(&target)?);
        let create = format!("CREATE TABLE orders({}) CHARSET utf8mb4", COLUMNS.replace("timestamp", "datetime"));
        live.query_drop(&create)?;
        archive.query_drop(&create)?;
        live.query_drop(maria_rows(1, cold))?;
        let expected: Option<(u64, u64)> = live.query_first(DIGEST)?;
        live.query_drop(format!("{}; ANALYZE TABLE orders", maria_rows(cold + 1, WARM_ROWS)))?;
        rustix::fs::sync();

        let began = Instant::now();
        mover(&source, &target)?;
        let seconds = began.elapsed().as_secs_f64();

        ensure!(archive.query_first(DIGEST)? == expected, "the archive differs from the rows that were cold");
        ensure!(live.query_first("SELECT count(*) FROM orders")? == Some(WARM_ROWS), "the wrong rows are left");
        // Or the purge of its deleted rows would slow the next contender.
        live.query_drop("DROP TABLE orders")?;
        archive.query_drop("DROP TABLE orders")?;
        Ok(seconds)
    }
}

fn archive(ferry: &Ferry, job: &str, source: &str, target: &str, cold: u64) -> Result<()> {
    ferry.table_job_with(job, &format!("mode = 'archive'\nwhere = 'id <= {cold}'"), source, target)?;
    ferry.command(&["run", job]).map(drop)
}

fn pt_archiver(source: &str, target: &str, batch: u32) -> Result<()> {
    let mut command = Command::new("pt-archiver");
    command.args(["--source", &dsn(source)?, "--dest", &dsn(target)?, "--where", &format!("id <= {COLD_ROWS}")]);
    command.args(["--limit", &batch.to_string(), "--commit-each", "--bulk-insert", "--bulk-delete"]);
    succeed(command.args(["--charset", "utf8", "--no-check-charset", "--no-version-check"])).map(drop)
}

fn dsn(url: &str) -> Result<String> {
    let it = Opts::from_url(url)?;
    let [user, password, database] = [it.get_user(), it.get_pass(), it.get_db_name()].map(Option::unwrap_or_default);
    Ok(format!("h=127.0.0.1,P={},u={user},p={password},D={database},t=orders,L=1", it.get_tcp_port()))
}

fn connect(url: &str) -> Result<Conn> {
    Ok(Conn::new(format!("{url}?prefer_socket=false").as_str())?)
}
