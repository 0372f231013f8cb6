//! The directory that holds one direction's files. Others write there too, so no link in it is followed.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ferry_platform::{below, disk, permissions};
use ferry_protocol::folder::Parcel;

const EXTENSION: &str = "ferry";
const DRAFT_EXTENSION: &str = "ferry-draft";
/// Any more files wait until some of these are gone.
pub(super) const MAX_LISTED: usize = 100_000;

pub(super) struct Tray {
    path: PathBuf,
}

/// A file as a listing shows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    pub(super) bytes: u64,
    pub(super) modified: SystemTime,
}

impl Tray {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the tray if its folder is there, for the same users: the other end has to remove the files.
    pub(super) fn prepare(&self) -> io::Result<()> {
        let permissions = permissions::shared_as(&fs::metadata(self.folder())?);
        match fs::symlink_metadata(&self.path) {
            Ok(found) if found.is_dir() => Ok(()),
            Ok(_) => Err(ErrorKind::NotADirectory.into()),
            Err(_) => match fs::create_dir(&self.path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
                // Not every file system has permissions.
                made => {
                    made.and_then(|()| sync(self.folder())).map(|()| drop(fs::set_permissions(&self.path, permissions)))
                }
            },
        }
    }

    /// The files that may be Ferry's, sorted by name.
    pub(super) fn list(&self) -> io::Result<Vec<(OsString, Stamp)>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            let name = entry.file_name();
            let is_ours = !name.as_encoded_bytes().starts_with(b".") && has_extension(&name, EXTENSION);
            // It may be gone by now.
            if is_ours && let Some(file) = entry.metadata().ok().filter(fs::Metadata::is_file) {
                files.push((name, Stamp { bytes: file.len(), modified: file.modified()? }));
            }
            if files.len() == MAX_LISTED {
                break;
            }
        }
        files.sort_by(|(one, _), (other, _)| one.cmp(other));
        Ok(files)
    }

    /// Reads no more than a file of Ferry's can hold.
    pub(super) fn read(&self, name: &OsStr) -> io::Result<Vec<u8>> {
        let file = below::open_file(&below::open_root(&self.path)?, name.as_encoded_bytes())?;
        let most = Parcel::MAX_BYTES as u64 + 1;
        let mut bytes = Vec::with_capacity(file.metadata()?.len().min(most) as usize);
        file.take(most).read_to_end(&mut bytes).map(|_| bytes)
    }

    pub(super) fn remove(&self, name: &OsStr) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
            .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
    }

    /// Each gets `stem` and its index as its name. They are durable when this returns.
    pub(super) fn write(&self, stem: &str, files: &[Vec<u8>]) -> io::Result<()> {
        let draft = |index: usize| self.path.join(format!(".{stem}-{index:02}.{DRAFT_EXTENSION}"));
        for (index, bytes) in files.iter().enumerate() {
            let mut file = File::create_new(draft(index))?;
            file.write_all(bytes).and_then(|()| file.sync_data())?;
        }
        for index in 0..files.len() {
            fs::rename(draft(index), self.path.join(format!("{stem}-{index:02}.{EXTENSION}")))?;
        }
        sync(&self.path)
    }

    /// Removes what an interrupted [`write`](Self::write) has left, and makes sure that the next can begin.
    pub(super) fn clear_drafts(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.path)? {
            let name = entry?.file_name();
            if has_extension(&name, DRAFT_EXTENSION) {
                // One that stays is in nobody's way.
                let _ = self.remove(&name);
            }
        }
        let trial = format!(".{}.{DRAFT_EXTENSION}", crate::hub::random_id());
        File::create_new(self.path.join(&trial)).and_then(|_| self.remove(trial.as_ref()))
    }

    /// Some file systems cannot say.
    pub(super) fn free_bytes(&self) -> u64 {
        disk::room(&self.path).ok().filter(|room| room.total > 0).map_or(u64::MAX, |room| room.free)
    }

    pub(super) fn is_in_place(&self) -> bool {
        self.folder().is_dir()
    }

    pub(super) fn explain(&self, error: &io::Error) -> String {
        if self.is_in_place() {
            format!("cannot use {}: {error}; check its disk and its permissions", self.path.display())
        } else {
            format!("the folder {} is not there; mount its disk, or create it", self.folder().display())
        }
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

fn has_extension(name: &OsStr, extension: &str) -> bool {
    Path::new(name).extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// Some network file systems cannot sync a directory, and have no need to.
fn sync(directory: &Path) -> io::Result<()> {
    match File::open(directory)?.sync_all() {
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
        outcome => outcome,
    }
}
