//! A project's sandbox exceptions and environment variables.

use qd_core::diagnostic::{Diagnostic, Source};
use qd_core::names::VariableName;
use qd_core::settings::SandboxExceptions;
use qd_core::task::ENV_VARIABLES;
use qd_core::template;
use serde::Deserialize;
use toml::Spanned;

use crate::home::AbsolutePath;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AllowConfig {
    read: Vec<AbsolutePath>,
    write: Vec<AbsolutePath>,
    variables: Vec<VariableName>,
}

impl From<&AllowConfig> for SandboxExceptions {
    fn from(allow: &AllowConfig) -> Self {
        let paths = |paths: &[AbsolutePath]| paths.iter().map(|path| path.0.clone()).collect();
        Self { read: paths(&allow.read), write: paths(&allow.write), variables: allow.variables.clone() }
    }
}

pub(super) fn validate_env_variable(
    source: &Source,
    name: &VariableName,
    value: &Spanned<String>,
) -> Option<Diagnostic> {
    let text = value.get_ref();
    let has_shell_expansion =
        ["$QD_", "${QD_", "$PORT", "${PORT", "$PATH", "${PATH"].iter().any(|pattern| text.contains(pattern));
    let message = match template::find_template_variables(text) {
        _ if name.as_str().starts_with("QD_") => "names that start with `QD_` are the engine's".to_owned(),
        _ if has_shell_expansion => "no shell reads this, so `$` means nothing here".to_owned(),
        _ if text.contains('\0') => "a variable cannot hold a NUL".to_owned(),
        Err(error) => error.to_string(),
        Ok(names) => format!(
            "unknown variable `{}`",
            names.iter().filter(|variable| !ENV_VARIABLES.contains(&variable.as_str())).min()?
        ),
    };
    let help = "write it like \"postgres://localhost:{{ port + 1 }}/{{ name }}\"; it can use `port`, `name` and `id`";
    Some(source.create_diagnostic(value.span(), &message, Some(help)))
}
