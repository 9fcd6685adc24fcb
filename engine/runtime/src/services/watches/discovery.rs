//! Finds a home's built-in and user-defined watches.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use qd_core::names::WatchName;
use qd_core::watch_header::{Header, MAX_HEADER_BYTES};
use qd_system::files::{self, PathContext};

use crate::catalog::builtins::Builtins;
use crate::{Error, Home, Result};

#[derive(Debug, Clone)]
pub struct WatchScript {
    pub name: WatchName,
    pub path: PathBuf,
    pub header: Header,
}

/// A file that is intended as a watch, and may be invalid.
#[derive(Debug)]
pub struct WatchFile {
    pub name: String,
    pub is_builtin: bool,
    /// The parsed script, or the reason why it cannot run.
    pub script: Result<WatchScript, String>,
}

/// Writes the built-in watches to the state directory as executable files.
pub(crate) fn install_builtins(home: &Home, builtins: &Builtins) -> Result<()> {
    for (name, text) in builtins.watches {
        let path = home.builtin_watch_path(name);
        if !files::is_executable(&path) || fs::read(&path).with_path(&path)? != text.as_bytes() {
            files::write_atomic(&path, text.as_bytes())?;
            fs::set_permissions(&path, fs::Permissions::from_mode(0o700)).with_path(&path)?;
        }
    }
    Ok(())
}

pub fn list_watch_files(home: &Home, builtins: &Builtins) -> Result<Vec<WatchFile>> {
    let script = |name: &str, path, header_text: &str| {
        Ok(WatchScript {
            name: name.parse().map_err(|error| format!("{error}"))?,
            path,
            header: Header::parse(header_text)?,
        })
    };
    let builtin = |(name, text): &(&str, &str)| WatchFile {
        name: (*name).to_owned(),
        is_builtin: true,
        script: script(name, home.builtin_watch_path(name), text),
    };
    let mut watch_files: Vec<_> = builtins.watches.iter().map(builtin).collect();
    let mut paths = Vec::new();
    for entry in files::ignore_not_found(home.watches_dir().read_dir())
        .with_path(&home.watches_dir())?
        .into_iter()
        .flatten()
    {
        paths.push(entry?.path());
    }
    paths.sort();
    for path in paths.into_iter().filter(|path| !path.is_dir()) {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if name.starts_with('.') || name.to_lowercase().ends_with(".md") {
            continue;
        }
        // Built-in watches cannot be overridden, because tasks depend on them. Names are also directory
        // names, so they are compared case-insensitively.
        let script = match watch_files.iter().find(|other| other.name.eq_ignore_ascii_case(&name)) {
            Some(other) => Err(format!("there is already a watch `{}`; rename this one", other.name)),
            None => read_header_text(&path).and_then(|header_text| script(&name, path, &header_text)),
        };
        watch_files.push(WatchFile { name, is_builtin: false, script });
    }
    Ok(watch_files)
}

pub fn find_script(home: &Home, builtins: &Builtins, name: &WatchName) -> Result<WatchScript> {
    let watch_files = list_watch_files(home, builtins)?;
    let Some(found) = watch_files.iter().find(|watch_file| watch_file.name == name.as_str()) else {
        return Err(Error::unknown_name(
            "watch",
            name.as_str(),
            watch_files.iter().map(|watch_file| watch_file.name.as_str()),
            "",
        ));
    };
    found.script.clone().map_err(|reason| Error::invalid(format!("the watch `{name}` cannot run: {reason}")))
}

fn read_header_text(path: &Path) -> Result<String, String> {
    if !files::is_executable(path) {
        return Err("it is not an executable file; run `chmod +x` on it".into());
    }
    let mut header_text = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_HEADER_BYTES as u64).read_to_end(&mut header_text))
        .map_err(|error| error.to_string())?;
    Ok(String::from_utf8_lossy_owned(header_text))
}
