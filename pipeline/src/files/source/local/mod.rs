//! Files on this machine. Every read is followed by a look at the open file's stamp.

mod delete;
mod roots;
mod walk;

use std::fs::File;
use std::io;

use bytes::Bytes;
use ferry_platform::below::met_a_link;
use ferry_platform::disk::{next_data, read_at};

pub(in crate::files) use self::roots::Roots;
use super::ledger::{Ledger, Line};
use super::remarks::Remarks;
use super::scan::Scan;
use super::site::{Site, Unsent};
use crate::Result;
use crate::files::config::Selection;
use crate::files::disk::{cannot, hash_start};
use crate::files::stamp::Stamp;

pub(super) struct Local {
    roots: Roots,
    /// The file that is partly read, by its line's number.
    open: Option<(i64, File)>,
}

impl Local {
    pub(super) fn new(selection: &Selection) -> Result<Self> {
        Ok(Self { roots: Roots::new(selection)?, open: None })
    }

    /// `None` if the file has changed.
    fn try_read(&mut self, line: &Line, offset: u64, length: u64) -> io::Result<Option<Vec<u8>>> {
        let file = match self.open.take() {
            Some((number, file)) if number == line.number => file,
            _ => self.open_between_writes(line)?,
        };
        let data = unless_changed(&file, &line.stamp, read_at(&file, offset, length))?;
        self.open = (data.is_some() && offset + length < line.stamp.size).then_some((line.number, file));
        Ok(data)
    }

    fn open_between_writes(&mut self, line: &Line) -> io::Result<File> {
        let file = self.roots.open_file(&line.name)?;
        // A write stamps the file first and copies its bytes afterwards. This seek takes the lock that a write holds,
        // and so waits for one that is under way. Where it lands does not matter.
        next_data(&file, 0);
        Ok(file)
    }
}

impl Site for Local {
    fn walk(&mut self, scan: &mut Scan<'_>) -> Result<()> {
        walk::walk(&self.roots, scan)
    }

    fn read(&mut self, line: &Line, offset: u64, length: u64) -> std::result::Result<Bytes, Unsent> {
        let data = self.try_read(line, offset, length).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Unsent::Gone,
            // A link has taken the place of the file, or of a folder above it.
            _ if met_a_link(&error) => Unsent::Changed,
            _ => Unsent::Unreadable(cannot("read", &line.name, &error)),
        })?;
        data.map(Bytes::from).ok_or(Unsent::Changed)
    }

    fn delete(&mut self, lines: &[Line], ledger: &Ledger, remarks: &mut Remarks) -> Result<()> {
        delete::delete_sent(lines, ledger, &mut self.roots, remarks)
    }

    fn rereads(&self) -> bool {
        true
    }

    fn refresh(&mut self) {
        self.roots.refresh();
    }

    fn rest(&mut self) {
        self.refresh();
        self.open = None;
    }
}

/// Whether `file`, whose stamp is now `stamp`, holds what was sent for `line`.
fn holds_what_was_sent(line: &Line, stamp: &Stamp, file: impl FnOnce() -> io::Result<File>) -> bool {
    let hash_now = || {
        let file = file().ok()?;
        Some(unless_changed(&file, stamp, hash_start(&file, stamp.size)).ok()??.finalize())
    };
    line.stamp == *stamp || (line.stamp.resembles(stamp) && line.hash.is_some() && line.hash == hash_now())
}

/// Vouches for what was just read. A change also explains a failed read, so it is looked for first.
fn unless_changed<T>(file: &File, stamp: &Stamp, read: io::Result<T>) -> io::Result<Option<T>> {
    if Stamp::of(&file.metadata()?) == *stamp { read.map(Some) } else { Ok(None) }
}
