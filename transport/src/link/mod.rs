//! Links to neighbours: dialling, listening, tending folders, and keeping all three in step with the routes.

mod depth;
mod dial;
mod folder;
mod listen;
mod pace;
mod receive;
mod session;
mod tls;
mod transmit;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ferry_protocol::NodeId;
use ferry_protocol::monitor::Direction;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};

pub(crate) use listen::bind;
use session::Session;

use crate::hub::Hub;
use crate::network::LinkFolder;

/// About this much is read, sealed and written at a time.
const BATCH_BYTES: usize = 256 << 10;
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

/// What is known of the link to one neighbour, across its connections.
#[derive(Default)]
pub(crate) struct Health {
    pub(crate) has_work: Arc<Notify>,
    pub(crate) is_up: bool,
    pub(crate) since: Option<jiff::Timestamp>,
    /// Why it is down.
    pub(crate) cause: Option<String>,
    /// Why a folder that is up takes no more data.
    pub(crate) blockage: Option<String>,
    /// What is wrong with the files that have come through a folder.
    pub(crate) remark: Option<String>,
    pub(crate) routes_hash: Option<u64>,
    pub(crate) bytes_sent: u64,
    pub(crate) bytes_received: u64,
    /// A new connection ends the one before it, and waits for its turn.
    latest: CancellationToken,
    turn: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Duty {
    Listen(String),
    Dial {
        neighbour: String,
        address: String,
    },
    Folder {
        neighbour: String,
        folder: LinkFolder,
        direction: Option<Direction>,
    },
    /// The link to itself, over which a node reaches its own inboxes.
    Loop,
}

/// Runs until `stop`. `listener` is already bound to the network's present address.
pub(crate) async fn supervise(hub: Arc<Hub>, mut listener: Option<TcpListener>, stop: CancellationToken) {
    let mut changes = hub.terms.subscribe();
    let mut running = HashMap::<Duty, DropGuard>::new();
    loop {
        let terms = Arc::clone(&changes.borrow_and_update());
        let links = terms.network.links.iter().filter_map(|(neighbour, link)| {
            let (neighbour, direction) = (neighbour.clone(), link.direction);
            Some(match link.folder.clone() {
                Some(folder) => Duty::Folder { neighbour, folder, direction },
                None => Duty::Dial { neighbour, address: link.dial.clone()? },
            })
        });
        let duties: Vec<_> = links.chain(terms.network.listen.clone().map(Duty::Listen)).chain([Duty::Loop]).collect();
        running.retain(|duty, _| duties.contains(duty));
        for duty in duties {
            running.entry(duty).or_insert_with_key(|duty| {
                let (hub, stop) = (Arc::clone(&hub), stop.child_token());
                let listener = listener.take_if(|_| matches!(duty, Duty::Listen(_)));
                tokio::spawn(stop.clone().run_until_cancelled_owned(perform(
                    hub,
                    duty.clone(),
                    listener,
                    stop.clone(),
                )));
                stop.drop_guard()
            });
        }
        if stop.run_until_cancelled(changes.changed()).await.is_none() {
            return;
        }
    }
}

async fn perform(hub: Arc<Hub>, duty: Duty, listener: Option<TcpListener>, stop: CancellationToken) {
    match duty {
        Duty::Listen(address) => listen::serve(hub, &address, listener, stop).await,
        Duty::Dial { neighbour, address } => dial::keep_dialling(hub, &neighbour, &address, stop).await,
        Duty::Folder { neighbour, folder, direction } => {
            let tend = move || folder::tend(&hub, &neighbour, &folder, direction, &stop);
            let _ = tokio::task::spawn_blocking(tend).await;
        }
        Duty::Loop => loop {
            let (writer, reader) = tokio_util::io::simplex::new(2 * BATCH_BYTES);
            let session = Session { hub: Arc::clone(&hub), neighbour: hub.terms().network.me.clone(), key: None };
            session.run(tokio::io::join(reader, writer), None, &stop).await;
        },
    }
}

/// Records why a link is down, and logs it if that is news.
fn report_down(hub: &Hub, neighbour: &str, cause: String) {
    let before = hub.lock().links.entry(NodeId::of(neighbour)).or_default().cause.replace(cause.clone());
    if before.as_ref() != Some(&cause) {
        hub.complaints.warn(format_args!("link to {neighbour} is down: {cause}"));
    }
}
