//! Walks the folders of this machine.

use std::fs::{self, DirEntry, Metadata};
use std::io;
use std::path::Path;

use ferry_platform::below;

use super::holds_what_was_sent;
use super::roots::{Layout, Roots};
use crate::Result;
use crate::files::disk::{OrCannot, cannot};
use crate::files::name::{Name, is_reserved};
use crate::files::source::scan::{Outcome, Scan};
use crate::files::stamp::Stamp;

/// A folder is sorted by name in runs of this many entries, so that its size does not decide our memory.
const SORTED_RUN: usize = 32_768;

pub(super) fn walk(roots: &Roots, scan: &mut Scan<'_>) -> Result<()> {
    match &roots.layout {
        Layout::Below(root) => {
            let entries = fs::read_dir(root).or_cannot("read the folder", root.display())?;
            visit_entries(scan, root, None, entries)?;
        }
        Layout::Named(paths) => {
            for (leaf, path) in paths {
                match fs::metadata(path) {
                    Ok(metadata) => _ = visit(scan, &Name::inside(None, leaf)?, path, &metadata)?,
                    Err(error) => scan.remarks.missed(cannot("read", path.display(), &error)),
                }
            }
        }
    }
    Ok(())
}

fn visit_entries(scan: &mut Scan<'_>, path: &Path, folder: Option<&Name>, mut entries: fs::ReadDir) -> Result<Outcome> {
    let mut outcome = Outcome::Skipped;
    loop {
        let mut run = match entries.by_ref().take(SORTED_RUN).collect::<io::Result<Vec<_>>>() {
            Ok(run) if run.is_empty() => return Ok(outcome),
            Ok(run) => run,
            Err(error) => {
                scan.remarks.missed(cannot("read the folder", path.display(), &error));
                return Ok(outcome);
            }
        };
        run.sort_by_cached_key(DirEntry::file_name);
        for entry in run {
            outcome = outcome.max(visit_entry(scan, folder, &entry)?);
        }
    }
}

fn visit_entry(scan: &mut Scan<'_>, folder: Option<&Name>, entry: &DirEntry) -> Result<Outcome> {
    let leaf = entry.file_name();
    if is_reserved(leaf.as_encoded_bytes()) {
        return Ok(Outcome::Skipped);
    }
    match (Name::inside(folder, leaf.as_encoded_bytes()), entry.metadata()) {
        (Ok(name), Ok(metadata)) => return visit(scan, &name, &entry.path(), &metadata),
        (_, Err(error)) if error.kind() == io::ErrorKind::NotFound => {}
        (Ok(name), Err(error)) => scan.remarks.missed(cannot("read", name, &error)),
        (Err(fault), _) => scan.remarks.missed(fault),
    }
    Ok(Outcome::Skipped)
}

fn visit(scan: &mut Scan<'_>, name: &Name, path: &Path, metadata: &Metadata) -> Result<Outcome> {
    let stamp = Stamp::of(metadata);
    if metadata.is_dir() {
        visit_folder(scan, name, path, &stamp)
    } else if !scan.include.matches(name) {
        Ok(Outcome::Skipped)
    } else if metadata.is_file() {
        let open = || below::open_named(path);
        let wait = |settle| Ok(stamp.time_until_quiet_for(settle));
        scan.file(name, &stamp, |line| holds_what_was_sent(line, &stamp, open), wait)
    } else {
        Ok(scan.oddity(name, metadata.is_symlink()))
    }
}

fn visit_folder(scan: &mut Scan<'_>, name: &Name, path: &Path, stamp: &Stamp) -> Result<Outcome> {
    match fs::read_dir(path) {
        Ok(entries) => {
            let contents = visit_entries(scan, path, Some(name), entries)?;
            scan.folder(name, stamp, contents)
        }
        Err(error) => {
            if error.kind() != io::ErrorKind::NotFound {
                scan.remarks.missed(cannot("read the folder", name, &error));
            }
            Ok(Outcome::Skipped)
        }
    }
}
