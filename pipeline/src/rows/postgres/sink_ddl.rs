//! The DDL of targets and staging tables.

use super::types;
use crate::rows::schema::{Column, Name, Table, comma_separated, quote};
use crate::rows::store::{Alteration, Feed, Field, Route, Slot};

pub(super) fn design(table: &Table) -> Vec<Slot> {
    let slots = table.columns.iter().enumerate().map(|(index, column)| {
        let (data_type, required) = (types::design(column), !column.nullable || table.key.contains(&index));
        let (name, declared) = (column.name.clone(), types::declare(data_type));
        Slot { name, declared, data_type: Some(data_type), required, generated: false }
    });
    slots.collect()
}

pub(super) fn creation(table: &Table, target: &Name, is_greenplum: bool) -> Vec<String> {
    let columns = design(table).into_iter().map(|slot| define(&slot, slot.required));
    let parts = comma_separated(columns.chain(key(table).map(|key| format!("PRIMARY KEY ({key})"))));
    let distribution = match key(table) {
        _ if !is_greenplum => String::new(),
        Some(key) => format!(" DISTRIBUTED BY ({key})"),
        None => " DISTRIBUTED RANDOMLY".into(),
    };
    [format!("CREATE TABLE {} ({parts}){distribution}", target.quoted())]
        .into_iter()
        .chain(comments(table, target))
        .collect()
}

/// Greenplum distributes it by its first column, the row's number, and so evenly.
pub(super) fn staging(route: &Route, is_for_adoption: bool) -> String {
    let mut fields: Vec<_> = route.fields.iter().collect();
    // A column that is dropped from the end leaves no gap in the others' numbers.
    fields.sort_by_key(|field| is_for_adoption && !field.reaches_target());
    // Saying so now saves reading the whole table to check it.
    let may_delete = fields.iter().any(|field| field.feed == Feed::Deleted);
    let column = |field: &Field| define(&field.slot, field.slot.required && is_for_adoption && !may_delete);
    format!("CREATE TABLE {} ({})", route.staging.quoted(), comma_separated(fields.into_iter().map(column)))
}

/// The key comes last: that is quicker than keeping an index during the load, and names it after the target.
pub(super) fn adoption(Route { table, target, staging, fields }: &Route, others: &[&Name]) -> Vec<String> {
    let (pool, columns) = (staging.quoted(), comma_separated(fields.iter().map(|field| quote(&field.slot.name))));
    let pour = |other: &&Name| format!("INSERT INTO {pool} ({columns}) SELECT {columns} FROM {}", other.quoted());
    let own = fields.iter().filter(|field| !field.reaches_target());
    let drops = own.map(|field| format!("DROP COLUMN {}", quote(&field.slot.name)));
    let required = design(table).into_iter().filter(|slot| slot.required);
    let constraints = required.map(|slot| format!("ALTER COLUMN {} SET NOT NULL", quote(&slot.name)));
    let changes = drops.chain(constraints).chain(key(table).map(|key| format!("ADD PRIMARY KEY ({key})")));
    let rename = format!("ALTER TABLE {pool} RENAME TO {}", quote(&target.table));
    let alter = format!("ALTER TABLE {} {}", target.quoted(), comma_separated(changes));
    others.iter().map(pour).chain([rename, alter]).chain(comments(table, target)).collect()
}

pub(super) fn alteration(target: &Name, alteration: &Alteration) -> Vec<String> {
    let alter = |change: String| format!("ALTER TABLE {} {change}", target.quoted());
    match alteration {
        Alteration::Add { slot, column } => {
            [alter(format!("ADD COLUMN {}", define(slot, false)))].into_iter().chain(comment(column, target)).collect()
        }
        Alteration::Widen { from, to, .. } => {
            let widen = (from.declared != to.declared).then(|| format!("TYPE {}", to.declared));
            let loosen = (from.required && !to.required).then(|| "DROP NOT NULL".to_owned());
            let changes = widen.into_iter().chain(loosen);
            changes.map(|change| alter(format!("ALTER COLUMN {} {change}", quote(&to.name)))).collect()
        }
    }
}

fn define(slot: &Slot, required: bool) -> String {
    format!("{} {}{}", quote(&slot.name), slot.declared, if required { " NOT NULL" } else { "" })
}

fn key(table: &Table) -> Option<String> {
    (!table.key.is_empty()).then(|| comma_separated(table.key_columns().map(|column| quote(&column.name))))
}

fn comments(table: &Table, target: &Name) -> Vec<String> {
    let own = literal(&table.comment).map(|text| format!("COMMENT ON TABLE {} IS {text}", target.quoted()));
    own.into_iter().chain(table.columns.iter().filter_map(|column| comment(column, target))).collect()
}

fn comment(column: &Column, target: &Name) -> Option<String> {
    Some(format!("COMMENT ON COLUMN {}.{} IS {}", target.quoted(), quote(&column.name), literal(&column.comment)?))
}

/// It reads the same in a DBA's session, whatever that makes of backslashes.
fn literal(comment: &str) -> Option<String> {
    let prefix = if comment.contains('\\') { "E" } else { "" };
    let text = comment.replace('\\', r"\\").replace('\'', "''").replace('\0', "\u{fffd}");
    (!comment.is_empty()).then(|| format!("{prefix}'{text}'"))
}
