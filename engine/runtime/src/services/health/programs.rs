//! Checks the external programs that the settings require.

use qd_api::hosts::HealthCheck;
use qd_core::names::{HarnessName, ProjectName};
use qd_delivery::Checkout;
use qd_forge::ForgeRegistry;
use qd_workers::host::{RequiredProgram, SshBackend};

use crate::catalog::Catalog;
use crate::config::{Config, HomeAddress};
use crate::routing::Router;
use crate::services::health::references::verify_references;
use crate::task_creation::delivery_target::ProjectRepository;
use crate::{Error, Home, Result};

const FORGE_CLIENT: RequiredProgram = RequiredProgram {
    name: ForgeRegistry::DEFAULT_PROFILE.client.name,
    purpose: "pull requests",
    install_hint: ForgeRegistry::DEFAULT_PROFILE.client.install_hint,
};
const GIT_LFS: RequiredProgram = RequiredProgram {
    name: "git-lfs",
    purpose: "large files",
    install_hint: "`apt install git-lfs`, `dnf install git-lfs` or `brew install git-lfs`",
};

/// Checks each program that this home needs, except git and the sandbox, and appends each broken reference.
pub async fn check_required_tools(home: &Home, config: &Config, catalog: &Catalog) -> Vec<HealthCheck> {
    let references = verify_references(home, config, catalog).await;
    let mut required = Vec::new();
    if references.opens_pull_requests {
        required.push(FORGE_CLIENT);
    }
    for (name, project) in &config.projects {
        if ProjectRepository::open(name, project)
            .await
            .is_ok_and(|repository| repository.forge_remotes.is_some())
        {
            required.push(FORGE_CLIENT);
        }
        if Checkout::open(&project.path.0).await.is_ok_and(|checkout| checkout.uses_lfs()) {
            required.push(GIT_LFS);
        }
    }
    for host in config.hosts.values() {
        required.extend_from_slice(host.get_ref().backend.required_programs());
    }
    required.extend(
        config
            .second_mates
            .values()
            .filter(|mate| matches!(mate.home, HomeAddress::Remote(_)))
            .map(|_| SshBackend::CLIENT),
    );
    let check_tool = |RequiredProgram { name: program, purpose, install_hint }: RequiredProgram| {
        let not_installed_error = |_| {
            Error::invalid(format!("it is needed for {purpose}, and is not installed"))
                .hint(format!("run {install_hint}"))
        };
        HealthCheck::new(
            program,
            which::which(program).map(|path| path.display().to_string()).map_err(not_installed_error),
        )
    };
    let mut checks: Vec<_> =
        indexmap::IndexSet::<RequiredProgram>::from_iter(required).into_iter().map(check_tool).collect();
    // If there are projects, the harness is checked per project, on that project's PATH.
    if config.projects.is_empty() {
        checks.push(HealthCheck::new(
            "harness",
            Router::for_home(home, config).find_installed_harness(None).map(|name| name.to_string()),
        ));
    }
    checks.extend(references.problems);
    checks
}

/// Returns the default harness for `project`, or an error if it is not installed.
pub fn find_default_harness(home: &Home, config: &Config, project: &ProjectName) -> Result<HarnessName> {
    Router::new(home, config, project, &config.get_project(project)?.path.0)?.find_installed_harness(None)
}
