//! `qd second-mates`.

use qd_api::Client;
use qd_api::hosts::{ListSecondMates, SecondMateView};
use qd_core::text::format_list;
use qd_runtime::Result;

use crate::commands::Context;
use crate::output;

pub async fn run(context: &Context) -> Result<()> {
    let format_row = |mate: &SecondMateView| {
        let projects = mate
            .error
            .as_ref()
            .map_or_else(|| format_list(&mate.projects), |error| format!("unknown: {error}"));
        [
            mate.name.to_string(),
            output::truncate_line(&mate.home, 60),
            output::truncate_line(&projects, 80),
            output::truncate_line(&mate.scope, 80),
        ]
    };
    context.print(
        &context.client.call(&ListSecondMates).await?,
        |mates: &Vec<SecondMateView>| match &mates[..] {
            [] => "No second mates. Add a `[second-mates.NAME]` with its `home` to the settings.".into(),
            _ => output::format_table(
                ["NAME", "HOME", "PROJECTS", "SCOPE"],
                &mates.iter().map(format_row).collect::<Vec<_>>(),
            ),
        },
    );
    Ok(())
}
