//! Rows in a store that keeps one item for each key and has no transactions, such as a search index or HBase.
//!
//! A store implements [`Shelf`], and [`Keyed`] makes an inbox of it:
//!
//! - A unit waits on disk until it is whole, and is then cut into `parcel`s and written (`publish`).
//! - Writing a unit twice leaves what writing it once does, since every item has the same key both times.
//! - A replace gives the table a new mark, writes its items with it, and then sweeps away those with another.
//! - The store cannot say whose a table is, or refuse a second row of one key, so `claims` and `seen` do.

mod claims;
mod parcel;
mod publish;
mod seen;
mod shelf;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

pub(super) use shelf::{Change, Id, Origin, Shelf, Target};

use self::claims::{Claim, Claims};
use self::publish::Shelver;
use super::family::{Family, Record};
use super::inbox::Appraisal;
use super::keeper::{Keeper, Search};
use super::schema::{Name, Table};
use super::spooling::{SpoolingSink, lists};
use super::terms::{Terms, Write};
use crate::{Error, ErrorKind, Finding, Result, Sink, Writer};

/// An inbox that keeps its rows on a shelf.
pub(super) struct Keyed<S> {
    pub shelf: S,
    /// A folder that all of the node's inboxes for this kind of store share. It may not exist yet.
    pub state: PathBuf,
    /// Names or patterns of the tables that senders may write. `None` is any table in any schema.
    pub tables: Option<Vec<String>>,
    pub create: bool,
    pub read_back: bool,
}

impl<S: Shelf> Keyed<S> {
    /// Finds where `writer`'s stream stands, and does not connect.
    pub(super) fn open(self, writer: &Writer) -> Result<Box<dyn Sink>> {
        // Two inboxes of one server differ in how they name a table.
        let sample = self.shelf.name(&Name { schema: None, table: "table".into() })?;
        let (place, state) = (PathBuf::from(self.place(&sample)), self.state.clone());
        Ok(Box::new(SpoolingSink::open(Shelver::new(self, writer)?, &place, &state, writer)?))
    }

    /// Tells a table from those of all servers.
    fn place(&self, name: &str) -> String {
        format!("{}/{name}", self.shelf.address())
    }

    /// Children are kept inside their root's items, so only the root need be listed.
    fn check_listed(&self, root: &Name) -> Result<()> {
        if lists(self.tables.as_deref(), root, "")? {
            return Ok(());
        }
        let remedy = "add it to the inbox's `tables`, or leave it out of the job";
        Err(Error::new(ErrorKind::NotAllowed, format!("the inbox does not accept table {root}"), remedy))
    }

    /// Where these tables go, and the claim that writing them takes. Neither has its final mark.
    fn aim(&self, writer: &Writer, tables: Vec<Table>, terms: &Terms) -> Result<(Target, Claim)> {
        let family = terms.family.clone().unwrap_or_else(|| Arc::new(Family::of(tables[0].name.clone())));
        let origin = terms.origin_column.clone().map(|column| Origin { column, node: writer.origin.clone() });
        if let Some(Origin { column, .. }) = &origin
            && (tables[0].columns.iter().any(|it| it.name == *column) || family.members(&tables).contains(column))
        {
            let cause = format!("table {} has a column or child {column}, and Ferry adds that name", family.root);
            return Err(Error::new(ErrorKind::Config, cause, "choose another `origin_column`"));
        }
        let mark = if terms.family.is_some() { Target::ARCHIVED } else { claims::mark_after(Target::ARCHIVED) };
        let target = Target { name: self.shelf.name(&family.root)?, family, tables, origin, mark };
        let claim = Claim::new(writer, &target, self.shelf.layout(&target)?);
        Ok((target, claim))
    }

    fn may_not_create(target: &Target) -> Error {
        let cause = format!("{} {} does not exist, and the inbox may not create it", S::NOUN, target.name);
        let remedy = "create it as `ferry preview JOB` says on the sending node, or set `create = true` on the inbox";
        Error::new(ErrorKind::NotAllowed, cause, remedy)
    }

    fn appraise_one(&self, asker: &Writer, tables: Vec<Table>, terms: &Terms) -> Result<Appraisal> {
        self.check_listed(&tables[0].name)?;
        let (target, claim) = self.aim(asker, tables, terms)?;
        let exists = self.shelf.exists(&target)?;
        if exists {
            let held = Claims::peek(&self.state, &self.place(&target.name))?;
            claim.check(&held, &title::<S>(&target), terms.write == Write::Replace)?;
        }
        let mut appraisal = self.shelf.appraise(&target, exists)?;
        if !exists && !self.create {
            appraisal.findings.push(Finding::Fault(Self::may_not_create(&target)));
        }
        if terms.write == Write::Merge && target.root().key.is_empty() {
            let name = &target.family.root;
            let warning = format!("table {name} has no key, so its first update or deletion will stop the job");
            appraisal.findings.push(Finding::Warning(warning));
        }
        Ok(appraisal)
    }
}

impl<S: Shelf> Keeper for Keyed<S> {
    fn appraise(&self, asker: &Writer, loads: &[(Table, Terms)]) -> Result<Appraisal> {
        let (mut whole, mut seen) = (Appraisal::default(), HashSet::new());
        let table_named = |name: &Name| loads.iter().find(|(table, _)| table.name == *name).map(|it| it.0.clone());
        for (table, terms) in loads.iter().filter(|(table, _)| seen.insert(&table.name)) {
            let tables = match &terms.family {
                Some(family) if family.root != table.name => continue,
                Some(family) => family.tables().map(table_named).collect::<Option<_>>().ok_or_else(parcel::partial)?,
                None => vec![table.clone()],
            };
            match self.appraise_one(asker, tables, terms) {
                Ok(Appraisal { ddl, findings }) => {
                    whole.ddl.extend(ddl);
                    whole.findings.extend(findings);
                }
                Err(error) if error.kind == ErrorKind::Unavailable => return Err(error),
                Err(error) => whole.findings.push(Finding::Fault(error)),
            }
        }
        Ok(whole)
    }

    fn reads_back(&self) -> bool {
        self.read_back
    }

    fn find(&self, asker: &Writer, search: &Search) -> Result<Vec<Record>> {
        self.check_listed(&search.family.root)?;
        let (target, claim) = self.aim(asker, search.tables.clone(), &search.terms)?;
        let (held, title) = (Claims::peek(&self.state, &self.place(&target.name))?, title::<S>(&target));
        let is_claimed = held.iter().any(|other| other.has_owner_of(&claim));
        if !self.shelf.exists(&target)? {
            // "Not found" would hide that the archive is lost.
            let gone = Error::new(ErrorKind::Config, format!("{title} has been dropped"), "restore it from a backup");
            return if is_claimed && target.is_archive() { Err(gone) } else { Ok(Vec::new()) };
        }
        if claim.check(&held, &title, false)?.is_none() {
            let cause = format!("job {} of {} has not written {title}", asker.job, asker.origin);
            return Err(Error::new(ErrorKind::NotAllowed, cause, "run the job first"));
        }
        self.shelf.find(&target, &search.range, search.limit)
    }
}

/// As messages call it: `index orders`.
fn title<S: Shelf>(target: &Target) -> String {
    format!("{} {}", S::NOUN, target.name)
}
