//! Real nodes on loopback, and the means to disturb and watch them.

mod command;
mod database;
mod disk;
mod monitor;
mod node;
mod proxy;
mod routes;
pub(crate) mod segments;
mod small_disk;

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::rngs::StdRng;

pub(crate) use command::{Running, ferry, tool};
pub(crate) use database::{Database, postgres, table_job};
pub(crate) use disk::{assert_same_file, copy_folder, files_below, names, noise, put, tree};
pub(crate) use monitor::Api;
pub(crate) use node::{Node, start};
pub(crate) use proxy::Proxy;
pub(crate) use routes::{Routes, trio};
pub(crate) use small_disk::SmallDisk;

pub(crate) const MIB: usize = 1 << 20;
/// Far more than anything takes, so that a busy machine fails no test.
const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub(crate) fn wait_for(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "waited {PATIENCE:?} for {what}");
        std::thread::sleep(Duration::from_millis(15));
    }
}

#[track_caller]
pub(crate) fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "expected {phrase:?} in:\n{text}");
    }
}

pub(crate) fn seeded() -> StdRng {
    let seed = std::env::var("FERRY_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("FERRY_SEED={seed}");
    StdRng::seed_from_u64(seed)
}

/// Whether the test may go on. If not, it has been reported as skipped.
pub(crate) fn has_root() -> bool {
    let is_root = rustix::process::geteuid().is_root();
    if !is_root {
        skip("it needs root");
    }
    is_root
}

pub(crate) fn skip(why: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI may not skip this test: {why}");
    // Unlike `eprintln!`, this is not captured.
    let line = format!("skipped: {}: {why}\n", std::thread::current().name().unwrap_or_default());
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// A loopback address of this process's own, below the ephemeral ports, so that it stays free while its node is down.
fn new_address() -> SocketAddr {
    static PORT: AtomicU16 = AtomicU16::new(20_000);
    let [_, high, middle, low] = std::process::id().to_be_bytes();
    (Ipv4Addr::new(127, high + 1, middle, low), PORT.fetch_add(1, Ordering::Relaxed)).into()
}
