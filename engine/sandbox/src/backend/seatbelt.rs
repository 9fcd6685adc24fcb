//! Translates the policy to `sandbox-exec` arguments, on macOS. Paths are parameters, never profile text.

use std::ffi::OsString;
use std::fmt::Write;
use std::path::Path;

use super::SandboxBackend;
use crate::policy::{Access, ResolvedRules};

#[derive(Debug)]
pub(super) struct Seatbelt;

impl SandboxBackend for Seatbelt {
    fn program(&self) -> &'static str {
        "/usr/bin/sandbox-exec"
    }

    fn install_hint(&self) -> &'static str {
        "It comes with macOS, and cannot be used from inside another sandbox"
    }

    fn can_replace_files(&self) -> bool {
        false
    }

    fn map_temp_directory<'a>(&self, temp_directory: &'a Path) -> &'a Path {
        temp_directory
    }

    fn build_arguments(&self, rules: ResolvedRules, _temp_directory: &Path) -> Vec<OsString> {
        build_profile_arguments(&rules)
    }
}

fn build_profile_arguments(rules: &ResolvedRules) -> Vec<OsString> {
    let mut profile = String::from(include_str!("seatbelt.sb"));
    let mut args = Vec::new();
    let copies = rules.by_path.values().filter_map(|access| match access {
        Access::Redacted(copy) => Some((copy, &Access::Read)),
        _ => None,
    });
    // The last rule that matches a path applies.
    for (index, (path, access)) in rules.by_path.iter().chain(copies).enumerate() {
        let (read, write, connect) = match access {
            Access::Hidden | Access::Redacted(_) => ("deny", "deny", "deny"),
            Access::Read => ("allow", "deny", "deny"),
            Access::ReadAndConnect => ("allow", "deny", "allow"),
            Access::Write => ("allow", "allow", "allow"),
        };
        let path_filter = format!("(subpath (param \"P{index}\"))");
        let _ = writeln!(
            profile,
            "({read} file-read-data file-read-xattr {path_filter})\n({write} file-write* {path_filter})"
        );
        let _ = writeln!(profile, "({connect} network-outbound (remote unix-socket {path_filter}))");
        let mut parameter = OsString::from(format!("P{index}="));
        parameter.push(path);
        args.extend(["-D".into(), parameter]);
    }
    args.extend(["-p".into(), profile.into()]);
    args
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deeper_rules_come_later_and_paths_are_parameters() {
        let by_path =
            [("/h/\"x\")/sockets".into(), Access::ReadAndConnect), ("/h/\"x\")".into(), Access::Hidden)]
                .into();
        let args = build_profile_arguments(&ResolvedRules { by_path, ..ResolvedRules::default() });
        assert_eq!(args[..5], ["-D", "P0=/h/\"x\")", "-D", "P1=/h/\"x\")/sockets", "-p"]);
        let profile = args[5].to_str().unwrap();
        let offset_of = |line| profile.find(line).unwrap();
        assert!(
            offset_of("(deny file-read-data file-read-xattr (subpath (param \"P0\")))")
                < offset_of("(allow network-outbound (remote unix-socket (subpath (param \"P1\"))))")
        );
        assert!(!profile.contains("/h/"));
    }
}
