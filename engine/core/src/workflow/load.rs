//! Reads a workflow and those that it extends.

use super::Workflow;
use super::file::WorkflowFile;
use super::validate::{Layer, validate};
use crate::diagnostic::{Diagnostic, Source};
use crate::limits;
use crate::names::WorkflowName;

/// Loads the workflow in `source`, or reports all of its errors.
///
/// `find` returns the files with a given name, in order of precedence. `extends` uses the first that is not
/// already in the chain, so a workflow can extend the built-in workflow that it overrides.
pub fn load<E: From<Diagnostic>>(
    source: Source,
    mut find: impl FnMut(&WorkflowName) -> Result<Vec<Source>, E>,
) -> Result<Workflow, E> {
    let chain = read_chain(source, &mut find)?;
    Ok(validate(&chain, &mut |name| !find(name).is_ok_and(|found| found.is_empty()))?)
}

fn read_chain<E: From<Diagnostic>>(
    mut source: Source,
    mut find: impl FnMut(&WorkflowName) -> Result<Vec<Source>, E>,
) -> Result<Vec<Layer>, E> {
    let mut chain: Vec<Layer> = Vec::new();
    loop {
        let parsed = source.parse_partial::<WorkflowFile>()?;
        let parent = parsed.value.extends.clone();
        chain.push(Layer { source: source.clone(), parsed });
        let Some(parent) = parent else { return Ok(chain) };
        let problem = |reason: &str| {
            source.create_diagnostic(
                parent.span(),
                &format!("cannot extend `{}`: {reason}", parent.get_ref()),
                None,
            )
        };
        let found = find(parent.get_ref())?;
        if found.is_empty() {
            return Err(problem("there is no such workflow").into());
        }
        if chain.len() == limits::MAX_EXTENDS_DEPTH {
            return Err(
                problem(&format!("the chain would exceed {} workflows", limits::MAX_EXTENDS_DEPTH)).into()
            );
        }
        let unseen =
            found.into_iter().find(|found| chain.iter().all(|seen| seen.source.text() != found.text()));
        source = unseen.ok_or_else(|| problem("it would extend itself"))?;
    }
}
