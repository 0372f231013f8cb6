//! A packet: a clear header, the trail of hops, a sealed body, and padding that only links carry.

use serde::{Deserialize, Serialize};

use super::{VERSION, WireError, decode};
use crate::{KeyId, NodeId, StreamId};

/// What a packet carries. Not an enum, since a relay forwards kinds that it does not know.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kind(pub u8);

impl Kind {
    /// Part of a stream. The only kind that is spooled, and the only one that needs credit.
    pub const DATA: Self = Self(0);
    /// Never overtakes its stream's data, so whatever is missing when it arrives is lost and not merely late.
    pub const PROBE: Self = Self(1);
    /// Ends a stream. Relays drop what they hold of it.
    pub const CLOSE: Self = Self(2);
    pub const RECEIPT: Self = Self(3);
    pub const ECHO: Self = Self(4);
    pub const ECHO_REPLY: Self = Self(5);
}

/// Data in a higher lane overtakes data in a lower one, and has credit of its own.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Lane(pub u8);

impl Lane {
    pub const BULK: Self = Self(0);
    pub const EXPRESS: Self = Self(1);
}

/// The part of a header that says what a packet is and where it goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Envelope {
    pub kind: Kind,
    pub lane: Lane,
    pub origin: NodeId,
    pub destination: NodeId,
    pub stream: StreamId,
    /// A data packet's place in its stream. For a probe, how many packets were sent before it.
    pub sequence: u64,
}

/// Readable by every hop, and authenticated by the seal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub(crate) version: u8,
    pub envelope: Envelope,
    pub(crate) cipher: u8,
    pub(crate) origin_key: KeyId,
    pub(crate) destination_key: KeyId,
    pub(crate) salt: [u8; 16],
    pub(crate) sealed_length: u32,
}

impl Header {
    pub(crate) const BYTES: usize = 72;
}

/// The nodes that have handled a packet, origin first. A path longer than the slots keeps its latest hops.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trail {
    pub hops: u8,
    pub latest: Vec<NodeId>,
}

impl Trail {
    const SLOTS: usize = 16;
    pub(crate) const BYTES: usize = 1 + 8 * Self::SLOTS;

    /// Whether passing through `node` would close a loop. The count catches loops wider than the slots.
    pub(crate) fn bars(&self, node: NodeId) -> bool {
        self.hops == u8::MAX || self.latest.contains(&node)
    }

    fn slot(hop: usize) -> usize {
        Header::BYTES + 1 + 8 * (hop % Self::SLOTS)
    }
}

/// The size of every packet on every link of a network.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PacketSize(usize);

impl PacketSize {
    pub const MIN: usize = 2 << 10;
    pub const MAX: usize = 256 << 10;
    /// The most that any cipher adds to a body: an authentication tag and a block of DES padding.
    const SEAL_OVERHEAD: usize = 16 + 8;

    pub fn new(bytes: usize) -> Option<Self> {
        (Self::MIN..=Self::MAX).contains(&bytes).then_some(Self(bytes))
    }

    pub fn bytes(self) -> usize {
        self.0
    }

    /// The largest body that fits under every cipher, so that the cipher can change with a backlog waiting.
    pub(crate) fn body_capacity(self) -> usize {
        self.0 - Packet::BODY_AT - Self::SEAL_OVERHEAD
    }
}

impl Default for PacketSize {
    fn default() -> Self {
        Self(16 << 10)
    }
}

/// A well-formed packet in somebody else's buffer, without its padding.
#[derive(Debug)]
pub struct Packet<'a> {
    pub header: Header,
    bytes: &'a mut [u8],
}

impl<'a> Packet<'a> {
    pub(crate) const BODY_AT: usize = Header::BYTES + Trail::BYTES;

    pub fn parse(bytes: &'a mut [u8]) -> Result<Self, WireError> {
        if let Some(&found) = bytes.first().filter(|&&found| found != VERSION) {
            return Err(WireError::Version { found });
        }
        let (header, _) = decode::<Header>(bytes)?;
        let limit = bytes.len().checked_sub(Self::BODY_AT).ok_or(WireError::Malformed)?;
        let claimed = header.sealed_length as usize;
        if claimed > limit {
            return Err(WireError::TooLong { claimed, limit });
        }
        Ok(Self { header, bytes: &mut bytes[..Self::BODY_AT + claimed] })
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes
    }

    pub fn trail(&self) -> Trail {
        let hops = self.bytes[Header::BYTES];
        let kept = usize::from(hops).saturating_sub(Trail::SLOTS)..usize::from(hops);
        let node = |hop| NodeId(u64::from_be_bytes(std::array::from_fn(|at| self.bytes[Trail::slot(hop) + at])));
        Trail { hops, latest: kept.map(node).collect() }
    }

    /// Records `node` as the latest hop.
    pub(crate) fn stamp(&mut self, node: NodeId) {
        let hops = self.bytes[Header::BYTES];
        self.bytes[Trail::slot(hops.into())..][..8].copy_from_slice(&node.0.to_be_bytes());
        self.bytes[Header::BYTES] = hops.saturating_add(1);
    }

    /// The header's bytes and the sealed body.
    pub(crate) fn into_parts(self) -> (&'a [u8], &'a mut [u8]) {
        let (clear, sealed) = self.bytes.split_at_mut(Self::BODY_AT);
        (&clear[..Header::BYTES], sealed)
    }
}
