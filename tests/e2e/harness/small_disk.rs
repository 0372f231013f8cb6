//! A disk that can really be full. Mounting it needs root.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::process::Command;

use super::{names, tool};

const BALLAST: &str = "ballast";

pub(crate) struct SmallDisk(PathBuf);

impl SmallDisk {
    pub(crate) fn mount(path: PathBuf, mebibytes: usize) -> Self {
        fs::create_dir_all(&path).unwrap();
        tool(&format!("mount -t tmpfs -o size={mebibytes}m,mode=700 ferry-test {}", path.display()));
        Self(path)
    }

    pub(crate) fn fill_but_for(&self, bytes: usize) {
        let mut ballast = io::BufWriter::with_capacity(1 << 20, File::create(self.0.join(BALLAST)).unwrap());
        let error = io::copy(&mut io::repeat(1), &mut ballast).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::StorageFull);
        let (ballast, _) = ballast.into_parts();
        ballast.set_len(ballast.metadata().unwrap().len().saturating_sub(bytes as u64)).unwrap();
    }

    pub(crate) fn free(&self) {
        fs::remove_file(self.0.join(BALLAST)).unwrap();
    }

    /// Removes all but what fills it.
    pub(crate) fn wipe(&self) {
        for path in names(&self.0).into_iter().filter(|name| name != BALLAST).map(|name| self.0.join(name)) {
            if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.unwrap();
        }
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}
