//! Pins the stored formats with the golden files in `golden/`.
//!
//! Each line there is JSON that a released version wrote. It must decode, and encode to the same bytes, so
//! an existing line is never changed or removed. A new variant or field needs a new line, and a new field
//! is omitted from the JSON when it has its default value.

mod coverage;
mod projections;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use qd_api::error::ErrorBody;
use qd_api::tasks::NewTask;
use qd_api::view::TaskView;
use qd_core::diagnostic::{Diagnostic, Source};
use qd_core::event::{Event, EventKind};
use qd_core::principal::Principal;
use qd_core::workflow::{self, Workflow};
use qd_workers::protocol::worker_socket::WorkerRequest;
use qd_workers::runner::journal;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::coverage::Coverage;

fn get_golden_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/golden").join(name)
}

fn read_golden_file(name: &str) -> String {
    fs::read_to_string(get_golden_path(name)).expect("the golden file exists")
}

struct EventSample {
    /// The stem of the sample's file name, which is the `kind` column of its row.
    kind: String,
    body: String,
    event: Event,
}

fn read_event_samples() -> Vec<EventSample> {
    let mut samples = Vec::new();
    for entry in fs::read_dir(get_golden_path("events")).expect("the directory exists") {
        let path = entry.expect("the directory is readable").path();
        let kind = path.file_prefix().expect("the file has a name").to_string_lossy();
        for body in read_golden_file(&format!("events/{kind}.jsonl")).lines() {
            let event = Event::from_json(kind.parse::<EventKind>().expect("the kind is known"), body)
                .unwrap_or_else(|error| panic!("a stored {kind} event no longer decodes: {error}\n{body}"));
            samples.push(EventSample { kind: kind.to_string(), body: body.to_owned(), event });
        }
    }
    samples
}

fn encode(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the value is plain data")
}

/// Checks that each line of the file `name` survives a round trip through `T`, and adds it to `coverage`.
fn check_samples<T: Serialize + DeserializeOwned + JsonSchema>(name: &str, coverage: &mut Coverage) {
    for line in read_golden_file(name).lines() {
        let value: T = serde_json::from_str(line)
            .unwrap_or_else(|error| panic!("a line of {name} no longer decodes: {error}\n{line}"));
        assert_eq!(encode(&value), line, "a line of {name} encodes differently");
        coverage.add_sample::<T>(line);
    }
}

#[test]
fn events_encode_to_their_stored_bytes() {
    for sample in read_event_samples() {
        assert_eq!(encode(&sample.event), sample.body);
        assert_eq!(<&str>::from(sample.event.kind()), sample.kind);
    }
}

#[test]
fn event_type_names_match_the_stored_tags() {
    let mut sampled_types = BTreeSet::new();
    for sample in read_event_samples() {
        let prefix = format!(r#"{{"type":"{}","#, sample.event.type_name());
        assert!(sample.body.starts_with(&prefix), "expected {prefix} at the start of {}", sample.body);
        sampled_types.insert(sample.event.type_name());
    }
    assert_eq!(sampled_types, Event::type_names().collect());
}

#[test]
fn every_variant_and_field_has_a_sample_that_round_trips() {
    let mut coverage = Coverage::default();
    for sample in read_event_samples() {
        coverage.add_sample::<Event>(&sample.body);
    }
    check_samples::<Principal>("principals.jsonl", &mut coverage);
    check_samples::<journal::JournalLine>("journal.jsonl", &mut coverage);
    check_samples::<WorkerRequest>("worker_requests.jsonl", &mut coverage);
    check_samples::<TaskView>("tasks.jsonl", &mut coverage);
    check_samples::<NewTask>("new_tasks.jsonl", &mut coverage);
    check_samples::<ErrorBody>("errors.jsonl", &mut coverage);
    let missing = coverage.find_missing();
    assert!(missing.is_empty(), "add lines to tests/formats/golden that have:\n{}", missing.join("\n"));
}

/// A task is outdated when the hash of its workflow differs from that of the file.
#[test]
fn workflow_keeps_its_definition_and_hash() {
    let source = Source::new("workflow.toml", &read_golden_file("workflow.toml"));
    let child = Source::new("child.toml", "start = 'a'\nstates.a.end = 'done'");
    let workflow: Workflow = workflow::load::<Diagnostic>(source, |_| Ok(vec![child.clone()]))
        .unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(encode(&workflow), read_golden_file("workflow.json").trim_end());
    assert_eq!(workflow.hash().as_str(), read_golden_file("workflow.hash").trim_end());
}

#[test]
fn journal_reader_skips_a_torn_write() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let golden = read_golden_file("journal.jsonl");
    fs::write(&file, format!("\n{{\"entry\":{{\"outc\n{golden}")).unwrap();
    let lines = journal::read_lines(file.path(), &mut 0).unwrap().unwrap();
    assert_eq!(lines.len(), golden.lines().count());
}

#[test]
fn journal_reader_rejects_json_of_an_unknown_shape() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "\n{\"entry\":{\"outcome\":{\"renamed\":{}}}}\n").unwrap();
    let error = journal::read_lines(file.path(), &mut 0).unwrap_err().to_string();
    assert!(error.contains("the line at byte 1 has an unknown format"), "{error}");
}
