//! An inbox on a server. Files are staged and checked on this machine, and placing one means uploading it.

use std::fs::File;
use std::path::{Path, PathBuf};

use ferry_platform::below::{open_file, remove_file};

use super::inbox::{Inbox, numbered};
use super::local::{LocalInbox, Touched};
use super::staging::{Arrival, StagedFile};
use crate::files::config::{Existing, InboxConfig};
use crate::files::disk::{CHUNK_BYTES, OrCannot};
use crate::files::name::Name;
use crate::remote::{Folder, Parcel, Uploads};
use crate::{Error, ErrorKind, Result};

pub(super) struct RemoteInbox {
    identity: PathBuf,
    waiting_room: LocalInbox,
    uploads: Uploads,
}

impl RemoteInbox {
    /// `state` is one folder for all such inboxes of a node, so that a corrected URL finds the files that wait.
    pub(super) fn open(folder: &Folder, existing: Existing, state: &Path) -> Result<Self> {
        let waiting_room = LocalInbox::open(&InboxConfig { path: state.to_owned(), existing })?;
        Ok(Self { identity: folder.identity().into(), waiting_room, uploads: Uploads::open(folder, state)? })
    }
}

impl Inbox for RemoteInbox {
    fn identity(&self) -> &Path {
        &self.identity
    }

    fn path(&self) -> &Path {
        self.waiting_room.path()
    }

    fn root(&self) -> &File {
        self.waiting_room.root()
    }

    fn existing(&self) -> Existing {
        self.waiting_room.existing()
    }

    fn reopen(&mut self) -> Result<()> {
        self.waiting_room.reopen()
    }

    fn refresh(&mut self) {
        self.uploads.target.refresh();
    }

    fn check_folder(&mut self, name: &Name) -> Result<()> {
        self.uploads.target.find_folder(Some(name), name).map(drop)
    }

    fn check_file(&mut self, name: &Name) -> Result<bool> {
        self.uploads.target.check_file(name)
    }

    fn holds(&mut self, name: &Name, file: &StagedFile) -> Result<bool> {
        let (client, mut hasher) = (&mut self.uploads.target.client, blake3::Hasher::new());
        if client.stamp(name)?.is_none_or(|stamp| stamp.size != file.size) {
            return Ok(false);
        }
        for offset in (0..file.size).step_by(CHUNK_BYTES as usize) {
            hasher.update(&client.read(name, offset, CHUNK_BYTES.min(file.size - offset))?);
        }
        Ok(hasher.finalize() == file.hash)
    }

    fn try_place(&mut self, stream: &str, arrival: &Arrival, staging: &File, _: &mut Touched) -> Result<bool> {
        let (name, existing) = (&arrival.name, self.existing());
        let Some(staged) = &arrival.file else {
            return self.uploads.target.make_folder(Some(name), name).map(|()| true);
        };
        let leaf = staged.slot.leaf();
        let file = open_file(staging, leaf.as_bytes()).or_cannot("publish", name)?;
        let (modified, replaces) = (Some(arrival.modified.seconds), existing == Existing::Replace);
        let numbers = 0..if existing == Existing::Keep { 1 } else { u64::MAX };
        let mut names = numbers.map(|number| Name::inside(name.parent().as_ref(), &numbered(name.leaf(), number)));
        let placed =
            self.uploads.deliver(&Parcel { stream, item: &leaf, file: &file, modified, replaces }, &mut names)?;
        if placed {
            remove_file(staging, leaf.as_bytes()).or_cannot("publish", name)?;
        }
        Ok(placed)
    }

    /// An upload that was merely cut short counts too, so that it goes on from where it was.
    fn is_in_doubt(&self, error: &Error) -> bool {
        error.kind == ErrorKind::Unavailable || self.uploads.is_in_doubt()
    }

    fn sweep(&mut self, stream: &str) -> Result<()> {
        self.uploads.sweep(stream)
    }
}
