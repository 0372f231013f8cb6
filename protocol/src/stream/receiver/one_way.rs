//! The destination's end of a stream that can send no receipts.
//!
//! It cannot ask for what is missing, so it names that for an operator. Nor can it pace the origin, so it holds back the
//! neighbour instead, unless its reader waits at a gap: the packets that fill it must be able to get in.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::Receiver;
use crate::NodeId;
use crate::wire::{Lane, Reason};

/// Files arrive in any order, so a packet is only late at first.
const LATE: Duration = Duration::from_secs(5);
/// How far beyond its reader a full stream still takes packets: more than a link's credit, or a batch of files.
const LEEWAY: u64 = 4096;

/// What a stream lacks of the packets that are known to have been sent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gap {
    /// From the first that is missing to the last.
    pub span: Range<u64>,
    pub missing: u64,
}

impl Receiver {
    pub fn is_one_way(&self) -> bool {
        self.is_one_way
    }

    /// Once it has lasted.
    pub fn gap(&self, now: Instant) -> Option<Gap> {
        let (start, _) = self.gap.filter(|&(_, since)| now >= since + LATE)?;
        let expected = self.expected();
        let holes = self.held.missing(&expected);
        let (end, missing) = holes.fold((start, 0), |(_, missing), hole| (hole.end, missing + (hole.end - hole.start)));
        (missing > 0).then_some(Gap { span: start..end, missing })
    }

    /// Whether more of it will be staged without an operator's help.
    pub fn is_under_way(&self, now: Instant) -> bool {
        let is_refused = self.refusal.as_ref().is_some_and(|refusal| refusal.reason != Reason::UNAVAILABLE);
        let is_stuck = is_refused || (!self.has_more_to_read() && self.gap(now).is_some());
        !is_stuck && !self.is_closing() && (self.progress.is_none() || !self.expected().is_empty())
    }

    /// Whether it lacks or has dropped packets, which only this node knows and so must not forget.
    pub fn awaits_packets(&self) -> bool {
        let has_dropped = self.refusal.as_ref().is_some_and(|it| it.reason.discards() && it.reason != Reason::CLOSED);
        self.first_missing().is_some() || (self.is_one_way && has_dropped)
    }

    /// Whether its origin has sent more than was staged before it was closed here.
    pub fn is_unheard(&self) -> bool {
        self.is_refused_as(Reason::CLOSED) && self.progress.is_some() && !self.expected().is_empty()
    }

    /// Whether its origin has said that it adds no more.
    pub fn is_ended(&self) -> bool {
        self.end.is_some()
    }

    /// The packets that are known to have been sent, and are not staged.
    pub fn expected(&self) -> Range<u64> {
        self.needed()..self.end.unwrap_or(self.sent)
    }

    /// Has the inbox close the stream with whatever it lacks.
    pub fn abandon(&mut self) {
        self.closing = true;
    }

    pub(crate) fn watch_gap(&mut self, now: Instant) {
        let known = self.gap;
        self.gap = self.first_missing().map(|first| known.filter(|&(start, _)| start == first).unwrap_or((first, now)));
    }

    pub(crate) fn handle_bearer(&mut self, neighbour: NodeId) {
        self.bearers.extend(self.is_one_way.then_some(neighbour));
    }

    /// Whether its share is full, and will empty as its reader goes on.
    pub(crate) fn is_congested(&self) -> bool {
        self.is_full() && self.has_more_to_read()
    }

    /// Whether `neighbour` is to get no more credit in `lane`.
    pub(crate) fn holds_back(&self, neighbour: NodeId, lane: Lane) -> bool {
        self.is_one_way && self.lane == lane && self.bearers.contains(&neighbour) && self.is_congested()
    }

    /// Whether to take a packet beyond the stream's share. While it is congested, only those under way can still come.
    pub(super) fn overflows_with(&self, sequence: u64) -> bool {
        self.is_one_way && (self.has_more_to_read() || sequence < self.next_to_read().saturating_add(LEEWAY))
    }

    pub(super) fn has_reached_end(&self) -> bool {
        self.progress.is_some() && self.end.is_some_and(|end| self.needed() >= end)
    }

    fn first_missing(&self) -> Option<u64> {
        if !self.is_one_way || self.progress.is_none() || self.discards() || self.is_closing() {
            return None;
        }
        self.held.missing(&self.expected()).next().map(|hole| hole.start)
    }

    fn is_refused_as(&self, reason: Reason) -> bool {
        self.refusal.as_ref().is_some_and(|refusal| refusal.reason == reason)
    }

    /// Not while it waits behind an earlier stream's gap, since what fills that must be able to get in too.
    fn has_more_to_read(&self) -> bool {
        self.held.contains(self.next_to_read()) && !(self.is_one_way && self.is_refused_as(Reason::GAP))
    }

    fn next_to_read(&self) -> u64 {
        self.read.packets.max(self.progress.map_or(0, |progress| progress.staged.packets))
    }
}
