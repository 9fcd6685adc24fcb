//! The operations on the pull requests that are polled.

use qd_core::forge::{PrObservation, PrRef, PrSubscription};
use qd_core::names::TaskId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::operation::declare_operations;

declare_operations! {
    ListSubscriptions: Get "/v1/prs", Empty -> Vec<Subscription>, Server checks Read;
    FollowPr: Post "/v1/prs/follow", Json -> Self, Engine checks FollowPullRequest;
    UnfollowPr: Post "/v1/prs/unfollow", Json -> Self, Engine checks FollowPullRequest;
    ObservePrRequest: Post "/v1/prs/sightings", Json -> (), Engine checks ObserveTaskPullRequest;
}

/// Lists the pull requests to poll.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ListSubscriptions;

/// Polls a pull request that belongs to no task.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FollowPr {
    pub pr: PrRef,
}

/// Stops polling a followed pull request.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UnfollowPr {
    pub pr: PrRef,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Subscription {
    /// `None` for a followed pull request that belongs to no task.
    pub task: Option<TaskId>,
    #[serde(flatten)]
    pub pr_subscription: PrSubscription,
}

/// Reports the result of polling a pull request.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ObservePrRequest {
    pub task: Option<TaskId>,
    pub pr: PrRef,
    #[serde(rename = "sighting")]
    pub observation: PrObservation,
}
