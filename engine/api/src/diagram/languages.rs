//! Renders a diagram as Mermaid or DOT. Node ids are indexes, so no state name can be parsed as a keyword.

use std::fmt::Write;

use super::Diagram;

impl Diagram<'_> {
    pub fn to_mermaid(&self) -> String {
        let escape = |text: &str| -> String {
            let escape_char =
                |c: char| if "\"#&<>`".contains(c) { format!("#{};", u32::from(c)) } else { c.into() };
            text.chars().map(escape_char).collect()
        };
        let mut text = String::from("flowchart TD\n    start((start)) --> s0\n");
        for (index, node) in self.nodes.iter().enumerate() {
            let (open, close) = if node.is_end() { ("([", "])") } else { ("[", "]") };
            let _ = writeln!(
                text,
                "    s{index}{open}\"{}<br>{}\"{close}",
                escape(node.name()),
                escape(&node.describe_step())
            );
            for edge in &node.edges {
                let arrow = if node.state.is_some() { "-->" } else { "-.->" };
                let _ = writeln!(text, "    s{index} {arrow}|\"{}\"| s{}", escape(&edge.label), edge.to);
            }
        }
        text
    }

    pub fn to_dot(&self) -> String {
        let escape = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
        let mut text = String::from(
            "digraph {\n    node [shape=box, style=rounded]\n    start [shape=point]\n    start -> s0\n",
        );
        for (index, node) in self.nodes.iter().enumerate() {
            let name = escape(node.name());
            let summary = escape(&node.describe_step());
            let peripheries = if node.is_end() { 2 } else { 1 };
            let _ = writeln!(text, "    s{index} [label=\"{name}\\n{summary}\", peripheries={peripheries}]");
            for edge in &node.edges {
                let style = if node.state.is_some() { "" } else { ", style=dashed" };
                let _ =
                    writeln!(text, "    s{index} -> s{} [label=\"{}\"{style}]", edge.to, escape(&edge.label));
            }
        }
        text + "}\n"
    }
}
