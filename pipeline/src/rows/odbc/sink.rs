//! Writes through a driver.

use std::collections::{HashMap, HashSet};

use super::catalog::{self, Relation};
use super::cell::Cell;
use super::config::Config;
use super::definer::Definer;
use super::error::{Explain, Fault, Outcome};
use super::facts::{Facts, wrap};
use super::fetch::Shape;
use super::locks::{self, LOCKS, Locks};
use super::session::{Purpose, Session};
use super::{ddl, load, types};
use crate::rows::pattern::Namespace;
use crate::rows::reader::Dialect as _;
use crate::rows::schema::{Column, Kind, Name, Table, comma_separated, quote};
use crate::rows::store::{Alteration, Dialect, EachRow, Field, Index, Link, Parcel, Route, Slot, Store, Verdict};
use crate::rows::value::Value;
use crate::{Error, ErrorKind, Result, hash};

pub(super) struct OdbcStore {
    facts: &'static Facts,
    session: Session,
    definer: Definer,
    locks: Locks,
    /// The identity columns of the targets, as last inspected.
    identities: HashMap<Name, String>,
    /// Why the foreign keys that were last listed may not have been all.
    hidden_links: Option<Error>,
    /// What was last refused since the savepoint.
    refused: Option<String>,
}

impl OdbcStore {
    pub(super) fn connect(config: &Config) -> Result<Self> {
        let session = Session::connect(config, Purpose::Write)?;
        let (definer, (locks, identities)) = (Definer::new(config.clone()), Default::default());
        Ok(Self { facts: session.facts, session, definer, locks, identities, hidden_links: None, refused: None })
    }

    fn start(&mut self, lock: &str) -> Outcome<()> {
        self.locks.forget();
        self.session.set_autocommit(false)?;
        self.session.run_all(self.facts.writing.begin)?;
        self.locks.take(&mut self.session, lock)
    }

    fn has_table(&mut self, table: &str) -> Result<bool> {
        let name = Name { schema: Some(self.session.schema.clone()), table: table.into() };
        Ok(self.tables_named(table)?.contains(&name))
    }

    /// Deleting rows that an unseen table refers to could delete that table's too. None refers to a new target.
    fn check_deletions(&self, statements: &[String], target: &Name) -> Result<()> {
        let deletes = statements.iter().any(|sql| sql.starts_with("DELETE "));
        let Some(hidden) = self.hidden_links.clone().filter(|_| deletes && !self.definer.created.contains(target))
        else {
            return Ok(());
        };
        Err(Error { cause: format!("cannot delete rows of table {target}: {}", hidden.cause), ..hidden })
    }

    fn note<T>(&mut self, target: &Name, verdict: &Verdict<T>) {
        if let Err(refusal) = verdict {
            let column = refusal.column.as_ref().map(|column| format!(", column {column}")).unwrap_or_default();
            self.refused = Some(format!("cannot write table {target}{column}: {}", refusal.cause));
        }
    }

    fn change_one(&mut self, sql: &str) -> Outcome<u64> {
        let is_filled = |(table, column): &(&Name, &String)| {
            sql.starts_with(&format!("INSERT INTO {} ", table.quoted()))
                && sql.contains(&format!("s.{}", quote(column)))
        };
        let filled = self.identities.iter().find(is_filled);
        let Some(((table, _), [allow, forbid])) = filled.zip(self.facts.writing.numbering) else {
            return self.session.change(sql, &[]);
        };
        self.session.run(&wrap(allow, &table.quoted()))?;
        let changed = self.session.change(sql, &[]);
        self.session.run(&wrap(forbid, &table.quoted())).and(changed)
    }
}

impl Store for OdbcStore {
    fn namespace(&self) -> Namespace {
        self.session.namespace()
    }

    fn dialect(&self) -> Dialect {
        let writing = &self.facts.writing;
        Dialect {
            integer: writing.integer,
            varchar: writing.varchar,
            text: writing.text,
            bytes: writing.bytes,
            serial: writing.serial,
            table_options: "",
            insert: "INSERT INTO",
            overriding: writing.overriding,
            enforces_links: true,
            merges_by_delete: false,
            has_merge: false,
            alters_in_transaction: false,
            compares_rows: false,
        }
    }

    /// The table of locks is created by whoever first misses it.
    fn begin(&mut self, lock: &str) -> Result<()> {
        let doing = || "take one of Ferry's locks".into();
        match self.start(lock) {
            Err(failure) if matches!(failure.fault(), Some(Fault::Sql | Fault::Other)) => {
                self.session.rollback().explain(doing)?;
                let created = self.define(&[locks::creation(self.facts)], "create Ferry's own tables");
                // Another job may have been quicker.
                if created.is_err() && !self.has_table(LOCKS.0)? {
                    return created;
                }
                self.start(lock).explain_in_full(doing)
            }
            other => other.explain_in_full(doing),
        }
    }

    fn lock(&mut self, name: &str) -> Result<()> {
        self.locks.take(&mut self.session, name).explain_in_full(|| format!("wait for another writer of {name}"))
    }

    fn commit(&mut self) -> Result<()> {
        if !self.locks.release(&mut self.session).explain(|| "commit".into())? {
            return Err(Error::new(
                ErrorKind::Unavailable,
                "the server rolled the transaction back",
                "look in its log",
            ));
        }
        self.definer.created.clear();
        self.session.commit().and_then(|()| self.session.set_autocommit(true)).explain(|| "commit".into())
    }

    /// A new target that stayed would be taken for one made by hand, and would no longer follow its source.
    fn rollback(&mut self) -> Result<()> {
        let doing = || "roll back".into();
        self.session.rollback().explain(doing)?;
        let mut undone = Ok(());
        if !self.definer.created.is_empty() {
            undone = self.locks.regain(&mut self.session).explain(doing).and_then(|()| self.definer.undo());
            self.definer.created.clear();
            self.session.rollback().explain(doing)?;
        }
        self.session.set_autocommit(true).explain(doing).and(undone)
    }

    fn set_savepoint(&mut self) -> Result<()> {
        self.refused = None;
        self.session.run(self.facts.writing.savepoint).explain_in_full(|| "set a savepoint".into())
    }

    /// Some refusals take the whole transaction with them, and so the savepoint.
    fn release_savepoint(&mut self, undoes: bool) -> Result<()> {
        let mut statements = undoes.then_some(self.facts.writing.undo).into_iter().chain(self.facts.writing.release);
        let released = statements.try_for_each(|sql| self.session.run(sql));
        match (released.explain_in_full(|| "take back refused rows".into()), self.refused.take()) {
            (Err(error), Some(refused)) if error.kind != ErrorKind::Unavailable => {
                let cause = format!("{refused}, and the server then rolled back the whole transaction");
                Err(Error::new(ErrorKind::BadData, cause, "correct the row or the table, and run the job again"))
            }
            (released, _) => released,
        }
    }

    fn execute(&mut self, sql: &str, parameters: &[Value<'_>]) -> Result<u64> {
        self.session.change(sql, parameters).explain(|| "write Ferry's own tables".into())
    }

    fn query(&mut self, sql: &str, parameters: &[Value<'_>], each: &mut EachRow<'_>) -> Result<()> {
        let mut each = |row: &mut [Cell]| each(&row.iter().map(Cell::value).collect::<Vec<_>>());
        self.session.select(sql, parameters, Shape::Own, &mut each).explain(|| "read the target database".into())
    }

    fn first_rows(&self, query: &str, count: usize) -> String {
        self.facts.first_rows(query, count)
    }

    fn change(&mut self, statements: &[String], target: &Name) -> Result<Verdict<Vec<u64>>> {
        self.check_deletions(statements, target)?;
        let counts = match self.facts.writing.together.filter(|_| statements.len() > 1) {
            Some(together) => {
                let counts = self.session.integers(&together(statements), &[]);
                counts.map(|counts| counts.into_iter().map(i64::unsigned_abs).collect())
            }
            None => statements.iter().map(|sql| self.change_one(sql)).collect(),
        };
        counts.judge(|| format!("write table {target}")).inspect(|verdict| self.note(target, verdict))
    }

    fn define(&mut self, statements: &[String], doing: &str) -> Result<()> {
        self.definer.run(statements, doing)
    }

    fn removal(&self, table: &Name) -> String {
        wrap(self.facts.writing.drop_table, &table.quoted())
    }

    fn uninstall(&mut self) -> Result<()> {
        self.define(&[wrap(self.facts.writing.drop_table, &LOCKS.to_string())], "drop Ferry's own tables")
    }

    fn tables_named(&mut self, prefix: &str) -> Result<Vec<Name>> {
        let mut names = catalog::tables(&mut self.session, prefix)?;
        names.retain(|name| name.schema.as_ref() == Some(&self.session.schema));
        Ok(names)
    }

    fn resolve(&self, table: &Table) -> Result<Name> {
        let (server, longest) = (self.facts.name, self.facts.grammar.longest_name);
        let schema = table.name.schema.as_ref().map_or(self.session.schema.clone(), |it| self.facts.stored_name(it));
        let target = Name { schema: Some(schema), table: self.facts.stored_name(&table.name.table) };
        if self.facts.is_system(&target) {
            let cause = format!("table {target} would be in one of {server}'s own schemas");
            return Err(Error::new(ErrorKind::NotAllowed, cause, "choose another `schema` for the target"));
        }
        let names = target.schema.iter().chain([&target.table]).chain(table.columns.iter().map(|it| &it.name));
        let Some(name) = names.filter(|name| name.len() > longest).min() else { return Ok(target) };
        let cause = format!("in table {target}, the name {name} is longer than {server}'s {longest} bytes");
        Err(Error::new(ErrorKind::BadData, cause, "shorten it with a `rename` step, and run the job again"))
    }

    fn inspect(&mut self, name: &Name) -> Result<Option<Vec<Slot>>> {
        self.identities.remove(name);
        let Some(relation) = Relation::find(&mut self.session, name)? else { return Ok(None) };
        self.identities.extend(relation.identity.map(|column| (name.clone(), column)));
        Ok(Some(relation.slots))
    }

    fn links(&mut self, tables: &[&Name]) -> Result<Vec<Link>> {
        let namespace = self.namespace();
        let asked: HashSet<_> = tables.iter().map(|name| namespace.fold(&name.quoted())).collect();
        let is_asked = |name: &Name| asked.contains(&namespace.fold(&name.quoted()));
        let (query, hidden) = catalog::widest_links(&mut self.session)?;
        self.hidden_links = hidden;
        let links = catalog::links(&mut self.session, query)?.into_iter().map(|(_, link)| link);
        Ok(links.filter(|link| is_asked(&link.child) || is_asked(&link.parent)).collect())
    }

    /// The primary key's is the one that Ferry knows of.
    fn indexes(&mut self, table: &Name) -> Result<Vec<Index>> {
        let keyed = Relation::find(&mut self.session, table)?.filter(|relation| !relation.key.is_empty());
        let names = |Relation { slots, key, .. }| key.iter().map(|&index| slots[index].name.clone()).collect();
        Ok(Vec::from_iter(keyed.map(|relation| Index { columns: names(relation), is_unique: true })))
    }

    fn indexing(&mut self, route: &Route, index: &Index) -> Result<String> {
        let (target, columns) = (route.target.quoted(), comma_separated(index.columns.iter().map(|name| quote(name))));
        let name = quote(&format!("_ferry_{}", hash::hex(format!("{target}{columns}").as_bytes(), 16)));
        Ok(format!("CREATE {}INDEX {name} ON {target} ({columns})", if index.is_unique { "UNIQUE " } else { "" }))
    }

    fn design(&self, table: &Table) -> Vec<Slot> {
        self.facts.design(table)
    }

    fn shortfall(&self, source: &Column, slot: &Slot) -> Option<String> {
        let (types, may_be_nan) = (&self.facts.types, !source.loose && source.mysql_type.is_empty());
        let refused = match (source.data_type.kind, types::of(slot).kind) {
            (Kind::Float32 | Kind::Float64, Kind::Float32 | Kind::Float64) if may_be_nan && !types.has_nan => {
                "NaN and infinities"
            }
            (Kind::Text, Kind::Text) if types.empty_is_null => "empty text",
            _ => return None,
        };
        Some(refused.into())
    }

    fn creation(&mut self, table: &Table, target: &Name) -> Result<Vec<String>> {
        let schema = target.schema.clone().unwrap_or_else(|| self.session.schema.clone());
        let found = self.facts.catalog.schema.map(|query| self.session.integers(query, &[Value::Text(&schema)]));
        let found = found.transpose().explain_in_full(|| format!("look up schema {schema}"))?;
        let absent = found.filter(Vec::is_empty).map(|_| format!("CREATE SCHEMA {}", quote(&schema)));
        let creation = ddl::creation(self.facts, table, target);
        self.definer.planned = Some((creation.clone(), target.clone()));
        Ok(absent.into_iter().chain([creation]).collect())
    }

    fn alteration(&self, target: &Name, alteration: &Alteration) -> Vec<String> {
        ddl::alteration(self.facts, target, alteration)
    }

    fn grants(&mut self, own: &[Name], targets: &[Name]) -> Result<Vec<String>> {
        let targets = targets.iter().map(|target| (target, self.identities.contains_key(target)));
        let tables = own.iter().map(|table| (table, false)).chain(targets);
        Ok(ddl::grants(self.facts, &self.session.schema, &self.session.user, tables))
    }

    fn staging_schema(&mut self, _target: &Name, _target_exists: bool) -> Result<Option<String>> {
        Ok(Some(self.session.schema.clone()))
    }

    fn create_staging(&mut self, route: &Route) -> Result<()> {
        let left_over = self.has_table(&route.staging.table)?.then(|| self.removal(&route.staging));
        let statements: Vec<_> = left_over.into_iter().chain([ddl::staging(self.facts, route)]).collect();
        self.define(&statements, &format!("create a staging table for {}", route.target))
    }

    fn append(&mut self, route: &Route, parcel: &Parcel<'_>) -> Result<Verdict<()>> {
        load::append(&mut self.session, route, parcel).inspect(|verdict| self.note(&route.target, verdict))
    }

    /// Rows can be read back only by their numbers.
    fn appends_to_target(&mut self, _route: &Route) -> Result<bool> {
        Ok(false)
    }

    fn read_staged(&mut self, fields: &[Field], from: &str, each: &mut EachRow<'_>) -> Result<()> {
        let mut each = |row: &mut [Cell]| each(&row.iter().map(Cell::value).collect::<Vec<_>>());
        load::read(&mut self.session, fields, from, &mut each).explain(|| "read a refused row".into())
    }

    fn to_the_letter(&self, slot: &Slot, column: &str) -> Option<String> {
        self.facts.exactly(types::of(slot), column)
    }

    fn literal(&self, text: &str) -> String {
        self.facts.literal(Value::Text(text))
    }

    fn update_joined(&self, target: &str, staging: &str, columns: &[String], condition: &str) -> String {
        ddl::update(self.facts, target, staging, columns, condition)
    }

    fn delete_joined(&self, target: &str, other: &str, condition: &str) -> String {
        ddl::delete(self.facts, target, other, condition)
    }
}
