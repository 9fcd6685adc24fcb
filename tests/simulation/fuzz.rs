//! Runs each of the project's parsers on mutated samples. Any result passes, and a panic fails.

use fastrand::Rng;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use qd_core::cron::Crontab;
use qd_core::diagnostic::{Diagnostic, Source};
use qd_core::forge::{PrRef, Repo};
use qd_core::machine;
use qd_core::routing::RoutingRules;
use qd_core::template::{self, Variables};
use qd_core::text::{self, Origin};
use qd_core::watch_header::Header;
use qd_core::workflow::{self, WakeTime, Workflow};
use qd_runtime::config::Config;
use qd_runtime::quota::{axi, swap};
use qd_system::ssh::RemoteHome;

const LOCAL_WORKFLOW: &str = include_str!("../../workflows/local.toml");
const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// Inputs that often break parsers: delimiters, multi-byte characters, and numeric boundary values.
const MUTATION_TOKENS: &str = "\0|\n|\r|\t| |\u{feff}|\u{a0}|é|İ|ß|𝄞|\u{2028}|\u{1b}[|\"|'|\"\"\"|\\|[|]|[[|{|}|{{|}}|{%|%}|(|)|,|.|..|:|=|-|/|*|*/|#|@|~|\
    0|-1|60|0.0|1e308|-1e308|4294967296|9223372036854775807|18446744073709551615|99999999999999y|nan|null|true|[]|{}";

/// A parser that returns whether it accepted the text, and a valid sample.
type FuzzTarget = (fn(&str) -> bool, &'static str);

const TARGETS: [FuzzTarget; 15] = [
    (parse_workflow, LOCAL_WORKFLOW),
    (parse_workflow, include_str!("../../workflows/examples/plan.toml")),
    (parse_workflow, include_str!("../../workflows/examples/job.toml")),
    (
        |text| {
            render_error(machine::run_tests(&load_workflow(LOCAL_WORKFLOW).unwrap(), &to_source(text)))
                .is_some()
        },
        include_str!("../../workflows/tests/local.toml"),
    ),
    (
        |text| render_error(Config::parse(&to_source(text))).is_some(),
        "max-workers = 2\nstall-after = '1m'\n[hosts.a]\nssh = 'me@a:22'\nlabels = ['b']\n[second-mates.c]\nhome = 'ssh://c/~/d'\n\
         [projects.web]\npath = '/web'\nhost = 'b'\nbranch = 'x/{{ id }}'\ncopy = ['.env']\nenv.A = '{{ port + 1 }}'\n\
         [notify]\nquiet = '22:00-07:00'\n[schedules.d]\ncron = '0 9 * * 1-5'\nbrief = 'Go'",
    ),
    (
        |text| {
            render_error(RoutingRules::parse(&to_source(text)))
                .is_some_and(|rules| rules.names().all(|name| rules.get_plan(&name).is_some()))
        },
        include_str!("../../config/crew-dispatch.example.json"),
    ),
    (parse_crontab, "*/15 2,14-16 1-31/2 jan-jun MON-fri"),
    (|text| Header::parse(text).is_ok(), "#!/bin/sh\n# schedule: 30 2 * * *\n# timeout: 5m\necho"),
    (
        |text| {
            template::render(
                text,
                &Variables::default().with("items", vec!["a", "b"]).with_origin(&Origin::Worker, "said", "x"),
            )
            .is_ok()
        },
        "{% for item in items %}{{ item | upper ~ said[0:1] * 2 }}{{ loop.index + 1 }}{% endfor %}{{ range(3) | join(',') | indent(2) }}",
    ),
    (|text| text.parse::<WakeTime>().map(|wake| wake.resolve(NOW)).is_ok(), "1h 30m"),
    (|text| text.parse::<PrRef>().is_ok(), "https://github.com/acme/web/pull/12"),
    (
        |text| Repo::from_remote_url(text).is_some() && !text::redact_url_credentials(text).is_empty(),
        "https://me:secret@github.com:443/acme/web.git",
    ),
    (|text| text.parse::<RemoteHome>().is_ok(), "ssh://me@box:22/~/qd"),
    (
        |text| axi::parse_report(text).is_ok(),
        include_str!("../../engine/runtime/src/quota/samples/quota-axi/healthy.json"),
    ),
    (
        |text| swap::parse_list(text, NOW).is_ok(),
        include_str!("../../engine/runtime/src/quota/samples/claude-swap/healthy/list.json"),
    ),
];

fn to_source(text: &str) -> Source {
    Source::new("fuzzed", text)
}

/// Converts `result` to an `Option`. An error is also rendered, because its spans index into the input.
fn render_error<T>(result: Result<T, Diagnostic>) -> Option<T> {
    result.map_err(|diagnostic| assert!(!diagnostic.to_string().is_empty())).ok()
}

fn load_workflow(text: &str) -> Result<Workflow, Diagnostic> {
    workflow::load(to_source(text), |_| Ok(vec![Source::new("local.toml", LOCAL_WORKFLOW)]))
}

fn parse_workflow(text: &str) -> bool {
    render_error(load_workflow(text)).is_some_and(|workflow| {
        serde_json::from_value::<Workflow>(serde_json::json!(workflow)).unwrap() == workflow
    })
}

fn parse_crontab(text: &str) -> bool {
    let zone = TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap();
    let Ok(crontab) = text.parse::<Crontab>() else { return false };
    assert!(crontab.next_after(NOW, &zone).is_none_or(|next| next > NOW));
    true
}

fn mutate(sample: &str, rng: &mut Rng) -> String {
    let mut chars: Vec<char> = sample.chars().collect();
    let tokens: Vec<_> = MUTATION_TOKENS.split('|').collect();
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=chars.len());
        let word_length = chars[start..].iter().take_while(|character| character.is_alphanumeric()).count();
        let end = start + [0, 1, word_length, rng.usize(..80)][rng.usize(..4)].min(chars.len() - start);
        let replacement: Vec<char> = match rng.u8(..8) {
            0 => Vec::new(),
            1 => chars[start..end].repeat(rng.usize(2..40)),
            2 => chars.iter().copied().skip(rng.usize(..=chars.len())).take(rng.usize(..40)).collect(),
            _ => tokens[rng.usize(..tokens.len())].chars().collect(),
        };
        chars.splice(start..end, replacement);
    }
    chars.into_iter().collect()
}

#[test]
fn no_parser_panics() {
    for (parse, sample) in TARGETS {
        assert!(parse(sample), "the unmodified sample is rejected: {sample}");
    }
    crate::run_seeds(300, |seed| {
        let mut rng = Rng::with_seed(seed);
        for (parse, sample) in TARGETS {
            let text = mutate(sample, &mut rng);
            assert!(std::panic::catch_unwind(|| parse(&text)).is_ok(), "{text:?}");
        }
    });
}
