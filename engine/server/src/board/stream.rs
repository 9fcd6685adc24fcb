//! Streams the updates of one page. Rendering waits until the browser has consumed the previous update, so
//! nothing is queued for a stalled client.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use maud::Markup;
use qd_core::names::Seq;
use qd_system::clock;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::pages::{self, PageCache, RenderedPage};
use super::route::Route;
use crate::app::{App, AppState};
use crate::auth::BoardUser;
use crate::extract::Params;

const MIN_RENDER_DELAY: Duration = Duration::from_millis(50);
const MAX_RENDER_DELAY: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StreamParams {
    #[serde(rename = "place")]
    route: String,
}

#[derive(Default, Serialize)]
struct PageUpdate {
    /// The page's full address, if the requested address omitted parameters.
    address: Option<String>,
    /// HTML fragments, each with the id of the element that it replaces.
    regions: Vec<String>,
}

struct PageStream {
    app: Arc<App>,
    route: qd_runtime::Result<Route>,
    head: watch::Receiver<Seq>,
    cache: PageCache,
    region_hashes: HashMap<usize, blake3::Hash>,
    /// `None` before the first render.
    timing: Option<RenderTiming>,
}

#[derive(Clone, Copy)]
struct RenderTiming {
    /// The minimum time until the next render.
    delay: Duration,
    /// How long to wait after `delay` if the log does not change.
    refresh_interval: Duration,
}

pub(super) async fn stream_page(
    State(app): AppState,
    _: BoardUser,
    Params(params): Params<StreamParams>,
) -> impl IntoResponse {
    let shutdown = app.shutdown.clone().cancelled_owned();
    let head = app.engine.queries.subscribe_head();
    let route = Route::parse(&params.route);
    let updates = stream::unfold(
        PageStream {
            app,
            route,
            head,
            cache: PageCache::default(),
            region_hashes: HashMap::new(),
            timing: None,
        },
        async |mut page_stream| {
            let event = Event::default().json_data(page_stream.next_update().await).ok()?;
            Some((Ok::<_, !>(event), page_stream))
        },
    );
    Sse::new(updates.take_until(shutdown)).keep_alive(KeepAlive::default())
}

impl PageStream {
    async fn next_update(&mut self) -> PageUpdate {
        loop {
            if let Some(RenderTiming { delay, refresh_interval }) = self.timing {
                tokio::time::sleep(delay).await;
                drop(tokio::time::timeout(refresh_interval, self.head.changed()).await);
            }
            self.head.mark_unchanged();
            let started_at = clock::now();
            let previous_address = self.format_address();
            let rendered = match &mut self.route {
                Ok(route) => pages::render(&self.app.engine, route, &mut self.cache).await,
                Err(error) => Err(error.clone()),
            };
            let RenderedPage { regions, refresh_interval } =
                rendered.unwrap_or_else(|error| pages::render_error(&error));
            let elapsed = clock::now().duration_since(started_at).unsigned_abs();
            // The delay limits rendering to a small share of the daemon's time, however often the log
            // changes.
            let delay = (elapsed * 10).clamp(MIN_RENDER_DELAY, MAX_RENDER_DELAY);
            self.timing = Some(RenderTiming { delay, refresh_interval });
            let regions = self.filter_changed_regions(regions);
            if !regions.is_empty() {
                return PageUpdate {
                    address: self
                        .format_address()
                        .filter(|current| Some(current) != previous_address.as_ref()),
                    regions,
                };
            }
        }
    }

    fn format_address(&self) -> Option<String> {
        self.route.as_ref().ok().map(ToString::to_string)
    }

    fn filter_changed_regions(&mut self, regions: Vec<Markup>) -> Vec<String> {
        let changed = regions.into_iter().map(Markup::into_string).enumerate().filter(|(index, region)| {
            let hash = blake3::hash(region.as_bytes());
            self.region_hashes.insert(*index, hash) != Some(hash)
        });
        changed.map(|(_, region)| region).collect()
    }
}
