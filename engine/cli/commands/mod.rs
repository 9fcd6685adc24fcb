//! The subcommands: their declaration and dispatch.

mod args;
mod board;
mod chat;
mod completions;
mod context;
mod daemon;
mod demo;
mod doctor;
mod help;
mod host;
mod import;
mod internal;
mod log;
mod maintenance;
mod man;
mod notes;
mod notifications;
mod pr;
mod project;
mod proposals;
mod quota;
#[cfg(test)]
mod reference;
mod route;
mod second_mates;
mod service;
mod suggestions;
mod summary;
mod task;
mod usage;
mod watch;
mod worker;
mod workflow;

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use qd_runtime::{Error, Home, Result};
use qd_system::ssh::RemoteHome;

use self::args::{TaskIdArgs, TextArgs};
use self::context::Context;
pub use self::help::parse_arguments;
use crate::client::DaemonClient;
use crate::{mcp, remote};

/// Runs a crew of coding agents from request to merged change.
#[derive(Parser)]
#[command(
    name = "qd",
    version,
    after_help = "New here? Try `qd demo`, then `qd run \"…\"` in a repository. `qd help COMMAND` describes a command."
)]
pub struct Cli {
    /// The directory with the log and the settings, or ssh://HOST [default: `quarterdeck` in your data directory]
    #[arg(long, global = true, env = Home::PATH_VARIABLE, value_name = "DIRECTORY", hide_env_values = true, help_heading = "Global options")]
    home: Option<std::ffi::OsString>,
    /// Print JSON
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run real tasks through to a merge, in a scratch home and repository
    Demo,
    /// Add a task for this repository, follow it, and ask before merging
    Run(task::run::Run),
    /// Add a task, and print its id
    Add(task::add::Add),
    /// Follow a task live, and answer its decisions as they open
    Follow(TaskIdArgs),
    /// Chat with the mate, which turns your requests into tasks
    Chat(chat::Chat),
    /// Show what needs you, what landed, what is in progress and what is next
    Bearings(summary::SummaryArgs),
    /// Open a live web page of all tasks
    Board(board::Board),
    /// Confirm a proposal from the mate, or answer its question
    Confirm(proposals::ProposalArgs),
    /// Decline a proposal from the mate
    Decline(proposals::ProposalArgs),
    /// List, send and dismiss the mate's suggestions
    Suggestions(suggestions::Suggestions),
    /// Serve the engine's operations to any agent over MCP on stdio, with the mate's authority
    Mcp,
    /// Import a firstmate or Paseo FirstMate home
    Import(import::Import),
    /// List tasks
    Ls(task::ls::Ls),
    /// Show a task, and what it waits for
    Show(TaskIdArgs),
    /// Show the transcript of a task's worker and commands
    Tail(task::tail::Tail),
    /// Show a task's diff
    Diff(task::diff::Diff),
    /// Print the path of a task's worktree
    Path(TaskIdArgs),
    /// Wait until a task has a status or reaches a state
    Wait(task::wait::Wait),
    /// Approve a task's commit for merging
    Approve(task::approve::Approve),
    /// Send a change back to its worker instead of approving it
    Revise(TextArgs),
    /// Answer a task's open question
    Answer(task::answer::Answer),
    /// Send a message to a worker, during its turn if the harness supports that
    Steer(TextArgs),
    /// Stop a worker's turn, keeping its conversation
    Interrupt(TaskIdArgs),
    /// Resume an interrupted, paused or sleeping task now
    Resume(TaskIdArgs),
    /// Start a new conversation in the same worktree
    Relaunch(task::relaunch::Relaunch),
    /// Move work to another harness, with its worktree and a summary
    Failover(task::failover::Failover),
    /// Allow Claude tasks to use the pool's reserve
    GoAhead(task::go_ahead::GoAhead),
    /// Hold a task, and continue its conversation in the harness's own interface
    Attach(TaskIdArgs),
    /// Hold a task, and open a shell in its sandbox
    Shell(TaskIdArgs),
    /// Create a task's branch in your repository
    Checkout(TaskIdArgs),
    /// Show the remaining quota
    Quota(quota::Quota),
    /// Show the tokens and cost of tasks
    Usage(usage::Usage),
    /// Explain which worker a brief would be routed to, without adding a task
    Route(route::Route),
    /// Send an external event to a task
    Signal(task::signal::Signal),
    /// Add dependencies to a task that has not started
    Depend(task::depend::Depend),
    /// Stop a task's worker, and start nothing more until it is released
    Hold(TaskIdArgs),
    /// Resume a held task
    Release(TaskIdArgs),
    /// Cancel a task, keeping its work
    Cancel(TaskIdArgs),
    /// Hide an ended task from `qd ls`
    Archive(TaskIdArgs),
    /// Remove an ended task's worktree, unless it holds work that has not landed
    Clean(task::clean::Clean),
    /// Show the events of a task, or of all tasks
    Log(log::Log),
    /// Show the past state of a task or of all tasks, or replay a task under another workflow
    Replay(task::replay::Replay),
    /// Start a new task from a point in another task's history
    Fork(task::fork::Fork),
    /// Check the log's checksums, and every projection against the log
    Verify(maintenance::verify::Verify),
    /// Print the log as JSON Lines, with its checksums
    Export(log::Export),
    /// Save the log, the settings, the transcripts and every recorded commit, while the daemon runs
    Backup(maintenance::backup::Backup),
    /// Create a new home from a backup
    Restore(maintenance::restore::Restore),
    /// Remove the transcripts and run files of tasks that ended long ago
    Gc(maintenance::gc::Gc),
    /// List, check, draw, test and upgrade workflows
    #[command(subcommand)]
    Workflow(workflow::Workflows),
    /// Add, list and remove projects
    #[command(subcommand)]
    Project(project::Project),
    /// List and check the machines that run workers
    #[command(subcommand)]
    Host(host::Host),
    /// List the other homes that tasks can be delegated to
    SecondMates,
    /// List, run, enable and disable watches: your scheduled scripts
    #[command(subcommand)]
    Watch(watch::Watch),
    /// Show the notes from watches
    Notes(notes::Notes),
    /// Print notifications as they arrive. For a home over SSH, also show them on this desktop
    Notifications(notifications::Notifications),
    /// List and follow pull requests
    #[command(subcommand)]
    Pr(pr::Pr),
    /// Check the prerequisites, and test each project's setup and check in the sandbox
    Doctor(doctor::Doctor),
    /// Start the daemon after each reboot, so that watches and schedules run
    Service(service::Service),
    /// Print a shell completion script
    Completions {
        /// The shell that the script is for
        shell: clap_complete::Shell,
    },
    /// Write the man pages
    Man {
        /// The output directory, such as ~/.local/share/man/man1
        directory: PathBuf,
    },
    /// Start the daemon. Other commands do so when they need it
    Up,
    /// Stop the daemon. Workers keep running, and the next daemon collects their results
    Down,
    /// Run the daemon in the foreground
    Serve(daemon::Serve),
    /// Show whether the daemon is running, and where
    Status,
    /// Print the token for the HTTP API
    Token,
    /// For workers: report the status of the turn
    Report(worker::Report),
    /// For workers: read an issue, a pull request or its failed checks
    Read(worker::Read),
    #[command(name = "keeper", hide = true)]
    Runner { run_directory: PathBuf },
    #[command(name = "confine", hide = true)]
    Confine(internal::confine::Confine),
    #[command(name = "relay", hide = true)]
    Relay(internal::relay::Relay),
    #[command(name = "visit", hide = true)]
    InteractiveSession(internal::session::SessionArgs),
    #[command(name = "call", hide = true)]
    Call(internal::call::ApiCallArgs),
}

impl Cli {
    pub async fn run(self) -> Result<()> {
        // These commands do not use the home, which a worker may be unable to locate.
        let command = match self.command {
            Command::Runner { run_directory } => return internal::runner::run(run_directory).await,
            Command::Confine(confine) => confine.run(),
            Command::Relay(relay) => return relay.serve().await,
            Command::InteractiveSession(session) => return session.run().await,
            Command::Report(report) => return report.send().await,
            Command::Read(read) => return read.send().await,
            Command::Completions { shell } => {
                completions::run(shell);
                return Ok(());
            }
            Command::Man { directory } => return man::run(&directory),
            Command::Demo => return demo::run(self.json).await,
            command => command,
        };
        if let Some(address) = self
            .home
            .as_ref()
            .and_then(|home| home.to_str())
            .filter(|home| home.starts_with(RemoteHome::SCHEME))
        {
            let home = address.parse().map_err(Error::invalid)?;
            return match command {
                Command::Board(board) => {
                    remote::forward_board(&home, self.json, |url| board.show_link(url, self.json)).await
                }
                Command::Notifications(args) => {
                    remote::forward_notifications(&home, args.after(), self.json).await
                }
                _ => remote::exec_remote(&home),
            };
        }
        let home = Home::locate(self.home.as_deref().map(std::path::Path::new))?;
        let context = &Context { client: DaemonClient::new(home), json: self.json };
        match command {
            Command::Run(run) => run.run(context).await,
            Command::Add(add) => add.run(context).await,
            Command::Follow(TaskIdArgs { id }) => task::follow::run(context, &id).await,
            Command::Chat(chat) => chat.run(context).await,
            Command::Board(board) => board.run(context).await,
            Command::Bearings(bearings) => bearings.run(context).await,
            Command::Confirm(args) => args.confirm(context).await,
            Command::Decline(args) => args.decline(context).await,
            Command::Suggestions(suggestions) => suggestions.run(context).await,
            Command::Mcp => mcp::serve(context.home().clone()).await,
            Command::Import(import) => import.run(context).await,
            Command::Ls(ls) => ls.run(context).await,
            Command::Show(TaskIdArgs { id }) => task::show::run(context, &id).await,
            Command::Tail(tail) => tail.run(context).await,
            Command::Diff(diff) => diff.run(context).await,
            Command::Path(TaskIdArgs { id }) => task::path::run(context, &id).await,
            Command::Wait(wait) => wait.run(context).await,
            Command::Approve(approve) => approve.run(context).await,
            Command::Revise(args) => task::revise::run(context, args).await,
            Command::Answer(answer) => answer.run(context).await,
            Command::Steer(args) => task::steer::run(context, args).await,
            Command::Interrupt(TaskIdArgs { id }) => task::interrupt::run(context, &id).await,
            Command::Resume(TaskIdArgs { id }) => task::resume::run(context, &id).await,
            Command::Relaunch(relaunch) => relaunch.run(context).await,
            Command::Failover(failover) => failover.run(context).await,
            Command::GoAhead(go_ahead) => go_ahead.run(context).await,
            Command::Attach(TaskIdArgs { id }) => task::attach::run(context, &id).await,
            Command::Shell(TaskIdArgs { id }) => task::shell::run(context, &id).await,
            Command::Checkout(TaskIdArgs { id }) => task::checkout::run(context, &id).await,
            Command::Quota(quota) => quota.run(context).await,
            Command::Usage(usage) => usage.run(context).await,
            Command::Route(route) => route.run(context).await,
            Command::Signal(signal) => signal.run(context).await,
            Command::Hold(TaskIdArgs { id }) => task::hold::run(context, &id).await,
            Command::Release(TaskIdArgs { id }) => task::release::run(context, &id).await,
            Command::Cancel(TaskIdArgs { id }) => task::cancel::run(context, &id).await,
            Command::Archive(TaskIdArgs { id }) => task::archive::run(context, &id).await,
            Command::Clean(clean) => clean.run(context).await,
            Command::Log(log) => log.run(context).await,
            Command::Replay(replay) => replay.run(context),
            Command::Fork(fork) => fork.run(context).await,
            Command::Verify(verify) => verify.run(context).await,
            Command::Export(export) => export.run(context),
            Command::Backup(backup) => backup.run(context),
            Command::Restore(restore) => restore.run(context),
            Command::Gc(gc) => gc.run(context).await,
            Command::Workflow(workflows) => workflows.run(context).await,
            Command::Depend(depend) => depend.run(context).await,
            Command::Project(project) => project.run(context).await,
            Command::Host(host) => host.run(context).await,
            Command::SecondMates => second_mates::run(context).await,
            Command::Call(call) => call.run(context).await,
            Command::Watch(watch) => watch.run(context).await,
            Command::Notes(notes) => notes.run(context),
            Command::Notifications(notifications) => notifications.run(context).await,
            Command::Pr(pr) => pr.run(context).await,
            Command::Doctor(doctor) => doctor.run(context).await,
            Command::Service(service) => service.run(context).await,
            Command::Up => daemon::start_daemon(context).await,
            Command::Down => daemon::stop_daemon(context).await,
            Command::Serve(serve) => serve.run(context).await,
            Command::Status => daemon::print_status(context).await,
            Command::Token => daemon::print_token(context).await,
            Command::Runner { .. }
            | Command::Confine(_)
            | Command::Relay(_)
            | Command::InteractiveSession(_)
            | Command::Report(_)
            | Command::Read(_)
            | Command::Completions { .. }
            | Command::Man { .. }
            | Command::Demo => {
                unreachable!("commands that need no home have already returned")
            }
        }
    }
}
