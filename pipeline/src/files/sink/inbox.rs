//! The visible side of an inbox: which names may be written, and what happens to one that is taken.

use std::fs::File;
use std::path::Path;

use ferry_platform::below;

use super::local::Touched;
use super::staging::{Arrival, StagedFile};
use crate::files::config::Existing;
use crate::files::disk::OrCannot;
use crate::files::name::{MAX_PART_BYTES, Name};
use crate::files::wire::Flags;
use crate::{Error, ErrorKind, Result};

/// A folder on this machine, or on a server.
pub(super) trait Inbox: Send {
    /// Tells it from the node's other inboxes.
    fn identity(&self) -> &Path;

    /// The folder on this machine in which files are staged.
    fn path(&self) -> &Path;

    /// That folder, open.
    fn root(&self) -> &File;

    fn existing(&self) -> Existing;

    /// Goes back to the inbox's path, in case a consumer has moved the whole folder away.
    fn reopen(&mut self) -> Result<()>;

    /// A consumer may have moved folders since the last look.
    fn refresh(&mut self);

    /// Refuses a name that a folder cannot have.
    fn check_folder(&mut self, name: &Name) -> Result<()>;

    /// Refuses a name that a file cannot have. Returns whether a file has it already.
    fn check_file(&mut self, name: &Name) -> Result<bool>;

    /// Whether `name` durably has the content of `file`.
    fn holds(&mut self, name: &Name, file: &StagedFile) -> Result<bool>;

    /// Gives an arrival its real name and takes it out of `staging`, unless the inbox keeps a file of that name.
    fn try_place(&mut self, stream: &str, arrival: &Arrival, staging: &File, touched: &mut Touched) -> Result<bool>;

    /// Whether a file that could not be placed may be showing all the same. Its intent must then stand.
    fn is_in_doubt(&self, _error: &Error) -> bool {
        false
    }

    /// Clears away what the stream has left anywhere but in its staging folder. It has no intent.
    fn sweep(&mut self, _stream: &str) -> Result<()> {
        Ok(())
    }
}

impl dyn Inbox + '_ {
    /// Whether a file is to be published, as things stand.
    pub(super) fn wants(&mut self, name: &Name, file: &StagedFile, flags: Flags) -> Result<bool> {
        if !self.check_file(name)? {
            return Ok(true);
        }
        match self.existing() {
            Existing::Keep => self.check_nothing_is_lost(name, file).map(|()| false),
            // The journal forgets old deliveries, but the inbox may still show them.
            Existing::Rename if flags.resync => Ok(!self.holds(name, file)?),
            Existing::Replace | Existing::Rename => Ok(true),
        }
    }

    /// Gives an arrival its real name. A file leaves `staging` even if it is not wanted after all.
    pub(super) fn place(
        &mut self,
        stream: &str,
        arrival: &Arrival,
        staging: &File,
        touched: &mut Touched,
    ) -> Result<()> {
        match (self.try_place(stream, arrival, staging, touched)?, &arrival.file) {
            (false, Some(file)) => {
                self.check_nothing_is_lost(&arrival.name, file)?;
                below::remove_file(staging, file.slot.leaf().as_bytes()).or_cannot("drop", &arrival.name)
            }
            _ => Ok(()),
        }
    }

    /// Refuses to drop a file of which the origin is about to delete the only other copy.
    fn check_nothing_is_lost(&mut self, name: &Name, file: &StagedFile) -> Result<()> {
        if !file.moved || self.holds(name, file)? {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::NotAllowed,
            format!("the inbox keeps its own, different \"{name}\", and the sender would delete the new one"),
            "move the old file away, or set existing = \"rename\" on the inbox",
        ))
    }
}

/// `report.pdf`, `report.1.pdf`, `report.2.pdf` and so on. A stem that leaves no room for the number is cut.
pub(super) fn numbered(leaf: &[u8], number: u64) -> Vec<u8> {
    const LONGEST_EXTENSION: usize = 16;
    if number == 0 {
        return leaf.to_vec();
    }
    let dot =
        leaf.iter().rposition(|&byte| byte == b'.').filter(|&dot| dot > 0 && leaf.len() - dot <= LONGEST_EXTENSION);
    let (stem, extension) = leaf.split_at(dot.unwrap_or(leaf.len()));
    let number = format!(".{number}");
    let room = stem.len().min(MAX_PART_BYTES - number.len() - extension.len());
    let cut = str::from_utf8(stem).map_or(room, |stem| stem.floor_char_boundary(room));
    [&stem[..cut], number.as_bytes(), extension].concat()
}

pub(crate) fn in_the_way(what: String) -> Error {
    Error::new(ErrorKind::BadData, format!("{what} in the inbox"), "move that away, or rename the file at the source")
}
