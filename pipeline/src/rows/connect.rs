//! A database as a connection, and the keys of its inbox. A job's tables are read by the node, as they name replicas.

use std::path::Path;

use serde::Deserialize;

use super::pattern::covers;
use super::{Database, InboxConfig};
use crate::connect::{Flaw, Inbox, Server, Settings, Shared};
use crate::{Finding, Sink, Writer};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct InboxKeys {
    tables: Option<Vec<String>>,
    create: Option<bool>,
    read_back: Option<bool>,
}

impl Server for Database {
    fn kind(&self) -> &'static str {
        "database"
    }

    fn check(&self) -> Vec<Finding> {
        self.check()
    }

    fn opening(&self) -> Option<String> {
        self.endpoint()
    }

    fn inbox(&self, keys: &Settings<'_>) -> Result<Shared<dyn Inbox>, Flaw> {
        let InboxKeys { tables, create, read_back } = keys.read("an inbox for a database")?;
        let (create, read_back) = (create.unwrap_or(true), read_back.unwrap_or(true));
        let inbox = InboxConfig { tables, create, read_back, ..InboxConfig::new(self.clone()) };
        inbox.validate()?;
        Ok(Shared::inbox(inbox))
    }

    fn covers(&self, listed: &str, asked: &str) -> bool {
        covers(listed, asked)
    }

    fn database(&self) -> Option<&Database> {
        Some(self)
    }
}

impl Inbox for InboxConfig {
    fn kind(&self) -> &'static str {
        "rows"
    }

    fn check(&self) -> Vec<Finding> {
        self.check()
    }

    fn open(&self, _: &Path, writer: &Writer) -> crate::Result<Box<dyn Sink>> {
        self.open(writer)
    }

    fn answer(&self, _: &Path, asker: &Writer, question: &[u8]) -> Option<crate::Result<Vec<u8>>> {
        Some(self.answer(asker, question))
    }

    fn tables(&self) -> Option<&InboxConfig> {
        Some(self)
    }
}
