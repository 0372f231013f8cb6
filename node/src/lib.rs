//! The Ferry daemon. It joins the connectors of `ferry-pipeline` to the streams of `ferry-transport`.
//!
//! Each job, and each `ferry send`, has a *courier*: a thread that reads its source into a stream and follows the
//! receipts. Each stream that arrives has a thread that applies it to an inbox. The [`control`] socket, the reloading
//! of the [`config`] files and the links run on tokio. In a `cluster`, each attempt at a shard has a courier too.

mod actions;
pub mod check;
mod cluster;
pub mod config;
pub mod control;
mod courier;
mod daemon;
mod database;
mod error;
mod folder;
pub mod history;
mod inbox;
mod ingest;
mod inspect;
mod jobs;
pub mod keys;
pub mod lookup;
mod message;
mod one_way;
mod oversight;
mod petition;
pub mod preview;
pub mod rejects;
pub mod report;
mod schedule;
mod talk;
mod watch;

pub use daemon::serve;
pub use error::{Error, Result};
pub use ferry_pipeline::{Finding, Item, Tally};
pub use folder::Folder;
pub use oversight::{LogBook, Seat};

const NOT_A_DATABASE: &str = "it is not a database, so its tables cannot be read back";
