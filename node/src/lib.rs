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
mod thread;
mod watch;

pub use daemon::serve;
pub use error::{Error, Result};
pub use ferry_pipeline::{Finding, Tally};
pub use folder::Folder;
pub use oversight::{LogBook, Seat};

/// What only the end-to-end tests and the fuzzer need.
#[doc(hidden)]
pub mod testing {
    use crate::history::History;
    pub use crate::history::news::News;
    use crate::message::{Label, Message};

    /// Reads `bytes` as a stream's label, and as its message. A message must survive being written again.
    pub fn read_message(bytes: &[u8]) -> Option<()> {
        let _ = Label::decode(bytes);
        let (message, mut again) = (Message::decode(bytes.to_vec().into()).ok()?, Vec::new());
        message.encode(&mut again).ok()?;
        assert_eq!(Message::decode(again.into()), Ok(message));
        Some(())
    }

    /// Oldest first.
    pub fn news(history: &History) -> crate::Result<Vec<News>> {
        Ok(history.news_after(0, u32::MAX)?.into_iter().map(|(_, news)| news).collect())
    }
}
