//! The connection pool. Each host has one connection, which its tasks share and which closes when idle.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use qd_system::retry::Backoff;
use qd_workers::host::{HostEndpoint, HostError, Relay};
use tokio::time::{Instant, sleep};

use crate::Result;

/// The delay between attempts to reach a host or a second mate.
pub(crate) const RECONNECT_BACKOFF: Backoff =
    Backoff::new(Duration::from_millis(100), Duration::from_secs(30));
/// How long after the last attempt a failure is retained. After that, no task is waiting for the host.
const FAILURE_TTL: Duration = Duration::from_mins(15);

type SharedState = Arc<tokio::sync::Mutex<ConnectionState>>;

#[derive(Default)]
pub(crate) struct ConnectionPool(Mutex<HashMap<HostEndpoint, SharedState>>);

#[derive(Default)]
enum ConnectionState {
    #[default]
    Closed,
    /// `was_used` is whether the connection has been used since the last idle check.
    Open { relay: Arc<Relay>, was_used: bool },
    /// All waiting tasks share one attempt at a time, with a backoff that grows with the outage.
    Failing { error: HostError, since: Instant, last_attempt_at: Instant },
}

impl ConnectionPool {
    /// Returns the connection to `endpoint`. During a backoff, returns the last error.
    pub async fn connect_with_backoff(&self, endpoint: &HostEndpoint) -> Result<Arc<Relay>> {
        let shared_state = self.get_or_create_state(endpoint);
        let mut state = shared_state.lock().await;
        if let ConnectionState::Failing { error, since, last_attempt_at } = &*state
            && last_attempt_at.elapsed() < RECONNECT_BACKOFF.delay_after(*last_attempt_at - *since)
        {
            return Err(error.clone().into());
        }
        state.connect(endpoint, &shared_state).await
    }

    /// Returns the connection to `endpoint`, and makes an attempt even during a backoff.
    pub async fn connect_now(&self, endpoint: &HostEndpoint) -> Result<Arc<Relay>> {
        let shared_state = self.get_or_create_state(endpoint);
        shared_state.lock().await.connect(endpoint, &shared_state).await
    }

    fn get_or_create_state(&self, endpoint: &HostEndpoint) -> SharedState {
        let mut states = self.0.lock();
        if !states.contains_key(endpoint) {
            states.retain(|_, state| {
                let is_in_use = Arc::strong_count(state) > 1;
                is_in_use || state.try_lock().is_ok_and(|state| state.has_recent_failure())
            });
        }
        Arc::clone(states.entry(endpoint.clone()).or_default())
    }
}

impl ConnectionState {
    /// Returns the open connection, or opens one. `shared_state` is the mutex that contains `self`.
    async fn connect(&mut self, endpoint: &HostEndpoint, shared_state: &SharedState) -> Result<Arc<Relay>> {
        let failing_since = match self {
            Self::Open { relay, was_used } if !relay.is_closed() => {
                *was_used = true;
                return Ok(Arc::clone(relay));
            }
            Self::Failing { since, .. } => Some(*since),
            Self::Open { .. } | Self::Closed => None,
        };
        match endpoint.connect().await {
            Ok(relay) => {
                let relay = Arc::new(relay);
                *self = Self::Open { relay: Arc::clone(&relay), was_used: true };
                tokio::spawn(close_when_idle(Arc::clone(shared_state), endpoint.idle_timeout()));
                Ok(relay)
            }
            Err(error) => {
                let last_attempt_at = Instant::now();
                let since = failing_since.unwrap_or(last_attempt_at);
                *self = Self::Failing { error: error.clone(), since, last_attempt_at };
                Err(error.into())
            }
        }
    }

    fn has_recent_failure(&self) -> bool {
        matches!(self, Self::Failing { last_attempt_at, .. } if last_attempt_at.elapsed() < FAILURE_TTL)
    }
}

async fn close_when_idle(shared_state: SharedState, idle_timeout: Duration) {
    loop {
        sleep(idle_timeout).await;
        let mut state = shared_state.lock().await;
        let ConnectionState::Open { relay, was_used } = &mut *state else { return };
        if !*was_used {
            *state = ConnectionState::Closed;
            return;
        }
        *was_used = Arc::strong_count(relay) > 1;
    }
}
