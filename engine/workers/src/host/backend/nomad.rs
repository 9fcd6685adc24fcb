//! Schedules a Nomad batch job through the user's `nomad` CLI, which supplies the token and certificates.

use std::collections::BTreeMap;
use std::io;
use std::num::NonZeroUsize;
use std::time::Duration;

use async_trait::async_trait;
use qd_core::text::{format_list, truncate_chars};
use qd_system::process::{self, ProcessContext};
use qd_system::retry::Backoff;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Allocation, HostBackend, HostJob, RemoteQd, RequiredProgram};
use crate::host::error::{HostError, Result};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// The timeout for a scheduled job to start.
const START_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a node may be disconnected from the servers before they mark its allocation as lost.
const DISCONNECT_TIMEOUT: Duration = Duration::from_hours(7 * 24);
const START_BACKOFF: Backoff = Backoff::up_to(Duration::from_secs(2));
/// The name of a job's task and task group. Jobs that an earlier release submitted are looked up by it.
const TASK_NAME: &str = "keeper";

#[derive(Debug, Clone)]
pub struct NomadBackend {
    pub address: String,
    /// The resources of each task.
    pub cpu_mhz: u32,
    pub memory_mib: u32,
    /// The user that jobs run as. `None` is Nomad's own user.
    pub user: Option<String>,
    pub node_pool: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AllocationStatus {
    #[serde(rename = "ID")]
    id: String,
    #[serde(rename = "NodeID")]
    node_id: String,
    node_name: String,
    #[serde(rename = "EvalID")]
    evaluation_id: String,
    client_status: String,
    desired_status: String,
    task_states: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Evaluation {
    status: String,
    #[serde(rename = "FailedTGAllocs")]
    failures: Option<BTreeMap<String, PlacementFailure>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct PlacementFailure {
    dimension_exhausted: Option<BTreeMap<String, u32>>,
    constraint_filtered: Option<BTreeMap<String, u32>>,
}

#[derive(Deserialize)]
struct SubmitResponse {
    #[serde(rename = "EvalID")]
    evaluation_id: String,
}

struct NomadAllocation {
    backend: NomadBackend,
    qd: RemoteQd,
    job_name: String,
    status: AllocationStatus,
}

#[async_trait]
impl HostBackend for NomadBackend {
    fn describe(&self) -> String {
        format!("nomad {}", self.address)
    }

    fn required_programs(&self) -> &'static [RequiredProgram] {
        &[RequiredProgram {
            name: "nomad",
            purpose: "clusters",
            install_hint: "`brew install hashicorp/tap/nomad`, or HashiCorp's package for your system",
        }]
    }

    fn default_capacity(&self) -> NonZeroUsize {
        const { NonZeroUsize::new(100).unwrap() }
    }

    /// An open connection keeps its job running, which holds the job's resources.
    fn idle_timeout(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn connection_key(&self, job: &HostJob) -> String {
        format!("{self:?} {job:?}")
    }

    async fn allocate(&self, qd: &RemoteQd, job: &HostJob) -> Result<Box<dyn Allocation>> {
        let status = self.start_job(job, &qd.build_relay_line(&["--job", &job.name])?).await?;
        Ok(Box::new(NomadAllocation {
            backend: self.clone(),
            qd: qd.clone(),
            job_name: job.name.clone(),
            status,
        }))
    }
}

impl Allocation for NomadAllocation {
    fn node_id(&self) -> Option<&str> {
        Some(&self.status.node_id)
    }

    fn build_relay_argv(&self) -> io::Result<Vec<String>> {
        Ok(self.build_exec_argv(false, &self.qd.build_relay_line(&["--join", &self.job_name])?))
    }

    fn build_interactive_argv(&self, has_terminal: bool, args: &[&str]) -> io::Result<Vec<String>> {
        let line = self.qd.build_interactive_line(&[&["--job", self.job_name.as_str()], args].concat())?;
        Ok(self.build_exec_argv(has_terminal, &line))
    }
}

impl NomadAllocation {
    /// Returns the arguments that run the shell command `line` in this allocation.
    fn build_exec_argv(&self, has_terminal: bool, line: &str) -> Vec<String> {
        let address_flag = self.backend.address_flag();
        let terminal_flag = format!("-t={has_terminal}");
        let args =
            ["nomad", "alloc", "exec", &address_flag, "-i", &terminal_flag, "-e", "none", &self.status.id];
        args.into_iter().chain(["/bin/sh", "-lc", line]).map(Into::into).collect()
    }
}

impl AllocationStatus {
    fn is_live_for(&self, job: &HostJob) -> bool {
        self.desired_status == "run"
            && ["pending", "running", "unknown"].contains(&self.client_status.as_str())
            && job.node_id.as_ref().is_none_or(|node_id| *node_id == self.node_id)
    }
}

impl NomadBackend {
    /// Returns the running allocation of `job`, submitting it with the shell command `line` only if necessary:
    /// resubmitting a running job would kill it and its worker.
    async fn start_job(&self, job: &HostJob, line: &str) -> Result<AllocationStatus> {
        let start_time = Instant::now();
        let mut submission: Option<SubmitResponse> = None;
        while start_time.elapsed() < START_TIMEOUT {
            // In this order, a job that is being scheduled appears in at least one of the two lists.
            let evaluations: Vec<Evaluation> =
                self.call_api(&format!("/v1/job/{}/evaluations", job.name), None).await?;
            let allocations: Vec<AllocationStatus> =
                self.call_api(&format!("/v1/job/{}/allocations", job.name), None).await?;
            let blocked = evaluations.iter().find(|evaluation| evaluation.status == "blocked");
            let is_scheduling =
                blocked.is_some() || evaluations.iter().any(|evaluation| evaluation.status == "pending");

            if let Some(live) = allocations.iter().find(|allocation| allocation.is_live_for(job)) {
                if live.client_status == "running" {
                    return Ok(live.clone());
                }
                if live.client_status == "unknown" {
                    let message = format!("Nomad has lost its connection to the node `{}`", live.node_name);
                    return Err(HostError::Unreachable(message));
                }
            } else if let Some(failure) =
                blocked.and_then(|blocked| blocked.failures.as_ref()?.get(TASK_NAME))
            {
                return Err(failure.to_host_error(job.node_id.as_deref()));
            } else if let Some(SubmitResponse { evaluation_id }) = &submission {
                if let Some(ended) =
                    allocations.iter().find(|allocation| allocation.evaluation_id == *evaluation_id)
                {
                    return Err(self.describe_failure(ended).await);
                }
            } else if !is_scheduling {
                submission = Some(self.call_api("/v1/jobs", Some(&self.build_job_spec(job, line))).await?);
            }
            START_BACKOFF.sleep_after(start_time.elapsed()).await;
        }
        Err(HostError::Unreachable("Nomad has not started the job".into()))
    }

    fn build_job_spec(&self, job: &HostJob, line: &str) -> Value {
        let node_constraint = job
            .node_id
            .as_ref()
            .map(|node| json!({ "LTarget": "${node.unique.id}", "Operand": "=", "RTarget": node }));
        json!({ "Job": {
            "ID": job.name,
            "Type": "batch",
            "Datacenters": ["*"],
            "NodePool": self.node_pool,
            // Nomad reruns a finished batch job only if its specification differs.
            "Meta": { "submission": uuid::Uuid::new_v4().to_string() },
            "Constraints": Vec::from_iter(node_constraint),
            "TaskGroups": [{
                "Name": TASK_NAME,
                // Only the engine decides whether and where a job restarts.
                "RestartPolicy": { "Attempts": 0, "Mode": "fail" },
                "ReschedulePolicy": { "Attempts": 0, "Unlimited": false },
                "Disconnect": { "LostAfter": DISCONNECT_TIMEOUT.as_nanos() as u64, "Replace": false, "Reconcile": "keep_original" },
                "Tasks": [{
                    "Name": TASK_NAME,
                    "Driver": "raw_exec",
                    "User": self.user,
                    "Config": { "command": "/bin/sh", "args": ["-lc", line] },
                    "Resources": { "CPU": self.cpu_mhz, "MemoryMB": self.memory_mib },
                }],
            }],
        }})
    }

    async fn describe_failure(&self, allocation: &AllocationStatus) -> HostError {
        let events = allocation.task_states[TASK_NAME]["Events"].as_array().into_iter().flatten();
        let last_event = events
            .filter(|event| event["Type"] != "Not Restarting")
            .filter_map(|event| event["DisplayMessage"].as_str())
            .next_back();
        let output = self
            .run_nomad(&["alloc", "logs", &self.address_flag(), "-stderr", &allocation.id], b"")
            .await
            .unwrap_or_default();
        let node = &allocation.node_name;
        let last_event = last_event.unwrap_or(&allocation.client_status);
        HostError::Unreachable(format!(
            "the job has ended on the node `{node}` ({last_event})\n{}",
            truncate_chars(output.trim(), 1000)
        ))
    }

    async fn call_api<T: DeserializeOwned>(&self, path: &str, body: Option<&Value>) -> Result<T> {
        let method = if body.is_some() { "-X=POST" } else { "-X=GET" };
        let input = body.map_or_default(Value::to_string);
        let output = self
            .run_nomad(&["operator", "api", &self.address_flag(), method, path], input.as_bytes())
            .await?;
        // `nomad` exits 0 for any response, and error responses are plain text.
        serde_json::from_str(&output).map_err(|_| {
            HostError::Unreachable(format!(
                "unexpected response from Nomad: {}",
                truncate_chars(output.trim(), 1000)
            ))
        })
    }

    async fn run_nomad(&self, args: &[&str], input: &[u8]) -> Result<String> {
        let mut command = ProcessContext::new("/").build_command("nomad");
        command.args(args);
        match process::run_with_input(command, input, REQUEST_TIMEOUT).await {
            Ok(output) if output.status.success() => Ok(String::from_utf8_lossy_owned(output.stdout)),
            Ok(output) => Err(HostError::Unreachable(output.stderr)),
            Err(error) => Err(HostError::Unreachable(format!("`nomad` cannot be run: {error}"))),
        }
    }

    fn address_flag(&self) -> String {
        format!("-address={}", self.address)
    }
}

impl PlacementFailure {
    fn to_host_error(&self, node: Option<&str>) -> HostError {
        match (&self.dimension_exhausted, &self.constraint_filtered, node) {
            (Some(exhausted), ..) => {
                HostError::Queued(format!("waiting for capacity in Nomad: {}", format_list(exhausted.keys())))
            }
            (None, _, Some(node)) => {
                HostError::Unreachable(format!("the Nomad node {node} is down or ineligible"))
            }
            (None, Some(unmet), None) => HostError::Unreachable(format!(
                "no Nomad node satisfies the job's constraints: {}",
                format_list(unmet.keys())
            )),
            (None, None, None) => HostError::Unreachable("no Nomad node is ready".into()),
        }
    }
}
