//! What PostgreSQL's catalogue says about tables.

use tokio_postgres::Row;

use super::client::Client;
use super::error::Explain;
use super::types;
use crate::Result;
use crate::rows::connector::Slot;
use crate::rows::schema::Name;
use crate::rows::store::Link;

/// Partitions are reached through their parents.
const TABLES: &str = "
    SELECT n.nspname::text, c.relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND n.nspname !~ '^(pg_|information_schema$)'";

const RELATION: &str = "
    SELECT c.oid, c.relkind::text, greatest(c.reltuples, 0)::int8
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = $1 AND c.relname = $2";

/// A domain counts as the type beneath it. The offsets keep the planner from scanning every type for each table.
const COLUMNS: &str = "
    WITH RECURSIVE layers (number, type, modifier) AS (
        SELECT attnum, atttypid, atttypmod FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT number, typbasetype, typtypmod
        FROM layers, LATERAL (SELECT * FROM pg_type WHERE oid = type AND typtype = 'd' OFFSET 0) domain)
    SELECT a.attname::text, format_type(type, modifier),
           CASE WHEN t.typnamespace = 'pg_catalog'::regnamespace THEN t.typname::text ELSE '' END, modifier,
           a.attnotnull, a.attgenerated <> '',
           (SELECT array_position(conkey, number) FROM pg_constraint WHERE conrelid = $1 AND contype = 'p')
    FROM layers JOIN LATERAL (SELECT * FROM pg_type WHERE oid = type OFFSET 0) t ON t.typtype <> 'd'
    JOIN pg_attribute a ON a.attrelid = $1 AND a.attnum = number ORDER BY number";

/// The catalogue is read from the snapshot, while the functions see the present.
const REWRITTEN: &str = "
    SELECT $1::oid <> $2::text::regclass OR EXISTS (
        SELECT FROM pg_class WHERE oid = ANY (ARRAY(SELECT $1 UNION ALL SELECT relid FROM pg_partition_tree($1)))
                               AND relfilenode <> pg_relation_filenode(oid))";

pub(super) struct Relation {
    pub is_table: bool,
    /// How to name the table's own rows: its partitions' too, but not those of tables that inherit from it.
    pub own_rows: String,
    pub estimated_rows: u64,
    oid: u32,
}

impl Relation {
    pub(super) fn find(client: &mut Client, name: &Name) -> Result<Option<Self>> {
        let parse = |row: Row| {
            let kind: &str = row.try_get(1)?;
            Ok(Self {
                is_table: matches!(kind, "r" | "p"),
                own_rows: format!("{}{}", if kind == "p" { "" } else { "ONLY " }, name.quoted()),
                estimated_rows: row.try_get::<_, i64>(2)?.unsigned_abs(),
                oid: row.try_get(0)?,
            })
        };
        let row = client.query_opt(RELATION, &[&name.schema, &name.table]);
        row.and_then(|row| row.map(parse).transpose()).explain(|| format!("look up table {name}"))
    }

    /// Whether the table was truncated, rewritten or replaced since the snapshot, to which it may now look empty.
    pub(super) fn is_rewritten(&self, client: &mut Client, name: &Name) -> Result<bool> {
        let row = client.query_one(REWRITTEN, &[&self.oid, &name.quoted()]);
        row.and_then(|row| row.try_get(0)).explain(|| format!("look up table {name}"))
    }

    /// The columns, and the indexes of those in the primary key.
    pub(super) fn columns(&self, client: &mut Client, name: &Name) -> Result<(Vec<Slot>, Vec<usize>)> {
        let parse = |rows: Vec<Row>| {
            let (mut slots, mut key) = (Vec::new(), Vec::new());
            for row in rows {
                key.extend(row.try_get::<_, Option<i32>>(6)?.map(|place| (place, slots.len())));
                slots.push(Slot {
                    name: row.try_get(0)?,
                    declared: row.try_get(1)?,
                    data_type: types::from_catalog(row.try_get(2)?, row.try_get(3)?),
                    required: row.try_get(4)?,
                    generated: row.try_get(5)?,
                });
            }
            key.sort_unstable();
            Ok((slots, key.into_iter().map(|(_, index)| index).collect()))
        };
        client.query(COLUMNS, &[&self.oid]).and_then(parse).explain(|| format!("look up the columns of table {name}"))
    }
}

pub(super) fn tables(client: &mut Client) -> Result<Vec<Name>> {
    client.query(TABLES, &[]).and_then(names).explain(|| "list the tables".into())
}

pub(super) fn unwritable_tables(client: &mut Client) -> Result<Vec<Name>> {
    let granted = ["SELECT", "INSERT", "DELETE"].map(|right| format!("has_table_privilege(c.oid, '{right}')"));
    let sql = format!("{TABLES} AND NOT ({})", granted.join(" AND "));
    client.query(&sql, &[]).and_then(names).explain(|| "list the tables' grants".into())
}

pub(super) fn names(rows: Vec<Row>) -> std::result::Result<Vec<Name>, tokio_postgres::Error> {
    rows.iter().map(|row| name(row, 0)).collect()
}

/// From the column at `first` and the next.
pub(super) fn name(row: &Row, first: usize) -> std::result::Result<Name, tokio_postgres::Error> {
    Ok(Name { schema: row.try_get(first)?, table: row.try_get(first + 1)? })
}

/// From a row that starts with the child's name, the parent's, and an array of the columns of each.
pub(super) fn link(row: &Row) -> std::result::Result<Link, tokio_postgres::Error> {
    let (from, to): (Vec<String>, Vec<String>) = (row.try_get(4)?, row.try_get(5)?);
    Ok(Link { child: name(row, 0)?, parent: name(row, 2)?, columns: from.into_iter().zip(to).collect() })
}
