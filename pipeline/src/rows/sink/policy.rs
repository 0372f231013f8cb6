//! Whether a writer may load a table, and where its columns go.

use std::collections::HashMap;
use std::time::Instant;

use super::archive::check_archive;
use super::claim::Claim;
use super::evolution::Evolution;
use super::ledger::exists;
use super::load::short_hash;
use super::{RUN_AGAIN, TRUST};
use crate::rows::connector::is_listed;
use crate::rows::inbox::InboxConfig;
use crate::rows::pattern::{Namespace, Pattern};
use crate::rows::schema::{Column, Kind, Name, Table, Type};
use crate::rows::store::{Alteration, Feed, Field, OwnName, ROW, Route, Slot, Store};
use crate::rows::terms::{OnError, Terms, Write};
use crate::{Error, ErrorKind, Result, Writer};

/// A staging table's other columns of Ferry's own.
pub(super) const DELETED: OwnName = OwnName("_ferry_deleted");
pub(super) const KEY_HASH: OwnName = OwnName("_ferry_key");
pub(super) const PART: OwnName = OwnName("_ferry_part");

const ORIGIN_TYPE: Type = Type { size: Some(64), ..Type::of(Kind::Text) };

pub(super) struct Policy {
    pub writer: Writer,
    pub create: bool,
    pub one_off: bool,
    /// Without it there are no claims to read.
    pub has_ledger: bool,
    /// The tables planned are the source's as it is now, and not as some old reject remembers it.
    pub follows_source: bool,
    only_empty: bool,
    tables: Option<Vec<Pattern>>,
    namespace: Namespace,
    /// Of a one-off writer, or one that takes only empty tables, so that it knows its own.
    published: HashMap<String, Claim>,
    /// Of a log's tables, each with the time at which it was made. They change nothing but rows.
    recent: HashMap<Name, (Instant, Plan)>,
}

/// What loading one table takes, as the target stands.
#[derive(Clone)]
pub(super) struct Plan {
    pub source: Table,
    pub terms: Terms,
    /// It has no staging table yet.
    pub route: Route,
    /// The target's name in `_ferry_tables`.
    pub key: String,
    pub exists: bool,
    pub alterations: Vec<Alteration>,
    /// The target has columns whose values are not the job's to give.
    pub has_local_columns: bool,
    pub changes_claim: bool,
    claim: Claim,
}

impl Terms {
    pub(super) fn differs_only_in_part(&self, other: &Self) -> bool {
        *other == Self { part: other.part.clone(), ..self.clone() }
    }
}

impl Plan {
    /// Turns to another part that shares the staging table.
    pub(super) fn begin_part(&mut self, terms: &Terms) {
        self.terms.part.clone_from(&terms.part);
        if let Some(field) = self.route.fields.iter_mut().find(|field| matches!(field.feed, Feed::Part(_))) {
            field.feed = part_feed(terms);
        }
    }

    /// Staged rows fit any plan of the same shape.
    pub(super) fn shape(&self) -> [u8; 32] {
        let mut hasher = blake3::Hasher::new();
        hasher.update(self.key.as_bytes());
        for Field { source, slot, .. } in &self.route.fields {
            let data_type = match slot.data_type {
                Some(Type { kind, size, scale, array }) => {
                    format!("{} {} {scale} {array}", kind as u8, size.map_or(-1, i64::from))
                }
                None => slot.declared.to_lowercase(),
            };
            hasher.update(format!("\0{}\0{data_type}", source.name).as_bytes());
        }
        hasher.finalize().into()
    }

    /// Stands for this origin's rejects in this table.
    pub(super) fn scope(&self) -> i64 {
        scope(&self.key, &self.claim.origin)
    }

    pub(super) fn write(&self) -> Write {
        self.terms.write_to(&self.source.name)
    }

    /// Creates or alters the target.
    pub(super) fn shape_target(&self, store: &mut dyn Store) -> Result<()> {
        let target = &self.route.target;
        if !self.exists {
            let statements = self.creation(store)?;
            store.define(&statements, &format!("create table {target}"))?;
        }
        self.alterations.iter().try_for_each(|alteration| {
            store.define(&store.alteration(target, alteration), &format!("alter table {target} to follow its source"))
        })
    }
}

impl Policy {
    pub(super) fn new(config: &InboxConfig, writer: &Writer, namespace: &Namespace) -> Result<Self> {
        Ok(Self {
            writer: writer.clone(),
            create: config.create,
            one_off: config.one_off,
            has_ledger: true,
            follows_source: true,
            only_empty: config.only_empty,
            tables: config.tables.as_deref().map(|tables| Pattern::all(tables, namespace)).transpose()?,
            namespace: namespace.clone(),
            published: HashMap::new(),
            recent: HashMap::new(),
        })
    }

    /// A log sends hundreds of loads a second, which cannot all ask the catalogue.
    pub(super) fn recent_plan(&mut self, store: &mut dyn Store, source: &Table, terms: &Terms) -> Result<Plan> {
        if let Some((made, plan)) = self.recent.get(&source.name)
            && made.elapsed() < TRUST
            && plan.source == *source
            && plan.terms.differs_only_in_part(terms)
        {
            let mut plan = plan.clone();
            plan.begin_part(terms);
            return Ok(plan);
        }
        let plan = self.plan(store, source, terms)?;
        if terms.from_log && plan.exists && !plan.changes_claim {
            self.recent.insert(source.name.clone(), (Instant::now(), plan.clone()));
        }
        Ok(plan)
    }

    pub(super) fn plan(&self, store: &mut dyn Store, source: &Table, terms: &Terms) -> Result<Plan> {
        let table = self.as_stored(source, terms)?;
        let (target, key) = self.target(store, &table)?;
        check_comparable(store, &table, terms)?;
        let existing = store.inspect(&target)?;
        let claims = if existing.is_some() { self.claims(store, &target, &key, terms)? } else { Vec::new() };
        let own = claims.iter().find(|claim| self.owns(claim));
        check_archive(store, (&target, &key), own, source, terms)?;
        let (exists, created) = (existing.is_some(), existing.is_none() || claims.iter().any(|claim| claim.created));
        let (slots, alterations, has_local_columns) = match existing {
            Some(existing) => {
                let evolution = Evolution {
                    store,
                    target: &target,
                    key: &key,
                    earlier: own.filter(|_| self.follows_source),
                    is_common: created && terms.origin_column.is_some() && self.follows_source,
                    may_alter: self.create,
                    outlives_columns: terms.from_log,
                };
                let (slots, alterations) = evolution.follow(source, &table, &existing)?;
                let is_local = |slot: &Slot| !slot.generated && slots.iter().all(|given| given.name != slot.name);
                let has_local_columns = existing.iter().any(is_local);
                (slots, alterations, has_local_columns)
            }
            None if terms.changes_only
                && self.has_ledger
                && Claim::all(store, &key)?.iter().any(|it| self.owns(it)) =>
            {
                let cause = format!("table {target} has been dropped, and the job sends only its changes");
                return Err(Error::new(ErrorKind::Config, cause, "run the job with --reload"));
            }
            None if self.create => (store.design(&table), Vec::new(), false),
            None => return Err(may_not_create(&target)),
        };
        let fields = self.fields(source, &table, slots, terms)?;
        let (job, origin_column) = (self.writer.job.clone(), terms.origin_column.clone());
        let origin = own.map_or(&self.writer.origin, |own| &own.origin).clone();
        let claim =
            Claim { origin, job, origin_column, created, is_archive: terms.family.is_some(), source: source.clone() };
        Ok(Plan {
            source: source.clone(),
            terms: terms.clone(),
            route: Route { table, staging: target.clone(), target, fields },
            key,
            exists,
            changes_claim: own != Some(&claim) || !alterations.is_empty(),
            alterations,
            has_local_columns,
            claim,
        })
    }

    /// The table's full name, and its name in `_ferry_tables`. It is refused before anything is looked up, so that the
    /// refusal tells the sender nothing about it.
    pub(super) fn target(&self, store: &dyn Store, table: &Table) -> Result<(Name, String)> {
        let target = store.resolve(table)?;
        let remedy = match &self.tables {
            _ if target.is_ferrys() => "choose a name that does not start with _ferry",
            Some(patterns) if !is_listed(patterns, &target) => {
                "add it to the inbox's `tables`, or leave it out of the job"
            }
            _ => {
                let key = self.namespace.fold(&target.quoted());
                return Ok((target, key));
            }
        };
        Err(Error::new(ErrorKind::NotAllowed, format!("the inbox does not accept table {target}"), remedy))
    }

    /// The target's full name, if this writer has written it under these terms. Refuses one that is another's.
    pub(super) fn written(&self, store: &mut dyn Store, table: &Table, terms: &Terms) -> Result<Option<Name>> {
        let (target, key) = self.target(store, table)?;
        let claims =
            if store.inspect(&target)?.is_some() { self.claims(store, &target, &key, terms)? } else { Vec::new() };
        Ok(claims.iter().any(|claim| self.owns(claim) && claim.origin_column == terms.origin_column).then_some(target))
    }

    pub(super) fn owns(&self, claim: &Claim) -> bool {
        claim.job == self.writer.job && [&self.writer.origin, Writer::ANY_SHARD].contains(&claim.origin.as_str())
    }

    /// Refuses a table that is another job's, or else the two would silently erase each other's rows.
    pub(super) fn claims(&self, store: &mut dyn Store, target: &Name, key: &str, terms: &Terms) -> Result<Vec<Claim>> {
        let mut claims = if self.has_ledger { Claim::all(store, key)? } else { Vec::new() };
        claims.extend(self.published.get(key).filter(|_| self.one_off).cloned());
        let shares = |claim: &Claim| {
            let same_column = claim.origin_column.is_some() && claim.origin_column == terms.origin_column;
            same_column && claim.origin != self.writer.origin
        };
        let Some(rival) = claims.iter().find(|claim| !self.owns(claim) && !shares(claim)) else { return Ok(claims) };
        let share = match &rival.origin_column {
            Some(column) if rival.origin != self.writer.origin => format!("set `origin_column = {column:?}`, "),
            _ => String::new(),
        };
        let remedy = format!(
            "{share}choose another target table, or hand this one over by running this in its database: {}",
            rival.release(store, key)
        );
        let cause = format!("table {target} belongs to job {} of {}", rival.job, rival.origin);
        Err(Error::new(ErrorKind::NotAllowed, cause, remedy))
    }

    pub(super) fn claim(&mut self, store: &mut dyn Store, plan: &Plan) -> Result<()> {
        if plan.changes_claim {
            self.recent.clear();
        }
        if self.one_off || self.only_empty {
            self.published.insert(plan.key.clone(), plan.claim.clone());
        }
        if plan.changes_claim && !self.one_off { plan.claim.save(store, &plan.key, !plan.exists) } else { Ok(()) }
    }

    pub(super) fn check_empty(&self, store: &mut dyn Store, plan: &Plan) -> Result<()> {
        let target = &plan.route.target;
        let must_be_empty = self.only_empty && plan.exists && !self.published.contains_key(&plan.key);
        let rows = store.own_rows(target);
        if must_be_empty && exists(store, &rows)? {
            let remedy = "say what is to become of them with --write replace, --write append or --write merge";
            return Err(Error::new(ErrorKind::NotAllowed, format!("table {target} already holds rows"), remedy));
        }
        Ok(())
    }

    fn as_stored(&self, source: &Table, terms: &Terms) -> Result<Table> {
        let mut table = source.clone();
        let clashes = |name: &str| source.columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
        let added = [ROW, DELETED, KEY_HASH, PART].map(|name| name.0);
        if let Some(name) = added.into_iter().chain(terms.origin_column.as_deref()).find(|name| clashes(name)) {
            let cause = format!("table {} has a column {name}, and Ferry adds one of that name", source.name);
            return Err(Error::new(ErrorKind::Config, cause, format!("rename one of them, and {RUN_AGAIN}")));
        }
        // Each update adds a row with the same key.
        if terms.from_log && terms.write == Write::Append {
            table.key.clear();
        }
        if let Some(name) = &terms.origin_column {
            if !table.key.is_empty() {
                table.key.insert(0, table.columns.len());
            }
            table.columns.push(Column { nullable: false, ..Column::new(name, ORIGIN_TYPE) });
            table.validate()?;
        }
        Ok(table)
    }

    fn fields(&self, source: &Table, table: &Table, slots: Vec<Slot>, terms: &Terms) -> Result<Vec<Field>> {
        let merges = terms.write_to(&source.name) == Write::Merge;
        let is_keyed = !table.key.is_empty();
        if merges && (!(is_keyed || terms.from_log) || table.key.iter().any(|&index| slots[index].generated)) {
            let cause = format!("table {} has no key by which to merge", table.name);
            let remedy = format!("give it a `key` in the job, or set `write` to replace or append; then {RUN_AGAIN}");
            return Err(Error::new(ErrorKind::Config, cause, remedy));
        }
        let mut fields = vec![own_field(ROW, Feed::RowNumber)];
        for (index, (column, mut slot)) in table.columns.iter().zip(slots).enumerate() {
            slot.required |= merges && table.key.contains(&index);
            let feed = match index < source.columns.len() {
                true => Feed::Column(index),
                false => Feed::Origin(self.writer.origin.clone()),
            };
            fields.extend((!slot.generated).then(|| Field { source: column.clone(), slot, feed }));
        }
        fields.extend(merges.then(|| own_field(DELETED, Feed::Deleted)));
        fields.extend(merges.then(|| own_field(PART, part_feed(terms))));
        let may_be_superseded = is_keyed && (merges || terms.on_error == OnError::Quarantine);
        fields.extend(may_be_superseded.then(|| own_field(KEY_HASH, Feed::KeyHash)));
        Ok(fields)
    }
}

pub(super) fn scope(key: &str, origin: &str) -> i64 {
    short_hash(format!("{key}\0{origin}").as_bytes())
}

pub(super) fn may_not_create(target: &Name) -> Error {
    let cause = format!("table {target} does not exist, and the inbox may not create it");
    let remedy = "run the DDL that `ferry preview JOB` prints on the sending node, or set `create = true` on the inbox";
    Error::new(ErrorKind::NotAllowed, cause, remedy)
}

fn check_comparable(store: &dyn Store, table: &Table, terms: &Terms) -> Result<()> {
    let name = &table.name;
    let (cause, remedy) = if store.dialect().compares_rows {
        return Ok(());
    } else if terms.family.is_some() {
        (format!("this database cannot hold the archive of table {name}"), "archive into another kind of inbox")
    } else if terms.write == Write::Merge && table.key.is_empty() {
        (format!("table {name} has no key by which to merge"), "give it a `key` in the job, or set `write` to append")
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Config, cause, remedy))
}

fn part_feed(terms: &Terms) -> Feed {
    Feed::Part(short_hash(terms.part.as_bytes()))
}

fn own_field(OwnName(name): OwnName, feed: Feed) -> Field {
    let data_type = Type::of(Kind::Int64);
    let declared = "bigint".into();
    let slot = Slot { name: name.into(), declared, data_type: Some(data_type), required: false, generated: false };
    Field { source: Column::new(name, data_type), slot, feed }
}
