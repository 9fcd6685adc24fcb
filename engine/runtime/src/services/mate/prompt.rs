//! Builds the spec of a mate turn: its prompts and execution environment.

use std::time::Duration;

use qd_core::event::Event;
use qd_core::mate::{Mate, MateEvent, MateTurn, TurnPurpose, dismissals};
use qd_core::run::result::TurnStatus;
use qd_core::settings::{CommandLine, McpServer, Permissions, Protocol, SandboxExceptions, SandboxMode};
use qd_core::task::{Grant, Steer};
use qd_core::template::{self, Variables};
use qd_core::text::{Origin, Text, normalize_newlines, quote, truncate_chars};
use qd_state::{EventFilter, Reader};
use qd_system::{files, process};
use qd_workers::protocol::run_spec::{ExecutionEnvironment, Operation, RunSpec, SandboxSpec};
use qd_workers::protocol::{run_spec, worker_socket};

use super::inbox::read_inbox;
use super::read_text_or_empty;
use super::turn::MateTurnExecutor;
use crate::config::Config;
use crate::quota;
use crate::{Error, Home, Result};

/// Maximum size of each instruction file in the system prompt, which must fit in one command argument.
const MAX_INSTRUCTION_FILE_BYTES: usize = 24 << 10;
/// Maximum number of chat events replayed to the mate in a new conversation.
const MAX_HISTORY_EVENTS: usize = 100;
const TURN_TIMEOUT: Duration = Duration::from_secs(3600);

impl MateTurnExecutor {
    pub(super) fn build_run_spec(&self, log: &Reader, mate: &Mate, mate_turn: &MateTurn) -> Result<RunSpec> {
        let config = self.config.require_last_valid()?;
        let socket_directory = self.home.mate_run_directory().socket_directory();
        let mut harness = config.resolve_harness(&mate_turn.worker.harness)?;
        let pool_command = quota::Cswap::local().configure_launch(
            mate_turn.slot,
            config.sandbox,
            Some(&mut harness.command),
        );
        let system_prompt = self.build_system_prompt(&config)?;
        let read_item_texts = |after, through| -> Result<Vec<String>> {
            Ok(read_inbox(&self.home, log, after, Some(through))?.into_iter().map(|item| item.text).collect())
        };
        let variables = Variables::default()
            .with("is_compaction", mate_turn.purpose == TurnPurpose::Compaction)
            .with("is_unfinished", mate.delivered_seq > mate.processed_seq);
        let history_variables = variables
            .clone()
            .with("is_new_conversation", true)
            .with("summary", mate.summary.as_ref().map(|summary| quote(&Origin::Engine, summary)))
            .with("chat", build_history(log, mate)?);
        let render =
            |variables| template::render(self.builtins.mate_turn_prompt, variables).map_err(Error::internal);
        // A new conversation must also include the items that were delivered but not processed.
        let unprocessed = read_item_texts(mate.processed_seq, mate.delivered_seq)?;
        let charter = (harness.protocol == Protocol::Plain).then(|| system_prompt.clone());
        let full_prompt: Vec<_> =
            charter.into_iter().chain([render(&history_variables)?]).chain(unprocessed).collect();
        files::write_atomic(
            &worker_socket::token_path(&socket_directory),
            self.tokens.mate_token().as_bytes(),
        )?;
        let server = [
            &format!("{}={}", worker_socket::DIRECTORY_VARIABLE, socket_directory.display()),
            &*process::current_executable()?.to_string_lossy(),
            "mcp",
        ]
        .map(str::to_owned);
        let server = McpServer::Command(CommandLine::from_argv(
            "/usr/bin/env",
            &server.each_ref().map(String::as_str),
        ));
        let allows_all_tools =
            config.mate.permissions == Permissions::Auto && config.sandbox == SandboxMode::On;
        let turn = run_spec::TurnSpec {
            branch_context: None,
            pool_command,
            model: mate_turn.worker.model.clone(),
            effort: mate_turn.worker.effort.clone(),
            conversation: mate.conversation.clone(),
            prompt: render(&variables)?,
            full_prompt: full_prompt.join("\n\n"),
            system_prompt,
            outcomes: Vec::new(),
            forge: None,
            // Inbox items are sent as a steer, because the delivery of a steer is acknowledged.
            steers: vec![Steer {
                id: mate_turn.last_inbox_seq,
                text: Text::new(
                    Origin::Captain,
                    read_item_texts(mate.delivered_seq, mate_turn.last_inbox_seq)?.join("\n\n"),
                ),
                class: None,
            }],
            permissions: config.mate.permissions,
            grants: if allows_all_tools {
                vec![Grant::AllRequests]
            } else {
                mate.grants.iter().cloned().map(Grant::Request).collect()
            },
            mcp: config
                .mate
                .mcp
                .clone()
                .into_iter()
                .chain([(run_spec::BUILTIN_MCP_SERVER.parse()?, server)])
                .collect(),
            conversation_cost: mate.cost,
            default_rate_limit_backoff: quota::default_rate_limit_backoff(mate.consecutive_failures),
            is_streaming: true,
            harness,
        };
        Ok(RunSpec {
            environment: build_mate_environment(&self.home, &config)?,
            services_boot_id: None,
            timeout: Some(TURN_TIMEOUT),
            operation: Operation::Turn(turn.into()),
        })
    }

    /// Builds the mate's system prompt from the charter and the current instruction files.
    fn build_system_prompt(&self, config: &Config) -> Result<String> {
        let home = &self.home;
        let read_instructions = |path: std::path::PathBuf| {
            let text = normalize_newlines(&read_text_or_empty(&path)?);
            let truncation_notice = (text.len() > MAX_INSTRUCTION_FILE_BYTES)
                .then(|| format!("\n[The rest is in {}]", path.display()));
            Ok::<_, Error>(
                format!(
                    "{}{}",
                    &text[..text.floor_char_boundary(MAX_INSTRUCTION_FILE_BYTES)],
                    truncation_notice.unwrap_or_default()
                )
                .trim()
                .replace('\0', ""),
            )
        };
        let custom_charter =
            Some(read_instructions(home.mate_prompt_path())?).filter(|text| !text.is_empty());
        let projects =
            config.projects.iter().map(|(name, project)| format!("{name}: {}", project.path.0.display()));
        let dismissed = super::read_dismissed_suggestions(home)?
            .into_iter()
            .map(|suggestion| truncate_chars(&dismissals::normalize_whitespace(&suggestion.prompt), 200));
        let variables = Variables::default()
            .with("charter", custom_charter.unwrap_or_else(|| self.builtins.charter.trim().to_owned()))
            .with("captain_instructions", read_instructions(home.captain_instructions_path())?)
            .with("learnings", read_instructions(home.learnings_path())?)
            .with("learnings_file", home.learnings_path().display().to_string())
            .with("projects", projects.collect::<Vec<_>>())
            .with("dismissed", dismissed.collect::<Vec<_>>());
        template::render(self.builtins.mate_prompt, &variables).map_err(Error::internal)
    }
}

/// Formats the most recent chat messages since the last clear or compaction.
fn build_history(log: &Reader, mate: &Mate) -> Result<Vec<String>> {
    let chat = log
        .list_last_events(EventFilter::Chat, None, MAX_HISTORY_EVENTS)?
        .into_iter()
        .filter(|envelope| envelope.seq > mate.start_seq);
    let format_entry = |envelope: qd_core::event::EventEnvelope| match envelope.event {
        Event::Mate(MateEvent::MessageSent { text, .. }) if envelope.seq <= mate.processed_seq => {
            Some(format!("The captain: {}", truncate_chars(&text, 4000)))
        }
        Event::Mate(MateEvent::Replied(turn)) if turn.status == TurnStatus::Completed => Some(format!(
            "You replied.\n{}",
            quote(&Origin::Engine, &truncate_chars(&turn.last_message, 4000))
        )),
        _ => None,
    };
    Ok(chat.filter_map(format_entry).collect())
}

fn build_mate_environment(home: &Home, config: &Config) -> Result<ExecutionEnvironment> {
    files::create_directory(&home.mate_dir())?;
    if !home.learnings_path().exists() {
        files::write_atomic(&home.learnings_path(), b"")?;
    }
    let exceptions = SandboxExceptions { write: vec![home.learnings_path()], ..SandboxExceptions::default() };
    let sandbox_spec = SandboxSpec {
        config_section: "mate".into(),
        home: home.path().to_owned(),
        private_directories: home
            .private_dirs()
            .into_iter()
            .filter(|directory| *directory != home.uploads_dir())
            .chain(config.second_mate_state_directories())
            .collect(),
        checkout: home.path().to_owned(),
        repositories: config.checkout_paths().collect(),
        cache_directory: home.mate_run_directory().path().join("caches"),
        allow: config.mate.sandbox_exceptions().merge(&exceptions),
        is_setup: false,
        project_variables: Vec::new(),
    };
    let variables = qd_forge::list_credential_variables().into_iter().map(|name| (name.to_owned(), None));
    Ok(ExecutionEnvironment {
        directory: home.mate_dir(),
        variables: variables.chain([(Home::TOKEN_VARIABLE.to_owned(), Some("none".into()))]).collect(),
        sandbox: (config.sandbox == SandboxMode::On).then_some(sandbox_spec),
    })
}
