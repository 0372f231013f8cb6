//! One family as the database has it: how to read each of its tables, and how they link.

use std::sync::Arc;

use super::among::among;
use super::key::Key;
use super::marks::Keyspace;
use super::period::Split;
use super::roster::{Roster, label, refuse};
use crate::rows::config::{Mode, SourceConfig};
use crate::rows::editor::ForeignKey;
use crate::rows::family::Family;
use crate::rows::reader::{Dialect, Reader, Sort, Syntax};
use crate::rows::schema::{Column, Table};
use crate::rows::source::plan::{Planned, find_columns};
use crate::rows::store::Link;
use crate::{Result, hash};

pub(super) struct Lineage {
    pub family: Arc<Family>,
    /// In the order of [`Family::tables`].
    pub members: Vec<Member>,
    pub dialect: &'static dyn Dialect,
    pub keyspace: Keyspace,
    pub split: Option<Split>,
    /// Its [`deletion_order`](Self::deletion_order), once it has been found safe to delete from.
    pub deletions: Vec<usize>,
    /// What was sent under another says nothing about these tables.
    pub fingerprint: [u8; 32],
}

pub(super) struct Member {
    pub planned: Planned,
    /// As the job writes it.
    pub label: String,
    /// Its parent's place. The root has itself.
    pub parent: usize,
    /// The columns by which its rows are found: a child's link, or the root's key.
    pub link: Vec<usize>,
    pub parents_link: Vec<usize>,
    /// `link` as SQL that compares the way a foreign key to the parent does.
    pub compared: Vec<String>,
    pub holders: Vec<Holder>,
}

/// A table outside the family, whose rows keep those that they refer to from being deleted.
pub(super) struct Holder {
    pub label: String,
    /// Whether it refers to the member's row.
    pub condition: String,
}

impl Lineage {
    pub(super) fn new(config: &SourceConfig, reader: &mut dyn Reader, roster: &Roster) -> Result<Self> {
        let (namespace, dialect, mut family) = (reader.namespace(), reader.dialect(), roster.family.clone());
        // A child needs no key.
        let whole = SourceConfig { mode: Mode::Full, ..config.clone() };
        let mut members: Vec<Member> = Vec::new();
        for (place, chosen) in roster.chosen.iter().enumerate() {
            let planned = Planned::new(if place == 0 { config } else { &whole }, reader, chosen)?;
            let (mut parent, mut link, mut parents_link) = (0, planned.table.key.clone(), Vec::new());
            if let Some(child) = place.checked_sub(1).map(|child| &mut family.children[child]) {
                let (own, parents): (Vec<_>, Vec<_>) = child.on.drain(..).unzip();
                let (table, above) = (&planned.table, members[child.parent].table());
                (link, parents_link) = (find(dialect, table, "on", &own)?, find(dialect, above, "on", &parents)?);
                let names = |(&own, &parents): (&usize, &usize)| {
                    (table.columns[own].name.clone(), above.columns[parents].name.clone())
                };
                (parent, child.on) = (child.parent, link.iter().zip(&parents_link).map(names).collect());
            }
            let label = label(&namespace, &chosen.name);
            let compared = link.iter().map(|&at| dialect.column(planned.name(), &planned.table.columns[at].name));
            let compared = compared.collect();
            members.push(Member { planned, label, parent, link, parents_link, compared, holders: Vec::new() });
        }
        if let Some(shard) = &config.shard {
            // Roots that share their keys must share a ledger too.
            let name = if config.archiving.gathered { String::new() } else { members[0].label.clone() };
            shard.narrow(&mut members[0].planned, dialect, &name)?;
        }

        let (root, archiving) = (&members[0], &config.archiving);
        let split = archiving.split.as_ref().map(|(column, by)| Split::new(dialect, root.table(), column, by));
        let mut fingerprint = blake3::Hasher::new();
        fingerprint.update(&family.encode()).update(&hash::of_settings(&(&archiving.split, archiving.gathered)));
        for member in &members {
            fingerprint.update(&member.table().encode());
        }
        Ok(Self {
            family: family.into(),
            dialect,
            keyspace: Keyspace::new(&root.label, root.table()),
            split: split.transpose()?,
            deletions: Vec::new(),
            fingerprint: fingerprint.finalize().into(),
            members,
        })
    }

    pub(super) fn root(&self) -> &Planned {
        &self.members[0].planned
    }

    pub(super) fn tables(&self) -> Vec<Table> {
        self.members.iter().map(|member| member.table().clone()).collect()
    }

    pub(super) fn labels(&self) -> Vec<String> {
        self.members.iter().map(|member| member.label.clone()).collect()
    }

    /// Conditions for the rows of one table whose [`Member::link`] is among `keys`.
    pub(super) fn among<'a>(&self, place: usize, keys: impl IntoIterator<Item = &'a Key>) -> Vec<String> {
        let member = &self.members[place];
        let columns: Vec<_> = member.link.iter().map(|&column| &member.table().columns[column]).collect();
        among(self.dialect, &columns, &member.compared, keys)
    }

    /// Places in `members`. Children come before their parents, and any table before those that it refers to, if it can.
    pub(super) fn deletion_order(&self, keys: &[ForeignKey]) -> Vec<usize> {
        let places = |link: &Link| self.family.place_of(&link.child).zip(self.family.place_of(&link.parent));
        let mut references: Vec<_> = keys.iter().filter_map(|key| places(&key.link)).collect();
        references.extend(self.members.iter().map(|member| member.parent).enumerate());
        let (mut left, mut order) = ((0..self.members.len()).rev().collect::<Vec<_>>(), Vec::new());
        while !left.is_empty() {
            let is_needed = |to: usize| left.iter().any(|&from| from != to && references.contains(&(from, to)));
            let next = left.iter().position(|&place| !is_needed(place)).unwrap_or(0);
            order.push(left.remove(next));
        }
        order
    }

    /// The order in which the roots are walked.
    pub(super) fn order(&self) -> Vec<Sort> {
        let Planned { table, source, resume_key, .. } = self.root();
        if resume_key.as_ref() == Some(&table.key) {
            return source.order[..table.key.len()].to_vec();
        }
        let sort = |column: &Column| {
            let name = self.dialect.column(&table.name, &column.name);
            // These sort by their labels' positions, and compare by their text.
            let has_labels = ["enum(", "set("].iter().any(|prefix| column.mysql_type.starts_with(prefix));
            Sort { column: if has_labels { format!("concat({name})") } else { name }, collate: String::new() }
        };
        table.key_columns().map(sort).collect()
    }

    /// Whether a root comes after `key` in `order`, or else whether it does not.
    pub(super) fn is_after(&self, order: &[Sort], key: &Key, after: bool) -> String {
        let parts = self.root().table.key_columns().zip(key.values());
        let literals: Vec<_> = parts.map(|(column, value)| self.dialect.literal_for(column, value)).collect();
        format!("({})", self.dialect.is_after(order, &literals, after))
    }

    /// Whether a root has a key at all. SQLite allows NULL in one.
    pub(super) fn has_key(&self) -> String {
        let table = &self.root().table;
        let nullable = table.key_columns().filter(|column| column.nullable);
        let tests =
            nullable.map(|column| format!(" AND {} IS NOT NULL", self.dialect.column(&table.name, &column.name)));
        format!("(1 = 1{})", tests.collect::<String>())
    }
}

impl Member {
    pub(super) fn table(&self) -> &Table {
        &self.planned.table
    }
}

/// Ends a `SELECT` of the first rows in `order`.
pub(super) fn first(order: &[Sort], count: usize) -> String {
    format!(" ORDER BY {} LIMIT {count}", Sort::list(order))
}

pub(super) fn find(dialect: &dyn Dialect, table: &Table, setting: &str, names: &[String]) -> Result<Vec<usize>> {
    find_columns(table, setting, names, dialect.syntax() != Syntax::Postgres)
        .map_err(|error| refuse(error.cause, &format!("correct `{setting}`, and keep its columns in `columns`")))
}
