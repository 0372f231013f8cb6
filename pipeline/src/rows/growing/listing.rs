//! The files that a job's logs are in.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use ferry_platform::disk::MetadataExt;
use jiff::Timestamp;

use super::config::{LogSource, Syntax};
use super::invalid;
use crate::files::{Include, OrCannot, Stamp, cannot, if_present, open_below};
use crate::{Remark, Result};

pub(super) const MAX_FILES: usize = 5000;
const REOPENING_SECONDS: i64 = 30;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Listed {
    /// From below the folder.
    pub name: PathBuf,
    pub stamp: Stamp,
    pub inode: u64,
}

impl Listed {
    /// Whether it was rotated, and its writer seems to have moved on.
    pub(super) fn is_abandoned(&self) -> bool {
        let quiet_seconds = Timestamp::now().as_second().saturating_sub(self.stamp.modified.seconds);
        unrotated(&self.name).count() > 1 && quiet_seconds >= REOPENING_SECONDS
    }
}

#[derive(Default)]
pub(super) struct Listing {
    folder: PathBuf,
    /// In the order of their names.
    pub files: Vec<Listed>,
    pub remarks: Vec<Remark>,
}

impl Listing {
    /// Whether no file has been added, renamed, removed or truncated in between.
    pub(super) fn has_only_grown_since(&self, earlier: &Self) -> bool {
        let has_grown = |(now, then): (&Listed, &Listed)| {
            (&now.name, now.inode) == (&then.name, then.inode) && now.stamp.size >= then.stamp.size
        };
        self.files.len() == earlier.files.len() && self.files.iter().zip(&earlier.files).all(has_grown)
    }

    pub(super) fn has(&self, name: &Path) -> bool {
        self.files.iter().any(|file| file.name == name)
    }

    /// `None` if it has gone.
    pub(super) fn open(&self, name: &Path) -> io::Result<Option<File>> {
        if_present(open_below(&self.folder, name))
    }
}

/// Which files are a job's.
pub(super) struct Scope {
    config: LogSource,
    include: Include,
    /// nginx keeps its error logs, which have another format, beside the others.
    shuns_error_logs: bool,
}

impl Scope {
    pub(super) fn new(config: &LogSource) -> Result<Self> {
        let shuns_error_logs = config.include.is_empty() && matches!(config.syntax, Syntax::Nginx { .. });
        Ok(Self { config: config.clone(), include: Include::new(&config.include)?, shuns_error_logs })
    }

    pub(super) fn list(&self) -> Result<Listing> {
        let (path, folder) = (&self.config.path, self.config.folder());
        let only = path.file_name().filter(|_| folder != path);
        let mut listing = Listing { folder: folder.to_owned(), ..Listing::default() };
        self.visit(&mut listing, Path::new(""), only).or_cannot("read the folder", folder.display())?;
        if listing.files.len() > MAX_FILES {
            let cause = format!("\"{}\" has more than {MAX_FILES} logs", path.display());
            return Err(invalid(cause, "move the old ones away, or narrow `include`"));
        }
        listing.files.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        Ok(listing)
    }

    fn visit(&self, listing: &mut Listing, below: &Path, only: Option<&OsStr>) -> io::Result<()> {
        for entry in fs::read_dir(listing.folder.join(below))? {
            let entry = entry?;
            let name = below.join(entry.file_name());
            if listing.files.len() > MAX_FILES
                || (only.is_none() && entry.file_name().as_encoded_bytes().starts_with(b"."))
            {
                continue;
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if only.is_none()
                    && let Err(error) = if_present(self.visit(listing, &name, None))
                {
                    listing.remarks.push(Remark::Missed(cannot("read the folder", name.display(), &error)));
                }
            } else if self.takes(&name, only)
                && let Some(metadata) = if_present(entry.metadata())?
            {
                if metadata.is_file() {
                    listing.files.push(Listed { name, stamp: Stamp::of(&metadata), inode: metadata.ino() });
                } else {
                    listing.remarks.push(Remark::Note(format!("skipped {name:?}, which is a link, pipe or device")));
                }
            }
        }
        Ok(())
    }

    fn takes(&self, name: &Path, only: Option<&OsStr>) -> bool {
        let is_error_log = || name.file_name().is_some_and(|leaf| leaf.to_string_lossy().contains("error"));
        match only {
            Some(only) => unrotated(name).any(|name| name == only),
            None if self.shuns_error_logs => !is_error_log(),
            None => unrotated(name).any(|name| self.include.matches_path(name)),
        }
    }
}

/// `name`, and what it may have been before it was rotated: `a.log` for `a.log.1`, `a.log-20260203.gz` or `a.log.old`.
fn unrotated(name: &Path) -> impl Iterator<Item = &Path> {
    let bytes = name.as_os_str().as_encoded_bytes();
    let leaf = bytes.len() - name.file_name().unwrap_or_default().len();
    let is_suffix = |at: &usize| match &bytes[*at..] {
        [] | [b'.' | b'-' | b'_', b'0'..=b'9', ..] => true,
        rest => [&b".old"[..], b".bak", b".gz"].contains(&rest),
    };
    (leaf + 1..=bytes.len()).filter(is_suffix).map(|end| ferry_platform::path_from(&bytes[..end]))
}
