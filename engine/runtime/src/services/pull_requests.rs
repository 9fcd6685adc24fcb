//! The pull requests that `pr-watch` polls, and the operation that reports its observations.

use qd_api::pull_requests::{ObservePrRequest, Subscription};
use qd_core::command::Command;
use qd_core::forge::{PrRef, PrSubscription};
use qd_core::home;
use qd_core::principal::Principal;
use qd_core::task::Task;
use qd_state::TaskFilter;

use crate::Result;
use crate::store::{Queries, Writer};

#[derive(Clone)]
pub struct PullRequestService {
    pub(crate) writer: Writer,
    pub(crate) queries: Queries,
}

impl PullRequestService {
    pub async fn list_subscriptions(&self) -> Result<Vec<Subscription>> {
        let subscribe = |task: Task| {
            if task.git_state.merged().is_some() {
                return None;
            }
            let pr_subscription = task.get_pr_subscription()?;
            Some(Subscription { task: Some(task.id), pr_subscription })
        };
        let mut subscriptions = self.queries.collect_tasks(TaskFilter::Live, subscribe).await?;
        let followed = self.queries.get_home_state()?.followed_prs.into_iter();
        subscriptions.extend(followed.map(|(pr, state)| Subscription {
            task: None,
            pr_subscription: PrSubscription {
                pr,
                seen_comment_ids: state.seen_comment_ids,
                trusted_reviewers: None,
            },
        }));
        Ok(subscriptions)
    }

    pub async fn set_pr_followed(&self, actor: Principal, pr: PrRef, is_followed: bool) -> Result<()> {
        self.writer
            .send_home_command(
                actor,
                if is_followed { home::Command::Follow(pr) } else { home::Command::Unfollow(pr) },
            )
            .await
    }

    pub async fn observe_pr(
        &self,
        actor: Principal,
        ObservePrRequest { task, pr, observation }: ObservePrRequest,
    ) -> Result<()> {
        match task {
            Some(task) => {
                self.writer.send_command(&task, Command::ObservePr(actor, pr, observation)).await.map(drop)
            }
            None => self.writer.send_home_command(actor, home::Command::ObservePr(pr, observation)).await,
        }
    }
}
