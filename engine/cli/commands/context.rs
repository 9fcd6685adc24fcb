//! The state that every command receives.

use qd_api::view::TaskView;
use qd_runtime::Home;
use qd_runtime::config::ConfigFile;
use serde::Serialize;

use crate::client::DaemonClient;
use crate::output;

pub struct Context {
    pub client: DaemonClient,
    pub json: bool,
}

impl Context {
    pub fn home(&self) -> &Home {
        &self.client.home
    }

    /// Prints `value` as JSON if `--json` was given, and otherwise as formatted by `format_text`.
    pub fn print<T: Serialize>(&self, value: &T, format_text: impl FnOnce(&T) -> String) {
        if self.json { output::print_json(value) } else { output::print_line(format_text(value).trim_end()) }
    }

    pub fn print_status(&self, task: &TaskView) {
        self.print(task, output::task::format_status);
    }

    /// Prints a warning if the config file is invalid. Tasks keep running, so status commands report it.
    pub fn warn_if_config_invalid(&self) {
        if let Err(error) = ConfigFile::new(self.home()).load() {
            output::print_warning(&error);
        }
    }
}
