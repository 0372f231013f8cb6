//! A snapshot of a node's links and queues.

use std::collections::BTreeMap;
use std::time::Duration;

use ferry_protocol::NodeId;
use ferry_protocol::monitor::{Direction, Queue};
use ferry_protocol::wire::Lane;
use serde::{Deserialize, Serialize};

use crate::hub::Hub;

/// Long enough for three probes.
const SILENCE: Duration = Duration::from_secs(10);
const REFUSALS_SHOWN: usize = 8;

/// Sizes are in bytes, counting every packet as full. The spool and the queues are those of data, not of express streams.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub routes_hash: String,
    pub spool_used: u64,
    /// `spool_limit`, or less if the disk has less.
    pub spool_capacity: u64,
    pub links: Vec<LinkStatus>,
    pub queues: Vec<Queue>,
    /// Packets and connections that were turned away in the last minute. Their senders may not know why.
    #[serde(default)]
    pub refused: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkStatus {
    pub neighbour: String,
    /// `None` if the neighbour dials, or the link is a folder.
    pub dials: Option<String>,
    pub folder: Option<String>,
    /// Set if it is one-way.
    pub direction: Option<Direction>,
    pub up: bool,
    pub since: Option<jiff::Timestamp>,
    /// Why it is down, or holds data back.
    pub problem: Option<String>,
    /// The neighbour's, as of its last connection.
    pub routes_hash: Option<String>,
    pub sent: u64,
    pub received: u64,
}

pub(crate) fn snapshot(hub: &Hub) -> Status {
    let refused = [&hub.refusals, &hub.strangers].map(|it| it.latest_warnings(REFUSALS_SHOWN)).concat();
    let (terms, state) = (hub.terms(), hub.lock());
    let (network, switch) = (&terms.network, &state.switch);
    let (me, packet) = (NodeId::of(&network.me), network.packet_size.bytes() as u64);

    let own = switch
        .senders()
        .filter(|(_, it)| it.channel().lane == Lane::BULK)
        .map(|(_, it)| (me, it.channel().destination, it.unsent(), it.held().saturating_sub(it.unsent())));
    let relayed = switch.flows().filter(|(flow, _)| flow.channel.lane == Lane::BULK);
    let relayed = relayed.map(|(flow, held)| (flow.origin, flow.channel.destination, held, 0));
    let arrived = switch.receivers().filter(|(_, receiver)| receiver.lane() == Lane::BULK);
    let arrived = arrived.map(|(inbound, receiver)| (inbound.origin, me, receiver.held(), 0));
    let mut queues = BTreeMap::new();
    for (origin, destination, waiting, unconfirmed) in own.chain(relayed).chain(arrived) {
        let queue = queues.entry((origin, destination)).or_insert_with(|| Queue {
            origin: terms.name(origin),
            destination: terms.name(destination),
            waiting: 0,
            unconfirmed: 0,
            next_hop: switch.next_hop(destination).filter(|&hop| hop != me).map(|hop| terms.name(hop)),
            reachable: switch.live_path(destination).is_some(),
        });
        queue.waiting += waiting * packet;
        queue.unconfirmed += unconfirmed * packet;
    }

    let links = network.links.iter().map(|(neighbour, link)| {
        let health = state.links.get(&NodeId::of(neighbour));
        let shut = || terms.shut_window(neighbour).map(|window| format!("data waits for its window, {window}"));
        LinkStatus {
            neighbour: neighbour.clone(),
            dials: link.dial.clone(),
            folder: link.folder.as_ref().map(|folder| folder.path.display().to_string()),
            direction: link.direction,
            up: health.is_some_and(|it| it.is_up),
            since: health.and_then(|it| it.since),
            problem: health.and_then(|it| it.cause.clone().or(it.blockage.clone()).or(it.remark.clone())).or_else(shut),
            routes_hash: health.and_then(|it| it.routes_hash).map(spell_hash),
            sent: health.map_or(0, |it| it.bytes_sent),
            received: health.map_or(0, |it| it.bytes_received),
        }
    });
    Status {
        routes_hash: spell_hash(network.routes_hash),
        spool_used: queues.values().map(|queue| queue.waiting + queue.unconfirmed).sum(),
        spool_capacity: state.capacity_bytes,
        links: links.collect(),
        queues: queues.into_values().filter(|queue| queue.waiting + queue.unconfirmed > 0).collect(),
        refused,
    }
}

/// Why data for `destination` cannot get there now, if that is so.
pub(crate) fn obstacle(hub: &Hub, destination: &str) -> Option<String> {
    let (terms, state, id) = (hub.terms(), hub.lock(), NodeId::of(destination));
    let hop = state.switch.next_hop(id).map(|hop| terms.name(hop));
    if let Some((hop, window)) = hop.as_ref().and_then(|hop| Some((hop, terms.shut_window(hop)?))) {
        return Some(format!("the link to {hop} carries data only in its window, {window}"));
    }
    if let Some(blockage) = hop.as_ref().and_then(|hop| state.links.get(&NodeId::of(hop))?.blockage.clone()) {
        return Some(blockage);
    }
    if state.switch.live_path(id).is_some() {
        // A node that cannot open this one's packets cannot seal a refusal for it either.
        return state.switch.unanswered_since(id).filter(|since| since.elapsed() >= SILENCE).map(|_| {
            format!(
                "{destination} does not answer, although the path to it is up; see that `ferry status` there shows \
                 routes {}, and read its log. It may also just be busy",
                spell_hash(terms.network.routes_hash)
            )
        });
    }
    let down = terms.network.links.keys().filter_map(|neighbour| match state.links.get(&NodeId::of(neighbour)) {
        Some(health) if health.is_up => None,
        health => Some(match health.and_then(|it| it.cause.as_ref()) {
            Some(cause) => format!("the link to {neighbour} is down: {cause}"),
            None => format!("the link to {neighbour} is down"),
        }),
    });
    let down: Vec<_> = down.collect();
    Some(match hop {
        Some(hop) => format!("{destination} is unreachable; {hop} holds the data until it is back"),
        None if down.is_empty() => format!("{destination} is unreachable: routes.toml has no way there"),
        None => format!("{destination} is unreachable: {}", down.join("; ")),
    })
}

pub fn spell_hash(routes_hash: u64) -> String {
    format!("{routes_hash:016x}")
}
