//! What one commit's units do to their tables.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use super::chunk::{Chunk, incomplete};
use super::manifest::{Load, Manifest};
use super::partition::Partitioning;
use super::revision::Revision;
use super::sorter::Sorter;
use super::staging::Site;
use super::{HiveInbox, ddl, names};
use crate::rows::batch::RowBatch;
use crate::rows::family::{Row, sortable_key};
use crate::rows::spooling::{Journal, Rename, Spool, empties, rejects_of};
use crate::rows::terms::Write;
use crate::rows::wire::malformed;
use crate::{Error, ErrorKind, Result, Writer};

pub(super) struct Update<'a> {
    config: &'a HiveInbox,
    writer: &'a Writer,
    journal: &'a Journal,
    sorter: &'a Sorter,
    /// By folder.
    revisions: BTreeMap<String, Revision<'a>>,
}

impl<'a> Update<'a> {
    pub(super) fn new(config: &'a HiveInbox, writer: &'a Writer, journal: &'a Journal, sorter: &'a Sorter) -> Self {
        Self { config, writer, journal, sorter, revisions: BTreeMap::new() }
    }

    /// `loads` are the places in the spool that have passed its audit.
    pub(super) fn add_unit(&mut self, spool: &Spool, loads: &[Range<u64>]) -> Result<()> {
        let (mut chunk, mut replaced) = (Chunk::default(), HashSet::new());
        let mut add = |_, batch: RowBatch| {
            if !batch.unread.is_empty() {
                self.add_rows(&rejects_of(&batch)?, false)?;
            }
            if batch.terms.family.is_some() {
                return if chunk.add(&batch)? { self.add_records(std::mem::take(&mut chunk)) } else { Ok(()) };
            }
            self.add_rows(&batch, empties(&batch, batch.table.name.clone(), &mut replaced))
        };
        loads.iter().try_for_each(|load| spool.replay(load.clone(), &mut add))?;
        if chunk.is_empty() { Ok(()) } else { Err(incomplete()) }
    }

    /// Writes a draft for each table that changes, and returns what the journal is to owe for them.
    pub(super) fn write(self, commit: u64) -> Result<Vec<Rename>> {
        let mut owed = Vec::new();
        for (folder, revision) in self.revisions {
            let mut draft = Site::new(&self.config.path, &folder).begin(&self.writer.stream, commit);
            let design = revision.write(&mut draft)?.design;
            let statements = ddl::statements(&folder, &design, &self.config.location_of(&folder));
            draft.put(ddl::SCRIPT, &ddl::script(&statements))?;
            owed.extend(draft.seal()?);
        }
        Ok(owed)
    }

    fn add_rows(&mut self, batch: &RowBatch, replaces: bool) -> Result<()> {
        let RowBatch { table, terms, .. } = batch;
        let partitioning = Partitioning::new(self.config, &self.writer.origin, table, terms)?;
        let revision = self.begin(&Load { table, terms, partitioning: &partitioning }, replaces)?;
        let Some(rows) = &batch.rows else { return Ok(()) };
        if terms.write != Write::Merge && rows.has_deletions() {
            return Err(malformed("has deletions, and is no merge"));
        }
        for at in 0..rows.count {
            let row: Vec<_> = rows.columns.iter().map(|cells| cells.get(at)).collect();
            let key = sortable_key(table, &Row::new(table.key.iter().map(|&place| row[place])));
            if terms.write == Write::Merge {
                revision.supersede(&key)?;
            }
            if !rows.is_deleted(at) {
                revision.add(&partitioning.values(&row)?, &key, &row)?;
            }
        }
        Ok(())
    }

    /// Every row of a record goes to its root's partition, and is known there by its root's key.
    fn add_records(&mut self, mut chunk: Chunk) -> Result<()> {
        let (records, root, terms) = (chunk.take_records()?, &chunk.tables[0], &*chunk.terms);
        let partitioning = Partitioning::new(self.config, &self.writer.origin, root, terms)?;
        let mut placed = Vec::new();
        for (key, record) in records {
            let partition = record.as_ref().map(|it| partitioning.values(&it.root.values().collect::<Vec<_>>()));
            placed.push((sortable_key(root, &key), partition.transpose()?.zip(record)));
        }
        for (place, table) in chunk.tables.iter().enumerate() {
            let revision = self.begin(&Load { table, terms, partitioning: &partitioning }, false)?;
            for (key, put) in &placed {
                revision.supersede(key)?;
                let Some((partition, record)) = put else { continue };
                for row in record.rows(place) {
                    revision.add(partition, key, &row.values().collect::<Vec<_>>())?;
                }
            }
        }
        Ok(())
    }

    fn begin(&mut self, load: &Load<'_>, replaces: bool) -> Result<&mut Revision<'a>> {
        let folder = names::folder(&load.table.name)?;
        let revision = match self.revisions.remove(&folder) {
            Some(revision) => revision,
            None => self.open(&folder, load)?,
        };
        let revision = self.revisions.entry(folder).or_insert(revision);
        let dropped = revision.manifest.admit(self.writer, load, replaces)?;
        if replaces {
            revision.restart(self.sorter.new_lot(), dropped);
        }
        revision.expect(load.table);
        Ok(revision)
    }

    fn open(&self, folder: &str, Load { table, terms, .. }: &Load<'_>) -> Result<Revision<'a>> {
        let (name, path) = (&table.name, self.config.path.join(folder));
        // Its file system may only be unmounted, and would later hide what was written in its place.
        let needs_earlier = terms.write != Write::Replace && (terms.changes_only || terms.family.is_some());
        if needs_earlier && !path.exists() && self.journal.remembers(&path)? {
            let cause = format!("the folder of table {name} is gone, with the rows that the job sent before");
            let remedy = format!("mount or restore \"{}\"; to go on without them, create it empty", path.display());
            return Err(Error::new(ErrorKind::Config, cause, remedy));
        }
        let manifest = Manifest::load(&path)?.unwrap_or_else(|| Manifest::new(name, terms));
        Ok(Revision::new(name.to_string(), path, &self.writer.origin, manifest, self.sorter.new_lot()))
    }
}
