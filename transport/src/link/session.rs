//! One connection to a neighbour, from its greeting to its end.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use bytes::BytesMut;
use ferry_platform::socket::Unsent;
use ferry_protocol::NodeId;
use ferry_protocol::crypto::PublicKey;
use ferry_protocol::switch::{DEAD_AFTER, Violation};
use ferry_protocol::wire::{self, Frame, Hello, PacketSize, WireError};
use futures_util::StreamExt;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;
use tokio_util::codec::{Decoder, FramedRead};
use tokio_util::sync::CancellationToken;

use super::{report_down, tls};
use crate::hub::Hub;
use crate::network::Terms;

/// Why a connection ended.
#[derive(Debug, thiserror::Error)]
pub(super) enum Hangup {
    #[error("{}", tls::explain(.0))]
    Io(#[from] io::Error),
    #[error("it closed the connection")]
    Closed,
    #[error("nothing came from it for {} seconds", DEAD_AFTER.as_secs())]
    Silent,
    #[error("it did not begin with a greeting")]
    NoHello,
    #[error("its packet_size is {theirs} bytes and this node's is {ours}; install the same routes.toml on both")]
    PacketSize { theirs: usize, ours: usize },
    #[error("it sent a bad frame: {0}")]
    Frame(#[from] WireError),
    #[error(transparent)]
    Violation(#[from] Violation),
    #[error("this node cannot store what it sends: {0}")]
    Spool(#[from] crate::Error),
    #[error("routes.toml has changed")]
    RoutesChanged,
    #[error("a newer connection took its place")]
    Replaced,
    #[error("this node has closed it")]
    Stopped,
}

pub(super) struct Session {
    pub(super) hub: Arc<Hub>,
    pub(super) neighbour: String,
    /// The key that the neighbour proved. `None` on a node's link to itself.
    pub(super) key: Option<PublicKey>,
}

/// A session that has been greeted, and has the link to itself.
pub(super) struct Connection<'a> {
    pub(super) hub: &'a Arc<Hub>,
    pub(super) neighbour: &'a str,
    pub(super) id: NodeId,
    pub(super) packet_size: PacketSize,
    pub(super) has_work: Arc<Notify>,
}

impl Session {
    pub(super) async fn run_over_tls(self, stream: tls::Stream, stop: &CancellationToken) {
        let unsent = tls::unsent(&stream);
        self.run(stream, unsent, stop).await;
    }

    /// Runs on a thread of its own, where waiting for the disk holds up no other link.
    pub(super) async fn run(
        self,
        stream: impl AsyncRead + AsyncWrite + Send + 'static,
        unsent: Option<Unsent>,
        stop: &CancellationToken,
    ) {
        let (runtime, stop) = (tokio::runtime::Handle::current(), stop.clone());
        let session = tokio::task::spawn_blocking(move || {
            let Err(hangup) = runtime.block_on(self.converse(stream, unsent, &stop));
            if self.key.is_some() && !matches!(hangup, Hangup::Stopped | Hangup::Replaced) {
                report_down(&self.hub, &self.neighbour, hangup.to_string());
            }
        });
        let _ = session.await;
    }

    async fn converse(
        &self,
        stream: impl AsyncRead + AsyncWrite,
        unsent: Option<Unsent>,
        stop: &CancellationToken,
    ) -> Result<Infallible, Hangup> {
        let (hub, id, terms) = (&self.hub, NodeId::of(&self.neighbour), self.hub.terms());
        let packet_size = terms.network.packet_size;
        let (reader, mut writer) = tokio::io::split(stream);
        let mut frames = FramedRead::with_capacity(reader, Frames, 64 << 10);

        let mut greeting = Vec::new();
        hello(&terms).encode(&mut greeting);
        writer.write_all(&greeting).await?;
        writer.flush().await?;
        let first = stop.run_until_cancelled(tokio::time::timeout(DEAD_AFTER, frames.next())).await;
        let first = first.ok_or(Hangup::Stopped)?.map_err(|_| Hangup::Silent)?.ok_or(Hangup::Closed)??;
        let Frame::Hello(theirs) = first else { return Err(Hangup::NoHello) };

        let replaced = CancellationToken::new();
        let (turn, has_work) = {
            let mut state = hub.lock();
            let health = state.links.entry(id).or_default();
            std::mem::replace(&mut health.latest, replaced.clone()).cancel();
            (Arc::clone(&health.turn), Arc::clone(&health.has_work))
        };
        let _turn = turn.lock().await;
        let connection = Connection { hub, neighbour: &self.neighbour, id, packet_size, has_work };
        connection.handle_hello(theirs)?;

        connection.set_up(true);
        if self.key.is_some() {
            tracing::info!("link to {} is up", self.neighbour);
        }
        let ending = tokio::select! {
            ending = connection.receive(frames) => ending,
            ending = connection.transmit(writer, unsent, terms.network.routes_hash) => ending,
            () = self.outlawed(packet_size, &connection.has_work) => Err(Hangup::RoutesChanged),
            () = replaced.cancelled() => Err(Hangup::Replaced),
            () = stop.cancelled() => Err(Hangup::Stopped),
        };
        connection.set_up(false);
        ending
    }

    /// Returns once the routes no longer allow this connection.
    async fn outlawed(&self, packet_size: PacketSize, has_work: &Notify) {
        let mut changes = self.hub.terms.subscribe();
        loop {
            let terms = Arc::clone(&changes.borrow_and_update());
            let network = &terms.network;
            let is_pinned = |key| network.nodes.get(&self.neighbour).is_some_and(|member| member.keys.contains(&key));
            let is_wired = network.links.get(&self.neighbour).is_some_and(|link| link.folder.is_none());
            let is_allowed = self.key.is_none_or(|key| is_wired && is_pinned(key));
            if !is_allowed || network.packet_size != packet_size || changes.changed().await.is_err() {
                return;
            }
            has_work.notify_one();
        }
    }
}

impl Connection<'_> {
    /// A neighbour greets first, and again whenever its routes change.
    pub(super) fn handle_hello(&self, hello: Hello) -> Result<(), Hangup> {
        let (theirs, ours) = (hello.packet_size as usize, self.packet_size.bytes());
        // A later version speaks this one to an older neighbour, so only an earlier one is an obstacle.
        if hello.version < wire::VERSION {
            return Err(WireError::Version { found: hello.version }.into());
        }
        if theirs != ours {
            return Err(Hangup::PacketSize { theirs, ours });
        }
        self.hub.lock().links.entry(self.id).or_default().routes_hash = Some(hello.routes_hash);
        Ok(())
    }

    fn set_up(&self, is_up: bool) {
        self.hub.update(|state, now| {
            let health = state.links.entry(self.id).or_default();
            (health.is_up, health.since, health.cause) = (is_up, Some(jiff::Timestamp::now()), None);
            if is_up { state.switch.handle_link_up(now, self.id) } else { state.switch.handle_link_down(now, self.id) }
        });
    }
}

pub(super) fn hello(terms: &Terms) -> Hello {
    let network = &terms.network;
    Hello { version: wire::VERSION, packet_size: network.packet_size.bytes() as u32, routes_hash: network.routes_hash }
}

struct Frames;

impl Decoder for Frames {
    type Item = Frame;
    type Error = Hangup;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<Frame>, Hangup> {
        Ok(Frame::decode(buffer)?)
    }
}
