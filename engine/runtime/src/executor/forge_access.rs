//! Gives forge jobs access to the task's commits and log.

use async_trait::async_trait;
use qd_core::command::Command;
use qd_core::forge::{PrObservation, PrRef};
use qd_core::principal::Principal;
use qd_core::run::result::GitResult;

use super::forge::TaskAccess;
use super::git::GitContext;
use crate::Result;
use crate::store::Writer;

pub(super) struct ForgeTaskAccess<'a> {
    pub git: GitContext<'a>,
    pub writer: &'a Writer,
}

#[async_trait]
impl TaskAccess for ForgeTaskAccess<'_> {
    async fn rebase_onto_target(&self) -> Result<GitResult> {
        self.git.rebase_onto_target().await
    }

    async fn remove_dropped_commits(&self) -> Result<Option<GitResult>> {
        self.git.remove_dropped_commits().await
    }

    async fn read_pr_template(&self, paths: &[&str]) -> Result<Option<String>> {
        let target_tip = &self.git.job.branch_state()?.target_tip;
        Ok(self.git.mirror()?.read_pr_template(target_tip, paths).await?)
    }

    async fn record_observation(&self, pr: &PrRef, observation: PrObservation) -> Result<()> {
        let command = Command::ObservePr(Principal::Engine, pr.clone(), observation);
        self.writer.send_command(&self.git.job.task.id, command).await?;
        Ok(())
    }
}
