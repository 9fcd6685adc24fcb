//! Reading, verifying, replaying and forking the log.

mod log;
mod replay;
