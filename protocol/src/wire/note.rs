//! Notes: the sealed packets that are not data. Each fits one packet and is safe to lose or repeat.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Kind, Trail, WireError, decode, encode};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Note {
    Probe(Probe),
    /// As a probe, and the stream is over.
    Close(Probe),
    Receipt(Receipt),
    Echo,
    /// The hops that the echo took.
    EchoReply(Trail),
}

impl Note {
    pub(crate) fn kind(&self) -> Kind {
        match self {
            Self::Probe(_) => Kind::PROBE,
            Self::Close(_) => Kind::CLOSE,
            Self::Receipt(_) => Kind::RECEIPT,
            Self::Echo => Kind::ECHO,
            Self::EchoReply(_) => Kind::ECHO_REPLY,
        }
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Probe(probe) | Self::Close(probe) => encode(probe, out),
            Self::Receipt(receipt) if receipt.remark.is_empty() => encode(receipt, out),
            Self::Receipt(receipt) => encode(&(receipt, &receipt.remark), out),
            Self::Echo => {}
            Self::EchoReply(trail) => encode(trail, out),
        }
    }

    /// Returns `None` for a kind from a later version.
    pub(crate) fn decode(kind: Kind, bytes: &[u8]) -> Result<Option<Self>, WireError> {
        Ok(Some(match kind {
            Kind::PROBE => Self::Probe(decode(bytes)?.0),
            Kind::CLOSE => Self::Close(decode(bytes)?.0),
            Kind::RECEIPT => {
                let (receipt, rest) = decode(bytes)?;
                let remark = decode::<Vec<u8>>(rest).ok().filter(|(remark, _)| remark.len() <= Receipt::MAX_REMARK);
                Self::Receipt(Receipt { remark: remark.unwrap_or_default().0, ..receipt })
            }
            Kind::ECHO => Self::Echo,
            Kind::ECHO_REPLY => Self::EchoReply(decode(bytes)?.0),
            _ => return Ok(None),
        }))
    }
}

/// Asks for a receipt.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    /// Comes back in receipts, which shows that they were written after this probe arrived.
    pub round: u64,
    pub label: Vec<u8>,
}

/// A place in a stream, between two messages.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub messages: u64,
    /// How many packets those messages reach into.
    pub packets: u64,
    /// Where the next message starts in the last of those packets, or 0 if it starts in a new one.
    pub offset: u32,
    /// The running hash of those packets.
    pub hash: u64,
}

impl Mark {
    /// The first packet that a reader needs in order to go on from here.
    pub fn needed(&self) -> u64 {
        self.packets.saturating_sub(u64::from(self.offset > 0))
    }
}

/// A place in a stream between two packets, which may be in the middle of a message.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tip {
    pub packets: u64,
    /// The running hash of those packets.
    pub hash: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// Durable at the destination, though perhaps not visible yet.
    pub staged: Mark,
    /// How many messages are visible.
    pub applied: u64,
}

/// All that the destination has to say about a stream. It replaces every earlier receipt.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// Of the latest probe to arrive, or 0.
    pub round: u64,
    /// `None` until the inbox has said where it stands.
    pub progress: Option<Progress>,
    /// How far the reader has got. It promises nothing, but shows a restored origin half a message that it never wrote.
    pub read: Tip,
    /// The destination has room for packets below this number.
    pub credit: u64,
    /// The lowest runs of packets that were sent and are missing.
    pub gaps: Vec<Range<u64>>,
    pub refusal: Option<Refusal>,
    /// What the inbox has to say of the messages that it applied. It follows the other fields, unless it is empty.
    #[serde(skip)]
    pub remark: Vec<u8>,
}

impl Receipt {
    pub(crate) const MAX_GAPS: usize = 32;
    /// The room that the gaps leave when there is a refusal.
    pub(crate) const MAX_REMARK: usize = 16 * Self::MAX_GAPS;
}

/// Why a destination takes no more of a stream, for the origin's operator to read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub reason: Reason,
    message: String,
}

impl Refusal {
    /// With the gaps, this keeps a receipt inside the smallest packet.
    const MAX_MESSAGE: usize = 1000;

    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(Self::MAX_MESSAGE));
        Self { reason, message }
    }
}

/// Not an enum, since a later version may add reasons.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reason(pub u8);

impl Reason {
    pub const OTHER: Self = Self(0);
    pub const UNKNOWN_INBOX: Self = Self(1);
    pub const NOT_ALLOWED: Self = Self(2);
    pub const BAD_DATA: Self = Self(3);
    /// The two ends disagree on the cipher or its passphrase.
    pub const CIPHER: Self = Self(4);
    pub const DISK_FULL: Self = Self(5);
    /// A passing fault, such as a database that is down. The destination keeps trying.
    pub const UNAVAILABLE: Self = Self(6);
    /// A packet does not continue the ones before it: the origin was restored from a backup.
    pub const DIVERGED: Self = Self(7);
    pub const CLOSED: Self = Self(8);
    /// The stream builds on an earlier one, of which the destination has less than it confirmed.
    pub const GAP: Self = Self(9);
    /// The data is applied, and what the inbox does after a delivery has failed.
    pub const FOLLOW_UP: Self = Self(10);
    /// Part of a unit may have taken effect, which a new stream would repeat.
    pub const MIDWAY: Self = Self(11);

    /// Whether the destination drops the stream's packets, rather than keep them for another try.
    pub fn discards(self) -> bool {
        [Self::UNKNOWN_INBOX, Self::NOT_ALLOWED, Self::DIVERGED, Self::CLOSED].contains(&self)
    }
}
