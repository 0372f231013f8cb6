//! Deletes from SQLite's tables, and tells what that would set off.

use std::time::Duration;

use rusqlite::Row;

use super::catalog::{TableInfo, select};
use super::error::{Explain, judge};
use super::source::SqliteReader;
use crate::Result;
use crate::rows::editor::{Editor, Fabric, ForeignKey, no_replica};
use crate::rows::reader::Description;
use crate::rows::schema::Name;
use crate::rows::store::{Index, Link, Verdict};

/// A key may spell its parent in any case, and leave out the columns of its primary key.
const FOREIGN_KEYS: &str = r#"
    SELECT t.name, p.name, f.seq = 0, f."from",
           coalesce(f."to", (SELECT name FROM pragma_table_info(p.name) WHERE pk = f.seq + 1), ''), f.on_delete
    FROM sqlite_schema t, pragma_foreign_key_list(t.name) f
    JOIN sqlite_schema p ON p.name = f."table" COLLATE NOCASE AND p.type = 'table'
    WHERE t.type = 'table' ORDER BY t.name, f.id, f.seq"#;

const INDEXES: &str = r#"
    SELECT i.name, i."unique" AND NOT i.partial, coalesce(x.name, '')
    FROM pragma_index_list(?) i, pragma_index_info(i.name) x ORDER BY i.name, x.seqno"#;

/// A column that a foreign key refers to has a unique index with its collation.
const LOOSE_COLLATIONS: &str = r#"
    SELECT x.name, '"' || replace(x.coll, '"', '""') || '"' FROM pragma_index_list(?) i, pragma_index_xinfo(i.name) x
    WHERE i."unique" AND x.key AND x.name IS NOT NULL AND upper(x.coll) <> 'BINARY'"#;

/// The catalogue has only a trigger's text, in which the event precedes the first `ON`.
const DELETE_TRIGGERS: &str = "
    SELECT name FROM (
        SELECT name, upper(replace(replace(replace(sql, char(9), ' '), char(10), ' '), char(13), ' ')) AS text
        FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE)
    WHERE instr(text, ' DELETE ') BETWEEN 1 AND instr(text, ' ON ')";

impl SqliteReader {
    fn delete_triggers(&self, table: &Name) -> rusqlite::Result<Vec<String>> {
        select(&self.connection, DELETE_TRIGGERS, [&table.table], |row| row.get(0))
    }
}

impl Editor for SqliteReader {
    fn foreign_keys(&mut self) -> Result<Vec<ForeignKey>> {
        let parts = select(&self.connection, FOREIGN_KEYS, [], |row: &Row<'_>| row.try_into());
        let parts: Vec<(String, String, bool, String, String, String)> =
            parts.explain(|| "list the foreign keys".into())?;
        let mut keys: Vec<ForeignKey> = Vec::new();
        for (child, parent, is_first, from, to, rule) in parts {
            if is_first {
                let [child, parent] = [child, parent].map(|table| Name { schema: None, table });
                keys.push(ForeignKey::new(Link { child, parent, columns: Vec::new() }, rule));
            }
            if let Some(key) = keys.last_mut() {
                key.link.columns.push((from, to));
            }
        }
        Ok(keys)
    }

    fn fabric(&mut self, name: &Name) -> Result<Fabric> {
        let look_up = || {
            let columns = TableInfo::find(&self.connection, &name.table)?.into_iter().flat_map(|info| info.columns);
            Ok(Fabric {
                indexes: Index::gather(&select(&self.connection, INDEXES, [&name.table], |row| row.try_into())?),
                generated: columns.filter(|column| column.generated).map(|column| column.name).collect(),
                loose_collations: select(&self.connection, LOOSE_COLLATIONS, [&name.table], |row| row.try_into())?,
                on_delete: self.delete_triggers(name)?,
                ..Fabric::default()
            })
        };
        look_up().explain(|| format!("look up table {name}"))
    }

    fn lag(&mut self) -> Result<Duration> {
        Err(no_replica())
    }

    fn begin_briefly(&mut self) -> Result<()> {
        self.connection.execute_batch("BEGIN").explain(|| "take a snapshot".into())
    }

    fn begin_edit(&mut self) -> Result<()> {
        let begin = || {
            self.connection.busy_timeout(Duration::from_secs(1))?;
            self.connection.execute_batch("PRAGMA foreign_keys = ON; BEGIN IMMEDIATE")
        };
        begin().explain(|| "begin a transaction".into())
    }

    /// The transaction has locked the whole file.
    fn locking(&self, _waits: bool) -> &'static str {
        ""
    }

    fn columns(&mut self, table: &Description) -> Result<Vec<String>> {
        let (name, sql) = (&table.table.name, "SELECT name FROM pragma_table_xinfo(?)");
        select(&self.connection, sql, [&name.table], |row| row.get(0)).explain(|| format!("read table {name}"))
    }

    /// A foreign key compares as its parent's column does, so it may cascade to rows that no query for them finds.
    /// Those count too, where they can be told from a trigger's work.
    fn change(&mut self, table: &Name, sql: &str) -> Result<Verdict<u64>> {
        let run = || {
            let before = self.connection.total_changes();
            let own = self.connection.execute(sql, [])? as u64;
            let all = self.connection.total_changes() - before;
            Ok(if all > own && self.delete_triggers(table)?.is_empty() { all } else { own })
        };
        run().map_or_else(|error| judge(error, table).map(Err), |rows| Ok(Ok(rows)))
    }
}
