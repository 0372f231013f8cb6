//! An inbox that writes to a cluster. Its `shelf` gives each record an `id` and a `form`, after the index's `setup`.

mod form;
mod id;
mod setup;
mod shelf;

use std::path::Path;

use super::{Cluster, name};
use crate::rows::database::findings;
use crate::rows::keyed::Keyed;
use crate::rows::pattern::Pattern;
use crate::rows::verify;
use crate::{Error, ErrorKind, Finding, Result, Sink, Writer};
use shelf::Indexes;

/// An inbox that writes each table's rows to an index.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SearchInbox {
    pub cluster: Cluster,
    /// Comes before `schema.table` in each index's name.
    pub prefix: String,
    /// Names or patterns of the tables that senders may write. `None` is any table in any schema.
    pub tables: Option<Vec<String>>,
    /// Whether absent indexes are created.
    pub create: bool,
    /// Whether a sender may look up what it wrote.
    pub read_back: bool,
}

impl SearchInbox {
    /// Takes any table, and creates the indexes that are absent.
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, prefix: String::new(), tables: None, create: true, read_back: true }
    }

    /// Finds the mistakes that show without touching the cluster.
    pub(super) fn validate(&self) -> Result<()> {
        if !name::is_legal(&format!("{}x", self.prefix)) || name::is_reserved(&self.prefix) {
            let remedy = "use small letters, digits, dots, _ and -, and a letter first, like \"cold-\"";
            return Err(Error::new(ErrorKind::Config, "`prefix` cannot start an index's name", remedy));
        }
        Pattern::validate(self.tables.as_deref().unwrap_or_default())
    }

    /// Tries the connection. Whether the user may write shows only when it does.
    pub(super) fn check(&self) -> Vec<Finding> {
        let tried = self.validate().and_then(|()| self.cluster.greet());
        findings(tried.map(|_| vec![Finding::Fine(format!("writes to indexes at {}", self.cluster))]))
    }

    /// Finds where `writer`'s stream stands, and does not connect. `state` is a folder that belongs to the node's
    /// inboxes for search clusters, and outlives the process.
    pub fn open(&self, state: &Path, writer: &Writer) -> Result<Box<dyn Sink>> {
        self.keyed(state)?.open(writer)
    }

    /// Answers a sender's question. It writes nothing.
    pub fn answer(&self, state: &Path, asker: &Writer, question: &[u8]) -> Result<Vec<u8>> {
        verify::answer(&self.keyed(state)?, asker, question)
    }

    fn keyed(&self, state: &Path) -> Result<Keyed<Indexes>> {
        self.validate()?;
        let Self { tables, create, read_back, .. } = self.clone();
        Ok(Keyed { shelf: Indexes::new(self), state: state.to_owned(), tables, create, read_back })
    }
}
