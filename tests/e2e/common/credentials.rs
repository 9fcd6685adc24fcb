//! Dummy credentials, and a token server on loopback with single-use refresh tokens.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use super::{TestEnvironment, as_str, write_file};

/// Claude requests tokens only from this host, so the server acts as a proxy and responds in its place.
const CLAUDE_HOST: &str = "platform.claude.com";

/// Writes Claude credentials with the tokens `access-NAME` and `refresh-NAME`.
pub fn write_claude_credentials(directory: &Path, name: &str, expires_in_seconds: i64) {
    let credentials = json!({
        "accessToken": format!("access-{name}"), "refreshToken": format!("refresh-{name}"),
        "expiresAt": qd_system::clock::now().as_millisecond() + 1000 * expires_in_seconds,
        "scopes": ["user:inference", "user:profile"], "subscriptionType": "max",
    });
    write_file(&directory.join(".credentials.json"), &json!({ "claudeAiOauth": credentials }).to_string());
}

/// Writes Codex credentials whose access token ends in `.access-NAME`.
pub fn write_codex_credentials(directory: &Path, name: &str, expires_in_seconds: i64) {
    let mut tokens = build_codex_tokens(name, expires_in_seconds);
    tokens["account_id"] = "dummy".into();
    let credentials =
        json!({ "auth_mode": "chatgpt", "tokens": tokens, "last_refresh": qd_system::clock::now() });
    write_file(&directory.join("auth.json"), &credentials.to_string());
}

fn build_codex_tokens(name: &str, expires_in_seconds: i64) -> Value {
    let account = json!({ "chatgpt_account_id": "dummy", "chatgpt_plan_type": "pro" });
    let claims = json!({ "exp": qd_system::clock::now().as_second() + expires_in_seconds, "https://api.openai.com/auth": account });
    let token = format!("e30.{}.access-{name}", URL_SAFE_NO_PAD.encode(claims.to_string()));
    json!({ "id_token": token, "access_token": token, "refresh_token": format!("refresh-{name}") })
}

/// Exchanges `refresh-NAME` for the credentials `NAME-renewed`, once.
#[derive(Clone, Default)]
pub struct TokenServer(Arc<Mutex<Vec<String>>>);

impl TokenServer {
    /// Starts the server, and makes it the proxy for the environment's external requests. It
    /// forwards nothing.
    pub fn start(env: &mut TestEnvironment) -> Self {
        let server = Self::default();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let identity = rcgen::generate_simple_self_signed([CLAUDE_HOST.to_owned()]).unwrap();
        let key = PrivateKeyDer::try_from(identity.signing_key.serialize_der()).unwrap();
        #[expect(
            deprecated,
            reason = "the other provider is slow to build, and this guards only dummy tokens"
        )]
        let tls = ServerConfig::builder()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key);
        let tls = Arc::new(tls.unwrap());
        let certificate = env.root.join("token-server.pem");
        write_file(&certificate, &identity.cert.pem());
        env.set_variable("HTTPS_PROXY", &url);
        env.set_variable("NO_PROXY", "127.0.0.1");
        env.set_variable("NODE_EXTRA_CA_CERTS", certificate.to_str().unwrap());
        env.set_variable("CODEX_REFRESH_TOKEN_URL_OVERRIDE", &format!("{url}/oauth/token"));
        let shared_server = server.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = shared_server.clone();
                let tls = Arc::clone(&tls);
                std::thread::spawn(move || server.handle_connection(stream, tls));
            }
        });
        server
    }

    /// Returns every refresh token that was received, valid or not.
    pub fn received_tokens(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    fn handle_connection(&self, mut stream: TcpStream, tls: Arc<ServerConfig>) -> io::Result<()> {
        let (line, body) = read_request(&mut stream)?;
        if !line.starts_with(&format!("CONNECT {CLAUDE_HOST}:")) {
            return stream.write_all(self.build_response(&line, &body, true).as_bytes());
        }
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        let mut stream = StreamOwned::new(ServerConnection::new(tls).unwrap(), stream);
        let (line, body) = read_request(&mut stream)?;
        stream.write_all(self.build_response(&line, &body, false).as_bytes())
    }

    fn build_response(&self, line: &str, body: &Value, is_codex: bool) -> String {
        let (status, body) = if line.contains("/oauth/token") {
            let token = as_str(&body["refresh_token"]);
            let mut received_tokens = self.0.lock().unwrap();
            let is_reused = received_tokens.iter().any(|used| used == token);
            let name = if is_reused { None } else { token.strip_prefix("refresh-") };
            received_tokens.push(token.to_owned());
            match name.map(|name| format!("{name}-renewed")) {
                Some(name) if is_codex => (200, build_codex_tokens(&name, 86_400)),
                Some(name) => {
                    let access = format!("access-{name}");
                    let refresh = format!("refresh-{name}");
                    (
                        200,
                        json!({ "access_token": access, "refresh_token": refresh, "expires_in": 86_400, "scope": "user:inference user:profile" }),
                    )
                }
                None => (400, json!({ "error": "invalid_grant" })),
            }
        } else {
            (403, json!({}))
        };
        let body = body.to_string();
        format!(
            "HTTP/1.1 {status} -\r\ncontent-type: application/json\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
    }
}

/// Returns the request line and the JSON body.
fn read_request(stream: impl Read) -> io::Result<(String, Value)> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let headers: HashMap<_, _> = head
        .iter()
        .filter_map(|line| line.split_once(": "))
        .map(|(name, value)| (name.to_lowercase(), value))
        .collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    Ok((head.first().cloned().unwrap_or_default(), serde_json::from_slice(&body).unwrap_or_default()))
}
