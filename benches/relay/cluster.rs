//! One table shared among workers: how the time falls with their number, and what a row costs at each node.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ferry_test_servers::{Nats, Postgres};
use tempfile::TempDir;

use crate::ferry::Ferry;
use crate::figure::Figure;
use crate::tables::{DIGEST, postgres_orders, start_postgres, value};

const ROUNDS: usize = 3;
const WORKERS: [&str; 4] = ["plant", "plant-2", "plant-3", "plant-4"];
const SHARDS: u32 = 16;

struct Rig {
    ferry: Ferry,
    source: String,
    target: String,
    _nats: Nats,
    _root: TempDir,
}

impl Rig {
    fn start(root: &Path, server: &Postgres, source: &str, workers: usize, link: &str) -> Result<Self> {
        let (root, nats, target) = (TempDir::new_in(root)?, Nats::start().context("no NATS")?, server.new_database());
        let cluster = format!("[cluster]\nurl = '{}'\n", nats.url());
        let job = format!("cluster = true\nshards = {SHARDS}\n");
        let ferry = Ferry::start_origins(root.path(), &WORKERS[..workers], &cluster, [link, ""])?;
        ferry.table_job_of("orders", [&job, ""], source, &target)?;
        while ferry.status()?.cluster.is_some_and(|it| it.problem.is_some() || it.workers.len() < workers) {
            std::thread::sleep(Duration::from_millis(50));
        }
        // Until all have said that they have the job.
        std::thread::sleep(Duration::from_secs(2));
        Ok(Self { ferry, source: source.to_owned(), target, _nats: nats, _root: root })
    }

    /// Returns the seconds in all, and those from when the last shard was in.
    fn run(&self) -> Result<(f64, f64)> {
        let (began, mut is_whole_since) = (Instant::now(), None);
        std::thread::scope(|scope| {
            let run = scope.spawn(|| self.ferry.command(&["run", "orders"]).map(|_| Instant::now()));
            while !run.is_finished() {
                let mut jobs = self.ferry.status()?.cluster.into_iter().flat_map(|cluster| cluster.jobs);
                if jobs.any(|job| job.shards_done == SHARDS) {
                    is_whole_since.get_or_insert_with(Instant::now);
                }
                std::thread::sleep(Duration::from_millis(200));
            }
            let ended = run.join().ok().context("the run panicked")??;
            ensure!(value(&self.source, DIGEST)? == value(&self.target, DIGEST)?, "the copy differs");
            Ok(((ended - began).as_secs_f64(), (ended - is_whole_since.unwrap_or(ended)).as_secs_f64()))
        })
    }
}

/// Four links of this rate leave two cores room for everything else.
pub(crate) fn scaling(root: &Path) -> Result<Vec<Figure>> {
    race(root, "512KiB/s")
}

pub(crate) fn thin(root: &Path) -> Result<Vec<Figure>> {
    race(root, "256KiB/s")
}

fn race(root: &Path, rate: &str) -> Result<Vec<Figure>> {
    let (server, link) = (start_postgres()?, format!("rate = '{rate}'"));
    let source = postgres_orders(&server, 500_000)?;
    let (mut four, mut one) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        for (workers, times) in [(4, &mut four), (1, &mut one)] {
            times.push(Rig::start(root, &server, &source, workers, &link)?.run()?.0);
        }
    }
    let what = format!("500,000 rows on four workers, with {rate} each");
    Ok(vec![Figure::race(&what, &four, "one worker", &one).at_least(3.5)])
}

pub(crate) fn cost(root: &Path) -> Result<Vec<Figure>> {
    const ROWS: u64 = 4_000_000;
    let server = start_postgres()?;
    let rig = Rig::start(root, &server, &postgres_orders(&server, ROWS)?, 1, "")?;
    let ((_, publishing), per_row) = (rig.run()?, |amount: f64| amount / ROWS as f64);
    let mut figures = vec![
        Figure::alone("A row on the link", per_row(rig.ferry.traffic()? as f64), " bytes"),
        Figure::alone("Publishing a row of a new table", 1e6 * per_row(publishing), " µs"),
    ];
    for (node, seconds) in rig.ferry.processor_seconds()? {
        figures.push(Figure::alone(format!("A row's processor time at {node}"), 1e6 * per_row(seconds), " µs"));
    }
    Ok(figures)
}
