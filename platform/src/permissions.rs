//! Who may read and write a file.

use std::fs::{DirBuilder, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

pub use rustix::fs::Access;

const STICKY: u32 = 0o1000;

/// Whether this process would be let in, without opening anything.
pub fn check(path: &Path, wanted: Access) -> io::Result<()> {
    Ok(rustix::fs::access(path, wanted)?)
}

/// Creates or empties a file. A new one is for this user alone.
pub fn create_private_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

/// Creates a folder and those above it. New ones are for this user alone.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn of_a_private_folder() -> Permissions {
    Permissions::from_mode(0o700)
}

/// What a new file gets, before the umask.
pub fn of_a_new_file() -> Permissions {
    Permissions::from_mode(0o666)
}

/// A folder's own, but that whoever may write there may also remove the files of others.
pub fn shared_as(folder: &Metadata) -> Permissions {
    Permissions::from_mode(folder.mode() & !STICKY)
}

pub fn is_private(file: &Metadata) -> bool {
    file.mode() & 0o077 == 0
}

pub fn give_to_owner_of(other: &Metadata, file: &File) -> io::Result<()> {
    std::os::unix::fs::fchown(file, Some(other.uid()), None)
}

/// If this process is root's and `path` is another user's: that user, as a shell's command line can name them.
pub fn owner_other_than_root(path: &Path) -> Option<String> {
    let owner = path.metadata().ok()?.uid();
    if owner == 0 || !rustix::process::geteuid().is_root() {
        return None;
    }
    let (users, id) = (std::fs::read_to_string("/etc/passwd").unwrap_or_default(), owner.to_string());
    let name = users.lines().find(|line| line.split(':').nth(2) == Some(&id)).and_then(|line| line.split(':').next());
    // A user from a directory service is not in that file.
    Some(name.map_or_else(|| format!("$(id -nu {id})"), str::to_owned))
}
