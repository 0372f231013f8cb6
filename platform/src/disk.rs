//! Open files, and the file systems that hold them.

use std::fs::File;
use std::io;
use std::num::NonZeroU64;
use std::ops::Range;
/// Reading and writing at an offset, and a file's inode and times.
pub use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use rustix::buffer::spare_capacity;
use rustix::fs::{Advice, SeekFrom, Timespec, Timestamps, UTIME_OMIT};
use rustix::io::{pread, retry_on_intr};

/// A file system's bytes. Both are 0 for one that cannot say.
#[derive(Debug, Clone, Copy)]
pub struct Room {
    pub total: u64,
    pub free: u64,
}

pub fn room(path: &Path) -> io::Result<Room> {
    let disk = rustix::fs::statvfs(path)?;
    Ok(Room { total: disk.f_blocks.saturating_mul(disk.f_frsize), free: disk.f_bavail.saturating_mul(disk.f_frsize) })
}

/// Reads exactly `length` bytes, into memory that is not zeroed first.
pub fn read_at(file: &File, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let length = length as usize;
    let mut data = Vec::with_capacity(length);
    while data.len() < length {
        let next = offset + data.len() as u64;
        if retry_on_intr(|| pread(file, spare_capacity(&mut data), next))? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    data.truncate(length);
    Ok(data)
}

/// The first offset from `offset` on that is not in a hole. Waits for a write that is under way.
pub fn next_data(file: &File, offset: u64) -> Option<u64> {
    rustix::fs::seek(file, SeekFrom::Data(offset)).ok()
}

/// Starts writing the dirty pages in `range`, and frees the clean ones. It is advice: a sync reports any failure.
pub fn write_back(file: &File, range: Range<u64>) {
    let _ = rustix::fs::fadvise(file, range.start, NonZeroU64::new(range.end - range.start), Advice::DontNeed);
}

/// Syncs the whole file system, and reports its failures since `anchor` was opened.
pub fn sync_all_beside(anchor: &File) -> io::Result<()> {
    Ok(rustix::fs::syncfs(anchor)?)
}

/// Takes Unix time as it is, where `File::set_modified` would need a `SystemTime` that can hold it.
pub fn set_modified(file: &File, seconds: i64, nanos: u32) -> io::Result<()> {
    let last_access = Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT };
    let last_modification = Timespec { tv_sec: seconds, tv_nsec: nanos.into() };
    Ok(rustix::fs::futimens(file, &Timestamps { last_access, last_modification })?)
}
