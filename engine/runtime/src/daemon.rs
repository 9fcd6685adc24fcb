//! Starts a home's daemon, of which at most one runs at a time.

use std::net::Ipv4Addr;
use std::sync::Arc;

use qd_system::files::{self, FileLock};
use qd_system::process::tree::ProcessId;
use qd_system::{process, socket};
use tokio::net::{TcpListener, UnixListener};
use tracing_appender::rolling::{RollingFileAppender, Rotation};

use crate::catalog::builtins::Builtins;
use crate::store::DiskReserve;
use crate::{Engine, Error, Home, Result};

const MAX_DAILY_LOG_FILES: usize = 7;

pub struct Daemon {
    pub engine: Arc<Engine>,
    /// The CLI's socket. Unlike a TCP port, another user cannot bind it while the daemon is down.
    pub socket: UnixListener,
    /// The mate's socket, because the mate's sandbox hides `socket`.
    pub mate_socket: UnixListener,
    pub tcp_listener: TcpListener,
}

impl Daemon {
    /// Starts the engine and binds the listeners. Returns `None` if the home's daemon is already running.
    pub async fn start(home: &Home, builtins: &'static Builtins) -> Result<Option<Self>> {
        home.create_directories()?;
        let Some(lock) = FileLock::try_acquire(&home.daemon_lock_path())? else { return Ok(None) };
        // The writer thread runs until the process exits, so the lock must never be released.
        std::mem::forget(lock);
        record_process(home);
        init_tracing(home)?;
        process::raise_open_file_limit()?;
        if let Err(error) = qd_sandbox::register_private_directory(&home.state_dir()) {
            tracing::warn!(%error, "other homes' sandboxes will not know to hide this one");
        }
        let tcp_listener = listen_on_loopback(home).await?;
        let engine = start_engine(home, builtins)?;
        tracing::info!(pid = std::process::id(), address = %tcp_listener.local_addr()?, "started");
        let socket_directory = home.mate_run_directory().socket_directory();
        files::create_directory(&socket_directory)?;
        let mate_socket =
            socket::listen(&qd_workers::protocol::worker_socket::daemon_socket_path(&socket_directory))?;
        Ok(Some(Self { engine, mate_socket, socket: socket::listen(&home.socket_path())?, tcp_listener }))
    }
}

/// Starts the engine. On a full disk it uses reserved space, since only a daemon can stop a worker.
fn start_engine(home: &Home, builtins: &'static Builtins) -> Result<Arc<Engine>> {
    let disk_reserve = DiskReserve::new(home);
    loop {
        match Engine::start(home, builtins) {
            Err(_) if disk_reserve.is_disk_full() && disk_reserve.release_slice() => {}
            result => return result,
        }
    }
}

/// Returns the pid of the process that holds the daemon's lock, whether or not it responds.
pub fn find_daemon_pid(home: &Home) -> Option<u32> {
    let recorded: ProcessId = serde_json::from_slice(&std::fs::read(home.daemon_lock_path()).ok()?).ok()?;
    let is_same_process = ProcessId::from_pid(recorded.pid).ok()? == recorded;
    (is_same_process && FileLock::try_acquire(&home.daemon_lock_path()).ok()?.is_none())
        .then_some(recorded.pid)
}

/// Writes this process's identity into the lock file, for `find_daemon_pid`.
fn record_process(home: &Home) {
    // The daemon must start on a full disk too. Clients then get its pid from the socket.
    let _ = ProcessId::from_pid(std::process::id())
        .and_then(|process| std::fs::write(home.daemon_lock_path(), serde_json::to_vec(&process)?));
}

/// Binds the home's previous port, or a new port if that is in use.
async fn listen_on_loopback(home: &Home) -> Result<TcpListener> {
    if let Some(port) =
        files::read_text(&home.port_path(), 1024)?.and_then(|port| port.trim().parse::<u16>().ok())
    {
        match TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
            Ok(listener) => return Ok(listener),
            Err(error) => tracing::warn!(port, %error, "the home's port is in use; binding a new port"),
        }
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    files::write_atomic(&home.port_path(), listener.local_addr()?.port().to_string().as_bytes())?;
    Ok(listener)
}

fn init_tracing(home: &Home) -> Result<()> {
    files::create_directory(&home.log_dir())?;
    let file = RollingFileAppender::builder()
        .rotation(Rotation::DAILY)
        .filename_prefix("daemon")
        .filename_suffix("log");
    let file = file.max_log_files(MAX_DAILY_LOG_FILES).build(home.log_dir()).map_err(Error::internal)?;
    tracing_subscriber::fmt().with_writer(file).with_target(false).log_internal_errors(false).init();
    // After a panic, tasks could stall with no error. Abort, so that the next daemon resumes them all.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("{panic}");
        std::process::abort();
    }));
    Ok(())
}
