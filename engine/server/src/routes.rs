//! Mounts the handlers of operations by type.

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::handler::Handler;
use axum::routing::{get, post};
use axum::{Json, Router};
use qd_api::operation::{Encoding, Method, Operation};
use qd_core::limits::MAX_UPLOAD_BYTES;

use crate::app::App;
use crate::extract::Call;
use crate::response::ApiError;

/// A router whose paths and methods all come from operations.
#[derive(Default)]
pub(crate) struct Routes {
    router: Router<Arc<App>>,
    /// The method and path of each mounted operation.
    #[cfg(test)]
    pub mounted: Vec<(Method, &'static str)>,
}

impl Routes {
    /// Mounts `handler`, whose result is sent as JSON.
    pub fn mount<O, F>(self, handler: fn(Call<O>) -> F) -> Self
    where
        O: Operation,
        F: Future<Output = qd_runtime::Result<O::Response>> + Send + 'static,
    {
        self.mount_raw::<O, _>(
            move |call: Call<O>| async move { handler(call).await.map(Json).map_err(ApiError) },
        )
    }

    /// Mounts `handler`, which must extract a `Call<O>` and builds its own response.
    pub fn mount_raw<O: Operation, T: 'static>(mut self, handler: impl Handler<T, Arc<App>>) -> Self {
        let mut route = match O::METHOD {
            Method::Get => get(handler),
            Method::Post => post(handler),
        };
        if O::ENCODING == Encoding::Upload {
            route = route.layer(DefaultBodyLimit::max(MAX_UPLOAD_BYTES));
        }
        self.router = self.router.route(O::PATH, route);
        #[cfg(test)]
        self.mounted.push((O::METHOD, O::PATH));
        self
    }

    pub fn into_router(self) -> Router<Arc<App>> {
        self.router
    }
}
