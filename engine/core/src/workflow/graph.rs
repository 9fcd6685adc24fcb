//! A workflow as a directed graph of states and transitions.

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Walker};

use super::{Route, Workflow, outcome};
use crate::names::{EventName, StateName};

/// A graph whose nodes are the workflow's states, in declaration order.
pub(super) type Graph<'a> = DiGraph<&'a StateName, Edge<'a>>;

#[derive(Debug, Clone)]
pub(super) struct Edge<'a> {
    pub event: &'a EventName,
    pub route: &'a Route,
    /// The guards that are evaluated before this route's.
    pub preceding_guards: Vec<&'a str>,
}

impl Workflow {
    pub(super) fn node_index(&self, state: &StateName) -> Option<NodeIndex> {
        self.states.get_index_of(state).map(NodeIndex::new)
    }

    /// Returns the routes for `event` in `state`, up to and including the first without a guard.
    pub(crate) fn routes<'a>(
        &'a self,
        state: &StateName,
        event: &EventName,
    ) -> impl Iterator<Item = &'a Route> + use<'a> {
        let mut is_reachable = true;
        let routes = self.states[state].on.get(event).into_iter().chain(self.on.get(event)).flatten();
        routes.take_while(move |route| std::mem::replace(&mut is_reachable, route.guard.is_some()))
    }

    /// Returns the events that can cause a transition out of `state`.
    pub fn events<'a>(&'a self, state: &StateName) -> impl Iterator<Item = &'a EventName> + use<'a> {
        let state = &self.states[state];
        let shared =
            self.on.keys().filter(|event| !state.on.contains_key(*event) && outcome::can_occur(state, event));
        state.on.keys().chain(shared)
    }

    /// Returns the signals that can cause a transition out of the state `name`.
    pub fn signals(&self, name: &StateName) -> impl Iterator<Item = &EventName> {
        let state = &self.states[name];
        self.events(name)
            .filter(|event| !outcome::is_reserved(event) && state.choices().all(|choice| choice != *event))
    }

    /// Returns the states that can be reached from the start, in declaration order.
    pub fn list_reachable_states(&self) -> Vec<&StateName> {
        let graph = self.build_graph();
        let start = self.node_index(&self.start).expect("the start is a state of the workflow");
        let mut reachable: Vec<_> = Dfs::new(&graph, start).iter(&graph).collect();
        reachable.sort();
        reachable.into_iter().map(|node| graph[node]).collect()
    }

    pub(super) fn build_graph(&self) -> Graph<'_> {
        let mut graph = Graph::new();
        let nodes: Vec<_> = self.states.keys().map(|name| graph.add_node(name)).collect();
        for (name, from) in self.states.keys().zip(nodes) {
            for event in self.events(name) {
                let mut earlier = Vec::new();
                for route in self.routes(name, event) {
                    if let Some(to) = self.node_index(&route.to) {
                        graph.add_edge(from, to, Edge { event, route, preceding_guards: earlier.clone() });
                    }
                    earlier.extend(route.guard.as_deref());
                }
            }
        }
        graph
    }
}
