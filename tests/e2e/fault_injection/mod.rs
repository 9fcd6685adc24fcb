//! Faults of the machine: kills, suspended processes, disk errors and clock jumps.

mod broken_settings;
mod clock;
mod full_disk;
mod limits;
mod random_kills;
mod restarts;
mod storage;
mod suspended_processes;
