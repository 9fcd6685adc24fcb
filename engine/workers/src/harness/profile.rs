//! What Quarterdeck knows about each built-in harness. To add a harness, add a profile to
//! [`HarnessProfile::ALL`].

use std::path::Path;

use qd_core::names::Provider;
use qd_core::settings::{CommandLine, Harness, Protocol};

use super::acp::Acp;
use super::adapter::{Adapter, AdapterFactory};
use super::claude::Claude;
use super::codex::Codex;

/// The variable that passes the model's name to a harness with [`Protocol::Plain`].
pub const MODEL_VARIABLE: &str = "QD_MODEL";

/// A built-in harness. A `[harnesses.NAME]` table overrides the defaults of the profile with the same name.
#[derive(Debug)]
pub struct HarnessProfile {
    pub name: &'static str,
    /// Selects the adapter that drives a turn.
    pub protocol: Protocol,
    program: &'static str,
    args: &'static [&'static str],
    /// The argument that resumes a conversation in the harness's interactive interface.
    attach_argument: &'static str,
    /// The provider whose quota the harness uses.
    provider: Option<&'static str>,
    /// Whether claude-swap can run the harness under another account.
    supports_account_pool: bool,
    /// `None` if the harness cannot answer a prompt without acting on it.
    classifier: Option<Classifier>,
    pub(crate) config: ConfigStorage,
}

/// Returns the arguments with which a harness answers the prompt on stdin, given an optional model name.
type Classifier = fn(Option<&str>) -> Vec<String>;

/// Where a harness stores its settings and credentials, which determines what a sandbox does with them.
#[derive(Debug)]
pub(crate) enum ConfigStorage {
    /// In a directory that a variable can relocate, so each task gets its own.
    Relocatable(ConfigLayout),
    /// In this directory, which only the harnesses with the same provider can read.
    Fixed(&'static str),
}

/// A config directory that holds settings, credentials and conversations.
#[derive(Debug)]
pub(crate) struct ConfigLayout {
    /// The default location, as a sandbox path pattern.
    pub directory: &'static str,
    /// The variable that relocates `directory`.
    pub variable: &'static str,
    /// Whether `variable` names the parent of `directory`.
    pub is_nested: bool,
    /// Whether the harness also writes to `XDG_CONFIG_HOME`, so that each task needs its own.
    pub writes_xdg_config: bool,
    /// Config files that are copied instead of linked, because the harness may rewrite them.
    pub copied_files: &'static [&'static str],
    pub credentials_file: &'static str,
    pub credential_scheme: CredentialScheme,
}

/// The format of a harness's credentials, and the way to refresh them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CredentialScheme {
    /// OAuth tokens in a file or the macOS keychain, which `claude auth status` refreshes.
    Claude,
    /// OAuth tokens, which `codex app-server` refreshes.
    Codex,
    /// A file that is only forwarded, because a refresh requires a call to a model.
    Opaque,
}

impl HarnessProfile {
    /// The profiles, in order of preference for the default harness.
    pub const ALL: &[Self] = &[
        Self {
            name: "claude",
            protocol: Protocol::Claude,
            program: "claude",
            args: &[],
            attach_argument: "--resume",
            provider: Some("claude"),
            supports_account_pool: true,
            classifier: Some(build_claude_classifier_args),
            config: ConfigStorage::Relocatable(ConfigLayout {
                directory: "~/.claude",
                variable: "CLAUDE_CONFIG_DIR",
                is_nested: false,
                writes_xdg_config: false,
                copied_files: &["settings.json"],
                credentials_file: ".credentials.json",
                credential_scheme: CredentialScheme::Claude,
            }),
        },
        Self {
            name: "codex",
            protocol: Protocol::Codex,
            program: "codex",
            args: &[],
            attach_argument: "resume",
            provider: Some("codex"),
            supports_account_pool: false,
            classifier: Some(build_codex_classifier_args),
            config: ConfigStorage::Relocatable(ConfigLayout {
                directory: "~/.codex",
                variable: "CODEX_HOME",
                is_nested: false,
                writes_xdg_config: false,
                copied_files: &["config.toml"],
                credentials_file: "auth.json",
                credential_scheme: CredentialScheme::Codex,
            }),
        },
        Self {
            name: "opencode",
            protocol: Protocol::Acp,
            program: "opencode",
            args: &["acp"],
            attach_argument: "--session",
            provider: None,
            supports_account_pool: false,
            classifier: None,
            config: ConfigStorage::Relocatable(ConfigLayout {
                directory: "~/.local/share/opencode",
                variable: "XDG_DATA_HOME",
                is_nested: true,
                writes_xdg_config: true,
                copied_files: &[],
                credentials_file: "auth.json",
                credential_scheme: CredentialScheme::Opaque,
            }),
        },
        Self {
            name: "gemini",
            protocol: Protocol::Acp,
            program: "gemini",
            args: &["--acp"],
            attach_argument: "--resume",
            provider: None,
            supports_account_pool: false,
            classifier: None,
            config: ConfigStorage::Relocatable(ConfigLayout {
                directory: "~/.gemini",
                variable: "GEMINI_CLI_HOME",
                is_nested: true,
                writes_xdg_config: false,
                copied_files: &["settings.json"],
                credentials_file: "oauth_creds.json",
                credential_scheme: CredentialScheme::Opaque,
            }),
        },
        Self {
            name: "cursor",
            protocol: Protocol::Acp,
            program: "agent",
            args: &["acp"],
            attach_argument: "--resume",
            provider: Some("cursor"),
            supports_account_pool: false,
            classifier: None,
            config: ConfigStorage::Fixed("~/.config/cursor"),
        },
    ];

    pub fn find_by_name(name: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|profile| profile.name == name)
    }

    /// Returns the only profile that uses `protocol`, or `None` if any program can implement `protocol`.
    fn find_by_protocol(protocol: Protocol) -> Option<&'static Self> {
        match protocol {
            Protocol::Claude | Protocol::Codex => {
                Self::ALL.iter().find(|profile| profile.protocol == protocol)
            }
            Protocol::Acp | Protocol::Plain => None,
        }
    }

    /// Returns the profile whose relocatable config directory `harness` uses. A wrapper script is identified
    /// by its `provider`.
    pub(crate) fn find_config_owner(harness: &Harness) -> Option<&'static Self> {
        let is_owner = |profile: &&Self| {
            let is_same_program = Path::new(harness.command.argv().0).ends_with(profile.program);
            let is_wrapper = harness.protocol == Protocol::Plain && profile.is_provider_of(harness);
            profile.layout().is_some() && (is_same_program || is_wrapper)
        };
        Self::find_by_protocol(harness.protocol).or_else(|| Self::ALL.iter().find(is_owner))
    }

    /// Returns whether the `provider` of `harness` is this profile's name.
    pub(crate) fn is_provider_of(&self, harness: &Harness) -> bool {
        harness.provider.as_ref().is_some_and(|provider| provider.as_str() == self.name)
    }

    pub(crate) fn layout(&self) -> Option<&ConfigLayout> {
        match &self.config {
            ConfigStorage::Relocatable(layout) => Some(layout),
            ConfigStorage::Fixed(_) => None,
        }
    }

    pub(crate) fn program(&self) -> &'static str {
        self.program
    }

    pub fn command(&self) -> CommandLine {
        CommandLine::from_argv(self.program, self.args)
    }

    /// Returns the command that opens the interactive interface. The conversation id is appended to it.
    pub fn attach_command(&self) -> CommandLine {
        CommandLine::from_argv(self.program, &[self.attach_argument])
    }

    pub fn provider(&self) -> Option<Provider> {
        self.provider?.parse().ok()
    }
}

/// Returns the adapter that implements `protocol`, or `None` if the harness exchanges no messages.
pub(crate) fn find_adapter(protocol: Protocol) -> Option<AdapterFactory> {
    fn create<A: Adapter + Default + 'static>() -> Box<dyn Adapter> {
        Box::new(A::default())
    }
    match protocol {
        Protocol::Plain => None,
        Protocol::Claude => Some(create::<Claude>),
        Protocol::Codex => Some(create::<Codex>),
        Protocol::Acp => Some(create::<Acp>),
    }
}

/// Returns whether claude-swap can run `harness`. It only starts a program by its name on `PATH`.
pub fn supports_account_pool(harness: &Harness) -> bool {
    let (program, _) = harness.command.argv();
    HarnessProfile::ALL.iter().any(|profile| profile.supports_account_pool && profile.program == program)
}

/// Returns the arguments with which a harness of `protocol` answers the prompt on stdin and changes nothing.
pub fn build_classifier_args(protocol: Protocol, model: Option<&str>) -> Option<Vec<String>> {
    let build_args = HarnessProfile::find_by_protocol(protocol)?.classifier?;
    Some(build_args(model))
}

fn build_claude_classifier_args(model: Option<&str>) -> Vec<String> {
    let model = model.unwrap_or("haiku");
    ["--print", "--tools=", "--strict-mcp-config", "--no-session-persistence", "--model", model]
        .map(String::from)
        .into()
}

fn build_codex_classifier_args(model: Option<&str>) -> Vec<String> {
    let mut args =
        Vec::from(["exec", "--skip-git-repo-check", "--ephemeral", "--sandbox=read-only"].map(String::from));
    args.extend(model.map(|model| format!("--model={model}")));
    args.push("-".into());
    args
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn find_owner_name(protocol: Protocol, program: &str, provider: Option<&str>) -> Option<&'static str> {
        let harness = Harness {
            protocol,
            command: CommandLine::from_argv(program, &[]),
            provider: provider.map(|name| name.parse().unwrap()),
            attach: None,
            stall_timeout: Duration::ZERO,
        };
        HarnessProfile::find_config_owner(&harness).map(|profile| profile.name)
    }

    #[test]
    fn vendor_protocol_identifies_any_program() {
        assert_eq!(find_owner_name(Protocol::Codex, "./wrapper", None), Some("codex"));
    }

    #[test]
    fn acp_harness_is_identified_by_its_file_name() {
        assert_eq!(find_owner_name(Protocol::Acp, "/opt/bin/gemini", None), Some("gemini"));
    }

    #[test]
    fn plain_wrapper_is_identified_by_its_provider() {
        assert_eq!(find_owner_name(Protocol::Plain, "./wrapper", Some("claude")), Some("claude"));
    }

    #[test]
    fn provider_does_not_give_an_acp_harness_credentials() {
        assert_eq!(find_owner_name(Protocol::Acp, "./wrapper", Some("claude")), None);
    }

    #[test]
    fn acp_harness_is_not_a_classifier() {
        assert_eq!(build_classifier_args(Protocol::Acp, None), None);
    }
}
