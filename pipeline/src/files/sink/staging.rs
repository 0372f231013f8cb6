//! A stream's hidden folder in the inbox, where files wait for their real names.
//!
//! It exists only while it holds something. The manifest lies in it too, so that a commit of any number of files
//! takes the same memory.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};
use std::path::PathBuf;

use ferry_platform::below::{self, open_file, open_folder};
use serde::{Deserialize, Serialize};

use super::inbox::Inbox;
use crate::Result;
use crate::files::disk::{OrCannot, Unsynced, if_present};
use crate::files::name::{Name, RESERVED_PREFIX};
use crate::files::stamp::Time;
use crate::files::store::ENCODING;

const MANIFEST: &str = "manifest";

/// Names a staged file after the message that began it, and its place in that message.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Slot {
    pub number: u64,
    pub index: u32,
}

impl Slot {
    pub(super) fn leaf(self) -> String {
        format!("{}-{}", self.number, self.index)
    }
}

/// A line of the manifest: a file or a folder that the next commit publishes.
#[derive(Serialize, Deserialize)]
pub(super) struct Arrival {
    pub name: Name,
    pub modified: Time,
    pub file: Option<StagedFile>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct StagedFile {
    pub slot: Slot,
    pub size: u64,
    pub hash: [u8; 32],
    /// The origin deletes its copy once this one is applied.
    pub moved: bool,
}

pub(super) struct Staging {
    inbox: File,
    leaf: String,
    path: PathBuf,
    folder: Option<File>,
    manifest: Option<BufWriter<File>>,
    arrivals: u64,
    /// `None` while nothing has been created or finished since the last sync.
    unsynced: Option<Unsynced>,
}

impl Staging {
    pub(super) fn open(inbox: &dyn Inbox, stream: &str) -> Result<Self> {
        let leaf = format!("{RESERVED_PREFIX}{stream}");
        let path = inbox.path().join(&leaf);
        let folder = if_present(open_folder(inbox.root(), leaf.as_bytes())).or_cannot("open", path.display())?;
        let inbox = inbox.root().try_clone().or_cannot("open", path.display())?;
        Ok(Self { inbox, leaf, path, folder, manifest: None, arrivals: 0, unsynced: None })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.folder.is_none()
    }

    pub(super) fn folder(&self) -> io::Result<&File> {
        self.folder.as_ref().ok_or(io::ErrorKind::NotFound.into())
    }

    pub(super) fn create(&mut self, slot: Slot, data: &[u8]) -> io::Result<File> {
        let mut file = self.create_named(&slot.leaf())?;
        file.write_all(data)?;
        Ok(file)
    }

    fn create_named(&mut self, leaf: &str) -> io::Result<File> {
        if self.folder.is_none() {
            // Closed to other users, so that a consumer that searches the inbox finds nothing half-written.
            self.folder = Some(below::make_private_folder(&self.inbox, self.leaf.as_bytes())?);
        }
        self.unsynced.get_or_insert_default();
        below::create_file(self.folder()?, leaf.as_bytes())
    }

    pub(super) fn reopen(&self, slot: Slot) -> io::Result<File> {
        below::open_to_write(self.folder()?, slot.leaf().as_bytes())
    }

    /// Lists a file that is whole and checked.
    pub(super) fn finish(&mut self, file: &File, arrival: &Arrival) -> Result<()> {
        arrival.modified.set_as_modified(file).or_cannot("set the time of", &arrival.name)?;
        self.unsynced.get_or_insert_default().add(file).or_cannot("write", &arrival.name)?;
        self.list(arrival)
    }

    pub(super) fn list(&mut self, arrival: &Arrival) -> Result<()> {
        self.append_to_manifest(arrival).or_cannot("write", &arrival.name)
    }

    fn append_to_manifest(&mut self, arrival: &Arrival) -> io::Result<()> {
        let line = bincode::serde::encode_to_vec(arrival, ENCODING).map_err(io::Error::other)?;
        let manifest = match self.manifest.take() {
            Some(manifest) => manifest,
            None => BufWriter::with_capacity(64 << 10, self.create_named(MANIFEST)?),
        };
        self.arrivals += 1;
        self.manifest.insert(manifest).write_all(&line)
    }

    /// Syncs the finished files, the manifest, and the names of all that was created. Returns the manifest's length.
    pub(super) fn make_durable(&mut self) -> Result<u64> {
        self.sync().or_cannot("sync", self.path.display())?;
        Ok(std::mem::take(&mut self.arrivals))
    }

    fn sync(&mut self) -> io::Result<()> {
        let Some(mut unsynced) = self.unsynced.take() else { return Ok(()) };
        if let Some(manifest) = self.manifest.take() {
            unsynced.add(&manifest.into_inner()?)?;
        }
        unsynced.add(self.folder()?)?;
        unsynced.add(&self.inbox)?;
        unsynced.sync(&self.inbox)
    }

    /// The first `count` lines of the durable manifest.
    pub(super) fn arrivals(&self, count: u64) -> impl Iterator<Item = Result<Arrival>> {
        let mut manifest = None;
        (0..count)
            .map(move |_| self.read_arrival(&mut manifest).or_cannot("read the list of files in", self.path.display()))
    }

    fn read_arrival(&self, manifest: &mut Option<BufReader<File>>) -> io::Result<Arrival> {
        let manifest = match manifest {
            Some(manifest) => manifest,
            None => manifest.insert(BufReader::new(open_file(self.folder()?, MANIFEST.as_bytes())?)),
        };
        bincode::serde::decode_from_std_read(manifest, ENCODING).map_err(io::Error::other)
    }

    /// Removes everything but the file in `keep`. With none to keep, the folder goes too.
    pub(super) fn sweep(&mut self, keep: Option<Slot>) -> Result<()> {
        (self.manifest, self.arrivals, self.unsynced) = (None, 0, None);
        if_present(self.remove_all_but(keep.map(Slot::leaf))).or_cannot("clear", self.path.display())?;
        if keep.is_none() {
            self.folder = None;
        }
        Ok(())
    }

    fn remove_all_but(&self, keep: Option<String>) -> io::Result<()> {
        let folder = self.folder()?;
        for leaf in below::leaves(folder)? {
            let leaf = leaf?;
            if keep.as_ref().is_none_or(|keep| keep.as_bytes() != leaf) {
                if_present(below::remove_file(folder, &leaf))?;
            }
        }
        if keep.is_none() {
            below::remove_empty_folder(&self.inbox, self.leaf.as_bytes())?;
        }
        Ok(())
    }
}
