//! What a protocol provides. Everything else about remote files is shared.
//!
//! A path is in the server's own bytes, with `/` between its parts. It starts at the login's folder unless it starts
//! with `/`, so the empty path is that folder.

use std::fs::File;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::privacy::Privacy;
use crate::files::{Escaped, Stamp};
use crate::{Error, ErrorKind};

pub(super) const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
/// For how long a server may be silent.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);

pub(super) type Outcome<T> = Result<T, Fault>;
pub(super) type EachListed<'e> = dyn FnMut(Listed) -> Outcome<()> + 'e;

#[derive(Debug)]
pub(super) enum Fault {
    /// The session is of no more use, and the server may or may not have done what it was asked.
    Broken(String),
    Absent,
    /// The server has not done it. The cause follows "cannot …: ".
    Refused(Error),
    /// This machine failed.
    Local(Error),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    File,
    Folder,
    Link,
    Special,
    /// A line of a listing that is not understood.
    Unclear,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Listed {
    /// As the server sent it, so it may be anything.
    pub leaf: Vec<u8>,
    pub kind: Kind,
    /// `None` if the listing is too vague.
    pub stamp: Option<Stamp>,
}

/// A file on its way to `path`, which nobody sees there yet.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Upload {
    pub path: Vec<u8>,
    /// A hidden file's path, or the server's own name for the upload.
    pub ticket: Vec<u8>,
}

/// Looking at a server.
pub(super) trait Browse: Send {
    /// Passes on the entries as they come, without `.` and `..`.
    fn list(&mut self, folder: &[u8], each: &mut EachListed<'_>) -> Outcome<()>;

    /// It does not follow a link, as far as the protocol can tell one.
    fn kind(&mut self, path: &[u8]) -> Outcome<Option<Kind>>;

    /// `None` for anything but a file.
    fn stamp(&mut self, path: &[u8]) -> Outcome<Option<Stamp>>;

    /// Fewer bytes only at the end of the file. A call that goes on where the last call ended continues its transfer.
    fn read(&mut self, path: &[u8], offset: u64, length: u64) -> Outcome<Vec<u8>>;
}

/// Changing it. FTP and SFTP get this by being a [`Disk`](super::disk::Disk).
pub(super) trait Session: Browse {
    /// Its parent exists.
    fn make_folder(&mut self, path: &[u8]) -> Outcome<()>;

    /// `hidden` is a path that this upload alone may use.
    fn begin(&mut self, path: &[u8], hidden: &[u8]) -> Outcome<Upload>;

    /// Sends what the upload lacks of `file`. `modified` is in Unix seconds.
    fn fill(&mut self, upload: &Upload, file: &File, size: u64, modified: Option<i64>) -> Outcome<()>;

    /// Whether a full upload has yet to be finished.
    fn is_waiting(&mut self, upload: &Upload) -> Outcome<bool>;

    /// Whether it is still full. A server that has lost power may come back with less.
    fn is_whole(&mut self, upload: &Upload, file: &File, size: u64) -> Outcome<bool>;

    /// In one step, shows the file and ends the upload. Returns false if the name is taken and is not to be replaced.
    fn finish(&mut self, upload: &Upload, replaces: bool) -> Outcome<bool>;

    fn abandon(&mut self, upload: &Upload) -> Outcome<()>;

    /// `aside` is a hidden path in the same folder, and the same each time that this version is to be deleted.
    /// [`Fault::Absent`] if the file is not there, and may only be out of sight.
    fn delete_if_unchanged(&mut self, path: &[u8], stamp: &Stamp, aside: &[u8]) -> Outcome<()>;
}

impl Fault {
    pub(super) fn refused(kind: ErrorKind, problem: impl Into<String>, remedy: &str) -> Self {
        Self::Refused(Error::new(kind, problem, remedy))
    }

    /// For a reply that breaks the protocol.
    pub(super) fn strange() -> Self {
        Self::Broken("its reply is not understood".into())
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{TimedOut, WouldBlock};
        match Privacy::explain(&error) {
            Some(refusal) => Self::Refused(refusal),
            None if matches!(error.kind(), TimedOut | WouldBlock) => Self::Broken("it does not answer".into()),
            None => Self::Broken(error.to_string()),
        }
    }
}

/// Turns "no such file" into `None`.
pub(super) fn if_there<T>(outcome: Outcome<T>) -> Outcome<Option<T>> {
    match outcome {
        Err(Fault::Absent) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Turns any "no" from the server into `None`.
pub(super) fn if_granted<T>(outcome: Outcome<T>) -> Outcome<Option<T>> {
    match outcome {
        Err(Fault::Refused(_)) => Ok(None),
        outcome => if_there(outcome),
    }
}

/// A server's own words, fit for a log.
pub(super) fn quoted(words: &[u8]) -> String {
    let words = words.trim_ascii();
    format!("\"{}\"", Escaped(&words[..words.len().min(200)]))
}

pub(super) fn join(folder: &[u8], below: &[u8]) -> Vec<u8> {
    let needs_slash = !(folder.is_empty() || folder.ends_with(b"/") || below.is_empty());
    [folder, if needs_slash { b"/" } else { b"" }, below].concat()
}

/// The folder, and the last part.
pub(super) fn split(path: &[u8]) -> (&[u8], &[u8]) {
    match path.iter().rposition(|&byte| byte == b'/') {
        Some(slash) => (&path[..slash.max(1)], &path[slash + 1..]),
        None => (b"", path),
    }
}
