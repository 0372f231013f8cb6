//! The origin's end of a stream.

mod one_way;

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::Sequences;
use crate::wire::{Channel, Lane, Mark, Note, Probe, Progress, Reason, Receipt, Refusal, Tip};

/// How long to wait for progress before a probe. It doubles while none comes.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);
/// The soonest that one probe follows another, so that no receipt or flapping link can start a storm.
const PROBE_SPACING: Duration = Duration::from_millis(100);

/// What lies between a stream's two ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Course {
    /// Connections only.
    Live,
    /// A folder, in which packets may lie for days.
    Delayed,
    /// Nothing comes back.
    OneWay,
}

impl Course {
    fn next_patience(self, patience: Duration) -> Duration {
        match self {
            Self::Live => (patience * 2).min(Duration::from_secs(16)),
            Self::Delayed => (patience * 2).min(Duration::from_secs(128)),
            Self::OneWay => (patience * 4).min(Duration::from_secs(3600)),
        }
    }
}

/// What an origin's spool holds of a stream.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Backlog {
    /// What the destination was last known to have. Packets from `staged.needed()` on are in the spool.
    pub progress: Progress,
    /// The running hash after each packet from `staged.packets` on.
    pub hashes: VecDeque<u64>,
    pub messages: u64,
    /// How many packets have left at least once. A guess will do: receipts correct it either way.
    pub sent: u64,
}

/// Why a stream can never go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// The destination holds something other than what this origin wrote: the origin was restored from a backup.
    Diverged,
    /// The destination wants packets that it had once staged, and that are gone: it was restored from a backup.
    Gap { has: u64, had: u64 },
    /// The destination has closed the stream.
    Closed,
}

/// Decides which packets of a stream leave, and when to ask after them.
///
/// A timer never resends data. It sends a probe, which follows the data, and only gaps that the destination then
/// reports are sent again. So however long an outage lasts, a relay holds one copy.
#[derive(Debug)]
pub struct Sender {
    channel: Channel,
    label: Vec<u8>,
    course: Course,
    backlog: Backlog,
    /// On a one-way path: the packets past the staged mark that the next hop has, and those it is to get again.
    landed: Sequences,
    owed: Sequences,
    /// No receipt vouches for the progress.
    is_presumed: bool,
    /// The first of the presumed packets that the spool still has.
    kept_from: u64,
    credit: u64,
    /// Waiting to leave once more.
    again: Sequences,
    /// Already sent once more. A gap in here may only mean that the repair is still on its way.
    repaired: Sequences,
    round: u64,
    /// The first probe to follow every repair.
    round_after_repairs: Option<u64>,
    /// The first probe since `staged` last moved.
    round_after_progress: Option<u64>,
    probe_at: Option<Instant>,
    probed_at: Option<Instant>,
    patience: Duration,
    /// Whether a receipt has vouched for the backlog since it was read from disk.
    vouched: bool,
    closing: bool,
    is_withheld: bool,
    refusal: Option<Refusal>,
    remark: Vec<u8>,
    fate: Option<Fate>,
}

impl Sender {
    /// `entropy` must be random, so that no receipt from before a restart can pass for an answer.
    pub fn new(now: Instant, channel: Channel, label: Vec<u8>, mut backlog: Backlog, entropy: u64) -> Self {
        backlog.sent = backlog.sent.clamp(backlog.progress.staged.packets, backlog.end());
        Self {
            channel,
            label,
            course: Course::Live,
            backlog,
            landed: Sequences::default(),
            owed: Sequences::default(),
            is_presumed: false,
            kept_from: 0,
            credit: u64::MAX,
            again: Sequences::default(),
            repaired: Sequences::default(),
            round: entropy >> 1,
            round_after_repairs: None,
            round_after_progress: None,
            probe_at: Some(now),
            probed_at: None,
            patience: FIRST_PATIENCE,
            vouched: false,
            closing: false,
            is_withheld: false,
            refusal: None,
            remark: Vec::new(),
            fate: None,
        }
    }

    pub fn channel(&self) -> Channel {
        self.channel
    }

    pub(crate) fn course(&self) -> Course {
        self.course
    }

    pub fn progress(&self) -> Progress {
        self.backlog.progress
    }

    pub fn sent(&self) -> u64 {
        self.backlog.sent
    }

    /// Packets that the spool must keep.
    pub fn held(&self) -> u64 {
        if self.closing { 0 } else { self.backlog.end() - self.backlog.progress.staged.needed() }
    }

    /// Those of the held packets that no other node has taken.
    pub fn unsent(&self) -> u64 {
        if self.closing { 0 } else { self.backlog.end() - self.backlog.sent + self.again.count() }
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        self.refusal.as_ref()
    }

    /// The one that came with the latest [`progress`](Self::progress).
    pub fn remark(&self) -> &[u8] {
        &self.remark
    }

    pub fn fate(&self) -> Option<Fate> {
        self.fate
    }

    pub fn is_closing(&self) -> bool {
        self.closing
    }

    /// More packets are durable in the spool, with these running hashes. The stream now holds `messages` in all.
    pub fn handle_spooled(&mut self, now: Instant, hashes: impl IntoIterator<Item = u64>, messages: u64) {
        self.backlog.hashes.extend(hashes);
        self.backlog.messages = messages;
        if self.fate.is_none() {
            self.probe_at.get_or_insert(now + self.patience);
        }
    }

    /// While withheld, no packet leaves. Probes and receipts go on, so what has already left is still confirmed.
    pub fn withhold(&mut self, is_withheld: bool) {
        self.is_withheld = is_withheld;
    }

    /// Gives up what is still spooled, and tells the destination until it answers with [`Fate::Closed`].
    ///
    /// What has left over a one-way path is still to be delivered, even if answers can come by now.
    pub fn close(&mut self, now: Instant) {
        if self.is_one_way() || self.is_presumed {
            self.backlog.sent = self.backlog.progress.staged.packets;
        }
        self.again.remove(self.backlog.progress.staged.packets..u64::MAX);
        self.is_withheld = false;
        (self.closing, self.fate, self.refusal) = (true, None, None);
        (self.probe_at, self.patience) = (Some(now), FIRST_PATIENCE);
    }

    pub(crate) fn handle_receipt(&mut self, now: Instant, receipt: Receipt) {
        let reason = receipt.refusal.as_ref().map(|refusal| refusal.reason);
        if self.closing {
            if self.is_catching_up() && (self.learn(now, receipt).is_err() || reason.is_some_and(Reason::discards)) {
                self.is_presumed = false;
            }
            self.fate = self.fate.or((reason == Some(Reason::CLOSED)).then_some(Fate::Closed));
        } else if self.fate.is_none() {
            self.fate = self.learn(now, receipt).err().or(match reason {
                Some(Reason::CLOSED) => Some(Fate::Closed),
                Some(Reason::DIVERGED) => Some(Fate::Diverged),
                _ => None,
            });
        }
        if self.fate.is_some() || self.is_settled() {
            (self.probe_at, self.refusal) = (None, None);
        }
    }

    /// The link went down before the next hop acknowledged these packets.
    pub(crate) fn handle_undelivered(&mut self, packets: Range<u64>) {
        let staged = self.backlog.progress.staged;
        let (start, end) = match self.course {
            Course::OneWay => (0, if self.closing { staged.packets } else { u64::MAX }),
            _ => (staged.needed(), u64::MAX),
        };
        self.again.insert(packets.start.max(start)..packets.end.min(end));
    }

    /// The way to the destination has changed, so packets may be stranded and an answer may now be possible.
    pub fn handle_new_path(&mut self, now: Instant) {
        if self.probe_at.is_some() {
            self.patience = FIRST_PATIENCE;
            self.probe_soon(now);
        }
    }

    pub(crate) fn wants_to_send(&self) -> bool {
        let next = self.again.first().unwrap_or(self.backlog.sent);
        let is_over = self.closing && (!(self.is_one_way() || self.is_catching_up()) || self.again.is_empty());
        let is_stopped = is_over || self.is_withheld || self.fate.is_some() || self.refusal.is_some();
        !is_stopped && next < self.credit.min(self.backlog.end())
    }

    pub(crate) fn poll_packets(&mut self, most: u64) -> Option<Range<u64>> {
        if !self.wants_to_send() {
            return None;
        }
        if let Some(repairs) = self.again.pop(most, self.credit) {
            self.repaired.insert(repairs.clone());
            self.round_after_repairs = None;
            return Some(repairs);
        }
        let start = self.backlog.sent;
        self.backlog.sent = self.backlog.end().min(self.credit).min(start.saturating_add(most));
        Some(start..self.backlog.sent)
    }

    pub(crate) fn probe_at(&self) -> Option<Instant> {
        // Whoever reads an express stream over a one-way path goes on past its gaps.
        self.probe_at.filter(|_| !self.is_one_way() || self.channel.lane == Lane::BULK)
    }

    pub(crate) fn poll_probe(&mut self, now: Instant) -> Option<Note> {
        self.probe_at().filter(|&at| at <= now)?;
        (self.probed_at, self.probe_at) = (Some(now), Some(now + self.patience));
        self.patience = self.course.next_patience(self.patience);
        self.round += 1;
        self.round_after_progress.get_or_insert(self.round);
        self.round_after_repairs.get_or_insert(self.round);
        let probe = Probe { round: self.round, label: self.label.clone() };
        Some(if self.closing && !self.is_catching_up() { Note::Close(probe) } else { Note::Probe(probe) })
    }

    fn learn(&mut self, now: Instant, receipt: Receipt) -> Result<(), Fate> {
        if self.backlog.contradicts(receipt.read) {
            return Err(Fate::Diverged);
        }
        if let Some(progress) = receipt.progress {
            self.advance(now, progress)?;
            if progress.applied >= self.backlog.progress.applied {
                self.remark.clone_from(&receipt.remark);
                self.is_presumed &= progress.staged.messages < self.backlog.progress.staged.messages;
            }
            self.vouched |= self.answers(self.round_after_progress, &receipt) && progress == self.backlog.progress;
        }
        if self.refusal.is_some() && receipt.refusal.is_none() {
            self.handle_new_path(now);
        }
        self.refusal.clone_from(&receipt.refusal);
        let (Some(theirs), None) = (receipt.progress, &self.refusal) else { return Ok(()) };

        let (ours, oldest) = (self.backlog.progress.staged, self.oldest_packet());
        if receipt.gaps.first().is_some_and(|gap| gap.start < oldest) {
            // Either the receipt is old, or the destination has gone back in time. A new probe tells which.
            if self.answers(self.round_after_progress, &receipt) {
                return Err(Fate::Gap { has: theirs.staged.messages, had: ours.messages });
            }
            self.vouched = false;
            self.probe_soon(now);
            return Ok(());
        }

        self.credit = receipt.credit;
        if self.answers(self.round_after_repairs, &receipt) {
            self.repaired = Sequences::default();
        }
        for gap in receipt.gaps.iter().take(Receipt::MAX_GAPS) {
            let gap = gap.start.max(oldest)..gap.end.min(self.backlog.sent);
            self.repaired.missing(&gap).for_each(|lost| self.again.insert(lost));
        }
        Ok(())
    }

    fn advance(&mut self, now: Instant, theirs: Progress) -> Result<(), Fate> {
        let ours = self.backlog.progress;
        let Some(further) = theirs.staged.packets.checked_sub(ours.staged.packets) else { return Ok(()) };
        let tip = Tip { packets: theirs.staged.packets, hash: theirs.staged.hash };
        if self.backlog.contradicts(tip) || theirs.staged.messages > self.backlog.messages {
            return Err(Fate::Diverged);
        }

        let progress = &mut self.backlog.progress;
        if theirs.staged.messages > ours.staged.messages && theirs.staged.needed() >= ours.staged.needed() {
            progress.staged = theirs.staged;
            self.backlog.hashes.drain(..further as usize);
            self.backlog.sent = self.backlog.sent.max(theirs.staged.packets);
            self.again.remove(0..theirs.staged.needed());
            self.repaired.remove(0..theirs.staged.needed());
            self.round_after_progress = None;
            self.vouched = true;
        }
        progress.applied = ours.applied.max(theirs.applied.min(progress.staged.messages));
        if *progress != ours {
            self.patience = FIRST_PATIENCE;
            self.probe_at = Some(now + self.patience);
        }
        Ok(())
    }

    /// Whether the destination wrote `receipt` after probe `since` had reached it.
    fn answers(&self, since: Option<u64>, receipt: &Receipt) -> bool {
        since.is_some_and(|since| (since..=self.round).contains(&receipt.round))
    }

    fn probe_soon(&mut self, now: Instant) {
        self.probe_at = Some(self.probed_at.map_or(now, |at| now.max(at + PROBE_SPACING)));
    }

    fn is_settled(&self) -> bool {
        !self.closing && self.vouched && self.backlog.progress.applied == self.backlog.messages
    }
}

impl Backlog {
    /// How many packets the stream holds.
    pub fn end(&self) -> u64 {
        self.progress.staged.packets + self.hashes.len() as u64
    }

    /// The stream's end, for [`Packer::new`](super::Packer::new).
    pub fn end_mark(&self) -> Mark {
        let hash = self.hashes.back().copied().unwrap_or(self.progress.staged.hash);
        Mark { messages: self.messages, packets: self.end(), offset: 0, hash }
    }

    /// Whether `tip` cannot be a place in this stream. Nothing is known of places before the staged mark.
    fn contradicts(&self, tip: Tip) -> bool {
        match tip.packets.checked_sub(self.progress.staged.packets) {
            None => false,
            Some(0) => tip.hash != self.progress.staged.hash,
            Some(further) => usize::try_from(further - 1).ok().and_then(|at| self.hashes.get(at)) != Some(&tip.hash),
        }
    }
}
