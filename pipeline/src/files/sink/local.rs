//! An inbox on this machine, where placing a file is a rename.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use ferry_platform::below::{FileType, open_file, rename, rename_if_free, type_of};

use super::inbox::{Inbox, in_the_way, numbered};
use super::staging::{Arrival, StagedFile};
use crate::Result;
use crate::files::config::{Existing, InboxConfig};
use crate::files::disk::{OrCannot, Unsynced, hash_start, if_present};
use crate::files::name::Name;
use crate::files::tree::Tree;

pub(super) struct LocalInbox {
    path: PathBuf,
    tree: Tree,
    existing: Existing,
}

impl LocalInbox {
    pub(super) fn open(config: &InboxConfig) -> Result<Self> {
        let open = || -> io::Result<Self> {
            let missing = !config.path.is_dir();
            fs::create_dir_all(&config.path)?;
            let path = config.path.canonicalize()?;
            let tree = Tree::open(&path)?;
            if missing {
                Unsynced::everything().sync(tree.root())?;
            }
            Ok(Self { path, tree, existing: config.existing })
        };
        open().or_cannot("open the inbox", config.path.display())
    }

    fn find_folder(&mut self, folder: Option<Name>, name: &Name) -> Result<Option<&File>> {
        match if_present(self.tree.folder(folder)) {
            Err(error) if error.kind() == io::ErrorKind::NotADirectory => {
                Err(in_the_way(format!("\"{name}\" leads through a link or a file")))
            }
            found => found.or_cannot("write", name),
        }
    }

    fn rename(&mut self, arrival: &Arrival, staging: &File, touched: &mut Touched) -> io::Result<bool> {
        let Some(file) = &arrival.file else {
            let folder = touched.enter(&mut self.tree, Some(arrival.name.clone()))?;
            return match arrival.modified.set_as_modified(folder) {
                // Only its owner may set a folder's time, and a shared folder is no reason to stop.
                Err(error) if error.kind() != io::ErrorKind::PermissionDenied => Err(error),
                _ => Ok(true),
            };
        };
        let folder = touched.enter(&mut self.tree, arrival.name.parent())?;
        let (staged, leaf) = (file.slot.leaf().into_bytes(), arrival.name.leaf());
        match self.existing {
            Existing::Replace => rename(staging, &staged, folder, leaf)?,
            Existing::Keep => return rename_if_free(staging, &staged, folder, leaf),
            Existing::Rename => {
                let mut number = 0;
                while !rename_if_free(staging, &staged, folder, &numbered(leaf, number))? {
                    number += 1;
                }
            }
        }
        Ok(true)
    }
}

impl Inbox for LocalInbox {
    fn identity(&self) -> &Path {
        &self.path
    }

    fn existing(&self) -> Existing {
        self.existing
    }

    fn reopen(&mut self) -> Result<()> {
        *self = Self::open(&InboxConfig { path: self.path.clone(), existing: self.existing })?;
        Ok(())
    }

    fn path(&self) -> &Path {
        &self.path
    }

    fn root(&self) -> &File {
        self.tree.root()
    }

    fn refresh(&mut self) {
        self.tree.refresh();
    }

    fn check_folder(&mut self, name: &Name) -> Result<()> {
        self.find_folder(Some(name.clone()), name).map(drop)
    }

    fn check_file(&mut self, name: &Name) -> Result<bool> {
        let Some(folder) = self.find_folder(name.parent(), name)? else { return Ok(false) };
        match type_of(folder, name.leaf()).or_cannot("write", name)? {
            None => Ok(false),
            Some(FileType::RegularFile) => Ok(true),
            Some(FileType::Directory) => Err(in_the_way(format!("\"{name}\" is a folder"))),
            Some(_) => Err(in_the_way(format!("\"{name}\" is a link or a special file"))),
        }
    }

    fn holds(&mut self, name: &Name, file: &StagedFile) -> Result<bool> {
        let mut compare = || -> io::Result<bool> {
            let present = open_file(self.tree.folder(name.parent())?, name.leaf())?;
            let same =
                present.metadata()?.len() == file.size && hash_start(&present, file.size)?.finalize() == file.hash;
            if same {
                present.sync_data()?;
            }
            Ok(same)
        };
        Ok(if_present(compare()).or_cannot("read", name)?.unwrap_or(false))
    }

    fn try_place(&mut self, _stream: &str, arrival: &Arrival, staging: &File, touched: &mut Touched) -> Result<bool> {
        let mut placed = self.rename(arrival, staging, touched);
        if placed.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            // A consumer removed the folder just after we opened it.
            self.tree.refresh();
            touched.latest = None;
            placed = self.rename(arrival, staging, touched);
        }
        placed.or_cannot("publish", &arrival.name)
    }
}

/// The folders that one commit has changed.
pub(super) struct Touched {
    pub unsynced: Unsynced,
    /// The folder last added, where `Some(None)` is the inbox itself.
    latest: Option<Option<Name>>,
}

impl Touched {
    pub(super) fn new(unsynced: Unsynced) -> Self {
        Self { unsynced, latest: None }
    }

    fn enter<'t>(&mut self, tree: &'t mut Tree, name: Option<Name>) -> io::Result<&'t File> {
        let folder = tree.make_folder(name.clone(), &mut self.unsynced)?;
        if self.latest.as_ref() != Some(&name) {
            self.unsynced.add(folder)?;
            self.latest = Some(name);
        }
        Ok(folder)
    }
}
