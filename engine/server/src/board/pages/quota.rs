//! The remaining quota, and the daily usage.

use std::collections::BTreeMap;

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use maud::{Markup, html};
use qd_api::Operation;
use qd_api::quota::{OpenPool, QuotaView};
use qd_core::event::Event;
use qd_core::mate::MateEvent;
use qd_core::names::Seq;
use qd_core::quota::QuotaSample;
use qd_core::run::result::{RunResult, Usage, WorktreeResult};
use qd_runtime::store::history;
use qd_runtime::{Engine, Error, Home, Result};
use qd_state::SearchQuery;
use qd_system::clock;

use super::{IDLE_REFRESH_INTERVAL, Page};
use crate::board::components;
use crate::board::components::render_text;

const CHART_DAYS: i32 = 14;

#[derive(Default)]
pub(super) struct QuotaPageCache {
    /// Cached, because reading the quota runs external programs.
    quota_view: Option<QuotaView>,
    daily_usage: DailyUsage,
}

/// The usage of all turns per day, up to event `last_seq`.
#[derive(Default)]
struct DailyUsage {
    last_seq: Seq,
    days: BTreeMap<Date, Usage>,
}

impl DailyUsage {
    fn apply_new_events(mut self, home: &Home) -> Result<Self> {
        let Some(log) = history::open_log(home)? else { return Ok(self) };
        let zone = clock::local_time_zone();
        self.last_seq = self.last_seq.max(log.find_seq_at(clock::now() - (CHART_DAYS * 24).hours())?);
        let turn_query =
            SearchQuery { types: vec!["turn-ended".into(), "replied".into()], ..SearchQuery::default() };
        log.search(&turn_query, &mut self.last_seq, |envelope, _| {
            if let Event::RunResult(RunResult::Worktree(WorktreeResult::TurnEnded(turn)))
            | Event::Mate(MateEvent::Replied(turn)) = &envelope.event
            {
                let day = self.days.entry(zone.to_datetime(envelope.at).date()).or_default();
                *day = *day + turn.usage;
            }
            Ok(())
        })?;
        Ok(self)
    }
}

pub(super) async fn render(engine: &Engine, cache: &mut QuotaPageCache) -> Result<Page> {
    let view = match cache.quota_view.take().filter(|view| clock::now() < view.now + IDLE_REFRESH_INTERVAL) {
        Some(view) => view,
        None => engine.quota.get_quota(None).await?,
    };
    let daily_usage = std::mem::take(&mut cache.daily_usage);
    let home = engine.home.clone();
    cache.daily_usage = tokio::task::spawn_blocking(move || daily_usage.apply_new_events(&home))
        .await
        .map_err(Error::internal)??;
    let main = html! {
        .sheet #quota {
            h1 { "Quota" }
            @for error in &view.errors { .notice.pause { p { (render_text(error, 500)) } } }
            @if let Some(percent) = view.pool_percent {
                .panel.padded.gauge {
                    h3 { "The Claude pool" } strong { (format!("{percent:.0}% left")) }
                    (render_bar(percent, view.reserve, true))
                    p.dim { "Its reserve is " (view.reserve) "%. Below that, new work waits for your go-ahead." }
                    @if percent < view.reserve { (components::render_action_button(OpenPool::PATH, "Let all work go ahead")) }
                }
            }
            @if view.samples.is_empty() {
                (components::render_empty_state("No quota data", &html! { "Tasks run without it. It comes from quota-axi, from cswap, and from workers' turns." }))
            }
            .gauges { @for sample in &view.samples { (render_sample(&view, sample)) } }
            h2 { "Tokens a day" }
            (render_usage_chart(&cache.daily_usage, view.now))
        }
    };
    cache.quota_view = Some(view);
    Ok(Page::new("Quota", main))
}

fn render_sample(view: &QuotaView, sample: &QuotaSample) -> Markup {
    let account = view.accounts.iter().find(|account| Some(account.slot) == sample.slot);
    let status = &sample.status;
    html! {
        .panel.padded.gauge {
            h3 { (sample.provider) @if let Some(slot) = sample.slot { " " (slot) } @if let Some(model) = &sample.model { span.dim { " " (model) } } }
            strong { @if let Some(percent) = status.percent_remaining { (format!("{percent:.0}% left")) } @else { "unknown" } }
            (render_bar(status.percent_remaining.unwrap_or(0.0), view.reserve, false))
            ul.metadata {
                li { "runway " (status.runway) }
                @if let Some(at) = status.resets_at { li { "resets " (components::render_countdown(at)) } }
                @if let Some(reason) = account.and_then(|account| account.unusable_reason.as_ref()) { li.tinted.bad { (reason) } }
            }
        }
    }
}

fn render_bar(percent: f64, reserve: f64, shows_reserve: bool) -> Markup {
    html! {
        svg.bar height="16" width="100%" aria-hidden="true" {
            rect.track y="4" height="8" rx="4" width="100%" {}
            rect.(if percent < reserve { "bad" } else { "good" }) y="4" height="8" rx="4" width={(percent.clamp(0.0, 100.0)) "%"} {}
            @if shows_reserve { rect.mark x={(reserve) "%"} height="16" width="2" {} }
        }
    }
}

fn render_usage_chart(daily_usage: &DailyUsage, now: Timestamp) -> Markup {
    let today = clock::local_time_zone().to_datetime(now).date();
    let days: Vec<_> = (0..CHART_DAYS)
        .rev()
        .map(|days_ago| today - days_ago.days())
        .map(|day| (day, daily_usage.days.get(&day).copied().unwrap_or_default()))
        .collect();
    let max_tokens = days.iter().map(|(_, usage)| usage.budgeted_tokens()).max().unwrap_or(0).max(1);
    let total = days.iter().fold(Usage::default(), |sum, (_, usage)| sum + *usage);
    let format_usage = |usage: &Usage| {
        format!(
            "{} tokens{}",
            usage.budgeted_tokens(),
            usage.format_cost().map_or_default(|cost| format!(", {cost}"))
        )
    };
    html! {
        .panel.padded {
            p.dim { (format_usage(&total)) " in " (CHART_DAYS) " days, the mate's included" }
            ol.chart {
                @for (day, usage) in &days {
                    @let height = (usage.budgeted_tokens() as f64 / max_tokens as f64 * 120.0).round().max(1.0);
                    li {
                        svg height="120" width="100%" role="img" { title { (day) ": " (format_usage(usage)) } rect.live y=(120.0 - height) height=(height) width="100%" rx="3" {} }
                        (day.day())
                    }
                }
            }
        }
    }
}
