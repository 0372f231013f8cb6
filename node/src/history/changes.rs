//! A stream of changes has a load every few milliseconds. The record of deliveries has their sum for each table.

use std::collections::{BTreeMap, BTreeSet};

use ferry_pipeline::{Batch, Item, Tally};

use super::Finished;

/// The loads of changes that one run has carried, and that are not written down yet.
#[derive(Default)]
pub(crate) struct Changes {
    /// These count only if their unit ends.
    open: Sums,
    whole: Sums,
    /// A tally counts each of these tables once.
    seen: BTreeSet<String>,
}

#[derive(Default)]
pub(crate) struct Sums {
    /// The run and the number of the last message.
    last: Option<(u64, u64)>,
    tables: BTreeMap<String, Item>,
}

impl Changes {
    /// Takes note of any batch. Returns what it adds to the run's tally, and the items to write down one by one.
    pub(crate) fn sift(&mut self, run: u64, message: u64, batch: &Batch, is_change: bool) -> (Tally, Vec<Item>) {
        if batch.begins_unit() {
            self.open = Sums::default();
        }
        let (mut tally, mut items) = (batch.tally(), batch.finished());
        if !is_change && tally.tables > 0 {
            self.seen.extend(items.iter().map(|item| item.name.clone()));
        }
        for item in items.extract_if(.., |_| is_change) {
            if !self.seen.insert(item.name.clone()) {
                tally.tables = 0;
            }
            self.open.last = Some((run, message));
            self.open.add(item);
        }
        if !batch.awaits_more() {
            self.whole.absorb(std::mem::take(&mut self.open));
        }
        (tally, items)
    }

    pub(crate) fn tables_seen(&self) -> u64 {
        self.seen.len() as u64
    }

    /// Those of the units that have ended.
    pub(crate) fn take(&mut self) -> Sums {
        std::mem::take(&mut self.whole)
    }
}

impl Sums {
    pub(crate) fn absorb(&mut self, later: Self) {
        self.last = later.last.or(self.last);
        later.tables.into_values().for_each(|item| self.add(item));
    }

    pub(crate) fn into_finished(self) -> Option<Finished> {
        let (run, message) = self.last?;
        Some(Finished { run, message, items: self.into_items() })
    }

    pub(super) fn into_items(self) -> Vec<Item> {
        self.tables.into_values().collect()
    }

    pub(super) fn add(&mut self, item: Item) {
        let Some(sum) = self.tables.get_mut(&item.name) else {
            self.tables.insert(item.name.clone(), item);
            return;
        };
        sum.rows = sum.rows.zip(item.rows).map(|(sum, rows)| sum.saturating_add(rows));
        sum.bytes = sum.bytes.saturating_add(item.bytes);
        sum.hash = add_hashes(&sum.hash, &item.hash);
    }
}

/// Modulo 2²⁵⁶, so that the two ends agree however each of them has grouped the loads.
fn add_hashes(one: &str, other: &str) -> String {
    let [(high, low), (more_high, more_low)] = [one, other].map(|hash| {
        let half = |digits: Option<&str>| digits.and_then(|it| u128::from_str_radix(it, 16).ok()).unwrap_or_default();
        (half(hash.get(..32)), half(hash.get(32..)))
    });
    let (low, carry) = low.overflowing_add(more_low);
    format!("{:032x}{low:032x}", high.wrapping_add(more_high).wrapping_add(carry.into()))
}
