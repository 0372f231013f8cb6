//! A node's configuration: `node.toml`, `routes.toml`, the key and `jobs/*.toml`.

mod actions;
mod archive;
mod chains;
mod cluster;
mod connections;
mod deployed;
mod document;
mod exports;
mod folders;
mod inbox;
mod ingest;
mod job;
mod job_file;
mod node;
mod one_way;
mod oversight;
mod routes;
mod shard;
mod tables;
#[cfg(test)]
mod tests;
mod timing;
mod top_keys;
mod values;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use ferry_protocol::NodeId;
use ferry_transport::Network;

pub(crate) use chains::refuse_bad_chains;
pub(crate) use cluster::{Cluster, Login, Nats};
pub(crate) use connections::Connections;
pub(crate) use deployed::{Draft, OpenJob, hash as hash_job};
pub use document::ConfigError;
pub(crate) use document::{Document, suggest};
pub(crate) use inbox::Inbox;
pub(crate) use ingest::{Ingest, Posts};
pub use job::Options;
pub(crate) use job::{Fingerprint, Job, Origin};
pub(crate) use job_file::MAX_TARGETS;
pub use oversight::MonitorTable;
pub(crate) use routes::check_draft as check_routes;
pub use values::{Target, Targets};
pub(crate) use values::{check_name, short_hash, stable_text};

use crate::{Folder, keys};
use node::NodeFile;
use oversight::Oversight;
use routes::Routes;

/// Everything but the jobs. It is taken or refused as a whole.
#[derive(Debug)]
pub(crate) struct Setup {
    pub(crate) network: Network,
    pub(crate) cluster: Option<Cluster>,
    pub(crate) connections: Connections,
    pub(crate) inboxes: BTreeMap<String, Inbox>,
    pub(crate) ingest: Option<Ingest>,
    pub(crate) keep_history: Duration,
    pub(crate) max_runs: usize,
    pub(crate) oversight: Oversight,
}

impl Setup {
    pub(crate) fn today(&self) -> jiff::civil::Date {
        self.network.time_zone.to_datetime(jiff::Timestamp::now()).date()
    }

    pub(crate) fn check_destination(&self, node: &str) -> Result<(), String> {
        let Network { me, nodes, topology, .. } = &self.network;
        if !nodes.contains_key(node) {
            return Err(format!("routes.toml has no node {node}; {}", suggest(node, nodes.keys().map(String::as_str))));
        }
        let is_joined = topology.joins(NodeId::of(me), NodeId::of(node));
        if is_joined {
            Ok(())
        } else if topology.joins(NodeId::of(node), NodeId::of(me)) {
            Err(format!("the path from {node} to {me} is one-way, so nothing can be sent to {node}; work on that node"))
        } else {
            Err(format!("no chain of [[links]] joins {me} to {node}; add one to routes.toml"))
        }
    }
}

/// The files as they were at one moment. Comparing two of these shows an edit.
#[derive(PartialEq, Eq)]
pub(crate) struct Snapshot {
    node: Result<Document, ConfigError>,
    routes: Result<Document, ConfigError>,
    key: Result<Document, ConfigError>,
    jobs: Result<BTreeMap<String, Result<Document, ConfigError>>, ConfigError>,
}

impl Snapshot {
    pub(crate) fn take(folder: &Folder) -> Self {
        Self {
            node: Document::read(folder.node_toml()),
            routes: Document::read(folder.routes_toml()),
            key: Document::read(folder.key()),
            jobs: read_jobs(folder)
                .map_err(|error| ConfigError::new(&folder.jobs(), format!("cannot list it: {error}"))),
        }
    }

    pub(crate) fn has_same_setup(&self, other: &Self) -> bool {
        (&self.node, &self.routes, &self.key) == (&other.node, &other.routes, &other.key)
    }

    pub(crate) fn setup(&self, folder: &Folder) -> Result<Setup, ConfigError> {
        let document = self.node.as_ref().map_err(Clone::clone)?;
        let node = NodeFile::parse(document)?;
        let (newest, older) = keys::parse(self.key.as_ref().map_err(Clone::clone)?)?;
        let routes = Routes::parse(self.routes.as_ref().map_err(Clone::clone)?)?;
        let network = routes.network(&node, &node.folders(document, folder)?, newest, older)?;
        let connections = node.connections(document, folder)?;
        let inboxes = node.inboxes(document, folder, &connections)?;
        let oversight = Oversight {
            routes: routes.summary()?,
            packet_gap: routes.packet_gap(&network),
            may: node.monitor_may,
            exports: exports::Exports::parse(&node.exports, document, folder, &connections)?,
            table: MonitorTable::of(document)?,
        };
        Ok(Setup {
            network,
            oversight,
            connections,
            inboxes,
            cluster: node.cluster.as_ref().map(|entry| Cluster::parse(entry, document, folder)).transpose()?,
            ingest: node.ingest.as_ref().map(|entry| Ingest::parse(entry, document, folder)).transpose()?,
            keep_history: node.keep_history(),
            max_runs: node.max_runs(document)?,
        })
    }

    /// Each job stands or falls alone.
    pub(crate) fn jobs(
        &self,
        folder: &Folder,
        setup: &Setup,
    ) -> Result<BTreeMap<String, Result<Job, ConfigError>>, ConfigError> {
        let parse = |name, document: &Result<_, ConfigError>| {
            let document = document.as_ref().map_err(Clone::clone)?;
            setup.admit(deployed::parse(name, document, folder, setup)?, document)
        };
        let documents = self.jobs.as_ref().map_err(Clone::clone)?;
        let mut jobs = documents.iter().map(|(name, document)| (name.clone(), parse(name, document))).collect();
        refuse_bad_chains(&mut jobs, folder);
        Ok(jobs)
    }
}

fn read_jobs(folder: &Folder) -> std::io::Result<BTreeMap<String, Result<Document, ConfigError>>> {
    let mut jobs = BTreeMap::new();
    for entry in folder.jobs().exists().then(|| folder.jobs().read_dir()).transpose()?.into_iter().flatten() {
        let path = entry?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if is_toml(&path) && !is_hidden(&path) {
            let twin = || Err(ConfigError::new(&folder.jobs(), format!("two files name the job {name}; remove one")));
            let document = if jobs.contains_key(&name) { twin() } else { Document::read(path) };
            jobs.insert(name, document);
        }
    }
    Ok(jobs)
}

/// The names in `jobs/` that a person may take for jobs, and the node does not.
pub(crate) fn ignored_in_jobs(folder: &Folder) -> Vec<String> {
    let entries = folder.jobs().read_dir().into_iter().flatten().flatten();
    let ignored = entries.filter(|entry| !is_toml(&entry.path()) && !is_hidden(&entry.path()));
    let mut names: Vec<_> = ignored.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    names
}

pub(crate) fn no_such_job<'a>(name: &str, jobs: impl IntoIterator<Item = &'a str>) -> String {
    let path = Path::new(name);
    match path.file_stem().filter(|_| is_toml(path) || name.contains('/')).and_then(|stem| stem.to_str()) {
        Some(stem) => format!("a job is named without its folder and .toml; {}", suggest(stem, jobs)),
        None => format!("there is no jobs/{name}.toml; {}", suggest(name, jobs)),
    }
}

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"))
}

/// Editors keep their drafts under such names.
fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
