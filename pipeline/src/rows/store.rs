//! What an engine provides to be written to. `sink/` holds the logic, and writes most of the SQL.
//!
//! A load goes into a staging table, which has the target's types and no constraints. When its unit ends, the stream's
//! transaction moves the rows to the target with `INSERT … SELECT`, `UPDATE` and `DELETE`. To find the rows that a
//! server refuses, the sink sets savepoints and halves the range of rows, so a store never needs to know which it was.
//!
//! The sink's SQL is what all engines share: identifiers in double quotes (MySQL needs `ANSI_QUOTES`), no `AS` before
//! a table's alias, and `row_number()`. Where they differ, a method here writes it. The sink expects each statement to
//! see what others have committed, as in `READ COMMITTED`.
//!
//! DDL need not be transactional. All of it goes through `define` and `create_staging`, which may use a second
//! connection. It is planned from `inspect`, so a crash never repeats it; targets are created empty; and staging
//! tables are dropped only by a transaction that has not touched them.

use std::fmt;

pub(super) use super::connector::{EachRow, Slot};
use super::pattern::Namespace;
pub(super) use super::route::{Feed, Field, Parcel, Route};
use super::schema::{Column, Name, Table, comma_separated, quote};
use super::value::Value;
use crate::Result;

/// The staging table's first column: a 64-bit number that rises from row to row.
pub(super) const ROW: OwnName = OwnName("_ferry_row");

/// The name of a table or column of Ferry's. It displays in quotes, without which some engines take no leading `_`.
#[derive(Clone, Copy)]
pub(super) struct OwnName(pub &'static str);

impl fmt::Display for OwnName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.0)
    }
}

/// A connection that writes. Its changes to rows are undone unless `commit` follows.
pub(super) trait Store: Send {
    fn namespace(&self) -> Namespace;

    fn dialect(&self) -> Dialect;

    /// Begins a transaction, and takes `lock`.
    fn begin(&mut self, lock: &str) -> Result<()>;

    /// Waits until no other transaction holds this name, which is of any length, and holds it until this one ends.
    fn lock(&mut self, name: &str) -> Result<()>;

    /// Returns once the transaction is durable.
    fn commit(&mut self) -> Result<()>;

    fn rollback(&mut self) -> Result<()>;

    /// Sets the one savepoint. Until it is released, only `append` and `change` write.
    fn set_savepoint(&mut self) -> Result<()> {
        self.execute("SAVEPOINT ferry", &[]).map(drop)
    }

    fn release_savepoint(&mut self, undoes: bool) -> Result<()> {
        if undoes {
            self.execute("ROLLBACK TO SAVEPOINT ferry", &[])?;
        }
        self.execute("RELEASE SAVEPOINT ferry", &[]).map(drop)
    }

    /// Runs a statement, and returns how many rows it changed. Each `?` outside quotes is a parameter.
    fn execute(&mut self, sql: &str, parameters: &[Value<'_>]) -> Result<u64>;

    /// As `execute`, for a query. Integers must come as `Int`, text as `Text` and bytes as `Bytes`.
    fn query(&mut self, sql: &str, parameters: &[Value<'_>], each: &mut EachRow<'_>) -> Result<()>;

    /// The first rows of a query, which starts with `SELECT ` and no `DISTINCT`.
    fn first_rows(&self, query: &str, count: usize) -> String {
        format!("{query} LIMIT {count}")
    }

    /// Runs statements that change the rows of `target` and of tables linked to it. They have no parameters. Returns
    /// how many rows each changed. After a refusal the sink rolls back to a savepoint of its own.
    fn change(&mut self, statements: &[String], target: &Name) -> Result<Verdict<Vec<u64>>>;

    /// Runs DDL. It must neither commit the transaction nor wait for it without end. `doing` completes "cannot …".
    fn define(&mut self, statements: &[String], doing: &str) -> Result<()>;

    /// The DDL that drops one of Ferry's own tables for good.
    fn removal(&self, table: &Name) -> String {
        format!("DROP TABLE {}", table.quoted())
    }

    /// Drops what the store itself keeps in the database, once the sink's tables have gone. No transaction is open.
    fn uninstall(&mut self) -> Result<()> {
        Ok(())
    }

    /// The tables whose names start with `prefix`, in every schema that `staging_schema` may name and the default one.
    fn tables_named(&mut self, prefix: &str) -> Result<Vec<Name>>;

    /// The table's full name here. Refuses names that the engine reserves or would cut short.
    fn resolve(&self, table: &Table) -> Result<Name>;

    /// The columns of an existing table. Refuses one that cannot be a target, such as a view or a MyISAM table.
    fn inspect(&mut self, name: &Name) -> Result<Option<Vec<Slot>>>;

    /// The foreign keys from and to these existing tables.
    fn links(&mut self, tables: &[&Name]) -> Result<Vec<Link>>;

    /// The indexes of an existing table that cover all of its rows, and have nothing but columns.
    fn indexes(&mut self, table: &Name) -> Result<Vec<Index>>;

    /// The DDL of an index on `route.target`. It is not unique where the engine cannot make it so.
    fn indexing(&mut self, route: &Route, index: &Index) -> Result<String>;

    /// The columns that a new table gets, each with the `data_type` that `inspect` would then report.
    fn design(&self, table: &Table) -> Vec<Slot>;

    /// Whether `wide` is `narrow` with room for more in a way that their `data_type`s do not show, as an enum with
    /// another label is.
    fn extends(&self, _wide: &Slot, _narrow: &Slot) -> bool {
        false
    }

    /// Which values of `source` the slot would refuse, as in "NaN and infinities". The sink itself warns of narrower
    /// types, so this is for what is peculiar to the engine.
    fn shortfall(&self, _source: &Column, _slot: &Slot) -> Option<String> {
        None
    }

    /// The DDL for an empty `table` with its key and comments, under the name `target`, and for its schema if absent.
    fn creation(&mut self, table: &Table, target: &Name) -> Result<Vec<String>>;

    /// A table's name as the engine reads it in any session, not only in this one.
    fn for_dba(&self, name: &Name) -> String {
        name.quoted()
    }

    /// The DDL for one change of a column.
    fn alteration(&self, target: &Name, alteration: &Alteration) -> Vec<String>;

    /// What a DBA must run, once the tables exist, so that this account can stage rows and write Ferry's `own` tables
    /// and the `targets` with no right to create targets.
    fn grants(&mut self, own: &[Name], targets: &[Name]) -> Result<Vec<String>>;

    /// Where to stage rows for `target`.
    fn staging_schema(&mut self, target: &Name, _target_exists: bool) -> Result<Option<String>> {
        Ok(target.schema.clone())
    }

    /// Creates `route.staging`, and its schema if absent, in place of any table of that name that a crash has left.
    /// It has a nullable column for each field. [`ROW`] should be its primary key, unless `index_staging` adds that.
    fn create_staging(&mut self, route: &Route) -> Result<()>;

    /// Adds the rows to the staging table, each value unchanged, or else refuses them all. After a refusal the sink
    /// rolls back to a savepoint of its own.
    fn append(&mut self, route: &Route, parcel: &Parcel<'_>) -> Result<Verdict<()>>;

    /// Whether `append` may be given the existing target as its staging table, with only the fields that reach it.
    fn appends_to_target(&mut self, _route: &Route) -> Result<bool> {
        Ok(true)
    }

    /// Called before the staging table is joined to others.
    fn analyse_staging(&mut self, _route: &Route) -> Result<()> {
        Ok(())
    }

    /// Called before the staging table is read by ranges of [`ROW`], perhaps more than once.
    fn index_staging(&mut self, _route: &Route) -> Result<()> {
        Ok(())
    }

    /// Empties a staging table of so many rows, for another load. Returns false if it had better be dropped.
    fn empty_staging(&mut self, staging: &Name, rows: u64) -> Result<bool> {
        Ok(rows <= 10_000 && self.execute(&format!("DELETE FROM {}", staging.quoted()), &[]).map(|_| true)?)
    }

    /// How `FROM` names a staging table that has at most these few rows, and no statistics that say so.
    fn few_rows(&self, staging: &Name, _rows: u64) -> String {
        staging.quoted()
    }

    /// Turns the staging table into the absent target within the transaction, if the engine can and the rows allow it.
    /// The rows of `others`, which have its columns, are added first. Otherwise it changes nothing and returns false.
    fn adopt(&mut self, _route: &Route, _others: &[&Name]) -> Result<bool> {
        Ok(false)
    }

    /// Keeps other writers out of a table whose rows are all about to be replaced. Readers must not wait.
    fn exclude_writers(&mut self, _target: &Name) -> Result<()> {
        Ok(())
    }

    /// How `UPDATE`, `DELETE` and `FROM` name the rows that are the table's own. It has been inspected.
    fn own_rows(&self, target: &Name) -> String {
        target.quoted()
    }

    /// An expression for a staged column, whose value from `query` can be given to `append` again.
    fn read_back(&self, slot: &Slot) -> String {
        quote(&slot.name)
    }

    /// Reads these fields of staged rows, as values that can be given to `append` again. `from` follows `FROM`.
    fn read_staged(&mut self, fields: &[Field], from: &str, each: &mut EachRow<'_>) -> Result<()> {
        let columns = fields.iter().map(|field| match field.reaches_target() {
            true => self.read_back(&field.slot),
            false => quote(&field.slot.name),
        });
        self.query(&format!("SELECT {} FROM {from}", comma_separated(columns)), &[], each)
    }

    /// `column` in a form that tells any two values apart, if the slot's collation may not.
    fn to_the_letter(&self, _slot: &Slot, _column: &str) -> Option<String> {
        None
    }

    /// Text that two rows under `alias` share only if these columns are the same to the letter, NULLs included. A
    /// column may have a narrower type than its slot. Unless the engine `compares_rows`, no two rows are alike.
    fn likeness(&self, _slots: &[Slot], _alias: &str) -> String {
        "NULL".into()
    }

    /// The hidden columns that tell equal rows of a target apart. Empty if the engine shows none.
    fn row_identity(&self, _target: &Name) -> Vec<String> {
        Vec::new()
    }

    fn literal(&self, text: &str) -> String {
        format!("'{}'", text.replace('\'', "''"))
    }

    /// Copies `columns`, which are quoted, from the rows `s` of `staging` to the rows `t` of `target`.
    fn update_joined(&self, target: &str, staging: &str, columns: &[String], condition: &str) -> String {
        let assignments = comma_separated(columns.iter().map(|column| format!("{column} = s.{column}")));
        format!("UPDATE {target} AS t SET {assignments} FROM {staging} AS s WHERE {condition}")
    }

    /// Deletes each row `t` of `target` that meets `condition` with a row `s` of `other`, a table or a subquery.
    fn delete_joined(&self, target: &str, other: &str, condition: &str) -> String {
        format!("DELETE FROM {target} AS t USING {other} AS s WHERE {condition}")
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Dialect {
    /// The type of a 64-bit integer, in Ferry's own tables as the next four.
    pub integer: &'static str,
    /// The name of a type of text that can be a key. Its length follows.
    pub varchar: &'static str,
    /// The type and constraint of a column of text that can be compared and grouped. The text may be empty.
    pub text: &'static str,
    /// The type and constraint of a column of up to 64 MiB of bytes, or none.
    pub bytes: &'static str,
    /// The type and constraint of a 64-bit primary key that numbers itself.
    pub serial: &'static str,
    /// Follows the columns of Ferry's own tables. They must be transactional, and compare any Unicode text exactly.
    pub table_options: &'static str,
    /// `INSERT INTO`, in a form that never ignores or replaces a row.
    pub insert: &'static str,
    /// Goes between the columns of an `INSERT` and its `SELECT`.
    pub overriding: &'static str,
    /// The engine checks foreign keys, once all the statements of a `change` have run. If not, it must neither check
    /// nor cascade them (MySQL needs `foreign_key_checks = 0`), and the sink checks them itself.
    pub enforces_links: bool,
    /// A merge deletes and inserts, and never updates.
    pub merges_by_delete: bool,
    /// It has the standard's `MERGE`, which must be alone in its `change`.
    pub has_merge: bool,
    /// A transaction can alter a table that it has written.
    pub alters_in_transaction: bool,
    /// It has a [`Store::likeness`], `LIMIT` and `AS` before aliases, which archives and keyless merges need.
    pub compares_rows: bool,
}

/// The inner error is the rows' fault. Any other failure is an outer one.
pub(super) type Verdict<T> = std::result::Result<T, Refusal>;

/// Why a row was not taken. It never holds a value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Refusal {
    pub kind: RefusalKind,
    pub column: Option<String>,
    /// A clause, such as "a value is NULL" or "a row fails check positive_qty".
    pub cause: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum RefusalKind {
    /// It breaks a primary key or a unique index.
    Duplicate,
    /// It breaks a foreign key.
    Link,
    /// Anything else: a type, a range, a check, a trigger.
    Value,
}

impl Refusal {
    /// For a row that a trigger or the like has dropped without an error.
    pub(super) fn not_taken() -> Self {
        Self { kind: RefusalKind::Value, column: None, cause: "a row was not taken".into() }
    }

    /// `problem` completes "a value …".
    pub(super) fn of_value(slot: &Slot, problem: impl fmt::Display) -> Self {
        let cause = match slot.declared.as_str() {
            "" => format!("a value {problem}"),
            declared => format!("a value for type {declared} {problem}"),
        };
        Self { kind: RefusalKind::Value, column: Some(slot.name.clone()), cause }
    }
}

/// A foreign key. Its tables are named as `resolve` names them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Link {
    pub child: Name,
    pub parent: Name,
    /// Each column of the child, with the parent's that it refers to.
    pub columns: Vec<(String, String)>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Index {
    pub columns: Vec<String>,
    /// Among all of the table's rows.
    pub is_unique: bool,
}

impl Index {
    /// As [`all`](Self::all), but a part that is no column comes with an empty name, and stays.
    pub(super) fn gather(parts: &[(String, bool, String)]) -> Vec<Self> {
        Self::all(&Vec::from_iter(parts.iter().cloned().map(|(name, unique, column)| (name, unique, Some(column)))))
    }

    /// Gathers a catalogue's rows, which are in order: an index's name, whether it is unique, and one of its columns.
    /// An index with a part that is no column is left out.
    pub(super) fn all(parts: &[(String, bool, Option<String>)]) -> Vec<Self> {
        let index = |parts: &[(_, bool, Option<String>)]| {
            Some(Self {
                columns: parts.iter().map(|part| part.2.clone()).collect::<Option<_>>()?,
                is_unique: parts[0].1,
            })
        };
        parts.chunk_by(|one, other| one.0 == other.0).filter_map(index).collect()
    }
}

/// A change that follows the source's. `column` is the source's, for its comment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Alteration {
    /// `slot` is never required.
    Add { slot: Slot, column: Column },
    /// The type is wider, or the column is no longer required, or both.
    Widen { from: Slot, to: Slot, column: Column },
}
