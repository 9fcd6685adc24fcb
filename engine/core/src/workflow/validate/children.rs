//! Validates a `children` step and the dependencies among its children.

use serde_json::Value;
use toml::Spanned;

use super::Validator;
use super::templates::Syntax;
use crate::diagnostic::suggest_name;
use crate::names::WorkflowName;
use crate::workflow::file::{ChildTable, NameOrTables, StateTable};
use crate::workflow::{Child, Children};
use crate::{graph, limits};

impl Validator<'_> {
    pub(super) fn validate_children(
        &mut self,
        given: &Spanned<NameOrTables<WorkflowName, ChildTable>>,
        state: &StateTable,
    ) -> Children {
        let single_table;
        let tables = match given.get_ref() {
            NameOrTables::Tables(tables) => &tables[..],
            NameOrTables::Name(name) => {
                single_table = [ChildTable {
                    workflow: Some(Spanned::new(given.span(), name.clone())),
                    ..ChildTable::default()
                }];
                &single_table
            }
        };
        if !(1..=limits::MAX_CHILDREN).contains(&tables.len()) {
            self.report(
                given.span(),
                &format!("a step has from 1 to {} children", limits::MAX_CHILDREN),
                None,
            );
        }
        let tables = &tables[..tables.len().min(limits::MAX_CHILDREN)];
        let each: Vec<_> =
            tables.iter().map(|table| self.validate_child(table, tables, state.for_each.is_some())).collect();
        self.check_sibling_cycles(tables, &each);
        Children {
            each,
            for_each: state.for_each.as_ref().map(|list| self.validate_template(list, Syntax::Guard)),
            join: state.join.clone().map_or_default(Spanned::into_inner),
            max_parallel: state.max_parallel.clone().map(Spanned::into_inner),
        }
    }

    fn validate_child(&mut self, table: &ChildTable, siblings: &[ChildTable], has_item: bool) -> Child {
        if let Some(name) = table.workflow.as_ref().filter(|name| !(self.workflow_exists)(name.get_ref())) {
            self.report(
                name.span(),
                &format!("there is no workflow `{}`", name.get_ref()),
                Some("`qd workflow ls` lists them"),
            );
        }
        let names =
            || siblings.iter().map(|sibling| sibling.name.as_ref().map(|name| name.get_ref().as_str()));
        let mut after = Vec::new();
        for name in &table.after {
            let previous_count = after.len();
            after.extend(
                names()
                    .enumerate()
                    .filter(|(_, sibling_name)| *sibling_name == Some(name.get_ref()))
                    .map(|(index, _)| index),
            );
            if after.len() == previous_count {
                let help =
                    suggest_name(name.get_ref(), names().flatten()).unwrap_or("give it that `name`".into());
                self.report(name.span(), &format!("no sibling is named `{}`", name.get_ref()), Some(&help));
            }
        }
        let syntax = if has_item { Syntax::ItemTemplate } else { Syntax::Template };
        let mut template =
            |text: &Option<Spanned<String>>| text.as_ref().map(|text| self.validate_template(text, syntax));
        let mut child = Child {
            brief: template(&table.brief)
                .unwrap_or(if has_item { "{{ item }}" } else { "{{ brief }}" }.into()),
            workflow: table.workflow.clone().map(Spanned::into_inner),
            project: template(&table.project),
            class: template(&table.class),
            harness: template(&table.harness),
            model: template(&table.model),
            effort: template(&table.effort),
            inputs: Default::default(),
            after,
        };
        for (name, value) in &table.inputs {
            if let Value::String(text) = value.get_ref() {
                self.validate_template(&Spanned::new(value.span(), text.clone()), syntax);
            }
            child.inputs.insert(name.clone(), value.get_ref().clone());
        }
        child
    }

    fn check_sibling_cycles(&mut self, tables: &[ChildTable], each: &[Child]) {
        let after = |index: &usize| each[*index].after.clone();
        if let Some(cycle) = (0..each.len()).find_map(|index| graph::find_cycle(&index, after(&index), after))
        {
            let names: Vec<_> = cycle
                .iter()
                .filter_map(|index| Some(tables[*index].name.as_ref()?.get_ref().as_str()))
                .collect();
            let message = format!("these children wait for each other: {}", names.join(" → "));
            self.report(tables[cycle[0]].after[0].span(), &message, None);
        }
    }
}
