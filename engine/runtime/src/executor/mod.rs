//! Executes runs. Each run checks the external state before it acts, so it can be resumed after a crash.
//!
//! Each group of jobs has a module whose `execute` function takes only the dependencies that the group uses.

mod active_runs;
mod context;
mod delegation;
mod forge;
mod forge_access;
mod git;
mod host;
mod reconnect;
mod recovery;
mod routing;
pub(crate) mod runner;
pub(crate) mod supervisor;
mod task;

use std::sync::Arc;

use qd_core::command::{Command, InternalCommand};
use qd_core::names::TaskId;
use qd_core::policy::failure::RunFailure;
use qd_core::policy::target::RunTarget;
use qd_core::run::job::{Job, WorktreeJob};
use qd_core::run::result::{RunResult, WorktreeResult};
use qd_core::task::Run;
use qd_system::clock;

use self::active_runs::RunControl;
use self::context::JobContext;
use self::delegation::DelegationContext;
use self::forge::ForgeContext;
use self::forge_access::ForgeTaskAccess;
use self::git::GitContext;
use self::host::HostContext;
use self::reconnect::Reconnector;
use self::routing::RoutingContext;
use self::runner::WorktreeContext;
use self::task::TaskContext;
use crate::catalog::Catalog;
use crate::catalog::builtins::Builtins;
use crate::config::ConfigFile;
use crate::error::retry_forever;
use crate::home::HomeGuard;
use crate::machine::leases::Leases;
use crate::machine::{ConnectionPool, Machine, Machines};
use crate::quota::Quotas;
use crate::repository::Mirrors;
use crate::second_mate_client::SecondMates;
use crate::store::{Queries, TaskUpdate, Writer};
use crate::task_creation::TaskCreator;
use crate::{ErrorKind, Home, Result};

/// The dependencies that all runs share.
pub(crate) struct Executor {
    pub home: Home,
    pub home_guard: HomeGuard,
    pub builtins: &'static Builtins,
    pub config: Arc<ConfigFile>,
    pub catalog: Arc<Catalog>,
    pub writer: Writer,
    pub queries: Queries,
    pub mirrors: Mirrors,
    pub connections: Arc<ConnectionPool>,
    pub machines: Machines,
    pub leases: Leases,
    pub quotas: Quotas,
    pub second_mates: SecondMates,
    pub task_creator: TaskCreator,
}

impl Executor {
    pub fn new(
        home: Home,
        writer: Writer,
        builtins: &'static Builtins,
        config: Arc<ConfigFile>,
    ) -> Result<Self> {
        if let Err(error) = qd_system::process::preserve_executable(home.state_dir().join("qd")) {
            tracing::warn!(%error, "runs will fail if the executable is removed");
        }
        let catalog = Arc::new(Catalog::new(&home, builtins));
        let connections = Arc::new(ConnectionPool::default());
        let queries = Queries::open(&home, writer.head.clone())?;
        Ok(Self {
            home_guard: HomeGuard::new(&home),
            machines: Machines::new(Arc::clone(&connections), Arc::clone(&config), queries.clone()),
            mirrors: Mirrors::new(&home),
            leases: Leases::default(),
            quotas: Quotas::new(&home, Arc::clone(&config), writer.clone()),
            second_mates: SecondMates { config: Arc::clone(&config), connections: Arc::clone(&connections) },
            task_creator: TaskCreator {
                home: home.clone(),
                config: Arc::clone(&config),
                catalog: Arc::clone(&catalog),
                writer: writer.clone(),
            },
            home,
            builtins,
            config,
            catalog,
            writer,
            queries,
            connections,
        })
    }

    /// Executes or resumes `run`, and logs its result.
    async fn execute_run(self: Arc<Self>, update: TaskUpdate, run: Run, control: RunControl) {
        self.suspend_if_home_moved().await;
        let task = &*update.task;
        let target = RunTarget::from_task(task);
        let job =
            JobContext { home: &self.home, task, workflow: &update.workflow, run: &run, target: &target };
        let reconnector = Reconnector::new(job, &self.machines, &self.config, &self.writer);
        tracing::info!(task = %task.id, run = %run.id, "{}", run.job);
        let attempt = || self.execute_job(job, &reconnector, &control);
        let result = match reconnector.retry_while_unreachable(&control.cancellation, attempt).await {
            Ok(result) => result,
            Err(error) => {
                tracing::warn!(task = %task.id, run = %run.id, %error, "the run failed");
                let failure = RunFailure {
                    message: &error.message,
                    hint: error.hint.as_deref(),
                    is_transient: error.kind == ErrorKind::Unavailable,
                    retry_at: error.retry_at,
                };
                failure.to_result(&run.job, task.step_state.deferral_count(), clock::now())
            }
        };
        self.suspend_if_home_moved().await;
        submit_command(&self.writer, &task.id, InternalCommand::FinishRun { run: run.id, result }).await;
    }

    async fn execute_job(
        &self,
        job: JobContext<'_>,
        reconnector: &Reconnector<'_>,
        control: &RunControl,
    ) -> Result<RunResult> {
        let git = GitContext { job, mirrors: &self.mirrors };
        match &job.run.job {
            Job::Worktree(worktree_job) => {
                let result = self.execute_worktree_job(job, worktree_job, reconnector, control).await;
                match worktree_job {
                    WorktreeJob::StopServices => runner::tolerate_stop_failure(result, job.target),
                    _ => result,
                }
            }
            Job::Git(git_job) => Ok(git::execute(&git, git_job).await?.into()),
            Job::Forge(forge_job) => {
                let forge = self.home.forge_registry().get_forge(&job.forge_remotes()?.repo.host);
                let access = ForgeTaskAccess { git, writer: &self.writer };
                forge::execute(&ForgeContext::new(job.task, forge.as_ref(), &access)?, forge_job).await
            }
            Job::Routing(routing_job) => {
                let config = self.config.require_last_valid()?;
                let context = RoutingContext {
                    job,
                    reconnector,
                    config: &config,
                    quotas: &self.quotas,
                    queries: &self.queries,
                    classifier_template: self.builtins.route_prompt,
                };
                routing::execute(&context, routing_job).await
            }
            Job::Host(host_job) => {
                let context = HostContext { job, reconnector, leases: &self.leases, queries: &self.queries };
                Ok(host::execute(&context, host_job).await?.into())
            }
            Job::Delegation(delegation_job) => {
                let context = DelegationContext {
                    job,
                    reconnector,
                    cancellation: &control.cancellation,
                    config: &self.config,
                    queries: &self.queries,
                    second_mates: &self.second_mates,
                    task_creator: &self.task_creator,
                };
                delegation::execute(&context, delegation_job).await
            }
            Job::Task(task_job) => {
                let context = TaskContext {
                    job,
                    catalog: &self.catalog,
                    config: &self.config,
                    task_creator: &self.task_creator,
                };
                Ok(task::execute(&context, task_job).await?.into())
            }
        }
    }

    async fn execute_worktree_job(
        &self,
        job: JobContext<'_>,
        worktree_job: &WorktreeJob,
        reconnector: &Reconnector<'_>,
        control: &RunControl,
    ) -> Result<RunResult> {
        let machine = reconnector.connect_machine().await?;
        let context = self.create_worktree_context(job, &*machine, control);
        let result = runner::execute(&context, worktree_job).await?;
        if let WorktreeJob::Turn { class, worker } = worktree_job
            && let RunResult::Worktree(WorktreeResult::TurnEnded(turn)) = &result
        {
            routing::record_quota_usage(&self.quotas, &job, class.as_ref(), worker, turn);
        }
        Ok(result)
    }

    fn create_worktree_context<'a>(
        &'a self,
        job: JobContext<'a>,
        machine: &'a dyn Machine,
        control: &'a RunControl,
    ) -> WorktreeContext<'a> {
        WorktreeContext {
            job,
            git: GitContext { job, mirrors: &self.mirrors },
            machine,
            control,
            config: &self.config,
            builtins: self.builtins,
            home_guard: &self.home_guard,
            queries: &self.queries,
            writer: &self.writer,
        }
    }

    /// Never returns if the home has moved. The run has no result in the log, so the next daemon resumes it.
    async fn suspend_if_home_moved(&self) {
        if let Err(error) = self.home_guard.verify() {
            tracing::warn!(%error, "a run is left to the next daemon");
            std::future::pending::<()>().await;
        }
    }
}

/// Submits `command` to the writer, and retries until it succeeds, because it is stored nowhere else.
async fn submit_command(writer: &Writer, task: &TaskId, command: InternalCommand) {
    retry_forever(|| writer.send_command(task, Command::InternalCommand(command.clone()))).await;
}
