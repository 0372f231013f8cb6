//! Durable, ordered streams of opaque messages between Ferry nodes.
//!
//! This crate drives the state machines of `ferry-protocol` with real disks, sockets and clocks. Links and timers run
//! on tokio. The two ends of a stream, [`Outgoing`] and [`Incoming`], block, and each belongs to one thread.

mod complaints;
mod error;
mod hub;
mod incoming;
mod janitor;
mod link;
mod network;
mod one_way;
mod outgoing;
mod positions;
mod recovery;
mod spool;
mod status;
mod writer;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ferry_protocol::NodeId;
use ferry_protocol::stream::{Backlog, MAX_LABEL};
use ferry_protocol::wire::Lane;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use error::Error;
pub use incoming::{Incoming, Next};
pub use network::{Link, LinkFolder, Member, Network, Retention, Window};
pub use one_way::{Arriving, Departed};
pub use outgoing::{Breach, Outgoing, Standing, Valve};
pub use spool::{Commit, MAX_CURSOR};
pub use status::{LinkStatus, Status, spell_hash};
pub use writer::Writer;

use error::Result;
use hub::Hub;
use network::Terms;
use positions::Positions;
use spool::{Journal, Spool};

/// For the fuzzer.
#[doc(hidden)]
pub mod testing {
    pub use crate::spool::fuzzing::recover;
}

/// How long a clean stop waits for the disk. Stopping without it is as safe as a crash.
const STOP_TIME: Duration = Duration::from_secs(3);

/// One node's place in the network: origin, relay and destination at once.
pub struct Transport {
    hub: Arc<Hub>,
    stop: CancellationToken,
    disk_work: TaskTracker,
}

impl Transport {
    /// Opens the state in `folder`, which no other process may be using, and brings up the links.
    ///
    /// Returns the streams that were open when the node last stopped. Any but an express one sends nothing until its
    /// [`Valve`] is opened. `on_incoming` gets each stream that arrives for this node, and must hand it to another thread.
    pub async fn start(
        folder: &Path,
        network: Network,
        on_incoming: impl Fn(Incoming) + Send + Sync + 'static,
    ) -> Result<(Self, Vec<Outgoing>)> {
        let listener = match &network.listen {
            Some(address) => Some(link::bind(address).await?),
            None => None,
        };
        let hub = Arc::new(Hub::new(Spool::open(folder.join("spool"))?, network, Box::new(on_incoming)));
        let positions = Positions::open(folder.join("positions"));
        let streams = recovery::recover(&hub, &positions)?;
        janitor::measure_capacity(&hub)?;

        let transport = Self { hub, stop: CancellationToken::new(), disk_work: TaskTracker::new() };
        let share = || (Arc::clone(&transport.hub), transport.stop.clone());
        let (hub, stop) = share();
        transport.disk_work.spawn_blocking(move || janitor::run(&hub, &stop));
        let (hub, stop) = share();
        transport.disk_work.spawn_blocking(move || positions.keep(&hub, &stop));
        let (hub, stop) = share();
        tokio::spawn(stop.run_until_cancelled_owned(hub.keep_time()));
        let (hub, stop) = share();
        tokio::spawn(link::supervise(hub, listener, stop));
        Ok((transport, streams))
    }

    /// Takes effect at once. Connections that the new network still allows stay up. The node's name must not change.
    pub fn reconfigure(&self, network: Network) {
        let terms = Arc::new(Terms::new(network));
        self.hub.terms.send_replace(Arc::clone(&terms));
        self.hub.update(|state, now| state.switch.set_topology(now, &terms.network.topology));
    }

    /// Begins a stream whose first commit holds `cursor`. The destination's reader sees `label`.
    pub fn open(&self, destination: &str, label: Vec<u8>, cursor: Vec<u8>) -> Result<Outgoing> {
        self.open_in(Lane::BULK, destination, label, cursor)
    }

    /// As [`open`](Self::open), for a trickle that overtakes data, passes full spools and shut windows, and is left
    /// out of the [`Status`]. Its writer must bound what it has unconfirmed.
    pub fn open_express(&self, destination: &str, label: Vec<u8>, cursor: Vec<u8>) -> Result<Outgoing> {
        self.open_in(Lane::EXPRESS, destination, label, cursor)
    }

    fn open_in(&self, lane: Lane, destination: &str, label: Vec<u8>, cursor: Vec<u8>) -> Result<Outgoing> {
        error::at_most("node's name", destination.as_bytes(), MAX_LABEL)?;
        error::at_most("label", &label, MAX_LABEL)?;
        error::at_most("cursor", &cursor, MAX_CURSOR)?;
        let stream = hub::random_id();
        let journal = Journal::create(self.hub.spool.journal_folder(stream), destination, lane, label, cursor)?;
        Ok(recovery::enlist(&self.hub, stream, journal, Backlog::default(), false))
    }

    pub fn status(&self) -> Status {
        status::snapshot(&self.hub)
    }

    /// Why data for `destination` cannot get there now, if that is so.
    pub fn obstacle(&self, destination: &str) -> Option<String> {
        status::obstacle(&self.hub, destination)
    }

    /// Whether every link on some way to `destination` is up.
    pub fn is_reachable(&self, destination: &str) -> bool {
        self.hub.lock().switch.live_path(NodeId::of(destination)).is_some()
    }

    /// The neighbour that takes packets for `destination` now.
    pub fn next_hop(&self, destination: &str) -> Option<String> {
        let hop = self.hub.lock().switch.next_hop(NodeId::of(destination));
        hop.map(|hop| self.hub.terms().name(hop))
    }

    /// Asks `node` for an answer. Returns the nodes that passed the question on, this one first.
    pub async fn echo(&self, node: &str, patience: Duration) -> Option<Vec<String>> {
        let (id, (answer, answered)) = (hub::random_id(), oneshot::channel());
        self.hub.update(|state, _| {
            state.echoes.retain(|_, asker| !asker.is_closed());
            state.echoes.insert(id, answer);
            state.switch.send_echo(NodeId::of(node), id);
        });
        let trail = tokio::time::timeout(patience, answered).await.ok()?.ok()?;
        let terms = self.hub.terms();
        Some(trail.latest.into_iter().map(|hop| terms.name(hop)).collect())
    }

    /// Closes the links, and writes out what is held only in memory.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.disk_work.close();
        let _ = tokio::time::timeout(STOP_TIME, self.disk_work.wait()).await;
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}
