//! Ferry's sources and sinks, over file chunks and Arrow batches.
//!
//! Two traits carry every connector. A [`Source`] yields [`Batch`]es, each with the cursor that follows it. A [`Sink`]
//! stores them together with its [`Position`], so that a batch is applied exactly once however often it is offered.
//! Both block: each belongs to one thread. Nothing here knows how a batch travels from one to the other.
//! [`connect`] makes both from a node's configuration.

// Without the connectors to servers, some of what they share has no user.
#![cfg_attr(not(feature = "servers"), allow(dead_code, unused_imports))]

mod batch;
mod blocking;
pub mod connect;
mod error;
pub mod files;
mod remote;
pub mod rows;
mod share;
mod sink;
mod source;
mod wildcard;

pub use batch::{Batch, Item, Tally};
pub use error::{Error, ErrorKind, Finding, Result};
pub use share::Share;
pub use sink::{Position, Rejected, Sink, Writer};
pub use source::{Account, Cursor, Interrupter, Pass, Remark, Shed, Source};
