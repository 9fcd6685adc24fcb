//! Finds cycles in a graph, for error messages.

use std::collections::VecDeque;
use std::collections::hash_map::{Entry, HashMap};
use std::hash::Hash;

/// Returns the shortest cycle from `start` through one of `start_successors`, with `start` at both ends.
pub(crate) fn find_cycle<T: Clone + Eq + Hash>(
    start: &T,
    start_successors: Vec<T>,
    get_successors: impl Fn(&T) -> Vec<T>,
) -> Option<Vec<T>> {
    let mut predecessors = HashMap::new();
    let mut queue: VecDeque<_> = start_successors.into_iter().map(|node| (node, start.clone())).collect();
    while let Some((node, mut predecessor)) = queue.pop_front() {
        if node == *start {
            let mut path = vec![node];
            while predecessor != *start {
                path.push(predecessor.clone());
                predecessor = T::clone(&predecessors[&predecessor]);
            }
            return Some([predecessor].into_iter().chain(path.into_iter().rev()).collect());
        }
        if let Entry::Vacant(entry) = predecessors.entry(node.clone()) {
            entry.insert(predecessor);
            queue.extend(get_successors(&node).into_iter().map(|successor| (successor, node.clone())));
        }
    }
    None
}
