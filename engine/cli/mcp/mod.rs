//! `qd mcp`: the engine's operations as tools, over stdio. It has only the mate's token, and the daemon
//! authorizes each request.

mod arguments;
mod tools;

use qd_runtime::{Error, Home, Result};
use rmcp::ServiceExt;

use crate::client::DaemonClient;

pub async fn serve(home: Home) -> Result<()> {
    let service = tools::Tools { client: DaemonClient::for_mate(home).into() }
        .serve(rmcp::transport::stdio())
        .await
        .map_err(Error::invalid)?;
    service.waiting().await.map(drop).map_err(Error::internal)
}
