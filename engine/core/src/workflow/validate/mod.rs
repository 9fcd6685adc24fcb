//! Builds a workflow from its files, and collects all validation errors.

mod children;
mod control_flow;
mod states;
mod templates;

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use indexmap::IndexMap;
use toml::Spanned;

use self::templates::SymbolTable;
use super::file::{BudgetTable, InputTable, WorkflowFile};
use super::{Budget, Input, InputKind, Transitions, Workflow};
use crate::diagnostic::{Diagnostic, PartialParse, Source};
use crate::limits;
use crate::names::{StateName, WorkflowName};

/// One file in an `extends` chain.
pub(super) struct Layer {
    pub source: Source,
    pub parsed: PartialParse<WorkflowFile>,
}

struct Validator<'a> {
    /// The file being validated. `depth` is its index in the chain.
    source: &'a Source,
    depth: usize,
    /// The keys of `[on]`, from every file.
    shared_events: HashSet<&'a str>,
    symbols: SymbolTable<'a>,
    workflow_exists: &'a mut dyn FnMut(&WorkflowName) -> bool,
    /// States with an invalid entry, whose outgoing transitions may therefore be incomplete.
    invalid_states: HashSet<StateName>,
    problems: Vec<(usize, Diagnostic)>,
}

/// Builds a workflow from `chain`, which starts with the extending file. `workflow_exists` looks up a name.
pub(super) fn validate(
    chain: &[Layer],
    workflow_exists: &mut dyn FnMut(&WorkflowName) -> bool,
) -> Result<Workflow, Diagnostic> {
    let files = || chain.iter().map(|layer| &layer.parsed.value);
    let mut validator = Validator {
        source: &chain[0].source,
        depth: 0,
        shared_events: files()
            .flat_map(|file| file.on.keys())
            .map(|event| event.get_ref().as_str())
            .collect(),
        symbols: SymbolTable::from_files(files()),
        workflow_exists,
        invalid_states: HashSet::new(),
        problems: Vec::new(),
    };
    if validator.symbols.states.len() > limits::MAX_STATES {
        return Err(validator.source.create_diagnostic(
            0..0,
            &format!("the workflow has more than {} states", limits::MAX_STATES),
            None,
        ));
    }
    let mut description = None;
    let mut start = None;
    let mut budget = None;
    let mut inputs = BTreeMap::new();
    let mut on = Transitions::new();
    let mut states = IndexMap::new();
    let mut locations = IndexMap::new();
    for (depth, Layer { source, parsed }) in chain.iter().enumerate().rev() {
        validator.source = source;
        validator.depth = depth;
        validator.problems.extend(parsed.problems.iter().map(|problem| (depth, problem.clone())));
        let file = &parsed.value;
        description = file.description.clone().or(description);
        budget = file.budget.as_ref().map(|table| validator.validate_budget(table)).or(budget);
        start = file
            .start
            .as_ref()
            .map(|name| validator.resolve_target(name.get_ref(), name.span(), "the workflow starts in"))
            .or(start);
        inputs.extend(
            file.inputs.iter().map(|(name, input)| (name.get_ref().clone(), validator.validate_input(input))),
        );
        on.extend(validator.validate_transitions(&file.on, "`[on]` leads to"));
        for (name, table) in &file.states {
            if parsed.has_removed_entry_under(&["states", name.get_ref().as_str()]) {
                validator.invalid_states.insert(name.get_ref().clone());
            }
            states.insert(name.get_ref().clone(), validator.validate_state(name, table));
            locations
                .insert(name.get_ref(), control_flow::SourceLocation { source, depth, span: name.span() });
        }
    }
    if start.is_none() && !chain.iter().any(|layer| layer.parsed.has_removed_entry_under(&[])) {
        validator.report(
            0..0,
            "the workflow has no `start`",
            Some("name the first state at the top: start = \"…\""),
        );
    }
    let workflow = start.map(|start| Workflow {
        description: description.unwrap_or_default(),
        start,
        budget,
        inputs,
        on,
        states,
    });
    if let Some(workflow) = &workflow {
        validator.validate_flow(workflow, &locations);
    }
    validator.problems.sort_by_key(|(depth, problem)| (*depth, problem.position()));
    match (
        Diagnostic::combine(validator.problems.into_iter().map(|(_, problem)| problem).collect()),
        workflow,
    ) {
        (None, Some(workflow)) => Ok(workflow),
        (problems, _) => Err(problems.expect("a missing start has been reported")),
    }
}

impl Validator<'_> {
    fn has_max_problems(&self) -> bool {
        self.problems.len() >= Diagnostic::MAX_PROBLEMS
    }

    fn report(&mut self, span: Range<usize>, message: &str, help: Option<&str>) {
        if !self.has_max_problems() {
            self.problems.push((self.depth, self.source.create_diagnostic(span, message, help)));
        }
    }

    fn validate_budget(&mut self, table: &Spanned<BudgetTable>) -> Budget {
        let BudgetTable { tokens, cost } = *table.get_ref();
        let cost = cost.map(|dollars| (dollars * 1e6).round() as u64);
        if tokens == Some(0) || cost == Some(0) {
            self.report(table.span(), "this budget allows nothing", Some("give `tokens` or `cost` above 0"));
        }
        Budget { tokens, cost }
    }

    fn validate_input(&mut self, table: &InputTable) -> Input {
        let default = table.default.as_ref().map(|default| default.get_ref().clone());
        let choices = table.choices.clone().map_or_default(Spanned::into_inner);
        let kind = table
            .kind
            .or_else(|| InputKind::from_value(default.as_ref().or(choices.first())?))
            .unwrap_or(InputKind::String);
        if let Some(declared) = &table.choices
            && !choices.iter().all(|choice| kind.matches(choice))
        {
            self.report(declared.span(), &format!("each choice must be {}", kind.describe()), None);
        }
        let input = Input { kind, default, choices, description: table.description.clone() };
        if let Some(default) = table.default.as_ref().filter(|default| !input.accepts(default.get_ref())) {
            self.report(default.span(), &format!("this default is not {}", input.describe()), None);
        }
        input
    }
}
