//! Assembles the services that every interface shares, and starts their background loops.

use std::sync::Arc;

use async_trait::async_trait;
use qd_core::mate::Mate;
use qd_core::names::{RunId, WatchName};
use qd_state::Log;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::catalog::builtins::Builtins;
use crate::config::ConfigFile;
use crate::executor::Executor;
use crate::executor::supervisor::{self, HomeRunExecutor, HomeRuns};
use crate::interop::backlog::BacklogWriter;
use crate::services::config_reload::ConfigReloader;
use crate::services::cron::CronLoop;
use crate::services::documents::DocumentService;
use crate::services::explain_route::RoutingService;
use crate::services::hosts::HostService;
use crate::services::mate::MateService;
use crate::services::mate::turn::MateTurnExecutor;
use crate::services::mate::turn_loop::MateLoop;
use crate::services::notifications::{NotificationService, Notifier};
use crate::services::options::OptionsService;
use crate::services::pull_requests::PullRequestService;
use crate::services::quota::QuotaService;
use crate::services::second_mates::SecondMateService;
use crate::services::status::StatusService;
use crate::services::summary::SummaryService;
use crate::services::tasks::TaskService;
use crate::services::tasks::forward::RequestForwarder;
use crate::services::tasks::shell::ShellService;
use crate::services::watches::run::WatchExecutor;
use crate::services::watches::{WatchService, discovery};
use crate::store::{DiskReserve, Queries, Writer};
use crate::{Error, Home, HomeGuard, Result, Tokens};

/// The daemon's services. It has no operations of its own.
pub struct Engine {
    pub home: Home,
    pub home_guard: HomeGuard,
    pub tokens: Arc<Tokens>,
    pub queries: Queries,
    pub tasks: TaskService,
    pub shells: ShellService,
    pub mate: MateService,
    pub watches: WatchService,
    pub pull_requests: PullRequestService,
    pub quota: QuotaService,
    pub hosts: HostService,
    pub second_mates: SecondMateService,
    pub routing: RoutingService,
    pub options: OptionsService,
    pub documents: DocumentService,
    pub notifications: NotificationService,
    pub summary: SummaryService,
    pub status: StatusService,
}

impl Engine {
    /// Opens the log and resumes every run. The caller must hold the daemon lock.
    pub(crate) fn start(home: &Home, builtins: &'static Builtins) -> Result<Arc<Self>> {
        let tokens = Arc::new(Tokens::load_or_create(home)?);
        discovery::install_builtins(home, builtins)?;
        let log = Log::open(&home.log_path())
            .map_err(|error| Error::internal(format!("{}: {error}", home.log_path().display())))?;
        let config = Arc::new(ConfigFile::with_snapshot(home));
        let (sender, task_updates) = mpsc::unbounded_channel();
        let writer = Writer::start(log, DiskReserve::new(home), Arc::clone(&config), sender)?;
        let executor = Arc::new(Executor::new(home.clone(), writer, builtins, config)?);
        let engine = Self::new(&executor, tokens);

        let backlog = BacklogWriter::new(home.clone(), executor.queries.clone());
        let home_runs = HomeRuns {
            state: executor.writer.home_state.clone(),
            executor: Arc::new(HomeRunDispatcher::new(&executor, &engine.tokens, backlog.clone())),
        };
        tokio::spawn(supervisor::run_supervisor(Arc::clone(&executor), task_updates, home_runs));
        tokio::spawn(backlog.run());
        engine.spawn_loops(&executor);
        Ok(Arc::new(engine))
    }

    /// Builds the services from the handles that they share with `executor`.
    fn new(executor: &Executor, tokens: Arc<Tokens>) -> Self {
        let Executor {
            home,
            builtins,
            config,
            catalog,
            writer,
            queries,
            connections,
            quotas,
            second_mates,
            ..
        } = executor;
        let reloader = ConfigReloader::new(config.clone(), writer.clone(), queries.clone());
        let tasks = TaskService {
            home: home.clone(),
            config: config.clone(),
            catalog: catalog.clone(),
            writer: writer.clone(),
            queries: queries.clone(),
            mirrors: executor.mirrors.clone(),
            creator: executor.task_creator.clone(),
            forwarder: RequestForwarder { queries: queries.clone(), second_mates: second_mates.clone() },
            reloader: reloader.clone(),
        };
        let mate = MateService {
            home: home.clone(),
            builtins,
            writer: writer.clone(),
            queries: queries.clone(),
            tasks: tasks.clone(),
        };
        let hosts = HostService {
            home: home.clone(),
            config: config.clone(),
            queries: queries.clone(),
            connections: connections.clone(),
        };
        Self {
            home: home.clone(),
            home_guard: executor.home_guard.clone(),
            tokens,
            queries: queries.clone(),
            shells: ShellService {
                home: home.clone(),
                config: config.clone(),
                queries: queries.clone(),
                machines: executor.machines.clone(),
            },
            watches: WatchService {
                home: home.clone(),
                builtins,
                writer: writer.clone(),
                queries: queries.clone(),
            },
            pull_requests: PullRequestService { writer: writer.clone(), queries: queries.clone() },
            quota: QuotaService {
                config: config.clone(),
                writer: writer.clone(),
                queries: queries.clone(),
                quotas: quotas.clone(),
                hosts: hosts.clone(),
            },
            second_mates: SecondMateService { config: config.clone(), second_mates: second_mates.clone() },
            routing: RoutingService {
                home: home.clone(),
                builtins,
                config: config.clone(),
                queries: queries.clone(),
                quotas: quotas.clone(),
            },
            options: OptionsService { home: home.clone(), config: config.clone(), catalog: catalog.clone() },
            documents: DocumentService { home: home.clone(), catalog: catalog.clone() },
            notifications: NotificationService::default(),
            summary: SummaryService { home: home.clone(), queries: queries.clone(), mate: mate.clone() },
            status: StatusService { home: home.clone(), queries: queries.clone(), reloader },
            tasks,
            mate,
            hosts,
        }
    }

    fn spawn_loops(&self, executor: &Executor) {
        let Executor { home, config, writer, queries, quotas, .. } = executor;
        let cron_loop = CronLoop {
            config: config.clone(),
            writer: writer.clone(),
            queries: queries.clone(),
            tasks: self.tasks.clone(),
            watches: self.watches.clone(),
            pull_requests: self.pull_requests.clone(),
        };
        let mate_loop = MateLoop {
            home: home.clone(),
            config: config.clone(),
            writer: writer.clone(),
            queries: queries.clone(),
            quotas: quotas.clone(),
        };
        let notifier = Notifier::new(
            home.clone(),
            config.clone(),
            writer.clone(),
            queries.clone(),
            self.notifications.clone(),
        );
        tokio::spawn(cron_loop.run());
        tokio::spawn(notifier.run());
        tokio::spawn(mate_loop.run());
        tokio::spawn(self.quota.clone().run_reserve_monitor());
    }
}

/// Passes each run that belongs to no task from the supervisor to the service that owns it.
struct HomeRunDispatcher {
    mate: MateTurnExecutor,
    watches: WatchExecutor,
}

impl HomeRunDispatcher {
    fn new(executor: &Executor, tokens: &Arc<Tokens>, backlog: BacklogWriter) -> Self {
        let Executor { home, builtins, config, writer, queries, quotas, .. } = executor;
        Self {
            mate: MateTurnExecutor {
                home: home.clone(),
                builtins,
                config: config.clone(),
                tokens: tokens.clone(),
                writer: writer.clone(),
                queries: queries.clone(),
                quotas: quotas.clone(),
            },
            watches: WatchExecutor {
                home: home.clone(),
                builtins,
                tokens: tokens.clone(),
                writer: writer.clone(),
                backlog,
            },
        }
    }
}

#[async_trait]
impl HomeRunExecutor for HomeRunDispatcher {
    async fn execute_mate_turn(&self, mate: Mate, cancellation: CancellationToken) {
        self.mate.execute_turn(&mate, cancellation).await;
    }

    async fn execute_watch_run(&self, name: WatchName, run: RunId) {
        self.watches.execute_run(name, run).await;
    }
}
