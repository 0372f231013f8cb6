//! An inbox that writes each unit's tables as files, exactly once.
//!
//! - When a unit ends, its files are written under hidden names in the inbox, and synced.
//! - The commit that publishes them records the renames with the position, and then makes them. After a crash a hidden
//!   file that is still there is renamed, and one that is gone was delivered, even if a consumer has taken it away.
//!
//! For an inbox on a server, the hidden files lie in the node's data folder, and an upload takes the rename's place.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use ferry_platform::below::rename_if_free;

use super::config::DataInbox;
use super::naming::{file_name, stem};
use super::write::{Content, Writing};
use crate::files::OrCannot;
use crate::rows::batch::RowBatch;
use crate::rows::spooling::{Journal, Outlet, Rename, Spool, State, hidden_prefix, sync_folder};
use crate::rows::terms::Write;
use crate::{Result, Writer};

/// The names that a file may have, the best first.
pub(super) type Names<'n> = dyn Iterator<Item = Result<String>> + 'n;

/// Where finished files wait, and how they come to show in the inbox.
pub(super) trait Outbox: Send {
    fn waiting_room(&self) -> &Path;

    /// Whether the inbox has a file of this name.
    fn shows(&self, name: &str) -> Result<bool>;

    /// Durably moves a file out of the waiting room, to the first name that it may have. One that is gone has got it.
    fn publish(&self, hidden: &str, replaces: bool, names: &mut Names<'_>) -> Result<()>;
}

/// A local inbox is its own waiting room.
impl Outbox for PathBuf {
    fn waiting_room(&self) -> &Path {
        self
    }

    fn shows(&self, name: &str) -> Result<bool> {
        Ok(self.join(name).exists())
    }

    fn publish(&self, hidden: &str, replaces: bool, names: &mut Names<'_>) -> Result<()> {
        let inbox = File::open(self).or_cannot("open the inbox", self.display())?;
        while self.join(hidden).try_exists().or_cannot("read the inbox", self.display())?
            && let Some(name) = names.next().transpose()?
        {
            match replaces {
                true => fs::rename(self.join(hidden), self.join(&name)),
                false => rename_if_free(&inbox, hidden.as_bytes(), &inbox, name.as_bytes()).map(drop),
            }
            .or_cannot("publish", &name)?;
        }
        inbox.sync_all().or_cannot("sync", self.display())
    }
}

pub(super) struct DataOutlet<O> {
    /// As the journal knows it.
    inbox: PathBuf,
    outbox: O,
    writing: Writing,
    writer: Writer,
    finished: Vec<Rename>,
}

impl DataOutlet<PathBuf> {
    pub(super) fn new(config: &DataInbox, writer: &Writer) -> Result<Self> {
        Self::through(config.path.clone(), config, writer)
    }
}

impl<O> DataOutlet<O> {
    pub(super) fn through(outbox: O, config: &DataInbox, writer: &Writer) -> Result<Self> {
        let writing = Writing::new(config.format, config.encoding.as_deref())?;
        Ok(Self { inbox: config.path.clone(), outbox, writing, writer: writer.clone(), finished: Vec::new() })
    }
}

impl<O: Outbox> Outlet for DataOutlet<O> {
    fn folder(&self) -> Option<&Path> {
        Some(self.outbox.waiting_room())
    }

    fn admit(&self, batch: &RowBatch) -> Result<()> {
        batch.terms.refuse_archive("data files")?;
        stem(&batch.table.name, None).map(drop)
    }

    fn take(&mut self, journal: &Journal, number: u64, unit: Spool) -> Result<()> {
        let room = self.outbox.waiting_room();
        for (index, content) in unit.tables(&self.writer.origin)?.iter().enumerate() {
            let origin = content.terms.origin_column.as_ref().map(|_| self.writer.origin.as_str());
            let (stem, replaces) = (stem(&content.table().name, origin)?, content.terms.write == Write::Replace);
            let name = file_name(&stem, None, self.writing.format);
            if replaces {
                journal.claim(&self.inbox.join(&name), || self.outbox.shows(&name))?;
            }
            let hidden = format!("{}{number}-{index}", hidden_prefix(&self.writer.stream));
            let file = File::create_new(room.join(&hidden)).or_cannot("write to the inbox", room.display())?;
            self.writing.write(&[content], &file, &name)?;
            self.finished.push(Rename { hidden, stem, replaces });
        }
        sync_folder(room)
    }

    fn commit(&mut self, journal: &Journal, state: &mut State) -> Result<()> {
        state.owed = std::mem::take(&mut self.finished);
        journal.save(state, false)?;
        self.publish(journal, &state.owed)
    }

    fn publish(&self, journal: &Journal, owed: &[Rename]) -> Result<()> {
        owed.iter().try_for_each(|Rename { hidden, stem, replaces }| {
            let mut names = std::iter::repeat_with(|| {
                let number = (!replaces).then(|| journal.next_number(&self.inbox.join(stem))).transpose()?;
                Ok(file_name(stem, number, self.writing.format))
            });
            self.outbox.publish(hidden, *replaces, &mut names)
        })
    }
}
