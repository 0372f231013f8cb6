//! What the nodes have reported, in `events.db`. The latest of each node is in memory too.
//!
//! A batch of events is stored with its stream's bookmark in one synced transaction, and only then shown. A node is not
//! trusted: each event is cut to a size, and each node's history to a share, so that no node crowds out another.

mod fit;
mod gauges;
mod grams;
mod ingest;
pub(crate) mod logs;
pub(crate) mod outcomes;
mod retention;
pub(crate) mod series;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use ferry_protocol::StreamId;
use ferry_protocol::monitor::{Heartbeat, Routes, Run};
use jiff::{SignedDuration, Timestamp};
use parking_lot::{Mutex, RwLock};
use rusqlite::{Connection, OptionalExtension};
use tokio::sync::watch;

pub(crate) use self::fit::fit;
use self::gauges::Gauges;
pub(crate) use self::ingest::Parcel;
pub(crate) use self::outcomes::{Outcome, Recorded};
use crate::Result;
use crate::changes::Changes;
use crate::database::{Database, json, time};

pub(crate) struct Store {
    pub(crate) database: Database,
    /// Every node that has reported, or is in the routes.
    nodes: RwLock<BTreeMap<String, Arc<Node>>>,
    routes: RwLock<Option<Arc<Routes>>>,
    /// At most one for each thread that records.
    waiting: Mutex<Vec<(Parcel, mpsc::Sender<Result<()>>)>>,
    /// Held while nodes are read, written to disk and replaced in memory.
    recording: Mutex<()>,
    ticks: watch::Sender<()>,
    changes: Changes,
}

/// The latest that is known of one node.
#[derive(Debug, Clone)]
pub(crate) struct Node {
    pub(crate) name: String,
    pub(crate) heartbeat: Option<Arc<Heartbeat>>,
    /// By the monitor's clock.
    pub(crate) heard: Option<Timestamp>,
    /// For each job in the heartbeat, without tables and notes.
    pub(crate) last_runs: BTreeMap<String, Option<Arc<Run>>>,
    pub(crate) gauges: Gauges,
    quiet_since: Instant,
    /// Which stream brought the heartbeat, and when.
    beat: Option<(StreamId, Instant)>,
}

impl Node {
    fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            heartbeat: None,
            heard: None,
            last_runs: BTreeMap::new(),
            gauges: Gauges::default(),
            quiet_since: Instant::now(),
            beat: None,
        }
    }

    /// Counts only the time in which the monitor was there to listen.
    pub(crate) fn quiet_for(&self) -> Duration {
        self.quiet_since.elapsed()
    }

    /// How far its clock is ahead of the monitor's.
    pub(crate) fn clock_offset(&self) -> SignedDuration {
        self.gauges.clock_offset()
    }

    /// Keeps a last run for each job of the heartbeat, and for no other.
    fn recall_last_runs(&mut self, connection: &Connection) -> Result<()> {
        let mut known = std::mem::take(&mut self.last_runs);
        for job in self.heartbeat.iter().flat_map(|heartbeat| &heartbeat.jobs) {
            let run = match known.remove(&job.name) {
                Some(run) => run,
                None => outcomes::last_run(connection, &self.name, &job.name)?.map(abridged),
            };
            self.last_runs.insert(job.name.clone(), run);
        }
        Ok(())
    }
}

fn abridged(run: Run) -> Arc<Run> {
    const SIZE: usize = 8 << 10;
    let run = Run { tables: Vec::new(), notes: Vec::new(), ..run };
    Arc::new(fit(run, SIZE).map(|fitted| fitted.value).unwrap_or_default())
}

impl Store {
    pub(crate) fn open(data: &Path, changes: Changes) -> Result<Self> {
        let database = Database::open(&data.join("events.db"), &[include_str!("schema.sql")])?;
        let nodes = RwLock::new(database.read_blocking(load_nodes)?);
        let (routes, waiting, recording, ticks) = Default::default();
        Ok(Self { database, nodes, routes, waiting, recording, ticks, changes })
    }

    /// The nodes of `routes.toml` by name, whether or not they have reported.
    pub(crate) fn nodes(&self) -> Vec<Arc<Node>> {
        let (routes, nodes) = (self.routes(), self.nodes.read());
        let Some(routes) = routes else { return nodes.values().cloned().collect() };
        let mut listed: Vec<_> = routes.nodes.iter().filter_map(|name| nodes.get(name)).cloned().collect();
        listed.sort_by(|one, other| one.name.cmp(&other.name));
        listed
    }

    /// One of [`nodes`](Self::nodes).
    pub(crate) fn node(&self, name: &str) -> Option<Arc<Node>> {
        let is_listed = self.routes().is_none_or(|routes| routes.nodes.iter().any(|listed| listed == name));
        self.nodes.read().get(name).filter(|_| is_listed).cloned()
    }

    /// `None` until the monitor serves.
    pub(crate) fn routes(&self) -> Option<Arc<Routes>> {
        self.routes.read().clone()
    }

    /// Says whether they are new.
    pub(crate) fn set_routes(&self, routes: Routes) -> bool {
        if self.routes().as_deref() == Some(&routes) {
            return false;
        }
        for name in &routes.nodes {
            self.nodes.write().entry(name.clone()).or_insert_with(|| Arc::new(Node::new(name)));
        }
        *self.routes.write() = Some(Arc::new(routes));
        self.ticks.send_replace(());
        true
    }

    /// Ticks after every change.
    pub(crate) fn watch(&self) -> watch::Receiver<()> {
        self.ticks.subscribe()
    }

    /// Oldest first. Ids only rise, so the last one is a cursor that outlives a restart.
    pub(crate) async fn outcomes_after(&self, cursor: i64, limit: usize) -> Result<Vec<Recorded<Outcome>>> {
        self.database.read(move |reader| outcomes::after(reader, cursor, limit)).await
    }

    pub(crate) fn bookmark(&self, node: &str, stream: StreamId) -> Result<Vec<u8>> {
        self.database.read_blocking(|reader| {
            let mut select = reader.prepare_cached("SELECT bookmark FROM bookmarks WHERE node = ? AND stream = ?")?;
            Ok(select.query_one((node, stream.to_string()), |row| row.get(0)).optional()?.unwrap_or_default())
        })
    }
}

fn load_nodes(reader: &Connection) -> Result<BTreeMap<String, Arc<Node>>> {
    let mut nodes = BTreeMap::new();
    let mut select = reader.prepare("SELECT name, heard, heartbeat, gauges FROM nodes")?;
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        let name: String = row.get(0)?;
        let mut node = Node {
            heard: Some(time(row.get(1)?)),
            // What an older version left may be unreadable, and the next heartbeat replaces it.
            heartbeat: json(row, 2).ok(),
            gauges: json(row, 3).unwrap_or_default(),
            ..Node::new(&name)
        };
        node.recall_last_runs(reader)?;
        nodes.insert(name, Arc::new(node));
    }
    Ok(nodes)
}
