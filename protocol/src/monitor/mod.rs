//! What nodes tell the monitor, and what it asks of them.
//!
//! Each [`Event`] or [`Command`] is one message of JSON in an ordinary sealed stream. Nodes are upgraded one at a time,
//! so a reader skips fields that it does not know, and reads a kind that it does not know as `Unknown`. None of these
//! holds a secret, and only previews and lookups hold the values of rows.

mod cluster;
mod command;
mod event;
mod lookup;
mod status;
#[cfg(test)]
mod tests;

pub use cluster::*;
pub use command::*;
pub use event::*;
pub use lookup::*;
pub use status::*;

use crate::StreamId;

/// In bytes of JSON. A reader skips a message that is longer.
pub const MAX_EVENT: usize = 2 << 20;
pub const MAX_COMMAND: usize = 1 << 20;

/// The monitor, as the node beside it sees it. Calls may block, and an error says its cause and remedy.
pub trait Recorder: Send + Sync {
    /// What the last [`record`](Self::record) of this stream stored, or nothing.
    fn bookmark(&self, node: &str, stream: StreamId) -> Result<Vec<u8>, String>;

    /// Stores `events` and `bookmark` durably, and both or neither.
    fn record(&self, node: &str, stream: StreamId, events: Vec<Event>, bookmark: &[u8]) -> Result<(), String>;
}

/// The node, as the monitor beside it sees it. Calls may block, and an error says its cause and remedy.
pub trait Switchboard: Send + Sync {
    /// Spools `command` for `node`. Its answer comes back as [`Event::Answer`].
    fn send(&self, node: &str, command: &Command) -> Result<(), String>;

    /// The `routes.toml` that is in force here.
    fn routes(&self) -> Routes;

    /// Reads a draft of `routes.toml` as a node would.
    fn check_routes(&self, toml: &str) -> Result<Routes, Flaw>;
}
