//! A connection's inward half: frames into the switch and the spool.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::fmt::Display;
use std::time::Instant;

use bytes::{Bytes, BytesMut};
use ferry_protocol::crypto::SealError;
use ferry_protocol::stream::Body;
use ferry_protocol::switch::{Arrival, DEAD_AFTER, Inbound};
use ferry_protocol::wire::{Envelope, Frame, Kind, Lane, Packet};
use futures_util::{Stream, StreamExt};

use super::BATCH_BYTES;
use super::session::{Connection, Hangup};
use crate::error::Error;
use crate::network::Terms;
use crate::spool::Tenant;

impl Connection<'_> {
    pub(super) async fn receive(
        &self,
        frames: impl Stream<Item = Result<Frame, Hangup>> + Unpin,
    ) -> Result<Infallible, Hangup> {
        let mut batches = frames.ready_chunks(2 * BATCH_BYTES / self.packet_size.bytes());
        loop {
            let batch = tokio::time::timeout(DEAD_AFTER, batches.next()).await;
            let batch = batch.map_err(|_| Hangup::Silent)?.ok_or(Hangup::Closed)?;
            let terms = self.hub.terms();
            let mut intake = Intake::new(self, &terms);
            let outcome = batch.into_iter().try_for_each(|frame| intake.take(frame?));
            intake.finish()?;
            outcome?;
            // Lets the outward half answer, though there may be more to read.
            tokio::task::yield_now().await;
        }
    }
}

/// One batch of frames. The switch is settled once, at its end.
pub(super) struct Intake<'a> {
    link: &'a Connection<'a>,
    terms: &'a Terms,
    now: Instant,
    bytes: u64,
    /// The streams whose readers have new packets.
    fed: BTreeSet<Inbound>,
    /// Every packet is dear, as it has come through a folder. Otherwise only those on one-way paths are.
    is_dear: bool,
    /// Packets that are dear to send again. They count as spooled, and are acknowledged, only once they are synced.
    unsynced: HashMap<(Tenant, Lane), Vec<(u64, Bytes)>>,
    failure: Option<Error>,
    /// Why data on a one-way path was refused, if other settings here might let it in.
    pub(super) misfit: Option<String>,
}

impl<'a> Intake<'a> {
    pub(super) fn new(link: &'a Connection<'a>, terms: &'a Terms) -> Self {
        let is_dear = terms.network.links.get(link.neighbour).is_some_and(|link| link.folder.is_some());
        let (fed, unsynced) = Default::default();
        Self { link, terms, now: Instant::now(), bytes: 0, fed, is_dear, unsynced, failure: None, misfit: None }
    }

    pub(super) fn take(&mut self, frame: Frame) -> Result<(), Hangup> {
        match frame {
            Frame::Hello(hello) => self.link.handle_hello(hello),
            Frame::Signal(signal) => Ok(self.link.hub.lock().switch.handle_signal(self.now, self.link.id, signal)?),
            Frame::Packet(bytes) => self.take_packet(bytes),
        }
    }

    fn take_packet(&mut self, mut bytes: BytesMut) -> Result<(), Hangup> {
        let (hub, ours) = (self.link.hub, self.link.packet_size.bytes());
        if bytes.len() != ours {
            return Err(Hangup::PacketSize { theirs: bytes.len(), ours });
        }
        self.bytes += ours as u64;
        let mut packet = Packet::parse(&mut bytes)?;
        let envelope = packet.header.envelope;
        let (terms, neighbour) = (self.terms, self.link.neighbour);
        let refuse = |cause: &dyn Display| {
            let origin = terms.name(envelope.origin);
            hub.refusals.warn(format_args!("refused a packet from {origin}, brought by {neighbour}: {cause}"));
        };

        if envelope.kind != Kind::DATA {
            self.sync();
        }
        let mut state = hub.lock();
        let arrival = state.switch.handle_packet(self.link.id, &mut packet)?;
        let is_one_way = state.switch.is_one_way(envelope.origin, envelope.destination);
        let is_dear = self.is_dear || is_one_way;
        drop(state);
        let packets = envelope.sequence..envelope.sequence.saturating_add(1);
        match arrival {
            Arrival::Posted => {}
            Arrival::Discard(cause) => refuse(&cause),
            Arrival::Relay(flow) => {
                if self.store(Tenant::Relayed(flow), envelope, packet.bytes(), is_dear) {
                    hub.lock().switch.handle_relay_spooled(flow, packets);
                }
            }
            Arrival::Note => {
                let trail = packet.trail();
                match self.terms.keyring.open_note(packet) {
                    Ok(Some(opened)) => {
                        opened.objection.as_ref().inspect(|objection| refuse(objection));
                        hub.lock().switch.handle_note(self.now, envelope, trail, opened);
                    }
                    Ok(None) => {}
                    Err(cause) => refuse(&cause),
                }
            }
            Arrival::Data(inbound) => match self.terms.keyring.open(packet) {
                Ok(body) => {
                    self.take_body(inbound, envelope, body, is_dear).unwrap_or_else(|cause| refuse(&cause));
                    self.fed.insert(inbound);
                }
                Err(cause) => {
                    refuse(&cause);
                    if is_one_way && !matches!(cause, SealError::Forged | SealError::Wire(_)) {
                        self.misfit =
                            Some(format!("a packet from {} is refused: {cause}", terms.name(envelope.origin)));
                    }
                }
            },
        }
        Ok(())
    }

    fn take_body(
        &mut self,
        inbound: Inbound,
        envelope: Envelope,
        body: &[u8],
        is_dear: bool,
    ) -> Result<(), &'static str> {
        let Envelope { lane, sequence, .. } = envelope;
        let (hub, label) = (self.link.hub, Body::parse(body).map_err(|_| "its body is malformed")?.label);
        let mut state = hub.lock();
        let receiver = state.switch.open_receiver(lane, inbound, label);
        let receiver = receiver.ok_or("that node has too many streams open here; this one waits its turn")?;
        let is_repeat = receiver.has_seen(sequence);
        let is_wanted = receiver.wants(self.now, sequence);
        drop(state);

        if is_repeat {
            hub.note_repeat(&self.terms.name(inbound.origin));
        }
        if is_wanted && self.store(Tenant::Arrived(inbound), envelope, body, is_dear) {
            let packets = sequence..sequence.saturating_add(1);
            hub.lock().switch.receiver(inbound).into_iter().for_each(|it| it.handle_spooled(self.now, packets.clone()));
        }
        Ok(())
    }

    /// Returns whether the packet is spooled now. One that cannot be is dropped, and its origin sends it again.
    fn store(
        &mut self,
        tenant: Tenant,
        Envelope { lane, sequence, .. }: Envelope,
        content: &[u8],
        is_dear: bool,
    ) -> bool {
        // A slice would keep the whole of the link's buffer alive.
        let content = Bytes::copy_from_slice(content);
        if is_dear {
            self.unsynced.entry((tenant, lane)).or_default().push((sequence, content));
            return false;
        }
        let hub = self.link.hub;
        let stored = hub.spool.depot(tenant).put(self.now, sequence, content, self.link.packet_size.bytes());
        stored.inspect_err(|error| hub.complaints.warn(error)).is_ok()
    }

    fn sync(&mut self) {
        let hub = self.link.hub;
        for ((tenant, lane), packets) in self.unsynced.drain() {
            if let Err(error) = hub.spool.depot(tenant).put_durably(self.now, &packets) {
                self.failure = Some(error);
                continue;
            }
            let switch = &mut hub.lock().switch;
            for (sequence, content) in packets {
                match tenant {
                    Tenant::Relayed(flow) => switch.handle_relay_spooled(flow, sequence..sequence + 1),
                    Tenant::Arrived(inbound) => {
                        // Its reader may have let go of the stream in the meantime.
                        let label = Body::parse(&content).map(|body| body.label).unwrap_or_default();
                        if let Some(receiver) = switch.open_receiver(lane, inbound, label) {
                            receiver.handle_spooled(self.now, sequence..sequence + 1);
                        }
                    }
                }
            }
        }
    }

    /// After an error, the neighbour must keep all that it has brought.
    pub(super) fn finish(mut self) -> Result<(), Error> {
        self.sync();
        let Connection { hub, id, .. } = *self.link;
        hub.update(|state, _| {
            if self.failure.is_none() {
                state.switch.acknowledge(id);
            }
            state.links.entry(id).or_default().bytes_received += self.bytes;
        });
        self.fed.into_iter().for_each(|inbound| hub.wake_reader(inbound));
        self.failure.map_or(Ok(()), Err)
    }
}
