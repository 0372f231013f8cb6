//! One stream's segments, and where each of its packets lies in them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use rangemap::RangeMap;

use super::names_in;
use super::segment::{Head, Record, Segment};
use crate::error::{At, Result};

/// About what one receipt frees.
const MAX_SPARES: usize = 6;
/// A slower writer gains nothing from spares.
const SPARE_TIME: Duration = Duration::from_secs(1);

/// Records of one size that follow each other. Equal runs merge, so the index grows with segments, not packets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Run {
    segment: u64,
    stride: u64,
    /// Where packet 0 would lie, wrapping.
    base: u64,
}

#[derive(Default)]
struct Index {
    runs: RangeMap<u64, Run>,
    /// How many wanted packets each segment holds.
    live: BTreeMap<u64, u64>,
    /// The segment being written, which stays even if it holds none.
    open: Option<u64>,
    next: u64,
    /// Until then, a few segments that hold nothing wanted stay to be written over.
    spares_until: Option<Instant>,
}

/// A segment that is no longer written, of packets that were stored in order.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sheaf {
    /// The packet after its last.
    pub(crate) end: u64,
    pub(crate) bytes: u64,
    /// When it was last [touched](Shelf::touch).
    pub(crate) left: SystemTime,
}

pub(super) struct Shelf {
    folder: PathBuf,
    index: Mutex<Index>,
}

impl Shelf {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, index: Mutex::default() }
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Takes over the segments that are on disk, as yet with no packets. Returns their numbers, oldest first.
    pub(super) fn adopt(&self) -> Result<Vec<u64>> {
        let numbers: Vec<_> = names_in(&self.folder)?.iter().filter_map(|name| Segment::number_of(name)).collect();
        let mut index = self.index.lock();
        index.live = numbers.iter().map(|&number| (number, 0)).collect();
        index.next = numbers.last().map_or(0, |last| last.saturating_add(1));
        Ok(numbers)
    }

    /// Starts a new segment, in place of the open one.
    pub(super) fn begin(&self) -> Result<Segment> {
        let (number, spare) = {
            let index = &mut *self.index.lock();
            let (number, spare) = (index.next, index.spent().take(index.spares()).next());
            spare.inspect(|spare| _ = index.live.remove(spare));
            index.live.insert(number, 0);
            (index.open, index.next) = (Some(number), number.saturating_add(1));
            (number, spare)
        };
        let Some(spare) = spare else { return Segment::create(&self.folder, number).inspect_err(|_| self.finish()) };
        Segment::reuse(&self.folder, spare, number).inspect_err(|_| {
            self.index.lock().live.insert(spare, 0);
            self.finish();
        })
    }

    /// As [`finish`](Self::finish), when the next segment is about to begin.
    pub(super) fn turn_over(&self) {
        let mut index = self.index.lock();
        (index.open, index.spares_until) = (None, Some(Instant::now() + SPARE_TIME));
    }

    /// Nothing more goes into the open segment.
    pub(super) fn finish(&self) {
        let mut index = self.index.lock();
        (index.open, index.spares_until) = (None, None);
    }

    /// Makes packets readable, in place of any earlier copies.
    pub(super) fn insert(&self, segment: u64, records: impl IntoIterator<Item = Record>) {
        let mut index = self.index.lock();
        for Record { head, offset } in records.into_iter().filter(|record| record.head.sequence < u64::MAX) {
            let (packet, stride) = (head.sequence..head.sequence + 1, head.stride());
            index.remove(packet.clone());
            index
                .runs
                .insert(packet, Run { segment, stride, base: offset.wrapping_sub(head.sequence.wrapping_mul(stride)) });
            *index.live.entry(segment).or_default() += 1;
        }
    }

    pub(super) fn packets(&self) -> Vec<Range<u64>> {
        self.index.lock().runs.iter().map(|(packets, _)| packets.clone()).collect()
    }

    /// The first packet that it holds.
    pub(super) fn first(&self) -> Option<u64> {
        self.index.lock().runs.first_range_value().map(|(packets, _)| packets.start)
    }

    /// What the packets below `sequence` take on disk, and the segments that hold no others, oldest first.
    pub(super) fn sheaves(&self, sequence: u64) -> (u64, Vec<Sheaf>) {
        let (mut segments, mut total) = (BTreeMap::<u64, (u64, u64)>::new(), 0);
        let index = self.index.lock();
        for (packets, run) in index.runs.iter() {
            let (end, bytes) = segments.entry(run.segment).or_default();
            let below = (packets.end.min(sequence).saturating_sub(packets.start)) * run.stride;
            (*end, *bytes, total) = (packets.end, *bytes + below, total + below);
        }
        segments.retain(|&number, &mut (end, _)| end <= sequence && Some(number) != index.open);
        drop(index);
        let sheaf = |(number, (end, bytes))| {
            let left = Segment::path(&self.folder, number).metadata().and_then(|file| file.modified());
            Sheaf { end, bytes, left: left.unwrap_or(SystemTime::UNIX_EPOCH) }
        };
        (total, segments.into_iter().map(sheaf).collect())
    }

    /// Sets the time of the segments that hold `packets` to now.
    pub(super) fn touch(&self, packets: Range<u64>) -> Result<()> {
        let numbers: BTreeSet<_> = self.index.lock().within(&packets).map(|(_, run)| run.segment).collect();
        numbers.into_iter().map(|number| Segment::path(&self.folder, number)).try_for_each(|path| {
            fs::File::options().write(true).open(&path).and_then(|file| file.set_modified(SystemTime::now())).at(&path)
        })
    }

    pub(super) fn holds(&self, sequence: u64) -> bool {
        self.index.lock().runs.contains_key(&sequence)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.index.lock().live.is_empty()
    }

    /// Hands each of `packets` to `each`, in order, with `None` for one that is absent or damaged.
    pub(super) fn read(&self, packets: Range<u64>, buffer: &mut Vec<u8>, mut each: impl FnMut(u64, Option<&[u8]>)) {
        let mut next = packets.start;
        let runs: Vec<_> = self.index.lock().within(&packets).collect();
        for (found, Run { segment, stride, base }) in runs {
            let length = ((found.end - found.start) * stride) as usize;
            buffer.resize(buffer.len().max(length), 0);
            let offset = base.wrapping_add(found.start.wrapping_mul(stride));
            let Ok(segment) = Segment::open(&self.folder, segment) else { continue };
            if segment.read(offset, &mut buffer[..length]).is_err() {
                continue;
            }
            (next..found.start).for_each(|absent| each(absent, None));
            next = found.end;
            for (sequence, record) in found.zip(buffer.chunks_exact(stride as usize)) {
                let record = Head::decode(segment.seed, record).filter(|(head, _)| head.sequence == sequence);
                each(sequence, record.map(|(_, content)| content));
            }
        }
        (next..packets.end).for_each(|absent| each(absent, None));
    }

    pub(super) fn release(&self, packets: Range<u64>) {
        self.index.lock().remove(packets);
    }

    /// Whether releasing every packet below `sequence` would empty the oldest segment. For packets stored in order.
    pub(super) fn would_free(&self, sequence: u64) -> bool {
        let index = self.index.lock();
        let oldest = index.runs.first_range_value().map(|(_, run)| run.segment).filter(|&it| Some(it) != index.open);
        oldest.is_some() && index.runs.get(&sequence).map(|run| run.segment) != oldest
    }

    /// Deletes the segments that hold nothing wanted, except spares.
    pub(super) fn sweep(&self) -> Result<()> {
        let mut index = self.index.lock();
        let dead: Vec<_> = index.spent().skip(index.spares()).collect();
        dead.iter().for_each(|number| _ = index.live.remove(number));
        drop(index);
        let paths = dead.iter().map(|&number| Segment::path(&self.folder, number));
        paths.filter(|path| path.exists()).try_for_each(|path| fs::remove_file(&path).at(&path))
    }
}

impl Index {
    fn spent(&self) -> impl Iterator<Item = u64> {
        self.live.iter().filter(|&(&number, &packets)| packets == 0 && Some(number) != self.open).map(|(&it, _)| it)
    }

    fn spares(&self) -> usize {
        if self.spares_until.is_some_and(|until| Instant::now() < until) { MAX_SPARES } else { 0 }
    }

    fn within<'a>(&'a self, packets: &'a Range<u64>) -> impl Iterator<Item = (Range<u64>, Run)> + 'a {
        let runs = (!packets.is_empty()).then(|| self.runs.overlapping(packets)).into_iter().flatten();
        runs.map(|(found, &run)| (found.start.max(packets.start)..found.end.min(packets.end), run))
    }

    fn remove(&mut self, packets: Range<u64>) {
        for (found, run) in self.within(&packets).collect::<Vec<_>>() {
            self.live.entry(run.segment).and_modify(|live| *live -= found.end - found.start);
            self.runs.remove(found);
        }
    }
}
