//! A connection to a folder that mends itself, takes names, and words its failures.

use std::time::Duration;

use super::folder::Folder;
use super::session::{Fault, Kind, Listed, Outcome, Session, join, split};
use crate::blocking::outside_runtime;
use crate::files::{Name, RESERVED_PREFIX, Stamp};
use crate::{Error, ErrorKind, Result, hash};

/// Before each new try. After these, the node's own retries take over.
const PAUSES: [Duration; 2] = [Duration::ZERO, Duration::from_millis(500)];
/// Of one folder. A listing that never ends would fill the disk.
const MAX_ENTRIES: u64 = 5_000_000;

pub(crate) type Attempt<T> = std::result::Result<T, Failure>;

pub(crate) enum Failure {
    /// Any other call would fail too, and this one may have had its effect.
    Unreachable(Error),
    Absent(Error),
    /// For this name.
    Refused(Error),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let (Failure::Unreachable(error) | Failure::Absent(error) | Failure::Refused(error)) = failure;
        error
    }
}

/// It connects when it is first used.
pub(crate) struct Client {
    folder: Folder,
    session: Option<Box<dyn Session>>,
}

impl Client {
    pub(crate) fn new(folder: &Folder) -> Self {
        Self { folder: folder.clone(), session: None }
    }

    pub(crate) fn folder(&self) -> &Folder {
        &self.folder
    }

    pub(crate) fn hang_up(&mut self) {
        self.session = None;
    }

    /// After a cut it starts again, so an entry may come twice.
    pub(crate) fn list(
        &mut self,
        folder: Option<&Name>,
        each: &mut (dyn FnMut(Listed) -> Result<()> + Send),
    ) -> Attempt<()> {
        self.call("list", folder, |session, path| {
            let mut count = 0;
            session.list(path, &mut |entry| {
                count += 1;
                if count > MAX_ENTRIES {
                    let problem = format!("it has more than {MAX_ENTRIES} entries");
                    return Err(Fault::refused(ErrorKind::BadData, problem, "spread them over several folders"));
                }
                each(entry).map_err(Fault::Local)
            })
        })
    }

    pub(super) fn kind(&mut self, name: Option<&Name>) -> Attempt<Option<Kind>> {
        self.call("look at", name, |session, path| session.kind(path))
    }

    /// Refuses a folder that is absent, or that a link leads to from the URL's.
    pub(crate) fn check_way(&mut self) -> Attempt<()> {
        let way: Vec<_> = self.folder.way().filter(|_| self.folder.has_folders()).collect();
        self.call("read", None, |session, _| {
            way.iter().try_for_each(|folder| match session.kind(folder)? {
                Some(Kind::Link) => {
                    Err(Fault::refused(ErrorKind::NotAllowed, "a link leads there", "name it in a connection's URL"))
                }
                found => found.map(drop).ok_or(Fault::Absent),
            })
        })
    }

    pub(crate) fn stamp(&mut self, name: &Name) -> Attempt<Option<Stamp>> {
        self.call("look at", Some(name), |session, path| session.stamp(path))
    }

    /// Fewer bytes only at the end of the file.
    pub(crate) fn read(&mut self, name: &Name, offset: u64, length: u64) -> Attempt<Vec<u8>> {
        if length == 0 {
            return Ok(Vec::new());
        }
        self.call("read", Some(name), |session, path| session.read(path, offset, length))
    }

    pub(crate) fn delete_if_unchanged(&mut self, name: &Name, stamp: &Stamp) -> Attempt<()> {
        let aside = hidden_leaf("sent", format!("{name} {} {}", stamp.size, stamp.modified.seconds).as_bytes());
        self.call("delete", Some(name), |session, path| {
            session.delete_if_unchanged(path, stamp, &join(split(path).0, &aside))
        })
    }

    /// Runs `work` on the path of `name`, again and on a new connection if the one it had breaks.
    pub(super) fn call<T: Send>(
        &mut self,
        action: &str,
        name: Option<&Name>,
        mut work: impl FnMut(&mut dyn Session, &[u8]) -> Outcome<T> + Send,
    ) -> Attempt<T> {
        let path = self.folder.path_of(name).map_err(Failure::Refused)?;
        outside_runtime(|| {
            let mut pauses = PAUSES.into_iter();
            loop {
                let session = self.session.take().map_or_else(|| self.folder.connect(), Ok);
                let mut session =
                    session.map_err(|fault| Failure::Unreachable(self.explain(fault, "log in to", None).into()))?;
                let outcome = work(&mut *session, &path);
                if !matches!(outcome, Err(Fault::Broken(_) | Fault::Local(_))) {
                    self.session = Some(session);
                }
                match (outcome, pauses.next()) {
                    (Ok(done), _) => return Ok(done),
                    (Err(Fault::Broken(_)), Some(pause)) => std::thread::sleep(pause),
                    (Err(fault), _) => return Err(self.explain(fault, action, name)),
                }
            }
        })
    }

    pub(super) fn explain(&self, fault: Fault, action: &str, name: Option<&Name>) -> Failure {
        let inside = name.map(|name| format!("\"{name}\" in ")).unwrap_or_default();
        let cannot = |kind, problem: &str, remedy: &str| {
            Error::new(kind, format!("cannot {action} {inside}{}: {problem}", self.folder), remedy)
        };
        match fault {
            Fault::Broken(problem) => {
                let remedy = "check that the server is running, the URL's host and port, and the firewall";
                Failure::Unreachable(cannot(ErrorKind::Unavailable, &problem, remedy))
            }
            Fault::Absent => Failure::Absent(cannot(ErrorKind::Config, "it is not there", "correct the path")),
            Fault::Refused(error) => Failure::Refused(cannot(error.kind, &error.cause, &error.remedy)),
            Fault::Local(error) => Failure::Unreachable(error),
        }
    }
}

/// A name of Ferry's own that stands for `what`.
pub(super) fn hidden_leaf(purpose: &str, what: &[u8]) -> Vec<u8> {
    format!("{RESERVED_PREFIX}{purpose}-{}", hash::hex(what, 32)).into_bytes()
}
