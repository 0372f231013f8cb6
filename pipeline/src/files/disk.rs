//! Reading, syncing, and what to tell the operator when the disk says no.

use std::fmt::Display;
use std::fs::File;
use std::io;

use blake3::Hasher;
use ferry_platform::disk::{read_at, sync_all_beside};

use crate::{Error, ErrorKind, Result};

/// The size of a chunk, and so of the largest file that travels whole.
pub(super) const CHUNK_BYTES: u64 = 1 << 20;

/// Hashes the first `length` bytes.
pub(super) fn hash_start(file: &File, length: u64) -> io::Result<Hasher> {
    let mut hasher = Hasher::new();
    while hasher.count() < length {
        hasher.update(&read_at(file, hasher.count(), CHUNK_BYTES.min(length - hasher.count()))?);
    }
    Ok(hasher)
}

/// Files and folders of one file system whose changes are not durable yet.
///
/// A few are synced one by one, which does not wait for other programs' data. Many share one `syncfs`.
#[derive(Default)]
pub(super) struct Unsynced {
    few: Vec<File>,
    many: bool,
}

impl Unsynced {
    const FEW: usize = 12;

    pub(super) fn everything() -> Self {
        Self { few: Vec::new(), many: true }
    }

    pub(super) fn add(&mut self, file: &File) -> io::Result<()> {
        self.many |= self.few.len() == Self::FEW;
        if !self.many {
            self.few.push(file.try_clone()?);
        }
        Ok(())
    }

    /// `anchor` must have been opened before the writes: `syncfs` reports the failures since then.
    pub(super) fn sync(self, anchor: &File) -> io::Result<()> {
        if self.many { sync_all_beside(anchor) } else { self.few.iter().try_for_each(File::sync_all) }
    }
}

pub(crate) trait OrCannot<T> {
    /// Words a failure as "cannot `action` `subject`", with a remedy.
    fn or_cannot(self, action: &str, subject: impl Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> OrCannot<T> for std::result::Result<T, E> {
    fn or_cannot(self, action: &str, subject: impl Display) -> Result<T> {
        self.map_err(|error| cannot(action, subject, &error.into()))
    }
}

pub(crate) fn cannot(action: &str, subject: impl Display, error: &io::Error) -> Error {
    use io::ErrorKind as Io;
    let (kind, remedy) = match error.kind() {
        Io::StorageFull | Io::QuotaExceeded => (ErrorKind::DiskFull, "free some space there, or raise the quota"),
        Io::PermissionDenied => (ErrorKind::NotAllowed, "give the user that runs Ferry access to it"),
        Io::ReadOnlyFilesystem => (ErrorKind::NotAllowed, ferry_platform::remedy::READ_ONLY),
        Io::NotFound => (ErrorKind::Config, "correct the path, or mount its file system"),
        Io::NotADirectory => (ErrorKind::BadData, "move away the link or file that stands where a folder belongs"),
        Io::IsADirectory => (ErrorKind::BadData, "move away the folder that has this name"),
        Io::InvalidFilename => (ErrorKind::BadData, "rename it at the source"),
        Io::FileTooLarge => (ErrorKind::BadData, "use a file system that holds larger files"),
        Io::CrossesDevices => (ErrorKind::Config, "keep the whole inbox on one file system"),
        Io::StaleNetworkFileHandle | Io::TimedOut | Io::HostUnreachable | Io::NotConnected | Io::ResourceBusy => {
            (ErrorKind::Unavailable, "check the file server and its mount")
        }
        _ => (ErrorKind::Other, "check the disk and the system log"),
    };
    Error::new(kind, format!("cannot {action} \"{subject}\": {error}"), remedy)
}

/// Turns "no such file" into `None`.
pub(crate) fn if_present<T>(result: std::result::Result<T, impl Into<io::Error>>) -> io::Result<Option<T>> {
    match result.map_err(Into::into) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
