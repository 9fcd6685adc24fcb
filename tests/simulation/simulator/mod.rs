//! The daemon's real writer, log, queues and state machine, in a simulated environment with crashes.
//!
//! A run has three phases: it is logged, it changes the environment, and its result is logged. The daemon can
//! crash between any two phases, and in a quarter of the seeds it crashes between every two.

mod captain;
mod daemon_jobs;
mod environment;
mod invariants;
mod runner_jobs;
mod supervisor;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use qd_api::describe;
use qd_core::command::{Command, InternalCommand};
use qd_core::names::{RunId, Seq, TaskId};
use qd_core::policy::outage::OutageMonitor;
use qd_core::task::Task;
use qd_runtime::config::Config;
use qd_runtime::store::{CommandProcessor, TaskUpdate, WriteRequest};
use qd_state::{EventFilter, Log};
use tokio::sync::mpsc;

use self::environment::SimulatedEnvironment;

const FAULT_STEP_COUNT: usize = 150;
/// After fault injection stops, every task must end within this many steps.
const MAX_RECOVERY_STEPS: usize = 600;

struct Simulation {
    rng: Rng,
    now: Timestamp,
    config: Arc<Config>,
    environment: SimulatedEnvironment,
    daemon: Option<Daemon>,
    /// The crash probability, in percent.
    crash_rate: u8,
    are_faults_disabled: bool,
    /// The last event of each task that has been acknowledged to a client.
    acknowledged: BTreeMap<TaskId, Seq>,
    crash_count: u64,
}

/// The state that a crash discards.
struct Daemon {
    processor: CommandProcessor,
    updates: mpsc::UnboundedReceiver<TaskUpdate>,
    tasks: BTreeMap<TaskId, Arc<Task>>,
    /// The requests for the next commit.
    batch: Vec<WriteRequest>,
    outage_monitors: BTreeMap<(TaskId, RunId), OutageMonitor>,
    /// The monotonic clock of `outage_monitors`.
    uptime: Duration,
}

impl Simulation {
    fn run(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let config = captain::generate_config(&mut rng);
        let crash_rate = rng.choice([0, 5, 30, 100]).unwrap();
        let mut simulation = Self {
            rng,
            now: Timestamp::constant(1_800_000_000, 0),
            config,
            environment: SimulatedEnvironment::default(),
            daemon: None,
            crash_rate,
            are_faults_disabled: false,
            acknowledged: BTreeMap::new(),
            crash_count: 0,
        };
        simulation.start_daemon(Log::open(":memory:".as_ref()).unwrap());
        for index in 0..simulation.rng.usize(1..4) {
            simulation.add_task(index);
        }
        for _ in 0..FAULT_STEP_COUNT {
            simulation.step_with_faults();
        }

        simulation.are_faults_disabled = true;
        simulation.environment.is_host_unreachable = false;
        for _ in 0..MAX_RECOVERY_STEPS {
            if !simulation.step_without_faults() {
                break;
            }
        }
        let live_tasks = simulation.list_live_tasks();
        assert!(live_tasks.is_empty(), "tasks are live after {MAX_RECOVERY_STEPS} steps: {live_tasks:#?}");
        simulation.check_final_invariants();
        simulation
    }

    fn daemon(&mut self) -> &mut Daemon {
        self.daemon.as_mut().unwrap()
    }

    fn list_live_tasks(&mut self) -> Vec<Arc<Task>> {
        self.daemon().tasks.values().filter(|task| task.is_live()).cloned().collect()
    }

    /// Returns `true` with a probability of `percent`, unless faults are disabled.
    fn should_inject_fault(&mut self, percent: u8) -> bool {
        !self.are_faults_disabled && self.rng.u8(..100) < percent
    }

    fn step_with_faults(&mut self) {
        let live = self.list_live_tasks();
        let Some(task) = self.rng.choice(&live) else { return };
        match self.rng.u8(..100) {
            0 => self.reboot(),
            1 | 2 => self.environment.is_host_unreachable ^= true,
            3 => self.environment.advance_target(),
            4 => self.now += Duration::from_secs(self.rng.u64(..30_000)),
            5 => self.now -= Duration::from_secs(self.rng.u64(..30_000)),
            6..12 => self.send_random_request(task),
            12..22 => self.unblock_task(task),
            22..30 => self.poll_forge(task),
            _ => self.advance_task(task),
        }
        if !self.should_inject_fault(25) {
            self.commit();
        }
    }

    /// Advances every task without faults. Returns whether any task was live.
    fn step_without_faults(&mut self) -> bool {
        self.now += Duration::from_secs(600);
        let live = self.list_live_tasks();
        for task in &live {
            self.unblock_task(task);
            self.poll_forge(task);
            self.advance_task(task);
        }
        self.commit();
        !live.is_empty()
    }

    fn send_internal_command(&mut self, task: &Task, command: InternalCommand) {
        self.send_command(task, Command::InternalCommand(command));
    }

    fn send_command(&mut self, task: &Task, command: Command) {
        self.daemon().batch.push(WriteRequest::TaskCommand(task.id.clone(), command.into()));
    }

    fn commit(&mut self) {
        let now = self.now;
        let daemon = self.daemon();
        let batch = std::mem::take(&mut daemon.batch);
        let head = daemon.processor.log.head();
        if batch.is_empty() {
            return;
        }
        let results = daemon.processor.commit(batch, now).unwrap();
        let has_new_events = daemon.processor.log.head() != head;
        self.acknowledged
            .extend(results.into_iter().flatten().flatten().map(|task| (task.id.clone(), task.updated.seq)));
        if has_new_events && self.should_inject_fault(self.crash_rate) {
            self.crash();
        } else {
            self.apply_updates();
        }
    }

    fn apply_updates(&mut self) {
        let daemon = self.daemon();
        while let Ok(TaskUpdate { task, .. }) = daemon.updates.try_recv() {
            daemon.tasks.insert(task.id.clone(), task);
        }
        self.check_state_invariants();
    }

    fn crash(&mut self) {
        self.crash_count += 1;
        let log = self.daemon.take().unwrap().processor.log;
        self.start_daemon(log);
    }

    fn reboot(&mut self) {
        self.environment.mark_runs_lost();
        self.crash();
    }

    fn start_daemon(&mut self, log: Log) {
        let (sender, updates) = mpsc::unbounded_channel();
        let config = Arc::clone(&self.config);
        let processor =
            CommandProcessor::open(log, Box::new(move || Some(Arc::clone(&config))), sender, self.now)
                .unwrap();
        self.daemon = Some(Daemon {
            processor,
            updates,
            tasks: BTreeMap::new(),
            batch: Vec::new(),
            outage_monitors: BTreeMap::new(),
            uptime: Duration::ZERO,
        });
        self.apply_updates();
    }
}

/// Prints the last events of the log if the test is failing.
impl Drop for Simulation {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        let Some(daemon) = &self.daemon else { return };
        for record in daemon.processor.log.list_last_events(EventFilter::All, None, 300).unwrap_or_default() {
            let task = record.task.as_ref().map_or("", TaskId::as_str);
            println!(
                "{:>4} {task} {}: {}",
                record.seq,
                record.event.type_name(),
                describe::describe_event(&record)
            );
        }
    }
}

/// How often one seed reached the situations that the invariants are about.
struct Coverage {
    crash_count: u64,
    merge_count: u64,
    pr_count: u64,
    host_move_count: u64,
}

#[test]
fn invariants_hold_at_every_crash_point() {
    let seeds = crate::run_seeds(200, |seed| {
        let simulation = Simulation::run(seed);
        Coverage {
            crash_count: simulation.crash_count,
            merge_count: simulation.environment.merges.len() as u64,
            pr_count: simulation.environment.prs.len() as u64,
            host_move_count: simulation.environment.host_move_count,
        }
    });
    let totals: [(&str, u64); 4] = [
        ("crashes", seeds.iter().map(|seed| seed.crash_count).sum()),
        ("merges", seeds.iter().map(|seed| seed.merge_count).sum()),
        ("pull requests", seeds.iter().map(|seed| seed.pr_count).sum()),
        ("moves off a lost host", seeds.iter().map(|seed| seed.host_move_count).sum()),
    ];
    for (name, total) in totals {
        println!("{total} {name} in {} seeds", seeds.len());
        // A few seeds, selected to reproduce a failure, need not cover everything.
        assert!(total > 0 || seeds.len() < 100, "the simulation has no {name}");
    }
}
