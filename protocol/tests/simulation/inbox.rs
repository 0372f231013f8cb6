//! A stream's destination: its spool, a reader, and a sink that checks each message that it is given.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ferry_protocol::stream::{Fate, Receiver, UnpackError, Unpacker};
use ferry_protocol::wire::{Lane, Mark, Progress, Reason, Refusal};

use crate::agenda::Step;
use crate::failure::{Failure, Verdict, ensure};
use crate::node::FLOOR;
use crate::origin::{History, label};
use crate::planted::Bug;
use crate::world::World;

/// The room that the protocol always gives a stream beyond its reader.
const ALWAYS_ROOM: u64 = 64;

/// It commits messages and their mark together, and makes them visible some time later.
#[derive(Clone, Default)]
pub(crate) struct Sink {
    pub(crate) progress: Progress,
    pub(crate) history: History,
    /// The fingerprints of what is staged and not yet visible.
    unpublished: Vec<u64>,
    is_closed: bool,
}

#[derive(Clone, Default)]
pub(crate) struct InboxDisk {
    pub(crate) sink: Sink,
    /// Never synced, so a crash may take any of it.
    pub(crate) bodies: BTreeMap<u64, Vec<u8>>,
    /// The furthest that any reader has got, which the bound on `bodies` counts from.
    furthest_read: u64,
}

pub(crate) struct Reader {
    unpacker: Unpacker,
    uncommitted: Vec<(Vec<u8>, Mark)>,
    has_diverged: bool,
}

#[derive(Default)]
pub(crate) struct Inbox {
    pub(crate) disk: InboxDisk,
    pub(crate) backup: InboxDisk,
    pub(crate) was_restored: bool,
    /// Every fingerprint that any life of this sink has staged, and made visible.
    pub(crate) ever_staged: BTreeSet<u64>,
    pub(crate) ever_applied: BTreeSet<u64>,
    pub(crate) reader: Option<Reader>,
    /// Until then the sink takes nothing, and gives this reason or just hangs.
    pub(crate) trouble: (Duration, Option<Reason>),
    is_roused: bool,
}

impl World<'_> {
    /// Tells a new switch what the spool holds.
    pub(crate) fn resume_inbox(&mut self, stream: usize) {
        let (now, inbound) = (self.agenda.now(), self.inbound(stream));
        let switch = self.nodes[self.plan.streams[stream].destination].running();
        for &sequence in self.inboxes[stream].disk.bodies.keys() {
            let receiver = switch.open_receiver(Lane::BULK, inbound, &label(stream)).expect("there are few streams");
            receiver.handle_spooled(now, sequence..sequence + 1);
        }
    }

    /// An authentic packet has arrived.
    pub(crate) fn offer(&mut self, stream: usize, label: &[u8], sequence: u64, body: &[u8]) {
        let (now, inbound, takes_all) = (self.agenda.now(), self.inbound(stream), self.has(Bug::DestinationTakesAll));
        let switch = self.nodes[self.plan.streams[stream].destination].running();
        let receiver = switch.open_receiver(Lane::BULK, inbound, label).expect("there are few streams");
        if receiver.wants(now, sequence) || (takes_all && sequence >= self.inboxes[stream].disk.furthest_read) {
            self.inboxes[stream].disk.bodies.insert(sequence, body.to_vec());
            receiver.handle_spooled(now, sequence..sequence + 1);
            self.rouse_reader(stream);
        }
    }

    pub(crate) fn rouse_reader(&mut self, stream: usize) {
        if !std::mem::replace(&mut self.inboxes[stream].is_roused, true) {
            let slowest = self.dice.pick(&[5, 5, 50, 500]);
            self.agenda.after(self.dice.millis(0..slowest), Step::Read { stream });
        }
    }

    /// The reader's turn.
    pub(crate) fn read(&mut self, stream: usize) -> Verdict {
        self.inboxes[stream].is_roused = false;
        let Some(is_closing) = self.receiver(stream).map(|receiver| receiver.is_closing()) else { return Ok(()) };
        self.check_inbox_spool(stream)?;

        let inbox = &mut self.inboxes[stream];
        let (trouble_until, reason) = inbox.trouble;
        inbox.disk.sink.is_closed |= is_closing;
        if inbox.disk.sink.is_closed {
            self.refuse(stream, Reason::CLOSED);
            self.retire_now_and_then(stream);
        } else if trouble_until > self.agenda.elapsed() {
            reason.into_iter().for_each(|reason| self.refuse(stream, reason));
            self.agenda.at(trouble_until, Step::Read { stream });
        } else if inbox.reader.as_ref().is_none_or(|reader| !reader.has_diverged) {
            self.work(stream)?;
        }
        self.drive(self.plan.streams[stream].destination)
    }

    fn work(&mut self, stream: usize) -> Verdict {
        if self.inboxes[stream].reader.is_none() {
            let unpacker = Unpacker::new(self.inboxes[stream].disk.sink.progress.staged);
            self.inboxes[stream].reader = Some(Reader { unpacker, uncommitted: Vec::new(), has_diverged: false });
            self.report(stream, self.inboxes[stream].disk.sink.progress);
        }
        match self.unpack(stream) {
            Ok(()) => {}
            Err(UnpackError::Diverged { .. }) => {
                ensure(self.origins[stream].was_restored, || Failure::FalseAlarm { stream, fate: Fate::Diverged })?;
                self.refuse(stream, Reason::DIVERGED);
                return Ok(());
            }
            Err(error) => return Err(Failure::Unpack { stream, error }),
        }
        if self.dice.percent(50) {
            self.commit(stream)?;
        }

        let Inbox { reader: Some(reader), disk, .. } = &self.inboxes[stream] else { return Ok(()) };
        let has_more = disk.bodies.contains_key(&reader.unpacker.next_packet());
        if has_more || !reader.uncommitted.is_empty() || !disk.sink.unpublished.is_empty() {
            self.rouse_reader(stream);
        } else {
            self.retire_now_and_then(stream);
        }
        Ok(())
    }

    fn unpack(&mut self, stream: usize) -> Result<(), UnpackError> {
        let Inbox { reader: Some(reader), disk, .. } = &mut self.inboxes[stream] else { return Ok(()) };
        for _ in 0..self.dice.pick(&[1, 10, 100, 100]) {
            let Some(body) = disk.bodies.get(&reader.unpacker.next_packet()) else { break };
            let pushed = reader
                .unpacker
                .push(body, |message, mark| reader.uncommitted.push((message.open().expect("sound"), mark)));
            reader.has_diverged = pushed.is_err();
            pushed?;
        }

        let (now, tip, last) = (self.agenda.now(), reader.unpacker.tip(), reader.uncommitted.last().map(|it| it.1));
        disk.furthest_read = disk.furthest_read.max(tip.packets);
        let applied = disk.sink.progress.applied;
        self.receiver(stream).expect("a reader has a receiver").handle_read(now, tip);
        if let Some(staged) = last.filter(|_| self.has(Bug::ReceiptBeforeCommit)) {
            self.report(stream, Progress { staged, applied });
        }
        Ok(())
    }

    /// Stages some of the messages that are whole, and perhaps makes them visible.
    fn commit(&mut self, stream: usize) -> Verdict {
        let is_mark_late = self.has(Bug::MarkSavedApartFromData);
        let inbox = &mut self.inboxes[stream];
        let (Some(reader), sink) = (&mut inbox.reader, &mut inbox.disk.sink) else { return Ok(()) };
        let before = sink.progress;

        let count = reader.uncommitted.len().min(self.dice.pick(&[1, usize::MAX, usize::MAX]));
        for (content, mark) in reader.uncommitted.drain(..count) {
            let (message, fingerprint) = (sink.history.len(), sink.history.push(&content));
            let is_next = self.origins[stream].written.contains(&fingerprint) && mark.messages == message as u64 + 1;
            ensure(is_next, || Failure::WrongMessage { stream, message })?;
            inbox.ever_staged.insert(fingerprint);
            sink.unpublished.push(fingerprint);
            sink.progress.staged = mark;
        }
        if self.dice.percent(70) {
            inbox.ever_applied.extend(sink.unpublished.drain(..));
            sink.progress.applied = sink.progress.staged.messages;
        }

        let progress = sink.progress;
        if progress != before {
            if is_mark_late {
                inbox.backup.sink.progress = before;
            }
            self.report(stream, progress);
            self.excuse_until(self.agenda.elapsed());
        }
        Ok(())
    }

    fn report(&mut self, stream: usize, progress: Progress) {
        let (now, bodies) = (self.agenda.now(), &mut self.inboxes[stream].disk.bodies);
        *bodies = bodies.split_off(&progress.staged.needed());
        self.receiver(stream).expect("a reader has a receiver").handle_progress(now, progress);
    }

    fn refuse(&mut self, stream: usize, reason: Reason) {
        let (now, inbox) = (self.agenda.now(), &mut self.inboxes[stream]);
        if reason.discards() {
            inbox.disk.bodies.clear();
        }
        inbox.reader.take_if(|_| reason != Reason::DIVERGED);
        self.receiver(stream).expect("a reader has a receiver").handle_refusal(now, Refusal::new(reason, "simulated"));
    }

    /// An idle reader goes away with its receiver, which the next packet or probe opens again.
    fn retire_now_and_then(&mut self, stream: usize) {
        if !self.is_calm() && self.dice.percent(10) {
            let (now, inbound) = (self.agenda.now(), self.inbound(stream));
            self.trace(|| format!("stream {stream} loses its idle reader"));
            self.nodes[self.plan.streams[stream].destination].running().remove_receiver(now, inbound);
            self.inboxes[stream].reader = None;
            self.inboxes[stream].disk.bodies.clear();
            self.disturb();
        }
    }

    fn check_inbox_spool(&mut self, stream: usize) -> Verdict {
        let (node, role) = (self.plan.streams[stream].destination, "a destination");
        let counted = self.receiver(stream).map_or(0, |receiver| receiver.held());
        let disk = &self.inboxes[stream].disk;
        let limit = self.plan.capacities[node].max(FLOOR);
        let held = disk.bodies.range(disk.furthest_read + ALWAYS_ROOM..).count() as u64;
        ensure(held <= limit, || Failure::Overfull { node, role, held, limit })?;
        let held = disk.bodies.len() as u64;
        ensure(counted == held, || Failure::Miscounted { node, role, counted, held })
    }

    pub(crate) fn receiver(&mut self, stream: usize) -> Option<&mut Receiver> {
        let inbound = self.inbound(stream);
        self.nodes[self.plan.streams[stream].destination].switch.as_mut()?.receiver(inbound)
    }
}
