//! All that Ferry asks of the operating system beyond portable `std`. Only Linux is provided for.
//!
//! No other crate calls `rustix` or `std::os`, but in its tests, so a port starts and ends here.

#[cfg(not(target_os = "linux"))]
compile_error!("Ferry runs only on Linux");

pub mod below;
pub mod disk;
pub mod permissions;
pub mod process;
pub mod remedy;
pub mod socket;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The inverse of [`OsStr::as_encoded_bytes`]. Any bytes will do, since a name need not be text.
pub fn path_from(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
