//! The life of staging tables.
//!
//! Their names start with a hash of the job, so those that the ledger does not list can be found and dropped at any
//! time: after a commit, or after a crash on an engine whose DDL cannot be rolled back.

use std::collections::{HashMap, HashSet};

use super::ledger::Ledger;
use super::policy::Plan;
use super::{atomically, job_lock};
use crate::rows::schema::Name;
use crate::rows::store::Store;
use crate::rows::terms::Write;
use crate::{Result, Writer, hash};

/// A job that merges twice a second would otherwise create and drop tables as often.
const MAX_SPARES: usize = 256;
/// Each takes several of the server's locks.
const DROPS_AT_ONCE: usize = 200;

pub(super) struct Stagings {
    lock: String,
    stream: String,
    prefix: String,
    /// Empty ones, by their shape.
    spares: HashMap<[u8; 32], Name>,
    /// This transaction has made sure that they are still there.
    are_spares_checked: bool,
    is_littered: bool,
}

impl Stagings {
    pub(super) fn new(writer: &Writer) -> Self {
        let lock = job_lock(writer);
        let prefix = format!("_ferry_load_{}_", hash::hex(lock.as_bytes(), 16));
        let (stream, spares) = (writer.stream.clone(), HashMap::new());
        Self { lock, stream, prefix, spares, are_spares_checked: false, is_littered: false }
    }

    /// Between two transactions, another sink of this job may have swept the spares away.
    pub(super) fn doubt_spares(&mut self) {
        self.are_spares_checked = self.spares.is_empty();
    }

    /// Gives the plan an empty staging table.
    pub(super) fn provide(&mut self, store: &mut dyn Store, plan: &mut Plan, first_row: i64) -> Result<()> {
        if !std::mem::replace(&mut self.are_spares_checked, true) && !self.spares.is_empty() {
            let present = store.tables_named(&self.prefix)?;
            self.spares.retain(|_, spare| present.contains(spare));
        }
        if plan.exists
            && let Some(spare) = self.spares.remove(&plan.shape())
        {
            plan.route.staging = spare;
            return Ok(());
        }
        let unique = hash::hex(format!("{}/{first_row}", self.stream).as_bytes(), 16);
        let schema = store.staging_schema(&plan.route.target, plan.exists)?;
        plan.route.staging = Name { schema, table: format!("{}{unique}", self.prefix) };
        store.create_staging(&plan.route)
    }

    pub(super) fn release(&mut self, store: &mut dyn Store, plan: Plan, rows: u64) -> Result<()> {
        let is_wanted = plan.terms.write != Write::Replace && self.spares.len() < MAX_SPARES;
        if is_wanted && store.empty_staging(&plan.route.staging, rows)? {
            self.is_littered |= self.spares.insert(plan.shape(), plan.route.staging).is_some();
        } else {
            self.litter();
        }
        Ok(())
    }

    /// Notes that there may be tables to drop.
    pub(super) fn litter(&mut self) {
        self.is_littered = true;
    }

    pub(super) fn forget_spares(&mut self) {
        self.is_littered |= !self.spares.is_empty();
        self.spares.clear();
    }

    pub(super) fn tidy(&mut self, store: &mut dyn Store) -> Result<()> {
        if self.is_littered { self.sweep(store) } else { Ok(()) }
    }

    /// Drops those of the job's tables that are not in use, in transactions of its own.
    pub(super) fn sweep(&mut self, store: &mut dyn Store) -> Result<()> {
        let drop_some = |store: &mut dyn Store| {
            let mut kept: HashSet<_> = Ledger(store).stagings()?.into_iter().collect();
            kept.extend(self.spares.values().map(|spare| spare.table.clone()));
            let idle = store.tables_named(&self.prefix)?.into_iter().filter(|name| !kept.contains(&name.table));
            let drops: Vec<_> = idle.take(DROPS_AT_ONCE).map(|name| store.removal(&name)).collect();
            if !drops.is_empty() {
                store.define(&drops, "drop a staging table")?;
            }
            Ok(drops.len())
        };
        while atomically(store, &self.lock, drop_some)? == DROPS_AT_ONCE {}
        self.is_littered = false;
        Ok(())
    }
}
