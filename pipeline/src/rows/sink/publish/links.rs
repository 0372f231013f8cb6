//! The foreign keys around a unit's targets, and the checks that stand in for an engine's own.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use super::Delivery;
use super::sql::{Selection, orphaned, refers};
use crate::rows::graph::parents_first;
use crate::rows::pattern::Namespace;
use crate::rows::schema::Name;
use crate::rows::sink::ledger::exists;
use crate::rows::sink::{RUN_AGAIN, TRUST};
use crate::rows::store::{Link, Refusal, RefusalKind, Store, Verdict};
use crate::rows::terms::Write;
use crate::{Error, ErrorKind, Result};

pub(in crate::rows::sink) struct Links {
    /// The targets that were asked about, and when the first was.
    asked: (BTreeSet<Name>, Instant),
    namespace: Namespace,
    are_enforced: bool,
    by_child: HashMap<String, Vec<Link>>,
    by_parent: HashMap<String, Vec<Link>>,
}

impl Links {
    /// For a log, those that were found `before` may do.
    pub(super) fn find(store: &mut dyn Store, deliveries: &[Delivery], before: Option<Self>) -> Result<Self> {
        let is_log = deliveries.iter().all(|delivery| delivery.plan.terms.from_log);
        let mut asked = match before.filter(|links| is_log && links.asked.1.elapsed() < TRUST) {
            Some(links) if deliveries.iter().all(|it| links.asked.0.contains(it.target())) => return Ok(links),
            Some(links) => links.asked,
            None => (BTreeSet::new(), Instant::now()),
        };
        asked.0.extend(deliveries.iter().map(|delivery| delivery.target().clone()));
        let found = store.links(&asked.0.iter().collect::<Vec<_>>())?;
        let (namespace, are_enforced) = (store.namespace(), store.dialect().enforces_links);
        let mut links = Self { asked, namespace, are_enforced, by_child: HashMap::new(), by_parent: HashMap::new() };
        for link in found {
            links.by_child.entry(links.key(&link.child)).or_default().push(link.clone());
            links.by_parent.entry(links.key(&link.parent)).or_default().push(link);
        }
        Ok(links)
    }

    fn key(&self, name: &Name) -> String {
        self.namespace.fold(&name.quoted())
    }

    pub(super) fn same(&self, one: &Name, other: &Name) -> bool {
        self.key(one) == self.key(other)
    }

    pub(super) fn from(&self, child: &Name) -> &[Link] {
        self.by_child.get(&self.key(child)).map_or(&[], Vec::as_slice)
    }

    pub(super) fn to(&self, parent: &Name) -> &[Link] {
        self.by_parent.get(&self.key(parent)).map_or(&[], Vec::as_slice)
    }

    /// Indexes of deliveries, parents first. Those of one target or of one cycle share a group.
    pub(super) fn groups(&self, deliveries: &[Delivery]) -> Vec<Vec<usize>> {
        let mut by_target: HashMap<_, Vec<_>> = HashMap::new();
        for (index, delivery) in deliveries.iter().enumerate() {
            by_target.entry(self.key(delivery.target())).or_default().push(index);
        }
        let parents = deliveries.iter().map(|delivery| {
            let tables = self.from(delivery.target()).iter().map(|link| &link.parent).chain([delivery.target()]);
            tables.filter_map(|table| by_target.get(&self.key(table))).flatten().copied().collect()
        });
        let mut groups = parents_first(&parents.collect::<Vec<_>>());
        groups.iter_mut().for_each(|group| group.sort_unstable());
        groups
    }

    /// Before a replace. Deleting rows that others refer to would fail or, worse, cascade.
    pub(super) fn check_unreferenced(
        &self,
        store: &mut dyn Store,
        parent: &Delivery,
        along: &[&Delivery],
    ) -> Result<()> {
        for link in self.to(parent.target()).iter().filter(|_| self.are_enforced) {
            let cleared = along.iter().find(|other| self.same(other.target(), &link.child));
            let goes = cleared.map_or("1 = 0".into(), |child| child.owned(store, "c."));
            let stays = format!("CASE WHEN {goes} THEN 1 ELSE 0 END = 0");
            let (child, target, owned) = (&link.child, parent.target(), parent.owned(store, "t."));
            let joined = format!("{} c JOIN {} t ON {}", child.quoted(), target.quoted(), refers(link, "c", "t"));
            if exists(store, &format!("{joined} WHERE {owned} AND {stays}"))? {
                let cause = format!("rows of table {child} have a foreign key to {target}, which the job replaces");
                let remedy = format!("add that table to the job, or set `write = \"merge\"`; then {RUN_AGAIN}");
                return Err(Error::new(ErrorKind::Config, cause, remedy));
            }
        }
        Ok(())
    }

    /// After rows were put.
    pub(super) fn check_parents(
        &self,
        store: &mut dyn Store,
        child: &Delivery,
        rows: &Selection,
    ) -> Result<Verdict<()>> {
        for link in self.from(child.target()).iter().filter(|link| !self.are_enforced && child.stages_child(link)) {
            let orphaned = orphaned(link, "s", &[link.parent.quoted()]);
            if exists(store, &format!("{} s {orphaned} AND {}", child.staging(), child.chosen(rows, false)))? {
                return Ok(Err(lacks_parent(link)));
            }
        }
        Ok(Ok(()))
    }

    /// After rows were deleted.
    pub(super) fn check_deleted(
        &self,
        store: &mut dyn Store,
        parent: &Delivery,
        rows: &Selection,
    ) -> Result<Verdict<()>> {
        for link in self.to(parent.target()).iter().filter(|link| !self.are_enforced && parent.is_keyed_by(link)) {
            let joined = format!("{} s JOIN {} c ON {}", parent.staging(), link.child.quoted(), refers(link, "c", "s"));
            let orphaned = orphaned(link, "c", &[link.parent.quoted()]);
            if exists(store, &format!("{joined} {orphaned} AND {}", parent.chosen(rows, true)))? {
                let cause = format!("a row is deleted that a row of table {} refers to", link.child);
                return Ok(Err(Refusal { kind: RefusalKind::Link, column: None, cause }));
            }
        }
        Ok(Ok(()))
    }

    /// After all else, for the changes whose orphans cannot be traced to one staged row.
    pub(super) fn check_children(&self, store: &mut dyn Store, parent: &Delivery) -> Result<()> {
        let is_at_risk = |link: &&Link| match parent.plan.write() {
            Write::Replace => parent.plan.exists,
            Write::Merge => !parent.is_keyed_by(link),
            Write::Append => false,
        };
        for link in self.to(parent.target()).iter().filter(|_| !self.are_enforced).filter(is_at_risk) {
            let Link { child, parent, .. } = link;
            if exists(store, &format!("{} c {}", child.quoted(), orphaned(link, "c", &[parent.quoted()])))? {
                let cause = format!("a row of table {child} would refer to one that table {parent} does not hold");
                let remedy = format!("delete that row, or add its table to the job; then {RUN_AGAIN}");
                return Err(Error::new(ErrorKind::BadData, cause, remedy));
            }
        }
        Ok(())
    }
}

impl Delivery {
    pub(super) fn stages_child(&self, link: &Link) -> bool {
        link.columns.iter().all(|(from, _)| self.stages(from))
    }

    fn is_keyed_by(&self, link: &Link) -> bool {
        link.columns.iter().all(|(_, to)| self.has_in_key(to))
    }
}

pub(super) fn lacks_parent(link: &Link) -> Refusal {
    let columns: Vec<_> = link.columns.iter().map(|(from, _)| from.as_str()).collect();
    let cause = format!("a foreign key refers to a row that table {} does not hold", link.parent);
    Refusal { kind: RefusalKind::Link, column: Some(columns.join(", ")), cause }
}
