//! Five nodes on two paths carry files, changes and an archive at once, under random faults. `tests/soak` runs it long.
//!
//! Each round piles up faults, heals them, and waits until both sides match by a comparison that uses nothing of
//! Ferry's. In the later half of the rounds no node is killed, since a restart would hide a leak.

mod archive;
mod changes;
mod faults;
mod files;
mod levels;
mod site;

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::rngs::StdRng;

use self::archive::Archive;
use self::changes::Changes;
use self::faults::Faults;
use self::files::Files;
use self::levels::Levels;
use self::site::Site;
use crate::harness::seeded;

const SHORT: Duration = Duration::from_secs(20);
const LONGEST_ROUND: Duration = Duration::from_secs(180);
const CATCH_UP: Duration = Duration::from_secs(300);
const STEP: Duration = Duration::from_millis(25);

/// An application that uses Ferry, and knows by itself what must have arrived.
trait Workload: Send {
    /// Does a little work, or none if its database is down. Panics if it sees what must never be seen.
    fn step(&mut self, random: &mut StdRng);

    /// How the two sides differ, if they do.
    fn difference(&mut self) -> Option<String>;

    /// How many things it has made, and their name.
    fn made(&self) -> (usize, &'static str);
}

#[test]
fn nothing_is_lost_doubled_or_leaked_under_random_faults() {
    let Some(mut site) = Site::new() else { return };
    let length = std::env::var("FERRY_SOAK").map_or(SHORT, |length| humantime::parse_duration(&length).unwrap());
    let rounds = (length.as_secs().div_ceil(LONGEST_ROUND.as_secs()) as u32).max(2);
    let mut workloads: [Box<dyn Workload>; 3] =
        [Box::new(Files::new(&site)), Box::new(Changes::new(&site)), Box::new(Archive::new(&site))];
    let (mut random, mut faults, mut levels) = (seeded(), Faults::default(), Vec::new());
    site.start();

    for round in 1..=rounds {
        let (end, may_kill) = (Instant::now() + length / rounds, round <= rounds / 2);
        thread::scope(|scope| {
            for workload in &mut workloads {
                let mut random = StdRng::from_rng(&mut random);
                scope.spawn(move || {
                    while Instant::now() < end {
                        workload.step(&mut random);
                        thread::sleep(STEP);
                    }
                });
            }
            faults.rage(&mut site, &mut random, end, may_kill);
        });
        let took = catch_up(&site, &mut workloads);
        let made = workloads.each_ref().map(|workload| workload.made());
        let work = made.map(|(count, what)| format!("{count} {what}")).join(", ");
        println!("round {round} of {rounds}: {work} match, {took:.0?} after the last of {faults}");
        assert!(made.iter().all(|&(count, _)| count > 0), "a workload has made nothing");

        let level = Levels::measure(&site, made.iter().map(|(count, _)| count).sum());
        println!("{level}");
        levels.extend((!may_kill).then_some(level));
    }
    match &levels[..] {
        [first, last] => last.assert_level_with(last, first),
        [first, .., before, last] => last.assert_level_with(before, first),
        _ => println!("too short to tell whether the levels hold"),
    }
}

fn catch_up(site: &Site, workloads: &mut [Box<dyn Workload>]) -> Duration {
    let healed = Instant::now();
    while let Some(difference) = workloads.iter_mut().find_map(|workload| workload.difference()) {
        assert!(healed.elapsed() < CATCH_UP, "{difference}\n{}", site.statuses());
        thread::sleep(Duration::from_secs(1));
    }
    healed.elapsed()
}

/// Compares lines in any order. One that is there twice differs from one that is there once.
fn compare(what: &str, mut expected: Vec<String>, mut found: Vec<String>) -> Option<String> {
    expected.sort();
    found.sort();
    (expected != found).then(|| {
        let counts = format!("{} expected, {} found", expected.len(), found.len());
        let [expected, found] = [expected, found].map(BTreeSet::from_iter);
        let [lacking, extra] = [(&expected, &found), (&found, &expected)]
            .map(|(one, other)| one.difference(other).take(3).map(|line| format!("{line:.80}")).collect::<Vec<_>>());
        format!("{what} differ: {counts}; lacking {lacking:?}, extra {extra:?}")
    })
}
