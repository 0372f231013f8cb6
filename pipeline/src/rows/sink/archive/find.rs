//! Reads records back from their tables.

use bytes::Bytes;

use super::as_comparable;
use super::keys::first_keys;
use super::stored::Stored;
use crate::rows::arrays::Layout;
use crate::rows::family::{Record, Row, compare_keys};
use crate::rows::inbox::InboxConfig;
use crate::rows::keeper::Search;
use crate::rows::packing::unpack;
use crate::rows::reader::Reader;
use crate::rows::schema::{Name, Table};
use crate::rows::sink::ledger::{Ledger, unreadable};
use crate::rows::sink::load::key_hash;
use crate::rows::sink::policy::{Policy, scope};
use crate::rows::sink::quarantine::State;
use crate::rows::value::Value;
use crate::{Result, Writer};

/// Far more than one answer carries, so whoever asked learns that the range goes on.
const ENOUGH_BYTES: usize = 32 << 20;

/// In one snapshot.
pub(in crate::rows) fn find(config: &InboxConfig, asker: &Writer, search: &Search) -> Result<Vec<Record>> {
    let mut store = config.database.connector().onlooker()?;
    let store = store.as_mut();
    let mut policy = Policy::new(config, asker, &store.namespace())?;
    policy.has_ledger = Ledger(store).is_installed()?;
    let names = search.tables.iter().map(|table| policy.written(store, table, &search.terms));
    let names = names.collect::<Result<Vec<_>>>()?;
    let Some(Some(_)) = names.first() else { return Ok(Vec::new()) };
    let scope = scope(&policy.target(store, &search.tables[0])?.1, &asker.origin);

    let mut reader = config.database.connector().reader()?;
    let reader = reader.as_mut();
    reader.begin()?;
    let origin = search.terms.origin_column.as_deref().map(|column| (column, asker.origin.as_str()));
    let open = |(sent, name): (_, Option<Name>)| name.map(|name| Stored::open(reader, &name, sent, origin)).transpose();
    let tables = search.tables.iter().zip(names).map(open).collect::<Result<Vec<_>>>()?;
    let Some(root) = &tables[0] else { return Ok(Vec::new()) };
    let joins = joins(search, &tables)?;

    let (mut records, mut bytes) = (Vec::new(), 0);
    for key in first_keys(reader, root, &search.range, search.limit)? {
        let (is_root, mut rows) = (root.has_key(&key)?, Vec::new());
        for (table, from) in tables.iter().zip(&joins) {
            let read = table.as_ref().zip(from.as_ref()).map(|(table, from)| table.read(reader, from, &is_root));
            rows.push(read.transpose()?.unwrap_or_default());
        }
        let Some(root) = rows[0].pop() else { continue };
        if !search.family.children.is_empty() {
            let hash = key_hash(root.pick(&search.tables[0].key).values());
            add_set_aside(reader, &search.tables, (scope, hash), &mut rows)?;
        }
        for (table, rows) in search.tables.iter().zip(&mut rows) {
            rows.sort_by(|a, b| compare_keys(table, &a.pick(&table.key), &b.pick(&table.key)));
        }
        bytes += rows.iter().flatten().chain([&root]).flat_map(Row::values).map(Value::size).sum::<usize>();
        records.push(Record { root, children: rows.split_off(1) });
        if bytes > ENOUGH_BYTES && records.len() > 1 {
            break;
        }
    }
    reader.end().map(|()| records)
}

/// For each table, what follows `FROM` to reach it from the root. `None` if it or a table above it was never written.
fn joins(search: &Search, tables: &[Option<Stored<'_>>]) -> Result<Vec<Option<String>>> {
    let mut joins = vec![tables[0].as_ref().map(|root| root.from().to_owned())];
    for ((child, (own, parents)), table) in
        search.family.children.iter().zip(search.family.links(&search.tables)?).zip(&tables[1..])
    {
        let (Some(table), Some(parent), Some(above)) = (table, &tables[child.parent], &joins[child.parent]) else {
            joins.push(None);
            continue;
        };
        let mut conditions = vec![table.owned.clone()];
        for (own, parents) in own.into_iter().zip(parents) {
            let ((own, ours), (parents, theirs)) = (table.column(own)?, parent.column(parents)?);
            let (ours, theirs) = (Some(ours.data_type), Some(theirs.data_type));
            conditions.push(format!("{} = {}", as_comparable(own, ours, theirs), as_comparable(parents, theirs, ours)));
        }
        joins.push(Some(format!("{above} JOIN {} ON {}", table.from(), conditions.join(" AND "))));
    }
    Ok(joins)
}

/// Adds to a record's `rows` those that have made way for another record's.
fn add_set_aside(
    reader: &mut dyn Reader,
    tables: &[Table],
    (scope, hash): (i64, i64),
    rows: &mut [Vec<Row>],
) -> Result<()> {
    let (name, kept) = (Name { schema: None, table: "_ferry_rejects".into() }, State::Kept as i64);
    let sql = format!(
        "SELECT definition, row_values FROM {name} WHERE scope = {scope} AND key_hash = {hash} AND state = {kept}"
    );
    reader.query(&name, &sql, &[Layout::Bytes; 2], &mut |found| {
        let [Value::Bytes(definition), Value::Bytes(values)] = *found else { return Err(unreadable()) };
        let (then, values) = (Table::decode(Bytes::copy_from_slice(definition))?, unpack(values));
        let values = values.ok_or_else(unreadable)?;
        for (table, rows) in tables.iter().zip(&mut *rows).skip(1).filter(|(table, _)| table.name == then.name) {
            let value = |name| then.find_column(name).and_then(|index| values.get(index).copied());
            rows.push(Row::new(table.columns.iter().map(|column| value(&column.name).unwrap_or(Value::Null))));
        }
        Ok(())
    })
}
