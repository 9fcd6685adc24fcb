//! Renders a diagram as text for a terminal.

use std::fmt::Write;

use super::Diagram;
use super::layout::Row;

impl Diagram<'_> {
    pub fn to_text(&self) -> String {
        let layout = self.compute_layout();
        let width = 2 * layout.lane_count + 1;
        let mut gutter = vec![vec![' '; width]; layout.rows.len()];
        let column = |lane: usize| width - 3 - 2 * lane;
        for connector in &layout.connectors {
            let (top, bottom) = connector.extent();
            gutter[top..=bottom].iter_mut().for_each(|row| row[column(connector.lane)] = '│');
        }
        for connector in &layout.connectors {
            let (top, bottom) = connector.extent();
            for row in connector.from.iter().chain([&connector.to]) {
                let cells = &mut gutter[*row][column(connector.lane)..];
                cells.fill('─');
                cells[0] = if *row == top {
                    '╭'
                } else if *row == bottom {
                    '╰'
                } else {
                    '├'
                };
            }
            gutter[connector.to][width - 1] = '▶';
        }
        let mut text = String::new();
        for (row, gutter) in layout.rows.iter().zip(gutter) {
            let label = match row {
                Row::State(node) => {
                    format!(
                        " {} {}  {}",
                        if node.is_end() { '◉' } else { '●' },
                        node.name(),
                        node.describe_step()
                    )
                }
                Row::Edge(_, edge) => format!("──── {} → {}", edge.label, self.nodes[edge.to].name()),
            };
            let _ = writeln!(text, "{}{}", String::from_iter(gutter), label.trim_end());
        }
        text
    }
}
