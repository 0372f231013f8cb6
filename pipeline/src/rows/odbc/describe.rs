//! What a reader needs to know of a table or a query.

use super::catalog::Relation;
use super::cell::Cell;
use super::error::Outcome;
use super::facts::{Facts, wrap};
use super::session::Session;
use super::types;
use crate::rows::arrays::Layout;
use crate::rows::reader::{Description, Dialect, Sort};
use crate::rows::schema::{Column, Kind, Name, Table, Type, comma_separated, quote};
use crate::{Error, ErrorKind};

pub(super) fn table(facts: &Facts, name: &Name, relation: &Relation) -> Description {
    // Db2 looks for a table without a schema in the default one, unless that is its alias.
    let mut description = empty(name, &name.quoted());
    for slot in &relation.slots {
        add_column(facts, &mut description, &slot.name, &slot.declared).nullable = !slot.required;
    }
    description.table.key.clone_from(&relation.key);
    // The constant for a time or a float is not always the very value that was read.
    let is_sought = |column: &Column| match column.data_type {
        Type { array: true, .. } => false,
        Type { kind: Kind::Text, .. } => facts.grammar.seeks_text,
        Type { kind, .. } => matches!(kind, Kind::Int16 | Kind::Int32 | Kind::Int64 | Kind::Decimal | Kind::Date),
    };
    let is_known = |&index: &usize| relation.slots[index].data_type.is_some();
    let resumable = description.table.key_columns().all(is_sought) && relation.key.iter().all(is_known);
    let sort = |column: &Column| Sort { column: facts.column(name, &column.name), collate: String::new() };
    let order: Vec<_> = description.table.key_columns().filter(|_| resumable).map(sort).collect();
    Description { resumable: !order.is_empty(), order, estimated_rows: relation.estimated_rows, ..description }
}

pub(super) fn query(session: &mut Session, name: &Name, sql: &str) -> Outcome<Description> {
    let (facts, mut description) = (session.facts, empty(name, &format!("({sql})")));
    let no_rows = format!("SELECT * FROM {} WHERE 1 = 0", description.from);
    let columns = session.columns(&no_rows)?;
    let names = columns.iter().map(|column| column.name_to_string()).collect::<Result<Vec<_>, _>>().map_err(|_| {
        Error::new(
            ErrorKind::Config,
            "a column of the query has a name that is not UTF-8",
            facts.connecting.utf8_remedy,
        )
    })?;
    let mut declared: Vec<_> = columns.iter().map(|column| types::described(&facts.types, column.data_type)).collect();
    if let Some(type_of) = facts.catalog.type_of {
        let outputs = comma_separated(names.iter().map(|name| wrap(type_of, &format!("q.{}", quote(name)))));
        let one_row = format!("SELECT 1 AS n{}", facts.grammar.no_table);
        let sql = format!("SELECT {outputs} FROM ({one_row}) one LEFT JOIN ({no_rows}) q ON 1 = 1");
        for (declared, found) in declared.iter_mut().zip(session.rows(&sql, &[], &[] as &[Layout])?.concat()) {
            if let Cell::Text(found) = found {
                *declared = found;
            }
        }
    }
    for (name, declared) in names.iter().zip(&declared) {
        add_column(facts, &mut description, name, declared);
    }
    Ok(description)
}

fn empty(name: &Name, rows: &str) -> Description {
    Description::new(Table::new(name.clone(), Vec::new(), Vec::new()), format!("{rows} {}", quote(&name.table)))
}

fn add_column<'a>(facts: &Facts, to: &'a mut Description, column: &str, declared: &str) -> &'a mut Column {
    let name = &to.table.name;
    let data_type = facts.types.parse(declared).unwrap_or_else(|| {
        to.warnings.push(format!("column {column} of table {name} is of type {declared}, and travels as text"));
        Type::of(Kind::Any)
    });
    to.outputs.push(facts.read(data_type, &facts.column(name, column)));
    to.table.columns.push_mut(types::column(column, data_type))
}
