//! One switch, [`ME`], with the test in the part of its neighbours.

mod one_way;
mod quota;
mod relaying;
mod routing;

use std::time::Instant;

use super::{Arrival, Event, Switch, Topology, Transmit, Violation};
use crate::wire::{self, Channel, Envelope, Header, Kind, Lane, Packet, Path, Signal};
use crate::{KeyId, NodeId, StreamId};

const ME: NodeId = NodeId(0);
const A: NodeId = NodeId(1);
const B: NodeId = NodeId(2);
const C: NodeId = NodeId(3);
const D: NodeId = NodeId(4);

fn map(links: &[(NodeId, NodeId, u32)]) -> Topology {
    let mut topology = Topology::default();
    links.iter().for_each(|&(a, b, cost)| topology.link(a, b, cost));
    topology
}

fn bulk(destination: NodeId) -> Channel {
    Channel { destination, lane: Lane::BULK }
}

fn data(origin: NodeId, Channel { destination, lane }: Channel, sequence: u64) -> Envelope {
    Envelope { kind: Kind::DATA, lane, origin, destination, stream: StreamId(1), sequence }
}

struct Bench {
    switch: Switch,
    now: Instant,
}

impl Bench {
    fn new(topology: &Topology, capacity: u64, links_up: &[NodeId]) -> Self {
        let (mut switch, now) = (Switch::new(ME), Instant::now());
        switch.set_capacity(capacity);
        switch.set_topology(now, topology);
        links_up.iter().for_each(|&neighbour| switch.handle_link_up(now, neighbour));
        Self { switch, now }
    }

    /// This node is the hub, and the links to `links_up` are up.
    fn star(capacity: u64, links_up: &[NodeId]) -> Self {
        Self::new(&map(&[A, B, C, D].map(|spoke| (ME, spoke, 1))), capacity, links_up)
    }

    fn signal(&mut self, from: NodeId, signal: Signal) {
        self.switch.handle_signal(self.now, from, signal).unwrap();
    }

    fn reach(&mut self, from: NodeId, cost: u64, nodes: &[NodeId]) {
        self.signal(from, Signal::Reach(vec![Path { cost, nodes: nodes.to_vec() }]));
    }

    fn transmits(&mut self, to: NodeId, budget: u64) -> Vec<Transmit> {
        self.switch.settle(self.now);
        std::iter::from_fn(|| self.switch.poll_transmit(Lane::BULK, to, budget)).collect()
    }

    fn events(&mut self) -> Vec<Event> {
        self.switch.settle(self.now);
        std::iter::from_fn(|| self.switch.poll_event()).collect()
    }

    /// Asks for credit, and returns the new limit if there is one.
    fn credit(&mut self, from: NodeId, channel: Channel) -> Option<u64> {
        self.signal(from, Signal::Want(channel));
        self.transmits(from, 0).into_iter().find_map(|transmit| match transmit {
            Transmit::Signal(Signal::Credit(granted, limit)) if granted == channel => Some(limit),
            _ => None,
        })
    }

    /// Waits for the switch to ask for credit, and gives it.
    fn grant(&mut self, from: NodeId, channel: Channel, limit: u64) {
        assert!(self.transmits(from, 1).contains(&Transmit::Signal(Signal::Want(channel))));
        self.signal(from, Signal::Credit(channel, limit));
    }

    /// A packet comes from the last of `trail`, and is spooled if the switch says so.
    fn arrive(&mut self, trail: &[NodeId], envelope: Envelope) -> Result<Arrival, Violation> {
        let (origin_key, destination_key, salt) = (KeyId(0), KeyId(0), [0; 16]);
        let header = Header { version: 1, envelope, cipher: 0, origin_key, destination_key, salt, sealed_length: 0 };
        let mut bytes = Vec::new();
        wire::encode(&header, &mut bytes);
        bytes.resize(Packet::BODY_AT, 0);
        let mut packet = Packet::parse(&mut bytes).unwrap();
        trail.iter().for_each(|&hop| packet.stamp(hop));

        let arrival = self.switch.handle_packet(trail.last().copied().unwrap_or(A), &mut packet)?;
        if let Arrival::Relay(flow) = arrival {
            self.switch.handle_relay_spooled(flow, envelope.sequence..envelope.sequence + 1);
        }
        Ok(arrival)
    }

    /// A neighbour sends its own data for as long as it gets credit. Returns how many packets that was.
    fn fill(&mut self, from: NodeId, channel: Channel) -> u64 {
        let mut sent = 0;
        while let Some(limit) = self.credit(from, channel) {
            for sequence in std::mem::replace(&mut sent, limit)..limit {
                self.arrive(&[from], data(from, channel, sequence)).unwrap();
            }
        }
        sent
    }
}
