//! Lays out a diagram as a column of rows. All edges to one state share a lane beside the column.

use super::{Diagram, Edge, Node};

pub(super) struct Layout<'a> {
    pub rows: Vec<Row<'a>>,
    pub connectors: Vec<Connector>,
    pub lane_count: usize,
}

pub(super) enum Row<'a> {
    State(&'a Node<'a>),
    Edge(&'a Node<'a>, &'a Edge<'a>),
}

/// The connector from the edge rows `from` to the state row `to`.
pub(super) struct Connector {
    pub from: Vec<usize>,
    pub to: usize,
    /// The lane index, counted outwards from the rows.
    pub lane: usize,
}

impl Connector {
    pub fn extent(&self) -> (usize, usize) {
        self.from.iter().fold((self.to, self.to), |(top, bottom), row| (top.min(*row), bottom.max(*row)))
    }
}

impl Diagram<'_> {
    pub(super) fn compute_layout(&self) -> Layout<'_> {
        let mut rows = Vec::new();
        let mut connectors: Vec<_> =
            self.nodes.iter().map(|_| Connector { from: Vec::new(), to: 0, lane: 0 }).collect();
        for (index, node) in self.nodes.iter().enumerate() {
            connectors[index].to = rows.len();
            rows.push(Row::State(node));
            for edge in &node.edges {
                connectors[edge.to].from.push(rows.len());
                rows.push(Row::Edge(node, edge));
            }
        }
        connectors.retain(|connector| !connector.from.is_empty());
        // Short connectors take the inner lanes, to reduce crossings.
        connectors.sort_by_key(|connector| connector.extent().1 - connector.extent().0);
        let mut lanes: Vec<Vec<(usize, usize)>> = Vec::new();
        for connector in &mut connectors {
            let (top, bottom) = connector.extent();
            let free = lanes
                .iter()
                .position(|occupied| occupied.iter().all(|(start, end)| bottom < *start || *end < top));
            connector.lane = free.unwrap_or(lanes.len());
            lanes.resize_with(lanes.len().max(connector.lane + 1), Vec::new);
            lanes[connector.lane].push((top, bottom));
        }
        Layout { rows, connectors, lane_count: lanes.len() }
    }
}
