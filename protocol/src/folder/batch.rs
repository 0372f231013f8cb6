//! Cutting packets into the contents of files, and joining them again with some missing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Parcel;
use crate::NodeId;
use crate::wire::{Envelope, PacketSize};

const MAX_ORIGINALS: usize = 16;
const MAX_BYTES: usize = 4 << 20;
/// Without repair, a batch is one file.
pub(super) const MAX_FILE_CONTENT: usize = 1 << 20;

/// What all files of a batch have in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    /// The two ends of the link.
    pub from: NodeId,
    pub to: NodeId,
    /// Never used twice, and higher for a later batch as far as the writer's clock can tell.
    pub id: u128,
    pub routes_hash: u64,
    /// Of the first packet, so that a reader can tell whether it has room before it takes any.
    pub envelope: Envelope,
    pub shape: Shape,
}

/// How a batch is cut into files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    packet_size: u32,
    packets: u16,
    repairs: u8,
}

impl Shape {
    pub const MAX_REPAIRS: u8 = 16;

    /// `None` unless that many packets and repair files make a batch.
    pub fn new(size: PacketSize, packets: usize, repairs: u8) -> Option<Self> {
        let shape = Self { packet_size: size.bytes() as u32, packets: packets.try_into().ok()?, repairs };
        Some(shape)
            .filter(|_| (1..=Self::most_packets(size, repairs)).contains(&packets) && repairs <= Self::MAX_REPAIRS)
    }

    /// The most packets whose files fit in `room` bytes.
    pub fn fitting(size: PacketSize, repairs: u8, room: u64) -> u64 {
        let most = Self::most_packets(size, repairs).min((room / size.bytes() as u64) as usize);
        let fits = |&packets: &usize| Self::new(size, packets, repairs).is_some_and(|shape| shape.bytes() <= room);
        (1..=most).rev().find(fits).unwrap_or(0) as u64
    }

    /// How many files are enough.
    pub fn originals(self) -> usize {
        usize::from(self.packets).div_ceil(self.packets_per_file())
    }

    pub(crate) fn files(self) -> usize {
        self.originals() + usize::from(self.repairs)
    }

    /// Of all its files together.
    pub fn bytes(self) -> u64 {
        (self.files() * (self.content_bytes() + Parcel::OVERHEAD)) as u64
    }

    pub fn packet_size(self) -> PacketSize {
        PacketSize::new(self.packet_size as usize).unwrap_or_default()
    }

    /// A shape that was read from a file may be anything.
    pub(super) fn is_valid(self) -> bool {
        Self::new(self.packet_size(), self.packets.into(), self.repairs) == Some(self)
    }

    /// The code works on pairs of bytes.
    pub(super) fn content_bytes(self) -> usize {
        self.share_bytes().next_multiple_of(2)
    }

    /// The contents of the files, from exactly as many whole packets as the shape says.
    pub(super) fn cut(self, packets: &[u8]) -> Vec<Vec<u8>> {
        let pad = |share: &[u8]| {
            let mut content = share.to_vec();
            content.resize(self.content_bytes(), 0);
            content
        };
        let mut contents: Vec<_> = packets.chunks(self.share_bytes()).map(pad).collect();
        if self.repairs > 0 {
            let repairs = reed_solomon_simd::encode(contents.len(), self.repairs.into(), &contents);
            contents.extend(repairs.expect("the code supports every valid shape"));
        }
        contents
    }

    /// The packets that these contents give, by their files' indexes: all if they are enough, or else the originals'.
    pub fn join(self, mut contents: BTreeMap<usize, Vec<u8>>) -> Vec<u8> {
        let (originals, all) = (self.originals(), usize::from(self.packets) * self.packet_size as usize);
        let repairs = contents.split_off(&originals);
        if contents.len() < originals {
            let known = contents.iter().map(|(&index, content)| (index, content));
            let repairs = repairs.iter().map(|(index, content)| (index - originals, content));
            let restored = reed_solomon_simd::decode(originals, self.repairs.into(), known, repairs);
            contents.extend(restored.unwrap_or_default());
        }
        let mut packets = Vec::with_capacity(all);
        for (index, content) in contents {
            let length = self.share_bytes().min(all - index * self.share_bytes());
            packets.extend_from_slice(content.get(..length).unwrap_or_default());
        }
        packets
    }

    fn most_packets(size: PacketSize, repairs: u8) -> usize {
        (if repairs == 0 { MAX_FILE_CONTENT } else { MAX_BYTES }) / size.bytes()
    }

    fn packets_per_file(self) -> usize {
        usize::from(self.packets).div_ceil(if self.repairs == 0 { 1 } else { MAX_ORIGINALS })
    }

    fn share_bytes(self) -> usize {
        self.packets_per_file() * self.packet_size as usize
    }
}
