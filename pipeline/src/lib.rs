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
mod hash;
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

/// What only the integration tests need. It may change in any release.
#[doc(hidden)]
pub mod testing {
    pub use crate::rows::by_table::ByTable;
    pub use crate::rows::datafile::DataInbox;
    pub use crate::rows::growing::{LogSource, Syntax};
    pub use crate::rows::hive::HiveInbox;
    #[cfg(feature = "servers")]
    pub use crate::rows::{
        hbase::{Gateway, HBaseInbox},
        kafka::{Brokers, Envelope, KafkaInbox, KafkaSource},
        mysql::binlog::fuzzing::read_binlog,
        postgres::log::pgoutput::read_pgoutput,
        search::{Cluster, SearchInbox, SearchSource},
    };
}
