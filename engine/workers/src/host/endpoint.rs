//! The address of one connection to a host.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use qd_system::ssh::Destination;

use super::backend::{HostBackend, HostJob, RemoteQd, SshBackend};
use super::error::Result;
use super::relay::client::Relay;

/// The address of one machine: an SSH host, or one job of a cluster. Equal endpoints can share a connection.
#[derive(Debug, Clone)]
pub struct HostEndpoint {
    pub backend: Arc<dyn HostBackend>,
    pub qd: RemoteQd,
    pub job: HostJob,
}

impl HostEndpoint {
    /// Returns the endpoint of the `qd` on the `PATH` of `destination`.
    pub fn for_ssh(destination: Destination) -> Self {
        Self {
            backend: Arc::new(SshBackend { destination }),
            qd: RemoteQd { program: "qd".into(), root_directory: None },
            job: HostJob::default(),
        }
    }

    pub async fn connect(&self) -> Result<Relay> {
        Relay::connect(self.backend.allocate(&self.qd, &self.job).await?).await
    }

    /// Returns how long an unused connection to this endpoint stays open.
    pub fn idle_timeout(&self) -> Duration {
        self.backend.idle_timeout()
    }

    fn connection_key(&self) -> String {
        self.backend.connection_key(&self.job)
    }
}

impl PartialEq for HostEndpoint {
    fn eq(&self, other: &Self) -> bool {
        self.qd == other.qd && self.connection_key() == other.connection_key()
    }
}

impl Eq for HostEndpoint {}

impl Hash for HostEndpoint {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.qd.hash(state);
        self.connection_key().hash(state);
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;
    use std::path::Path;

    use super::*;
    use crate::host::backend::fake::FakeBackend;
    use crate::host::{HostError, NomadBackend};
    use crate::protocol::VERSION;

    fn build_endpoint(backend: impl HostBackend + 'static, job_name: &str) -> HostEndpoint {
        HostEndpoint {
            backend: Arc::new(backend),
            qd: RemoteQd { program: "qd".into(), root_directory: None },
            job: HostJob { name: job_name.into(), node_id: Some("node-1".into()) },
        }
    }

    async fn connect_to_script(script: &str) -> Result<Relay> {
        build_endpoint(FakeBackend::Script(script.into()), "job").connect().await
    }

    /// Connects to a relay of protocol `version`, whose login shell prints a banner first.
    async fn connect_to_version(version: u32) -> Result<Relay> {
        let handshake = r#"{"folder":"/srv/qd","user_folder":"/home/me"}"#;
        connect_to_script(&format!(
            "echo Welcome; echo 'quarterdeck-relay {version} {handshake}'; cat >/dev/null"
        ))
        .await
    }

    #[tokio::test]
    async fn handshake_is_found_after_login_output() {
        assert_eq!(connect_to_version(VERSION).await.unwrap().root_directory(), Path::new("/srv/qd"));
    }

    #[tokio::test]
    async fn relay_reports_the_allocated_node() {
        assert_eq!(connect_to_version(VERSION).await.unwrap().node_id(), Some("node-1"));
    }

    #[tokio::test]
    async fn other_protocol_version_is_unreachable() {
        let error = connect_to_version(99).await.err();
        assert_matches!(error, Some(HostError::Unreachable(message)) if message.contains("version 99"));
    }

    #[tokio::test]
    async fn exit_before_the_handshake_is_unreachable() {
        assert_matches!(connect_to_script("exit 1").await.err(), Some(HostError::Unreachable(_)));
    }

    #[tokio::test]
    async fn full_backend_queues_the_job() {
        assert_matches!(
            build_endpoint(FakeBackend::Full, "job").connect().await.err(),
            Some(HostError::Queued(_))
        );
    }

    #[test]
    fn ssh_jobs_share_a_connection() {
        let backend = || SshBackend { destination: "box".to_owned().try_into().unwrap() };
        assert_eq!(build_endpoint(backend(), "first"), build_endpoint(backend(), "second"));
    }

    #[test]
    fn nomad_jobs_have_separate_connections() {
        let backend = || NomadBackend {
            address: "http://nomad.test".into(),
            cpu_mhz: 1,
            memory_mib: 1,
            user: None,
            node_pool: None,
        };
        assert_ne!(build_endpoint(backend(), "first"), build_endpoint(backend(), "second"));
    }
}
