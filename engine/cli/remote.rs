//! `qd --home ssh://HOST`: runs the command remotely, and forwards the board and notifications.

use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use qd_api::daemon::{DaemonStatus, Notification};
use qd_core::names::Seq;
use qd_runtime::{Error, Result};
use qd_system::desktop;
use qd_system::ssh::RemoteHome;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::signal::unix::{SignalKind, signal};

use crate::{output, terminal};

const RETRY_DELAY: Duration = Duration::from_secs(3);

/// Execs `ssh` with this command's arguments, so that streams, signals and the exit status pass through.
pub fn exec_remote(home: &RemoteHome) -> Result<()> {
    let into_utf8 =
        |arg: std::ffi::OsString| arg.into_string().map_err(|_| Error::invalid("an argument is not UTF-8"));
    let args = std::env::args_os().skip(1).map(into_utf8).collect::<Result<Vec<_>>>()?;
    let mut rest = args.iter().map(String::as_str);
    let mut forwarded_args = Vec::new();
    while let Some(arg) = rest.next() {
        match arg {
            "--" => forwarded_args.extend([arg].into_iter().chain(&mut rest)),
            "--home" => drop(rest.next()),
            _ if arg.starts_with("--home=") => {}
            _ => forwarded_args.push(arg),
        }
    }
    let options: &[_] = if terminal::is_interactive() { &["-t", "-e", "none"] } else { &["-T"] };
    Err(build_ssh_spawn_error(&home.build_qd_command(options, &forwarded_args)?.as_std_mut().exec()))
}

fn build_ssh_spawn_error(error: &std::io::Error) -> Error {
    Error::unavailable(format!("`ssh` cannot be run: {error}")).hint("install OpenSSH's client")
}

/// Forwards a local port to the board, calls `show` with its URL, and forwards notifications until
/// interrupted.
pub async fn forward_board(home: &RemoteHome, json: bool, show: impl FnOnce(&str)) -> Result<()> {
    let daemon: DaemonStatus = run_remote_json(home, "up").await?;
    let link: serde_json::Value = run_remote_json(home, "board").await?;
    let remote_port = daemon.url.rsplit(':').next().and_then(|port| port.parse::<u16>().ok());
    let code = link["url"].as_str().and_then(|url| url.split_once("#enter="));
    let (remote_port, (_, code)) = remote_port
        .zip(code)
        .ok_or_else(|| Error::internal("the remote `qd board` returned an invalid URL"))?;
    // Reusing the same port keeps the browser logged in.
    let listener_result = TcpListener::bind((Ipv4Addr::LOCALHOST, remote_port))
        .or_else(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
    let local_address = listener_result.and_then(|listener| listener.local_addr())?;
    let forward = format!("{local_address}:127.0.0.1:{remote_port}");
    let show_when_connected = async {
        while tokio::net::TcpStream::connect(local_address).await.is_err() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        show(&format!("http://{local_address}/#enter={code}"));
        std::future::pending().await
    };
    let options = ["-L", &forward, "-o", "ExitOnForwardFailure=yes", "-o", "ControlPath=none"];
    tokio::select! {
        result = stream_notifications(home, &options, daemon.seq, json) => result,
        never = show_when_connected => never,
    }
}

pub async fn forward_notifications(home: &RemoteHome, after: Option<Seq>, json: bool) -> Result<()> {
    let daemon: DaemonStatus = run_remote_json(home, "up").await?;
    stream_notifications(home, &[], after.unwrap_or(daemon.seq), json).await
}

async fn run_remote_json<T: DeserializeOwned>(home: &RemoteHome, command: &str) -> Result<T> {
    let mut ssh = home.build_qd_command(&["-T"], &[command, "--json"])?;
    let child = ssh
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .map_err(|error| build_ssh_spawn_error(&error))?;
    let output = child.wait_with_output().await?;
    // A login script may print other output first.
    let text = String::from_utf8_lossy(&output.stdout);
    let reply = text.match_indices('{').find_map(|(start, _)| serde_json::from_str(&text[start..]).ok());
    reply.ok_or_else(|| {
        Error::unavailable(format!("`qd {command}` failed on the remote machine, with {}", output.status))
    })
}

/// Streams the notifications that follow `after`. Reconnects and resumes if the connection is lost.
async fn stream_notifications(home: &RemoteHome, options: &[&str], mut after: Seq, json: bool) -> Result<()> {
    let mut terminated = signal(SignalKind::terminate())?;
    let mut interrupted = signal(SignalKind::interrupt())?;
    let forwarding = async {
        loop {
            // With a terminal, the remote process receives SIGHUP when the connection closes.
            let mut ssh = home.build_qd_command(
                &[options, &["-tt"]].concat(),
                &["notifications", "--json", "--after", &after.to_string()],
            )?;
            let mut connection =
                ssh.stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
            let mut lines = BufReader::new(connection.stdout.take().expect("stdout is piped")).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                if let Ok(notification) = serde_json::from_str::<Notification>(&line) {
                    after = notification.seq;
                    // Without a desktop, the printed line is sufficient.
                    drop(desktop::send_notification(&notification.title, &notification.message).await);
                    output::notification::print_notification(&notification, json);
                }
            }
            connection.kill().await?;
            output::print_warning(&Error::unavailable("the connection was lost; reconnecting"));
            tokio::time::sleep(RETRY_DELAY).await;
        }
    };
    tokio::select! {
        failure = forwarding => failure,
        _ = terminated.recv() => Ok(()),
        _ = interrupted.recv() => Ok(()),
    }
}
