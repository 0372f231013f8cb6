//! A connection's outward half: what the switch chooses, read from the spool, sealed and sent.

use std::convert::Infallible;
use std::ops::Range;
use std::time::{Duration, Instant};

use ferry_platform::socket::Unsent;
use ferry_protocol::crypto::SealError;
use ferry_protocol::switch::{FlowId, Transmit};
use ferry_protocol::wire::{Envelope, Frame, Lane, WireError};
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::BATCH_BYTES;
use super::depth::Depth;
use super::pace::Pace;
use super::session::{Connection, Hangup, hello};
use crate::hub::random;
use crate::network::Terms;
use crate::spool::Tenant;

/// How often a link with nothing to do looks whether its window has opened.
const GLANCE: Duration = Duration::from_secs(1);

impl Connection<'_> {
    pub(super) async fn transmit(
        &self,
        mut writer: impl AsyncWrite + Unpin,
        unsent: Option<Unsent>,
        mut routes_hash: u64,
    ) -> Result<Infallible, Hangup> {
        let (mut out, mut buffer, mut pace) = (Vec::new(), Vec::new(), Pace::new(Instant::now()));
        let limit_unsent = |depth: &Depth| unsent.as_ref().map_or(Ok(()), |unsent| unsent.limit(depth.bytes()));
        let mut depth = Depth::new(Instant::now());
        limit_unsent(&depth)?;
        loop {
            let (terms, now) = (self.hub.terms(), Instant::now());
            let rate = terms.network.links.get(self.neighbour).and_then(|link| link.rate);
            let allowance = rate.map_or(Ok(u64::MAX), |rate| pace.allowance(now, rate));
            // A window is for data. Outside it, a node can still be watched and stopped.
            let lowest = if terms.shut_window(self.neighbour).is_some() { Lane::EXPRESS } else { Lane::BULK };

            out.clear();
            if std::mem::replace(&mut routes_hash, terms.network.routes_hash) != routes_hash {
                hello(&terms).encode(&mut out);
            }
            let batch = allowance.unwrap_or(0).min(BATCH_BYTES.min(depth.bytes() / 2) as u64);
            let budget = batch.div_ceil(self.packet_size.bytes() as u64);
            let packets = Outflow::new(self, &terms, &mut out).fill(lowest, budget, &mut buffer);
            if out.is_empty() {
                let _ =
                    tokio::time::timeout_at(allowance.err().unwrap_or(now + GLANCE).into(), self.has_work.notified())
                        .await;
                continue;
            }

            let bytes = packets as usize * self.packet_size.bytes();
            rate.inspect(|&rate| pace.spend(bytes, rate));
            self.hub.update(|state, _| state.links.entry(self.id).or_default().bytes_sent += bytes as u64);
            writer.write_all(&out).await?;
            writer.flush().await?;
            if depth.handle_written(Instant::now(), out.len()) {
                limit_unsent(&depth)?;
            }
            tokio::task::yield_now().await;
        }
    }
}

/// One batch of frames.
pub(super) struct Outflow<'a> {
    link: &'a Connection<'a>,
    terms: &'a Terms,
    out: &'a mut Vec<u8>,
    packets: u64,
}

impl<'a> Outflow<'a> {
    pub(super) fn new(link: &'a Connection<'a>, terms: &'a Terms, out: &'a mut Vec<u8>) -> Self {
        Self { link, terms, out, packets: 0 }
    }

    /// Encodes what is ready, with at most `budget` data packets. Returns how many packets that made.
    fn fill(mut self, lowest: Lane, mut budget: u64, buffer: &mut Vec<u8>) -> u64 {
        let Connection { hub, id, .. } = *self.link;
        while self.out.len() < 2 * BATCH_BYTES {
            let Some(transmit) = hub.lock().switch.poll_transmit(lowest, id, budget) else { break };
            budget -= self.add(transmit, buffer);
        }
        self.packets
    }

    /// Returns how many data packets were asked for, whether or not they could be read.
    pub(super) fn add(&mut self, transmit: Transmit, buffer: &mut Vec<u8>) -> u64 {
        let before = self.packets;
        let asked = match transmit {
            Transmit::Signal(signal) => {
                signal.encode(self.out);
                return 0;
            }
            Transmit::Note(envelope, note) => {
                let keyring = &self.terms.keyring;
                self.packet(|out| keyring.seal_note(envelope, random(), &note, out))
                    .unwrap_or_else(|error| self.cannot_seal(envelope, &error));
                return 0;
            }
            Transmit::Sealed(packet) => {
                self.forward(&packet);
                return 0;
            }
            Transmit::Own(envelope, packets) => self.own(envelope, packets, buffer),
            Transmit::Relayed(flow, packets) => self.relayed(flow, packets, buffer),
        };
        if let skipped @ 1.. = asked - (self.packets - before) {
            self.link.hub.update(|state, _| state.switch.handle_unreadable(self.link.id, skipped));
        }
        asked
    }

    fn own(&mut self, envelope: Envelope, packets: Range<u64>, buffer: &mut Vec<u8>) -> u64 {
        let (hub, keyring, asked) = (self.link.hub, &self.terms.keyring, packets.end - packets.start);
        let Some(journal) = hub.spool.journal(envelope.stream) else { return asked };
        journal.read(packets, buffer, |sequence, body| {
            let envelope = Envelope { sequence, ..envelope };
            let damage = match body.map(|body| self.packet(|out| keyring.seal(envelope, random(), body, out))) {
                Some(Ok(())) => return,
                Some(Err(SealError::Wire(WireError::TooLong { .. }))) => "is larger than the new packet_size",
                Some(Err(error)) => return self.cannot_seal(envelope, &error),
                None => "is damaged in the spool",
            };
            // A receipt may have freed the packet in the meantime.
            if hub.lock().switch.sender(envelope.stream).is_some_and(|it| it.progress().staged.needed() <= sequence) {
                journal.report_damage(format!("packet {sequence} {damage}"));
                hub.wake_owner(envelope.stream);
            } else if journal.is_presumed() {
                journal.report_unsent();
            }
        });
        asked
    }

    fn relayed(&mut self, flow: FlowId, packets: Range<u64>, buffer: &mut Vec<u8>) -> u64 {
        let (hub, asked) = (self.link.hub, packets.end - packets.start);
        hub.spool.depot(Tenant::Relayed(flow)).read(packets, buffer, |_, packet| match packet {
            Some(packet) => self.forward(packet),
            None => {
                let origin = self.terms.name(flow.origin);
                hub.complaints.warn(format_args!("a spooled packet is lost or damaged; {origin} has to send it again"));
            }
        });
        asked
    }

    /// One that no longer fits `packet_size` is left out.
    fn forward(&mut self, packet: &[u8]) {
        let _ = self.packet(|out| {
            out.extend_from_slice(packet);
            Ok(())
        });
    }

    fn packet(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<(), SealError>) -> Result<(), SealError> {
        Frame::encode_packet(self.link.packet_size, self.out, write).inspect(|()| self.packets += 1)
    }

    fn cannot_seal(&self, envelope: Envelope, error: &SealError) {
        let destination = self.terms.name(envelope.destination);
        self.link.hub.complaints.warn(format_args!("cannot seal a packet for {destination}: {error}"));
    }
}
