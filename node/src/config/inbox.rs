//! `[inboxes]`: the places where other nodes may put things.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ferry_pipeline::connect::{self, Connection, Shared};
use ferry_pipeline::{Sink, Writer};
use serde::Deserialize;
use toml::Spanned;

use super::actions::{self, ActionEntry};
use super::connections::Connections;
use super::document::{ConfigError, Document};
use super::values::check_name;
use crate::Folder;
use crate::actions::Action;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Inbox {
    pub(crate) allow: Vec<String>,
    /// The nodes that may write in each cluster's name. If it is empty, any may, but not in another node's name.
    pub(crate) clusters: BTreeMap<String, Vec<String>>,
    pub(crate) store: Shared<dyn connect::Inbox>,
    pub(crate) after_delivery: Vec<Action>,
}

impl Inbox {
    pub(crate) fn open(&self, folder: &Folder, writer: &Writer) -> ferry_pipeline::Result<Box<dyn Sink>> {
        self.store.open(&self.state(folder), writer)
    }

    /// `None` if nothing can be read back from this kind of inbox.
    pub(crate) fn answer(
        &self,
        folder: &Folder,
        asker: &Writer,
        question: &[u8],
    ) -> Option<ferry_pipeline::Result<Vec<u8>>> {
        self.store.answer(&self.state(folder), asker, question)
    }

    fn state(&self, folder: &Folder) -> PathBuf {
        folder.data().join(self.store.state_name())
    }
}

/// The keys that every inbox has. Its connector reads the others.
#[derive(Deserialize)]
pub(super) struct InboxEntry {
    allow: Option<Vec<String>>,
    #[serde(default)]
    clusters: BTreeMap<String, Vec<String>>,
    connection: Option<Spanned<String>>,
    #[serde(default)]
    after_delivery: Vec<Spanned<ActionEntry>>,
}

impl InboxEntry {
    const KEYS: [&str; 4] = ["allow", "clusters", "connection", "after_delivery"];

    pub(super) fn parse(
        &self,
        name: &Spanned<String>,
        document: &Document,
        folder: &Folder,
        connections: &Connections,
    ) -> Result<Inbox, ConfigError> {
        check_name("an inbox", name.get_ref()).map_err(|message| document.error_at(name, message))?;
        let server = match &self.connection {
            Some(connection) => connections.named(document, connection)?.clone(),
            None => Connection::local(),
        };
        let after_delivery = actions::parse(&self.after_delivery, document, connections, server.database())?;
        document.read_table(&["inboxes", name.get_ref()], folder, |keys| {
            let allow = self.allow.clone().ok_or_else(|| keys.lacks(&["allow"], "`allow` is missing; add it"))?;
            Ok(Inbox {
                allow,
                clusters: self.clusters.clone(),
                store: server.inbox(&keys.without(&Self::KEYS))?,
                after_delivery,
            })
        })
    }
}
