//! Desktop integration: notifications and the browser.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use crate::process::{self, ProcessContext};

pub async fn send_notification(title: &str, message: &str) -> io::Result<()> {
    let output =
        process::run_with_input(build_notification_command(title, message), b"", Duration::from_secs(10))
            .await?;
    output.status.success().ok_or_else(|| io::Error::other(output.stderr))
}

/// Opens `url` in the default browser, without waiting for the browser.
pub fn open_browser(url: &str) -> io::Result<()> {
    let mut opener =
        ProcessContext::new("/").build_command(if cfg!(target_os = "macos") { "open" } else { "xdg-open" });
    opener.arg(url).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(false).spawn().map(drop)
}

/// Escapes `text` for use as XML character data.
pub(crate) fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(not(target_os = "macos"))]
fn build_notification_command(title: &str, message: &str) -> Command {
    // The body is markup, and `notify-send` also reads backslash escapes in it.
    let body = escape_markup(message).replace('\\', "\\\\");
    let mut command = ProcessContext::new("/").build_command("notify-send");
    command.args(["--app-name=Quarterdeck", "--", title, &body]);
    command
}

#[cfg(target_os = "macos")]
fn build_notification_command(title: &str, message: &str) -> Command {
    // `title` and `message` are passed as arguments, so they never become part of the script.
    let script =
        ["on run argv", "display notification (item 2 of argv) with title (item 1 of argv)", "end run"];
    let mut command = ProcessContext::new("/").build_command("osascript");
    command.args(script.into_iter().flat_map(|line| ["-e", line])).args(["--", title, message]);
    command
}
