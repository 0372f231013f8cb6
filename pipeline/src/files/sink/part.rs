//! A large file that is arriving chunk by chunk.

use std::fs::File;
use std::io;

use blake3::{Hash, Hasher};
use ferry_platform::disk::{FileExt, write_back};
use serde::{Deserialize, Serialize};

use super::damaged;
use super::staging::{Slot, Staging};
use crate::files::disk::{OrCannot, hash_start};
use crate::files::name::Name;
use crate::files::wire::{Chunk, Header};
use crate::{Error, ErrorKind, Result};

/// Write-back starts this often, so that the disk works alongside us and a commit has little left to wait for.
const WRITE_BACK_BYTES: u64 = 4 << 20;

/// What the journal keeps of a part.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Progress {
    pub slot: Slot,
    name: Name,
    size: u64,
    written: u64,
}

pub(super) struct Part {
    progress: Progress,
    /// `None` after an interruption, until more arrives: a part that was lost can still be aborted.
    open: Option<(File, Box<Hasher>)>,
}

impl Part {
    pub(super) fn begin(staging: &mut Staging, slot: Slot, header: &Header) -> Result<Self> {
        let file = staging.create(slot, &[]).or_cannot("write", &header.name)?;
        let progress = Progress { slot, name: header.name.detached(), size: header.size, written: 0 };
        Ok(Self { progress, open: Some((file, Box::default())) })
    }

    pub(super) fn interrupted(progress: Progress) -> Self {
        Self { progress, open: None }
    }

    pub(super) fn slot(&self) -> Slot {
        self.progress.slot
    }

    pub(super) fn is_continued_by(&self, chunk: &Chunk) -> bool {
        let Progress { name, size, written, .. } = &self.progress;
        (name, *size, *written) == (&chunk.header.name, chunk.header.size, chunk.offset)
    }

    pub(super) fn append(&mut self, staging: &Staging, data: &[u8]) -> Result<()> {
        let (before, after) = (self.progress.written, self.progress.written.saturating_add(data.len() as u64));
        if after > self.progress.size {
            return Err(damaged(&self.progress.name));
        }
        let open = match self.open.take() {
            Some(open) => open,
            None => self.reopen(staging)?,
        };
        let (file, hasher) = self.open.insert(open);
        file.write_all_at(data, before).or_cannot("write", &self.progress.name)?;
        hasher.update(data);
        self.progress.written = after;
        if before / WRITE_BACK_BYTES != after / WRITE_BACK_BYTES {
            write_back(file, 0..after);
        }
        Ok(())
    }

    /// Cuts off what came after the last commit, and hashes the rest as the disk has it.
    fn reopen(&self, staging: &Staging) -> Result<(File, Box<Hasher>)> {
        let Progress { slot, name, written, .. } = &self.progress;
        let reopened = staging.reopen(*slot).and_then(|file| {
            let hasher = hash_start(&file, *written)?;
            file.set_len(*written)?;
            Ok((file, Box::new(hasher)))
        });
        match reopened {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof) => {
                let cause = format!("the first {written} bytes of \"{name}\" have gone from the inbox's hidden folder");
                Err(Error::new(ErrorKind::Other, cause, "cancel the job and run it again"))
            }
            reopened => reopened.or_cannot("resume", name),
        }
    }

    pub(super) fn make_durable(&mut self) -> Result<Progress> {
        if let Some((file, _)) = &self.open {
            file.sync_data().or_cannot("sync", &self.progress.name)?;
        }
        Ok(self.progress.clone())
    }

    pub(super) fn into_checked_file(self, hash: &Hash) -> Result<File> {
        match self.open {
            Some((file, hasher)) if hasher.count() == self.progress.size && hasher.finalize() == *hash => Ok(file),
            _ => Err(damaged(&self.progress.name)),
        }
    }
}
