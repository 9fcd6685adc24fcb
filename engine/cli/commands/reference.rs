//! Generates `docs/commands.md` from the CLI's declaration, and fails if the committed file differs.

use std::fmt::Write;

use clap::{Arg, Command, CommandFactory};

use super::Cli;
use super::help::GROUPS;

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
const UPDATE_COMMAND: &str = "QD_UPDATE_DOCS=1 cargo test --bin qd reference";

#[test]
fn command_reference_is_up_to_date() {
    let expected = render_reference();
    if std::env::var_os("QD_UPDATE_DOCS").is_some() {
        std::fs::write(PATH, &expected).unwrap();
    }
    let actual = std::fs::read_to_string(PATH).unwrap_or_default();
    assert!(actual == expected, "docs/commands.md is out of date: run `{UPDATE_COMMAND}`");
}

fn render_reference() -> String {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let mut page = format!(
        "# Command reference\n\n<!-- Generated from the CLI by `{UPDATE_COMMAND}`. -->\n\n\
         `qd help COMMAND` prints the same text. The exit code is 0 for success, 1 for a rejected or failed \
         command, and 2 for incorrect usage.\n\n| Group | Commands |\n|---|---|\n"
    );
    for group in GROUPS {
        let links: Vec<_> = group.names.iter().map(|name| format!("[`{name}`](#qd-{name})")).collect();
        writeln!(page, "| {} | {} |", group.heading, links.join(", ")).unwrap();
    }
    page += "\n## Global options\n";
    write_arguments(&mut page, cli.get_arguments().filter(|argument| argument.is_global_set()));
    for group in GROUPS {
        writeln!(page, "\n## {}", group.heading).unwrap();
        for name in group.names {
            write_command(&mut page, &cli, cli.find_subcommand(name).unwrap(), "qd");
        }
    }
    page
}

fn write_command(page: &mut String, cli: &Command, command: &Command, parent_path: &str) {
    let path = format!("{parent_path} {}", command.get_name());
    let about = command.get_about().unwrap_or_else(|| panic!("`{path}` has no description"));
    let usage = command.clone().render_usage().to_string();
    let usage_lines: Vec<_> = usage.trim_start_matches("Usage:").lines().map(str::trim).collect();
    writeln!(page, "\n### {path}\n\n{about}.\n\n```text\n{}\n```", usage_lines.join("\n")).unwrap();

    let is_top_level = |argument: &Arg| cli.get_arguments().any(|other| other.get_id() == argument.get_id());
    write_arguments(
        page,
        command.get_arguments().filter(|argument| !argument.is_hide_set() && !is_top_level(argument)),
    );
    if let Some(remark) = command.get_after_help() {
        writeln!(page, "\n{remark}").unwrap();
    }
    for subcommand in command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()) {
        write_command(page, cli, subcommand, &path);
    }
}

fn write_arguments<'a>(page: &mut String, arguments: impl Iterator<Item = &'a Arg>) {
    let rows: String = arguments.map(render_argument).collect();
    if !rows.is_empty() {
        write!(page, "\n| Argument | Description |\n|---|---|\n{rows}").unwrap();
    }
}

fn render_argument(argument: &Arg) -> String {
    let short = argument.get_short().map_or_default(|short| format!("-{short}, "));
    let syntax = format!("{short}{argument}");
    let mut description =
        argument.get_help().unwrap_or_else(|| panic!("`{syntax}` has no description")).to_string();
    if argument.get_action().takes_values() {
        if let [default] = argument.get_default_values()
            && !argument.is_hide_default_value_set()
        {
            write!(description, " [default: {}]", default.display()).unwrap();
        }
        let values: Vec<_> =
            argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
        if !values.is_empty() {
            write!(description, " [possible values: {}]", values.join(", ")).unwrap();
        }
    }
    if let Some(variable) = argument.get_env() {
        write!(description, " [env: {}]", variable.display()).unwrap();
    }
    for alias in argument.get_visible_aliases().unwrap_or_default() {
        write!(description, " [alias: --{alias}]").unwrap();
    }
    format!("| `{}` | {} |\n", syntax.replace('|', "\\|"), description.trim().replace('|', "\\|"))
}
