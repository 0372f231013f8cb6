//! Packets that their origin can send again: those that this node relays, and those that wait for its inboxes.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;

use super::segment::{Head, Kind, Record, Segment};
use super::shelf::Shelf;
use super::sync_folder;
use crate::error::{At, Result};

/// The most that all of a node's depots keep in memory. Further packets go straight to disk.
const MEMORY_LIMIT: usize = 20 << 20;
/// A packet that has not moved on by then goes to disk. So does a segment close, once nothing comes for this long.
const LINGER: Duration = Duration::from_millis(300);

/// The bytes that a node's depots hold in memory.
#[derive(Debug, Default)]
pub(crate) struct Memory(AtomicUsize);

/// A packet in memory, counted for as long as it lives.
struct Fresh {
    content: Bytes,
    since: Instant,
    weight: usize,
    memory: Arc<Memory>,
}

impl Drop for Fresh {
    fn drop(&mut self) {
        self.memory.0.fetch_sub(self.weight, Relaxed);
    }
}

pub(crate) struct Depot {
    shelf: Shelf,
    memory: Arc<Memory>,
    fresh: Mutex<BTreeMap<u64, Fresh>>,
    /// The open segment, and when it was last written.
    tail: Mutex<Option<(Segment, Instant)>>,
    /// The last segment whose name was synced.
    named: AtomicU64,
}

impl Depot {
    /// Touches no disk until a packet has to go there.
    pub(crate) fn new(folder: PathBuf, memory: Arc<Memory>) -> Self {
        Self {
            shelf: Shelf::new(folder),
            memory,
            fresh: Mutex::default(),
            tail: Mutex::default(),
            named: u64::MAX.into(),
        }
    }

    pub(crate) fn open(folder: PathBuf, memory: Arc<Memory>) -> Result<Self> {
        let depot = Self::new(folder, memory);
        for number in depot.shelf.adopt()? {
            depot.shelf.insert(number, Segment::open(depot.shelf.folder(), number)?.records()?);
        }
        Ok(depot)
    }

    /// The packets that are on disk.
    pub(crate) fn stored(&self) -> Vec<Range<u64>> {
        self.shelf.packets()
    }

    pub(crate) fn holds(&self, sequence: u64) -> bool {
        self.fresh.lock().contains_key(&sequence) || self.shelf.holds(sequence)
    }

    /// It counts as `weight` bytes, however short it is.
    pub(crate) fn put(&self, now: Instant, sequence: u64, content: Bytes, weight: usize) -> Result<()> {
        let has_room = self.memory.0.fetch_add(weight, Relaxed) + weight <= MEMORY_LIMIT;
        let packet = Fresh { content, since: now, weight, memory: Arc::clone(&self.memory) };
        if has_room {
            self.fresh.lock().insert(sequence, packet);
            return Ok(());
        }
        self.fresh.lock().remove(&sequence);
        self.store(now, &[(sequence, packet.content.clone())], false)
    }

    /// They survive a crash once this returns.
    pub(crate) fn put_durably(&self, now: Instant, packets: &[(u64, Bytes)]) -> Result<()> {
        self.store(now, packets, true)
    }

    /// Hands each of `packets` to `each`, in order, with `None` for one that is lost or damaged.
    pub(crate) fn read(&self, packets: Range<u64>, buffer: &mut Vec<u8>, mut each: impl FnMut(u64, Option<&[u8]>)) {
        let fresh = self.in_memory(packets.clone(), |_| true);
        let mut next = packets.start;
        for (sequence, content) in fresh {
            self.shelf.read(next..sequence, buffer, &mut each);
            each(sequence, Some(&content));
            next = sequence + 1;
        }
        self.shelf.read(next..packets.end, buffer, each);
    }

    /// Spares these packets the trip to disk, and returns how many that was. Any that are there already stay readable.
    pub(crate) fn forget(&self, packets: Range<u64>) -> usize {
        self.fresh.lock().extract_if(packets, |_, _| true).count()
    }

    pub(crate) fn release(&self, packets: Range<u64>) {
        self.forget(packets.clone());
        self.shelf.release(packets);
    }

    /// Writes out what has lingered in memory, and deletes what is no longer wanted.
    pub(crate) fn tidy(&self, now: Instant) -> Result<()> {
        {
            let mut tail = self.tail.lock();
            if tail.take_if(|(_, written)| *written + LINGER <= now).is_some() {
                self.shelf.finish();
            }
        }
        self.shelf.sweep()?;
        self.spill(now, |packet| packet.since + LINGER <= now)
    }

    /// Writes out everything, before the node stops.
    pub(crate) fn flush(&self) -> Result<()> {
        self.spill(Instant::now(), |_| true)
    }

    /// Removes the folder if the depot holds nothing, and says whether it did.
    pub(super) fn vacate(&self) -> bool {
        let is_vacant = self.fresh.lock().is_empty() && self.shelf.is_empty();
        is_vacant && (fs::remove_dir(self.shelf.folder()).is_ok() || !self.shelf.folder().exists())
    }

    fn in_memory(&self, packets: Range<u64>, matches: impl Fn(&Fresh) -> bool) -> Vec<(u64, Bytes)> {
        let fresh = self.fresh.lock();
        let found = fresh.range(packets).filter(|(_, packet)| matches(packet));
        found.map(|(&sequence, packet)| (sequence, packet.content.clone())).collect()
    }

    fn spill(&self, now: Instant, is_due: impl Fn(&Fresh) -> bool) -> Result<()> {
        for packets in self.in_memory(0..u64::MAX, is_due).chunks(32) {
            self.store(now, packets, false)?;
            let mut fresh = self.fresh.lock();
            for &(sequence, _) in packets {
                if fresh.remove(&sequence).is_none() {
                    // It moved on while it was being written.
                    self.shelf.release(sequence..sequence + 1);
                }
            }
        }
        Ok(())
    }

    fn store(&self, now: Instant, packets: &[(u64, Bytes)], is_durable: bool) -> Result<()> {
        let mut tail = self.tail.lock();
        let mut segment = match tail.take().filter(|(segment, _)| !segment.is_full()) {
            Some((segment, _)) => segment,
            None => {
                fs::create_dir_all(self.shelf.folder()).at(self.shelf.folder()).and_then(|()| self.shelf.begin())?
            }
        };
        let mut bytes = Vec::with_capacity(packets.iter().map(|(_, content)| Head::BYTES + content.len()).sum());
        let mut records = Vec::new();
        for (sequence, content) in packets {
            let head = Head::of(Kind::Packet, *sequence, content);
            records.push(Record { head, offset: segment.length() + bytes.len() as u64 });
            head.encode(segment.seed, content, &mut bytes);
        }
        let sync = |segment: &Segment| {
            segment.sync()?;
            let is_new = self.named.swap(segment.number, Relaxed) != segment.number;
            self.shelf.folder().ancestors().take(if is_new { 2 } else { 0 }).try_for_each(sync_folder)
        };
        let written = segment.append(&bytes).and_then(|()| if is_durable { sync(&segment) } else { Ok(()) });
        written.inspect_err(|_| self.shelf.finish())?;
        self.shelf.insert(segment.number, records);
        *tail = Some((segment, now));
        Ok(())
    }
}
