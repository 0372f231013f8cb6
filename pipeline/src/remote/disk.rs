//! Uploading and deleting on a server that can rename: FTP and SFTP.

use std::fs::File;

use ferry_platform::disk::read_at;

use super::session::{Browse, Fault, Kind, Outcome, Session, Upload, if_granted, if_there, split};
use crate::ErrorKind;
use crate::files::{OrCannot, Stamp};

/// The most that is in flight at once, and so how much of an upload a cut may have left with holes.
pub(super) const PIECE_BYTES: u64 = 1 << 20;

pub(super) type Pieces<'p> = dyn Iterator<Item = Outcome<Vec<u8>>> + 'p;

pub(super) trait Disk: Browse {
    /// Writes from `offset` on. At 0, it creates or empties the file.
    fn write(&mut self, path: &[u8], offset: u64, pieces: &mut Pieces<'_>) -> Outcome<()>;

    fn set_modified(&mut self, path: &[u8], seconds: i64) -> Outcome<()>;

    /// With `replaces`, it takes the place of another file in one step, if the server can. Without, it may do so too.
    fn rename(&mut self, from: &[u8], to: &[u8], replaces: bool) -> Outcome<()>;

    fn remove(&mut self, path: &[u8]) -> Outcome<()>;

    fn create_folder(&mut self, path: &[u8]) -> Outcome<()>;

    /// Whether the operator accepts a moment with no file, on a server that renames only to a free name.
    fn deletes_first(&self) -> bool;
}

impl<D: Disk> Session for D {
    fn make_folder(&mut self, path: &[u8]) -> Outcome<()> {
        self.create_folder(path)
    }

    fn begin(&mut self, path: &[u8], hidden: &[u8]) -> Outcome<Upload> {
        Ok(Upload { path: path.to_vec(), ticket: hidden.to_vec() })
    }

    fn fill(&mut self, upload: &Upload, file: &File, size: u64, modified: Option<i64>) -> Outcome<()> {
        let hidden = &upload.ticket;
        let held = if size > PIECE_BYTES { sound_length(self, hidden, file, size)? } else { 0 };
        let pieces = |from| (from..size).step_by(PIECE_BYTES as usize).map(|at| piece(file, at, size));
        // Some servers cannot resume.
        if held == 0 || (held < size && if_granted(self.write(hidden, held, &mut pieces(held)))?.is_none()) {
            self.write(hidden, 0, &mut pieces(0))?;
        }
        if let Some(seconds) = modified {
            if_granted(self.set_modified(hidden, seconds))?;
        }
        if self.stamp(hidden)?.is_some_and(|stamp| stamp.size == size) {
            return Ok(());
        }
        let remedy = "check its free space, and that it shows `.ferry-*` to this user and nothing removes that";
        Err(Fault::refused(ErrorKind::Other, "it does not hold all that it was sent", remedy))
    }

    fn is_waiting(&mut self, upload: &Upload) -> Outcome<bool> {
        Ok(sure_stamp(self, &upload.ticket)?.is_some())
    }

    fn is_whole(&mut self, upload: &Upload, file: &File, size: u64) -> Outcome<bool> {
        Ok(sound_length(self, &upload.ticket, file, size)? == size)
    }

    fn finish(&mut self, upload: &Upload, replaces: bool) -> Outcome<bool> {
        let Upload { path, ticket: hidden } = upload;
        if !replaces {
            return rename_if_free(self, hidden, path);
        }
        match self.rename(hidden, path, true) {
            Err(Fault::Refused(mut error)) if self.kind(path)? == Some(Kind::File) && self.is_waiting(upload)? => {
                if !self.deletes_first() {
                    error.remedy = "let this user replace files; if the server cannot rename over a file, set \
                                    existing = \"rename\" on the inbox, or add replace=delete-first to the URL"
                        .into();
                    return Err(Fault::Refused(error));
                }
                self.remove(path)?;
                self.rename(hidden, path, false)?;
            }
            renamed => renamed?,
        }
        Ok(true)
    }

    fn abandon(&mut self, upload: &Upload) -> Outcome<()> {
        self.remove(&upload.ticket)
    }

    /// Another program could put a new file in place between a look and a removal. So the file is first moved aside,
    /// where nothing else will touch it, and looked at again there.
    fn delete_if_unchanged(&mut self, path: &[u8], stamp: &Stamp, aside: &[u8]) -> Outcome<()> {
        // A crash or a cut may have left it there.
        let mut found = self.stamp(aside)?;
        if found.is_none() && sure_stamp(self, path)?.ok_or(Fault::Absent)? == *stamp {
            self.rename(path, aside, false)?;
            found = sure_stamp(self, aside)?;
        }
        match found {
            None => Ok(()),
            Some(found) if found == *stamp => match if_there(self.remove(aside)) {
                Err(refusal @ Fault::Refused(_)) => rename_if_free(self, aside, path).and(Err(refusal)),
                removed => removed.map(drop),
            },
            Some(_) if rename_if_free(self, aside, path)? => Ok(()),
            // Its writer has already put a still newer version in its place.
            Some(_) => self.remove(aside),
        }
    }
}

/// `None` only if the file's folder can be listed, and lacks it. FTP says "no such file" of whatever it cannot reach,
/// and so does any server whose share is not mounted yet.
fn sure_stamp(disk: &mut impl Disk, path: &[u8]) -> Outcome<Option<Stamp>> {
    if let Some(stamp) = disk.stamp(path)? {
        return Ok(Some(stamp));
    }
    let ((folder, leaf), mut is_listed) = (split(path), false);
    disk.list(folder, &mut |entry| {
        is_listed |= entry.leaf == leaf && entry.kind == Kind::File;
        Ok(())
    })?;
    if !is_listed {
        return Ok(None);
    }
    let hidden =
        || Fault::refused(ErrorKind::NotAllowed, "it lists a file that it does not show", "let this user read it");
    disk.stamp(path)?.map(Some).ok_or_else(hidden)
}

fn rename_if_free(disk: &mut impl Disk, from: &[u8], to: &[u8]) -> Outcome<bool> {
    if disk.kind(to)?.is_some() {
        return Ok(false);
    }
    match disk.rename(from, to, false) {
        Err(Fault::Refused(_)) if disk.kind(to)?.is_some() && disk.stamp(from)?.is_some() => Ok(false),
        renamed => renamed.map(|()| true),
    }
}

/// How much of `file` the server has from an earlier attempt. That counts only if it ends with the right bytes.
fn sound_length(disk: &mut impl Disk, hidden: &[u8], file: &File, size: u64) -> Outcome<u64> {
    let Some(held) = disk.stamp(hidden)?.map(|stamp| stamp.size).filter(|held| (1..=size).contains(held)) else {
        return Ok(0);
    };
    let from = held.saturating_sub(PIECE_BYTES);
    let end = if_granted(disk.read(hidden, from, held - from))?;
    Ok(if end == Some(piece(file, from, held)?) { held } else { 0 })
}

fn piece(file: &File, from: u64, end: u64) -> Outcome<Vec<u8>> {
    read_at(file, from, PIECE_BYTES.min(end - from))
        .or_cannot("read", "the node's copy of a file")
        .map_err(Fault::Local)
}
