//! Reaches names below a folder one part at a time, so that no link is ever followed.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::Path;

use ferry_platform::below::{make_folder, open_file, open_folder, open_root};

use super::disk::{Unsynced, if_present};
use super::name::Name;

pub(super) struct Tree {
    root: File,
    /// Names come folder by folder, so one open folder saves nearly every walk.
    latest: Option<(Name, File)>,
}

impl Tree {
    /// Follows links in `root` itself, which the operator chose.
    pub(super) fn open(root: &Path) -> io::Result<Self> {
        Ok(Self { root: open_root(root)?, latest: None })
    }

    pub(super) fn root(&self) -> &File {
        &self.root
    }

    /// Makes the next call walk from the root, and so notice a folder that was moved or removed.
    pub(super) fn refresh(&mut self) {
        self.latest = None;
    }

    /// The folder `name`, or the root.
    pub(super) fn folder(&mut self, name: Option<Name>) -> io::Result<&File> {
        self.walk(name, open_folder)
    }

    /// As [`folder`](Self::folder), but makes what is missing.
    pub(super) fn make_folder(&mut self, name: Option<Name>, unsynced: &mut Unsynced) -> io::Result<&File> {
        self.walk(name, |parent, part| {
            if let Some(folder) = if_present(open_folder(parent, part))? {
                return Ok(folder);
            }
            unsynced.add(parent)?;
            make_folder(parent, part)
        })
    }

    fn walk(
        &mut self,
        name: Option<Name>,
        mut step: impl FnMut(&File, &[u8]) -> io::Result<File>,
    ) -> io::Result<&File> {
        let Some(name) = name else { return Ok(&self.root) };
        if self.latest.as_ref().is_none_or(|(latest, _)| *latest != name) {
            let mut reached = None;
            for part in name.parts() {
                reached = Some(step(reached.as_ref().unwrap_or(&self.root), part)?);
            }
            self.latest = reached.map(|folder| (name.detached(), folder));
        }
        Ok(self.latest.as_ref().map_or(&self.root, |(_, folder)| folder))
    }
}

/// The file `name` below `root`, in which alone links are followed.
pub(crate) fn open_below(root: &Path, name: &Path) -> io::Result<File> {
    let mut parts = name.iter().map(OsStr::as_encoded_bytes);
    let leaf = parts.next_back().unwrap_or_default();
    open_file(&parts.try_fold(Tree::open(root)?.root, |folder, part| open_folder(&folder, part))?, leaf)
}
