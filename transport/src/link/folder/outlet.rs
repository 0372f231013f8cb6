//! A folder link's outward half: what the switch chooses, in batches of files.

use std::cell::Cell;
use std::io;
use std::time::Instant;

use bytes::BytesMut;
use ferry_protocol::NodeId;
use ferry_protocol::folder::{Batch, Parcel, Shape};
use ferry_protocol::switch::Transmit;
use ferry_protocol::wire::{Channel, Frame, Kind, Lane, Packet, Signal};

use super::BYTES_PER_TURN;
use super::stock::{Stock, stem, tenant_of};
use super::tray::Tray;
use crate::hub::random_id;
use crate::link::pace::Pace;
use crate::link::session::Connection;
use crate::link::transmit::Outflow;
use crate::network::{LinkFolder, Terms};

/// Express batches are mostly one packet, so each repair file costs as much again.
const MOST_EXPRESS_REPAIR: u8 = 2;
/// Under a `rate`, a batch holds what this many seconds allow.
const BATCH_SECONDS: u64 = 2;

pub(super) struct Outlet {
    tray: Tray,
    folder: LinkFolder,
    /// How many data packets have been written since the switch was told that the link is up. `None` while it is down.
    written: Option<u64>,
    pace: Pace,
    /// In the last batch's id.
    microsecond: u64,
    buffer: Vec<u8>,
}

impl Outlet {
    pub(super) fn new(tray: Tray, folder: LinkFolder) -> Self {
        Self { tray, folder, written: None, pace: Pace::new(Instant::now()), microsecond: 0, buffer: Vec::new() }
    }

    /// Writes for one turn. Returns whether there is more, or why the folder cannot be used.
    pub(super) fn give(&mut self, link: &Connection<'_>, terms: &Terms) -> Result<bool, String> {
        self.try_to_give(link, terms).map_err(|error| {
            self.written = None;
            link.hub.update(|state, now| {
                state.switch.handle_link_down(now, link.id);
                state.links.entry(link.id).or_default().blockage = None;
            });
            self.tray.explain(&error)
        })
    }

    fn try_to_give(&mut self, link: &Connection<'_>, terms: &Terms) -> io::Result<bool> {
        self.tray.prepare()?;
        if self.written.is_none() {
            self.tray.clear_drafts()?;
            self.written = Some(0);
            link.hub.update(|state, now| state.switch.handle_link_up(now, link.id));
        }
        let (mut stock, mut given) = (Stock::take(&self.tray, &self.folder)?, 0);
        while given < BYTES_PER_TURN {
            let Some(transmit) = self.poll(link, terms, &stock) else { return Ok(false) };
            let mut frames = Vec::new();
            Outflow::new(link, terms, &mut frames).add(transmit, &mut self.buffer);
            given += self.write(link, terms, frames.as_slice().into(), &mut stock)?;
        }
        Ok(true)
    }

    /// The next packets for which the folder has room.
    fn poll(&mut self, link: &Connection<'_>, terms: &Terms, stock: &Stock) -> Option<Transmit> {
        let (size, rate) = (link.packet_size, terms.network.links.get(link.neighbour).and_then(|link| link.rate));
        let budget = rate.map_or(u64::MAX, |rate| match self.pace.allowance(Instant::now(), rate) {
            Ok(_) => rate.get().saturating_mul(BATCH_SECONDS).div_ceil(size.bytes() as u64),
            Err(_) => 0,
        });
        let lowest = if terms.shut_window(link.neighbour).is_some() { Lane::EXPRESS } else { Lane::BULK };
        let is_full = Cell::new(Shape::fitting(size, 0, stock.left()) == 0);
        let has_room_for_notes = !is_full.get();
        let room = |Channel { destination, lane }| {
            let packets = Shape::fitting(size, self.repair(lane), stock.room(Channel { destination, lane }));
            is_full.set(is_full.get() || (packets == 0 && lane == Lane::BULK));
            packets
        };

        let mut state = link.hub.lock();
        let transmit = loop {
            state.switch.set_credit(link.id, room);
            match has_room_for_notes.then(|| state.switch.poll_transmit(lowest, link.id, budget)).flatten() {
                Some(Transmit::Signal(_)) => {}
                transmit => break transmit,
            }
        };
        state.links.entry(link.id).or_default().blockage = is_full.get().then(|| {
            let tray = self.tray.path().display();
            format!("{tray} is full; data waits until its files are carried to {}", link.neighbour)
        });
        transmit
    }

    /// Writes the packets in `frames` as one batch, and returns the bytes of its files.
    fn write(
        &mut self,
        link: &Connection<'_>,
        terms: &Terms,
        mut frames: BytesMut,
        stock: &mut Stock,
    ) -> io::Result<u64> {
        let mut packets = Vec::with_capacity(frames.len());
        while let Ok(Some(Frame::Packet(packet))) = Frame::decode(&mut frames) {
            packets.extend_from_slice(&packet);
        }
        // There is none if they could not be read or sealed, which has been reported.
        let Ok(envelope) = Packet::parse(&mut packets).map(|first| first.header.envelope) else { return Ok(0) };
        let (count, is_data) = (packets.len() / link.packet_size.bytes(), envelope.kind == Kind::DATA);
        // A note is repeated for as long as it matters.
        let shape = Shape::new(link.packet_size, count, if is_data { self.repair(envelope.lane) } else { 0 });
        let shape = shape.ok_or_else(|| io::Error::other("a batch outgrew its credit, which is a bug in Ferry"))?;
        let (from, routes_hash) = (NodeId::of(&terms.network.me), terms.network.routes_hash);
        let batch = Batch { from, to: link.id, id: self.next_id(), routes_hash, envelope, shape };

        let (files, tenant) =
            (Parcel::pack(&terms.keyring, batch, &packets).map_err(io::Error::other)?, tenant_of(&envelope));
        self.tray.write(&stem(batch.id, &tenant), &files)?;
        stock.add(tenant, files.len(), shape.bytes());
        if let Some(rate) = terms.network.links.get(link.neighbour).and_then(|link| link.rate) {
            self.pace.spend(shape.bytes() as usize, rate);
        }
        let written = self.written.unwrap_or_default() + if is_data { count as u64 } else { 0 };
        self.written = Some(written);
        link.hub.update(|state, now| {
            state.links.entry(link.id).or_default().bytes_sent += shape.bytes();
            state.switch.handle_signal(now, link.id, Signal::Ack(written)).map_err(io::Error::other)
        })?;
        Ok(shape.bytes())
    }

    fn repair(&self, lane: Lane) -> u8 {
        if lane == Lane::BULK { self.folder.repair } else { self.folder.repair.min(MOST_EXPRESS_REPAIR) }
    }

    /// The time sorts the batches, and the random half keeps them apart whatever the clock does.
    fn next_id(&mut self) -> u128 {
        let now = jiff::Timestamp::now().as_microsecond().max(0).cast_unsigned();
        self.microsecond = now.max(self.microsecond + 1);
        (u128::from(self.microsecond) << 64) | u128::from(random_id().0 as u64)
    }
}
