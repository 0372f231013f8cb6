//! What is wrong, and who must hear of it. No clock, disk or socket: time and news go in, [`Changes`] come out.
//!
//! Call [`Rules::handle_outcome`] for each new outcome, then [`Rules::handle_network`], then take the changes from
//! the [`Book`].

mod book;
mod conditions;
mod events;
mod finding;
mod silent;
#[cfg(test)]
mod tests;
mod workers;

use std::collections::BTreeMap;
use std::sync::Arc;

use ferry_protocol::monitor::{Heartbeat, Routes};
use jiff::{SignedDuration, Timestamp};

pub(super) use self::book::{Book, Case, Changes};
use super::{Ending, Settings};
use crate::store::Outcome;

/// After a longer gap between looks, the monitor was suspended or its clock was set: no node was silent.
const LONGEST_GAP: SignedDuration = SignedDuration::from_secs(30);

/// What the monitor knows of one node.
#[derive(Debug, Clone)]
pub(super) struct Sighting {
    pub(super) heartbeat: Option<Arc<Heartbeat>>,
    pub(super) heard: Option<Timestamp>,
}

pub(super) struct Network<'a> {
    pub(super) nodes: &'a BTreeMap<String, Sighting>,
    pub(super) routes: &'a Routes,
    /// Unless an override says otherwise.
    pub(super) silent_after: SignedDuration,
}

impl Network<'_> {
    fn heartbeat(&self, node: &str) -> Option<&Heartbeat> {
        self.nodes.get(node)?.heartbeat.as_deref()
    }

    fn is_heard(&self, now: Timestamp, node: &str) -> bool {
        self.nodes.get(node).and_then(|it| it.heard).is_some_and(|heard| now.duration_since(heard) < self.silent_after)
    }
}

pub(super) struct Rules {
    pub(super) book: Book,
    last_look: Timestamp,
    nodes: BTreeMap<String, Memory>,
    successes: workers::Successes,
}

/// What is kept of one node between looks.
struct Memory {
    /// Since when the monitor could have heard it.
    audible_since: Timestamp,
    judged: Option<Arc<Heartbeat>>,
    progress: conditions::Progress,
    adrift_since: Option<Timestamp>,
}

impl Rules {
    pub(super) fn new(book: Book, now: Timestamp) -> Self {
        Self { book, last_look: now, nodes: BTreeMap::new(), successes: BTreeMap::new() }
    }

    pub(super) fn handle_outcome(&mut self, now: Timestamp, network: &Network<'_>, node: &str, outcome: &Outcome) {
        events::judge(&mut self.book, now, network, node, outcome, &mut self.successes);
    }

    pub(super) fn handle_network(&mut self, now: Timestamp, network: &Network<'_>, settings: &Settings) {
        let was_away = now.duration_since(std::mem::replace(&mut self.last_look, now)).abs() > LONGEST_GAP;
        self.nodes.retain(|name, _| network.nodes.contains_key(name));
        self.book.end_all(now, Ending::Removed, |key| !network.nodes.contains_key(&key.node));

        for (name, sighting) in network.nodes {
            let fresh =
                || Memory { audible_since: now, judged: None, progress: Default::default(), adrift_since: None };
            let memory = self.nodes.entry(name.clone()).or_insert_with(fresh);
            if was_away {
                memory.audible_since = now;
            }
            // Only a new heartbeat is news, so the alerts of a silent node stay as they were.
            if let Some(heartbeat) = &sighting.heartbeat
                && !memory.judged.as_ref().is_some_and(|judged| Arc::ptr_eq(judged, heartbeat))
            {
                conditions::judge(&mut self.book, now, network, name, heartbeat, memory, settings);
                memory.judged = Some(heartbeat.clone());
            }
        }
        workers::judge(&mut self.book, now, network, &mut self.successes);
        silent::judge(&mut self.book, now, network, &mut self.nodes, settings);
        self.book.handle_time(now, settings.remind_every);
    }
}
