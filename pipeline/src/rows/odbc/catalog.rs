//! What a server's catalogue says about tables.

use super::cell::Cell::{self, Int, Text};
use super::ddl;
use super::error::{Explain, Fault};
use super::facts::{Facts, Snapshots};
use super::session::Session;
use crate::rows::arrays::Layout;
use crate::rows::connector::Slot;
use crate::rows::schema::Name;
use crate::rows::store::Link;
use crate::rows::value::Value;
use crate::{Error, ErrorKind, Result};

pub(super) struct Relation {
    pub slots: Vec<Slot>,
    /// As indexes into `slots`.
    pub key: Vec<usize>,
    pub estimated_rows: u64,
    /// The column that takes values only after [`Writing::numbering`](super::facts::Writing::numbering).
    pub identity: Option<String>,
}

impl Relation {
    /// Refuses a view and the like.
    pub(super) fn find(session: &mut Session, name: &Name) -> Result<Option<Self>> {
        let (facts, schema) = (session.facts, name.schema.clone().unwrap_or_else(|| session.schema.clone()));
        let layouts = [Layout::Text, Layout::Text, Layout::Int, Layout::Int, Layout::Int, Layout::Int];
        let rows = session.rows(facts.catalog.columns, &[Value::Text(&schema), Value::Text(&name.table)], &layouts);
        let (mut slots, mut key, mut estimated_rows, mut identity) = (Vec::new(), Vec::new(), 0, None);
        for row in rows.explain_in_full(|| format!("look up table {name}"))? {
            let [Text(column), Text(declared), Int(required), Int(role), place, Int(rows)] = &row[..] else {
                let cause = format!("{name} exists and is not a plain table");
                return Err(Error::new(ErrorKind::Config, cause, "read it with `query`, or write to another table"));
            };
            if let Int(place) = place {
                key.push((*place, slots.len()));
            }
            let (name, declared, data_type) = (column.clone(), declared.clone(), facts.types.parse(declared));
            slots.push(Slot { name, declared, data_type, required: *required == 1, generated: *role == 1 });
            estimated_rows = (*rows).try_into().unwrap_or(0);
            identity = identity.or((*role == 2).then(|| column.clone()));
        }
        key.sort_unstable();
        let key = key.into_iter().map(|(_, index)| index).collect();
        Ok((!slots.is_empty()).then_some(Self { slots, key, estimated_rows, identity }))
    }
}

impl Facts {
    pub(super) fn is_system(&self, name: &Name) -> bool {
        let schema = name.schema.as_deref().unwrap_or_default().to_ascii_uppercase();
        let is_it = |own: &&str| own.strip_suffix('*').map_or(schema == *own, |start| schema.starts_with(start));
        self.catalog.system_schemas.iter().any(is_it)
    }
}

/// The base tables whose names start with `prefix`, without the server's own.
pub(super) fn tables(session: &mut Session, prefix: &str) -> Result<Vec<Name>> {
    let rows = session.rows(session.facts.catalog.tables, &[Value::Text(&format!("{prefix}%"))], &[Layout::Text; 2]);
    let rows = rows.explain_in_full(|| "list the tables".into())?;
    let names = rows.iter().filter_map(|row| name(row));
    Ok(names.filter(|name| name.table.starts_with(prefix) && !session.facts.is_system(name)).collect())
}

/// The query that shows this user the most foreign keys and, unless that is all of them, why not.
pub(super) fn widest_links(session: &mut Session) -> Result<(&'static str, Option<Error>)> {
    let facts = session.facts;
    let Some(every) = &facts.catalog.every_link else { return Ok((facts.catalog.links, None)) };
    let is_allowed = match session.integers(every.is_allowed, &[]) {
        Err(failure) if matches!(failure.fault(), Some(Fault::Denied | Fault::Sql | Fault::Other)) => false,
        other => !other.explain_in_full(|| "ask whether all foreign keys are shown".into())?.is_empty(),
    };
    if is_allowed {
        return Ok((every.links, None));
    }
    let cause = format!("{} may not see every foreign key into which a deletion could cascade", session.user);
    let remedy = format!("run {}, which shows no rows", ddl::link_grants(facts, &session.user).join("; "));
    Ok((facts.catalog.links, Some(Error::new(ErrorKind::NotAllowed, cause, remedy))))
}

/// The foreign keys that a query like [`Catalog::links`](super::facts::Catalog::links) finds, with their names.
pub(super) fn links(session: &mut Session, query: &str) -> Result<Vec<(String, Link)>> {
    let rows = session.rows(query, &[], &[Layout::Text; 7]);
    let rows = rows.explain_in_full(|| "list the foreign keys".into())?;
    let pair = |row: &Vec<Cell>| match &row[..] {
        [.., Text(own), _, _, Text(parents)] => Some((own.clone(), parents.clone())),
        _ => None,
    };
    let link = |rows: &[Vec<Cell>]| {
        let [Text(constraint), rest @ ..] = &rows[0][..] else { return None };
        let columns = rows.iter().map(pair).collect::<Option<_>>()?;
        Some((constraint.clone(), Link { child: name(rest)?, parent: name(rest.get(3..)?)?, columns }))
    };
    Ok(rows.chunk_by(|one, next| one.get(..3) == next.get(..3)).filter_map(link).collect())
}

/// How to switch snapshots on, if the server has them and they are off.
pub(super) fn snapshot_remedy(session: &mut Session) -> Result<Option<&'static str>> {
    let Snapshots::Optional { query, remedy } = session.facts.reading.snapshots else { return Ok(None) };
    let found = session.integers(query, &[]).explain_in_full(|| "ask whether snapshots are allowed".into())?;
    Ok(found.is_empty().then_some(remedy))
}

/// From the first two cells.
pub(super) fn name(cells: &[Cell]) -> Option<Name> {
    let [Text(schema), Text(table), ..] = cells else { return None };
    Some(Name { schema: Some(schema.clone()), table: table.clone() })
}
