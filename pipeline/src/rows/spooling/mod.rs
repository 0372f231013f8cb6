//! What the inboxes without a database's transactions share.
//!
//! The `sink` keeps each unit in a `spool` until it is complete, and then hands it to the inbox's [`Outlet`]. The
//! `journal` has each stream's position.

mod journal;
mod sink;
mod spool;

pub(super) use journal::{Journal, Rename, State};
pub(super) use sink::{Outlet, SpoolingSink, hidden_prefix, sync_folder};
pub(super) use spool::{Spool, empties, out_of_turn, rejects_of, rows_of};

use super::pattern::{Namespace, Pattern};
use super::schema::Name;
use crate::Result;

/// Whether an inbox's `tables` let the table through. One that comes with no schema counts as in `default_schema`.
pub(super) fn lists(tables: Option<&[String]>, table: &Name, default_schema: &str) -> Result<bool> {
    let Some(tables) = tables else { return Ok(true) };
    let namespace = Namespace { default_schema: Some(default_schema.into()), ignores_case: false };
    let name = Name { schema: table.schema.clone().or(Some(default_schema.into())), ..table.clone() };
    Ok(Pattern::all(tables, &namespace)?.iter().any(|pattern| pattern.matches(&name)))
}
