//! What an archive job's runs have sent, noted beside its ledger. With that, the archive can be searched while the
//! source is down, or after a table has been dropped there.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::files::{cannot, if_present};
use crate::rows::flow::Kin;
use crate::rows::pattern::matches_loosely;
use crate::rows::schema::{Name, Table};
use crate::rows::verify::{Outline, decode, encode};
use crate::rows::{Flow, SourceConfig};
use crate::{Error, ErrorKind, Result};

const FILE: &str = "layout";

/// About one root table of the source.
#[derive(Serialize, Deserialize)]
pub(super) struct Note {
    schema: Option<String>,
    table: String,
    /// Its family, as the latest run sent it.
    pub outline: Outline,
    /// What the steps of any run have not passed unchanged, and what a later run no longer sent, each as
    /// `table.column`.
    pub altered: BTreeSet<String>,
}

/// Before a run sends anything. `state` is the job's folder.
pub(in crate::rows) fn take_notes(flow: &Flow, state: &Path) -> Result<()> {
    let mut notes = read(state)?;
    let before = encode(&notes);
    for kin in flow.kin()? {
        let Name { schema, table } = kin.source.0.root.clone();
        let outline = Outline::new(&kin.target.1, &kin.terms);
        let mut note = Note { schema, table, outline, altered: altered(&kin).collect() };
        match notes.iter_mut().find(|old| old.root() == note.root()) {
            Some(old) => {
                note.altered.extend(vanished(&old.outline.clone().open()?.1, &kin.target.1));
                note.altered.append(&mut old.altered);
                *old = note;
            }
            None => notes.push(note),
        }
    }
    let after = encode(&notes);
    if after == before {
        Ok(())
    } else {
        write(state, &after).map_err(|error| cannot("write in", state.display(), &error))
    }
}

/// Copies the notes that a run has left in a folder of its own to the job's, where lookups read them.
pub fn pass_notes(from: &Path, state: &Path) -> Result<()> {
    let (notes, is_known) = (read(from)?, |notes: &[Note]| read(state).is_ok_and(|it| encode(&it) == encode(&notes)));
    if notes.is_empty() || is_known(&notes) {
        return Ok(());
    }
    write(state, &encode(&notes)).map_err(|error| cannot("write in", state.display(), &error))
}

impl Note {
    /// Those about the tables that the job still names.
    pub(super) fn read_all(state: &Path, source: &SourceConfig) -> Result<Vec<Self>> {
        let names =
            |patterns: &[String], note: &Self| patterns.iter().any(|pattern| matches_loosely(pattern, &note.root()));
        Ok(read(state)?.into_iter().filter(|it| names(&source.tables, it) && !names(&source.exclude, it)).collect())
    }

    pub(super) fn root(&self) -> Name {
        Name { schema: self.schema.clone(), table: self.table.clone() }
    }
}

/// The source's columns that no column of the target carries unchanged, each as `table.column`.
pub(super) fn altered(kin: &Kin) -> impl Iterator<Item = String> {
    kin.source.1.iter().zip(&kin.columns).flat_map(|(table, carried)| {
        let columns = table.columns.iter().enumerate().filter(|&(place, _)| !carried.contains(&Some(place)));
        columns.map(|(_, column)| format!("{}.{}", table.name.table, column.name))
    })
}

/// The target's columns that were sent `before` and are not `now`, each as `table.column`. A restore would lose them.
pub(super) fn vanished<'a>(before: &'a [Table], now: &'a [Table]) -> impl Iterator<Item = String> + 'a {
    before.iter().flat_map(move |old| {
        let kept = now.iter().filter(|table| table.name == old.name).flat_map(|table| &table.columns);
        let gone = old.columns.iter().filter(move |column| !kept.clone().any(|it| it.name == column.name));
        gone.map(|column| format!("{}.{}", old.name.table, column.name))
    })
}

fn read(state: &Path) -> Result<Vec<Note>> {
    let path = state.join(FILE);
    let bytes = if_present(fs::read(&path)).map_err(|error| cannot("read", path.display(), &error))?;
    bytes.map_or(Ok(Vec::new()), |bytes| decode(&bytes)).map_err(|_| {
        let cause = format!("{} is damaged, or was written by a later version of Ferry", path.display());
        Error::new(ErrorKind::Other, cause, "delete it, and the job's next run writes it again")
    })
}

fn write(state: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(state)?;
    let mut draft = NamedTempFile::new_in(state)?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(state.join(FILE))?;
    File::open(state)?.sync_all()
}
