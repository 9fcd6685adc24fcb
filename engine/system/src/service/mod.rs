//! Registers a command with the system's service manager, to start as this user at boot or login.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::desktop::escape_markup;
use crate::files::{self, PathContext};
use crate::process::{self, ProcessContext};

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ServiceManager {
    Systemd,
    Launchd,
}

pub struct Service {
    pub manager: ServiceManager,
    pub name: String,
}

impl ServiceManager {
    pub const NATIVE: Self = if cfg!(target_os = "macos") { Self::Launchd } else { Self::Systemd };
}

impl Service {
    pub fn path(&self) -> io::Result<PathBuf> {
        let user_home = std::env::home_dir().ok_or_else(|| io::Error::other("HOME is not set"))?;
        let config_directory =
            std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        Ok(match self.manager {
            ServiceManager::Systemd => config_directory
                .unwrap_or(user_home.join(".config"))
                .join("systemd/user")
                .join(self.unit_name()),
            ServiceManager::Launchd => user_home.join(format!("Library/LaunchAgents/{}.plist", self.name)),
        })
    }

    /// Installs and starts the service, with the `PATH` of this process.
    ///
    /// The service is restarted only on failure, and its child processes outlive it.
    pub async fn install(&self, argv: &[&str]) -> io::Result<()> {
        let path = self.path()?;
        let path_variable = std::env::var("PATH").unwrap_or_default();
        let text = match self.manager {
            ServiceManager::Systemd => render_systemd_unit(argv, &path_variable),
            ServiceManager::Launchd => render_property_list(&self.name, argv, &path_variable),
        };
        // The user may have edited an existing file.
        match files::ignore_not_found(std::fs::read(&path)).with_path(&path)? {
            Some(existing) if existing != text.as_bytes() => {
                let hint = "edit it manually, or run `qd service uninstall` first";
                Err(io::Error::other(format!("{} exists and differs; {hint}", path.display())))
            }
            Some(_) => self.start(&path).await,
            None => {
                files::write_atomic(&path, text.as_bytes())?;
                self.start(&path).await.inspect_err(|_| drop(std::fs::remove_file(&path)))
            }
        }
    }

    async fn start(&self, path: &Path) -> io::Result<()> {
        match self.manager {
            ServiceManager::Systemd => {
                run_command("systemctl", &["--user", "daemon-reload"]).await?;
                run_command("systemctl", &["--user", "enable", "--now", &self.unit_name()]).await
            }
            ServiceManager::Launchd => {
                // A loaded service keeps its old definition.
                drop(self.stop().await);
                run_command("launchctl", &["bootstrap", &launchd_domain(), &path.to_string_lossy()]).await
            }
        }
    }

    /// Enables systemd lingering, so the service also runs while the user is logged out. No-op for launchd.
    pub async fn enable_linger(&self) -> io::Result<()> {
        if self.manager == ServiceManager::Systemd {
            run_command("loginctl", &["enable-linger"]).await
        } else {
            Ok(())
        }
    }

    /// Stops and removes the service. Returns whether it was installed.
    pub async fn uninstall(&self) -> io::Result<bool> {
        let path = self.path()?;
        if !path.exists() {
            return Ok(false);
        }
        // Stopping fails if the service is not loaded. Removing its file prevents a restart in either case.
        drop(self.stop().await);
        std::fs::remove_file(path).map(|()| true)
    }

    async fn stop(&self) -> io::Result<()> {
        match self.manager {
            ServiceManager::Systemd => {
                run_command("systemctl", &["--user", "disable", "--now", &self.unit_name()]).await
            }
            ServiceManager::Launchd => {
                run_command("launchctl", &["bootout", &format!("{}/{}", launchd_domain(), self.name)]).await
            }
        }
    }

    fn unit_name(&self) -> String {
        format!("{}.service", self.name)
    }
}

fn launchd_domain() -> String {
    format!("gui/{}", nix::unistd::getuid())
}

async fn run_command(program: &str, args: &[&str]) -> io::Result<()> {
    let mut command = ProcessContext::inheriting_environment("/").build_command(program);
    command.args(args);
    let failure = match process::run_with_input(command, b"", Duration::from_secs(60)).await {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => output.stderr,
        Err(error) => error.to_string(),
    };
    Err(io::Error::other(format!("`{program} {}` failed: {failure}", args.join(" "))))
}

fn render_systemd_unit(argv: &[&str], path_variable: &str) -> String {
    let quote = |argument: &str| {
        format!(
            "\"{}\"",
            argument.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('%', "%%")
        )
    };
    let arguments: Vec<_> = argv.iter().map(|argument| quote(&argument.replace('$', "$$"))).collect();
    format!(
        include_str!("unit.service"),
        command = arguments.join(" "),
        path = quote(&format!("PATH={path_variable}"))
    )
}

fn render_property_list(name: &str, argv: &[&str], path_variable: &str) -> String {
    let string = |text: &str| format!("<string>{}</string>", escape_markup(text));
    let arguments: String = argv.iter().map(|argument| string(argument)).collect();
    format!(
        include_str!("agent.plist"),
        label = string(name),
        arguments = arguments,
        path = string(path_variable)
    )
}
