//! Interactive prompts.

use std::io::{self, IsTerminal, Write};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use nix::sys::termios::{self, FlushArg, SetArg, tcflush};
use qd_core::limits;
use qd_runtime::{Error, Result};
use rustyline::error::ReadlineError;
use rustyline::{Cmd, Config, DefaultEditor, ExternalPrinter, KeyCode, KeyEvent, Modifiers};
use tokio::sync::{Mutex, mpsc};

/// Lines of stdin, read on a thread so that a prompt can be cancelled when it is answered elsewhere.
static STDIN_LINES: LazyLock<Mutex<mpsc::UnboundedReceiver<String>>> = LazyLock::new(|| {
    let (sender, lines) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        io::stdin().lines().map_while(io::Result::ok).take(1000).try_for_each(|line| sender.send(line))
    });
    Mutex::new(lines)
});

/// The line editor. Once a chat has opened it, every prompt uses it.
static EDITOR: OnceLock<std::sync::Mutex<DefaultEditor>> = OnceLock::new();

/// Enables line editing and history for prompts. Returns a function that prints above the input line.
pub fn open_editor() -> Result<impl FnMut(String)> {
    let mut editor = DefaultEditor::with_config(Config::builder().auto_add_history(true).build())
        .map_err(Error::internal)?;
    editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
    let mut printer = editor.create_external_printer().ok();
    EDITOR.get_or_init(|| editor.into());
    Ok(move |text: String| match &mut printer {
        Some(printer) => drop(printer.print(text + "\n")),
        None => crate::output::print_line(text),
    })
}

/// Prompts for a letter. In a chat it reads one key, and otherwise one line.
pub async fn prompt_for_key(question: &str) -> Option<char> {
    if EDITOR.get().is_none() {
        let answer = prompt_for_line(question).await?.to_lowercase();
        let is_valid = answer.len() == 1 || ["yes", "no", "diff", "revise"].contains(&answer.as_str());
        return if is_valid { answer.chars().next() } else { None };
    }
    crate::output::print_text(format!("{} ", console::style(question).bold()));
    // Wait, so that a key that was meant for the chat is not read as a confirmation.
    tokio::time::sleep(Duration::from_millis(300)).await;
    let key = tokio::task::spawn_blocking(read_key).await.ok().flatten();
    crate::output::print_line(key.filter(char::is_ascii_graphic).map_or_default(String::from));
    key.map(|key| key.to_ascii_lowercase())
}

fn read_key() -> Option<char> {
    let original_mode = termios::tcgetattr(io::stdin()).ok()?;
    let mut raw = original_mode.clone();
    termios::cfmakeraw(&mut raw);
    termios::tcsetattr(io::stdin(), SetArg::TCSAFLUSH, &raw).ok()?;
    let mut keys = [0; 16];
    let length = nix::unistd::read(io::stdin(), &mut keys);
    termios::tcsetattr(io::stdin(), SetArg::TCSAFLUSH, &original_mode).ok()?;
    (length == Ok(1)).then(|| char::from(keys[0]))
}

pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// Prompts for one line. Returns `None` at the end of input.
pub async fn prompt_for_line(question: &str) -> Option<String> {
    if let Some(editor) = EDITOR.get() {
        let (leading_newline, question) = question.split_at(usize::from(question.starts_with('\n')));
        crate::output::print_text(leading_newline);
        let prompt = format!("{question} ");
        return match tokio::task::spawn_blocking(move || Some(editor.lock().ok()?.readline(&prompt)))
            .await
            .ok()??
        {
            Err(ReadlineError::Interrupted) => Some(String::new()),
            line => line.ok().map(|line| line.trim().to_owned()),
        };
    }
    let is_terminal = io::stdin().is_terminal();
    // Discard input that was typed before the prompt.
    if is_terminal {
        let _ = tcflush(io::stdin(), FlushArg::TCIFLUSH);
    }
    let mut lines = STDIN_LINES.lock().await;
    while is_terminal && lines.try_recv().is_ok() {}
    let _ = write!(io::stdout(), "{} ", console::style(question).bold()).and_then(|()| io::stdout().flush());
    let answer = lines.recv().await;
    if !is_terminal || answer.is_none() {
        crate::output::print_line("");
    }
    answer.map(|answer| answer.trim().to_owned())
}

/// Returns `argument`, or all of stdin if it is `-`.
pub fn read_text_argument(argument: String) -> Result<String> {
    if argument != "-" {
        return Ok(argument);
    }
    qd_system::files::read_limited(io::stdin(), limits::MAX_TEXT_BYTES)
        .map_err(|error| Error::invalid(format!("stdin: {error}")))
}

/// Awaits a foreground `program`, while this process ignores SIGINT and SIGQUIT.
pub async fn ignore_interrupts_during<T>(
    program: impl Future<Output = std::io::Result<T>>,
) -> std::io::Result<T> {
    use tokio::signal::unix::{SignalKind, signal};
    let _ignored = [signal(SignalKind::interrupt())?, signal(SignalKind::quit())?];
    program.await
}
