//! Finding a job's records again, and putting one back. `docs/lookup.md` is the manual.
//!
//! The live database is always asked before the archives. A row is deleted only once every archive has it, so a record
//! that moves between the two looks is still found. A place that cannot be searched is a [`Gap`] in the answer, and
//! never an absence.

mod browse;
mod key;
mod live;
mod notes;
mod places;
mod restore;
mod root;
mod show;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use browse::Browse;
pub use notes::pass_notes;
pub(super) use notes::take_notes;
pub use restore::Restored;

use super::flow::type_name;
use super::{Ask, Flow, Input, Mode};
use crate::{Error, ErrorKind, Result};
use live::Live;
use notes::Note;
use places::{Places, withheld};
use root::Root;

/// One of a job's inboxes.
pub struct Archive<'a> {
    pub name: String,
    pub ask: Box<Ask<'a>>,
}

/// Who will see the answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// Whoever runs the node, and so could read its database anyway.
    Owner,
    /// Is shown nothing of a live record that the job's steps hold back.
    Outsider,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Whereabouts {
    Live,
    /// With its name.
    Archive(String),
}

/// A record, as people see it.
pub struct Found {
    /// Its root table, as that is named where it was found.
    pub table: String,
    pub key: Vec<String>,
    pub whereabouts: Whereabouts,
    /// JSON, with the columns in their tables' order.
    pub document: String,
    /// What an outsider is not shown, each as `table.column`.
    pub hidden: Vec<String>,
    /// Lets a page start after it.
    pub bookmark: String,
}

/// A place that could not be searched.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gap {
    pub whereabouts: Whereabouts,
    pub error: Error,
}

pub struct Page {
    pub found: Vec<Found>,
    /// There may be records after the last of these.
    pub has_more: bool,
    pub gaps: Vec<Gap>,
}

/// Serves one request. Its errors of the kind `Config` are mistakes in that request.
pub struct Finder<'a> {
    roots: Vec<Root>,
    places: Places<'a>,
    state: PathBuf,
}

impl Flow {
    /// `state` is the folder that [`Self::open`] gets. The live database has `patience` for each answer.
    pub fn finder<'a>(
        &self,
        state: &Path,
        archives: Vec<Archive<'a>>,
        audience: Audience,
        patience: Duration,
    ) -> Result<Finder<'a>> {
        let Input::Tables(source) = &self.input else {
            return Err(mistake("the job does not read a database's tables", "look up in a job that does"));
        };
        let mut live = Live::new(self.archive_source().unwrap_or_else(|| source.clone()), patience);
        let notes = if source.mode == Mode::Archive { Note::read_all(state, source)? } else { Vec::new() };
        let flow = self.clone();
        let (kins, mut live_barred) = match live.call(move |_| flow.kin()) {
            Ok(kins) => (kins, None),
            Err(error) if notes.is_empty() => return Err(error),
            Err(error) => (Vec::new(), Some(error)),
        };
        if audience == Audience::Outsider && self.drops_rows() {
            live_barred.get_or_insert_with(|| withheld("drop rows"));
        }
        let places = Places { live, archives, audience, live_barred, skips_live: false, gaps: Vec::new() };
        Ok(Finder { roots: Root::gather(kins, notes)?, places, state: state.to_owned() })
    }
}

impl Finder<'_> {
    /// Each root table, with the names and types of its key's columns.
    pub fn keys(&self) -> impl Iterator<Item = (String, Vec<(String, String)>)> {
        self.roots.iter().map(|root| {
            let key = root.table.key_columns().map(|column| (column.name.clone(), type_name(column.data_type)));
            (root.name(), key.collect())
        })
    }

    /// The record with this key in `table`, or else one from each root table that has such. With `skips_live`, a live
    /// row that has taken the key does not hide the archived one.
    pub fn find(mut self, table: Option<&str>, key: &[String], skips_live: bool) -> Result<Page> {
        self.places.skips_live = skips_live;
        let roots = Root::choose(&self.roots, table)?;
        let sightings = self.places.sight(&roots, key)?;
        if sightings.is_empty() && self.places.gaps.is_empty() {
            self.places.check_absence(&self.state, &roots, key);
        }
        let found = sightings.iter().map(|sighting| self.places.show(sighting)).collect::<Result<_>>()?;
        Ok(Page { found, has_more: false, gaps: self.places.gaps })
    }
}

fn mistake(cause: impl Into<String>, remedy: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, cause, remedy)
}
