//! Workers and homes on other machines.

mod cluster;
mod remote_home;
mod ssh;
mod unreachable;
