//! Ferry through one relay beside its peers, all on loopback. `docs/performance.md` says what each case needs.
//!
//! `cargo bench --bench relay -- [CASE]...`

mod archive;
mod cluster;
mod crowd;
mod ferry;
mod files;
mod monitor;
mod rsync;
mod streams;
mod tables;

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command};

use anyhow::{Result, ensure};
use tempfile::TempDir;

/// Works in the folder that it is given.
type Case = fn(&Path) -> Result<()>;

const CASES: [(&str, Case); 19] = [
    ("large", files::large),
    ("small", files::small),
    ("memory", files::memory),
    ("postgres", tables::postgres),
    ("mariadb", tables::mariadb),
    ("row-memory", tables::memory),
    ("many-tables", tables::many),
    ("verify", tables::verify),
    ("drain", streams::drain),
    ("transaction-memory", streams::transaction_memory),
    ("latency", streams::latency),
    ("thin", streams::thin),
    ("archive", archive::race),
    ("archive-memory", archive::memory),
    ("cluster", cluster::scaling),
    ("cluster-thin", cluster::thin),
    ("cluster-cost", cluster::cost),
    ("alert", monitor::alert),
    ("pages", monitor::pages),
];

fn main() -> Result<()> {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for (_, case) in CASES.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|it| it == name)) {
        case(TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?.path())?;
    }
    Ok(())
}

/// Prints each contender's median time, also as a multiple of the first one's.
fn print_medians<'a>(contenders: impl Iterator<Item = (&'a str, Vec<f64>)>) {
    let mut first = None;
    for (name, mut times) in contenders {
        times.sort_by(f64::total_cmp);
        let (least, median, most) = (times[0], times[times.len() / 2], times[times.len() - 1]);
        let ratio = median / *first.get_or_insert(median);
        println!("  {name:<24} {median:>6.2} s  ({least:.2} to {most:.2})  {ratio:.2}x");
    }
}

fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

fn succeed(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Tries `command` until it succeeds, for up to ten seconds.
fn await_success(command: &mut Command) -> Result<()> {
    for _ in 0..200 {
        if succeed(command).is_ok() {
            break;
        }
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    succeed(command).map(drop)
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
