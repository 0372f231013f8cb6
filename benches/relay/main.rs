//! Ferry through one relay beside its peers. It writes the table in `docs/performance.md`, which says what it needs.
//!
//! `cargo bench --bench relay -- [CASE]...`

mod archive;
mod cluster;
mod crowd;
mod ferry;
mod figure;
mod files;
mod links;
mod long_line;
mod monitor;
mod rsync;
mod scoreboard;
mod streams;
mod tables;

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::figure::Figure;

/// Works in the folder that it is given.
type Case = fn(&Path) -> Result<Vec<Figure>>;

const CASES: [(&str, Case); 20] = [
    ("large", files::large),
    ("small", files::small),
    ("memory", files::memory),
    ("line", links::saturated),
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
    let names = CASES.map(|(name, _)| name);
    ensure!(chosen.iter().all(|name| names.contains(&name.as_str())), "the cases are {}", names.join(", "));
    let mut failed = Vec::new();
    for (name, case) in CASES.into_iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|it| it == name)) {
        println!("{name}");
        match case(TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?.path()) {
            Ok(figures) => {
                figures.iter().for_each(|figure| println!("  {figure}"));
                scoreboard::record(name, &figures)?;
            }
            Err(error) => {
                println!("  failed: {error:#}");
                failed.push(name);
            }
        }
    }
    ensure!(failed.is_empty(), "these failed, and keep their earlier figures: {}", failed.join(", "));
    Ok(())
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
