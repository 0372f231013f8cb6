//! How a connector joins a node, which knows none of them by name.
//!
//! A connector is a folder that lists its URL schemes in a constant `KINDS`, and one entry in [`KINDS`] here. From a
//! URL it makes a [`Server`]. The server reads a job's `[source]` and an inbox's keys from their [`Settings`], and makes
//! an [`Inbox`] and an [`Origin`]: a [`FileFeed`], or a `rows::RowFeed` turned into an [`Input`]. `rows/kafka/connect.rs`
//! shows all of it. A database is instead an engine of [`Database`].

mod advice;
mod local;
mod profile;
mod settings;
mod shared;
mod values;

use std::fmt::Debug;
use std::path::Path;

pub use advice::{check_no_tilde, keys_of, suggest};
pub use profile::{Gait, Need, Profile, Reach};
pub use settings::{Flaw, Settings};
pub(crate) use shared::Same;
pub use shared::Shared;
pub use values::{List, Parsed, Size, Span};

use crate::rows::{self, Database, Input};
use crate::{Finding, Result, Share, Sink, Source, Writer, remote};

#[cfg(feature = "servers")]
const KINDS: &[&[Kind]] =
    &[rows::kafka::KINDS, rows::search::KINDS, rows::hbase::KINDS, rows::web::KINDS, remote::KINDS];
#[cfg(not(feature = "servers"))]
const KINDS: &[&[Kind]] = &[];

/// The URLs that a connector takes.
pub(crate) struct Kind {
    pub(crate) schemes: &'static [&'static str],
    /// Takes the URL, and the connection's other keys.
    pub(crate) parse: fn(&str, &Settings<'_>) -> std::result::Result<Connection, Flaw>,
}

/// One of a node's `[connections]`. Its `Debug` shows no secret.
pub type Connection = Shared<dyn Server>;

/// Where a job's files or rows come from.
#[derive(Debug, Clone, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "a job has one")]
pub enum Origin {
    Files(Shared<dyn FileFeed>),
    Rows(Input),
}

/// A server that is not connected yet. Only [`check`](Self::check) touches it.
pub trait Server: Debug + Same {
    /// As the monitor knows it, such as `kafka`.
    fn kind(&self) -> &'static str;

    /// Tries the connection and the login, and changes nothing.
    fn check(&self) -> Vec<Finding>;

    /// What a firewall must let this node dial, such as `host:port`.
    fn opening(&self) -> Option<String>;

    /// Reads a job's `[source]`, without `connection`.
    fn source(&self, _keys: &Settings<'_>) -> std::result::Result<Origin, Flaw> {
        Err(Flaw::new(format!("a job cannot read from {}; use the connection in an inbox", self.kind())))
    }

    /// Reads an inbox's keys, without those that every inbox has.
    fn inbox(&self, keys: &Settings<'_>) -> std::result::Result<Shared<dyn Inbox>, Flaw>;

    /// Checks an export's `tables`, which name whatever a source's [`Reach::Named`] does.
    fn validate_patterns(&self, patterns: &[String]) -> Result<()> {
        rows::validate_patterns(patterns)
    }

    /// Whether all that the pattern `asked` can match is also matched by `listed`.
    fn covers(&self, listed: &str, asked: &str) -> bool {
        listed == asked
    }

    fn database(&self) -> Option<&Database> {
        None
    }
}

/// A source of files as they are.
pub trait FileFeed: Debug + Same {
    fn profile(&self) -> Profile;

    /// What a job from the monitor needs exports for.
    fn needs(&self) -> Vec<Need>;

    /// Tries the source, and changes nothing.
    fn check(&self) -> Vec<Finding>;

    /// `state` is a folder that belongs to this job alone, and outlives the process. `small_batches` is about how many
    /// bytes fill a batch, if fewer than usual.
    fn open(&self, state: &Path, small_batches: Option<u64>, share: Share) -> Result<Box<dyn Source>>;
}

/// A place where other nodes may put things.
pub trait Inbox: Debug + Same {
    /// As the monitor knows it, such as `data files`.
    fn kind(&self) -> &'static str;

    /// The name, in the node's `data/`, of the `state` that all inboxes of this kind share.
    fn state_name(&self) -> String {
        self.kind().replace(' ', "-")
    }

    /// Tries what it will need, and changes nothing.
    fn check(&self) -> Vec<Finding>;

    /// Finds where `writer`'s stream stands.
    fn open(&self, state: &Path, writer: &Writer) -> Result<Box<dyn Sink>>;

    /// Answers a sender's question, and writes nothing. `None` if nothing can be read back from it.
    fn answer(&self, _state: &Path, _asker: &Writer, _question: &[u8]) -> Option<Result<Vec<u8>>> {
        None
    }

    /// Itself, if it writes to a database, which also holds its rejects.
    fn tables(&self) -> Option<&rows::InboxConfig> {
        None
    }
}

impl Connection {
    pub fn new(server: impl Server) -> Self {
        Self(std::sync::Arc::new(server))
    }

    /// Reads a connection's `url` and other keys.
    pub fn parse(keys: &Settings<'_>) -> std::result::Result<Self, Flaw> {
        let Some(url) = keys.get::<String>("url")? else {
            return Err(keys.lacks(&["url"], "`url` is missing; add it"));
        };
        let (scheme, others) = (url.split(':').next().unwrap_or_default(), keys.without(&["url"]));
        let parsed = match KINDS.iter().copied().flatten().find(|kind| kind.schemes.contains(&scheme)) {
            Some(kind) => (kind.parse)(&url, &others),
            None => database(&url, scheme, &others),
        };
        parsed.map_err(|flaw| keys.blame("url", flaw))
    }

    /// The node's own folders, which a job or inbox without a `connection` uses.
    pub fn local() -> Self {
        Self::new(local::Local)
    }
}

fn database(url: &str, scheme: &str, others: &Settings<'_>) -> std::result::Result<Connection, Flaw> {
    others.read_none("a connection to a database")?;
    Database::parse(url, others.folder()).map(Connection::new).map_err(|error| {
        let schemes: Vec<_> = KINDS.iter().copied().flatten().flat_map(|kind| kind.schemes).copied().collect();
        if Database::has_scheme(scheme) || schemes.is_empty() {
            return Flaw::new(error.to_string());
        }
        Flaw::new(format!("{error}; other servers are {}", schemes.join(", ")))
    })
}

impl Shared<dyn Inbox> {
    pub fn inbox(inbox: impl Inbox) -> Self {
        Self(std::sync::Arc::new(inbox))
    }
}

impl Shared<dyn FileFeed> {
    pub fn files(feed: impl FileFeed) -> Self {
        Self(std::sync::Arc::new(feed))
    }
}
