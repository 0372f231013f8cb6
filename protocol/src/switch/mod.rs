//! One node's decisions on what goes where, and when.
//!
//! The [`Switch`] holds ledgers, never data: it speaks of packets by number, and its driver stores, seals and sends
//! them. So disks and ciphers work outside whatever lock guards it.
//!
//! Input arrives through `handle_*` methods, here and on a stream's [`Sender`] or [`Receiver`]. After any of them:
//! 1. call [`Switch::settle`], and again by the deadline that it returns;
//! 2. drain [`Switch::poll_event`];
//! 3. for each of [`Switch::ready_links`], drain [`Switch::poll_transmit`] as fast as that link takes it.

mod arrivals;
mod departures;
mod folder;
mod link;
mod mail;
mod quota;
mod relay;
mod routing;
#[cfg(test)]
mod tests;
mod topology;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::time::Instant;

pub use arrivals::{Arrival, Discard};
pub use departures::Transmit;
pub use link::{DEAD_AFTER, Violation};
pub use relay::FlowId;
pub use topology::Topology;

use crate::stream::{Course, Receiver, Sender};
use crate::wire::{Envelope, Lane, Note, Path, Trail};
use crate::{NodeId, StreamId};
use link::{Flight, Link};
use mail::{Content, Letter, Mailbox};
use relay::Flow;
use routing::Router;

/// A stream that ends at this node. With the origin in the key, no node can write into another's stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Inbound {
    pub origin: NodeId,
    pub stream: StreamId,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// A stream has a new [`Receiver`], and needs a reader.
    Opened(Inbound),
    /// A receiver has news for its reader.
    Probed(Inbound),
    /// A receipt may have changed this stream's [`Sender`]. On a one-way path, so may the next hop's acknowledgement.
    Receipted(StreamId),
    /// The spool may drop these packets.
    Relayed(FlowId, Range<u64>),
    /// An answer to [`Switch::send_echo`], with the hops that the question took.
    Echoed(StreamId, Trail),
}

/// Something with data to send.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Queue {
    Own(StreamId),
    Relayed(FlowId),
}

#[derive(Debug)]
pub struct Switch {
    me: NodeId,
    /// The spool's size, in packets.
    capacity: u64,
    topology: Topology,
    /// The origins and destinations that have no way back.
    one_way: BTreeSet<(NodeId, NodeId)>,
    router: Router,
    links: BTreeMap<NodeId, Link>,
    senders: BTreeMap<StreamId, Sender>,
    flows: BTreeMap<FlowId, Flow>,
    receivers: BTreeMap<Inbound, Receiver>,
    /// For each destination, when the first probe left since it was last heard or the way there changed.
    unanswered: BTreeMap<NodeId, Instant>,
    mail: Mailbox,
    events: VecDeque<Event>,
}

impl Switch {
    pub fn new(me: NodeId) -> Self {
        Self {
            me,
            capacity: 0,
            topology: Topology::default(),
            one_way: BTreeSet::new(),
            router: Router::new(me),
            links: BTreeMap::new(),
            senders: BTreeMap::new(),
            flows: BTreeMap::new(),
            receivers: BTreeMap::new(),
            unanswered: BTreeMap::new(),
            mail: Mailbox::default(),
            events: VecDeque::new(),
        }
    }

    pub fn set_topology(&mut self, now: Instant, topology: &Topology) {
        (self.topology, self.one_way) = (topology.clone(), topology.one_way_pairs());
        self.router.set_topology(topology);
        self.unanswered.clear();
        let mut courses = BTreeMap::new();
        for sender in self.senders.values_mut() {
            let course =
                courses.entry(sender.channel().destination).or_insert_with_key(|&to| topology.course(self.me, to));
            sender.set_course(now, *course);
        }
        for (inbound, receiver) in &mut self.receivers {
            receiver.is_one_way = self.one_way.contains(&(inbound.origin, self.me));
        }
        self.reroute(now);
    }

    /// Whether packets get from `origin` to `destination`, and none can get back.
    pub fn is_one_way(&self, origin: NodeId, destination: NodeId) -> bool {
        self.one_way.contains(&(origin, destination))
    }

    /// How many packets the spool can hold in all. Lower it as the disk fills.
    pub fn set_capacity(&mut self, packets: u64) {
        self.capacity = packets;
    }

    pub fn handle_link_up(&mut self, now: Instant, neighbour: NodeId) {
        self.handle_link_down(now, neighbour);
        self.links.insert(neighbour, Link::new(now));
        self.router.hear(neighbour, Vec::new());
        self.reroute(now);
    }

    pub fn handle_link_down(&mut self, now: Instant, neighbour: NodeId) {
        let Some(link) = self.links.remove(&neighbour) else { return };
        for Flight { queue, packets, .. } in link.into_flights() {
            match queue {
                Queue::Own(stream) => self.senders.get_mut(&stream).map(|it| it.handle_undelivered(packets)),
                Queue::Relayed(flow) => self.flows.get_mut(&flow).map(|it| it.handle_undelivered(packets)),
            };
        }
        self.router.forget(neighbour);
        self.reroute(now);
    }

    /// The nodes on the way to `destination`, ending with it, if every link of that way is up.
    pub fn live_path(&self, destination: NodeId) -> Option<&Path> {
        self.router.live_path(destination)
    }

    /// Since when `destination` has owed an answer, if a stream still asks and only connections lie between.
    pub fn unanswered_since(&self, destination: NodeId) -> Option<Instant> {
        let since = *self.unanswered.get(&destination)?;
        let asks = |it: &Sender| it.channel().destination == destination && it.course() == Course::Live;
        self.senders.values().any(|it| asks(it) && it.probe_at().is_some()).then_some(since)
    }

    /// Where this node's own packets for `destination` go now, whether or not they can go further.
    pub fn next_hop(&self, destination: NodeId) -> Option<NodeId> {
        self.router.next_hop(destination, &[])
    }

    /// Asks `destination` for an [`Event::Echoed`] with this `id`.
    pub fn send_echo(&mut self, destination: NodeId, id: StreamId) {
        self.post(destination, id, Note::Echo);
    }

    pub fn insert_sender(&mut self, stream: StreamId, mut sender: Sender) {
        sender.begin_course(self.topology.course(self.me, sender.channel().destination));
        self.senders.insert(stream, sender);
    }

    pub fn remove_sender(&mut self, stream: StreamId) {
        self.senders.remove(&stream);
    }

    pub fn sender(&mut self, stream: StreamId) -> Option<&mut Sender> {
        self.senders.get_mut(&stream)
    }

    pub fn senders(&self) -> impl Iterator<Item = (StreamId, &Sender)> {
        self.senders.iter().map(|(&stream, sender)| (stream, sender))
    }

    pub fn receiver(&mut self, inbound: Inbound) -> Option<&mut Receiver> {
        self.receivers.get_mut(&inbound)
    }

    pub fn receivers(&self) -> impl Iterator<Item = (Inbound, &Receiver)> {
        self.receivers.iter().map(|(&inbound, receiver)| (inbound, receiver))
    }

    /// Forgets a stream, after any receipt that is owed. Its next packet, if one ever comes, opens it again.
    pub fn remove_receiver(&mut self, now: Instant, inbound: Inbound) {
        if let Some(mut receiver) = self.receivers.remove(&inbound).filter(|it| it.receipt_at().is_some()) {
            self.post(inbound.origin, inbound.stream, Note::Receipt(receiver.take_receipt(now)));
        }
    }

    /// What this node holds for others, in packets.
    pub fn flows(&self) -> impl Iterator<Item = (FlowId, u64)> {
        self.flows.iter().map(|(&id, flow)| (id, flow.held()))
    }

    /// Shares out the spool and does whatever is due. Returns when to call it again, if nothing else happens.
    pub fn settle(&mut self, now: Instant) -> Option<Instant> {
        self.clear_dead_ends();
        self.share_out();
        self.links.values_mut().for_each(|link| link.handle_timeout(now));
        for (&stream, sender) in &mut self.senders {
            if let Some(note) = sender.poll_probe(now) {
                let channel = sender.channel();
                self.unanswered.entry(channel.destination).or_insert(now);
                let letter = own_letter(self.me, channel.destination, stream, note);
                let envelope = Envelope { lane: channel.lane, sequence: sender.sent(), ..letter.envelope };
                self.mail.post(Letter { envelope, ..letter });
            }
        }
        for (inbound, receiver) in &mut self.receivers {
            receiver.watch_gap(now);
            if receiver.receipt_at().is_some_and(|at| at <= now) {
                let receipt = Note::Receipt(receiver.take_receipt(now));
                self.mail.post(own_letter(self.me, inbound.origin, inbound.stream, receipt));
            }
        }

        let pings = self.links.values().map(Link::ping_at);
        let probes = self.senders.values().filter_map(Sender::probe_at);
        let receipts = self.receivers.values().filter_map(Receiver::receipt_at);
        pings.chain(probes).chain(receipts).min()
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    fn post(&mut self, destination: NodeId, stream: StreamId, note: Note) {
        if !self.is_one_way(destination, self.me) {
            self.mail.post(own_letter(self.me, destination, stream, note));
        }
    }

    /// Drops what the loop guard would keep here for ever. A better way is open behind it, so its origin will resend.
    fn clear_dead_ends(&mut self) {
        self.flows.retain(|&id, flow| {
            if flow.wants_to_send() && self.router.is_dead_end(id.channel.destination, &id.visited()) {
                self.events.extend(flow.abandon().into_iter().map(|packets| Event::Relayed(id, packets)));
            }
            flow.held() > 0
        });
        self.mail.retain(|letter| !self.router.is_dead_end(letter.envelope.destination, &letter.visited));
    }

    fn reroute(&mut self, now: Instant) {
        let changed = self.router.settle();
        self.unanswered.retain(|destination, _| !changed.contains(destination));
        for sender in self.senders.values_mut().filter(|it| changed.contains(&it.channel().destination)) {
            sender.handle_new_path(now);
        }
        for (&neighbour, link) in self.links.iter_mut().filter(|&(&neighbour, _)| neighbour != self.me) {
            link.advertise(self.router.advert(neighbour));
        }
    }
}

fn own_letter(origin: NodeId, destination: NodeId, stream: StreamId, note: Note) -> Letter {
    let envelope = Envelope { kind: note.kind(), lane: Lane::BULK, origin, destination, stream, sequence: 0 };
    Letter { envelope, visited: Vec::new(), content: Content::Own(note) }
}
