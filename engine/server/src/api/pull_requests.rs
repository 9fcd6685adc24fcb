//! The handlers for the pull requests that are polled.

use qd_api::pull_requests::{FollowPr, ListSubscriptions, ObservePrRequest, Subscription, UnfollowPr};
use qd_runtime::Result;

use crate::extract::Call;
use crate::routes::Routes;

pub(super) fn add_routes(routes: Routes) -> Routes {
    routes.mount(list_subscriptions).mount(follow_pr).mount(unfollow_pr).mount(observe_pr)
}

async fn list_subscriptions(call: Call<ListSubscriptions>) -> Result<Vec<Subscription>> {
    call.app.engine.pull_requests.list_subscriptions().await
}

async fn follow_pr(call: Call<FollowPr>) -> Result<FollowPr> {
    call.app.engine.pull_requests.set_pr_followed(call.actor, call.request.pr.clone(), true).await?;
    Ok(call.request)
}

async fn unfollow_pr(call: Call<UnfollowPr>) -> Result<UnfollowPr> {
    call.app.engine.pull_requests.set_pr_followed(call.actor, call.request.pr.clone(), false).await?;
    Ok(call.request)
}

async fn observe_pr(call: Call<ObservePrRequest>) -> Result<()> {
    call.app.engine.pull_requests.observe_pr(call.actor, call.request).await
}
