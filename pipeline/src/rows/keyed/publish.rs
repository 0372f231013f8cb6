//! Writes a finished unit to a shelf.

use std::collections::{BTreeMap, HashSet};

use super::claims::Claims;
use super::parcel::{Parcel, Serials};
use super::seen::Seen;
use super::{Change, Keyed, Shelf, Target, title};
use crate::rows::batch::{RowBatch, Rows};
use crate::rows::spooling::{Journal, Outlet, Spool, rejects_of};
use crate::rows::terms::Write;
use crate::rows::wire::malformed;
use crate::{Error, ErrorKind, Result, Writer, hash};

pub(super) struct Shelver<S> {
    inbox: Keyed<S>,
    writer: Writer,
    claims: Claims,
}

/// A table that the unit has begun to write.
struct Visit {
    target: Target,
    is_replaced: bool,
}

impl<S: Shelf> Shelver<S> {
    pub(super) fn new(inbox: Keyed<S>, writer: &Writer) -> Result<Self> {
        Ok(Self { claims: Claims::open(&inbox.state)?, inbox, writer: writer.clone() })
    }

    fn seen(&self, target: &Target) -> Seen {
        let subject = format!("{}\0{}", self.inbox.place(&target.name), self.writer.origin);
        Seen { folder: self.inbox.state.join("keys").join(hash::hex(subject.as_bytes(), 32)) }
    }

    /// Makes the parcel's table ready and this job's, unless an `earlier` parcel of the unit has.
    fn visit(&self, parcel: &Parcel, earlier: Option<Visit>) -> Result<Visit> {
        let (terms, was_replaced) = (&parcel.terms, earlier.as_ref().is_some_and(|it| it.is_replaced));
        // The parts of one copy, such as its shard tables, stand together. A log's truncation or fresh copy does not.
        let is_whole = terms.changes_only || (terms.from_log && terms.part.is_empty());
        let replaces = terms.write == Write::Replace && (!was_replaced || is_whole);
        let (mut target, claim) = self.inbox.aim(&self.writer, parcel.tables.clone(), terms)?;
        let is_same = |it: &Visit| {
            let Target { family, tables, origin, .. } = &it.target;
            (family, tables, origin, it.target.is_archive())
                == (&target.family, &target.tables, &target.origin, target.is_archive())
        };
        if let Some(earlier) = earlier.filter(|it| !replaces && is_same(it)) {
            return Ok(earlier);
        }

        let (shelf, place, title) = (&self.inbox.shelf, self.inbox.place(&target.name), title::<S>(&target));
        // A claim is taken once its table exists. So one that is read first is void if the table then turns out absent.
        let held = self.claims.on(&place)?;
        let exists = shelf.exists(&target)?;
        if exists {
            claim.check(&held, &title, replaces)?;
        } else if terms.changes_only && !replaces && held.iter().any(|other| other.has_owner_of(&claim)) {
            let cause = format!("{title} has been dropped, and the job sends only its changes");
            return Err(Error::new(ErrorKind::Config, cause, "run the job with --reload"));
        } else if self.inbox.create {
            held.iter().try_for_each(|void| self.claims.end(&place, void))?;
        } else {
            return Err(Keyed::<S>::may_not_create(&target));
        }
        shelf.prepare(&target, exists)?;
        if replaces || !exists {
            self.seen(&target).forget()?;
        }
        target.mark = self.claims.take(&place, claim, &title, replaces)?;
        Ok(Visit { target, is_replaced: was_replaced || replaces })
    }
}

impl<S: Shelf> Outlet for Shelver<S> {
    fn admit(&self, batch: &RowBatch) -> Result<()> {
        let RowBatch { table, terms, rows, unread, .. } = batch;
        self.inbox.check_listed(terms.family.as_ref().map_or(&table.name, |family| &family.root))?;
        let deletes = rows.as_ref().is_some_and(Rows::has_deletions);
        if terms.write != Write::Merge && (deletes || terms.family.is_some()) {
            return Err(malformed("has deletions or an archive, and is no merge"));
        }
        let needs_key = deletes || (terms.write == Write::Merge && !terms.from_log);
        if needs_key && table.key.is_empty() && !terms.is_child(&table.name) {
            let cause = format!("table {} has no key by which to update or delete its rows", table.name);
            let remedy = "give it a `key` in the job, or set `write` to replace or append; then reload the job";
            return Err(Error::new(ErrorKind::Config, cause, remedy));
        }
        if unread.is_empty() { Ok(()) } else { rejects_of(batch).map(drop) }
    }

    /// A shelf can hide nothing, so the unit shows at once. Only a commit after this moves the position past it.
    fn take(&mut self, journal: &Journal, number: u64, unit: Spool) -> Result<()> {
        let (shelf, mut visits) = (&self.inbox.shelf, BTreeMap::new());
        let mut serials = Serials::new(&self.writer.stream, number);
        for parcel in Parcel::all(&unit)? {
            let name = shelf.name(&parcel.tables[0].name)?;
            let visit = self.visit(&parcel, visits.remove(&name))?;
            let (target, seen) = (&visit.target, self.seen(&visit.target));
            let is_watched = parcel.terms.write != Write::Merge && !target.root().key.is_empty();
            parcel.unpack(&unit, &mut serials, |changes| {
                if changes.is_empty() {
                    return Ok(());
                }
                // The store cannot shut out a writer whose place another has taken.
                journal.check_turn()?;
                if is_watched {
                    seen.note(target.root(), &changes)?;
                }
                shelf.write(target, &last_of_each(changes))
            })?;
            visits.insert(name, visit);
        }
        for Visit { target, is_replaced } in visits.values() {
            if *is_replaced {
                journal.check_turn()?;
                shelf.sweep(target)?;
                self.seen(target).forget()?;
            }
            shelf.finish(target)?;
        }
        Ok(())
    }
}

/// A store may apply the changes of one request in any order.
fn last_of_each(changes: Vec<Change>) -> Vec<Change> {
    let mut later = HashSet::new();
    let is_last: Vec<_> = changes.iter().rev().map(|change| later.insert(&change.id)).collect();
    changes.into_iter().zip(is_last.into_iter().rev()).filter_map(|(it, is_last)| is_last.then_some(it)).collect()
}
