//! The handlers for quota and routing.

use qd_api::quota::{ExplainRoute, GetQuota, OpenPool, QuotaView, RouteExplanation};
use qd_core::names::TaskId;
use qd_runtime::Result;

use crate::extract::Call;
use crate::routes::Routes;

pub(super) fn add_routes(routes: Routes) -> Routes {
    routes.mount(get_quota).mount(open_pool).mount(explain_route)
}

async fn get_quota(call: Call<GetQuota>) -> Result<QuotaView> {
    call.app.engine.quota.get_quota(call.request.host.as_ref()).await
}

async fn open_pool(call: Call<OpenPool>) -> Result<Vec<TaskId>> {
    call.app.engine.quota.allow_reserve_use(call.actor).await
}

async fn explain_route(call: Call<ExplainRoute>) -> Result<RouteExplanation> {
    call.app.engine.routing.explain_route(&call.request.0).await
}
