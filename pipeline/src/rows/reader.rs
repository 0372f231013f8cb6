//! What an engine provides so that its tables can be read. `source/` writes the queries and holds all the logic.
//!
//! No query gives a table another name, since a job's `where` may use its own. A column is written
//! `"table"."column"`, by [`Dialect::column`].

use std::sync::Arc;
use std::time::Duration;

use super::arrays::Layout;
use super::connector::EachRow;
use super::pattern::Namespace;
use super::schema::{Column, Name, Table, comma_separated, quote};
use super::source::Collector;
use super::value::Value;
use crate::{Error, ErrorKind, Result};

/// Ends the query that one connection is running, if it can, from any thread.
pub(super) type Canceller = Arc<dyn Fn() + Send + Sync>;

/// A connection that cannot write, whatever SQL it is given. It may serve many passes.
pub(super) trait Reader: Send {
    fn namespace(&self) -> Namespace;

    fn dialect(&self) -> &'static dyn Dialect;

    fn canceller(&self) -> Canceller;

    /// Takes a snapshot now, if the engine can hold one without stopping its writers. Outside `begin` and `end`, each
    /// call sees the present.
    fn begin(&mut self) -> Result<()>;

    /// Lets go of the snapshot and its locks.
    fn end(&mut self) -> Result<()>;

    /// Up to `count` more connections that have begun on this one's snapshot. None if it cannot be shared.
    /// Called at most once for a snapshot, before `hold`. The new readers only `hold` and `scan`.
    fn fork(&mut self, _count: usize) -> Result<Vec<Box<dyn Reader>>> {
        Ok(Vec::new())
    }

    /// The name by which other connections can take up this one's snapshot while it lasts, if they can.
    fn export(&mut self) -> Result<Option<String>> {
        Ok(None)
    }

    /// As `begin`, under a snapshot that was exported. Returns false, and has not begun, if that is gone.
    fn begin_at(&mut self, _snapshot: &str) -> Result<bool> {
        Ok(false)
    }

    /// Keeps these tables as the snapshot has them, and lets go of those held before. A few hundred at most.
    fn hold(&mut self, _tables: &[&Description]) -> Result<()> {
        Ok(())
    }

    /// The base tables, without the engine's own.
    fn list(&mut self) -> Result<Vec<Name>>;

    /// Every foreign key, with its tables named as `list` names them.
    fn references(&mut self) -> Result<Vec<Reference>>;

    /// Fails if the table may not be read. Reads no rows, and keeps no lock if the engine has few to give.
    fn describe(&mut self, name: &Name) -> Result<Description>;

    /// The columns of one `SELECT`, as a keyless table called `name` whose `from` is `(sql) "name"`.
    fn describe_query(&mut self, name: &Name, sql: &str) -> Result<Description>;

    /// Streams the rows of [`Scan::sql`] into `out`. After an error the reader is dropped, which must not wait for the
    /// rest of the rows.
    fn scan(&mut self, scan: &Scan<'_>, out: &mut Collector<'_>) -> Result<()>;

    /// Runs a `SELECT` of few rows about `table`. Its values take the forms that `scan` would give these layouts.
    fn query(&mut self, table: &Name, sql: &str, layouts: &[Layout], each: &mut EachRow<'_>) -> Result<()>;

    /// Runs a scan for no rows, to find the mistakes in its SQL.
    fn rehearse(&mut self, scan: &Scan<'_>) -> Result<()> {
        self.query(scan.table, &format!("{} LIMIT 0", scan.sql()), scan.layouts, &mut |_| Ok(()))
    }

    /// A `SELECT` of the keys in those entries of `log` that meet `condition`, each under its column's name and fit to
    /// be compared with it, and to be read by its `outputs`. Keys that differ only in case are both in it.
    fn logged_keys(&mut self, log: &str, table: &Table, condition: &str) -> Result<String>;

    /// About how many rows a table has, for progress displays. Asked only before it is copied.
    fn estimate(&mut self, table: &Description) -> Result<u64> {
        Ok(table.estimated_rows)
    }

    /// Up to `count` conditions that share out the rows of a table with no key, by where they are stored.
    fn slices(&mut self, _table: &Description, _count: usize) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// How long the oldest transaction that this user can see has been open. Called before `begin`.
    fn oldest_transaction(&mut self) -> Result<Duration> {
        Ok(Duration::ZERO)
    }

    /// Changes to this table that triggers cannot see, a sentence each. Cascades are in `references`.
    fn blind_spots(&mut self, _name: &Name) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

#[derive(Clone)]
pub(super) struct Description {
    /// With all its columns, its primary key and its comments.
    pub table: Table,
    /// What follows `FROM`.
    pub from: String,
    /// For each column, the expression that reads it: [`Dialect::column`], with any cast that its type needs.
    pub outputs: Vec<String>,
    /// An order in which the whole table can be read without sorting. Empty if none is wanted.
    pub order: Vec<Sort>,
    /// `order` starts with the primary key, and comparing that with a row's key as literals finds the rows after it.
    pub resumable: bool,
    pub estimated_rows: u64,
    /// Columns whose type the closed set cannot express, a sentence each.
    pub warnings: Vec<String>,
}

impl Description {
    /// With no outputs yet, and no order.
    pub(super) fn new(table: Table, from: String) -> Self {
        let (outputs, order, warnings) = Default::default();
        Self { table, from, outputs, order, resumable: false, estimated_rows: 0, warnings }
    }
}

pub(super) fn changed(name: &Name) -> Error {
    Error::new(ErrorKind::Unavailable, format!("table {name} changed as it was being read"), "run the job again")
}

#[derive(Clone)]
pub(super) struct Sort {
    /// As [`Dialect::column`] writes it.
    pub column: String,
    /// ` COLLATE name`, or empty if the column's own collation is its index's.
    pub collate: String,
}

impl Sort {
    /// What follows `ORDER BY`.
    pub(super) fn list(order: &[Self]) -> String {
        comma_separated(order.iter().map(|sort| format!("{}{}", sort.column, sort.collate)))
    }
}

pub(super) struct Reference {
    pub constraint: String,
    pub child: Name,
    pub parent: Name,
    /// It changes or deletes the child's rows without firing the child's triggers.
    pub evades_triggers: bool,
}

pub(super) struct Scan<'a> {
    /// For messages.
    pub table: &'a Name,
    pub outputs: &'a [String],
    /// One for each output. An extra `Int` may follow the table's own columns.
    pub layouts: &'a [Layout],
    pub from: &'a str,
    /// Never empty.
    pub condition: &'a str,
    pub order: &'a [Sort],
    /// The job has a `where`, which may leave so few rows that sorting them is best.
    pub is_filtered: bool,
}

impl Scan<'_> {
    pub(super) fn sql(&self) -> String {
        let mut sql = format!("SELECT {} FROM {} WHERE {}", self.outputs.join(", "), self.from, self.condition);
        if !self.order.is_empty() {
            sql += " ORDER BY ";
            sql += &Sort::list(self.order);
        }
        sql
    }
}

/// How an engine's SQL is written, in the session that its reader sets up.
pub(super) trait Dialect: Sync {
    fn syntax(&self) -> Syntax;

    fn quote(&self, identifier: &str) -> String {
        quote(identifier)
    }

    fn column(&self, table: &Name, column: &str) -> String {
        format!("{}.{}", self.quote(&table.table), self.quote(column))
    }

    /// A constant that no value can break out of. Text must compare as the type and collation of whatever it meets.
    fn literal(&self, value: Value<'_>) -> String;

    /// As `literal`, for a value that was read from `column`, and is to be compared with it exactly.
    fn literal_for(&self, _column: &Column, value: Value<'_>) -> String {
        self.literal(value)
    }

    /// Whether a row comes after these literals in `order`, or else whether it does not, written to use the index.
    fn is_after(&self, order: &[Sort], literals: &[String], after: bool) -> String {
        let columns = comma_separated(order.iter().map(|sort| sort.column.clone()));
        let values =
            comma_separated(order.iter().zip(literals).map(|(sort, value)| format!("{value}{}", sort.collate)));
        format!("({columns}) {} ({values})", if after { ">" } else { "<=" })
    }

    /// Whether a key's column is `logged` to the letter, even if its collation ignores case. It must use the index.
    fn is_same(&self, column: &Column, stored: &str, logged: &str) -> String;

    /// Whether the `stored` columns are the `logged` ones of any row in `from`.
    fn is_among(&self, stored: &[String], logged: &[String], from: &str) -> String {
        format!("({}) IN (SELECT {} FROM {from})", stored.join(", "), logged.join(", "))
    }

    /// A number of up to 32 bits that depends on the value alone, but not on its letter case or trailing spaces.
    fn hash(&self, _column: &Column, _stored: &str) -> Option<String> {
        None
    }

    /// A cursor column of times, in a form that compares in the order of time with a `time_literal`.
    fn time(&self, column: &str) -> String {
        column.to_owned()
    }

    /// `text` is as `2025-02-03 09:00:00`.
    fn time_literal(&self, text: &str) -> String {
        self.literal(Value::Text(text))
    }

    /// What reads an expression that has the type of `column`. Of a time it gives ISO 8601, in UTC if it is an instant.
    fn output(&self, _column: &Column, expression: &str) -> String {
        expression.to_owned()
    }
}

/// What hides a `:name` or a `;`, besides `'text'`, `"names"`, `-- comments` and `/* comments */`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    /// `E'\''`, `$tag$text$tag$`, and comments that nest.
    Postgres,
    /// `'\''`, `` `names` `` and `# comments`; `--` needs a space after it.
    Mysql,
    /// `` `names` `` and `[names]`.
    Sqlite,
    /// `[names]`. It stands for several engines, so whatever they would read differently is refused.
    Standard,
}

/// A connection that keeps one job's log table and triggers. Each statement commits by itself, and none may wait for
/// the application's open transactions except those that install or remove triggers.
///
/// The log has these columns, and whatever else the engine needs for keys, all optional:
///
/// | Column | Holds |
/// |---|---|
/// | `id` | a 64-bit primary key that the engine makes up |
/// | `tag` | text of up to 64 ASCII characters: which table changed |
/// | `whole` | an integer, by default 0: 1 if any of the table's rows may have changed, as by `TRUNCATE` |
/// | `round` | an indexed 64-bit integer, NULL until Ferry claims the entry. Rows with 0 or less are Ferry's marks. |
///
/// A trigger logs the key of each row inserted or deleted, and the old key of one updated, and its new key if that
/// differs in any way. It must not fail for any user who may write to the table, nor after other columns are altered.
pub(super) trait Capture: Send {
    /// The log's name as SQL, for this connection and for a reader's. It comes from [`Connector::capture`]'s prefix.
    ///
    /// [`Connector::capture`]: super::connector::Connector::capture
    fn log(&self) -> String;

    fn has_log(&mut self) -> Result<bool>;

    fn create_log(&mut self) -> Result<()>;

    /// The triggers whose names start with the prefix, by tag.
    fn installed(&mut self) -> Result<Vec<Installed>>;

    /// Fails, naming the grant, if `create_log` or `install` would for lack of one. Changes nothing.
    fn check(&mut self, tables: &[&Table]) -> Result<()>;

    /// Creates triggers that log `table.key` under `tag`. The tag starts with the prefix, has at most 48 characters
    /// of `[a-z0-9_]`, and starts their names. Returns only when every write that they missed has committed.
    fn install(&mut self, table: &Table, tag: &str) -> Result<()>;

    /// Removes whatever is left of a tag's triggers.
    fn remove(&mut self, tag: &str) -> Result<()>;

    /// Runs a statement on the log.
    fn execute(&mut self, sql: &str) -> Result<()>;

    /// Gives `round` to every committed entry that meets `condition`.
    fn claim(&mut self, round: i64, condition: &str) -> Result<()> {
        self.execute(&format!("UPDATE {} SET round = {round} WHERE {condition}", self.log()))
    }

    /// Deletes the entries of rounds 1 to `round`.
    fn prune(&mut self, round: i64) -> Result<()> {
        self.execute(&format!("DELETE FROM {} WHERE round BETWEEN 1 AND {round}", self.log()))
    }

    /// Runs a `SELECT` of integers on the log.
    fn integers(&mut self, sql: &str) -> Result<Vec<Vec<i64>>>;
}

pub(super) struct Installed {
    pub tag: String,
    /// The table, named as [`Reader::list`] would. `None` unless all of the tag's triggers are there and enabled.
    pub table: Option<Name>,
}
