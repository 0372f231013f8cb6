//! What goes wrong, when, and for how long.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::site::{FIRST_RELAY, Site, set_clock};
use crate::harness::MIB;

/// Faults last longer than the gaps between them, so several are usually at work.
const GAP_MILLISECONDS: std::ops::Range<u64> = 200..4_000;
const LENGTH_MILLISECONDS: std::ops::Range<u64> = 300..12_000;
const JUMP_SECONDS: [i64; 5] = [2, 90, 3_600, 86_400, 30 * 86_400];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Kill,
    /// A relay is killed, and comes back with an empty disk.
    Wipe,
    Freeze,
    /// A link swallows everything, and closes nothing.
    Partition,
    /// A link breaks again and again.
    Cuts,
    FullDisk,
    ClockJump,
    DatabaseCrash,
}

/// Which of a site's things a fault holds. Each has one fault at a time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Victim {
    Process(usize),
    Link(usize),
    Disk(usize),
    Clock(usize),
    Database(usize),
}

#[derive(Default)]
pub(super) struct Faults {
    at_work: BTreeMap<Victim, (Kind, Instant)>,
    counts: BTreeMap<Kind, usize>,
}

impl Faults {
    /// Strikes until `end`, and then heals everything.
    pub(super) fn rage(&mut self, site: &mut Site, random: &mut StdRng, end: Instant, may_kill: bool) {
        let mut next = Instant::now();
        while Instant::now() < end {
            if Instant::now() >= next && self.strike_any(site, random, may_kill) {
                next = Instant::now() + Duration::from_millis(random.random_range(GAP_MILLISECONDS));
            }
            self.heal_until(site, Instant::now());
            thread::sleep(Duration::from_millis(20));
        }
        while !self.at_work.is_empty() {
            self.heal_until(site, end + Duration::from_secs(3_600));
        }
    }

    /// Says whether the victim that it drew was free.
    fn strike_any(&mut self, site: &mut Site, random: &mut StdRng, may_kill: bool) -> bool {
        use Kind::*;
        let kinds = [Freeze, Partition, Cuts, FullDisk, ClockJump, DatabaseCrash, Wipe, Kill, Kill, Kill, Kill];
        let kind = *kinds[..if may_kill { kinds.len() } else { 6 }].choose(random).unwrap();
        // Most can go wrong at the two ends.
        let node = *[0, 0, 1, 1, 2, 3, 4].choose(random).unwrap();
        let victim = match kind {
            Kill | Freeze => Victim::Process(node),
            Wipe => Victim::Process(random.random_range(FIRST_RELAY..site.nodes.len())),
            Partition | Cuts => Victim::Link(random.random_range(..site.links.len())),
            FullDisk => Victim::Disk(random.random_range(..site.disks.len())),
            ClockJump => Victim::Clock(node),
            DatabaseCrash => Victim::Database(random.random_range(..3usize)),
        };
        if self.at_work.contains_key(&victim) {
            return false;
        }
        let length = Duration::from_millis(random.random_range(LENGTH_MILLISECONDS));
        eprintln!("{:.3} {kind:?} of {victim:?} for {length:?}", jiff::Timestamp::now());
        strike(site, kind, victim, random);
        self.at_work.insert(victim, (kind, Instant::now() + length));
        *self.counts.entry(kind).or_default() += 1;
        true
    }

    fn heal_until(&mut self, site: &mut Site, now: Instant) {
        let due: Vec<_> = self.at_work.iter().filter(|(_, (_, end))| *end <= now).map(|(&it, _)| it).collect();
        for victim in due {
            let (kind, _) = self.at_work[&victim];
            // A node need not start on a full disk. A service manager would try again.
            let may_fail = matches!(victim, Victim::Process(node) if self.at_work.contains_key(&Victim::Disk(node)));
            if heal(site, kind, victim) {
                self.at_work.remove(&victim);
            } else {
                assert!(may_fail, "{victim:?} does not start");
            }
        }
    }
}

fn strike(site: &mut Site, kind: Kind, victim: Victim, random: &mut StdRng) {
    match (kind, victim) {
        (Kind::Freeze, Victim::Process(node)) => site.nodes[node].freeze(),
        (Kind::Wipe, Victim::Process(node)) => {
            site.nodes[node].kill();
            site.disks[node].wipe();
        }
        (_, Victim::Process(node)) => site.nodes[node].kill(),
        (Kind::Partition, Victim::Link(link)) => site.links[link].part(),
        (_, Victim::Link(link)) => site.links[link].cut_every(random.random_range(1..2 * MIB)),
        (_, Victim::Disk(disk)) => site.disks[disk].fill_but_for(*[0, 0, 40_000, 2 * MIB].choose(random).unwrap()),
        (_, Victim::Clock(node)) => {
            set_clock(&site.nodes[node], JUMP_SECONDS.choose(random).unwrap() * [1, -1].choose(random).unwrap());
        }
        (_, Victim::Database(0)) => site.erp.stop(),
        (_, Victim::Database(1)) => site.shop.stop(),
        (_, Victim::Database(_)) => site.warehouse.stop(),
    }
}

fn heal(site: &mut Site, kind: Kind, victim: Victim) -> bool {
    match (kind, victim) {
        (Kind::Freeze, Victim::Process(node)) => site.nodes[node].thaw(),
        (_, Victim::Process(node)) => return site.nodes[node].try_start(),
        (Kind::Partition, Victim::Link(link)) => site.links[link].go_silent(),
        (_, Victim::Link(link)) => site.links[link].cut_every(0),
        (_, Victim::Disk(disk)) => site.disks[disk].free(),
        (_, Victim::Clock(node)) => set_clock(&site.nodes[node], 0),
        (_, Victim::Database(0)) => site.erp.restart(),
        (_, Victim::Database(1)) => site.shop.restart(),
        (_, Victim::Database(_)) => site.warehouse.restart(),
    }
    true
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} faults {:?}", self.counts.values().sum::<usize>(), self.counts)
    }
}
