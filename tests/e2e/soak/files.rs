//! A producer drops files at the plant, and a consumer takes each away from hq's inbox as soon as it shows.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use rand::RngExt;
use rand::rngs::StdRng;

use super::Workload;
use super::site::Site;
use crate::harness::{MIB, names, noise, put};

/// Beyond this the producer waits, so that the inbox's disk is full only when a fault fills it.
const MOST_UNDER_WAY: usize = 100 * MIB;

pub(super) struct Files {
    outbox: PathBuf,
    inbox: PathBuf,
    /// The sizes of those that are made and not yet taken, by name.
    under_way: BTreeMap<String, usize>,
    made: usize,
}

impl Files {
    pub(super) fn new(site: &Site) -> Self {
        site.plant().file_job("watch = true", "after_send = \"delete\"");
        // A second copy gets a name of its own, and so cannot hide.
        let inbox = site.hq().file_inbox("files", "existing = \"rename\"");
        Self { outbox: site.plant().path("out"), inbox, under_way: BTreeMap::new(), made: 0 }
    }

    fn consume(&mut self) {
        for name in names(&self.inbox).into_iter().filter(|name| name.ends_with(".bin")) {
            let size = self.under_way.remove(&name).unwrap_or_else(|| panic!("{name} has arrived twice"));
            assert!(fs::read(self.inbox.join(&name)).unwrap() == noise(&name, size), "{name} has arrived changed");
            fs::remove_file(self.inbox.join(&name)).unwrap();
        }
    }
}

impl Workload for Files {
    fn step(&mut self, random: &mut StdRng) {
        self.consume();
        if random.random_ratio(1, 3) && self.under_way.values().sum::<usize>() < MOST_UNDER_WAY {
            let largest = if random.random_ratio(1, 100) { 8 * MIB } else { 10_000 };
            let (name, size) = (format!("{}.bin", self.made), random.random_range(..largest));
            put(&self.outbox.join(&name), &noise(&name, size));
            self.under_way.insert(name, size);
            self.made += 1;
        }
    }

    fn difference(&mut self) -> Option<String> {
        self.consume();
        let mut leftovers = [&self.outbox, &self.inbox].into_iter().flat_map(|folder| names(folder));
        let lacking = self.under_way.keys().next().map(|name| format!("{name} has not arrived"));
        lacking.or_else(|| leftovers.next().map(|name| format!("{name} is left over")))
    }

    fn made(&self) -> (usize, &'static str) {
        (self.made, "files")
    }
}
