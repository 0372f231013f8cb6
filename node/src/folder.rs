//! Where things are in a node's folder.

use std::fs::{self, File, TryLockError};
use std::path::{Component, Path, PathBuf};

use ferry_platform::permissions;

use crate::{Error, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Folder(PathBuf);

impl Folder {
    pub fn new(path: &Path) -> Result<Self> {
        std::path::absolute(path).map(Self).map_err(Error::io(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Refuses root in another user's folder, where the files that it makes would lock that user's node out.
    pub fn check_owner(&self) -> Result<()> {
        let Some((owner, command)) = self.rightful_user() else { return Ok(()) };
        let cause =
            format!("{} belongs to {owner}, who could not use the files that root makes there", self.0.display());
        Err(Error::Usage(format!("{cause}; run `{command} ...`")))
    }

    /// For root in another user's folder: that user, and how to run Ferry as them.
    pub(crate) fn rightful_user(&self) -> Option<(String, String)> {
        let owner = permissions::owner_other_than_root(&self.0)?;
        let command = format!("runuser -u {owner} -- ferry -C {}", self.0.display());
        Some((owner, command))
    }

    pub(crate) fn node_toml(&self) -> PathBuf {
        self.0.join("node.toml")
    }

    pub(crate) fn routes_toml(&self) -> PathBuf {
        self.0.join("routes.toml")
    }

    pub(crate) fn jobs(&self) -> PathBuf {
        self.0.join("jobs")
    }

    pub(crate) fn key(&self) -> PathBuf {
        self.0.join("node.key")
    }

    pub(crate) fn data(&self) -> PathBuf {
        self.0.join("data")
    }

    /// A folder that goes when it is dropped, or when the node next starts.
    pub(crate) fn scratch(&self) -> Result<tempfile::TempDir> {
        let scratch = self.data().join("scratch");
        fs::create_dir_all(&scratch).and_then(|()| tempfile::tempdir_in(&scratch)).map_err(Error::io(&scratch))
    }

    /// A folder for what one job's source remembers.
    pub(crate) fn ledger(&self, job: &str) -> PathBuf {
        self.data().join("ledgers").join(job)
    }

    /// Where the posts to one job wait. No job's name starts with a dot.
    pub(crate) fn posts(&self, job: &str) -> PathBuf {
        self.data().join("posts").join(job)
    }

    /// Whether `path` holds this node's key or configuration, or lies among its jobs or state.
    pub(crate) fn overlaps(&self, path: &Path) -> bool {
        let path = resolve(path);
        resolve(&self.0).starts_with(&path)
            || [self.data(), self.jobs()].iter().any(|own| path.starts_with(resolve(own)))
    }

    /// Creates `data/`, and keeps other processes out of it for as long as the returned file is open.
    pub(crate) fn lock(&self) -> Result<File> {
        let (data, path) = (self.data(), self.data().join("lock"));
        permissions::create_private_folder(&data).map_err(Error::io(&data))?;
        let file = File::create(&path).map_err(Error::io(&path))?;
        match file.try_lock() {
            Ok(()) => {
                let _ = fs::remove_dir_all(data.join("scratch"));
                Ok(file)
            }
            Err(TryLockError::WouldBlock) => Err(Error::AlreadyRunning(self.0.clone())),
            Err(TryLockError::Error(cause)) => Err(Error::Io { path, cause }),
        }
    }
}

/// Follows links as far as the path exists.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut resolved, component| {
        match component {
            Component::ParentDir => _ = resolved.pop(),
            component => resolved.push(component),
        }
        fs::canonicalize(&resolved).unwrap_or(resolved)
    })
}
