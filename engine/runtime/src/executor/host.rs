//! Executes the jobs that prepare a task's machine.

use qd_core::run::job::HostJob;
use qd_core::run::result::HostResult;

use super::context::JobContext;
use super::reconnect::Reconnector;
use crate::Result;
use crate::machine::leases::Leases;
use crate::store::Queries;

pub(super) struct HostContext<'a> {
    pub job: JobContext<'a>,
    pub reconnector: &'a Reconnector<'a>,
    pub leases: &'a Leases,
    pub queries: &'a Queries,
}

pub(super) async fn execute(context: &HostContext<'_>, job: &HostJob) -> Result<HostResult> {
    match job {
        HostJob::AcquireLease => {
            let run_directory = context.job.paths().run_directory;
            Ok(HostResult::Leased(context.leases.allocate(&context.job.task.id, &run_directory)))
        }
        HostJob::ConnectHost => {
            let assignment = context.job.require(context.job.target.assignment.as_ref(), "assignment")?;
            let host = context.reconnector.connect_host(assignment).await?;
            Ok(HostResult::HostConnected(host.get_host_paths(&context.queries.get_remote_home_id()?)))
        }
    }
}
