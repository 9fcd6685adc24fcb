//! `qd service`.

use clap::{Args, Subcommand};
use qd_runtime::{Error, Result};
use qd_system::service::ServiceManager;
use qd_system::{process, service};
use serde_json::json;

use crate::commands::Context;
use crate::commands::args::parse_name;
use crate::output;

#[derive(Args)]
pub struct Service {
    #[command(subcommand)]
    action: Action,
    /// systemd or launchd [default: this system's]
    #[arg(long, global = true, value_parser = parse_name::<ServiceManager>)]
    manager: Option<ServiceManager>,
}

#[derive(Subcommand)]
enum Action {
    /// Start this home's daemon now and after each reboot, with this shell's PATH
    Install,
    /// Remove the service. Commands still start the daemon when they need it
    Uninstall,
}

impl Service {
    pub async fn run(self, context: &Context) -> Result<()> {
        context.client.require_captain()?;
        let home = context.home().path().to_string_lossy();
        let name = format!("quarterdeck-{}", &blake3::hash(home.as_bytes()).to_hex()[..8]);
        let service = service::Service { manager: self.manager.unwrap_or(ServiceManager::NATIVE), name };
        let path = service.path()?;
        let name = &service.name;
        let message = match self.action {
            Action::Install => {
                // A running daemon is not replaced, because it may have variables that the service lacks.
                service
                    .install(&[
                        &process::current_executable()?.to_string_lossy(),
                        "--home",
                        &home,
                        "serve",
                        "--give-way",
                    ])
                    .await?;
                if let Err(error) = service.enable_linger().await {
                    output::print_warning(
                        &Error::from(error)
                            .hint("until lingering is enabled, the daemon runs only while you are logged in"),
                    );
                }
                format!(
                    "The daemon now starts automatically. Put any variables that it needs, such as API keys, in\n{}",
                    path.display()
                )
            }
            Action::Uninstall if service.uninstall().await? => {
                "The service is removed. Workers keep running.".into()
            }
            Action::Uninstall => "This home has no service.".into(),
        };
        context.print(&json!({ "name": name, "path": path }), |_| message);
        Ok(())
    }
}
