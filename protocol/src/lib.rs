//! Ferry's packets, sealing, routing and state machines, with no I/O.
//!
//! Nothing here opens a socket, touches a disk, reads a clock or draws a random number: time and bytes go in, actions
//! come out. `docs/protocol.md` specifies the bytes.
//!
//! - [`wire`]: what packets, notes and link frames look like.
//! - [`crypto`]: node keys, and the end-to-end seal.
//! - [`stream`]: messages into packet bodies and back, and the two ends' bookkeeping.
//! - [`switch`]: one node's decisions on what goes where, and when.
//! - [`folder`]: the files that carry packets over a folder link.
//! - [`monitor`]: the events and commands between nodes and the monitor.

pub mod crypto;
#[cfg(test)]
mod fixtures;
pub mod folder;
mod ids;
pub mod monitor;
pub mod stream;
pub mod switch;
pub mod wire;

pub use ids::{KeyId, NodeId, StreamId};

/// For the simulation, the fuzzers and other crates' tests.
#[doc(hidden)]
pub mod testing {
    use crate::stream::Body;
    use crate::wire::{Header, Kind, Note, WireError};

    pub const HEADER_BYTES: usize = Header::BYTES;

    pub fn hash_body(bytes: &[u8]) -> u64 {
        Body::hash(bytes)
    }

    pub fn decode_note(kind: Kind, bytes: &[u8]) -> Result<Option<Note>, WireError> {
        Note::decode(kind, bytes)
    }

    pub fn encode_note(note: &Note, out: &mut Vec<u8>) {
        note.encode(out);
    }
}
