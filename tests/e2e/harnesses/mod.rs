//! Harness adapters, with the real programs against a scripted model.

mod acp;
mod claude;
mod conformance;

use crate::common::TestEnvironment;
use crate::common::model::{FakeModel, ModelResponse};

/// Creates an environment whose only harness is the real `harness`, connected to a model that returns `responses`.
fn create_env_with_model(
    harness: &str,
    responses: impl IntoIterator<Item = ModelResponse>,
) -> (TestEnvironment, FakeModel) {
    let mut env = TestEnvironment::without_project();
    let model = FakeModel::start(harness, &mut env, responses);
    env.add_project("--check 'test -f hello.txt'");
    (env, model)
}
