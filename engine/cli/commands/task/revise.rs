//! `qd revise`.

use qd_api::Client;
use qd_api::tasks::ReviseTask;
use qd_runtime::Result;

use crate::commands::Context;
use crate::commands::args::TextArgs;
use crate::terminal;

pub async fn run(context: &Context, args: TextArgs) -> Result<()> {
    let revision = ReviseTask { text: terminal::read_text_argument(args.text)? };
    context.print_status(&context.client.call_on(&args.id, &revision).await?);
    Ok(())
}
