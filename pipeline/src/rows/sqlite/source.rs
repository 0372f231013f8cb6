//! Reads SQLite tables.
//!
//! In WAL mode all queries share a snapshot. In any other, a reader blocks every writer, and a run can wait days on a
//! full spool. So there the file is never locked while a batch waits, and a copy says if it changed in between.

use std::sync::Arc;

use rusqlite::{Connection, ErrorCode, params_from_iter};

use super::catalog::{self, TableInfo};
use super::dialect::Sqlite;
use super::error::Explain;
use super::{NAMESPACE, types};
use crate::rows::arrays::Layout;
use crate::rows::connector::EachRow;
use crate::rows::pattern::Namespace;
use crate::rows::reader::{Canceller, Description, Dialect, Reader, Reference, Scan, Sort, changed};
use crate::rows::schema::{Column, Kind, Name, Table, comma_separated, quote};
use crate::rows::source::Collector;
use crate::rows::value::Value;
use crate::{Error, ErrorKind, Result};

/// Counting is a scan, and the count only feeds a progress bar.
const MAX_COUNTED_ROWS: u32 = 10_000_000;

/// Foreign keys may spell their parent in any case.
const REFERENCES: &str = r#"
    SELECT DISTINCT t.name, p.name FROM sqlite_schema t, pragma_foreign_key_list(t.name) f
    JOIN sqlite_schema p ON p.name = f."table" COLLATE NOCASE AND p.type = 'table' WHERE t.type = 'table'"#;

pub(super) struct SqliteReader {
    pub connection: Connection,
    /// The file's version when reading began, until a change has been reported.
    version: Option<i64>,
}

impl SqliteReader {
    pub(super) fn new(connection: Connection) -> Self {
        Self { connection, version: None }
    }

    /// Passes rows to `each` until it returns false.
    fn select(
        &self,
        table: &Name,
        (sql, parameters): (&str, &[Value<'_>]),
        mut each: impl FnMut(&[Value<'_>]) -> Result<bool>,
    ) -> Result<()> {
        let doing = || format!("read table {table}");
        let mut statement = explain_sql(self.connection.prepare_cached(sql), doing)?;
        let mut rows = statement.query(params_from_iter(parameters)).explain(doing)?;
        while let Some(row) = explain_execution(rows.next(), doing)?
            && each(&types::values(row).explain(doing)?)?
        {}
        Ok(())
    }

    fn stream(&self, table: &Name, sql: &str, out: &mut Collector<'_>) -> Result<()> {
        self.select(table, (sql, &[]), |row| {
            out.push(row)?;
            if out.is_full() { out.flush().map(|()| true) } else { Ok(true) }
        })
    }

    /// One query for each batch.
    fn page(&self, scan: &Scan<'_>, out: &mut Collector<'_>) -> Result<()> {
        let outputs: Vec<_> = scan.order.iter().map(|sort| &sort.column).chain(scan.outputs).cloned().collect();
        let mut last: Vec<Vec<u8>> = Vec::new();
        loop {
            let place = std::mem::take(&mut last);
            let after: Vec<_> = place.iter().filter_map(|tagged| Value::from_tagged(tagged)).collect();
            // Of two lower bounds SQLite seeks to the first, and the scan may have one of its own.
            let condition = format!("{} AND {}", following(scan.order, &after), scan.condition);
            let sql = Scan { outputs: &outputs, condition: &condition, ..*scan }.sql();
            self.select(scan.table, (&sql, &after), |row| {
                let (place, values) = row.split_at(scan.order.len());
                out.push(values)?;
                if out.is_full() {
                    last = place.iter().map(|value| value.to_tagged()).collect();
                }
                Ok(last.is_empty())
            })?;
            if last.is_empty() {
                return Ok(());
            }
            out.flush()?;
        }
    }

    /// Rows in no order cannot be paged, so they go through a temporary table. Its columns have no type to convert to.
    fn spool(&self, scan: &Scan<'_>, out: &mut Collector<'_>) -> Result<()> {
        let columns = comma_separated((0..scan.outputs.len()).map(|at| format!("c{at}")));
        let fill = format!(
            "DROP TABLE IF EXISTS temp._ferry_rows; CREATE TEMP TABLE _ferry_rows ({columns});
             INSERT INTO temp._ferry_rows {}",
            scan.sql()
        );
        let doing = || format!("read table {}", scan.table);
        explain_sql(self.connection.prepare(&scan.sql()), doing)?;
        explain_execution(self.connection.execute_batch(&fill), doing)?;
        self.stream(scan.table, "SELECT * FROM temp._ferry_rows", out)
    }

    fn data_version(&self) -> Result<i64> {
        self.connection.query_row("PRAGMA data_version", [], |row| row.get(0)).explain(|| "read the database".into())
    }

    fn report_changes(&mut self, name: &Name, out: &mut Collector<'_>) -> Result<()> {
        let now = self.data_version()?;
        match self.version.take_if(|version| *version != now) {
            Some(_) => out.note(format!(
                "the database was written to before table {name} was read to its end, so the copy is not of one \
                 moment; for a snapshot, switch the file to WAL with PRAGMA journal_mode = WAL"
            )),
            None => Ok(()),
        }
    }
}

impl Reader for SqliteReader {
    fn canceller(&self) -> Canceller {
        let handle = self.connection.get_interrupt_handle();
        Arc::new(move || handle.interrupt())
    }

    fn namespace(&self) -> Namespace {
        NAMESPACE
    }

    fn dialect(&self) -> &'static dyn Dialect {
        &Sqlite
    }

    fn begin(&mut self) -> Result<()> {
        // Only a read notices that the file has been switched to WAL.
        self.data_version()?;
        let mode = self.connection.query_row("PRAGMA journal_mode", [], |row| row.get::<_, String>(0));
        let begun = mode.and_then(|mode| if mode == "wal" { self.connection.execute_batch("BEGIN") } else { Ok(()) });
        begun.explain(|| "take a snapshot".into())?;
        self.version = Some(self.data_version()?);
        Ok(())
    }

    fn end(&mut self) -> Result<()> {
        let sql = if self.connection.is_autocommit() { "DROP TABLE IF EXISTS temp._ferry_rows" } else { "ROLLBACK" };
        self.connection.execute_batch(sql).explain(|| "end the snapshot".into())
    }

    fn list(&mut self) -> Result<Vec<Name>> {
        let tables = catalog::tables(&self.connection).explain(|| "list the tables".into())?;
        Ok(tables.into_iter().map(|table| Name { schema: None, table }).collect())
    }

    fn references(&mut self) -> Result<Vec<Reference>> {
        let parse = |row: &rusqlite::Row<'_>| {
            let (child, parent) =
                (Name { schema: None, table: row.get(0)? }, Name { schema: None, table: row.get(1)? });
            Ok(Reference { constraint: String::new(), child, parent, evades_triggers: false })
        };
        catalog::select(&self.connection, REFERENCES, [], parse).explain(|| "list the foreign keys".into())
    }

    fn describe(&mut self, name: &Name) -> Result<Description> {
        let info = TableInfo::find(&self.connection, &name.table).explain(|| format!("read table {name}"))?;
        let info = info.ok_or_else(|| changed(name))?;
        let columns = info.columns.iter().enumerate().map(|(index, column)| {
            let (name, data_type) = (column.name.clone(), types::from_declared(&column.declared));
            let loose = info.rowid_alias != Some(index);
            Column { nullable: loose && !column.not_null, loose, ..Column::new(name, data_type) }
        });
        let table = Table::new(name.clone(), columns.collect(), info.key.iter().map(|(index, _)| *index).collect());

        let sort = |column: &str, collation: &str| Sort {
            column: Sqlite.column(name, column),
            collate: format!(" COLLATE {}", quote(collation)),
        };
        let mut order: Vec<_> =
            info.key.iter().map(|(at, collation)| sort(&table.columns[*at].name, collation)).collect();
        // Several rows may share a primary key that holds NULL.
        if order.is_empty() || table.key_columns().any(|column| column.nullable) {
            order.push(sort(rowid(&table)?, "BINARY"));
        }
        Ok(Description { order, resumable: !table.key.is_empty(), ..description(table, name.quoted()) })
    }

    /// A view tells its columns' declared types.
    fn describe_query(&mut self, name: &Name, sql: &str) -> Result<Description> {
        let from = format!("({sql}) {}", name.quoted());
        let columns = || {
            let view =
                format!("DROP VIEW IF EXISTS temp._ferry_query; CREATE TEMP VIEW _ferry_query AS SELECT * FROM {from}");
            self.connection.execute_batch(&view)?;
            let mut columns =
                self.connection.prepare("SELECT name, type FROM pragma_table_info('_ferry_query', 'temp')")?;
            let columns = columns.query_map([], |row| {
                let (name, declared): (String, String) = row.try_into()?;
                Ok(Column { loose: true, ..Column::new(name, types::from_declared(&declared)) })
            });
            columns?.collect()
        };
        let columns = explain_sql(columns(), || "run the job's query".into())?;
        Ok(description(Table::new(name.clone(), columns, Vec::new()), from))
    }

    fn estimate(&mut self, table: &Description) -> Result<u64> {
        let sql = format!("SELECT count(*) FROM (SELECT 1 FROM {} LIMIT {MAX_COUNTED_ROWS})", table.from);
        let rows = self.connection.query_row(&sql, [], |row| row.get::<_, u32>(0));
        rows.map(u64::from).explain(|| format!("read table {}", table.table.name))
    }

    fn scan(&mut self, scan: &Scan<'_>, out: &mut Collector<'_>) -> Result<()> {
        match scan.order {
            _ if !self.connection.is_autocommit() => self.stream(scan.table, &scan.sql(), out),
            [] => self.spool(scan, out),
            _ => self.page(scan, out).and_then(|()| self.report_changes(scan.table, out)),
        }
    }

    fn query(&mut self, table: &Name, sql: &str, _layouts: &[Layout], each: &mut EachRow<'_>) -> Result<()> {
        self.select(table, (sql, &[]), |row| each(row).map(|()| true))
    }

    fn logged_keys(&mut self, log: &str, table: &Table, condition: &str) -> Result<String> {
        let keys = table.key_columns().enumerate().map(|(at, column)| format!("k{at} AS {}", quote(&column.name)));
        Ok(format!("SELECT DISTINCT {} FROM {log} WHERE {condition}", comma_separated(keys)))
    }

    fn blind_spots(&mut self, name: &Name) -> Result<Vec<String>> {
        let sql = r#"SELECT name FROM pragma_index_list(?) WHERE "unique" AND origin <> 'pk'"#;
        let mut spots = Vec::new();
        self.select(name, (sql, &[Value::Text(&name.table)]), |row| {
            if let [Value::Text(index)] = row {
                spots.push(format!(
                    "if a REPLACE deletes a row of table {name} because of unique index {index}, no trigger fires \
                     unless the application sets PRAGMA recursive_triggers = ON"
                ));
            }
            Ok(true)
        })?;
        Ok(spots)
    }
}

/// For SQL that has been prepared. A function that then fails may quote its argument, as those of JSON do.
fn explain_execution<T>(outcome: rusqlite::Result<T>, doing: impl FnOnce() -> String) -> Result<T> {
    match outcome {
        Err(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::Unknown) => {
            let cause = format!("cannot {}: the job's SQL fails on a value", doing());
            Err(Error::new(ErrorKind::Config, cause, "correct the job's `where`, `query` or parameters"))
        }
        outcome => outcome.explain(doing),
    }
}

/// Columns are qualified because SQLite reads an unknown name in double quotes as a string.
fn description(table: Table, from: String) -> Description {
    let name = &table.name;
    let outputs = table.columns.iter().map(|column| Sqlite.column(name, &column.name)).collect();
    let untyped = table.columns.iter().filter(|column| column.data_type.kind == Kind::Any);
    let warnings = untyped.map(|Column { name: column, .. }| {
        format!("column {column} of table {name} has no type that Ferry knows, and is text outside SQLite")
    });
    Description { warnings: warnings.collect(), outputs, ..Description::new(table, from) }
}

/// The rows that follow the numbered parameters in `order`, where NULL comes first.
fn following(order: &[Sort], after: &[Value<'_>]) -> String {
    let parameters: Vec<_> = (1..=after.len()).map(|number| format!("?{number}")).collect();
    if after.is_empty() {
        return "1".into();
    }
    if !after.contains(&Value::Null) {
        return Sqlite.is_after(order, &parameters, true);
    }
    order.iter().zip(&parameters).rfold("0".into(), |rest, (Sort { column, collate }, value)| {
        format!(
            "(coalesce({column} > {value}{collate}, {column} IS NOT NULL) OR ({column} IS {value}{collate} AND {rest}))"
        )
    })
}

/// One of the rowid's names that no column has taken.
fn rowid(table: &Table) -> Result<&'static str> {
    let is_free = |alias: &&str| table.columns.iter().all(|column| !column.name.eq_ignore_ascii_case(alias));
    ["rowid", "_rowid_", "oid"].into_iter().find(is_free).ok_or_else(|| {
        let cause = format!("table {} has no key, and its columns hide its rowid", table.name);
        Error::new(ErrorKind::Config, cause, "give it a primary key, or add it to the job's `exclude`")
    })
}

/// For SQL that holds a job's own. SQLite's plain error code means a mistake in the statement.
fn explain_sql<T>(outcome: rusqlite::Result<T>, doing: impl FnOnce() -> String) -> Result<T> {
    let is_mistake =
        outcome.as_ref().is_err_and(|it| it.sqlite_error_code().is_none_or(|code| code == ErrorCode::Unknown));
    outcome.explain(doing).map_err(|error| match is_mistake {
        true => {
            Error::new(ErrorKind::Config, error.cause, "correct the job's `where` or `query`; its SQL may only read")
        }
        false => error,
    })
}
