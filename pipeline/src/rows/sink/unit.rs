//! The loads that become visible together.

use std::collections::HashSet;

use super::fresh::insert_fresh_rows;
use super::held::{MAX_HELD_BYTES, weight};
use super::ledger::{Ledger, REJECTS, exists};
use super::load::{Load, first_row_of};
use super::parts::Parts;
use super::policy::{Plan, Policy};
use super::publish::{Delivery, Links, Records, deliver};
use super::quarantine::Quarantine;
use super::staging::Stagings;
use super::{RUN_AGAIN, out_of_turn};
use crate::rows::batch::{RowBatch, Rows};
use crate::rows::store::{ROW, Store};
use crate::rows::terms::Write;
use crate::rows::value::Value::Int;
use crate::rows::wire::malformed;
use crate::{Error, ErrorKind, Result};

/// What a unit works with.
pub(super) struct Workshop {
    pub store: Box<dyn Store>,
    pub policy: Policy,
    pub stagings: Stagings,
    pub quarantine: Quarantine,
    /// As the last unit found them.
    pub links: Option<Links>,
    /// The unit is one shard's, and waits for the others.
    pub is_shard: bool,
}

/// One of the source's units, or several of a log's that follow each other.
pub(super) struct Unit {
    /// The number of the batch that began it.
    pub began: u64,
    /// The lowest number that a row of the latest of the source's units can have.
    latest: i64,
    /// In the order in which they were last added to. Only the last may be unfinished.
    loads: Vec<Load>,
    /// The last load's, once a batch has needed it.
    plan: Option<Plan>,
    /// A unit that fits in one transaction never gets there.
    is_in_ledger: bool,
    held_bytes: usize,
    /// How many it has taken since it was made or resumed.
    pub rows: usize,
}

impl Unit {
    pub(super) fn new(began: u64) -> Self {
        Self::resumed(began, Vec::new())
    }

    pub(super) fn resumed(began: u64, loads: Vec<Load>) -> Self {
        Self { began, latest: 0, is_in_ledger: !loads.is_empty(), loads, plan: None, held_bytes: 0, rows: 0 }
    }

    pub(super) fn has_only_changes(&self) -> bool {
        self.loads.iter().all(|load| load.terms.from_log && load.terms.changes_only)
    }

    fn has_only_merges_of_distinct_tables(&self) -> bool {
        let mut names = HashSet::new();
        self.loads.iter().all(|load| load.terms.write == Write::Merge && names.insert(&load.table.name))
    }

    pub(super) fn save(&mut self, shop: &mut Workshop) -> Result<()> {
        self.stage_held(shop)?;
        self.is_in_ledger = true;
        for load in self.loads.iter_mut().filter(|load| !load.is_saved) {
            Ledger(shop.store.as_mut()).save_load(&shop.policy.writer.stream, load)?;
            load.is_saved = true;
        }
        Ok(())
    }

    pub(super) fn take(&mut self, shop: &mut Workshop, number: u64, batch: &RowBatch) -> Result<()> {
        let first_row = first_row_of(number)?;
        if batch.begins_unit {
            self.latest = first_row;
        }
        if batch.begins_load {
            self.begin_load(shop, first_row, batch)?;
        }
        let is_open = |load: &&mut Load| !load.finished && load.table == *batch.table && load.terms == *batch.terms;
        let load = self.loads.last_mut().filter(is_open).ok_or_else(out_of_turn)?;
        load.is_saved = false;
        if let Some(rows) = &batch.rows {
            check_rows(load, rows)?;
            load.received.add(rows);
            self.rows += rows.count;
            if batch.is_logged_load() {
                self.held_bytes += weight(rows);
                load.held.push(first_row, rows.clone());
            } else {
                load.stage_held(shop)?;
                let plan = match &mut self.plan {
                    Some(plan) => plan,
                    plan => plan.insert(load.replan(shop.store.as_mut(), &mut shop.policy)?),
                };
                let numbers: Vec<_> = (first_row..).take(rows.count).collect();
                load.stage(shop, plan, &numbers, &rows.columns, &rows.operations)?;
            }
        }
        if !batch.unread.is_empty() {
            let plan = load.replan(shop.store.as_mut(), &mut shop.policy)?;
            shop.quarantine.take_unread(shop.store.as_mut(), &plan, first_row, &batch.unread)?;
        }
        batch.ends_load.as_ref().map_or(Ok(()), |sent| load.finish(sent))?;
        if batch.ends_unit && self.loads.iter().any(|load| !load.finished) {
            return Err(out_of_turn());
        }
        if self.held_bytes > MAX_HELD_BYTES { self.stage_held(shop) } else { Ok(()) }
    }

    fn stage_held(&mut self, shop: &mut Workshop) -> Result<()> {
        self.held_bytes = 0;
        self.loads.iter_mut().try_for_each(|load| load.stage_held(shop))
    }

    fn begin_load(&mut self, shop: &mut Workshop, first_row: i64, batch: &RowBatch) -> Result<()> {
        let (store, table, terms) = (shop.store.as_mut(), &*batch.table, &*batch.terms);
        if let Some(attempt) = self.loads.last_mut().filter(|load| !load.finished) {
            if attempt.table.name != table.name {
                return Err(out_of_turn());
            }
            let sql = format!("DELETE FROM {} WHERE {ROW} >= ?", attempt.staging.quoted());
            attempt.staged = attempt.staged.saturating_sub(store.execute(&sql, &[Int(attempt.part_start)])?);
            shop.quarantine.drop_from(store, attempt.part_start)?;
            (attempt.finished, attempt.is_saved) = (true, false);
        } else {
            self.supersede(shop, batch)?;
            self.check_distinct(shop, batch)?;
        }
        // Loads of one shape share a staging table, or a thousand shard tables would need a thousand.
        let is_alike = |&at: &usize| self.loads[at].table == *table && self.loads[at].terms.differs_only_in_part(terms);
        if let Some(at) = self.loads.iter().rposition(|load| load.table.name == table.name).filter(is_alike) {
            self.plan.take_if(|_| at + 1 < self.loads.len());
            let mut load = self.loads.remove(at);
            if load.terms.part != terms.part {
                load.stage_held(shop)?;
            }
            load.begin_part(terms, first_row);
            self.loads.push(load);
            if let Some(plan) = &mut self.plan {
                plan.begin_part(terms);
            }
            return Ok(());
        }
        let store = shop.store.as_mut();
        let mut plan = shop.policy.recent_plan(store, table, terms)?;
        shop.policy.check_empty(store, &plan)?;
        shop.stagings.provide(store, &mut plan, first_row)?;
        self.loads.push(Load::new(&plan, first_row));
        self.plan = Some(plan);
        Ok(())
    }

    /// A log's truncation or fresh copy of a table makes its earlier loads void. Parts of one copy stand together.
    fn supersede(&mut self, shop: &mut Workshop, RowBatch { table, terms, .. }: &RowBatch) -> Result<()> {
        if !(terms.from_log && terms.write == Write::Replace) {
            return Ok(());
        }
        let (store, is_whole) = (shop.store.as_mut(), terms.changes_only || terms.part.is_empty());
        let is_void = |load: &mut Load| load.table.name == table.name && (is_whole || load.part_start < self.latest);
        let void: Vec<_> = self.loads.extract_if(.., is_void).collect();
        if void.is_empty() {
            return Ok(());
        }
        self.plan = None;
        shop.stagings.litter();
        void.iter().try_for_each(|load| Ledger(store).drop_load(load))?;
        let plan = shop.policy.recent_plan(store, table, terms)?;
        shop.quarantine.drop_pending(store, &plan)
    }

    /// Names that differ at the source can be one here.
    fn check_distinct(&self, shop: &Workshop, batch: &RowBatch) -> Result<()> {
        let (namespace, name) = (shop.store.namespace(), &batch.table.name);
        let folded = namespace.fold(&name.table);
        let clashes = |load: &Load| {
            let theirs = &load.table.name;
            let follows = theirs == name && batch.terms.write != Write::Replace;
            load.terms.part == batch.terms.part
                && theirs.schema == name.schema
                && !follows
                && namespace.fold(&theirs.table) == folded
        };
        if self.loads.iter().any(clashes) {
            let cause = format!("two of the job's tables are both {name} in this database");
            return Err(Error::new(ErrorKind::Config, cause, format!("exclude one of them, and {RUN_AGAIN}")));
        }
        Ok(())
    }

    /// Returns a summary of the rows that went to quarantine, if any did.
    pub(super) fn publish(mut self, shop: &mut Workshop, number: u64) -> Result<Option<String>> {
        if shop.is_shard {
            self.save(shop)?;
            return Parts { store: shop.store.as_mut(), writer: &shop.policy.writer }.hold().map(|()| None);
        }
        if self.has_only_merges_of_distinct_tables() {
            self.loads.iter_mut().try_for_each(|load| insert_fresh_rows(shop, load))?;
        }
        self.stage_held(shop)?;
        let Workshop { store, policy, stagings, quarantine, links, .. } = shop;
        let store = store.as_mut();
        let (mut deliveries, mut adopted) = (Vec::new(), HashSet::new());
        for load in &self.loads {
            if adopted.contains(&load.table.name) {
                stagings.litter();
                continue;
            }
            let mut plan = load.replan(store, policy)?;
            if plan.changes_claim {
                // Another job may be about to create, alter or claim the same table.
                store.lock(&plan.key)?;
                plan = load.replan(store, policy)?;
            }
            policy.check_empty(store, &plan)?;
            let is_archive = plan.terms.family.is_some();
            if !is_archive && (!plan.exists || plan.terms.write == Write::Replace) {
                quarantine.clear(store, &plan)?;
            }
            let mut delivery = Delivery::new(plan, load.staged, load.deletes);
            delivery.is_folded |= load.is_folded;
            let is_adopted = if !delivery.plan.exists
                && !is_archive
                && let Some(peers) = load.peers(&self.loads)
                && !quarantine.holds_any(store, &delivery.plan)?
            {
                delivery.become_target(store, &peers)?
            } else {
                false
            };
            if !is_adopted {
                delivery.plan.shape_target(store)?;
            }
            policy.claim(store, &delivery.plan)?;
            if is_adopted {
                adopted.insert(&load.table.name);
            } else {
                deliveries.push(delivery);
            }
        }
        Records::of(&deliveries)?.map_or(Ok(()), |records| records.make_room(store, quarantine))?;
        deliver(store, &mut deliveries, links, quarantine)?;
        Records::of(&deliveries)?.map_or(Ok(()), |records| records.check_roots(store))?;
        // One question in place of several for each table.
        let has_rejects = exists(store, &REJECTS.to_string())?;
        for Delivery { plan, staged, .. } in deliveries {
            if has_rejects {
                quarantine.supersede(store, &plan)?;
            }
            stagings.release(store, plan, staged)?;
        }
        if self.is_in_ledger {
            Ledger(store).drop_loads(&policy.writer.stream)?;
        }
        if has_rejects { quarantine.publish(store, first_row_of(number.saturating_add(1))?) } else { Ok(None) }
    }
}

impl RowBatch {
    /// Whether it is a whole load from a log, and so one of very many.
    pub(super) fn is_logged_load(&self) -> bool {
        self.terms.from_log && self.begins_load && self.ends_load.is_some()
    }
}

fn check_rows(load: &Load, rows: &Rows) -> Result<()> {
    if rows.has_deletions() && load.terms.is_child(&load.table.name) {
        return Err(malformed("deletes a child without its root"));
    }
    if rows.has_deletions() && load.terms.write != Write::Merge {
        let cause = format!("the job deletes rows of table {}, which only a merge can do", load.table.name);
        return Err(Error::new(ErrorKind::Config, cause, format!("set `write = \"merge\"`, and {RUN_AGAIN}")));
    }
    if rows.columns.len() == load.table.columns.len() { Ok(()) } else { Err(malformed("does not match its table")) }
}
