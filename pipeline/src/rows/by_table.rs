//! An inbox's setting that may differ from table to table.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::pattern::{Pattern, matches_loosely};
use super::schema::Name;
use crate::Result;

/// One value for every table, or values by a table's name or pattern.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(untagged, expecting = "expected one setting for all tables, or `{ table = setting, … }`")]
pub enum ByTable<T> {
    All(T),
    Each(BTreeMap<String, T>),
}

impl<T> Default for ByTable<T> {
    fn default() -> Self {
        Self::Each(BTreeMap::new())
    }
}

impl<T> ByTable<T> {
    /// A table's own name goes before any pattern, and a longer pattern before a shorter.
    pub(super) fn get(&self, name: &Name) -> Option<&T> {
        let each = match self {
            Self::All(value) => return Some(value),
            Self::Each(each) => each,
        };
        let matching = each.keys().filter(|text| matches_loosely(text, name));
        matching.max_by_key(|text| (!text.contains(['*', '?']), text.len())).map(|text| &each[text])
    }

    pub(super) fn validate_patterns(&self) -> Result<()> {
        match self {
            Self::All(_) => Ok(()),
            Self::Each(each) => Pattern::validate(&each.keys().cloned().collect::<Vec<_>>()),
        }
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &T> {
        let (all, each) = match self {
            Self::All(value) => (Some(value), None),
            Self::Each(each) => (None, Some(each.values())),
        };
        all.into_iter().chain(each.into_iter().flatten())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closest_name_counts() {
        let each = ByTable::Each([("*", 1), ("order*s*", 2), ("orders", 3)].map(|(it, n)| (it.to_owned(), n)).into());
        let of = |table: &str| each.get(&Name { schema: None, table: table.into() }).copied();
        assert_eq!([of("item"), of("orders_2020"), of("Orders")], [Some(1), Some(2), Some(3)]);
    }
}
