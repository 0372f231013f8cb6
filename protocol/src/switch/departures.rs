//! What the switch sends on each link, and in which order: signals, notes, express data, bulk data.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use super::mail::{Content, Letter};
use super::{FlowId, Queue, Switch};
use crate::NodeId;
use crate::wire::{Channel, Envelope, Kind, Lane, Note, Signal};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Transmit {
    Signal(Signal),
    /// Seal and send.
    Note(Envelope, Note),
    /// Another node's note, ready to go.
    Sealed(Vec<u8>),
    /// Read these bodies from the spool, and seal each in this envelope under its own sequence number.
    Own(Envelope, Range<u64>),
    /// Read these packets from the spool, and send them as they are.
    Relayed(FlowId, Range<u64>),
}

impl Switch {
    /// The neighbours for which [`poll_transmit`](Self::poll_transmit) has something.
    pub fn ready_links(&self) -> BTreeSet<NodeId> {
        let signals = self.links.iter().filter(|(_, link)| link.has_signals()).map(|(&neighbour, _)| neighbour);
        let notes = self.mail.iter().filter_map(|letter| self.hop_for(letter));
        let data = self.waiting_queues().map(|(_, _, neighbour)| neighbour);
        signals.chain(notes).chain(data).collect()
    }

    /// The next thing to send to `neighbour`, with at most `budget` data packets. Signals and notes need no budget.
    ///
    /// Data of a lane below `lowest` waits.
    pub fn poll_transmit(&mut self, lowest: Lane, neighbour: NodeId, budget: u64) -> Option<Transmit> {
        if let Some(signal) = self.links.get_mut(&neighbour)?.poll_signal() {
            return Some(Transmit::Signal(signal));
        }
        let router = &self.router;
        if let Some(letter) =
            self.mail.take(|it| router.next_hop(it.envelope.destination, &it.visited) == Some(neighbour))
        {
            return Some(match letter.content {
                Content::Own(note) => Transmit::Note(letter.envelope, note),
                Content::Sealed(packet) => Transmit::Sealed(packet),
            });
        }
        if budget == 0 { None } else { self.poll_data(lowest, neighbour, budget) }
    }

    /// `count` packets of the data last polled for `neighbour` could not be read, and were left out.
    pub fn handle_unreadable(&mut self, neighbour: NodeId, count: u64) {
        let Some(link) = self.links.get_mut(&neighbour) else { return };
        link.handle_skipped(count);
        if let Some(flight) = link.take_empty_flight(count) {
            self.land(flight);
        }
    }

    fn poll_data(&mut self, lowest: Lane, neighbour: NodeId, budget: u64) -> Option<Transmit> {
        let link = self.links.get(&neighbour)?;
        let (queue, channel, _) = self
            .waiting_queues()
            .filter(|&(_, channel, hop)| hop == neighbour && channel.lane >= lowest)
            .min_by_key(|&(queue, channel, _)| (Reverse(channel.lane), link.turn(channel, queue)))?;

        let link = self.links.get_mut(&neighbour)?;
        let Some(credit) = link.credit(channel) else {
            link.ask_credit(channel);
            return link.poll_signal().map(Transmit::Signal);
        };
        let packets = match queue {
            Queue::Own(stream) => self.senders.get_mut(&stream)?.poll_packets(credit.min(budget))?,
            Queue::Relayed(flow) => self.flows.get_mut(&flow)?.poll_packets(credit.min(budget))?,
        };
        link.handle_sent(queue, channel, packets.clone());

        Some(match queue {
            Queue::Own(stream) => {
                let Channel { destination, lane } = channel;
                let sequence = packets.start;
                Transmit::Own(
                    Envelope { kind: Kind::DATA, lane, origin: self.me, destination, stream, sequence },
                    packets,
                )
            }
            Queue::Relayed(flow) => {
                self.release_probes(flow);
                Transmit::Relayed(flow, packets)
            }
        })
    }

    /// The queues that have data, a next hop, and credit there or yet to ask for it.
    fn waiting_queues(&self) -> impl Iterator<Item = (Queue, Channel, NodeId)> {
        let own = self.senders.iter().filter(|(_, sender)| sender.wants_to_send()).filter_map(|(&stream, sender)| {
            let channel = sender.channel();
            Some((Queue::Own(stream), channel, self.router.next_hop(channel.destination, &[])?))
        });
        let relayed = self.flows.iter().filter(|(_, flow)| flow.wants_to_send()).filter_map(|(&id, _)| {
            Some((Queue::Relayed(id), id.channel, self.router.next_hop(id.channel.destination, &id.visited())?))
        });
        own.chain(relayed)
            .filter(|(_, channel, hop)| self.links.get(hop).is_some_and(|it| it.credit(*channel) != Some(0)))
    }

    fn hop_for(&self, letter: &Letter) -> Option<NodeId> {
        self.router.next_hop(letter.envelope.destination, &letter.visited)
    }
}
