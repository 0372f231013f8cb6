//! What the switch does with signals and packets from a neighbour.

use std::collections::btree_map::Entry;
use std::ops::Range;
use std::time::Instant;

use super::link::Flight;
use super::mail::{Content, Letter};
use super::{Event, FlowId, Inbound, Queue, Switch, Violation};
use crate::NodeId;
use crate::crypto::OpenedNote;
use crate::stream::Receiver;
use crate::wire::{Channel, Envelope, Kind, Lane, Note, Packet, Reason, Receipt, Refusal, Signal, Trail};

/// Each stream that ends here costs a reader, so one origin may have only so many at once. More wait their turn.
const MAX_STREAMS_PER_ORIGIN: usize = 64;
/// Counted apart, so that no amount of data keeps a command out.
const MAX_EXPRESS_STREAMS_PER_ORIGIN: usize = 8;
/// On a one-way path, a stream that is turned away is not sent again by itself.
const MAX_ONE_WAY_STREAMS_PER_ORIGIN: usize = 1024;
const MAX_FLOWS_PER_NEIGHBOUR: usize = 4096;

/// What the driver is to do with a packet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    /// Spool it as it now is, then call [`Switch::handle_relay_spooled`].
    Relay(FlowId),
    /// Open it, and offer it to the stream's [receiver](Switch::open_receiver).
    Data(Inbound),
    /// Open it, then call [`Switch::handle_note`].
    Note,
    /// Nothing: it is a note for another node, and the switch has a copy.
    Posted,
    Discard(Discard),
}

/// Why a packet goes no further. If it was real, its origin will send it again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Discard {
    #[error("it has been here before; look for [[routes]] that pin a loop")]
    Loop,
    #[error("its trail does not end with the neighbour that sent it, so it is forged")]
    FalseTrail,
    #[error("this node's routes.toml has no way to its destination; install the same routes.toml everywhere")]
    NoRoute,
    #[error("this neighbour already has {MAX_FLOWS_PER_NEIGHBOUR} streams waiting here")]
    TooManyFlows,
    #[error("no stream is as long as its sequence number says, so it is forged")]
    FalseSequence,
    #[error("its link is one-way in the other direction; install the same routes.toml everywhere")]
    WrongWay,
}

impl Switch {
    pub fn handle_signal(&mut self, now: Instant, from: NodeId, signal: Signal) -> Result<(), Violation> {
        let Some(link) = self.links.get_mut(&from) else { return Ok(()) };
        match signal {
            Signal::Ping => {}
            Signal::Ack(count) => link.handle_ack(count)?.into_iter().for_each(|flight| self.land(flight)),
            Signal::Want(channel) => link.handle_want(channel)?,
            Signal::Credit(channel, limit) => link.handle_credit(channel, limit),
            Signal::Reach(paths) => {
                self.router.hear(from, paths);
                self.reroute(now);
            }
        }
        Ok(())
    }

    /// Decides on a packet, and adds this node to its trail if it is to go on.
    ///
    /// Spool the data that came before a note before handling the note, or a probe would overtake it.
    pub fn handle_packet(&mut self, from: NodeId, packet: &mut Packet<'_>) -> Result<Arrival, Violation> {
        let envelope = packet.header.envelope;
        let Envelope { kind, lane, origin, destination, stream, .. } = envelope;
        let needs_credit = kind == Kind::DATA && !self.topology.is_folder(from, self.me);
        if let Some(link) = self.links.get_mut(&from).filter(|_| needs_credit) {
            link.handle_data(Channel { destination, lane })?;
        }
        if self.topology.has_link(self.me, from) && !self.topology.has_link(from, self.me) {
            return Ok(Arrival::Discard(Discard::WrongWay));
        }

        let trail = packet.trail();
        if trail.latest.last() != Some(&from) {
            return Ok(Arrival::Discard(Discard::FalseTrail));
        }
        // Packets are counted in ranges, and no range ends after this number.
        if kind == Kind::DATA && envelope.sequence == u64::MAX {
            return Ok(Arrival::Discard(Discard::FalseSequence));
        }
        if destination == self.me {
            if let Some(receiver) = self.receivers.get_mut(&Inbound { origin, stream }) {
                receiver.handle_bearer(from);
            }
            return Ok(if kind == Kind::DATA { Arrival::Data(Inbound { origin, stream }) } else { Arrival::Note });
        }
        if trail.bars(self.me) {
            return Ok(Arrival::Discard(Discard::Loop));
        }
        if !self.router.knows(destination) {
            return Ok(Arrival::Discard(Discard::NoRoute));
        }

        packet.stamp(self.me);
        let flow = FlowId::new(from, &envelope);
        if kind != Kind::DATA {
            let content = Content::Sealed(packet.bytes().to_vec());
            self.relay_note(flow, Letter { envelope, visited: trail.latest, content });
            return Ok(Arrival::Posted);
        }
        let is_full = || self.flows.keys().filter(|other| other.from == from).count() >= MAX_FLOWS_PER_NEIGHBOUR;
        let is_welcome = self.flows.contains_key(&flow) || !is_full();
        Ok(if is_welcome { Arrival::Relay(flow) } else { Arrival::Discard(Discard::TooManyFlows) })
    }

    /// These packets are in the spool, and may go on. Also for those found there after a restart.
    pub fn handle_relay_spooled(&mut self, flow: FlowId, packets: Range<u64>) {
        if !packets.is_empty() {
            self.flows.entry(flow).or_default().handle_spooled(packets);
        }
    }

    /// Every data packet that came from this neighbour so far is spooled or discarded.
    pub fn acknowledge(&mut self, from: NodeId) {
        if let Some(link) = self.links.get_mut(&from) {
            link.acknowledge();
        }
    }

    /// The receiver for an authentic packet, new if need be. `None` if the origin has too many streams open here.
    pub fn open_receiver(&mut self, lane: Lane, inbound: Inbound, label: &[u8]) -> Option<&mut Receiver> {
        if !self.receivers.contains_key(&inbound) {
            if !self.may_open(inbound.origin, lane) {
                return None;
            }
            let mut receiver = Receiver::new(label.to_vec());
            receiver.is_one_way = self.is_one_way(inbound.origin, self.me);
            self.receivers.insert(inbound, receiver);
            self.events.push_back(Event::Opened(inbound));
            self.share_out();
        }
        let receiver = self.receivers.get_mut(&inbound)?;
        receiver.lane = lane;
        Some(receiver)
    }

    pub(super) fn may_open(&self, origin: NodeId, lane: Lane) -> bool {
        let is_bulk = lane == Lane::BULK;
        let origins = self.receivers.iter().filter(|(other, _)| other.origin == origin);
        let most = match is_bulk {
            true if self.is_one_way(origin, self.me) => MAX_ONE_WAY_STREAMS_PER_ORIGIN,
            true => MAX_STREAMS_PER_ORIGIN,
            false => MAX_EXPRESS_STREAMS_PER_ORIGIN,
        };
        origins.filter(|(_, other)| (other.lane == Lane::BULK) == is_bulk).count() < most
    }

    pub fn handle_note(&mut self, now: Instant, envelope: Envelope, trail: Trail, opened: OpenedNote) {
        let Envelope { origin, stream, sequence, .. } = envelope;
        self.unanswered.remove(&origin);
        match opened.note {
            Note::Probe(probe) | Note::Close(probe) => {
                let inbound = Inbound { origin, stream };
                if opened.objection.is_none()
                    && let Some(receiver) = self.open_receiver(envelope.lane, inbound, &probe.label)
                {
                    receiver.handle_probe(now, probe.round, sequence, envelope.kind == Kind::CLOSE);
                    self.events.push_back(Event::Probed(inbound));
                    return;
                }
                let busy = || Refusal::new(Reason::UNAVAILABLE, "it is busy with other streams from this node");
                let refusal = Some(opened.objection.unwrap_or_else(busy));
                self.post(origin, stream, Note::Receipt(Receipt { round: probe.round, refusal, ..Receipt::default() }));
            }
            Note::Receipt(receipt) => {
                // Only the stream's own destination may speak for it.
                if let Some(sender) = self.senders.get_mut(&stream).filter(|it| it.channel().destination == origin) {
                    sender.handle_receipt(now, receipt);
                    self.events.push_back(Event::Receipted(stream));
                }
            }
            Note::Echo => self.post(origin, stream, Note::EchoReply(trail)),
            Note::EchoReply(trail) => self.events.push_back(Event::Echoed(stream, trail)),
        }
    }

    /// Whether a note must not overtake its stream's data. On a one-way path, a close still wants that delivered.
    pub fn follows_data(&self, &Envelope { kind, origin, destination, .. }: &Envelope) -> bool {
        kind == Kind::PROBE || (kind == Kind::CLOSE && self.is_one_way(origin, destination))
    }

    fn relay_note(&mut self, id: FlowId, letter: Letter) {
        let kind = if self.follows_data(&letter.envelope) { Kind::PROBE } else { letter.envelope.kind };
        match (kind, self.flows.entry(id)) {
            (Kind::PROBE, Entry::Occupied(mut flow)) => {
                flow.get_mut().handle_probe(letter);
                self.release_probes(id);
            }
            (Kind::CLOSE, Entry::Occupied(flow)) => {
                flow.remove();
                self.events.push_back(Event::Relayed(id, 0..u64::MAX));
                self.mail.post(letter);
            }
            _ => self.mail.post(letter),
        }
    }

    pub(super) fn release_probes(&mut self, id: FlowId) {
        while let Some(probe) = self.flows.get_mut(&id).and_then(|flow| flow.poll_probe()) {
            self.mail.post(probe);
        }
    }

    /// The next hop has these packets. A relay lets go of them; an origin waits for a receipt, if one can come.
    pub(super) fn land(&mut self, flight: Flight) {
        let id = match flight.queue {
            Queue::Relayed(id) => id,
            Queue::Own(stream) => {
                if let Some(sender) = self.senders.get_mut(&stream).filter(|sender| sender.is_one_way()) {
                    sender.handle_landed(flight.packets);
                    self.events.push_back(Event::Receipted(stream));
                }
                return;
            }
        };
        let Some(flow) = self.flows.get_mut(&id) else { return };
        self.events.extend(flow.handle_delivered(&flight.packets).into_iter().map(|done| Event::Relayed(id, done)));
        if flow.held() == 0 {
            self.flows.remove(&id);
        }
    }
}
