//! Turning the switch's transmits into frames, and the mishaps that packets meet as they leave.

use std::time::Duration;

use ferry_protocol::switch::Transmit;
use ferry_protocol::testing::HEADER_BYTES;
use ferry_protocol::wire::{Envelope, Frame, Lane, Note, PacketSize, Signal, WireError};

use crate::agenda::Step;
use crate::failure::{Failure, Verdict};
use crate::faults::Fault;
use crate::plan::node_id;
use crate::planted::Bug;
use crate::world::World;

pub(crate) fn packet_size() -> PacketSize {
    PacketSize::new(PacketSize::MIN).expect("the smallest size is a size")
}

/// Frames that leave together.
struct Batch {
    link: usize,
    from: usize,
    bytes: Vec<u8>,
    packets: u32,
}

impl Batch {
    fn push(&mut self, packet: &[u8]) {
        let copy = |out: &mut Vec<u8>| {
            out.extend_from_slice(packet);
            Ok::<_, WireError>(())
        };
        Frame::encode_packet(packet_size(), &mut self.bytes, copy).expect("every packet fits");
        self.packets += 1;
    }
}

impl World<'_> {
    /// Sends what the link takes now. Returns whether the switch has had more input.
    pub(crate) fn transmit(&mut self, from: usize, to: usize) -> Result<bool, Failure> {
        let link = self.plan.link_between(from, to).expect("a ready link is on the map");
        let is_busy = self.links[link].end(from).busy_until > self.agenda.elapsed();
        let mut budget = if is_busy { 0 } else { self.dice.pick(&[1, 4, 16, 64]) };
        let mut batch = Batch { link, from, bytes: Vec::new(), packets: 0 };
        let mut has_handled = false;

        while let Some(transmit) = self.nodes[from].running().poll_transmit(Lane::BULK, node_id(to), budget) {
            // The network says when a cut is noticed, so a ping would only cost a step.
            if transmit == Transmit::Signal(Signal::Ping) {
                continue;
            }
            self.trace(|| match &transmit {
                Transmit::Sealed(packet) => format!("{from} > {to}: a sealed note of kind {}", packet[1]),
                other => format!("{from} > {to}: {other:?}"),
            });
            let (polled, left) = self.encode(transmit, &mut batch)?;
            budget -= polled;
            if left < polled {
                self.nodes[from].running().handle_unreadable(node_id(to), polled - left);
                has_handled = true;
            }
        }
        if !batch.bytes.is_empty() {
            self.send(link, from, batch.bytes, batch.packets);
        }
        if budget == 0 {
            let free_at = self.links[link].end(from).busy_until;
            self.wake_by(from, free_at);
        }
        Ok(has_handled)
    }

    pub(crate) fn repeat_note(&mut self, link: usize, from: usize, packet: &[u8]) -> Verdict {
        let mut batch = Batch { link, from, bytes: Vec::new(), packets: 0 };
        batch.push(packet);
        self.disturb();
        self.send(link, from, batch.bytes, batch.packets);
        Ok(())
    }

    /// Returns how many data packets `transmit` names, and how many of them left.
    fn encode(&mut self, transmit: Transmit, batch: &mut Batch) -> Result<(u64, u64), Failure> {
        let (link, from, before) = (batch.link, batch.from, batch.packets);
        let repeat_note = |packet| Some(Step::RepeatNote { link, from, packet });
        let data = match transmit {
            Transmit::Signal(signal) => {
                signal.encode(&mut batch.bytes);
                return Ok((0, 0));
            }
            Transmit::Note(envelope, note) => {
                let packet = self.seal_note(from, envelope, note);
                self.leave(batch, packet, repeat_note);
                return Ok((0, 0));
            }
            Transmit::Sealed(packet) => {
                self.leave(batch, packet, repeat_note);
                return Ok((0, 0));
            }
            Transmit::Own(envelope, packets) => {
                for sequence in packets.clone() {
                    let packet = self.seal_data(from, Envelope { sequence, ..envelope })?;
                    self.leave(batch, packet, |_| None);
                }
                packets
            }
            Transmit::Relayed(flow, packets) => {
                for sequence in packets.clone() {
                    if let Some(packet) = self.nodes[from].relayed.get(&(flow, sequence)).cloned() {
                        self.leave(batch, packet, |packet| {
                            Some(Step::RepeatData { node: from, flow, sequence, packet })
                        });
                    }
                }
                packets
            }
        };
        Ok((data.end - data.start, (batch.packets - before).into()))
    }

    fn seal_data(&mut self, from: usize, envelope: Envelope) -> Result<Vec<u8>, Failure> {
        let (salt, mut packet) = (self.salt(), Vec::new());
        let body = self.take_body(envelope.stream.0 as usize, envelope.sequence)?;
        self.nodes[from].keyring.seal(envelope, salt, &body, &mut packet).expect("every node has every key");
        Ok(packet)
    }

    fn seal_note(&mut self, from: usize, envelope: Envelope, mut note: Note) -> Vec<u8> {
        match (&mut note, self.plan.bug) {
            (Note::Receipt(receipt), Some(Bug::ReceiptsNameNoGaps)) => receipt.gaps.clear(),
            (Note::Probe(probe), Some(Bug::TimerResendsData)) => self.declare_all_lost(from, envelope, probe.round),
            _ => {}
        }
        let (salt, mut packet) = (self.salt(), Vec::new());
        self.nodes[from].keyring.seal_note(envelope, salt, &note, &mut packet).expect("every node has every key");
        packet
    }

    fn salt(&mut self) -> [u8; 16] {
        u128::from(self.dice.any()).to_be_bytes()
    }

    /// Adds `packet` to the batch, unless it is lost. `repeat` gives the step that would send it a second time.
    fn leave(&mut self, batch: &mut Batch, mut packet: Vec<u8>, repeat: impl FnOnce(Vec<u8>) -> Option<Step>) {
        if !self.is_calm() && self.dice.percent(self.plan.mishaps) {
            self.disturb();
            match self.dice.within(0..5) {
                0 | 1 => return self.trace(|| "  one is lost".into()),
                2 => self.alter(batch.link, &mut packet),
                _ => {
                    let delay = self.dice.pick(&[10, 1_000, 20_000]);
                    let delay = self.dice.millis(0..delay);
                    self.excuse_until(self.agenda.elapsed() + delay);
                    repeat(packet.clone()).into_iter().for_each(|step| self.agenda.after(delay, step));
                }
            }
        }
        batch.push(&packet);
    }

    fn alter(&mut self, link: usize, packet: &mut [u8]) {
        let reach = self.dice.pick(&[HEADER_BYTES + 25, packet.len()]);
        let at = self.dice.within(0..reach);
        packet[at] ^= 1 << self.dice.within(0..8);
        self.trace(|| format!("  one is altered at byte {at}"));

        // The version, kind, lane and destination decide how a link counts a packet. Only a new connection mends that.
        if matches!(at, 0..3 | 11..19) {
            self.links[link].is_tainted = true;
            self.agenda.at(self.plan.calm_at, Step::Strike(Fault::Cut { link, outage: Duration::ZERO }));
        }
    }
}
