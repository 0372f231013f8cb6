//! Writes to SQLite.

use std::collections::HashMap;

use rusqlite::{Connection, params_from_iter};

use super::catalog::{TableInfo, select};
use super::error::{Explain, judge};
use super::fit::fit;
use super::{NAMESPACE, sink_ddl as ddl, types};
use crate::rows::pattern::Namespace;
use crate::rows::schema::{Column, Kind, Name, Table, comma_separated, quote};
use crate::rows::store::{Alteration, Dialect, EachRow, Index, Link, Parcel, Refusal, Route, Slot, Store, Verdict};
use crate::rows::value::Value;
use crate::{Error, ErrorKind, Result};

/// `EXTRA` also syncs the journal's deletion, which is the commit. With foreign keys off no delete cascades, and the
/// sink checks them itself.
const SESSION: &str = "PRAGMA synchronous = EXTRA; PRAGMA foreign_keys = OFF";

/// A key that names no columns refers to its parent's primary key. One whose parent is absent refers to nothing.
const LINKS: &str = r#"
    SELECT t.name, f.id, f."table", f."from", p.name
    FROM sqlite_schema t, pragma_foreign_key_list(t.name) f, pragma_table_xinfo(f."table") p
    WHERE t.type = 'table' AND t.sql LIKE '%REFERENCES%'
      AND iif(f."to" IS NULL, p.pk = f.seq + 1, p.name = f."to" COLLATE NOCASE)
    ORDER BY t.name, f.id, f.seq"#;

/// The rowid is the one key that has no index.
const INDEXES: &str = r#"
    SELECT i.name, i."unique", c.name, c.seqno FROM pragma_index_list(?1) i, pragma_index_info(i.name) c WHERE NOT i.partial
    UNION ALL SELECT '', true, name, pk FROM pragma_table_xinfo(?1) WHERE pk ORDER BY 1, 4"#;

/// A row of `LINKS`: the child, the key's number, the parent, and a column of each.
type ColumnPair = (String, i64, String, String, String);

pub(super) struct SqliteStore {
    connection: Connection,
    /// The columns that identify a row, by quoted name, for the targets that have no rowid.
    identities: HashMap<String, Vec<String>>,
}

impl SqliteStore {
    pub(super) fn new(connection: Connection) -> Result<Self> {
        connection.execute_batch(SESSION).explain(|| "set up the connection".into())?;
        Ok(Self { connection, identities: HashMap::new() })
    }

    fn identity(&self, quoted: &str) -> Vec<String> {
        self.identities.get(quoted).cloned().unwrap_or_else(|| vec!["_rowid_".into()])
    }

    fn run(&self, sql: &str, doing: &str) -> Result<()> {
        self.connection.execute_batch(sql).explain(|| doing.into())
    }
}

impl Store for SqliteStore {
    fn namespace(&self) -> Namespace {
        NAMESPACE
    }

    /// `OR ABORT` overrides a table's own `ON CONFLICT`, which could drop rows or fill in defaults.
    fn dialect(&self) -> Dialect {
        Dialect {
            integer: "bigint",
            varchar: "varchar",
            text: "text NOT NULL",
            bytes: "blob NOT NULL",
            serial: "integer PRIMARY KEY",
            table_options: "",
            insert: "INSERT OR ABORT INTO",
            overriding: "",
            enforces_links: false,
            merges_by_delete: false,
            has_merge: false,
            alters_in_transaction: true,
            compares_rows: true,
        }
    }

    fn begin(&mut self, _lock: &str) -> Result<()> {
        self.run("BEGIN IMMEDIATE", "begin a transaction")
    }

    /// The whole file is locked already.
    fn lock(&mut self, _name: &str) -> Result<()> {
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.run("COMMIT", "commit")
    }

    /// Some errors roll back by themselves.
    fn rollback(&mut self) -> Result<()> {
        if self.connection.is_autocommit() { Ok(()) } else { self.run("ROLLBACK", "roll back") }
    }

    fn execute(&mut self, sql: &str, parameters: &[Value<'_>]) -> Result<u64> {
        let changed = self.connection.execute(sql, params_from_iter(parameters));
        changed.map(|rows| rows as u64).explain(|| "write Ferry's own tables".into())
    }

    fn query(&mut self, sql: &str, parameters: &[Value<'_>], each: &mut EachRow<'_>) -> Result<()> {
        let doing = || "read the target database".into();
        let mut statement = self.connection.prepare(sql).explain(doing)?;
        let mut rows = statement.query(params_from_iter(parameters)).explain(doing)?;
        while let Some(row) = rows.next().explain(doing)? {
            each(&types::values(row).explain(doing)?)?;
        }
        Ok(())
    }

    fn change(&mut self, statements: &[String], target: &Name) -> Result<Verdict<Vec<u64>>> {
        let counts = statements.iter().map(|sql| self.connection.execute(sql, []).map(|rows| rows as u64));
        match counts.collect::<rusqlite::Result<_>>() {
            Ok(counts) => Ok(Ok(counts)),
            // A trigger has rolled back the whole transaction.
            Err(error) if self.connection.is_autocommit() => Err(error).explain(|| format!("write table {target}")),
            Err(error) => judge(error, target).map(Err),
        }
    }

    fn define(&mut self, statements: &[String], doing: &str) -> Result<()> {
        statements.iter().try_for_each(|sql| self.run(sql, doing)).map_err(ddl::explain_widening)
    }

    fn tables_named(&mut self, prefix: &str) -> Result<Vec<Name>> {
        let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name >= ?1 AND name < ?1 || '~'";
        let names = select(&self.connection, sql, [prefix], |row| Ok(Name { schema: None, table: row.get(0)? }));
        names.explain(|| "list Ferry's own tables".into())
    }

    fn resolve(&self, table: &Table) -> Result<Name> {
        let name = &table.name;
        if name.schema.is_some() {
            let cause = format!("table {name} names a schema, and SQLite has none");
            let remedy = "remove `schema` from the job's target, and run the job again";
            return Err(Error::new(ErrorKind::Config, cause, remedy));
        }
        if name.table.to_ascii_lowercase().starts_with("sqlite_") {
            let cause = format!("table {name} has a name that SQLite keeps for itself");
            return Err(Error::new(ErrorKind::NotAllowed, cause, "choose another target table"));
        }
        Ok(name.clone())
    }

    fn inspect(&mut self, name: &Name) -> Result<Option<Vec<Slot>>> {
        let doing = || format!("look up table {name}");
        self.identities.remove(&name.quoted());
        let info = TableInfo::find(&self.connection, &name.table).explain(doing)?;
        let Some(TableInfo { is_ordinary, columns, key, rowid_alias, .. }) = info else { return Ok(None) };
        if !is_ordinary {
            let cause = format!("{name} exists and is not an ordinary table");
            return Err(Error::new(ErrorKind::Config, cause, "drop it, or choose another target table"));
        }
        let sql = "SELECT wr FROM pragma_table_list(?) WHERE schema = 'main'";
        if self.connection.query_row(sql, [&name.table], |row| row.get(0)).explain(doing)? {
            let key = key.iter().map(|(index, _)| quote(&columns[*index].name));
            self.identities.insert(name.quoted(), key.collect());
        }
        let slots = columns.into_iter().enumerate().map(|(index, column)| Slot {
            generated: column.generated,
            ..ddl::slot(column.name, column.declared, column.not_null, rowid_alias == Some(index))
        });
        Ok(Some(slots.collect()))
    }

    fn links(&mut self, tables: &[&Name]) -> Result<Vec<Link>> {
        let pairs: Vec<ColumnPair> =
            select(&self.connection, LINKS, [], |row| row.try_into()).explain(|| "list the foreign keys".into())?;
        let is_asked = |table: &str| tables.iter().any(|name| name.table.eq_ignore_ascii_case(table));
        let links = pairs.chunk_by(|one, other| (&one.0, one.1) == (&other.0, other.1)).filter_map(|pairs| {
            let (child, _, parent, ..) = &pairs[0];
            let [child, parent] = [child, parent].map(|table| Name { schema: None, table: table.clone() });
            let columns = pairs.iter().map(|(.., from, to)| (from.clone(), to.clone())).collect();
            (is_asked(&child.table) || is_asked(&parent.table)).then_some(Link { child, parent, columns })
        });
        Ok(links.collect())
    }

    fn indexes(&mut self, table: &Name) -> Result<Vec<Index>> {
        let parts = select(&self.connection, INDEXES, [&table.table], |row| row.try_into());
        Ok(Index::all(&parts.explain(|| format!("look up table {table}"))?))
    }

    /// A table that was renamed has taken the names of its indexes along.
    fn indexing(&mut self, Route { target, .. }: &Route, index: &Index) -> Result<String> {
        let mut name = format!("_ferry_index_{}_{}", target.table, index.columns.join("_"));
        let sql = "SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = ? COLLATE NOCASE)";
        while self.connection.query_row(sql, [&name], |row| row.get(0)).explain(|| "list the indexes".into())? {
            name.push('_');
        }
        let unique = if index.is_unique { "UNIQUE " } else { "" };
        let columns = comma_separated(index.columns.iter().map(|name| quote(name)));
        Ok(format!("CREATE {unique}INDEX {} ON {} ({columns})", quote(&name), target.quoted()))
    }

    fn design(&self, table: &Table) -> Vec<Slot> {
        ddl::design(table)
    }

    fn shortfall(&self, source: &Column, slot: &Slot) -> Option<String> {
        let is_float = matches!(source.data_type.kind, Kind::Float32 | Kind::Float64) && !source.data_type.array;
        let may_be_nan = is_float && !source.loose && source.mysql_type.is_empty();
        (may_be_nan && ddl::affinity(slot) != Kind::Text).then(|| "NaN".into())
    }

    fn creation(&mut self, table: &Table, target: &Name) -> Result<Vec<String>> {
        Ok(vec![ddl::creation(table, target)])
    }

    fn alteration(&self, target: &Name, alteration: &Alteration) -> Vec<String> {
        ddl::alteration(target, alteration)
    }

    fn grants(&mut self, _own: &[Name], _targets: &[Name]) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn create_staging(&mut self, route: &Route) -> Result<()> {
        self.run(&ddl::staging(route), &format!("create a staging table for {}", route.target))
    }

    fn append(&mut self, route: &Route, parcel: &Parcel<'_>) -> Result<Verdict<()>> {
        let placeholders = vec!["?"; route.fields.len()].join(", ");
        let columns = comma_separated(route.fields.iter().map(|field| quote(&field.slot.name)));
        let sql = format!("INSERT OR ABORT INTO {} ({columns}) VALUES ({placeholders})", route.staging.quoted());
        let mut insert = self.connection.prepare(&sql).explain(|| format!("load table {}", route.target))?;
        let mut values = Vec::new();
        for row in parcel.rows.clone() {
            let put = parcel.put_row(route, row, |value, source, slot| {
                fit(value, source, ddl::affinity(slot)).map(|value| values.push(value))
            });
            if put.is_err() {
                return Ok(put);
            }
            match insert.execute(params_from_iter(values.drain(..))) {
                Ok(1) => {}
                Ok(_) => return Ok(Err(Refusal::not_taken())),
                // A trigger has rolled back the whole transaction.
                Err(error) if self.connection.is_autocommit() => {
                    return Err(error).explain(|| format!("load table {}", route.target));
                }
                Err(error) => return judge(error, &route.target).map(Err),
            }
        }
        Ok(Ok(()))
    }

    /// `quote` cuts text short at a NUL.
    fn likeness(&self, slots: &[Slot], alias: &str) -> String {
        let columns = slots.iter().map(|slot| format!("{alias}{}", quote(&slot.name)));
        let parts =
            columns.map(|column| format!("iif(typeof({column}) = 'text', 't' || hex({column}), quote({column}))"));
        // A function takes only so many arguments.
        let parts: Vec<_> = parts.collect();
        parts
            .chunks(100)
            .map(|parts| format!("concat_ws(',', {}, '')", parts.join(", ")))
            .collect::<Vec<_>>()
            .join(" || ")
    }

    fn row_identity(&self, target: &Name) -> Vec<String> {
        self.identity(&target.quoted())
    }

    fn update_joined(&self, target: &str, staging: &str, columns: &[String], condition: &str) -> String {
        let assignments = comma_separated(columns.iter().map(|column| format!("{column} = s.{column}")));
        format!("UPDATE OR ABORT {target} AS t SET {assignments} FROM {staging} AS s WHERE {condition}")
    }

    /// SQLite's `DELETE` has no joins, and with `EXISTS` it would read the whole target.
    fn delete_joined(&self, target: &str, other: &str, condition: &str) -> String {
        let identity = self.identity(target);
        let found = comma_separated(identity.iter().map(|column| format!("t.{column}")));
        let rows = format!("SELECT {found} FROM {other} AS s, {target} AS t WHERE {condition}");
        format!("DELETE FROM {target} WHERE ({}) IN ({rows})", identity.join(", "))
    }
}
