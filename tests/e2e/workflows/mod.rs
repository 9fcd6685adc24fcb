//! Custom workflows, child tasks and `qd workflow`.

mod children;
mod custom;
mod workflow_command;
