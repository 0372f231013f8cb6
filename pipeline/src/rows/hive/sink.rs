//! Publishes all the units that have ended since the last commit together, which makes fewer files.

use std::collections::BTreeSet;
use std::mem::take;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::manifest::{Load, Manifest};
use super::partition::Partitioning;
use super::sorter::Sorter;
use super::staging::{Site, settle};
use super::turn::Turn;
use super::update::Update;
use super::{HiveInbox, names};
use crate::rows::batch::RowBatch;
use crate::rows::spooling::{Journal, Outlet, Rename, Spool, State, rejects_of};
use crate::rows::terms::Write;
use crate::{Result, Writer};

/// Each keeps its spool open.
const MAX_UNITS: usize = 64;
/// After this wait for another writer of a table, the node tries again later.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct HiveOutlet {
    config: HiveInbox,
    state: PathBuf,
    writer: Writer,
    /// Each with the places of its loads.
    units: Vec<(Spool, Vec<Range<u64>>)>,
    /// Those of their tables.
    folders: BTreeSet<String>,
}

impl HiveOutlet {
    pub(super) fn new(config: &HiveInbox, state: &Path, writer: &Writer) -> Self {
        let (config, state, writer) = (config.clone(), state.to_owned(), writer.clone());
        Self { config, state, writer, units: Vec::new(), folders: BTreeSet::new() }
    }

    fn write_drafts(&mut self, journal: &Journal, commit: u64) -> Result<Vec<Rename>> {
        let (sorter, units) = (Sorter::new(&self.state, &self.writer.stream)?, take(&mut self.units));
        let mut update = Update::new(&self.config, &self.writer, journal, &sorter);
        units.into_iter().try_for_each(|(spool, loads)| update.add_unit(&spool, &loads))?;
        update.write(commit)
    }
}

impl Outlet for HiveOutlet {
    fn folder(&self) -> Option<&Path> {
        Some(&self.config.path)
    }

    fn admit(&self, RowBatch { table, terms, begins_load, .. }: &RowBatch) -> Result<()> {
        if !begins_load {
            return Ok(());
        }
        self.config.folder_of(&table.name)?;
        if terms.is_child(&table.name) {
            return Ok(());
        }
        let partitioning = &Partitioning::new(&self.config, &self.writer.origin, table, terms)?;
        let (load, replaces) = (Load { table, terms, partitioning }, terms.write == Write::Replace);
        Manifest::new(&table.name, terms).admit(&self.writer, &load, replaces).map(drop)
    }

    fn take(&mut self, _: &Journal, _: u64, unit: Spool) -> Result<()> {
        let mut loads = Vec::new();
        unit.audit(|_, batch, load| {
            if !batch.unread.is_empty() {
                self.folders.insert(names::folder(&rejects_of(batch)?.table.name)?);
            }
            if let Some(load) = load {
                self.folders.insert(self.config.folder_of(&batch.table.name)?);
                loads.push(load);
            }
            Ok(())
        })?;
        self.units.push((unit, loads));
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.units.len() >= MAX_UNITS
    }

    fn commit(&mut self, journal: &Journal, state: &mut State) -> Result<()> {
        if self.units.is_empty() {
            return journal.save(state, false);
        }
        let (inbox, folders) = (self.config.path.clone(), take(&mut self.folders));
        let _turn = Turn::take(&inbox, &folders, PATIENCE)?;
        settle(&inbox, &folders, journal)?;
        let saved = self.write_drafts(journal, state.staged).and_then(|owed| {
            state.owed = owed;
            journal.save(state, false)
        });
        // After a failure this removes the drafts.
        let settled = settle(&inbox, &folders, journal);
        saved.and(settled)?;
        state.owed.iter().try_for_each(|owed| journal.remember(&inbox.join(&owed.stem)))
    }

    fn publish(&self, journal: &Journal, owed: &[Rename]) -> Result<()> {
        let (inbox, mut folders) = (&self.config.path, BTreeSet::new());
        for Rename { stem, .. } in owed {
            folders.extend((!Site::new(inbox, stem).is_settled()?).then(|| stem.clone()));
        }
        let _turn = Turn::take(inbox, &folders, PATIENCE)?;
        settle(inbox, &folders, journal)
    }
}
