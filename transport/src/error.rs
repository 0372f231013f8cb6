//! What can go wrong on this node's side of a stream.

use std::io;
use std::path::{Path, PathBuf};

use ferry_platform::remedy;
use ferry_protocol::stream::MessageTooLarge;

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("the disk that holds {} is full; free some space there", path.display())]
    DiskFull { path: PathBuf },
    #[error("cannot use {}: {cause}; {}", path.display(), remedy::for_own_file(cause))]
    Disk { path: PathBuf, cause: io::Error },
    #[error("{} was written by a later version of Ferry; upgrade this node again", path.display())]
    NewerFormat { path: PathBuf },
    #[error("cannot listen on {address}: {cause}; free the port, or set `listen` in node.toml to a local address")]
    Listen { address: String, cause: io::Error },
    #[error("cannot start a thread: {0}; raise the limit on processes")]
    NoThread(io::Error),
    #[error("a {what} of {length} bytes is over the limit of {limit}")]
    TooLong { what: &'static str, length: usize, limit: usize },
    #[error(transparent)]
    MessageTooLarge(#[from] MessageTooLarge),
}

/// Names the file that an I/O error is about.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                // Each try writes a new segment, whose name would make it a new complaint.
                Error::DiskFull { path: path.parent().filter(|_| !path.is_dir()).unwrap_or(path).into() }
            }
            _ => Error::Disk { path: path.into(), cause },
        })
    }
}

pub(crate) fn at_most(what: &'static str, bytes: &[u8], limit: usize) -> Result<()> {
    if bytes.len() > limit { Err(Error::TooLong { what, length: bytes.len(), limit }) } else { Ok(()) }
}
