//! Packets on disk.
//!
//! ```text
//! spool/out/STREAM/            this node's own streams: a checkpoint, and segments of bodies and commits
//! spool/via/FLOW/              what it relays: segments of sealed packets
//! spool/in/ORIGIN-STREAM/      what has arrived for it: segments of opened bodies
//! ```
//!
//! A segment's records are only added to, and each has a checksum. No record straddles two segments. Once none of its
//! packets is needed, a segment is deleted, or its file is reused if the stream is busy.
//!
//! Only `out` matters to safety ([`Journal`]):
//! - A packet may leave only after a commit has synced it. So a sequence number always means the same body.
//! - A segment's last record is a commit. Recovery cuts off whatever follows the last whole commit.
//! - A segment is deleted only after a synced checkpoint says that the destination has staged all of it.
//! - The checkpoint is overwritten in place, so a full disk can still be emptied.
//! - A committed packet that fails its checksum is reported, never skipped.
//!
//! `via` and `in` are a convenience ([`Depot`]). They are never synced, and packets that move on within moments never
//! reach the disk. Whatever they lose or damage, the origin sends again. The exception is a packet that came through a
//! folder or is on a one-way path: it is synced before its bearer may let go of it.
//!
//! On a one-way path, a journal's progress is only presumed. Its segments stay until they are too old or too many.

mod checkpoint;
mod depot;
pub(crate) mod fuzzing;
mod journal;
mod segment;
mod shelf;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ferry_protocol::StreamId;
use ferry_protocol::switch::{FlowId, Inbound};
use ferry_protocol::wire::{Channel, Lane};
use parking_lot::Mutex;

pub use checkpoint::{Commit, MAX_CURSOR};
pub(crate) use depot::{Depot, Memory};
pub(crate) use journal::{Appender, Journal};
pub(crate) use shelf::Sheaf;

use crate::error::{At, Result};

/// Ends the name of a journal's folder until that is whole.
const DRAFT: &str = "new";

/// Whose packets a [`Depot`] holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Tenant {
    Relayed(FlowId),
    Arrived(Inbound),
}

pub(crate) struct Spool {
    root: PathBuf,
    memory: Arc<Memory>,
    depots: Mutex<HashMap<Tenant, Arc<Depot>>>,
    journals: Mutex<HashMap<StreamId, Arc<Journal>>>,
}

impl Spool {
    /// Opens the folder and every depot in it.
    pub(crate) fn open(root: PathBuf) -> Result<Self> {
        for area in ["out", "via", "in"] {
            fs::create_dir_all(root.join(area)).at(&root)?;
        }
        root.ancestors().take(2).try_for_each(sync_folder)?;
        for name in names_in(&root.join("out"))? {
            let folder = root.join("out").join(name);
            if folder.extension().is_some_and(|it| it == DRAFT) {
                // A crash left it, before it held any packet. The next start tries again.
                let _ = fs::remove_dir_all(folder);
            }
        }
        let memory = Arc::default();
        let mut depots = HashMap::new();
        for area in ["via", "in"] {
            for tenant in names_in(&root.join(area))?.iter().filter_map(|name| Tenant::parse(name)) {
                depots.insert(tenant, Arc::new(Depot::open(root.join(tenant.folder()), Arc::clone(&memory))?));
            }
        }
        Ok(Self { root, memory, depots: Mutex::new(depots), journals: Mutex::default() })
    }

    pub(crate) fn depot(&self, tenant: Tenant) -> Arc<Depot> {
        let new = || Arc::new(Depot::new(self.root.join(tenant.folder()), Arc::clone(&self.memory)));
        Arc::clone(self.depots.lock().entry(tenant).or_insert_with(new))
    }

    pub(crate) fn depots(&self) -> Vec<(Tenant, Arc<Depot>)> {
        self.depots.lock().iter().map(|(&tenant, depot)| (tenant, Arc::clone(depot))).collect()
    }

    /// Forgets the depots that hold nothing and that nobody is using.
    pub(crate) fn drop_vacant_depots(&self) {
        self.depots.lock().retain(|_, depot| Arc::strong_count(depot) > 1 || !depot.vacate());
    }

    pub(crate) fn journal_folder(&self, stream: StreamId) -> PathBuf {
        self.root.join("out").join(stream.to_string())
    }

    /// The streams that have a folder, whether or not it has been opened.
    pub(crate) fn stored_streams(&self) -> Result<Vec<StreamId>> {
        Ok(names_in(&self.root.join("out"))?.iter().filter_map(|name| name.parse().ok()).collect())
    }

    pub(crate) fn insert_journal(&self, stream: StreamId, journal: Arc<Journal>) {
        self.journals.lock().insert(stream, journal);
    }

    pub(crate) fn journal(&self, stream: StreamId) -> Option<Arc<Journal>> {
        self.journals.lock().get(&stream).cloned()
    }

    pub(crate) fn journals(&self) -> Vec<(StreamId, Arc<Journal>)> {
        self.journals.lock().iter().map(|(&stream, journal)| (stream, Arc::clone(journal))).collect()
    }

    pub(crate) fn delete_journal(&self, stream: StreamId) -> Result<()> {
        let folder = self.journal_folder(stream);
        fs::remove_dir_all(&folder).at(&folder)?;
        self.journals.lock().remove(&stream);
        Ok(())
    }

    /// How many more bytes the spool may take from its disk. It leaves a little for inboxes and records.
    pub(crate) fn free_bytes(&self) -> Result<u64> {
        let room = ferry_platform::disk::room(&self.root).at(&self.root)?;
        Ok(room.free.saturating_sub((room.total / 8).min(128 << 20)))
    }
}

impl Tenant {
    fn folder(&self) -> String {
        match self {
            Self::Relayed(FlowId { from, origin, channel: Channel { destination, lane }, stream }) => {
                format!("via/{from}-{origin}-{destination}-{}-{stream}", lane.0)
            }
            Self::Arrived(Inbound { origin, stream }) => format!("in/{origin}-{stream}"),
        }
    }

    fn parse(name: &str) -> Option<Self> {
        Some(match name.split('-').collect::<Vec<_>>()[..] {
            [from, origin, destination, lane, stream] => Self::Relayed(FlowId {
                from: from.parse().ok()?,
                origin: origin.parse().ok()?,
                channel: Channel { destination: destination.parse().ok()?, lane: Lane(lane.parse().ok()?) },
                stream: stream.parse().ok()?,
            }),
            [origin, stream] => Self::Arrived(Inbound { origin: origin.parse().ok()?, stream: stream.parse().ok()? }),
            _ => return None,
        })
    }
}

/// Sorted. Empty if the folder is absent.
fn names_in(folder: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.at(folder)?,
    };
    let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<std::io::Result<Vec<_>>>().at(folder)?;
    names.sort();
    Ok(names)
}

/// Makes the names in a folder durable.
fn sync_folder(folder: &Path) -> Result<()> {
    fs::File::open(folder).and_then(|folder| folder.sync_all()).at(folder)
}
