//! A job's shards, the origins that share a table, and lookups take turns at its folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::{Error, ErrorKind, Result};

static TAKEN: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
static RETURNED: Condvar = Condvar::new();

/// No other thread of this node is at these folders until it is dropped.
pub(super) struct Turn(BTreeSet<PathBuf>);

impl Turn {
    /// Takes all at once, so that no two threads wait for each other.
    pub(super) fn take(inbox: &Path, folders: &BTreeSet<String>, patience: Duration) -> Result<Self> {
        // Two inboxes may spell one path differently.
        let inbox = inbox.canonicalize().unwrap_or_else(|_| inbox.to_owned());
        let wanted: BTreeSet<_> = folders.iter().map(|folder| inbox.join(folder)).collect();
        let mut taken = TAKEN.lock();
        RETURNED.wait_while_for(&mut taken, |taken| !taken.is_disjoint(&wanted), patience);
        if !taken.is_disjoint(&wanted) {
            return Err(busy());
        }
        taken.extend(wanted.iter().cloned());
        Ok(Self(wanted))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        TAKEN.lock().retain(|path| !self.0.contains(path));
        RETURNED.notify_all();
    }
}

pub(super) fn busy() -> Error {
    Error::new(ErrorKind::Unavailable, "the table's files are being written", "try again when that has ended")
}
