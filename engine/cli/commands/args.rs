//! Arguments and value parsers that several commands share.

use std::path::PathBuf;

use clap::Args;
use qd_core::names::{Effort, HarnessName, InputName, Model, Slot, TaskId};

#[derive(Args)]
pub struct TaskIdArgs {
    /// The task's id
    pub id: TaskId,
}

#[derive(Args)]
pub struct TextArgs {
    /// The task's id
    pub id: TaskId,
    /// The text, or `-` to read it from stdin
    pub text: String,
}

#[derive(Args)]
pub struct WorkerArgs {
    /// The harness to use, overriding the routing rules
    #[arg(long)]
    pub harness: Option<HarnessName>,
    /// The model, as the harness names it
    #[arg(long)]
    pub model: Option<Model>,
    /// The reasoning effort, as the harness names it
    #[arg(long)]
    pub effort: Option<Effort>,
}

/// Returns the working directory. It is only a hint, so a path that is not UTF-8 is omitted.
pub fn current_directory() -> Option<PathBuf> {
    std::env::current_dir().ok().filter(|directory| directory.to_str().is_some())
}

pub fn parse_slot(text: &str) -> Result<Slot, std::num::ParseIntError> {
    text.parse().map(Slot)
}

pub fn parse_json(text: &str) -> serde_json::Result<serde_json::Value> {
    serde_json::from_str(text)
}

/// Parses an enum variant from its JSON name.
pub fn parse_name<T: serde::de::DeserializeOwned>(name: &str) -> Result<T, serde::de::value::Error> {
    T::deserialize(serde::de::value::StrDeserializer::new(name))
}

pub fn parse_input(text: &str) -> Result<(InputName, String), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.parse().map_err(|error| format!("{error}"))?, value.to_owned()))
}
