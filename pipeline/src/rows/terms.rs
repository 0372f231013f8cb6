//! How a load is to be applied.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::family::Family;
use super::schema::Name;
use crate::{Error, ErrorKind, Result};

/// What a load does to the rows that its target already has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Write {
    /// They are dropped.
    #[default]
    Replace,
    /// They stay.
    Append,
    /// Each row sent replaces or deletes the one with its key. Of several with one key, the last counts.
    Merge,
}

/// What becomes of a row that the target cannot take.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    #[default]
    Stop,
    /// It is kept at the destination, and the other rows are applied.
    Quarantine,
}

/// The same in every batch of one load.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Terms {
    pub write: Write,
    pub on_error: OnError,
    /// Tells apart several loads of one unit that go to the same table, such as its shard tables or its files.
    pub part: String,
    /// The sink adds this column and fills it with the origin's name. The load touches only rows with that name.
    pub origin_column: Option<String>,
    /// The load has only what changed since an earlier one, so it cannot fill a target that has been dropped since.
    pub changes_only: bool,
    /// The load is part of a log of every change. So it may merge without a key, and its table may lose columns.
    pub from_log: bool,
    /// The last column is the job's `load_time`, which tells no rows apart.
    pub stamped: bool,
    /// The load is part of an archive. A root row replaces or deletes the whole record that has its key.
    pub family: Option<Arc<Family>>,
}

impl Terms {
    /// Whether the table is below the root of an archive's family.
    pub(super) fn is_child(&self, table: &Name) -> bool {
        self.family.as_ref().is_some_and(|family| family.root != *table)
    }

    /// A child's rows are only added, once those that their root had before are gone.
    pub(super) fn write_to(&self, table: &Name) -> Write {
        if self.is_child(table) { Write::Append } else { self.write }
    }

    /// For an inbox of a `kind` that could neither replace a record nor find it again.
    pub(super) fn refuse_archive(&self, kind: &str) -> Result<()> {
        let Some(family) = &self.family else { return Ok(()) };
        let cause = format!("an inbox of {kind} cannot keep the archive of table {}", family.root);
        let remedy = "cancel the job, and send it to a database, a search index, HBase or `format = \"hive\"`";
        Err(Error::new(ErrorKind::Config, cause, remedy))
    }
}
