//! Reads of the log, on a pool of read-only connections.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use qd_api::view::TaskView;
use qd_core::home::HomeState;
use qd_core::names::{Seq, TaskId};
use qd_core::task::Task;
use qd_state::{Reader, TaskFilter};
use qd_system::files;
use tokio::sync::{Semaphore, watch};

use super::history;
use crate::{Error, Home, Result};

/// Maximum number of queries that run on blocking threads at the same time.
const MAX_CONCURRENT_QUERIES: usize = 4;

/// A handle for reading the log. Each query has a connection of its own, so queries can be nested.
#[derive(Clone)]
pub struct Queries {
    pool: Arc<ReaderPool>,
    permits: Arc<Semaphore>,
    head: watch::Receiver<Seq>,
}

struct ReaderPool {
    home: Home,
    idle_readers: Mutex<Vec<Reader>>,
    home_id: OnceLock<String>,
}

impl Queries {
    /// Opens the log of `home`, which must exist. `head` carries the sequence number of the last commit.
    pub(crate) fn open(home: &Home, head: watch::Receiver<Seq>) -> Result<Self> {
        let pool = ReaderPool {
            home: home.clone(),
            idle_readers: Mutex::new(vec![open_reader(home)?]),
            home_id: OnceLock::new(),
        };
        Ok(Self { pool: pool.into(), permits: Semaphore::new(MAX_CONCURRENT_QUERIES).into(), head })
    }

    /// Runs `query` on a blocking thread. Use it for scans and replays, whose cost grows with the log.
    pub async fn run<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reader) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let permit = Arc::clone(&self.permits).acquire_owned().await.map_err(Error::internal)?;
        let queries = self.clone();
        let blocking_task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            queries.read(query)
        });
        blocking_task.await.map_err(Error::internal)?
    }

    /// Runs `query` on the calling thread. Use it only for lookups by key, which cost less than a thread switch.
    pub(crate) fn read<T>(&self, query: impl FnOnce(&Reader) -> Result<T>) -> Result<T> {
        let idle_reader = self.pool.idle_readers.lock().pop();
        let reader = match idle_reader {
            Some(reader) => reader,
            None => open_reader(&self.pool.home)?,
        };
        let result = query(&reader);
        self.pool.idle_readers.lock().push(reader);
        result
    }

    pub fn find_task(&self, id: &TaskId) -> Result<Option<Task>> {
        self.read(|log| Ok(log.get_task(id)?))
    }

    pub fn get_task(&self, id: &TaskId) -> Result<Task> {
        self.find_task(id)?.ok_or_else(|| Error::task_not_found(id))
    }

    pub fn get_home_state(&self) -> Result<HomeState> {
        self.read(|log| Ok(log.get_home_state()?))
    }

    pub fn build_task_view(&self, task: &Task) -> Result<TaskView> {
        self.read(|log| Ok(self.pool.home.build_task_view(task, log)?))
    }

    /// Returns the values that `select` produces for the tasks that match `filter`, oldest task first.
    pub async fn collect_tasks<T: Send + 'static>(
        &self,
        filter: TaskFilter,
        select: impl Fn(Task) -> Option<T> + Send + 'static,
    ) -> Result<Vec<T>> {
        self.run(move |log| {
            let mut values = Vec::new();
            log.for_each_task(filter, |task| {
                values.extend(select(task));
                Ok(())
            })?;
            Ok(values)
        })
        .await
    }

    /// Rebuilds task `id` from its events, up to and including `to`.
    pub async fn replay_task(&self, id: &TaskId, to: Option<Seq>) -> Result<Task> {
        let id = id.clone();
        self.run(move |log| history::replay_task(log, &id, to)).await
    }

    /// Returns the id of this home on other machines.
    pub(crate) fn get_home_id(&self) -> Result<&str> {
        if let Some(home_id) = self.pool.home_id.get() {
            return Ok(home_id);
        }
        let home_id = self.read(|log| Ok(log.get_identity()?))?;
        Ok(self.pool.home_id.get_or_init(|| home_id))
    }

    /// Returns the home's id with the restore suffix, which distinguishes a restored home from the original.
    pub(crate) fn get_remote_home_id(&self) -> Result<String> {
        let restore_suffix = files::read_text(&self.pool.home.restore_suffix_path(), 64)?.unwrap_or_default();
        Ok(format!("{}{restore_suffix}", self.get_home_id()?))
    }

    /// Returns the sequence number of the last committed event.
    pub fn get_head(&self) -> Seq {
        *self.head.borrow()
    }

    /// Returns a receiver for the sequence number of the last committed event.
    pub fn subscribe_head(&self) -> watch::Receiver<Seq> {
        self.head.clone()
    }

    /// Calls `condition` now and after each commit, until it returns true. It runs on the calling thread.
    pub(crate) async fn wait_until(&self, condition: impl Fn() -> Result<bool>) -> Result<()> {
        let mut head = self.subscribe_head();
        loop {
            head.mark_unchanged();
            if condition()? {
                return Ok(());
            }
            head.changed().await.map_err(Error::internal)?;
        }
    }
}

fn open_reader(home: &Home) -> Result<Reader> {
    history::open_log(home)?
        .ok_or_else(|| Error::internal(format!("the log {} does not exist", home.log_path().display())))
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use qd_core::home::Command;
    use qd_core::principal::Principal;
    use qd_state::Log;
    use tokio::sync::mpsc;

    use super::*;
    use crate::ErrorKind;
    use crate::config::ConfigFile;
    use crate::home::testing::TestHome;
    use crate::store::{DiskReserve, Writer};

    fn open_store(home: &Home) -> (Writer, Queries) {
        let log = Log::open(&home.log_path()).unwrap();
        let (updates, _) = mpsc::unbounded_channel();
        let writer =
            Writer::start(log, DiskReserve::new(home), ConfigFile::new(home).into(), updates).unwrap();
        let queries = Queries::open(home, writer.head.clone()).unwrap();
        (writer, queries)
    }

    async fn start_watch(writer: &Writer) {
        let command = Command::StartWatch { watch: "disk".parse().unwrap() };
        writer.send_home_command(Principal::Captain, command).await.unwrap();
    }

    #[tokio::test]
    async fn query_runs_off_the_calling_thread() {
        let home = TestHome::new();
        let (_writer, queries) = open_store(&home);
        let thread_id = queries.run(|_| Ok(std::thread::current().id())).await.unwrap();
        assert_ne!(thread_id, std::thread::current().id());
    }

    #[tokio::test]
    async fn queries_can_be_nested() {
        let home = TestHome::new();
        let (_writer, queries) = open_store(&home);
        let error = queries.read(|_| queries.get_task(&"missing".parse().unwrap())).unwrap_err();
        assert_eq!(error.kind, ErrorKind::NotFound);
    }

    #[tokio::test]
    async fn commit_is_published_before_its_reply() {
        let home = TestHome::new();
        let (writer, queries) = open_store(&home);
        start_watch(&writer).await;

        let logged = queries.get_home_state().unwrap();
        assert!(logged.get_watch(&"disk".parse().unwrap()).is_running);
        assert_eq!(**writer.home_state.borrow(), logged);
    }

    #[tokio::test]
    async fn wait_until_resumes_after_a_commit() {
        let home = TestHome::new();
        let (writer, queries) = open_store(&home);
        let has_watch = || Ok(!queries.get_home_state()?.watches.is_empty());
        let mut waiting = std::pin::pin!(queries.wait_until(has_watch));
        assert!(waiting.as_mut().now_or_never().is_none());

        start_watch(&writer).await;
        waiting.await.unwrap();
    }
}
