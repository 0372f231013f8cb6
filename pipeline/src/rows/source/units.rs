//! Shares a job's tables out into units, each of which the sink publishes in one transaction.

use std::collections::HashMap;

use crate::rows::graph::explore;
use crate::rows::reader::Reference;
use crate::rows::schema::Name;

/// A transaction locks each table with its indexes, and PostgreSQL has a few thousand locks in all by default.
pub(super) const MAX_TABLES: usize = 200;

/// Indexes into `names`. Tables that foreign keys link share a unit, however many they are, with parents first.
pub(super) fn arrange(names: &[&Name], references: &[Reference]) -> Vec<Vec<usize>> {
    let (mut parents, linked) = edges(names, references);
    // The order must not depend on how the catalogue lists them, or a run could not resume.
    parents.iter_mut().for_each(|parents| parents.sort_unstable());

    let (mut grouped, mut placed) = (vec![false; names.len()], vec![false; names.len()]);
    let mut units: Vec<Vec<usize>> = Vec::new();
    for table in 0..names.len() {
        let mut family = explore(&linked, table, &mut grouped);
        family.sort_unstable();
        let family: Vec<_> = family.into_iter().flat_map(|table| explore(&parents, table, &mut placed)).collect();
        match units.last_mut() {
            Some(unit) if family.is_empty() || unit.len() + family.len() <= MAX_TABLES => unit.extend(family),
            _ => units.push(family),
        }
    }
    units
}

/// Indexes into `names`: those in `tables`, and all that foreign keys link to them, however indirectly.
pub(super) fn relatives(names: &[&Name], references: &[Reference], tables: impl Iterator<Item = usize>) -> Vec<usize> {
    let ((_, linked), mut visited) = (edges(names, references), vec![false; names.len()]);
    tables.flat_map(|table| explore(&linked, table, &mut visited)).collect()
}

/// For each table its parents, and its parents and children.
fn edges(names: &[&Name], references: &[Reference]) -> (Vec<Vec<usize>>, Vec<Vec<usize>>) {
    let index: HashMap<&Name, usize> = names.iter().copied().zip(0..).collect();
    let (mut parents, mut linked) = (vec![Vec::new(); names.len()], vec![Vec::new(); names.len()]);
    for reference in references {
        if let (Some(&child), Some(&parent)) = (index.get(&reference.child), index.get(&reference.parent)) {
            parents[child].push(parent);
            linked[child].push(parent);
            linked[parent].push(child);
        }
    }
    (parents, linked)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]

        #[test]
        fn linked_tables_share_a_unit_with_parents_first(links in prop::collection::vec((0..600usize, 0..600usize), 0..250)) {
            let names: Vec<_> = (0..600).map(|at| Name { schema: None, table: format!("t{at}") }).collect();
            let links: Vec<_> = links.into_iter().map(|(one, other)| (one.min(other), one.max(other))).collect();
            let reference = |&(child, parent): &(usize, usize)| {
                let (child, parent) = (names[child].clone(), names[parent].clone());
                Reference { constraint: String::new(), child, parent, evades_triggers: false }
            };
            let units = arrange(&names.iter().collect::<Vec<_>>(), &links.iter().map(reference).collect::<Vec<_>>());

            let mut all = units.concat();
            all.sort_unstable();
            prop_assert!(units.len() > 2 && all.into_iter().eq(0..600));
            for (child, parent) in links {
                let unit = units.iter().find(|unit| unit.contains(&child)).unwrap();
                let at = |table| unit.iter().position(|&it| it == table);
                prop_assert!(at(parent).is_some() && at(parent) <= at(child));
            }
        }
    }
}
