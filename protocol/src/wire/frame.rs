//! What two neighbours say to each other inside TLS: packets, and the signals that pace them.

use bytes::{Buf, BytesMut};
use serde::{Deserialize, Serialize};

use super::{Lane, PacketSize, WireError, decode, encode};
use crate::NodeId;

const PACKET: u8 = 0;
const HELLO: u8 = 1;
const PING: u8 = 2;
const ACK: u8 = 3;
const WANT: u8 = 4;
const CREDIT: u8 = 5;
const REACH: u8 = 6;

/// A tag, and a length of three bytes.
const PREFIX: usize = 4;
const MAX_LENGTH: usize = 1 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Frame {
    /// Exactly `packet_size` bytes.
    Packet(BytesMut),
    Hello(Hello),
    Signal(Signal),
}

/// The first frame in each direction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    pub version: u8,
    pub packet_size: u32,
    /// Lets `ferry status` show that neighbours hold different routes.
    pub routes_hash: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Signal {
    /// Keeps an idle link from looking dead.
    Ping,
    /// This many data packets of the connection have been dealt with, and the sender may let go of them.
    Ack(u64),
    /// Asks for credit on a channel, now and from now on.
    Want(Channel),
    /// The connection may carry this many data packets on the channel, counted from its start.
    Credit(Channel, u64),
    /// Every node that the sender can reach at this moment.
    Reach(Vec<Path>),
}

/// The unit of credit, so that one stuck destination blocks no other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Channel {
    pub destination: NodeId,
    pub lane: Lane,
}

/// A way over links that are up.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Path {
    /// The sum of the links' costs, and 2⁴⁰ for each pinned hop that the path passes over.
    pub(crate) cost: u64,
    /// From the next hop to the destination.
    pub(crate) nodes: Vec<NodeId>,
}

impl Frame {
    /// Takes the next whole frame off `buffer`. Skips frames from a later version.
    pub fn decode(buffer: &mut BytesMut) -> Result<Option<Self>, WireError> {
        while let Some(&[tag, high, middle, low]) = buffer.first_chunk::<PREFIX>() {
            let length = u32::from_be_bytes([0, high, middle, low]) as usize;
            if length > MAX_LENGTH {
                return Err(WireError::TooLong { claimed: length, limit: MAX_LENGTH });
            }
            if buffer.len() < PREFIX + length {
                break;
            }
            buffer.advance(PREFIX);
            let content = buffer.split_to(length);
            return Ok(Some(match tag {
                PACKET => Self::Packet(content),
                HELLO => Self::Hello(decode(&content)?.0),
                PING => Self::Signal(Signal::Ping),
                ACK => Self::Signal(Signal::Ack(decode(&content)?.0)),
                WANT => Self::Signal(Signal::Want(decode(&content)?.0)),
                CREDIT => decode(&content).map(|((channel, limit), _)| Self::Signal(Signal::Credit(channel, limit)))?,
                REACH => Self::Signal(Signal::Reach(decode(&content)?.0)),
                _ => continue,
            }));
        }
        Ok(None)
    }

    /// Appends the packet that `write` produces, padded to `size`. Appends nothing if it fails or does not fit.
    pub fn encode_packet<E: From<WireError>>(
        size: PacketSize,
        out: &mut Vec<u8>,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (start, limit) = (out.len(), size.bytes());
        out.extend(prefix(PACKET, limit));
        let written = write(out).and_then(|()| match out.len() - start - PREFIX {
            claimed if claimed > limit => Err(WireError::TooLong { claimed, limit }.into()),
            _ => Ok(()),
        });
        out.resize(if written.is_ok() { start + PREFIX + limit } else { start }, 0);
        written
    }
}

impl Hello {
    pub fn encode(&self, out: &mut Vec<u8>) {
        encode_frame(HELLO, self, out);
    }
}

impl Signal {
    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Ping => encode_frame(PING, &(), out),
            Self::Ack(count) => encode_frame(ACK, count, out),
            Self::Want(channel) => encode_frame(WANT, channel, out),
            Self::Credit(channel, limit) => encode_frame(CREDIT, &(channel, limit), out),
            Self::Reach(paths) => encode_frame(REACH, paths, out),
        }
    }
}

fn encode_frame(tag: u8, content: &impl Serialize, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; PREFIX]);
    encode(content, out);
    let length = out.len() - start - PREFIX;
    out[start..][..PREFIX].copy_from_slice(&prefix(tag, length));
}

fn prefix(tag: u8, length: usize) -> [u8; PREFIX] {
    let [_, high, middle, low] = (length as u32).to_be_bytes();
    [tag, high, middle, low]
}
