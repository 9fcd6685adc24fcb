//! Validates a single state: its step, its options and the events that it handles.

use std::ops::Range;
use std::time::Duration;

use toml::Spanned;

use super::Validator;
use super::templates::Syntax;
use crate::diagnostic::{find_closest_match, suggest_name};
use crate::limits;
use crate::names::{EventName, StateName};
use crate::text::format_list;
use crate::workflow::file::{NameOrTables, OnTable, RetryTable, Routes, StateTable};
use crate::workflow::{Action, Retry, Route, State, Step, Transitions, WakeTime, outcome};

/// Common synonyms of `ok`, and below, of `failed`.
const OK_SYNONYMS: &str = "okay success succeeded successful pass passed complete completed finished green";
const FAILED_SYNONYMS: &str = "fail fails failure error errored red";

impl Validator<'_> {
    pub(super) fn validate_state(&mut self, name: &Spanned<StateName>, table: &StateTable) -> State {
        let state_name = name.get_ref();
        let problem_count = self.problems.len();
        let on = self.validate_transitions(&table.on, &format!("state `{state_name}` leads to"));
        let is_valid = !self.invalid_states.contains(state_name);
        if self.problems.len() > problem_count {
            self.invalid_states.insert(state_name.clone());
        }
        let step = self.validate_step(name, table);
        let result = table.result.clone().map(Spanned::into_inner);
        let mut state =
            State { step, timeout: table.timeout, retry: None, result, lock: table.lock.clone(), on };
        state.retry = table.retry.as_ref().map(|retry| self.validate_retry(retry, &state));
        if is_valid {
            self.check_options(table);
            self.check_state_consistency(name, &state);
            for event in table.on.keys() {
                self.check_event(event, state_name, &state);
            }
        }
        state
    }

    fn validate_step(&mut self, name: &Spanned<StateName>, table: &StateTable) -> Step {
        let steps = [
            table.agent.as_ref().map(|prompt| Step::Agent {
                prompt: self.validate_template(prompt, Syntax::Template),
                class: table.class.clone().map(Spanned::into_inner),
            }),
            table.command.clone().map(|command| Step::Command {
                command,
                output: table.output.clone().map_or_default(Spanned::into_inner),
                repeatable: table.repeatable.clone().is_some_and(Spanned::into_inner),
            }),
            table.action.map(Step::Action),
            table
                .ask
                .as_ref()
                .map(|ask| Step::Ask { question: self.validate_template(ask, Syntax::Template) }),
            table.sleep.as_ref().map(|sleep| self.validate_sleep(sleep)),
            table.children.as_ref().map(|children| Step::Children(self.validate_children(children, table))),
            table.end.map(Step::End),
        ];
        let mut steps = steps.into_iter().flatten();
        let step = steps.next().unwrap_or(Step::Wait);
        if steps.next().is_some() {
            let help = "keep one of `agent`, `command`, `action`, `ask`, `sleep`, `children` and `end`";
            self.report_invalid_state(name, "has more than one step", help);
        }
        step
    }

    fn validate_sleep(&mut self, sleep: &Spanned<String>) -> Step {
        if let Some(Err(message)) =
            (!sleep.get_ref().contains('{')).then(|| sleep.get_ref().parse::<WakeTime>())
        {
            self.report(sleep.span(), &message.to_string(), None);
        }
        Step::Sleep { until: self.validate_template(sleep, Syntax::Template) }
    }

    fn validate_retry(&mut self, table: &Spanned<RetryTable>, state: &State) -> Retry {
        let RetryTable { times, delay, factor, max_delay, on } = table.get_ref();
        let delay = delay.unwrap_or(Duration::from_secs(10));
        let factor = factor.unwrap_or(2.0);
        let message = match state.step {
            _ if times.get() > limits::MAX_RETRIES => {
                Some(format!("a step can be retried at most {} times", limits::MAX_RETRIES))
            }
            _ if !(1.0..=100.0).contains(&factor) => Some("`factor` must be from 1 to 100".into()),
            Step::Agent { .. } | Step::Command { .. } | Step::Action(Action::Check) => None,
            _ => Some("`retry` needs `agent`, `command` or the action `check`".into()),
        };
        if let Some(message) = &message {
            self.report(table.span(), message, None);
        }
        for event in on
            .iter()
            .flatten()
            .filter(|event| ![outcome::FAILED, outcome::TIMEOUT].contains(&event.get_ref().as_str()))
        {
            self.report(
                event.span(),
                &format!("`{}` cannot be retried", event.get_ref()),
                Some("choose from `failed`, `timeout`"),
            );
        }
        let on = on.clone().map(|on| on.into_iter().map(Spanned::into_inner).collect());
        Retry {
            times: times.get(),
            delay,
            factor,
            max_delay: max_delay.unwrap_or(delay.max(Duration::from_secs(3600))),
            on: on.unwrap_or_else(|| vec![EventName::builtin(outcome::FAILED)]),
        }
    }

    fn check_options(&mut self, table: &StateTable) {
        let agent = ("agent", table.agent.is_some());
        let command = ("command", table.command.is_some());
        let children = ("children", table.children.is_some());
        for (option, span, (step, has_step)) in [
            ("class", table.class.as_ref().map(Spanned::span), agent),
            ("output", table.output.as_ref().map(Spanned::span), command),
            ("repeatable", table.repeatable.as_ref().map(Spanned::span), command),
            ("for-each", table.for_each.as_ref().map(Spanned::span), children),
            ("join", table.join.as_ref().map(Spanned::span), children),
            ("max-parallel", table.max_parallel.as_ref().map(Spanned::span), children),
        ] {
            if let Some(span) = span
                && !has_step
            {
                self.report(span, &format!("`{option}` needs `{step}`"), None);
            }
        }
    }

    fn check_state_consistency(&mut self, name: &Spanned<StateName>, state: &State) {
        let has_options = state.timeout.is_some() || state.lock.is_some() || state.result.is_some();
        match state.step {
            Step::End(_) if !state.on.is_empty() || has_options => {
                self.report_invalid_state(
                    name,
                    "is an end, so it can have nothing else",
                    "remove the rest, or `end`",
                );
            }
            Step::Children(_) if state.lock.is_some() => {
                self.report_invalid_state(
                    name,
                    "would hold a lock that its children may wait for",
                    "put `lock` on the children's own steps",
                );
            }
            Step::Wait if state.on.is_empty() && state.timeout.is_none() && self.shared_events.is_empty() => {
                self.report_invalid_state(
                    name,
                    "does nothing and leads nowhere",
                    "give it a step, an `on` transition, or `end = \"done\"`",
                );
            }
            Step::Ask { .. } if state.choices().next().is_none() => {
                self.report_invalid_state(
                    name,
                    "asks a question but offers no choice",
                    "its choices are its `on` keys: on.yes = \"…\"",
                );
            }
            _ => {}
        }
    }

    fn report_invalid_state(&mut self, name: &Spanned<StateName>, message: &str, help: &str) {
        self.invalid_states.insert(name.get_ref().clone());
        self.report(name.span(), &format!("state `{}` {message}", name.get_ref()), Some(help));
    }

    /// Reports an `event` that resembles an unhandled outcome. Any other name can be a signal or a choice.
    fn check_event(&mut self, event: &Spanned<EventName>, name: &StateName, state: &State) {
        let given = event.get_ref();
        let raised = outcome::get_step_outcomes(&state.step);
        let unhandled: Vec<_> = raised
            .iter()
            .copied()
            .filter(|outcome| !state.on.contains_key(*outcome) && !self.shared_events.contains(outcome))
            .collect();
        let synonym = |outcome: &&str| {
            let synonyms = if *outcome == outcome::FAILED { FAILED_SYNONYMS } else { OK_SYNONYMS };
            !state.has_choices()
                && [outcome::OK, outcome::FAILED].contains(outcome)
                && find_closest_match(given.as_str(), synonyms.split(' ').chain([*outcome]), 0.65).is_some()
        };
        let suggestion =
            find_closest_match(given.as_str(), unhandled.iter().copied().chain(outcome::FORGE_EVENTS), 0.7);
        let help = match (&state.step, outcome::is_reserved(given)) {
            (Step::End(_), _) => return,
            _ if given.as_str() == outcome::TIMEOUT && state.timeout.is_none() => {
                "give the state a `timeout`".to_owned()
            }
            (Step::Ask { .. }, _) => return,
            (_, true)
                if outcome::can_occur(state, given) || outcome::FORGE_EVENTS.contains(&given.as_str()) =>
            {
                return;
            }
            // A worker can report this outcome, but only if its prompt says so.
            (Step::Agent { .. }, true) if !unhandled.contains(&outcome::DONE) => return,
            (Step::Wait, true) => {
                "a state with no step waits for signals, which cannot have an outcome's name".to_owned()
            }
            (_, true) => format!("its step raises {}", format_list(raised)),
            (_, false) => match suggestion.or(unhandled.iter().copied().find(synonym)) {
                Some(suggestion) => format!("did you mean `{suggestion}`?"),
                None => return,
            },
        };
        self.report(event.span(), &format!("state `{name}` has no outcome `{given}`"), Some(&help));
    }

    pub(super) fn validate_transitions(&mut self, table: &OnTable, message_prefix: &str) -> Transitions {
        let mut routes = |routes: &Spanned<Routes>| match routes.get_ref() {
            NameOrTables::Name(to) => {
                vec![Route { to: self.resolve_target(to, routes.span(), message_prefix), guard: None }]
            }
            NameOrTables::Tables(tables) => {
                if let Some(unreachable) = tables.iter().skip_while(|route| route.guard.is_some()).nth(1) {
                    self.report(
                        unreachable.to.span(),
                        "this route is never taken",
                        Some("the one before it has no `if`"),
                    );
                }
                let route = |route: &crate::workflow::file::RouteTable| Route {
                    to: self.resolve_target(route.to.get_ref(), route.to.span(), message_prefix),
                    guard: route.guard.as_ref().map(|guard| self.validate_template(guard, Syntax::Guard)),
                };
                tables.iter().map(route).collect()
            }
        };
        table.iter().map(|(event, to)| (event.get_ref().clone(), routes(to))).collect()
    }

    /// Returns `name`, or reports it and returns the closest state name, so that one typo causes one error.
    pub(super) fn resolve_target(
        &mut self,
        name: &StateName,
        span: Range<usize>,
        message_prefix: &str,
    ) -> StateName {
        if self.symbols.states.contains(name.as_str()) || self.has_max_problems() {
            return name.clone();
        }
        let known = self.symbols.states.clone();
        let help = suggest_name(name.as_str(), known.iter().copied());
        self.report(span, &format!("{message_prefix} `{name}`, which does not exist"), help.as_deref());
        find_closest_match(name.as_str(), known, 0.5)
            .and_then(|suggestion| suggestion.parse().ok())
            .unwrap_or_else(|| name.clone())
    }
}
