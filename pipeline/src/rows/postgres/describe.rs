//! What a reader needs to know of PostgreSQL's tables and queries. None of it locks a table.

use tokio_postgres::Row;
use tokio_postgres::types::Type as PgType;

use super::catalog::{self, Relation};
use super::client::Client;
use super::dialect::Postgres;
use super::error::Explain;
use super::types;
use crate::rows::reader::{Description, Dialect, Reference, Sort, changed};
use crate::rows::schema::{Column, Kind, Name, Table, Type, quote};
use crate::{Error, ErrorKind, Result};

const EXTRAS: &str = "
    SELECT has_any_column_privilege(t, 'SELECT'), coalesce(obj_description(t, 'pg_class'), ''),
           ARRAY(SELECT coalesce(col_description(t, attnum), '') FROM pg_attribute
                 WHERE attrelid = t AND attnum > 0 AND NOT attisdropped ORDER BY attnum)
    FROM CAST($1 AS regclass) t";

/// A key of or to a partition counts as its root's.
const REFERENCES: &str = "
    SELECT f.conname::text, cn.nspname::text, c.relname::text, pn.nspname::text, p.relname::text FROM pg_constraint f
    JOIN pg_class c ON c.oid = coalesce(pg_partition_root(f.conrelid), f.conrelid)
    JOIN pg_class p ON p.oid = coalesce(pg_partition_root(f.confrelid), f.confrelid)
    JOIN pg_namespace cn ON cn.oid = c.relnamespace JOIN pg_namespace pn ON pn.oid = p.relnamespace
    WHERE f.contype = 'f' AND f.conparentid = 0";

pub(super) fn table(client: &mut Client, name: &Name) -> Result<Description> {
    let relation = Relation::find(client, name)?.ok_or_else(|| changed(name))?;
    let (slots, key) = relation.columns(client, name)?;
    let extras = client.query_typed_one(EXTRAS, &[(&name.quoted(), PgType::TEXT)]);
    let extras = extras.and_then(|row| Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?)));
    let (may_read, comment, comments): (bool, _, Vec<String>) = extras.explain(|| format!("read table {name}"))?;
    if !may_read {
        let cause = format!("cannot read table {name}: permission denied");
        return Err(Error::new(ErrorKind::NotAllowed, cause, "grant SELECT on it to the URL's user"));
    }

    let mut description = empty(name, relation.own_rows);
    for (slot, comment) in slots.into_iter().zip(comments.into_iter().chain(std::iter::repeat(String::new()))) {
        let column = add_column(&mut description, &slot.name, slot.data_type, &slot.declared);
        (column.nullable, column.comment) = (!slot.required, comment);
    }
    (description.table.key, description.table.comment) = (key, comment);
    let sort = |column: &Column| Sort { column: Postgres.column(name, &column.name), collate: String::new() };
    let order: Vec<_> = description.table.key_columns().map(sort).collect();
    Ok(Description { resumable: !order.is_empty(), order, estimated_rows: relation.estimated_rows, ..description })
}

pub(super) fn query(client: &mut Client, name: &Name, sql: &str) -> Result<Description> {
    let mut description = empty(name, format!("({sql}) {}", quote(&name.table)));
    let statement = client.prepare(&format!("SELECT * FROM {}", description.from));
    for column in explain_sql(statement, || "run the job's query".into())?.columns() {
        let of = column.type_();
        let known = types::from_catalog(of.name(), column.type_modifier()).filter(|_| of.schema() == "pg_catalog");
        add_column(&mut description, column.name(), known, of.name());
    }
    Ok(description)
}

fn empty(name: &Name, from: String) -> Description {
    Description::new(Table::new(name.clone(), Vec::new(), Vec::new()), from)
}

fn add_column<'a>(to: &'a mut Description, column: &str, known: Option<Type>, declared: &str) -> &'a mut Column {
    let name = &to.table.name;
    let (data_type, cast) = match known {
        Some(data_type) => (data_type, ""),
        // Its own text depends on the server's locale.
        None if declared == "money" => (Type::of(Kind::Decimal), "::numeric"),
        None => {
            to.warnings.push(format!("column {column} of table {name} is of type {declared}, and travels as text"));
            (Type::of(Kind::Text), "")
        }
    };
    to.outputs.push(Postgres.column(name, column) + cast);
    to.table.columns.push_mut(Column::new(column, data_type))
}

/// The types of the key's columns, as SQL.
pub(super) fn declared_key(client: &mut Client, table: &Table) -> Result<Vec<String>> {
    let name = &table.name;
    let (slots, _) = Relation::find(client, name)?.ok_or_else(|| changed(name))?.columns(client, name)?;
    let declared = |column: &Column| slots.iter().find(|slot| slot.name == column.name).map(|it| it.declared.clone());
    table.key_columns().map(declared).collect::<Option<_>>().ok_or_else(|| changed(name))
}

pub(super) fn is_partitioned(client: &mut Client, name: &Name) -> Result<bool> {
    let sql = "SELECT relkind = 'p' FROM pg_class WHERE oid = $1::regclass";
    let row = client.query_typed_one(sql, &[(&name.quoted(), PgType::TEXT)]);
    row.and_then(|row| row.try_get(0)).explain(|| format!("look up table {name}"))
}

pub(super) fn references(client: &mut Client) -> Result<Vec<Reference>> {
    let parse = |row: &Row| {
        let (child, parent) = (catalog::name(row, 1)?, catalog::name(row, 3)?);
        Ok(Reference { constraint: row.try_get(0)?, child, parent, evades_triggers: false })
    };
    let rows = client.query(REFERENCES, &[]);
    rows.and_then(|rows| rows.iter().map(parse).collect()).explain(|| "list the foreign keys".into())
}

/// For SQL that holds a job's own. Errors of class 42 are about its text, never about a row.
pub(super) fn explain_sql<T>(
    outcome: std::result::Result<T, tokio_postgres::Error>,
    doing: impl FnOnce() -> String,
) -> Result<T> {
    let report = outcome.as_ref().err().and_then(tokio_postgres::Error::as_db_error);
    let problem = match report.map(|report| (report.code().code(), report)) {
        Some(("42501", _)) => None,
        Some((_, report)) if report.routine() == Some("exec_stmt_raise") => None,
        Some((code, report)) if code.starts_with("42") || matches!(code, "25006" | "0A000") => Some(report.message()),
        Some((code, _)) if code.starts_with("22") => Some("a value or parameter does not suit its type or operation"),
        _ => None,
    };
    match problem {
        Some(problem) => {
            let remedy = "correct the job's `where`, `query` or parameters; its SQL may only read";
            Err(Error::new(ErrorKind::Config, format!("cannot {}: {problem}", doing()), remedy))
        }
        None => outcome.explain(doing),
    }
}

/// For SQL that has been prepared. What the server then fails to look up is a value, as in `note::regclass`.
pub(super) fn explain_execution<T>(
    outcome: std::result::Result<T, tokio_postgres::Error>,
    doing: impl FnOnce() -> String,
) -> Result<T> {
    let code = outcome.as_ref().err().and_then(tokio_postgres::Error::code).map(|code| code.code());
    match code.filter(|&code| code != "42501" && matches!(code.get(..2), Some("42" | "0A" | "3D" | "3F"))) {
        Some(code) => {
            let cause = format!("cannot {}: the job's SQL fails on a value (SQLSTATE {code})", doing());
            Err(Error::new(ErrorKind::Config, cause, "correct the job's `where`, `query` or parameters"))
        }
        None => explain_sql(outcome, doing),
    }
}
