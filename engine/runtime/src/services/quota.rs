//! The user-facing quota view, and the Claude pool's reserve.

use std::sync::Arc;

use qd_api::quota::QuotaView;
use qd_core::command::{Command, InternalCommand};
use qd_core::decision::Decision;
use qd_core::home;
use qd_core::names::{HostName, TaskId};
use qd_core::principal::Principal;
use qd_core::quota::{PoolLevel, QuotaSample};
use qd_state::TaskFilter;
use qd_system::clock;

use crate::config::ConfigFile;
use crate::machine::RemoteMachine;
use crate::quota::{CACHE_TTL, QuotaReport, Quotas};
use crate::services::hosts::HostService;
use crate::store::{Queries, Writer};
use crate::{Error, Result};

#[derive(Clone)]
pub struct QuotaService {
    pub(crate) config: Arc<ConfigFile>,
    pub(crate) writer: Writer,
    pub(crate) queries: Queries,
    pub(crate) quotas: Quotas,
    pub(crate) hosts: HostService,
}

impl QuotaService {
    /// Returns the quota of `host`, or of the local machine. A host has no reserve, because the mate runs
    /// locally.
    pub async fn get_quota(&self, host: Option<&HostName>) -> Result<QuotaView> {
        match host {
            Some(host) if !host.is_local() => {
                let relay = self.hosts.connect_to_host(host).await?;
                let cache = self.quotas.host_cache(host, relay.node_id());
                Ok(build_view(cache.get_report(true, &RemoteMachine::new(relay)).await, 0.0))
            }
            Some(_) | None => {
                let reserve_percent = self.config.load()?.quota.reserve;
                let report = self.quotas.read(true).await?;
                self.release_blocked_tasks().await?;
                Ok(build_view(report, reserve_percent))
            }
        }
    }

    /// Lets all tasks use the reserve until the pool recovers, and returns the tasks that were blocked by it.
    pub async fn allow_reserve_use(&self, actor: Principal) -> Result<Vec<TaskId>> {
        self.quotas.read(false).await?;
        self.writer.send_home_command(actor, home::Command::OpenPool).await?;
        let released = self.release_blocked_tasks().await?;
        if released.is_empty() && !self.queries.get_home_state()?.is_pool_open {
            return Err(Error::conflict("the Claude pool is not below its reserve")
                .hint("to disable the reserve, set `reserve = 0` under `[quota]`"));
        }
        Ok(released)
    }

    /// Releases the tasks blocked by the reserve once the pool recovers. Polls only while a task is blocked.
    pub(crate) async fn run_reserve_monitor(self) {
        loop {
            self.quotas.wait_for_reserve_reached().await;
            loop {
                clock::sleep_until(clock::now() + CACHE_TTL).await;
                match self.recheck_blocked_tasks().await {
                    Ok(still_blocked) if still_blocked.is_empty() => break,
                    Ok(_) => {}
                    Err(error) => tracing::warn!(%error, "failed to check the pool's level"),
                }
            }
        }
    }

    /// Releases the blocked tasks if the pool allows it, and returns those that remain blocked.
    async fn recheck_blocked_tasks(&self) -> Result<Vec<TaskId>> {
        self.release_blocked_tasks().await?;
        self.list_blocked_tasks().await
    }

    async fn list_blocked_tasks(&self) -> Result<Vec<TaskId>> {
        self.queries
            .collect_tasks(TaskFilter::Live, |task| {
                matches!(task.decision, Some(Decision::Reserve { .. })).then_some(task.id)
            })
            .await
    }

    /// Releases the blocked tasks if the pool is open or above its reserve, and returns them.
    async fn release_blocked_tasks(&self) -> Result<Vec<TaskId>> {
        let blocked = self.list_blocked_tasks().await?;
        if blocked.is_empty() {
            return Ok(blocked);
        }
        let snapshot = self.quotas.read(false).await?.snapshot;
        let level = snapshot.pool_level(self.config.load_or_default().quota.reserve, clock::now());
        if level == Some(PoolLevel::BelowReserve) && !self.queries.get_home_state()?.is_pool_open {
            return Ok(Vec::new());
        }
        for id in &blocked {
            self.writer.send_command(id, Command::InternalCommand(InternalCommand::PoolAvailable)).await?;
        }
        Ok(blocked)
    }
}

fn build_view(report: QuotaReport, reserve: f64) -> QuotaView {
    let QuotaReport { snapshot, errors, .. } = report;
    let now = clock::now();
    let pool_percent = snapshot.pool_percent(now);
    let samples = snapshot
        .samples
        .into_iter()
        .map(|sample| QuotaSample { status: sample.status_at(now), ..sample })
        .collect();
    QuotaView { samples, accounts: snapshot.accounts, pool_percent, reserve, errors, now }
}
