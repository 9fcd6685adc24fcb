//! Calls a second mate's API through its own `qd`, which has its token and starts its daemon.
//!
//! A request has the captain's authority there only if it has that authority here. No token is transferred.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use qd_api::operation::Method;
use qd_api::tasks::GetTask;
use qd_api::view::TaskView;
use qd_api::{Client, EncodedRequest, Reply};
use qd_core::names::{MateName, Seq, TaskId};
use qd_core::principal::Principal;
use qd_core::task::RemoteTaskStatus;
use qd_workers::host::{HostEndpoint, Program, ProgramOutput};
use serde::de::DeserializeOwned;

use crate::config::{ConfigFile, HomeAddress};
use crate::machine::ConnectionPool;
use crate::{Error, ErrorKind, Result};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(90);
const LONG_POLL_TIMEOUT: Duration = Duration::from_hours(1);

#[derive(Clone, Copy)]
pub(crate) struct SecondMateClient<'a> {
    second_mates: &'a SecondMates,
    mate: &'a MateName,
    is_captain: bool,
    timeout: Duration,
}

/// Creates clients for the second mates in the settings.
#[derive(Clone)]
pub(crate) struct SecondMates {
    pub config: Arc<ConfigFile>,
    pub connections: Arc<ConnectionPool>,
}

impl SecondMates {
    /// Returns a client that calls `mate` with the authority of `actor`.
    pub fn create_client<'a>(&'a self, mate: &'a MateName, actor: &Principal) -> SecondMateClient<'a> {
        SecondMateClient {
            second_mates: self,
            mate,
            is_captain: *actor == Principal::Captain,
            timeout: REQUEST_TIMEOUT,
        }
    }
}

impl SecondMateClient<'_> {
    /// Returns task `id`. If `after` is set, waits until the task has a later event.
    pub async fn get_task(&self, id: &TaskId, after: Option<Seq>) -> Result<TaskView> {
        let timeout = if after.is_some() { LONG_POLL_TIMEOUT } else { REQUEST_TIMEOUT };
        let client = Self { timeout, ..*self };
        client.call_on(id, &GetTask { after: after.unwrap_or_default() }).await
    }

    /// Returns the task that `known_status` describes, as [`Self::get_task`] does. Fails if another task now has its id.
    pub async fn get_delegated_task(
        &self,
        known_status: &RemoteTaskStatus,
        after: Option<Seq>,
    ) -> Result<TaskView> {
        let view = self.get_task(&known_status.task, after).await?;
        match known_status.created_at {
            Some(expected) if expected != view.created_at => {
                let message = format!(
                    "the second mate `{}` has another task `{}`: it was added at {}, not at {expected}",
                    self.mate, known_status.task, view.created_at
                );
                let hint =
                    format!("set `second-mates.{}.home` back to the home that has this task", self.mate);
                Err(Error::new(ErrorKind::NotFound, message).hint(hint))
            }
            Some(_) | None => Ok(view),
        }
    }

    /// Runs `qd call` for `request` on the second mate's machine.
    async fn run_call_command(&self, request: &EncodedRequest) -> Result<ProgramOutput> {
        let config = self.second_mates.config.load_or_default();
        let output = match &config.get_second_mate(self.mate)?.home {
            HomeAddress::Local(home) => self.build_call_command(request, Some(home.as_path())).run().await?,
            HomeAddress::Remote(home) => {
                let endpoint = HostEndpoint::for_ssh(home.destination.clone());
                let relay = self.second_mates.connections.connect_with_backoff(&endpoint).await?;
                let directory =
                    home.directory.as_ref().map(|directory| relay.user_directory().join(directory));
                relay.run_program(self.build_call_command(request, directory.as_deref())).await?
            }
        };
        output.ok_or_else(|| Error::internal("`qd` is not installed"))
    }

    fn build_call_command(&self, request: &EncodedRequest, home: Option<&Path>) -> Program {
        let mut args = vec!["call".to_owned(), request.uri.clone()];
        if !self.is_captain {
            args.push("--as-mate".into());
        }
        if request.method == Method::Post {
            args.push("--post".into());
        }
        if let Some(home) = home.and_then(Path::to_str) {
            args.push(format!("--home={home}"));
        }
        let input = String::from_utf8_lossy(&request.body).into_owned();
        Program { name: None, args, input, timeout: self.timeout }
    }

    fn build_unreachable_error(&self, cause: Error) -> Error {
        Error::new(ErrorKind::Unreachable, format!("`{}` does not answer: {cause}", self.mate))
            .with_source(cause)
    }
}

impl Client for SecondMateClient<'_> {
    type Error = Error;

    async fn send<T: DeserializeOwned + Send>(&self, request: EncodedRequest) -> Result<Reply<T>> {
        let output =
            self.run_call_command(&request).await.map_err(|error| self.build_unreachable_error(error))?;
        let response: Result<T> = serde_json::from_str(&output.stdout).map_err(|error| {
            let message = format!("its response cannot be decoded: {error}\n{}", output.stderr);
            self.build_unreachable_error(Error::internal(message))
        })?;
        match response {
            Ok(body) => Ok(Reply { body, next_page_uri: None }),
            Err(error) if error.kind == ErrorKind::Unavailable => Err(self.build_unreachable_error(error)),
            Err(error) => {
                Err(Error { message: format!("the second mate `{}` says: {error}", self.mate), ..error })
            }
        }
    }
}
