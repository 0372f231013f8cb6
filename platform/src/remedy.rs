//! What to tell an operator when the system keeps a node from its own files.

use std::io;

pub const OWNERSHIP: &str = "the node's folder and all in it must belong to the user who runs Ferry, so run it as that \
                             user, or mend the owner with `chown -R`";
pub const READ_ONLY: &str = "under systemd, add the folder to `ReadWritePaths=` with `systemctl edit`; otherwise mount \
                             its file system for writing";

/// For a failure in the node's folder.
pub fn for_own_file(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::PermissionDenied => OWNERSHIP,
        io::ErrorKind::ReadOnlyFilesystem => READ_ONLY,
        _ => "check that it exists, and the disk",
    }
}
