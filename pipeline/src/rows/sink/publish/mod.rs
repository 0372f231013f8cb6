//! Moves a unit's staged rows to their targets.
//!
//! 1. Children first, replaced rows go, and so do deleted rows that nothing refers to. That frees their unique values.
//! 2. Parents first, rows are inserted and updated.
//! 3. Children first, the other deleted rows go, now that their children have gone or moved.
//!
//! In a table without a key a deletion may be of a row that an earlier load puts, and then waits for step 3.

mod keyless;
mod links;
mod records;
mod settle;
mod sql;

use std::collections::HashMap;

pub(super) use links::Links;
pub(super) use records::Records;
use settle::{Action, Settler};
use sql::Selection;

use super::RUN_AGAIN;
use super::ledger::exists;
use super::policy::{DELETED, Plan};
use super::quarantine::describe;
use super::sift::{Bin, tentatively};
use crate::rows::schema::{Name, quote};
use crate::rows::store::{Slot, Store};
use crate::rows::terms::Write;
use crate::{Error, ErrorKind, Result};

/// Up to so many rows, asking the server about them costs more than any plan can lose.
const FEW_ROWS: u64 = 200;

/// A staging table on its way to its target.
pub(super) struct Delivery {
    pub plan: Plan,
    /// How many rows it was given.
    pub staged: u64,
    /// How many it still holds.
    left: u64,
    /// Some of them may be deletions.
    deletes: bool,
    pub is_folded: bool,
    /// The target may have some of its keys.
    overwrites: bool,
    /// Without a key, the columns by which a deletion finds its row, as the target has them in the end.
    compared: Vec<Slot>,
    /// An earlier delivery has rows for its target.
    follows_rows: bool,
}

impl Delivery {
    pub(super) fn new(plan: Plan, staged: u64, deletes: bool) -> Self {
        let merges = plan.write() == Write::Merge;
        let (is_folded, compared) = (!merges || staged < 2, keyless::compared(&plan));
        Self { plan, staged, left: staged, deletes, is_folded, overwrites: merges, compared, follows_rows: false }
    }

    fn target(&self) -> &Name {
        &self.plan.route.target
    }

    fn merges(&self) -> bool {
        self.plan.write() == Write::Merge
    }

    fn is_keyed(&self) -> bool {
        !self.plan.source.key.is_empty()
    }

    /// Returns true if the staging table, with the rows of `others`, became the absent target, so that all is done.
    pub(super) fn become_target(&mut self, store: &mut dyn Store, others: &[&Name]) -> Result<bool> {
        // Adopting fails if a key comes twice, and is quicker than finding out.
        if self.deletes {
            self.fold_keys(store)?;
            self.discard(store, &format!("DELETE FROM {} WHERE {DELETED} = 1", self.staging()))?;
        }
        store.adopt(&self.plan.route, others)
    }

    fn fold_keys(&mut self, store: &mut dyn Store) -> Result<()> {
        if std::mem::replace(&mut self.is_folded, true) || !(self.is_keyed() || self.deletes) {
            return Ok(());
        }
        let sql = if self.is_keyed() { self.fold(store) } else { self.cancel_pairs(store) };
        self.discard(store, &sql)
    }

    /// Runs a statement that deletes staged rows.
    fn discard(&mut self, store: &mut dyn Store, sql: &str) -> Result<()> {
        self.left = self.left.saturating_sub(store.execute(sql, &[])?);
        Ok(())
    }
}

/// The targets exist, and have the columns that were planned.
pub(super) fn deliver(
    store: &mut dyn Store,
    deliveries: &mut [Delivery],
    links: &mut Option<Links>,
    bin: &mut dyn Bin,
) -> Result<()> {
    if deliveries.is_empty() {
        return Ok(());
    }
    fold(store, deliveries)?;
    let found = Links::find(store, deliveries, links.take())?;
    let links = &*links.insert(found);
    let groups = links.groups(deliveries);

    let mut postponed = vec![false; deliveries.len()];
    for group in groups.iter().rev() {
        clear(store, links, &group.iter().map(|&index| &deliveries[index]).collect::<Vec<_>>())?;
        for &index in group {
            postponed[index] = deliveries[index].deletes && !delete_unreferenced(store, links, &deliveries[index])?;
        }
    }
    for group in &groups {
        for &index in group {
            let delivery = &mut deliveries[index];
            let rows = format!("{} WHERE {}", store.own_rows(delivery.target()), delivery.owned(store, ""));
            let may_overwrite = delivery.merges() && delivery.is_keyed() && delivery.left > 0;
            let is_trickle = delivery.plan.terms.from_log && delivery.left <= FEW_ROWS;
            // Into an empty table, a plain insert will do.
            delivery.overwrites = may_overwrite && (is_trickle || exists(store, &rows)?);
        }
        Settler::new(store, links, deliveries, bin, Action::Put).settle(group)?;
    }
    for group in groups.iter().rev() {
        let waiting = group.iter().copied().filter(|&index| postponed[index]);
        let (keyed, keyless): (Vec<_>, Vec<_>) = waiting.partition(|&index| deliveries[index].is_keyed());
        for group in keyless.chunks(1).chain([&keyed[..]]) {
            Settler::new(store, links, deliveries, bin, Action::Delete).settle(group)?;
        }
    }
    deliveries.iter().try_for_each(|delivery| links.check_children(store, delivery))
}

/// Leaves one change for each key that a merge has, so that the order of the changes no longer matters.
///
/// A part deletes only its own rows: a key that another part puts has moved there, whichever of them comes first.
fn fold(store: &mut dyn Store, deliveries: &mut [Delivery]) -> Result<()> {
    let mut earlier: HashMap<String, Vec<usize>> = HashMap::new();
    for index in 0..deliveries.len() {
        let (before, delivery) = deliveries.split_at_mut(index);
        let delivery = &mut delivery[0];
        let rivals = earlier.entry(delivery.plan.key.clone()).or_default();
        delivery.follows_rows = rivals.iter().any(|&rival| before[rival].left > 0);
        rivals.iter().for_each(|&rival| before[rival].compare_as(&delivery.compared));
        if delivery.merges() && delivery.left > 0 {
            let is_searched = !delivery.is_folded || delivery.follows_rows || !delivery.is_keyed();
            if delivery.left > FEW_ROWS && is_searched && (delivery.is_keyed() || delivery.deletes) {
                store.analyse_staging(&delivery.plan.route)?;
            }
            delivery.fold_keys(store)?;
            let may_overlap = delivery.is_keyed() && delivery.follows_rows;
            for &rival in rivals.iter().filter(|_| may_overlap) {
                if delivery.deletes && before[rival].merges() {
                    let sql = delivery.spare_puts_of(store, &before[rival]);
                    delivery.discard(store, &sql)?;
                }
                let sql = store.delete_joined(&before[rival].staging(), &delivery.staging(), &delivery.same_key(store));
                before[rival].discard(store, &sql)?;
            }
        }
        rivals.push(index);
    }
    Ok(())
}

/// `DELETE`, because `TRUNCATE` blocks readers and shows older snapshots an empty table.
fn clear(store: &mut dyn Store, links: &Links, group: &[&Delivery]) -> Result<()> {
    let mut replaced = group.to_vec();
    replaced.retain(|delivery| delivery.plan.terms.write == Write::Replace && delivery.plan.exists);
    let Some(first) = replaced.first() else { return Ok(()) };
    let mut statements = Vec::new();
    for delivery in &replaced {
        if delivery.plan.terms.origin_column.is_none() {
            store.exclude_writers(delivery.target())?;
        }
        links.check_unreferenced(store, delivery, &replaced)?;
        let (target, owned) = (store.own_rows(delivery.target()), delivery.owned(store, ""));
        statements.push(format!("DELETE FROM {target} WHERE {owned}"));
    }
    statements.dedup();
    store.change(&statements, first.target())?.map(drop).map_err(|refusal| {
        let cause = format!("cannot delete the old rows of table {}: {}", first.target(), describe(&refusal));
        Error::new(ErrorKind::BadData, cause, format!("remove the constraint or trigger, and {RUN_AGAIN}"))
    })
}

/// Returns whether that was all of the deletions.
fn delete_unreferenced(store: &mut dyn Store, links: &Links, delivery: &Delivery) -> Result<bool> {
    if !delivery.is_keyed() {
        let must_wait = delivery.follows_rows || !links.to(delivery.target()).is_empty();
        return Ok(!must_wait && tentatively(store, |store| delivery.delete_equals(store, &Selection::All))?.is_ok());
    }
    let (target, mut conditions) = (delivery.target(), vec![delivery.chosen(&Selection::All, true)]);
    for link in links.to(target) {
        // MySQL cannot delete from a table that a subquery reads.
        let children = match links.same(&link.child, target) {
            true => {
                let columns = link.columns.iter().map(|(from, _)| quote(from));
                format!("(SELECT DISTINCT {} FROM {})", columns.collect::<Vec<_>>().join(", "), link.child.quoted())
            }
            false => link.child.quoted(),
        };
        conditions.push(format!("NOT EXISTS (SELECT 1 FROM {children} c WHERE {})", sql::refers(link, "c", "t")));
    }
    let is_all = conditions.len() == 1;
    let statement = delivery.delete(store, &sql::all(conditions));
    Ok(tentatively(store, |store| store.change(&[statement], target))?.is_ok() && is_all)
}
