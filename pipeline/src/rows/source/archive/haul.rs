//! Reads some roots with all their descendants, a few queries for each table, and works out each record's digest.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::key::Key;
use super::lineage::Lineage;
use crate::rows::arrays::Layout;
use crate::rows::packing::{pack, packed_values};
use crate::rows::reader::Reader;
use crate::rows::schema::comma_separated;
use crate::rows::value::Value;
use crate::{Result, hash};

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Size {
    pub rows: usize,
    pub bytes: usize,
}

impl Size {
    pub(super) const CHUNK: Self = Self { rows: 50_000, bytes: 16 << 20 };
    /// It leaves a batch room for its largest row.
    pub(super) const RECORD: Self = Self { rows: 1_000_000, bytes: 56 << 20 };
}

/// What is remembered of a record.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub key: Key,
    /// The sum of its rows' hashes, so their order does not count and a duplicate does.
    pub digest: u128,
    /// How many rows it has in each child table.
    pub children: Vec<u32>,
}

impl Entry {
    /// In each of the family's tables.
    pub(super) fn counts(&self) -> impl Iterator<Item = u64> {
        [1].into_iter().chain(self.children.iter().map(|&count| count.into()))
    }
}

pub(super) struct Request<'a> {
    /// Each selects some of the roots.
    pub conditions: &'a [String],
    /// Ends the queries for the roots.
    pub order: &'a str,
    /// Ends every query.
    pub lock: &'a str,
    pub finds_holders: bool,
    pub limit: Size,
}

/// Why a haul is not all of its records. Fewer roots at a time will show which one is at fault.
#[derive(Clone, Copy)]
pub(super) enum Trouble {
    TooLarge,
    /// In the table at this place is a row that the database links to a parent whose values differ, as in case.
    Inexact(usize),
}

#[derive(Default)]
pub(super) struct Haul {
    /// One for each root, even if there is trouble.
    pub entries: Vec<Entry>,
    /// By entry: a table outside the family that refers to the record.
    pub holders: HashMap<usize, String>,
    pub size: Size,
    pub trouble: Option<Trouble>,
    sheets: Vec<Sheet>,
}

/// One table's rows.
#[derive(Default)]
struct Sheet {
    packed: Vec<u8>,
    /// Each row's entry, and where the row ends.
    rows: Vec<(usize, usize)>,
}

impl Haul {
    pub(super) fn read(reader: &mut dyn Reader, lineage: &Lineage, request: &Request<'_>) -> Result<Self> {
        let mut haul = Self::default();
        haul.sheets.resize_with(lineage.members.len(), Sheet::default);
        for place in 0..lineage.members.len() {
            // A lone record with an inexact link is still of use to a lookup.
            if matches!(haul.trouble, Some(Trouble::TooLarge)) || (haul.trouble.is_some() && haul.entries.len() > 1) {
                break;
            }
            haul.read_table(reader, lineage, place, request)?;
        }
        Ok(haul)
    }

    fn read_table(
        &mut self,
        reader: &mut dyn Reader,
        lineage: &Lineage,
        place: usize,
        ask: &Request<'_>,
    ) -> Result<()> {
        let member = &lineage.members[place];
        let (planned, width) = (&member.planned, member.planned.outputs.len());
        let (mut outputs, mut layouts) = (comma_separated(planned.outputs.clone()), planned.layouts.clone());
        if ask.finds_holders && !member.holders.is_empty() {
            let cases = member.holders.iter().enumerate().map(|(at, it)| format!(" WHEN {} THEN {at}", it.condition));
            outputs += &format!(", CASE{} END", cases.collect::<String>());
            layouts.push(Layout::Int);
        }
        let (mut owners, mut conditions) = (HashMap::new(), ask.conditions.to_vec());
        if place > 0 {
            self.each_row(member.parent, |owner, row| {
                owners.insert(Key::link(row, &member.parents_link), owner);
                Ok(())
            })?;
            conditions = self.conditions(lineage, place, |_| true)?;
        }

        for condition in conditions {
            let room = ask.limit.rows.saturating_sub(self.size.rows);
            let end = if place == 0 { ask.order.to_owned() } else { format!(" LIMIT {}", room + 1) };
            let sql = format!("SELECT {outputs} FROM {} WHERE {condition}{end}{}", planned.source.from, ask.lock);
            reader.query(planned.name(), &sql, &layouts, &mut |row| {
                let (row, holder) = row.split_at_checked(width).ok_or_else(super::cut_off)?;
                let owner = if place == 0 {
                    let children = vec![0; lineage.members.len() - 1];
                    self.entries.push(Entry { key: Key::of(row, &member.link), digest: 0, children });
                    self.entries.len() - 1
                } else {
                    let owner = owners.get(&Key::link(row, &member.link)).copied().unwrap_or_else(|| {
                        self.trouble.get_or_insert(Trouble::Inexact(place));
                        0
                    });
                    self.entries[owner].children[place - 1] += 1;
                    owner
                };
                if let [Value::Int(at)] = *holder {
                    self.holders.extend(member.holders.get(at as usize).map(|it| (owner, it.label.clone())));
                }
                self.keep(place, owner, row, ask.limit);
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Rows past the limit are dropped as they come, since cutting a query short would cost the connection.
    fn keep(&mut self, place: usize, owner: usize, row: &[Value<'_>], limit: Size) {
        self.size.rows += 1;
        self.size.bytes += row.iter().map(|value| value.size()).sum::<usize>();
        if self.size.rows > limit.rows || self.size.bytes > limit.bytes {
            self.trouble = Some(Trouble::TooLarge);
            return;
        }
        let Sheet { packed, rows } = &mut self.sheets[place];
        let start = packed.len();
        pack(row.iter().copied(), packed);
        rows.push((owner, packed.len()));
        let hash = u128::from_le_bytes(hash::prefix(&packed[start..]));
        // The factor tells a row from the same values in another table.
        let digest = &mut self.entries[owner].digest;
        *digest = digest.wrapping_add(hash.wrapping_mul(2 * place as u128 + 1));
    }

    /// How many roots to try next, after trouble.
    pub(super) fn fewer(&self) -> usize {
        (self.entries.len() / 2).min(self.sheets[0].rows.len()).max(1)
    }

    /// Passes on each row of the table at `place`, with the number of its entry.
    pub(super) fn each_row(&self, place: usize, mut each: impl FnMut(usize, &[Value<'_>]) -> Result<()>) -> Result<()> {
        let (Sheet { packed, rows }, mut start, mut row) = (&self.sheets[place], 0, Vec::new());
        rows.iter().try_for_each(|&(owner, end)| {
            row.clear();
            row.extend(packed_values(&packed[std::mem::replace(&mut start, end)..end]));
            each(owner, &row)
        })
    }

    /// Conditions for all that the `wanted` entries have in the table at `place`.
    pub(super) fn conditions(
        &self,
        lineage: &Lineage,
        place: usize,
        wanted: impl Fn(usize) -> bool,
    ) -> Result<Vec<String>> {
        if place == 0 {
            let entries = self.entries.iter().enumerate().filter(|&(owner, _)| wanted(owner));
            return Ok(lineage.among(0, entries.map(|(_, entry)| &entry.key)));
        }
        let (member, mut links) = (&lineage.members[place], Vec::new());
        self.each_row(member.parent, |owner, row| {
            if wanted(owner) && member.parents_link.iter().all(|&column| row[column] != Value::Null) {
                links.push(Key::of(row, &member.parents_link));
            }
            Ok(())
        })?;
        Ok(lineage.among(place, &links))
    }
}

/// Those of the keys that a root has now. It neither takes locks nor waits for any.
pub(super) fn live<'a>(
    reader: &mut dyn Reader,
    lineage: &Lineage,
    keys: impl IntoIterator<Item = &'a Key>,
) -> Result<HashSet<Key>> {
    let (root, mut live) = (lineage.root(), HashSet::new());
    let outputs = comma_separated(root.table.key.iter().map(|&column| root.outputs[column].clone()));
    let layouts: Vec<_> = root.table.key.iter().map(|&column| root.layouts[column]).collect();
    for condition in lineage.among(0, keys) {
        let sql = format!("SELECT {outputs} FROM {} WHERE {condition}", root.source.from);
        reader.query(root.name(), &sql, &layouts, &mut |row| {
            live.insert(Key::new(row.iter().copied()));
            Ok(())
        })?;
    }
    Ok(live)
}

/// Runs a `SELECT count(*)`.
pub(super) fn count(reader: &mut dyn Reader, lineage: &Lineage, place: usize, condition: &str) -> Result<u64> {
    let (planned, mut count) = (&lineage.members[place].planned, 0);
    let sql = format!("SELECT count(*) FROM {} WHERE {condition}", planned.source.from);
    reader.query(planned.name(), &sql, &[Layout::Int], &mut |row| {
        if let [Value::Int(counted)] = *row {
            count = counted.unsigned_abs();
        }
        Ok(())
    })?;
    Ok(count)
}
