//! The top-level help, which lists the commands under headings. clap supports only one heading for commands.

use std::fmt::Write;

use clap::builder::StyledStr;
use clap::error::ErrorKind;
use clap::{Command, CommandFactory, Parser};

use super::Cli;

pub struct CommandGroup {
    pub heading: &'static str,
    pub names: &'static [&'static str],
}

/// Every visible command, in the order of the help and of `docs/commands.md`.
pub const GROUPS: &[CommandGroup] = &[
    CommandGroup { heading: "Start work", names: &["demo", "run", "add", "chat", "board"] },
    CommandGroup {
        heading: "Inspect tasks",
        names: &["ls", "bearings", "show", "follow", "diff", "tail", "path", "wait"],
    },
    CommandGroup {
        heading: "Decide",
        names: &["approve", "revise", "answer", "confirm", "decline", "suggestions"],
    },
    CommandGroup {
        heading: "Control tasks",
        names: &["cancel", "hold", "release", "depend", "signal", "archive", "clean"],
    },
    CommandGroup {
        heading: "Control workers",
        names: &["steer", "interrupt", "resume", "relaunch", "attach", "shell", "checkout"],
    },
    CommandGroup {
        heading: "Routing and quota",
        names: &["quota", "usage", "route", "failover", "go-ahead"],
    },
    CommandGroup {
        heading: "Automate",
        names: &["workflow", "watch", "notes", "notifications", "pr", "mcp"],
    },
    CommandGroup {
        heading: "History and backups",
        names: &["log", "replay", "fork", "export", "verify", "backup", "restore", "gc"],
    },
    CommandGroup {
        heading: "Set up",
        names: &["project", "doctor", "host", "second-mates", "import", "service", "completions", "man"],
    },
    CommandGroup { heading: "Daemon", names: &["status", "up", "down", "serve", "token"] },
    CommandGroup { heading: "For workers", names: &["report", "read"] },
];

/// Parses the process's arguments. For help or a usage error, prints that and exits.
pub fn parse_arguments() -> Cli {
    Cli::try_parse().unwrap_or_else(|error| {
        // Rendering the groups takes time, so the arguments are parsed again only when help is requested.
        let is_help = matches!(
            error.kind(),
            ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
        );
        if is_help && let Err(help) = build_grouped_command().try_get_matches() {
            help.exit()
        }
        error.exit()
    })
}

fn build_grouped_command() -> Command {
    let cli = Cli::command();
    let sections: Vec<_> = GROUPS.iter().map(|group| render_group(&cli, group)).collect();
    let mut listing = StyledStr::new();
    let _ = listing.write_str(&sections.join("\n\n"));
    let header = *cli.get_styles().get_header();
    cli.before_help(listing).help_template(format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{{before-help}}\
         {header}Options:{header:#}\n{{options}}{{after-help}}"
    ))
}

/// Renders `group` with ANSI styles, as the help of a command that has only that group's subcommands.
fn render_group(cli: &Command, group: &CommandGroup) -> String {
    let subcommands = group.names.iter().filter_map(|name| cli.find_subcommand(name));
    let help = Command::new("qd")
        .disable_help_flag(true)
        .disable_help_subcommand(true)
        .subcommand_help_heading(group.heading)
        .subcommands(subcommands.enumerate().map(|(index, command)| command.clone().display_order(index)))
        .help_template("{all-args}")
        .render_help();
    help.ansi().to_string().trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render_help(arguments: &[&str]) -> String {
        build_grouped_command().term_width(0).try_get_matches_from(arguments).unwrap_err().to_string()
    }

    #[test]
    fn every_visible_command_is_in_exactly_one_group() {
        let cli = Cli::command();
        let mut expected: Vec<_> =
            cli.get_subcommands().filter(|command| !command.is_hide_set()).map(Command::get_name).collect();
        let mut grouped: Vec<_> = GROUPS.iter().flat_map(|group| group.names).copied().collect();
        expected.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, expected, "list each command once in `GROUPS`");
    }

    #[test]
    fn help_lists_the_groups_in_order() {
        let help = render_help(&["qd", "--help"]);
        let headings: Vec<_> = help
            .lines()
            .filter(|line| !line.starts_with(' '))
            .filter_map(|line| line.strip_suffix(':'))
            .collect();
        let expected: Vec<_> = GROUPS.iter().map(|group| group.heading).chain(["Options"]).collect();
        assert_eq!(headings, expected, "{help}");
    }

    #[test]
    fn help_of_a_subcommand_has_no_groups() {
        assert!(!render_help(&["qd", "workflow", "--help"]).contains(GROUPS[0].heading));
    }
}
