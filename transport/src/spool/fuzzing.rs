//! Recovery from whatever a disk may hold, for the fuzzer.

use std::path::Path;

use ferry_protocol::wire::Lane;

use super::segment::{Head, Kind, Segment};
use super::{Depot, Journal};

/// Writes `records` as a segment with sound checksums, and opens that as a journal and as a depot.
///
/// Each is a kind, a sequence number and a length, of one byte each, and then its content. What is left is a torn tail.
/// Returns `None` unless a packet is found again.
pub fn recover(scratch: &Path, mut records: &[u8]) -> Option<()> {
    let (folder, mut bytes) = (scratch.join("stream"), Vec::new());
    Journal::create(folder.clone(), "hq", Lane::BULK, Vec::new(), Vec::new()).ok()?;
    let mut segment = Segment::create(&folder, 0).ok()?;
    while let [kind, sequence, length, rest @ ..] = records
        && let Some((content, rest)) = rest.split_at_checked(usize::from(*length))
    {
        let kind = if kind % 2 == 0 { Kind::Packet } else { Kind::Commit };
        // So that the highest numbers are tried too.
        let sequence = i64::from(sequence.cast_signed()).cast_unsigned();
        Head::of(kind, sequence, content).encode(segment.seed, content, &mut bytes);
        records = rest;
    }
    bytes.extend(records);
    segment.append(&bytes).ok()?;

    let depot = Depot::open(folder.clone(), Default::default()).ok()?;
    let mut has_packet = false;
    for packets in depot.stored() {
        depot.read(packets, &mut Vec::new(), |_, body| has_packet |= body.is_some());
    }
    let (journal, backlog) = Journal::open(folder).ok()??;
    journal.read(0..backlog.end(), &mut Vec::new(), |_, body| assert!(body.is_some() || journal.damage().is_some()));
    (has_packet && journal.damage().is_none()).then_some(())
}
