//! Reaching one name, a *leaf*, in a folder that is open. No link is followed, so nothing outside it can be touched.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;

pub use rustix::fs::FileType;
use rustix::fs::{AtFlags, Dir, Mode, OFlags, RenameFlags, mkdirat, openat, renameat, renameat_with, statat, unlinkat};
use rustix::io::Errno;

/// Opening must not hang or take a terminal, should a pipe or a device have taken a file's place.
const READ: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);
const WRITE: OFlags = OFlags::RDWR.union(OFlags::CLOEXEC);

/// Opens a folder to start from. Follows links in `path`, which the operator chose.
pub fn open_root(path: &Path) -> io::Result<File> {
    Ok(rustix::fs::open(path, READ | OFlags::DIRECTORY, Mode::empty())?.into())
}

/// As [`open_root`], for a file that is named outright.
pub fn open_named(path: &Path) -> io::Result<File> {
    Ok(rustix::fs::open(path, READ, Mode::empty())?.into())
}

pub fn open_file(folder: &File, leaf: &[u8]) -> io::Result<File> {
    open(folder, leaf, READ)
}

pub fn open_folder(parent: &File, leaf: &[u8]) -> io::Result<File> {
    open(parent, leaf, READ | OFlags::DIRECTORY)
}

pub fn open_to_write(folder: &File, leaf: &[u8]) -> io::Result<File> {
    open(folder, leaf, WRITE)
}

/// Fails if the name is taken.
pub fn create_file(folder: &File, leaf: &[u8]) -> io::Result<File> {
    open(folder, leaf, WRITE | OFlags::CREATE | OFlags::EXCL)
}

fn open(folder: &File, leaf: &[u8], flags: OFlags) -> io::Result<File> {
    Ok(openat(folder, leaf, flags | OFlags::NOFOLLOW, Mode::from(0o666))?.into())
}

/// Whether opening failed because a link stands where a file or a folder belongs.
pub fn met_a_link(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::LOOP | Errno::NOTDIR))
}

/// Opens the folder, making it if need be.
pub fn make_folder(parent: &File, leaf: &[u8]) -> io::Result<File> {
    make_folder_as(parent, leaf, Mode::from(0o777))
}

/// As [`make_folder`], closed to other users.
pub fn make_private_folder(parent: &File, leaf: &[u8]) -> io::Result<File> {
    make_folder_as(parent, leaf, Mode::RWXU)
}

fn make_folder_as(parent: &File, leaf: &[u8], mode: Mode) -> io::Result<File> {
    match mkdirat(parent, leaf, mode) {
        Ok(()) | Err(Errno::EXIST) => open_folder(parent, leaf),
        Err(error) => Err(error.into()),
    }
}

/// What has the name, if anything.
pub fn type_of(folder: &File, leaf: &[u8]) -> io::Result<Option<FileType>> {
    match statat(folder, leaf, AtFlags::SYMLINK_NOFOLLOW) {
        Ok(stat) => Ok(Some(FileType::from_raw_mode(stat.st_mode))),
        Err(Errno::NOENT) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Needs no permission to read the file.
pub fn metadata(folder: &File, leaf: &[u8]) -> io::Result<Metadata> {
    open(folder, leaf, OFlags::PATH | OFlags::CLOEXEC)?.metadata()
}

pub fn leaves(folder: &File) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>>> {
    let leaves = Dir::read_from(folder)?.map(|entry| Ok(entry?.file_name().to_bytes().to_vec()));
    Ok(leaves.filter(|leaf| !matches!(leaf.as_deref(), Ok(b"." | b".."))))
}

pub fn rename(from: &File, old: &[u8], to: &File, new: &[u8]) -> io::Result<()> {
    Ok(renameat(from, old, to, new)?)
}

/// Renames unless the new name is taken, and says whether it did.
pub fn rename_if_free(from: &File, old: &[u8], to: &File, new: &[u8]) -> io::Result<bool> {
    match renameat_with(from, old, to, new, RenameFlags::NOREPLACE) {
        Ok(()) => Ok(true),
        Err(Errno::EXIST) => Ok(false),
        // NFS and old kernels cannot look and rename in one step.
        Err(Errno::INVAL | Errno::NOSYS) => {
            let free = type_of(to, new)?.is_none();
            if free {
                rename(from, old, to, new)?;
            }
            Ok(free)
        }
        Err(error) => Err(error.into()),
    }
}

pub fn remove_file(folder: &File, leaf: &[u8]) -> io::Result<()> {
    Ok(unlinkat(folder, leaf, AtFlags::empty())?)
}

pub fn remove_empty_folder(parent: &File, leaf: &[u8]) -> io::Result<()> {
    Ok(unlinkat(parent, leaf, AtFlags::REMOVEDIR)?)
}
