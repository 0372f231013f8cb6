//! The SQL of a job's triggers and their log, which holds each column of a key as text.

use super::catalog::Relation;
use super::facts::{Facts, fill, wrap};
use super::session::Session;
use super::types::{self, split_collation};
use crate::rows::connector::Slot;
use crate::rows::reader::changed;
use crate::rows::schema::{Kind, Name, Table, Type, comma_separated, quote};
use crate::{Error, ErrorKind, Result};

const MAX_KEY_COLUMNS: usize = 8;

/// The end of a trigger's name, its event, and which of the old and new rows it logs. An update logs both, since
/// these servers have no one way to tell whether a key is the same to the letter.
pub(super) const EVENTS: [(&str, &str, &[usize]); 3] =
    [("_i", "INSERT", &[1]), ("_u", "UPDATE", &[0, 1]), ("_d", "DELETE", &[0])];

/// A column of a key, with how it becomes text and back.
pub(super) type Part = (Slot, [&'static str; 2]);

pub(super) fn key(session: &mut Session, table: &Table) -> Result<Vec<Part>> {
    let slots = Relation::find(session, &table.name)?.ok_or_else(|| changed(&table.name))?.slots;
    let key = table.key_columns().map(|column| slots.iter().find(|slot| slot.name == column.name).cloned());
    spell(session.facts, &table.name, key.collect::<Option<_>>().ok_or_else(|| changed(&table.name))?)
}

/// Refuses a key that could make a trigger fail, and with it the application's write.
pub(super) fn spell(facts: &Facts, table: &Name, key: Vec<Slot>) -> Result<Vec<Part>> {
    let refuse = |problem: String| {
        let remedy = "name other unique columns in `key`, or use mode \"incremental\"";
        Error::new(ErrorKind::Config, format!("the key of table {table} {problem}"), remedy)
    };
    if key.len() > MAX_KEY_COLUMNS {
        return Err(refuse(format!("has more than {MAX_KEY_COLUMNS} columns")));
    }
    let part = |slot: Slot| match (facts.triggers.spell)(types::of(&slot), &slot.declared) {
        Some(spelling) => Ok((slot, spelling)),
        None => Err(refuse(format!("has column {} of type {}, which triggers cannot log", slot.name, slot.declared))),
    };
    key.into_iter().map(part).collect()
}

/// An index of `round` alone would leave out its NULLs in Oracle.
pub(super) fn log_creation(facts: &Facts, log: &Name) -> [String; 2] {
    let (writing, triggers, table) = (&facts.writing, &facts.triggers, log.quoted());
    let (id, integer, varchar) = (triggers.log_id.unwrap_or(writing.serial), writing.integer, writing.varchar);
    let keys = comma_separated((0..MAX_KEY_COLUMNS).map(|at| format!("k{at} {}", triggers.key_type)));
    [
        format!(
            "CREATE TABLE {table} (tag {varchar}(64), id {id}, whole {integer} DEFAULT 0, round {integer}, {keys})"
        ),
        format!("CREATE INDEX {} ON {table} (round, whole)", quote(&format!("{}_round", log.table))),
    ]
}

pub(super) fn creation(facts: &Facts, log: &Name, table: &Name, key: &[Part], tag: &str) -> Vec<String> {
    let triggers = &facts.triggers;
    let columns = format!("tag, {}", comma_separated((0..key.len()).map(|at| format!("k{at}"))));
    let entry = |&row: &usize| {
        let row = triggers.rows[row];
        let texts = key.iter().map(|(slot, [to_text, _])| wrap(to_text, &format!("{row}.{}", quote(&slot.name))));
        let values = format!("'{tag}', {}", comma_separated(texts));
        fill(triggers.entry, &[("log", &log.quoted()), ("columns", &columns), ("values", &values), ("row", row)])
    };
    let schema = |name: &Name| quote(name.schema.as_deref().unwrap_or_default());
    let mut statements = Vec::new();
    for ((suffix, event, rows), referencing) in EVENTS.into_iter().zip(triggers.referencing) {
        let body = rows.iter().map(entry).collect::<Vec<_>>().join(" ");
        let parts = [
            ("trigger", &*quote(&format!("{tag}{suffix}"))),
            ("schema", &schema(log)),
            ("table_schema", &schema(table)),
            ("table", &table.quoted()),
            ("event", event),
            ("referencing", referencing),
            ("body", &body),
            ("body_as_text", &body.replace('\'', "''")),
        ];
        statements.extend(triggers.create.iter().map(|template| fill(template, &parts)));
    }
    statements.extend(triggers.barrier.map(|barrier| wrap(barrier, &table.quoted())));
    statements
}

pub(super) fn logged_keys(facts: &Facts, log: &str, key: &[Part], condition: &str) -> String {
    let texts: Vec<_> = (0..key.len()).map(|at| format!("k{at}")).collect();
    // A server may convert before it filters, and other tables' keys are of other types.
    let own = comma_separated(texts.iter().map(|text| format!("CASE WHEN {condition} THEN {text} END AS {text}")));
    let typed = comma_separated(key.iter().zip(&texts).map(|((slot, [_, from_text]), text)| {
        let (name, collation) = split_collation(&slot.declared);
        format!(
            "{}{collation} AS {}",
            fill(from_text, &[("text", text), ("type", name), ("collation", collation)]),
            quote(&slot.name)
        )
    }));
    let exact = texts.iter().filter_map(|text| facts.exactly(Type::of(Kind::Text), text));
    let distinct = comma_separated(texts.iter().cloned().chain(exact));
    format!("SELECT {typed} FROM (SELECT {own} FROM {log} WHERE {condition}) entries GROUP BY {distinct}")
}
