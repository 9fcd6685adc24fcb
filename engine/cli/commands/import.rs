//! `qd import`.

use std::path::PathBuf;

use clap::Args;
use qd_runtime::{Error, Result};

use super::Context;
use crate::interop::firstmate::ImportPlan;
use crate::{output, terminal};

#[derive(Args)]
pub struct Import {
    /// A firstmate or Paseo FirstMate home. It is not modified
    #[arg(value_name = "DIR")]
    source: PathBuf,
    /// Accept the plan without confirmation
    #[arg(long, short)]
    yes: bool,
}

impl Import {
    pub async fn run(self, context: &Context) -> Result<()> {
        context.client.require_captain()?;
        let plan = ImportPlan::build(&self.source, &context.client).await?;
        context.print(&plan, ImportPlan::to_text);
        if plan.has_work()
            && !self.yes
            && (context.json || terminal::prompt_for_key("\nImport this? [y/N]").await != Some('y'))
        {
            return Err(Error::conflict("nothing has been imported").hint("`--yes` accepts the plan"));
        }
        let had_work = plan.has_work();
        let failures = plan.execute(&context.client).await?;
        if !failures.is_empty() {
            let error = Error::conflict(format!(
                "everything was imported except these items:\n  {}",
                failures.join("\n  ")
            ));
            return Err(error.hint("fix them and import again; nothing will be duplicated"));
        }
        if !context.json {
            output::print_line(if had_work {
                "\nImported. `qd bearings` shows the tasks."
            } else {
                "\nThere is nothing new to import."
            });
        }
        Ok(())
    }
}
