//! Renders a diagram as SVG, highlighting the path that a task has taken.

use maud::{Markup, html};
use qd_core::names::{EventName, StateName};

use super::Diagram;
use super::layout::Row;

const LANE_WIDTH: usize = 14;
const CHAR_WIDTH: usize = 8;
const STATE_HEIGHT: usize = 40;
const EDGE_HEIGHT: usize = 19;
const VISITED_COLOR: &str = "#1f8a70";

/// The states that a task has entered, each with the event that led there.
pub type VisitedPath = [(Option<EventName>, StateName)];

impl Diagram<'_> {
    pub fn to_svg(&self, visited_path: &VisitedPath) -> Markup {
        let layout = self.compute_layout();
        let left = LANE_WIDTH * (layout.lane_count + 2);
        let mut bottom = 4;
        let mut max_chars = 0;
        let mut row_centers = Vec::new();
        for row in &layout.rows {
            let (height, length) = match row {
                Row::State(node) => {
                    (STATE_HEIGHT, node.name().chars().count() + node.describe_step().chars().count() + 6)
                }
                Row::Edge(_, edge) => (EDGE_HEIGHT, edge.label.chars().count() + 4),
            };
            bottom += height;
            max_chars = max_chars.max(length);
            row_centers.push(bottom - height / 2);
        }
        let (width, height) = (left + CHAR_WIDTH * max_chars + 4, bottom + 4);
        let is_visited = |row: &Row<'_>| match row {
            Row::State(node) => visited_path.iter().any(|(_, state)| state.as_str() == node.name()),
            Row::Edge(node, edge) => visited_path.windows(2).any(|step| {
                let (from, (event, to)) = (&step[0].1, &step[1]);
                let mut state_edges = self
                    .nodes
                    .iter()
                    .filter(|candidate| candidate.name() == from.as_str())
                    .flat_map(|candidate| &candidate.edges);
                let is_source = node.name() == from.as_str()
                    || (node.state.is_none()
                        && state_edges
                            .all(|candidate| (candidate.event, candidate.to) != (edge.event, edge.to)));
                is_source && event.as_ref() == Some(edge.event) && to.as_str() == self.nodes[edge.to].name()
            }),
        };
        let mut paths: Vec<_> = layout
            .connectors
            .iter()
            .flat_map(|connector| connector.from.iter().map(move |from| (connector, *from)))
            .collect();
        paths.sort_by_key(|(_, from)| is_visited(&layout.rows[*from]));
        html! {
            svg xmlns="http://www.w3.org/2000/svg" viewBox={"0 0 " (width) " " (height)} width=(width) height=(height)
                role="img" aria-label="The workflow's states and transitions"
                font-family="ui-monospace, Menlo, Consolas, monospace" font-size="13" fill="currentColor" {
                @for (connector, from) in paths {
                    @let (x, y, end) = (left - LANE_WIDTH * (connector.lane + 1) - 6, row_centers[from], row_centers[connector.to]);
                    @let (turn, back) = if end > y { (y + 6, end - 6) } else { (y - 6, end + 6) };
                    @let is_traversed = is_visited(&layout.rows[from]);
                    path fill="none" stroke=(if is_traversed { VISITED_COLOR } else { "#9aa3ad" }) stroke-width=(if is_traversed { 2 } else { 1 })
                        d=(format!("M{} {y}H{}Q{x} {y} {x} {turn}V{back}Q{x} {end} {} {end}H{left}m-6 -4l6 4l-6 4", left + 14, x + 6, x + 6)) {}
                }
                @for (row, y) in layout.rows.iter().zip(&row_centers) {
                    @let color = is_visited(row).then_some(VISITED_COLOR);
                    @match row {
                        Row::State(node) => {
                            @let is_current = visited_path.last().is_some_and(|(_, state)| state.as_str() == node.name());
                            @let length = CHAR_WIDTH * node.name().chars().count() + 20;
                            rect x=(left) y=(y - 13) width=(length) height="26" rx=(if node.is_end() { 13 } else { 5 })
                                fill=(if is_current { VISITED_COLOR } else { "none" }) stroke=(color.unwrap_or("currentColor"))
                                stroke-dasharray=[node.state.is_none().then_some("3 3")] {}
                            text x=(left + 10) y=(y + 4) font-weight="600" fill=[is_current.then_some("#fff")] { (node.name()) }
                            text x=(left + length + 10) y=(y + 4) opacity="0.7" { (node.describe_step()) }
                        }
                        Row::Edge(_, edge) => text x=(left + 20) y=(y + 4) font-size="12" fill=[color] { (edge.label) },
                    }
                }
            }
        }
    }
}
