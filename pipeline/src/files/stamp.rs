//! What a file's metadata says about its content.

use std::fs::{File, Metadata};
use std::io;
use std::time::{Duration, SystemTime};

use ferry_platform::disk::{self, MetadataExt};
use serde::{Deserialize, Serialize};

/// Two of the kernel's longest ticks.
pub(super) const FINE_TICK: Duration = Duration::from_millis(20);
/// FAT counts in twos of seconds; ext3 and some file servers in whole ones.
const COARSE_TICK: Duration = Duration::from_secs(2);
/// How far a file server's clock may lag behind ours.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

/// A moment in Unix time, as file systems keep it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Time {
    pub seconds: i64,
    pub nanos: u32,
}

impl Time {
    pub(super) fn new(seconds: i64, nanos: u32) -> Option<Self> {
        (nanos < 1_000_000_000).then_some(Self { seconds, nanos })
    }

    pub(super) fn set_as_modified(self, file: &File) -> io::Result<()> {
        disk::set_modified(file, self.seconds, self.nanos)
    }
}

/// One version of a file. Any write changes it, except one within [`Stamp::blind_spell`] of the write before.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub is_folder: bool,
    pub size: u64,
    pub modified: Time,
    /// The ctime. Unlike `modified`, no program can set it back.
    changed: Time,
    inode: u64,
}

impl Stamp {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        Self {
            is_folder: metadata.is_dir(),
            size: metadata.len(),
            modified: Time { seconds: metadata.mtime(), nanos: metadata.mtime_nsec() as u32 },
            changed: Time { seconds: metadata.ctime(), nanos: metadata.ctime_nsec() as u32 },
            inode: metadata.ino(),
        }
    }

    /// All that a server tells of a file. `tag` is whatever else it changes with the content.
    pub(crate) fn on_server(size: u64, seconds: i64, tag: &[u8]) -> Self {
        let tag = blake3::hash(tag);
        Self {
            is_folder: false,
            size,
            modified: Time { seconds, nanos: 0 },
            changed: Time { seconds: 0, nanos: 0 },
            inode: u64::from_be_bytes(std::array::from_fn(|at| tag.as_bytes()[at])),
        }
    }

    pub(super) fn of_a_folder(self) -> Self {
        Self { is_folder: true, ..self }
    }

    /// Whether the content may be the same, as after a `chmod`, a new hard link or a restore. Only a hash can tell.
    pub(crate) fn resembles(&self, other: &Self) -> bool {
        (self.is_folder, self.size, self.modified) == (other.is_folder, other.size, other.modified)
    }

    /// Whether this is `earlier` after a rename, which moves the ctime.
    pub(super) fn is_renamed(&self, earlier: &Self) -> bool {
        self.resembles(earlier) && self.inode == earlier.inode
    }

    /// How much longer the file must stay as it is, to have been left alone for `quiet`.
    pub(crate) fn time_until_quiet_for(&self, quiet: Duration) -> Duration {
        if quiet.is_zero() {
            return Duration::ZERO;
        }
        let changed = Duration::new(self.changed.seconds.try_into().unwrap_or(0), self.changed.nanos);
        changed.saturating_add(quiet).saturating_sub(since_epoch())
    }

    /// For how long from now another write might leave this stamp as it is, since timestamps move in ticks.
    pub(crate) fn blind_spell(&self) -> Duration {
        if self.time_until_quiet_for(CLOCK_SKEW).is_zero() {
            Duration::ZERO
        } else if self.changed.nanos == 0 {
            COARSE_TICK
        } else {
            FINE_TICK
        }
    }
}

pub(super) fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
