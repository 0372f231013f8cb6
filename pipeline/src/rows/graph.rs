//! The order in which foreign keys let tables be filled.

/// Groups the nodes `0..parents.len()` so that each group comes after its parents'. A group of several is a cycle.
///
/// This is Kosaraju's algorithm, without recursion, as a chain of tables may be of any length.
pub(super) fn parents_first(parents: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut children = vec![Vec::new(); parents.len()];
    for (child, parents) in parents.iter().enumerate() {
        parents.iter().for_each(|&parent| children[parent].push(child));
    }
    let mut seen = vec![false; parents.len()];
    let finished: Vec<_> = (0..parents.len()).rev().flat_map(|node| explore(&children, node, &mut seen)).collect();
    seen.fill(false);
    let groups = finished.into_iter().rev().map(|node| explore(parents, node, &mut seen));
    groups.filter(|group| !group.is_empty()).collect()
}

/// The unseen nodes that `start` leads to, each after those that it leads to.
pub(super) fn explore(edges: &[Vec<usize>], start: usize, seen: &mut [bool]) -> Vec<usize> {
    let (mut finished, mut path) = (Vec::new(), Vec::new());
    if !std::mem::replace(&mut seen[start], true) {
        path.push((start, edges[start].iter()));
    }
    while let Some((node, onward)) = path.last_mut() {
        match onward.find(|&&next| !std::mem::replace(&mut seen[next], true)) {
            Some(&next) => path.push((next, edges[next].iter())),
            None => {
                finished.push(*node);
                path.pop();
            }
        }
    }
    finished
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn only_a_cycle_shares_a_group(parents in prop::collection::vec(prop::collection::vec(0..8usize, 0..3), 8)) {
            let groups = parents_first(&parents);
            prop_assert_eq!(groups.concat().len(), 8);
            let place = |node| groups.iter().position(|group| group.contains(&node)).unwrap();
            let needs = |child, parent| explore(&parents, child, &mut [false; 8]).contains(&parent);
            for (child, parent) in (0..8).flat_map(|child| (0..8).map(move |parent| (child, parent))) {
                prop_assert!(!needs(child, parent) || place(parent) <= place(child));
                prop_assert_eq!(place(parent) == place(child), needs(child, parent) && needs(parent, child));
            }
        }
    }
}
