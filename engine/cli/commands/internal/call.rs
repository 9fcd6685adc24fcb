//! `qd call`.

use clap::Args;
use qd_api::operation::Method;
use qd_api::{Client, EncodedRequest};
use qd_core::limits;
use qd_runtime::{Error, Result};
use qd_system::files;
use serde_json::Value;

use crate::client::DaemonClient;
use crate::commands::Context;
use crate::output;

/// Calls this home's API for a home that uses it as a second mate. Prints `{"Ok": …}` or `{"Err": …}`.
#[derive(Args)]
pub struct ApiCallArgs {
    path: String,
    /// Send stdin as the body of a POST request
    #[arg(long)]
    post: bool,
    #[arg(long)]
    as_mate: bool,
}

impl ApiCallArgs {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client =
            if self.as_mate { &DaemonClient::for_mate(context.home().clone()) } else { &context.client };
        let response = if client.home.config_path().exists() {
            let mut request = EncodedRequest { method: Method::Get, uri: self.path, body: Vec::new() };
            if self.post {
                request.method = Method::Post;
                request.body = files::read_limited(std::io::stdin(), 4 * limits::MAX_FILE_BYTES)?.into();
            }
            client.send::<Value>(request).await.map(|reply| reply.body)
        } else {
            Err(Error::invalid(format!(
                "{} is not a home: it has no settings file",
                client.home.path().display()
            )))
        };
        output::print_line(output::to_json_line(&response));
        Ok(())
    }
}
