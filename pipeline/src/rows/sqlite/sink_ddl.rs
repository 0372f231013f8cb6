//! The DDL of targets and staging tables.

use super::types;
use crate::rows::schema::{Kind, Name, Table, Type, comma_separated, quote};
use crate::rows::store::{Alteration, Feed, Field, Route, Slot};
use crate::{Error, ErrorKind};

/// Its `data_type` is its affinity, with `Int64` for one that takes only integers.
pub(super) fn slot(name: String, declared: String, not_null: bool, is_rowid: bool) -> Slot {
    let kind = match types::affinity(&declared) {
        // Any other integer column keeps a fraction or a word as it is.
        Kind::Int64 if !is_rowid => Kind::Decimal,
        kind => kind,
    };
    Slot { name, declared, data_type: Some(Type::of(kind)), required: not_null || is_rowid, generated: false }
}

pub(super) fn affinity(slot: &Slot) -> Kind {
    slot.data_type.map_or(Kind::Binary, |data_type| data_type.kind)
}

pub(super) fn design(table: &Table) -> Vec<Slot> {
    let slots = table.columns.iter().enumerate().map(|(index, column)| {
        let (name, declared) = (column.name.clone(), types::declare(column));
        match table.key == [index] && declared == "INTEGER" {
            // Spelt any other way, a key is not the rowid, and takes whatever its source held.
            true if column.loose => slot(name, "INT".into(), !column.nullable, false),
            is_rowid => slot(name, declared, !column.nullable, is_rowid),
        }
    });
    slots.collect()
}

pub(super) fn creation(table: &Table, target: &Name) -> String {
    let columns = design(table).into_iter().map(|Slot { name, declared, required, .. }| {
        format!("{} {declared}{}", quote(&name), if required { " NOT NULL" } else { "" })
    });
    let key = comma_separated(table.key_columns().map(|column| quote(&column.name)));
    let key = (!key.is_empty()).then(|| format!("PRIMARY KEY ({key})"));
    format!("CREATE TABLE {} ({})", target.quoted(), comma_separated(columns.chain(key)))
}

/// With the target's affinities, so that keys compare as they will there.
pub(super) fn staging(route: &Route) -> String {
    let column = |Field { slot, feed, .. }: &Field| {
        let declared = match affinity(slot) {
            _ if *feed == Feed::RowNumber => "INTEGER PRIMARY KEY",
            Kind::Text => "TEXT",
            Kind::Float64 => "REAL",
            Kind::Binary => "BLOB",
            _ => "NUMERIC",
        };
        format!("{} {declared}", quote(&slot.name))
    };
    format!("CREATE TABLE {} ({})", route.staging.quoted(), comma_separated(route.fields.iter().map(column)))
}

pub(super) fn alteration(target: &Name, alteration: &Alteration) -> Vec<String> {
    let alter = |change: String| format!("ALTER TABLE {} {change}", target.quoted());
    let (from, to) = match alteration {
        Alteration::Add { slot, .. } => {
            return vec![alter(format!("ADD COLUMN {} {}", quote(&slot.name), slot.declared))];
        }
        Alteration::Widen { from, to, .. } => (from, to),
    };
    let name = quote(&to.name);
    if from.data_type == to.data_type {
        return vec![alter(format!("ALTER COLUMN {name} DROP NOT NULL"))];
    }
    // A number has outgrown what a REAL holds, and is text from now on. SQLite cannot change a column's type.
    let scale = types::from_declared(&from.declared).scale;
    let text = format!("iif(typeof({name}) = 'real', format('%.{scale}f', {name}), {name})");
    let mut statements = vec![
        alter(format!("ADD COLUMN _ferry_wider {}", to.declared)),
        format!("UPDATE {} SET _ferry_wider = {text}", target.quoted()),
        alter(format!("DROP COLUMN {name}")),
        alter(format!("RENAME COLUMN _ferry_wider TO {name}")),
    ];
    statements.extend(to.required.then(|| alter(format!("ALTER COLUMN {name} SET NOT NULL"))));
    statements
}

/// An [`alteration`] widens a column by dropping it, which SQLite refuses while anything depends on that.
pub(super) fn explain_widening(error: Error) -> Error {
    if !["cannot drop", "after drop column"].iter().any(|phrase| error.cause.contains(phrase)) {
        return error;
    }
    let remedy = "the column must become TEXT, which SQLite cannot do to one that a key, an index or a view uses; \
                  drop that index or view, or rebuild the table with the column as TEXT";
    Error::new(ErrorKind::Config, error.cause, remedy)
}

#[cfg(test)]
mod tests {
    use super::super::error::Explain;
    use super::*;

    #[test]
    fn a_column_that_cannot_be_widened_is_no_fault_of_the_disk() {
        let db = rusqlite::Connection::open_in_memory().unwrap();
        db.execute_batch("CREATE TABLE t(a PRIMARY KEY, b, c); CREATE INDEX i ON t(b)").unwrap();
        for column in ["a", "b"] {
            let refused = db.execute_batch(&format!("ALTER TABLE t DROP COLUMN {column}")).explain(String::new);
            assert!(explain_widening(refused.unwrap_err()).remedy.contains("rebuild the table"));
        }
    }
}
