//! Workflow diagrams.

mod languages;
mod layout;
mod svg;
mod text;

use qd_core::names::{EventName, StateName};
use qd_core::text::{escape_control_chars, first_line, truncate_chars};
use qd_core::workflow::{Route, State, Step, Transitions, Workflow};

pub use self::svg::VisitedPath;

/// A workflow's reachable states in declaration order, except that the start is first and the ends are last.
pub struct Diagram<'a> {
    nodes: Vec<Node<'a>>,
}

struct Node<'a> {
    /// `None` for the node that represents `[on]`.
    state: Option<(&'a StateName, &'a State)>,
    edges: Vec<Edge<'a>>,
}

struct Edge<'a> {
    event: &'a EventName,
    label: String,
    /// The index of the target in `Diagram::nodes`.
    to: usize,
}

impl<'a> Diagram<'a> {
    pub fn from_workflow(workflow: &'a Workflow) -> Self {
        let mut order = workflow.list_reachable_states();
        order.sort_by_key(|name| {
            (**name != workflow.start, matches!(workflow.states[*name].step, Step::End(_)))
        });
        let create_edges = |on: &'a Transitions| {
            let create_edge = |event, index: usize, route: &Route| {
                let label = match &route.guard {
                    Some(guard) => format!("{event} if {}", truncate_to_line(guard, 48)),
                    None => format!("{event}{}", if index == 0 { "" } else { " otherwise" }),
                };
                Some(Edge { event, label, to: order.iter().position(|name| **name == route.to)? })
            };
            let routes = on.iter().flat_map(|(event, routes)| {
                routes.iter().enumerate().map(move |indexed_route| (event, indexed_route))
            });
            routes.filter_map(|(event, (index, route))| create_edge(event, index, route)).collect()
        };
        let create_node = |name: &&'a StateName| Node {
            state: Some((name, &workflow.states[*name])),
            edges: create_edges(&workflow.states[*name].on),
        };
        let any_state_node =
            (!workflow.on.is_empty()).then(|| Node { state: None, edges: create_edges(&workflow.on) });
        Self { nodes: order.iter().map(create_node).chain(any_state_node).collect() }
    }
}

impl Node<'_> {
    fn name(&self) -> &str {
        self.state.map_or("any state", |(name, _)| name.as_str())
    }

    fn is_end(&self) -> bool {
        self.state.is_some_and(|(_, state)| matches!(state.step, Step::End(_)))
    }

    /// Returns a short description of the state's step and options.
    fn describe_step(&self) -> String {
        let Some((_, state)) = self.state else { return String::new() };
        let step = match &state.step {
            Step::Wait => "waits".into(),
            Step::Agent { class: None, .. } => "agent".into(),
            Step::Agent { class: Some(class), .. } => format!("{class} agent"),
            Step::Command { command, .. } => format!("$ {}", truncate_to_line(&command.to_string(), 32)),
            Step::Action(action) => action.to_string(),
            Step::Ask { .. } => "asks you".into(),
            Step::Sleep { until } => format!("sleeps {}", truncate_to_line(until, 32)),
            Step::Children(children) => {
                format!("children, {} of them", format!("{:?}", children.join).to_lowercase())
            }
            Step::End(ending) => format!("ends as {}", qd_core::task::Status::from(*ending)),
        };
        let options = [
            state.timeout.map(|timeout| format!("up to {}", humantime::format_duration(timeout))),
            state.retry.as_ref().map(|retry| format!("retry ×{}", retry.times)),
            state.lock.as_ref().map(|lock| format!("lock {lock}")),
        ];
        [step].into_iter().chain(options.into_iter().flatten()).collect::<Vec<_>>().join(", ")
    }
}

fn truncate_to_line(text: &str, max_chars: usize) -> String {
    escape_control_chars(&truncate_chars(first_line(text), max_chars)).replace('\t', " ")
}
