//! Rows of database tables: copied whole, value for value, exactly once. `docs/tables.md` is the manual.
//!
//! A run is one unit. The source reads each table into Arrow batches and ends it with a count and a hash. The sink
//! loads each into a staging table, checks both, and publishes all of the run's tables in one transaction.
//!
//! `source/` and `sink/` hold that logic once, for every engine. An engine is a folder of `config.rs`, `source.rs`,
//! `sink.rs`, `types.rs`, `fit.rs` and `error.rs` that implements the traits in `connector.rs`, and whose
//! `ENGINE` is listed in `database.rs`.

mod arrays;
mod batch;
pub(crate) mod by_table;
mod changelog;
mod config;
mod connect;
mod connector;
mod database;
pub(crate) mod datafile;
mod editor;
mod family;
mod feed;
mod flow;
mod graph;
pub(crate) mod growing;
#[cfg(feature = "servers")]
pub(crate) mod hbase;
pub(crate) mod hive;
#[cfg(feature = "servers")]
mod hosts;
#[cfg(feature = "servers")]
mod http;
mod inbox;
#[cfg(feature = "servers")]
pub(crate) mod kafka;
mod keeper;
#[cfg(feature = "servers")]
mod keyed;
mod lookup;
mod moment;
#[cfg(feature = "servers")]
pub(crate) mod mysql;
mod number;
#[cfg(feature = "servers")]
mod odbc;
mod packing;
mod parquet_footer;
mod pattern;
#[cfg(feature = "servers")]
pub(crate) mod postgres;
mod reader;
mod reject;
mod route;
mod schema;
mod script;
#[cfg(feature = "servers")]
pub(crate) mod search;
mod sink;
mod source;
mod spooling;
mod sqlite;
mod store;
mod terms;
pub(crate) mod tls;
mod tray;
mod unread;
mod value;
mod verify;
#[cfg(feature = "servers")]
pub(crate) mod web;
mod wire;

pub use batch::{Estimate, RowBatch};
pub use config::{Archiving, Children, Mode, SourceConfig, Start, TableSettings};
pub use database::Database;
pub use datafile::{DataSource, Export, Format, Reading};
pub use feed::{Feed, Usage};
pub use flow::{Beside, Flow, Input, Naming, Stage, Step, Surroundings, Target};
pub use inbox::InboxConfig;
pub use lookup::{Archive, Audience, Browse, Finder, Found, Gap, Page, Restored, Whereabouts, pass_notes};
pub use reject::{Reject, RejectFilter, Retried};
pub use sink::{Gathered, Roll};
pub use source::{Cut, Shard, Snapshot, Survey};
pub use terms::{OnError, Write};
pub use verify::{Ask, Comparison, Difference, Outlook, Repair, Verdict};

use by_table::ByTable;

// What `connect` joins to a node.
pub(crate) use datafile::connect as data_files;
pub(crate) use growing::connect as logs;
pub(crate) use hive::connect as hive_files;
pub(crate) use pattern::validate_patterns;
