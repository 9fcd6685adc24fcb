//! Drives the real binary with real git, each test in its own isolated environment.

mod common;
mod delivery;
mod fault_injection;
mod forge;
mod harnesses;
mod history;
mod hosts;
mod interfaces;
mod maintenance;
mod mate;
mod routing;
mod sandbox;
mod setup;
mod tasks;
mod watches;
mod workflows;
