//! Messages into packet bodies and back, and the two ends' bookkeeping.
//!
//! A stream is one run of bytes, cut into bodies. Each message in it is a method byte, a length and the content.
//! Each body names the stream's label and the hash of the body before it, so the hash of one body vouches for all
//! earlier ones, and any packet is enough for a destination to find the inbox.

mod body;
mod packer;
mod receiver;
mod sender;
mod sequences;
#[cfg(test)]
mod tests;
mod unpacker;

pub use body::{Body, MAX_LABEL};
pub use packer::{MessageTooLarge, Packer};
pub use receiver::{Gap, Receiver};
pub use sender::{Backlog, Course, Fate, Sender};
pub(crate) use sequences::Sequences;
pub use unpacker::{Packed, UnpackError, Unpacker};

/// The most that one message may hold, before or after compression.
pub(crate) const MAX_MESSAGE: usize = 65 << 20;

/// A method byte and a length.
const MESSAGE_PREFIX: usize = 5;
const PLAIN: u8 = 0;
const ZSTD: u8 = 1;
