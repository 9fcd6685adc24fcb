//! Four signals and no steps, served at the address that is given.

use hyper::server::conn::http2::Builder;
use hyper_util::rt::{TokioExecutor, TokioIo};
use restate_sdk::hyper::HyperEndpoint;
use restate_sdk::prelude::*;
use tokio::net::TcpListener;

struct Relay;

#[workflow]
impl Relay {
    #[handler]
    async fn run(&self, context: WorkflowContext<'_>) -> Result<(), HandlerError> {
        for signal in ["0", "1", "2", "3"] {
            context.promise::<bool>(signal).await?;
        }
        Ok(())
    }

    #[handler]
    async fn signal(&self, context: SharedWorkflowContext<'_>, number: u32) -> Result<(), HandlerError> {
        context.resolve_promise(&number.to_string(), true);
        Ok(())
    }
}

/// The SDK's own server leaves Nagle's algorithm on, which would hold Restate back.
#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let listener = TcpListener::bind(std::env::args().nth(1).unwrap_or_default()).await?;
    let endpoint = HyperEndpoint::new(Endpoint::builder().bind(Relay).build());
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let mut server = Builder::new(TokioExecutor::new());
        server.max_concurrent_streams(None);
        tokio::spawn(server.serve_connection(TokioIo::new(stream), endpoint.clone()));
    }
}
