//! Validates the workflow graph: every state is reachable, every task can end, and every loop is bounded.

use std::collections::HashSet;
use std::ops::Range;

use indexmap::IndexMap;
use petgraph::algo::{has_path_connecting, kosaraju_scc};
use petgraph::graph::NodeIndex;
use petgraph::visit::{Dfs, EdgeRef, NodeFiltered, Walker};

use super::Validator;
use crate::diagnostic::Source;
use crate::names::StateName;
use crate::text::format_list;
use crate::workflow::graph::{Edge, Graph};
use crate::workflow::{Action, Step, Workflow, outcome};
use crate::{graph, limits, template};

/// The location of a state's definition.
pub(super) struct SourceLocation<'a> {
    pub source: &'a Source,
    pub depth: usize,
    pub span: Range<usize>,
}

type SourceLocations<'a> = IndexMap<&'a StateName, SourceLocation<'a>>;

impl<'a> Validator<'a> {
    pub(super) fn validate_flow(&mut self, workflow: &Workflow, locations: &SourceLocations<'a>) {
        if self.has_max_problems() {
            return;
        }
        let Some(start) = workflow.node_index(&workflow.start) else { return };
        let state_route_count: usize =
            workflow.states.values().flat_map(|state| state.on.values()).map(Vec::len).sum();
        if state_route_count + workflow.states.len() * workflow.on.values().map(Vec::len).sum::<usize>()
            > limits::MAX_ROUTES
        {
            let help = "each route of `[on]` counts once for every state";
            return self.report(
                0..0,
                &format!("the workflow has more than {} routes", limits::MAX_ROUTES),
                Some(help),
            );
        }
        let mut graph = workflow.build_graph();
        let reachable: HashSet<_> = Dfs::new(&graph, start).iter(&graph).collect();
        // An inherited state may be unreachable.
        for node in graph
            .node_indices()
            .filter(|node| !reachable.contains(node) && locations[node.index()].depth == 0)
        {
            let help = "add a transition to it, or remove it";
            self.report_at(
                &locations[node.index()],
                &format!("state `{}` cannot be reached", graph[node]),
                help,
            );
        }
        self.check_dead_ends(workflow, &graph, &reachable, locations);
        graph.retain_edges(|graph, edge| {
            let from = graph.edge_endpoints(edge).expect("the edge is in the graph").0;
            reachable.contains(&from)
                && outcome::is_immediate(&workflow.states[from.index()], graph[edge].event)
        });
        self.check_unbounded_loops(workflow, graph, locations);
    }

    fn report_at(&mut self, location: &SourceLocation<'a>, message: &str, help: &str) {
        self.source = location.source;
        self.depth = location.depth;
        self.report(location.span.clone(), message, Some(help));
    }

    /// Reports each strongly connected component without an exit. Every state that cannot reach an end leads
    /// to one.
    fn check_dead_ends(
        &mut self,
        workflow: &Workflow,
        graph: &Graph<'_>,
        reachable: &HashSet<NodeIndex>,
        locations: &SourceLocations<'a>,
    ) {
        for mut component in kosaraju_scc(graph) {
            component.sort();
            let has_exit = component.iter().any(|node| {
                matches!(workflow.states[node.index()].step, Step::End(_))
                    || self.invalid_states.contains(graph[*node])
                    || graph.neighbors(*node).any(|next| component.binary_search(&next).is_err())
            });
            if !has_exit && reachable.contains(&component[0]) {
                let names = format_list(component.iter().take(10).map(|node| graph[*node]));
                let message = format!(
                    "state{} {names} cannot reach an end",
                    if component.len() == 1 { "" } else { "s" }
                );
                self.report_at(
                    &locations[component[0].index()],
                    &message,
                    "add a transition towards a state with `end`",
                );
            }
        }
    }

    /// Reports unbounded loops. `graph` has only the edges that are taken without waiting.
    fn check_unbounded_loops(
        &mut self,
        workflow: &Workflow,
        mut graph: Graph<'_>,
        locations: &SourceLocations<'a>,
    ) {
        loop {
            let before = graph.edge_count();
            let bounded: HashSet<_> = graph
                .edge_references()
                .filter(|edge| {
                    self.is_bounded(workflow, &graph, edge.weight(), [edge.source(), edge.target()])
                })
                .map(|edge| edge.id())
                .collect();
            graph = graph
                .filter_map(|_, name| Some(*name), |id, edge| (!bounded.contains(&id)).then(|| edge.clone()));
            if graph.edge_count() == before {
                break;
            }
        }
        let does_work = |node: &NodeIndex| {
            let step = &workflow.states[node.index()].step;
            matches!(
                step,
                Step::Agent { .. } | Step::Command { .. } | Step::Children(_) | Step::Action(Action::Check)
            )
        };
        let next = |node: &NodeIndex| graph.neighbors(*node).collect();
        for node in kosaraju_scc(&graph)
            .into_iter()
            .filter_map(|component| component.into_iter().filter(does_work).min())
        {
            if let Some(path) = graph::find_cycle(&node, next(&node), next) {
                let path: Vec<_> = path.iter().map(|node| graph[*node].as_str()).collect();
                let name = path[0];
                let count = if name.contains(['-', '.']) {
                    format!("visits['{name}']")
                } else {
                    format!("visits.{name}")
                };
                let help = format!(
                    "bound it with `<` or `>=`, as in {{ to = \"{name}\", if = \"{count} < 3\" }}, or route it through a wait or a question"
                );
                self.report_at(
                    &locations[node.index()],
                    &format!("this loop could run forever: {}", path.join(" → ")),
                    &help,
                );
            }
        }
    }

    /// Returns whether guards disable `edge` after enough visits to a state that is on every loop through it.
    fn is_bounded(
        &self,
        workflow: &Workflow,
        graph: &Graph<'_>,
        edge: &Edge<'_>,
        [from, to]: [NodeIndex; 2],
    ) -> bool {
        const LARGE_VISIT_COUNT: u32 = 1_000_000_000;
        let is_on_every_loop = |counted: NodeIndex| {
            [from, to].contains(&counted)
                || !has_path_connecting(&NodeFiltered::from_fn(graph, |node| node != counted), to, from, None)
        };
        // A clause that reads no visit count can have either value.
        let is_clause_constant = |clause: &str, expected: bool| {
            let tokens: HashSet<_> =
                clause.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c)).collect();
            let is_counted = |name: &&StateName| {
                tokens.contains("visits") && name.as_str().split('.').all(|part| tokens.contains(part))
            };
            let counted: Vec<_> = workflow
                .states
                .keys()
                .filter(is_counted)
                .filter(|name| workflow.node_index(name).is_some_and(is_on_every_loop))
                .collect();
            let visit_count = |state: &str| {
                if counted.iter().any(|name| name.as_str() == state) { LARGE_VISIT_COUNT } else { 0 }
            };
            // A clause that cannot be evaluated on the sample values is assumed to be a bound.
            !counted.is_empty()
                && template::evaluate_guard(clause, &self.symbols.sample_variables(visit_count))
                    .unwrap_or(expected)
                    == expected
        };
        edge.route
            .guard
            .as_ref()
            .is_some_and(|guard| template::is_constant(guard, false, &is_clause_constant))
            || edge
                .preceding_guards
                .iter()
                .any(|guard| template::is_constant(guard, true, &is_clause_constant))
    }
}
