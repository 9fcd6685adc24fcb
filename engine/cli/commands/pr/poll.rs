//! `qd pr poll`, which `pr-watch` runs.

use std::collections::{BTreeMap, BTreeSet};

use qd_api::Client;
use qd_api::pull_requests::{ListSubscriptions, ObservePrRequest, Subscription};
use qd_core::forge::{PrObservation, PrRef};
use qd_forge::ForgeError;
use qd_runtime::{Error, Result};

use super::watch_state::report_new_problems;
use crate::commands::Context;

#[derive(Default)]
struct PollFailures {
    /// Errors that affect a whole host. They fail the watch.
    outages: BTreeSet<String>,
    /// Errors that affect one pull request.
    problems: BTreeSet<String>,
}

/// Polls every open pull request, and sends each observation to the engine, which creates the notes.
pub(super) async fn poll_pull_requests(context: &Context) -> Result<()> {
    let mut subscriptions_by_host: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for subscription in context.client.call(&ListSubscriptions).await? {
        let host = subscription.pr_subscription.pr.repo.host.clone();
        subscriptions_by_host.entry(host).or_default().push(subscription);
    }
    let mut failures = PollFailures::default();
    for (host, subscriptions) in subscriptions_by_host {
        poll_host(context, &host, subscriptions, &mut failures).await;
    }
    if !failures.outages.is_empty() {
        return Err(Error::unavailable(Vec::from_iter(failures.outages).join("\n")));
    }
    report_new_problems(&failures.problems)
}

async fn poll_host(
    context: &Context,
    host: &str,
    subscriptions: Vec<Subscription>,
    failures: &mut PollFailures,
) {
    let forge = context.home().forge_registry().get_forge(host);
    let pr_subscriptions: Vec<_> =
        subscriptions.iter().map(|subscription| subscription.pr_subscription.clone()).collect();
    let results = forge.poll_pull_requests(&pr_subscriptions).await;
    for (Subscription { task, pr_subscription }, result) in subscriptions.into_iter().zip(results) {
        let pr = pr_subscription.pr;
        let observation = match result {
            Ok(observation) => observation,
            Err(error) => {
                failures.record_forge_error(&pr, &error);
                PrObservation::Unreadable { reason: error.to_string() }
            }
        };
        let request = ObservePrRequest { task, pr, observation };
        if let Err(error) = context.client.call(&request).await {
            failures.problems.insert(format!("{}: {error}", request.pr));
        }
    }
}

impl PollFailures {
    fn record_forge_error(&mut self, pr: &PrRef, error: &ForgeError) {
        if let Some(hint) = error.hint() {
            self.outages.insert(format!("{error}; {hint}"));
        } else if error.is_transient() {
            self.outages.insert(error.to_string());
        } else {
            self.problems.insert(format!("{pr}: {error}"));
        }
    }
}
