//! The handlers for the daemon itself, and for its events and notifications.

use std::sync::Arc;

use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{self, KeepAlive, Sse};
use futures_util::{StreamExt, TryStreamExt, stream};
use qd_api::daemon::{
    DaemonStatus, GetOpenApi, GetStatus, ListNotifications, Notification, ShutDown, StreamEvents,
};
use qd_core::names::Seq;
use qd_runtime::{Error, Result};

use crate::extract::Call;
use crate::routes::Routes;

pub(super) fn add_routes(routes: Routes) -> Routes {
    routes
        .mount(get_status)
        .mount(shut_down)
        .mount(get_openapi_document)
        .mount(list_notifications)
        .mount_raw::<StreamEvents, _>(stream_events)
}

async fn get_status(call: Call<GetStatus>) -> Result<DaemonStatus> {
    call.app.engine.status.get_status(&call.app.url).await
}

async fn shut_down(call: Call<ShutDown>) -> Result<DaemonStatus> {
    let status = call.app.engine.status.get_status(&call.app.url).await;
    call.app.shutdown.cancel();
    status
}

async fn get_openapi_document(_: Call<GetOpenApi>) -> Result<serde_json::Value> {
    Ok(qd_api::openapi::build_document())
}

async fn list_notifications(call: Call<ListNotifications>) -> Result<Vec<Notification>> {
    let notifications = call.app.engine.notifications.wait_for_notifications(call.request.after);
    call.app.shutdown.run_until_cancelled(notifications).await.unwrap_or(Ok(Vec::new()))
}

async fn stream_events(headers: HeaderMap, call: Call<StreamEvents>) -> impl IntoResponse {
    let Call { app, request, .. } = call;
    let last_event_id = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok()).map(Seq);
    let shutdown = app.shutdown.clone().cancelled_owned();
    let pages = stream::try_unfold(last_event_id.unwrap_or(request.after), move |after| {
        let app = Arc::clone(&app);
        let task = request.task.clone();
        async move {
            let envelopes = app.engine.tasks.list_events(task.as_ref(), after).await?;
            let last_seq = envelopes.last().map_or(after, |envelope| envelope.seq);
            let events = envelopes.into_iter().map(|envelope| {
                sse::Event::default()
                    .id(envelope.seq.to_string())
                    .json_data(&envelope)
                    .map_err(Error::internal)
            });
            Ok::<_, Error>(Some((stream::iter(events), last_seq)))
        }
    });
    Sse::new(pages.try_flatten().take_until(shutdown)).keep_alive(KeepAlive::default())
}
