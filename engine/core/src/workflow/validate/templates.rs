//! Validates prompts and guards: their syntax, their variables and their termination.

use indexmap::IndexSet;
use serde_json::{Map, Value, json};
use toml::Spanned;

use super::Validator;
use crate::diagnostic::suggest_name;
use crate::template::{self, Variables};
use crate::workflow::InputKind;
use crate::workflow::file::WorkflowFile;
use crate::workflow::variables::{self, VARIABLES};

/// The maximum number of templates per workflow that are test-rendered. The others are bounded at run time.
const MAX_TRIAL_RENDERS: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    Template,
    /// A template that can also read `item` and `index`.
    ItemTemplate,
    Guard,
}

/// The names that a workflow's files declare.
pub(super) struct SymbolTable<'a> {
    pub states: IndexSet<&'a str>,
    results: IndexSet<&'a str>,
    /// Each input, with its default or else a value of its type.
    inputs: Map<String, Value>,
    trial_count: usize,
}

impl<'a> SymbolTable<'a> {
    pub fn from_files(files: impl DoubleEndedIterator<Item = &'a WorkflowFile>) -> Self {
        let mut known =
            Self { states: IndexSet::new(), results: IndexSet::new(), inputs: Map::new(), trial_count: 0 };
        for file in files.rev() {
            known.states.extend(file.states.keys().map(|name| name.get_ref().as_str()));
            known.results.extend(
                file.states.values().filter_map(|state| Some(state.result.as_ref()?.get_ref().as_str())),
            );
            for (name, input) in &file.inputs {
                let sample = match input.kind {
                    Some(InputKind::Integer | InputKind::Number) => json!(1),
                    Some(InputKind::Boolean) => json!(true),
                    Some(InputKind::List) => json!([]),
                    Some(InputKind::String) | None => json!(""),
                };
                known.inputs.insert(
                    name.get_ref().to_string(),
                    input.default.clone().map_or(sample, Spanned::into_inner),
                );
            }
        }
        known
    }

    /// Returns sample variables for a test render. `visits` returns the visit count of a state.
    pub fn sample_variables(&self, visits: impl Fn(&str) -> u32) -> Variables {
        let visits: Map<_, _> =
            self.states.iter().map(|state| ((*state).to_owned(), visits(state).into())).collect();
        Variables::default().with("visits", visits).with("inputs", self.inputs.clone()).with("brief", "")
    }

    /// Returns the valid members of the variable at `path`, or `None` if any member is valid.
    fn get_members(&self, path: &[&str], syntax: Syntax) -> Option<Vec<&str>> {
        Some(match path {
            [] if syntax == Syntax::ItemTemplate => [&VARIABLES[..], &["item", "index"]].concat(),
            [] => VARIABLES.into(),
            ["inputs"] => self.inputs.keys().map(String::as_str).collect(),
            ["visits"] => self.states.iter().copied().collect(),
            ["results"] => self.results.iter().copied().collect(),
            ["task"] => variables::TASK_FIELDS.into(),
            ["project"] => variables::PROJECT_FIELDS.into(),
            ["last"] | ["results", _] => variables::EVENT_FIELDS.into(),
            _ => return None,
        })
    }
}

impl Validator<'_> {
    pub(super) fn validate_template(&mut self, text: &Spanned<String>, syntax: Syntax) -> String {
        let source = text.get_ref();
        let find_variables = if syntax == Syntax::Guard {
            template::find_guard_variables
        } else {
            template::find_template_variables
        };
        match find_variables(source) {
            _ if self.has_max_problems() => {}
            Err(error) => self.report(text.span(), &error.to_string(), None),
            Ok(paths) => {
                let problem_count = self.problems.len();
                for path in &paths {
                    self.check_variable(text, path, syntax);
                }
                self.symbols.trial_count += 1;
                if self.problems.len() == problem_count && self.symbols.trial_count <= MAX_TRIAL_RENDERS {
                    let samples = self.symbols.sample_variables(|_| 0);
                    let error = if syntax == Syntax::Guard {
                        template::evaluate_guard(source, &samples).err()
                    } else {
                        template::render(source, &samples).err()
                    };
                    // The sample values may have caused any other error.
                    if let Some(error) = error
                        && error.is_unconditional
                    {
                        self.report(text.span(), &error.to_string(), None);
                    }
                }
            }
        }
        source.clone()
    }

    fn check_variable(&mut self, text: &Spanned<String>, path: &str, syntax: Syntax) {
        let parts: Vec<_> = path.split('.').collect();
        let unknown = (0..parts.len()).find_map(|depth| {
            Some((depth, self.symbols.get_members(&parts[..depth], syntax)?))
                .filter(|(_, known)| !known.contains(&parts[depth]))
        });
        let Some((depth, known)) = unknown else { return };
        let name = parts[..=depth].join(".");
        let source_text = &self.source.text()[text.span()];
        // Jinja reads `visits.in-review` as a subtraction.
        let hyphenated = known.iter().find(|candidate| {
            candidate.contains('-') && source_text.contains(&format!("{}.{candidate}", parts[0]))
        });
        let help = match hyphenated {
            Some(suggestion) => Some(format!("write it as {}['{suggestion}']", parts[0])),
            None if known.is_empty() && parts[0] == "results" => {
                Some(format!("give a state `result = \"{}\"`", parts[1]))
            }
            None if known.is_empty() => Some(format!("declare it as [{name}]")),
            None => suggest_name(parts[depth], known),
        };
        let span = source_text.find(&name).map_or(text.span(), |offset| {
            text.span().start + offset..text.span().start + offset + name.len()
        });
        self.report(span, &format!("unknown variable `{name}`"), help.as_deref());
    }
}
