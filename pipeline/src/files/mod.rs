//! Files as they are: a source that reads a folder, and a sink that writes into one.
//!
//! [`source`] and [`sink`] each open with what they promise. `docs/files.md` is the operator's manual.

mod config;
mod connect;
mod disk;
mod name;
mod remote;
mod sink;
mod source;
mod stamp;
mod store;
#[cfg(test)]
mod tests;
mod tree;
mod wire;

pub use config::{AfterSend, Selection, SourceConfig};
pub use connect::check_name;

// What the rest of this crate shares with files as they are.
pub(crate) use config::{Existing, InboxConfig};
pub(crate) use connect::{InboxKeys, SETTLE, SourceKeys};
pub(crate) use disk::{OrCannot, cannot, if_present};
pub(crate) use name::{Escaped, Name, RESERVED_PREFIX};
pub(crate) use sink::in_the_way;
pub(crate) use source::{Include, WholeFiles};
pub(crate) use stamp::Stamp;
pub(crate) use store::{Packed, Store};
pub(crate) use tree::open_below;
pub(crate) use wire::FileBatch;
