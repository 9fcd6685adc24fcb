//! A fixed amount of load over loopback. Every engine is driven by the same clients.

use std::time::{Duration, Instant};

use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{Method, Request};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::common::{TestEnvironment, WAIT_TIMEOUT, as_str};

const SIGNAL_COUNT: u32 = 4;

#[derive(Clone)]
pub enum Engine {
    Quarterdeck { address: String, token: String },
    Restate { address: String },
}

/// The duration of each lifecycle, and of the whole run.
pub struct Timings {
    latencies: Vec<Duration>,
    total: Duration,
}

pub struct Client {
    sender: SendRequest<Full<Bytes>>,
    authorization: String,
}

impl Timings {
    /// Returns the total duration divided by the number of lifecycles.
    pub fn time_per_lifecycle(&self) -> Duration {
        self.total / self.count()
    }

    pub fn count(&self) -> u32 {
        self.latencies.len() as u32
    }

    pub fn p99(&self) -> Duration {
        self.latencies[self.latencies.len() * 99 / 100]
    }
}

pub fn measure_lifecycles(env: &TestEnvironment, client_count: u32, tasks_per_client: u32) -> Duration {
    Engine::start_quarterdeck(env).run_lifecycles(client_count, tasks_per_client).time_per_lifecycle()
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

impl Engine {
    pub fn start_quarterdeck(env: &TestEnvironment) -> Self {
        let address = as_str(&env.run_qd_json("up")["url"]).trim_start_matches("http://").to_owned();
        Self::Quarterdeck { address, token: env.run_qd("token") }
    }

    /// Runs `tasks_per_client` tasks through the `relay` workflow on each client, sequentially.
    pub fn run_lifecycles(&self, client_count: u32, tasks_per_client: u32) -> Timings {
        let run_client = move |engine: Self| async move {
            let (mut client, mut times) = (engine.connect().await, Vec::new());
            for _ in 0..tasks_per_client {
                let start_time = Instant::now();
                let lifecycle = tokio::time::timeout(WAIT_TIMEOUT, engine.run_lifecycle(&mut client));
                lifecycle.await.expect("a lifecycle exceeded WAIT_TIMEOUT");
                times.push(start_time.elapsed());
            }
            times
        };
        let start_time = Instant::now();
        let times = block_on(async {
            (0..client_count).map(|_| run_client(self.clone())).collect::<JoinSet<_>>().join_all().await
        });
        let mut timings = Timings { total: start_time.elapsed(), latencies: times.concat() };
        timings.latencies.sort();
        timings
    }

    pub async fn connect(&self) -> Client {
        match self {
            Self::Quarterdeck { address, token } => Client::connect(address, token).await.unwrap(),
            Self::Restate { address } => Client::connect(address, "").await.unwrap(),
        }
    }

    /// Starts a workflow, sends four acknowledged signals, and waits for it to complete.
    async fn run_lifecycle(&self, client: &mut Client) {
        let id = format!("{:016x}", fastrand::u64(..));
        match self {
            Self::Quarterdeck { .. } => {
                let mut task = client
                    .post("/v1/tasks", format!(r#"{{"brief":"Relay","workflow":"relay","id":"{id}"}}"#))
                    .await;
                for _ in 0..SIGNAL_COUNT {
                    task = client.post(&format!("/v1/tasks/{id}/signals"), r#"{"name":"go"}"#.into()).await;
                }
                assert!(String::from_utf8_lossy(&task).contains(r#""status":"done""#));
            }
            Self::Restate { .. } => {
                client.post(&format!("/Relay/{id}/run/send"), String::new()).await;
                for number in 0..SIGNAL_COUNT {
                    client.post(&format!("/Relay/{id}/signal/send"), number.to_string()).await;
                }
                client
                    .send_request(Method::GET, &format!("/restate/workflow/Relay/{id}/attach"), String::new())
                    .await
                    .unwrap();
            }
        }
    }
}

impl Client {
    pub async fn connect(address: &str, token: &str) -> std::io::Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        Ok(Self { sender, authorization: format!("Bearer {token}") })
    }

    pub async fn post(&mut self, path: &str, body: String) -> Bytes {
        self.send_request(Method::POST, path, body).await.unwrap()
    }

    /// Sends a request. The error is the body of an unsuccessful response.
    pub async fn send_request(&mut self, method: Method, path: &str, body: String) -> Result<Bytes, Bytes> {
        let mut request = Request::builder().method(method).uri(path).header("host", "localhost");
        if !body.is_empty() {
            request = request.header("content-type", "application/json");
        }
        let request =
            request.header("authorization", &self.authorization).body(Full::new(body.into())).unwrap();
        self.sender.ready().await.unwrap();
        let (head, body) = self.sender.send_request(request).await.unwrap().into_parts();
        let body = body.collect().await.unwrap().to_bytes();
        if head.status.is_success() { Ok(body) } else { Err(body) }
    }
}
