//! `node.toml`: private to one node.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use ferry_pipeline::connect::check_no_tilde;
use ferry_protocol::monitor::Permission;
use ferry_transport::Retention;
use jiff::tz::TimeZone;
use serde::Deserialize;
use toml::Spanned;

use super::cluster::ClusterEntry;
use super::connections::{ConnectionEntry, Connections};
use super::document::{ConfigError, Document};
use super::exports::ExportEntry;
use super::folders::{self, FolderEntry, Folders};
use super::inbox::{Inbox, InboxEntry};
use super::ingest::IngestEntry;
use super::oversight::MONITOR;
use super::values::{Endpoint, Parsed, Size, Span, check_name};
use crate::Folder;

const SPOOL_LIMIT: u64 = 20 << 30;
const LEAST_SPOOL_LIMIT: u64 = 1 << 20;
const MAX_RUNS: usize = 8;
const KEEP_HISTORY: Duration = Duration::from_hours(400 * 24);
const KEEP_SENT: Duration = Duration::from_hours(7 * 24);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NodeFile {
    pub(super) name: Spanned<String>,
    pub(super) listen: Option<Parsed<Endpoint>>,
    spool_limit: Option<Spanned<Parsed<Size>>>,
    keep_history: Option<Parsed<Span>>,
    keep_sent: Option<Parsed<Span>>,
    keep_sent_size: Option<Spanned<Parsed<Size>>>,
    time_zone: Option<Parsed<Zone>>,
    max_runs: Option<Spanned<usize>>,
    #[serde(default)]
    connections: BTreeMap<String, ConnectionEntry>,
    #[serde(default)]
    inboxes: BTreeMap<Spanned<String>, InboxEntry>,
    #[serde(default)]
    folders: BTreeMap<Spanned<String>, FolderEntry>,
    #[serde(default)]
    pub(super) monitor_may: Permission,
    #[serde(default)]
    pub(super) exports: Vec<Spanned<ExportEntry>>,
    pub(super) ingest: Option<Spanned<IngestEntry>>,
    pub(super) cluster: Option<Spanned<ClusterEntry>>,
    /// Never read. It is here to be suggested for a misspelling.
    #[serde(rename = "monitor")]
    _monitor: Option<serde::de::IgnoredAny>,
}

pub(super) struct Zone(pub(super) TimeZone);

impl FromStr for Zone {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let unknown = |_| format!("this machine knows no time zone \"{name}\"; write one like \"Asia/Shanghai\"");
        TimeZone::get(name).map(Self).map_err(unknown)
    }
}

impl NodeFile {
    pub(super) fn parse(document: &Document) -> Result<Self, ConfigError> {
        let file: Self = document.parse_keys(|key| key != MONITOR)?;
        check_name("a node", file.name.get_ref()).map_err(|message| document.error_at(&file.name, message))?;
        match (&file.spool_limit, &file.keep_sent_size) {
            (Some(limit), _) if file.spool_limit() < LEAST_SPOOL_LIMIT => {
                Err(document.error_at(limit, "spool_limit must be at least 1MiB"))
            }
            (_, Some(size)) if file.retention().bytes > file.spool_limit() / 2 => {
                Err(document
                    .error_at(size, "this may take at most half of the spool; lower it, or raise `spool_limit`"))
            }
            _ => Ok(file),
        }
    }

    pub(super) fn spool_limit(&self) -> u64 {
        self.spool_limit.as_ref().map_or(SPOOL_LIMIT, |limit| limit.get_ref().0.0)
    }

    pub(super) fn retention(&self) -> Retention {
        Retention {
            age: self.keep_sent.map_or(KEEP_SENT, |span| span.0.0),
            bytes: self.keep_sent_size.as_ref().map_or(self.spool_limit() / 4, |size| size.get_ref().0.0),
        }
    }

    pub(super) fn folders(&self, document: &Document, folder: &Folder) -> Result<Folders, ConfigError> {
        folders::parse(&self.folders, document, folder)
    }

    pub(super) fn keep_history(&self) -> Duration {
        self.keep_history.map_or(KEEP_HISTORY, |span| span.0.0)
    }

    pub(super) fn max_runs(&self, document: &Document) -> Result<usize, ConfigError> {
        match &self.max_runs {
            Some(runs) if *runs.get_ref() == 0 => {
                Err(document.error_at(runs, "nothing could run; write 1 or more, or use `ferry pause --all`"))
            }
            runs => Ok(runs.as_ref().map_or(MAX_RUNS, |runs| *runs.get_ref())),
        }
    }

    pub(super) fn time_zone(&self) -> TimeZone {
        self.time_zone.as_ref().map_or_else(TimeZone::system, |zone| zone.0.0.clone())
    }

    pub(super) fn connections(&self, document: &Document, folder: &Folder) -> Result<Connections, ConfigError> {
        Connections::parse(&self.connections, document, folder)
    }

    pub(super) fn inboxes(
        &self,
        document: &Document,
        folder: &Folder,
        connections: &Connections,
    ) -> Result<BTreeMap<String, Inbox>, ConfigError> {
        let parse = |(name, entry): (&Spanned<String>, &InboxEntry)| {
            Ok((name.get_ref().clone(), entry.parse(name, document, folder, connections)?))
        };
        self.inboxes.iter().map(parse).collect()
    }
}

/// A folder that other nodes write into or read from, which must not reach the node's key, jobs or state.
pub(super) fn place(document: &Document, folder: &Folder, path: &Spanned<PathBuf>) -> Result<PathBuf, ConfigError> {
    check_no_tilde(path.get_ref()).map_err(|message| document.error_at(path, message))?;
    let place = folder.path().join(path.get_ref());
    if folder.overlaps(&place) {
        let message =
            "this path would expose the node's own key, jobs or data; use a folder of its own, like \"received\"";
        return Err(document.error_at(path, message));
    }
    Ok(place)
}
