//! What an origin must remember of a stream once its segments are gone.
//!
//! The file has two slots of fixed size, written in turn, each holding one record. A torn write spoils only the newer
//! slot, and no write ever needs more disk.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ferry_platform::disk::FileExt;
use ferry_protocol::wire::{self, Lane, Mark, Progress};
use serde::{Deserialize, Serialize};

use super::segment::{Head, Kind};
use super::{DRAFT, sync_folder};
use crate::error::{At, Error, Result};

pub const MAX_CURSOR: usize = 15 << 10;
/// Room for two cursors, a label and the marks.
const SLOT: usize = 2 * MAX_CURSOR + (2 << 10);
const VERSION: u8 = 1;

/// A place in a stream at which its writer stored a cursor.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    pub mark: Mark,
    pub cursor: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub(super) destination: String,
    pub(super) label: Vec<u8>,
    pub(super) progress: Progress,
    /// The newest commits at or before the two marks of `progress`.
    pub(super) staged: Commit,
    pub(super) applied: Commit,
    pub(super) closing: bool,
    /// What the destination said along with `progress`.
    pub(super) remark: Vec<u8>,
    pub(super) lane: Lane,
    /// No receipt vouches for `progress`.
    pub(super) is_presumed: bool,
}

pub(super) struct CheckpointFile {
    path: PathBuf,
    generation: u64,
}

impl CheckpointFile {
    /// Creates `folder` with the file in it, whole or not at all.
    pub(super) fn create(folder: &Path, checkpoint: &Checkpoint) -> Result<Self> {
        let draft = folder.with_extension(DRAFT);
        let mut file = Self { path: draft.join("checkpoint"), generation: 0 };
        let mut write = || {
            fs::create_dir(&draft).and_then(|()| fs::write(&file.path, vec![0; 2 * SLOT])).at(&draft)?;
            file.write(checkpoint)?;
            sync_folder(&draft)?;
            fs::rename(&draft, folder).at(folder)
        };
        write().inspect_err(|_| drop(fs::remove_dir_all(&draft)))?;
        folder.parent().map(sync_folder).transpose()?;
        Ok(Self { path: folder.join("checkpoint"), ..file })
    }

    /// `None` if the file is absent or both slots are damaged.
    pub(super) fn open(folder: &Path) -> Result<Option<(Self, Checkpoint)>> {
        let path = folder.join("checkpoint");
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.at(&path)?,
        };
        let newest = bytes.chunks(SLOT).filter_map(|slot| Head::decode(0, slot)).max_by_key(|(head, _)| head.sequence);
        let Some((head, content)) = newest else { return Ok(None) };
        match wire::decode::<(u8, Checkpoint)>(content) {
            Ok(((VERSION, checkpoint), _)) => Ok(Some((Self { path, generation: head.sequence }, checkpoint))),
            _ => Err(Error::NewerFormat { path }),
        }
    }

    /// Durable when it returns.
    pub(super) fn write(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let (generation, mut content, mut slot) = (self.generation + 1, Vec::new(), Vec::new());
        wire::encode(&(VERSION, checkpoint), &mut content);
        Head::of(Kind::Commit, generation, &content).encode(0, &content, &mut slot);
        let file = File::options().write(true).open(&self.path).at(&self.path)?;
        file.write_all_at(&slot, generation % 2 * SLOT as u64).and_then(|()| file.sync_data()).at(&self.path)?;
        self.generation = generation;
        Ok(())
    }
}
