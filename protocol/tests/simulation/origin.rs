//! A stream's origin: a source of random messages, its spool, and checks on all that receipts make it believe.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use ferry_protocol::stream::{Backlog, Fate, Packer, Sender};
use ferry_protocol::testing::hash_body;
use ferry_protocol::wire::{Channel, Mark, Progress};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::agenda::Step;
use crate::failure::{Failure, Verdict, ensure};
use crate::node::FLOOR;
use crate::plan::node_id;
use crate::planted::Bug;
use crate::sending::packet_size;
use crate::world::{World, stream_id};

/// While nothing goes wrong, a packet may leave once, again if it was overtaken, and again if there was no room for it.
const MOST_SENDS: u32 = 3;

/// A fingerprint after each message, which covers that message and all before it.
#[derive(Debug, Clone, Default)]
pub(crate) struct History(Vec<u64>);

impl History {
    pub(crate) fn push(&mut self, message: &[u8]) -> u64 {
        let fingerprint = xxh3_64_with_seed(message, self.0.last().copied().unwrap_or_default());
        self.0.push(fingerprint);
        fingerprint
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    fn after(&self, messages: u64) -> Option<u64> {
        self.0.get(messages.checked_sub(1)? as usize).copied()
    }
}

/// What survives a crash.
#[derive(Clone, Default)]
pub(crate) struct OriginDisk {
    bodies: BTreeMap<u64, Rc<[u8]>>,
    end: Mark,
    history: History,
    /// Hints, saved now and then. The spool drops bodies only once a checkpoint no longer needs them.
    checkpoint: Progress,
    sent: u64,
    is_closing: bool,
}

#[derive(Default)]
pub(crate) struct Origin {
    pub(crate) disk: OriginDisk,
    pub(crate) backup: OriginDisk,
    pub(crate) was_restored: bool,
    /// Set when only another batch can show that something is amiss.
    pub(crate) owes_last_batch: bool,
    pub(crate) is_cancelled: bool,
    /// Every fingerprint that any life of this origin has written.
    pub(crate) written: BTreeSet<u64>,
    batches_left: usize,
    /// How often each packet has left since the last disturbance.
    sends: BTreeMap<u64, u32>,
    ever_sent: BTreeSet<u64>,
    has_ever_closed: bool,
    has_ended: bool,
}

impl Origin {
    pub(crate) fn new(batches: usize) -> Self {
        Self { batches_left: batches, ..Self::default() }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub(crate) fn excuse_resending(&mut self) {
        self.sends.clear();
    }
}

pub(crate) fn label(stream: usize) -> Vec<u8> {
    format!("inbox {stream}").into_bytes()
}

impl World<'_> {
    /// Builds a sender from what is on disk.
    pub(crate) fn resume_origin(&mut self, stream: usize) {
        let (plan, origin) = (self.plan.streams[stream], &self.origins[stream]);
        if origin.has_ended {
            return;
        }
        let OriginDisk { bodies, end, checkpoint, sent, is_closing, .. } = &origin.disk;
        let hashes = bodies.range(checkpoint.staged.packets..).map(|(_, body)| hash_body(body)).collect();
        let backlog = Backlog { progress: *checkpoint, hashes, messages: end.messages, sent: *sent };
        assert_eq!(backlog.end_mark(), *end);

        let channel = Channel { destination: node_id(plan.destination), lane: plan.lane };
        let mut sender = Sender::new(self.agenda.now(), channel, label(stream), backlog, self.dice.any());
        if *is_closing {
            sender.close(self.agenda.now());
        }
        self.nodes[plan.origin].running().insert_sender(stream_id(stream), sender);
    }

    /// The source's turn: it writes a batch if it has one and there is room, and closes the stream when all is done.
    pub(crate) fn write(&mut self, stream: usize) -> Verdict {
        let (plan, is_calm) = (self.plan.streams[stream], self.is_calm());
        if self.origins[stream].has_ended {
            return Ok(());
        }
        let mut pause = self.dice.millis(200..1_000);
        if let Some(switch) = &self.nodes[plan.origin].switch {
            let origin = &mut self.origins[stream];
            if is_calm && std::mem::take(&mut origin.owes_last_batch) {
                origin.batches_left += 1;
            }
            if origin.disk.is_closing {
                // Only a receipt can end it now.
            } else if origin.batches_left > 0 && !origin.is_cancelled && switch.has_room(stream_id(stream)) {
                origin.batches_left -= 1;
                pause = self.dice.millis(0..plan.longest_pause);
                self.write_batch(stream)?;
                self.drive(plan.origin)?;
            } else if self.close_if_done(stream)? {
                self.drive(plan.origin)?;
            }
        }
        self.agenda.at(self.nodes[plan.origin].down_until.max(self.agenda.elapsed()) + pause, Step::Write { stream });
        Ok(())
    }

    /// Reads a body that is about to leave.
    pub(crate) fn take_body(&mut self, stream: usize, sequence: u64) -> Result<Rc<[u8]>, Failure> {
        let origin = &mut self.origins[stream];
        self.tally.resent += u64::from(!origin.ever_sent.insert(sequence));
        let sends = origin.sends.entry(sequence).or_default();
        *sends += 1;
        ensure(*sends <= MOST_SENDS, || Failure::EndlessResending { stream, sequence })?;
        origin.disk.bodies.get(&sequence).cloned().ok_or(Failure::DroppedTooSoon { stream, sequence })
    }

    /// Returns whether the switch has had more input.
    pub(crate) fn handle_receipted(&mut self, stream: usize) -> Result<bool, Failure> {
        let switch = self.nodes[self.plan.streams[stream].origin].running();
        let Some(sender) = switch.sender(stream_id(stream)) else { return Ok(false) };
        let (origin, inbox) = (&mut self.origins[stream], &self.inboxes[stream]);

        let Progress { staged, applied } = sender.progress();
        for (messages, truth) in [(staged.messages, &inbox.ever_staged), (applied, &inbox.ever_applied)] {
            let is_true = messages == 0 || origin.disk.history.after(messages).is_some_and(|it| truth.contains(&it));
            ensure(is_true, || Failure::FalseReceipt { stream, messages })?;
        }
        if let Some(fate) = sender.fate() {
            let is_justified = match fate {
                Fate::Diverged => origin.was_restored,
                Fate::Gap { has, had } => inbox.was_restored && has < had,
                Fate::Closed => origin.has_ever_closed,
            };
            ensure(is_justified, || Failure::FalseAlarm { stream, fate })?;
        }

        if self.dice.percent(30) {
            (origin.disk.checkpoint, origin.disk.sent) = (sender.progress(), sender.sent());
            origin.disk.bodies = origin.disk.bodies.split_off(&staged.needed());
        }
        origin.has_ended = sender.fate() == Some(Fate::Closed);
        if origin.has_ended {
            switch.remove_sender(stream_id(stream));
        }
        Ok(origin.has_ended)
    }

    fn write_batch(&mut self, stream: usize) -> Verdict {
        let (plan, now) = (self.plan.streams[stream], self.agenda.now());
        let limit = self.plan.capacities[plan.origin].max(FLOOR);
        let held = self.sender(stream).held();
        ensure(held < limit, || Failure::Overfull { node: plan.origin, role: "an origin", held, limit })?;

        let messages: Vec<_> = (0..self.dice.within(1..4)).map(|_| self.message(plan.largest_message)).collect();
        let is_unsynced = self.has(Bug::OriginSendsBeforeSync);
        let origin = &mut self.origins[stream];
        if is_unsynced {
            origin.backup = origin.disk.clone();
        }
        let disk = &mut origin.disk;
        let mut packer = Packer::new(label(stream), packet_size(), disk.end);
        let mut hashes = Vec::new();
        let mut spool = |sequence, hash, body: &[u8]| {
            disk.bodies.insert(sequence, body.into());
            hashes.push(hash);
        };
        for message in &messages {
            origin.written.insert(disk.history.push(message));
            packer.push(message, &mut spool).expect("no message is near the limit");
        }
        let end = packer.flush(spool);
        disk.end = end;

        self.tally.written += hashes.len() as u64;
        self.trace(|| format!("stream {stream} is written up to {end:?}"));
        self.sender(stream).handle_spooled(now, hashes, end.messages);
        self.excuse_until(self.agenda.elapsed());
        Ok(())
    }

    /// Mostly noise, sometimes something that compresses, and now and then nothing.
    fn message(&mut self, largest: usize) -> Vec<u8> {
        let longest = self.dice.pick(&[0, largest / 20, largest / 20, largest / 4, largest]);
        let mut message = vec![self.dice.any() as u8; self.dice.within(0..longest + 1)];
        let noisy = if self.dice.percent(80) { message.len() } else { message.len() / 4 };
        blake3::Hasher::new().update(&self.dice.any().to_be_bytes()).finalize_xof().fill(&mut message[..noisy]);
        message
    }

    fn close_if_done(&mut self, stream: usize) -> Result<bool, Failure> {
        let (now, is_calm) = (self.agenda.now(), self.is_calm());
        let (fate, messages) = (self.sender(stream).fate(), self.sender(stream).progress().applied);
        let (origin, sink) = (&mut self.origins[stream], &self.inboxes[stream].disk.sink);
        match fate {
            Some(Fate::Gap { .. }) => self.tally.gaps += 1,
            Some(_) => self.tally.diverged += 1,
            None if origin.is_cancelled => self.tally.cancelled += 1,
            None if is_calm && origin.batches_left == 0 && messages == origin.disk.end.messages => {
                let has_all = sink.history.after(messages) == origin.disk.history.after(messages);
                ensure(has_all && sink.progress.applied >= messages, || Failure::FalseReceipt { stream, messages })?;
                self.tally.delivered += 1;
            }
            None => return Ok(false),
        }
        (origin.disk.is_closing, origin.has_ever_closed) = (true, true);
        self.trace(|| format!("stream {stream} closes, with fate {fate:?}"));
        self.sender(stream).close(now);
        self.excuse_until(self.agenda.elapsed());
        Ok(true)
    }

    fn sender(&mut self, stream: usize) -> &mut Sender {
        self.nodes[self.plan.streams[stream].origin].running().sender(stream_id(stream)).expect("the stream is open")
    }
}
