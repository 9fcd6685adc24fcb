//! Queries `quota-axi` and `cswap` on a machine.

use std::time::Duration;

use etcetera::BaseStrategy;
use jiff::Timestamp;
use qd_core::limits;
use qd_core::quota::{QuotaSample, QuotaSnapshot};
use qd_system::{clock, files};
use qd_workers::host::Program;

use super::{ParseError, axi, swap};
use crate::machine::Machine;

const TOOL_TIMEOUT: Duration = Duration::from_secs(45);
/// Without `--no-credential-refresh`, a query can start a vendor's program to refresh credentials.
const QUOTA_AXI_ARGS: [&str; 4] = ["--json", "--no-credential-refresh", "--provider", "claude,codex,cursor"];

#[derive(Debug, Clone)]
pub(crate) struct QuotaReport {
    pub snapshot: QuotaSnapshot,
    /// Errors from installed tools that returned no sample.
    pub errors: Vec<String>,
    pub fetched_at: Timestamp,
}

enum ToolOutput {
    NotInstalled,
    Failed {
        reason: String,
    },
    /// The exit code adds no information.
    Exited {
        stdout: String,
    },
}

/// The error messages of the tools, each prefixed with its tool's name.
#[derive(Default)]
struct ToolErrors(Vec<String>);

impl ToolErrors {
    /// Returns the parsed `output` of `tool`, or `None` if the tool is not installed or has failed.
    fn parse<T>(
        &mut self,
        tool: &str,
        output: ToolOutput,
        parse: impl FnOnce(&str) -> Result<T, ParseError>,
    ) -> Option<T> {
        match output {
            ToolOutput::NotInstalled => None,
            ToolOutput::Failed { reason } => {
                self.0.push(format!("{tool}: {reason}"));
                None
            }
            ToolOutput::Exited { stdout } => self.record(tool, parse(&stdout)),
        }
    }

    fn record<T>(&mut self, tool: &str, result: Result<T, ParseError>) -> Option<T> {
        result.inspect_err(|error| self.0.push(format!("{tool}: {error}"))).ok()
    }
}

pub(super) async fn query_tools(machine: &dyn Machine) -> QuotaReport {
    let (axi_output, cswap_output) = tokio::join!(
        run_tool(machine, "quota-axi", &QUOTA_AXI_ARGS),
        run_tool(machine, "cswap", &["list", "--json"])
    );
    let now = clock::now();
    let has_cswap = !matches!(cswap_output, ToolOutput::NotInstalled);
    let mut errors = ToolErrors::default();
    let axi_samples = errors.parse("quota-axi", axi_output, axi::parse_report);
    let mut pool = errors.parse("cswap", cswap_output, |json| swap::parse_list(json, now));
    if pool.is_none() && machine.is_local() {
        pool = read_cswap_files(now).and_then(|result| errors.record("cswap", result));
    }
    let mut snapshot = pool.unwrap_or_default();
    if !has_cswap {
        // Without `cswap`, no process is launched under a slot, so each uses the active account.
        let active_samples = list_active_samples(&snapshot);
        snapshot.samples.extend(active_samples);
    }
    snapshot.samples.extend(axi_samples.unwrap_or_default());
    QuotaReport { snapshot, errors: errors.0, fetched_at: now }
}

/// Returns the samples of the active account, with their slot removed.
fn list_active_samples(snapshot: &QuotaSnapshot) -> Vec<QuotaSample> {
    let active_slot = snapshot.accounts.iter().find(|account| account.is_active).map(|account| account.slot);
    let samples = snapshot.samples.iter().filter(|sample| sample.slot == active_slot);
    samples.map(|sample| QuotaSample { slot: None, ..sample.clone() }).collect()
}

async fn run_tool(machine: &dyn Machine, tool: &str, args: &[&str]) -> ToolOutput {
    match machine.run_program(Program::new(tool, args, TOOL_TIMEOUT)).await {
        Ok(Some(output)) => ToolOutput::Exited { stdout: output.stdout },
        Ok(None) => ToolOutput::NotInstalled,
        Err(error) => ToolOutput::Failed { reason: error.to_string() },
    }
}

/// Reads claude-swap's two state files that contain no credentials. Returns `None` if it has no state.
fn read_cswap_files(now: Timestamp) -> Option<Result<QuotaSnapshot, ParseError>> {
    let base_directories = etcetera::choose_base_strategy().ok()?;
    let root = if cfg!(target_os = "macos") {
        base_directories.home_dir().join(".claude-swap-backup")
    } else {
        base_directories.data_dir().join("claude-swap")
    };
    let read = |name| files::read_text(&root.join(name), limits::MAX_FILE_BYTES).ok().flatten();
    Some(swap::parse_files(&read("sequence.json")?, &read("cache/usage.json").unwrap_or_default(), now))
}
