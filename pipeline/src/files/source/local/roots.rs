//! Where on this machine the names that a source sends are found.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use ferry_platform::below;

use crate::files::config::Selection;
use crate::files::name::Name;
use crate::files::tree::Tree;
use crate::{Error, ErrorKind, Result};

pub(in crate::files) struct Roots {
    pub(super) layout: Layout,
    latest: Option<(PathBuf, Tree)>,
}

pub(super) enum Layout {
    Below(PathBuf),
    /// Each path by the first part of the names that it holds.
    Named(BTreeMap<Vec<u8>, PathBuf>),
}

impl Roots {
    pub(in crate::files) fn new(selection: &Selection) -> Result<Self> {
        let layout = match selection {
            Selection::Below(folder) => Layout::Below(folder.clone()),
            Selection::Paths(paths) => Layout::Named(by_name(paths)?),
        };
        Ok(Self { layout, latest: None })
    }

    /// Lets go of open folders, which may have been replaced or may want unmounting.
    pub(super) fn refresh(&mut self) {
        self.latest = None;
    }

    pub(super) fn open_file(&mut self, name: &Name) -> io::Result<File> {
        // A path that the user typed may be a link.
        if let Layout::Named(paths) = &self.layout
            && let Some(path) = paths.get(name.as_bytes())
        {
            return below::open_named(path);
        }
        below::open_file(self.folder_of(name)?, name.leaf())
    }

    /// Whether two names are sure to lie in the same folder.
    pub(super) fn share_a_folder(&self, one: &Name, other: &Name) -> bool {
        one.parent() == other.parent() && (one.parent().is_some() || matches!(self.layout, Layout::Below(_)))
    }

    /// The folder that holds `name`.
    pub(super) fn folder_of(&mut self, name: &Name) -> io::Result<&File> {
        let (root, folder) = match &self.layout {
            Layout::Below(root) => (root.as_path(), name.parent()),
            Layout::Named(paths) => {
                let (top, below) = name.split_top();
                let path = paths.get(top).ok_or(io::ErrorKind::NotFound)?;
                match below {
                    Some(below) => (path.as_path(), below.parent()),
                    None => (path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new(".")), None),
                }
            }
        };
        let latest = match self.latest.take() {
            Some(latest) if latest.0.as_os_str() == root.as_os_str() => latest,
            _ => (root.to_owned(), Tree::open(root)?),
        };
        self.latest.insert(latest).1.folder(folder)
    }
}

fn by_name(paths: &[PathBuf]) -> Result<BTreeMap<Vec<u8>, PathBuf>> {
    let mut named = BTreeMap::new();
    for path in paths {
        let Some(leaf) = path.file_name() else {
            let cause = format!("\"{}\" does not end in a name", path.display());
            return Err(Error::new(ErrorKind::Config, cause, "give the folder by its name"));
        };
        let name = Name::inside(None, leaf.as_encoded_bytes())?;
        if let Some(other) = named.insert(name.as_bytes().to_vec(), path.clone()) {
            let cause = format!("\"{}\" and \"{}\" would both arrive as \"{name}\"", other.display(), path.display());
            return Err(Error::new(ErrorKind::Config, cause, "rename one, or send the folder that holds both"));
        }
    }
    Ok(named)
}
