//! A plant at the far end of a long line: how much of it a file gets, and how long a command takes meanwhile.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use reqwest::blocking::Client;
use tempfile::TempDir;

use crate::ferry::Ferry;
use crate::figure::Figure;
use crate::files::{digest, write_noise};
use crate::free_port;
use crate::long_line::{LongLine, Shape};

const ROUND_TRIP: Duration = Duration::from_millis(100);

pub(crate) fn saturated(root: &Path) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for (megabits, mebibytes) in [(100.0, 512), (2.0, 8)] {
        let line = format!("{megabits} Mbit/s with a round trip of {ROUND_TRIP:?}");
        let (seconds, slowest) = cross(TempDir::new_in(root)?.path(), megabits, mebibytes << 20)?;
        let share = (mebibytes << 20) as f64 * 8e-4 / seconds / megabits;
        let share = Figure::alone(format!("A file of {mebibytes} MiB's share of {line}"), share, "%");
        figures.push(if megabits == 100.0 { share.at_least(90.0) } else { share });
        figures.push(Figure::alone("The slowest command meanwhile, with its answer", slowest, " s").at_most(1.0));
    }
    Ok(figures)
}

/// Returns the seconds of the file, and of the slowest command. No `rate` tells Ferry how fast the line is.
fn cross(root: &Path, megabits: f64, bytes: u64) -> Result<(f64, f64)> {
    let line = LongLine::lay(Shape { megabits, round_trip: ROUND_TRIP })?;
    let (ferry, source, port) = (Ferry::start_across(root, &line)?, root.join("large.bin"), free_port()?);
    write_noise(&source, bytes)?;
    ferry.table_job("idle", "sqlite:none.db", "sqlite:none.db")?;
    ferry.watch(&format!("[monitor]\nlisten = '127.0.0.1:{port}'\n"))?;
    let (token, client) = (ferry.monitor_token()?, Client::builder().no_proxy().build()?);
    let command = |verb: &str| {
        let (began, url) =
            (Instant::now(), format!("http://127.0.0.1:{port}/api/v1/nodes/plant/jobs/idle/{verb}?wait=60"));
        let status = client.post(url).bearer_auth(&token).send()?.status();
        ensure!(status == 200, "{verb} was answered with {status}");
        Ok(began.elapsed().as_secs_f64())
    };
    let is_served = (0..100).any(|_| command("pause").inspect_err(|_| thread::sleep(ROUND_TRIP)).is_ok());
    ensure!(is_served, "the monitor does not reach the plant");

    let (began, mut slowest) = (Instant::now(), 0.0f64);
    let seconds = thread::scope(|scope| {
        let sending = scope.spawn(|| ferry.send(&source).map(|()| began.elapsed().as_secs_f64()));
        for verb in ["resume", "pause"].into_iter().cycle().take_while(|_| !sending.is_finished()) {
            thread::sleep(Duration::from_secs(2));
            slowest = slowest.max(command(verb)?);
        }
        sending.join().ok().context("sending panicked")?
    })?;
    ensure!(digest(&source)? == digest(&ferry.inbox().join("large.bin"))?, "the copy differs");
    Ok((seconds, slowest))
}
