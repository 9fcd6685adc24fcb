//! The handlers for watches.

use qd_api::watches::{DisableWatch, EnableWatch, ListWatches, RunWatch, WatchView};
use qd_runtime::Result;

use crate::extract::Call;
use crate::routes::Routes;

pub(super) fn add_routes(routes: Routes) -> Routes {
    routes.mount(list_watches).mount(run_watch).mount(enable_watch).mount(disable_watch)
}

async fn list_watches(call: Call<ListWatches>) -> Result<Vec<WatchView>> {
    call.app.engine.watches.list_watches().await
}

async fn run_watch(call: Call<RunWatch>) -> Result<WatchView> {
    call.app.engine.watches.run_watch(call.actor, &call.target).await
}

async fn enable_watch(call: Call<EnableWatch>) -> Result<WatchView> {
    call.app.engine.watches.set_watch_enabled(call.actor, &call.target, true).await
}

async fn disable_watch(call: Call<DisableWatch>) -> Result<WatchView> {
    call.app.engine.watches.set_watch_enabled(call.actor, &call.target, false).await
}
