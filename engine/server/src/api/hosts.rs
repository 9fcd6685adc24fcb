//! The handlers for hosts and second mates.

use qd_api::hosts::{HostView, ListHosts, ListSecondMates, SecondMateView};
use qd_runtime::Result;

use crate::extract::Call;
use crate::routes::Routes;

pub(super) fn add_routes(routes: Routes) -> Routes {
    routes.mount(list_hosts).mount(list_second_mates)
}

async fn list_hosts(call: Call<ListHosts>) -> Result<Vec<HostView>> {
    call.app.engine.hosts.list_hosts(call.request.host.as_ref()).await
}

async fn list_second_mates(call: Call<ListSecondMates>) -> Result<Vec<SecondMateView>> {
    call.app.engine.second_mates.list_second_mates().await
}
