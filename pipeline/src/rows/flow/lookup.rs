//! `lookup`: adds columns from the matching row of another table or file.

use std::sync::Arc;

use blake3::Hasher;

use super::edit::{Fate, fingerprint};
use super::site::{Memory, Planned, Site, bad_value, find};
use super::step::{Lookup, Missing};
use super::store::Store;
use super::{Input, invalid};
use crate::Result;
use crate::rows::arrays::CellsBuilder;
use crate::rows::batch::Rows;
use crate::rows::packing::{packed, packed_values};
use crate::rows::schema::{Column, Table};
use crate::rows::value::Value;

/// The side that is looked in.
struct Reference {
    input: Input,
    table: Arc<Table>,
    on: Vec<usize>,
    taken: Vec<usize>,
}

pub(super) fn plan(site: Site, lookup: &Lookup, memory: &mut Memory) -> Result<Planned> {
    let input = lookup.from.input(&site.context.flow)?;
    let other = match &memory.other {
        Some(other) => other.clone(),
        None => memory.other.insert(Arc::new(input.sole_table()?)).clone(),
    };
    let reference = Reference {
        on: lookup.on.values().map(|name| find(&other, name)).collect::<Result<_>>()?,
        taken: lookup.add.values().map(|name| find(&other, name)).collect::<Result<_>>()?,
        table: other,
        input,
    };
    let (on, missing) = (site.find_all(lookup.on.keys())?, lookup.missing);
    let mut table = Table::clone(&site.table);
    let mut slots = Vec::new();
    for (name, &index) in lookup.add.keys().zip(&reference.taken) {
        let column = Column { name: name.clone(), nullable: true, ..reference.table.columns[index].clone() };
        slots.push(site.add(&mut table, column)?);
    }
    let table = Arc::new(table);

    Ok(Planned::new(table.clone(), move |mut rows, memory| {
        let store = match &mut memory.store {
            Some(store) => store,
            empty => empty.insert(reference.read(&site)?),
        };
        let mut added: Vec<_> = slots.iter().map(|&slot| CellsBuilder::new(table.columns[slot].data_type)).collect();
        let mut fates = vec![Fate::Keep; rows.count];
        for (row, fate) in fates.iter_mut().enumerate() {
            let sought = match_key(&site.table, &rows, row, &on).filter(|_| !rows.is_bare(&site.table, row));
            if let Some(body) = sought.map_or(Ok(None), |key| store.get(&key))? {
                added.iter_mut().zip(packed_values(&body)).for_each(|(cells, value)| cells.push(value));
                continue;
            }
            added.iter_mut().for_each(|cells| cells.push(Value::Null));
            match missing {
                Missing::Drop if !rows.is_bare(&site.table, row) => *fate = Fate::of(false, site.deletes),
                Missing::Stop if sought.is_some() => {
                    let problem = format!("has no match in {}", reference.table.name);
                    let remedy = "add the row there, or set `missing` to \"null\" or \"drop\"";
                    return Err(bad_value(&site.table, &names(&site.table, &on), problem, remedy));
                }
                _ => {}
            }
        }
        slots.iter().zip(added).for_each(|(&slot, cells)| rows.put(slot, cells.finish()));
        Ok(rows.sift(&table, &fates))
    }))
}

impl Reference {
    fn read(&self, site: &Site) -> Result<Store> {
        let store = Store::new(&site.context.scratch)?;
        for batch in self.input.scan()? {
            let batch = batch?;
            if batch.table.columns != self.table.columns {
                return Err(invalid(format!("{} changed while it was read", self.table.name), "run the job again"));
            }
            let Some(rows) = batch.rows else { continue };
            for row in 0..rows.count {
                let Some(key) = match_key(&self.table, &rows, row, &self.on) else { continue };
                let body = packed(self.taken.iter().map(|&index| rows.columns[index].get(row)));
                if store.claim(&key, &body)?.is_some_and(|first| first != body) {
                    let remedy = "remove one of them, or add the column that tells them apart to `on`";
                    return Err(bad_value(
                        &self.table,
                        &names(&self.table, &self.on),
                        "is in two rows that differ",
                        remedy,
                    ));
                }
            }
        }
        Ok(store)
    }
}

/// `None` if a value is NULL, which equals nothing.
fn match_key(table: &Table, rows: &Rows, row: usize, columns: &[usize]) -> Option<[u8; 32]> {
    let is_known = columns.iter().all(|&index| rows.columns[index].get(row) != Value::Null);
    is_known.then(|| fingerprint(Hasher::new(), table, rows, row, columns))
}

fn names(table: &Table, columns: &[usize]) -> String {
    columns.iter().map(|&index| table.columns[index].name.as_str()).collect::<Vec<_>>().join(" and ")
}
