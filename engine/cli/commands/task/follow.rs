//! `qd follow`.

use qd_core::names::{Seq, TaskId};
use qd_runtime::Result;

use crate::commands::Context;
use crate::follow::Follower;

pub async fn run(context: &Context, id: &TaskId) -> Result<()> {
    Follower::new(&context.client, id, Seq(0)).follow().await
}
