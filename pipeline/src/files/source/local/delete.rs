//! Deletes files that the destination has, and never a version that it has not.

use std::fs::File;
use std::io;

use ferry_platform::below::{self, open_file, rename_if_free, type_of};

use super::holds_what_was_sent;
use super::roots::Roots;
use crate::Result;
use crate::files::disk::{OrCannot, cannot, if_present};
use crate::files::name::RESERVED_PREFIX;
use crate::files::source::ledger::{Ledger, Line};
use crate::files::source::remarks::Remarks;
use crate::files::stamp::Stamp;

pub(super) fn delete_sent(lines: &[Line], ledger: &Ledger, roots: &mut Roots, remarks: &mut Remarks) -> Result<()> {
    roots.refresh();
    let folders: Vec<_> = lines.chunk_by(|one, next| roots.share_a_folder(&one.name, &next.name)).collect();
    ledger.atomically(|| folders.iter().try_for_each(|lines| delete_neighbours(lines, ledger, roots, remarks)))
}

fn delete_neighbours(lines: &[Line], ledger: &Ledger, roots: &mut Roots, remarks: &mut Remarks) -> Result<()> {
    let mut last_deleted = None;
    for line in lines {
        match if_present(roots.folder_of(&line.name).and_then(|folder| delete_if_unchanged(folder, line))) {
            Ok(Some(true)) => {
                ledger.remove(line.number)?;
                last_deleted = Some(&line.name);
            }
            Ok(Some(false) | None) => ledger.spare(line.number)?,
            Err(error) => remarks.missed(cannot("delete", &line.name, &error)),
        }
    }
    // Were the ledger to forget a file that a power cut then brought back, it would be sent twice.
    if let Some(name) = last_deleted {
        if_present(roots.folder_of(name).and_then(File::sync_all)).or_cannot("sync the folder of", name)?;
    }
    Ok(())
}

/// Another program could put a new file in place between a look and an unlink. So the file is first moved aside, where
/// nothing else will touch it, and looked at again there.
fn delete_if_unchanged(folder: &File, line: &Line) -> io::Result<bool> {
    let (leaf, aside) = (line.name.leaf(), format!("{RESERVED_PREFIX}sent-{}", line.number).into_bytes());
    let is_as_sent = match type_of(folder, &aside)? {
        // A crash left it there.
        Some(_) => stamp_of(folder, &aside)?.is_some_and(|stamp| {
            stamp.is_renamed(&line.stamp) || holds_what_was_sent(line, &stamp, || open_file(folder, &aside))
        }),
        None => {
            let as_sent = |stamp: &Stamp| holds_what_was_sent(line, stamp, || open_file(folder, leaf));
            let Some(before) = stamp_of(folder, leaf)?.filter(as_sent) else { return Ok(false) };
            below::rename(folder, leaf, folder, &aside)?;
            stamp_of(folder, &aside)?.is_some_and(|after| after.is_renamed(&before))
        }
    };
    // If it cannot go back, its writer has already put a still newer version in its place.
    if is_as_sent || !rename_if_free(folder, &aside, folder, leaf)? {
        below::remove_file(folder, &aside)?;
    }
    Ok(is_as_sent)
}

/// `None` for anything but a regular file.
fn stamp_of(folder: &File, leaf: &[u8]) -> io::Result<Option<Stamp>> {
    let metadata = below::metadata(folder, leaf)?;
    Ok(metadata.is_file().then(|| Stamp::of(&metadata)))
}
