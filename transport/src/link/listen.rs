//! Taking calls from neighbours, and turning strangers away.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::{HANDSHAKE_TIME, Session, tls};
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::network::Link;

/// Past this many handshakes the oldest is dropped, so that idle strangers cannot lock a neighbour out.
const MAX_HANDSHAKES: usize = 128;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(500);

pub(crate) async fn bind(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|cause| Error::Listen { address: address.to_owned(), cause })
}

pub(super) async fn serve(hub: Arc<Hub>, address: &str, mut bound: Option<TcpListener>, stop: CancellationToken) {
    let listener = loop {
        match if let Some(listener) = bound.take() { Ok(listener) } else { bind(address).await } {
            Ok(listener) => break listener,
            Err(error) => hub.complaints.warn(error),
        }
        tokio::time::sleep(PAUSE_AFTER_ERROR).await;
    };
    tracing::info!("listening on {address}");

    let mut handshakes = VecDeque::<JoinHandle<()>>::new();
    loop {
        match listener.accept().await {
            Ok((socket, caller)) => {
                handshakes.retain(|handshake| !handshake.is_finished());
                if handshakes.len() >= MAX_HANDSHAKES {
                    handshakes.pop_front().inspect(JoinHandle::abort);
                }
                handshakes.push_back(tokio::spawn(greet(Arc::clone(&hub), socket, caller.ip(), stop.clone())));
            }
            Err(error) => {
                hub.complaints.warn(format_args!("cannot accept a connection on {address}: {error}"));
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
        }
    }
}

async fn greet(hub: Arc<Hub>, socket: TcpStream, caller: IpAddr, stop: CancellationToken) {
    let terms = hub.terms();
    let network = &terms.network;
    let expected =
        || network.nodes.iter().filter(|(name, _)| network.links.get(*name).is_some_and(Link::is_dialled_in));
    let pinned: Vec<_> = expected().flat_map(|(_, member)| member.keys.iter().copied()).collect();

    let handshake = async {
        match socket.peek(&mut [0]).await {
            Ok(1..) => Some(tls::accept(socket, &network.key, &pinned).await),
            _ => None,
        }
    };
    let cause = match tokio::time::timeout(HANDSHAKE_TIME, handshake).await {
        // It only tried the port, as `ferry check` and load balancers do.
        Ok(None) => return,
        Ok(Some(Ok(stream))) => {
            let key = tls::proven_key(&stream, &pinned);
            if let Some((neighbour, _)) =
                expected().find(|(_, member)| key.is_some_and(|key| member.keys.contains(&key)))
            {
                let session = Session { hub, neighbour: neighbour.clone(), key };
                tokio::spawn(async move { session.run_over_tls(stream, &stop).await });
            }
            return;
        }
        Ok(Some(Err(error))) => tls::explain(&error),
        Err(_) => "it did not finish the handshake in time".to_owned(),
    };
    hub.strangers.warn(format_args!("refused a connection from {caller}: {cause}"));
}
