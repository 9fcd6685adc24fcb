//! Forwards the captain's credentials to a worker, without the refresh token.
//!
//! A refresh token is single-use, so a worker that used it would log the captain out. Instead the runner has
//! the harness refresh the original credentials, outside the sandbox and under a lock, and forwards them.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use qd_core::limits;
use qd_core::settings::{CommandLine, Harness};
use qd_system::clock;
use qd_system::files::{self, FileLock};
use qd_system::process::{self, ProcessContext};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::process::Command;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::codex;
use super::home::{CLAUDE_ACCOUNT_FILE, HarnessHome};
use super::profile::CredentialScheme;

/// How often the original credentials are polled. A refresh elsewhere may invalidate the worker's token.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How long before expiry each harness refreshes its credentials. Claude cannot refresh earlier.
const HARNESS_REFRESH_MARGIN: Duration = Duration::from_secs(5 * 60);
/// The timeout of a refresh, and the delay before an ineffective refresh is retried.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(30);

/// Credentials that are forwarded to a worker until this value is dropped.
pub(crate) struct CredentialLease<'a> {
    harness_home: &'a HarnessHome,
    /// The captain's environment, without a sandbox.
    unsandboxed: ProcessContext,
    /// Runs the harness with the original credentials.
    program: CommandLine,
    /// The config directory of the original credentials.
    config_directory: PathBuf,
    /// Whether `config_directory` differs from the harness's default.
    is_custom_directory: bool,
    forwarded: Option<Value>,
    next_refresh: Instant,
}

impl<'a> CredentialLease<'a> {
    /// Starts forwarding credentials. `pool_command` runs Claude under one account of the pool.
    pub async fn acquire(
        harness_home: &'a HarnessHome,
        harness: &Harness,
        pool_command: Option<&CommandLine>,
    ) -> io::Result<Self> {
        // Outside the sandbox, run no file from the worktree and pass no argument that could call a model.
        let unsandboxed =
            harness_home.unsandboxed.with_directory("/").without_variables(Harness::NESTING_VARIABLES);
        let (configured_program, _) = harness.command.argv();
        let program = match pool_command {
            Some(pool_command) => pool_command.clone(),
            None if configured_program.starts_with('/')
                && Path::new(configured_program).ends_with(harness_home.program) =>
            {
                CommandLine::from_argv(configured_program, &[])
            }
            None => CommandLine::from_argv(harness_home.program, &[]),
        };
        let mut lease = Self {
            harness_home,
            program,
            config_directory: harness_home.captain_directory.clone(),
            is_custom_directory: unsandboxed.variable("CLAUDE_CONFIG_DIR").is_some(),
            unsandboxed,
            forwarded: None,
            next_refresh: Instant::now(),
        };
        if pool_command.is_some() {
            let _lock = lease.acquire_lock().await?;
            lease.config_directory = lease.query_claude_auth_status().await?;
            lease.is_custom_directory |= lease.config_directory != harness_home.captain_directory;
        }
        harness_home.populate(lease.find_account_file().as_deref())?;
        lease.update().await?;
        Ok(lease)
    }

    /// Awaits `future`, and keeps the forwarded credentials of `lease`, if any, valid until it completes.
    pub async fn refresh_during<T>(lease: Option<&mut Self>, future: impl Future<Output = T>) -> T {
        let Some(lease) = lease else { return future.await };
        let done_token = CancellationToken::new();
        let maintain = async {
            // A refresh is never cancelled, because the old refresh token may already be consumed.
            while done_token.run_until_cancelled(sleep(POLL_INTERVAL)).await.is_some() {
                // If the credentials expire, the worker reports that itself.
                drop(lease.update().await);
            }
        };
        let future = async {
            let _guard = done_token.drop_guard_ref();
            future.await
        };
        tokio::join!(future, maintain).0
    }

    /// Returns the currently forwarded credentials, so that the caller can detect a later refresh.
    pub fn forwarded(&self) -> Option<Value> {
        self.forwarded.clone()
    }

    pub async fn update(&mut self) -> io::Result<()> {
        let mut credentials = self.read_credentials().await?;
        if self.find_imminent_expiry(credentials.as_ref()).is_some() && Instant::now() >= self.next_refresh {
            let _lock = self.acquire_lock().await?;
            // Another runner may have refreshed the credentials while this one waited for the lock.
            if let Some(expiry) = self.find_imminent_expiry(self.read_credentials().await?.as_ref()) {
                self.next_refresh = Instant::now() + REFRESH_TIMEOUT;
                self.refresh(expiry).await;
            }
            credentials = self.read_credentials().await?;
        }
        let Some(mut credentials) = credentials else { return Ok(()) };
        let placeholder = if self.scheme() == CredentialScheme::Claude { "withheld" } else { "" };
        redact_refresh_tokens(&mut credentials, placeholder);
        if self.forwarded.as_ref() != Some(&credentials) {
            files::write_atomic_unsynced(
                &self.harness_home.forwarded_credentials_path(),
                credentials.to_string().as_bytes(),
            )?;
            self.forwarded = Some(credentials);
        }
        Ok(())
    }

    fn scheme(&self) -> CredentialScheme {
        self.harness_home.layout.credential_scheme
    }

    /// Returns the path of Claude's account metadata, which is next to the default config directory and inside a
    /// custom one.
    fn find_account_file(&self) -> Option<PathBuf> {
        if self.scheme() != CredentialScheme::Claude {
            return None;
        }
        let directory = if self.is_custom_directory {
            self.config_directory.as_path()
        } else {
            self.config_directory.parent()?
        };
        Some(directory.join(CLAUDE_ACCOUNT_FILE))
    }

    async fn read_credentials(&self) -> io::Result<Option<Value>> {
        if cfg!(target_os = "macos")
            && self.scheme() == CredentialScheme::Claude
            && let Some(credentials) = self.read_keychain().await?
        {
            return Ok(Some(credentials));
        }
        let text = files::read_text(
            &self.config_directory.join(self.harness_home.layout.credentials_file),
            limits::MAX_FILE_BYTES,
        )?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()))
    }

    async fn read_keychain(&self) -> io::Result<Option<Value>> {
        let hash = Sha256::digest(self.config_directory.as_os_str().as_encoded_bytes());
        let suffix = self.is_custom_directory.then(|| format!("-{}", hex::encode(&hash[..4])));
        let mut command = self.unsandboxed.build_command("/usr/bin/security");
        command
            .args(["find-generic-password", "-w", "-s"])
            .arg(format!("Claude Code-credentials{}", suffix.unwrap_or_default()));
        Ok(serde_json::from_slice(&process::run_with_input(command, b"", REFRESH_TIMEOUT).await?.stdout).ok())
    }

    /// Returns the expiry time, or `None` if the harness can only refresh by calling a model.
    fn parse_expiry(&self, credentials: &Value) -> Option<Timestamp> {
        match self.scheme() {
            CredentialScheme::Claude => {
                Timestamp::from_millisecond(credentials["claudeAiOauth"]["expiresAt"].as_i64()?).ok()
            }
            CredentialScheme::Codex => {
                let claims = URL_SAFE_NO_PAD
                    .decode(credentials["tokens"]["access_token"].as_str()?.split('.').nth(1)?)
                    .ok()?;
                Timestamp::from_second(serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_i64()?).ok()
            }
            CredentialScheme::Opaque => None,
        }
    }

    /// Returns the expiry time if a refresh is due. For Codex that is before the worker would attempt one.
    fn find_imminent_expiry(&self, credentials: Option<&Value>) -> Option<Timestamp> {
        let margin = if self.scheme() == CredentialScheme::Codex {
            HARNESS_REFRESH_MARGIN * 2
        } else {
            HARNESS_REFRESH_MARGIN * 4 / 5
        };
        self.parse_expiry(credentials?).filter(|expiry| *expiry <= clock::now() + margin)
    }

    /// Acquires the lock that all runners and homes share. The sandbox hides it, so no worker can hold it.
    async fn acquire_lock(&self) -> io::Result<FileLock> {
        files::create_directory(&self.harness_home.captain_directory)?;
        loop {
            match FileLock::try_acquire(&self.harness_home.refresh_lock_path())? {
                Some(lock) => return Ok(lock),
                None => sleep(Duration::from_millis(50)).await,
            }
        }
    }

    /// Refreshes the credentials. Errors are ignored: the caller rereads the credentials to see the result.
    async fn refresh(&self, expiry: Timestamp) {
        match self.scheme() {
            CredentialScheme::Claude => drop(self.query_claude_auth_status().await),
            CredentialScheme::Codex => drop(
                tokio::time::timeout(
                    REFRESH_TIMEOUT,
                    codex::refresh_credentials(
                        self.build_command(),
                        expiry > clock::now() + HARNESS_REFRESH_MARGIN,
                    ),
                )
                .await,
            ),
            CredentialScheme::Opaque => {}
        }
    }

    /// Runs `claude auth status`, which refreshes expiring credentials. Returns the config directory.
    async fn query_claude_auth_status(&self) -> io::Result<PathBuf> {
        let mut command = self.build_command();
        command.args(["auth", "status", "--json"]);
        let output = process::run_with_input(command, b"", REFRESH_TIMEOUT).await?;
        // A launcher may print other lines before the JSON.
        let json = output.stdout.iter().position(|byte| *byte == b'{').map(|start| &output.stdout[start..]);
        let status: Option<Value> =
            json.and_then(|json| serde_json::Deserializer::from_slice(json).into_iter().next()?.ok());
        let directory = status.and_then(|status| Some(status["configDirectory"].as_str()?.into()));
        directory.ok_or_else(|| {
            io::Error::other(format!(
                "`{}` did not report its config directory: {}",
                self.program, output.stderr
            ))
        })
    }

    fn build_command(&self) -> Command {
        let (program, args) = self.program.argv();
        let mut command = self.unsandboxed.build_command(program);
        command.args(args);
        command
    }
}

impl Drop for CredentialLease<'_> {
    fn drop(&mut self) {
        // If removal fails, the file remains in a hidden directory, and its token expires.
        drop(std::fs::remove_file(self.harness_home.forwarded_credentials_path()));
    }
}

fn redact_refresh_tokens(credentials: &mut Value, placeholder: &str) {
    for (key, value) in credentials.as_object_mut().into_iter().flatten() {
        match key.as_str() {
            "refresh" | "refresh_token" | "refreshToken" => *value = placeholder.into(),
            _ => redact_refresh_tokens(value, placeholder),
        }
    }
}
