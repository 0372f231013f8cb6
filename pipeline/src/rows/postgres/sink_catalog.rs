//! What a sink needs from PostgreSQL's catalogue: foreign keys, staging tables and grants.

use std::collections::BTreeSet;

use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::catalog::{link, names};
use super::client::Client;
use super::error::Explain;
use crate::Result;
use crate::rows::schema::{Name, quote};
use crate::rows::store::{Index, Link};

/// Where an account that may create nothing else stages its rows.
pub(super) const STAGING_SCHEMA: &str = "_ferry";

/// A key to a table's partition or to its parent counts as one to the table. Constraints with a parent are the copies
/// that partitions hold.
const LINKS: &str = "
    WITH targets (id) AS (SELECT unnest($1::text[])::regclass::oid),
    families (id, member) AS (
        SELECT id, id FROM targets
        UNION SELECT id, relid FROM targets, pg_partition_tree(id)
        UNION SELECT id, relid FROM targets, pg_partition_ancestors(id))
    SELECT cn.nspname::text, c.relname::text, pn.nspname::text, p.relname::text,
           ARRAY(SELECT attname::text FROM unnest(f.conkey) WITH ORDINALITY k (number, place)
                 JOIN pg_attribute ON attrelid = f.conrelid AND attnum = number ORDER BY place),
           ARRAY(SELECT attname::text FROM unnest(f.confkey) WITH ORDINALITY k (number, place)
                 JOIN pg_attribute ON attrelid = f.confrelid AND attnum = number ORDER BY place)
    FROM pg_constraint f LEFT JOIN families ON member = f.confrelid
    JOIN pg_class c ON c.oid = f.conrelid JOIN pg_namespace cn ON cn.oid = c.relnamespace
    JOIN pg_class p ON p.oid = coalesce(families.id, f.confrelid) JOIN pg_namespace pn ON pn.oid = p.relnamespace
    WHERE f.contype = 'f' AND f.conparentid = 0 AND (member IS NOT NULL OR f.conrelid IN (SELECT id FROM targets))";

const NAMED: &str = "
    SELECT n.nspname::text, c.relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relname >= $1::name AND c.relname < ($1 || '~')::name AND c.relkind = 'r'
      AND has_schema_privilege(n.oid, 'USAGE')";

const INDEXES: &str = "
    SELECT i.indexrelid::text, i.indisunique, a.attname::text
    FROM pg_index i CROSS JOIN unnest(i.indkey::int2[]) WITH ORDINALITY k (number, place)
    LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = number
    WHERE i.indrelid = $1::regclass AND i.indisvalid AND i.indpred IS NULL AND place <= i.indnkeyatts ORDER BY 1, place";

pub(super) fn indexes(client: &mut Client, table: &Name) -> Result<Vec<Index>> {
    let part = |row: &Row| Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?));
    let rows = client.query_typed(INDEXES, &[(&table.quoted(), Type::TEXT)]);
    let parts: Vec<_> =
        rows.and_then(|rows| rows.iter().map(part).collect()).explain(|| format!("look up table {table}"))?;
    Ok(Index::all(&parts))
}

/// `COPY` passes over rules, and is refused under row security.
pub(super) fn takes_copy(client: &mut Client, table: &Name) -> Result<bool> {
    let sql = "SELECT FROM pg_class WHERE oid = $1::regclass AND NOT relhasrules AND NOT relrowsecurity";
    let rows = client.query_typed(sql, &[(&table.quoted(), Type::TEXT)]);
    Ok(!rows.explain(|| format!("look up table {table}"))?.is_empty())
}

pub(super) fn links(client: &mut Client, tables: &[&Name]) -> Result<Vec<Link>> {
    let tables: Vec<_> = tables.iter().map(|table| table.quoted()).collect();
    let rows = client.query_typed(LINKS, &[(&tables, Type::TEXT_ARRAY)]);
    rows.and_then(|rows| rows.iter().map(link).collect()).explain(|| "list the foreign keys".into())
}

pub(super) fn tables_named(client: &mut Client, prefix: &str) -> Result<Vec<Name>> {
    let rows = client.query_typed(NAMED, &[(&prefix, Type::TEXT)]);
    rows.and_then(names).explain(|| "list Ferry's own tables".into())
}

/// Not `IF NOT EXISTS`, which needs the right to create schemas even when it does nothing.
pub(super) fn schema_creation(client: &mut Client, table: &Name) -> Result<Option<String>> {
    let Some(schema) = &table.schema else { return Ok(None) };
    let exists = has_schema(client, schema, "true")?;
    Ok((!exists).then(|| format!("CREATE SCHEMA {}", quote(schema))))
}

pub(super) fn has_staging_schema(client: &mut Client) -> Result<bool> {
    has_schema(client, STAGING_SCHEMA, "has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE')")
}

pub(super) fn grants(client: &mut Client, own: &[Name], targets: &[Name]) -> Result<Vec<String>> {
    let row = client.query_one("SELECT current_user::text", &[]);
    let user = quote(&row.and_then(|row| row.try_get::<_, String>(0)).explain(|| "look up the user".into())?);
    let mut grants = Vec::new();
    if !has_staging_schema(client)? {
        grants.push(format!("CREATE SCHEMA IF NOT EXISTS {STAGING_SCHEMA}"));
        grants.push(format!("GRANT USAGE, CREATE ON SCHEMA {STAGING_SCHEMA} TO {user}"));
    }
    let tables = || own.iter().chain(targets);
    let schemas: BTreeSet<_> = tables().filter_map(|table| table.schema.as_deref()).collect();
    grants.extend(schemas.into_iter().map(|schema| format!("GRANT USAGE ON SCHEMA {} TO {user}", quote(schema))));
    grants
        .extend(tables().map(|table| format!("GRANT SELECT, INSERT, UPDATE, DELETE ON {} TO {user}", table.quoted())));
    Ok(grants)
}

fn has_schema(client: &mut Client, schema: &str, condition: &str) -> Result<bool> {
    let sql = format!("SELECT FROM pg_namespace WHERE nspname = $1 AND {condition}");
    let rows = client.query_typed(&sql, &[(&schema, Type::TEXT)]);
    Ok(!rows.explain(|| format!("look up schema {schema}"))?.is_empty())
}
