//! The routing rules that assign workers to classes of work, in firstmate's `crew-dispatch.json` format.

mod restrictions;
pub mod selection;

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

pub use self::restrictions::{Admission, QuotaContext, Selector};
use self::restrictions::{Approval, Floor};
use crate::diagnostic::{Diagnostic, Source};
use crate::names::{Class, Effort, HarnessName, HostName, Model, Provider};

/// The rule name that refers to the file's `default` entry.
pub const DEFAULT_RULE: &str = "default";

/// The content of the rules file. Unknown keys belong to other tools and are ignored.
#[derive(Debug, Default, Deserialize)]
pub struct RoutingRules {
    #[serde(default)]
    pub rules: Vec<Rule>,
    default: Option<Candidates>,
    #[serde(default)]
    #[serde(rename = "default_select")]
    default_strategy: SelectionStrategy,
}

#[derive(Debug, Deserialize)]
pub struct Rule {
    pub class: Option<Class>,
    #[serde(deserialize_with = "deserialize_non_empty")]
    pub when: String,
    #[serde(rename = "use")]
    candidates: Candidates,
    #[serde(default)]
    #[serde(rename = "select")]
    strategy: SelectionStrategy,
    host: Option<HostName>,
    approval: Option<Approval>,
    min_confidence: Option<f64>,
    floor: Option<Floor>,
    #[serde(flatten)]
    other_keys: BTreeMap<String, IgnoredAny>,
}

/// A candidate as the rule file has it.
#[derive(Debug, Deserialize)]
struct Profile {
    #[serde(flatten)]
    worker: WorkerProfile,
    floor: Option<Floor>,
}

/// A harness and the options to run it with.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WorkerProfile {
    pub harness: HarnessName,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<Model>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
    /// The provider whose quota the worker consumes, if it differs from the harness's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider: Option<Provider>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SelectionStrategy {
    /// The first available candidate.
    InOrder,
    /// The candidate with the most spare quota.
    QuotaBalanced,
    /// The first candidate, regardless of quota. Unknown values from other tools also map to this.
    #[default]
    #[serde(other)]
    First,
}

/// The candidate workers for some work. No other worker is ever selected automatically.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RoutingPlan {
    /// The rule's class or number. `None` if the worker was specified explicitly.
    pub rule: Option<String>,
    /// Never empty.
    pub candidates: Vec<WorkerProfile>,
    #[serde(rename = "select")]
    pub strategy: SelectionStrategy,
    /// The host name or label that the rule requests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<HostName>,
}

impl RoutingRules {
    pub fn parse(source: &Source) -> Result<Self, Diagnostic> {
        let rules: Self = source.parse_json()?;
        let mut classes = std::collections::HashSet::from([DEFAULT_RULE.to_owned()]);
        let mut names = rules.rules.iter().filter_map(|rule| rule.class.clone());
        let duplicate =
            names.find(|class| !classes.insert(class.to_string()) || class.as_str().parse::<usize>().is_ok());
        match duplicate {
            Some(class) => {
                let quoted = format!("\"{class}\"");
                let offset = source.text().rfind(&quoted).unwrap_or_default();
                Err(source.create_diagnostic(
                    offset..offset + quoted.len(),
                    &format!("the class `{class}` is taken, or could be read as a rule's number"),
                    None,
                ))
            }
            None => Ok(rules),
        }
    }

    /// Returns the name of each rule: its class, or else its number.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.rules.iter().zip(1..).map(|(rule, number)| {
            rule.class.as_ref().map_or_else(|| format!("{number}"), ToString::to_string)
        })
    }

    /// Returns the plan of the rule whose class or number is `name`, or the default plan for `DEFAULT_RULE`.
    pub fn get_plan(&self, name: &str) -> Option<RoutingPlan> {
        if name == DEFAULT_RULE {
            return Some(RoutingPlan {
                rule: Some(DEFAULT_RULE.into()),
                candidates: self.default.as_ref()?.to_workers(),
                strategy: self.default_strategy,
                host: None,
            });
        }
        let index = self.find_index(name)?;
        let rule = self.rules.get(index)?;
        Some(RoutingPlan {
            rule: self.names().nth(index),
            candidates: rule.candidates.to_workers(),
            strategy: rule.strategy,
            host: rule.host.clone(),
        })
    }

    /// Returns the index that the class or number `name` stands for, which can be out of range.
    fn find_index(&self, name: &str) -> Option<usize> {
        self.names().position(|known| known == name).or_else(|| name.parse::<usize>().ok()?.checked_sub(1))
    }

    fn find_rule(&self, name: &str) -> Option<&Rule> {
        self.rules.get(self.find_index(name)?)
    }

    /// Returns the candidates of the rule `name`, or of the default.
    fn find_profiles(&self, name: &str) -> &[Profile] {
        let candidates = match name {
            DEFAULT_RULE => self.default.as_ref(),
            _ => self.find_rule(name).map(|rule| &rule.candidates),
        };
        candidates.map_or(&[], |candidates| &candidates.0)
    }

    /// Parses a model's `answer` into a rule name and a reason. The rule's name or number comes first.
    pub fn parse_rule_choice(&self, answer: &str) -> Option<(String, String)> {
        let is_delimiter = |c: char| !c.is_alphanumeric();
        let answer = answer.trim_start_matches(is_delimiter);
        let (name, reason) = answer.split_once([':', ' ']).unwrap_or((answer, ""));
        let name = name.trim_end_matches(is_delimiter);
        let name = if name.eq_ignore_ascii_case(DEFAULT_RULE) {
            DEFAULT_RULE.to_owned()
        } else {
            self.get_plan(name)?.rule?
        };
        Some((name, crate::text::truncate_chars(reason.trim(), 300)))
    }
}

impl RoutingPlan {
    pub fn from_worker(worker: WorkerProfile) -> Self {
        Self { rule: None, candidates: vec![worker], strategy: SelectionStrategy::First, host: None }
    }

    /// Moves candidates of a different model family than `author` first, since models review their own family
    /// poorly.
    #[must_use]
    pub fn for_review(mut self, author: &WorkerProfile) -> Self {
        self.candidates.sort_by_key(|candidate| candidate.family() == author.family());
        self
    }
}

impl WorkerProfile {
    pub fn new(harness: HarnessName) -> Self {
        Self { harness, model: None, effort: None, provider: None }
    }

    /// Returns the model family, from the model's name if it is recognized and otherwise from the harness's
    /// name.
    fn family(&self) -> &str {
        const FAMILIES: [(&str, &[&str]); 4] = [
            ("claude", &["claude", "fable", "opus", "sonnet", "haiku"]),
            ("codex", &["gpt", "codex"]),
            ("gemini", &["gemini"]),
            ("grok", &["grok"]),
        ];
        let model = self.model.as_ref().map_or_default(|model| model.as_str().to_lowercase());
        let named = FAMILIES.iter().find(|(_, keywords)| keywords.iter().any(|word| model.contains(word)));
        named.map_or(self.harness.as_str(), |(family, _)| family)
    }
}

/// Formats the profile without spaces, so that it can be typed as an answer.
impl fmt::Display for WorkerProfile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.harness)?;
        self.model
            .iter()
            .map(Model::as_str)
            .chain(self.effort.iter().map(Effort::as_str))
            .try_for_each(|part| write!(f, ":{part}"))
    }
}

fn deserialize_non_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Some(String::deserialize(deserializer)?)
        .filter(|text| !text.trim().is_empty())
        .ok_or_else(|| de::Error::custom("`when` is empty"))
}

/// One profile, or a list of at least one.
#[derive(Debug)]
struct Candidates(Vec<Profile>);

impl Candidates {
    fn to_workers(&self) -> Vec<WorkerProfile> {
        self.0.iter().map(|profile| profile.worker.clone()).collect()
    }
}

// An untagged enum would discard the error for an invalid profile.
impl<'de> Deserialize<'de> for Candidates {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(CandidatesVisitor)
    }
}

struct CandidatesVisitor;

impl<'de> Visitor<'de> for CandidatesVisitor {
    type Value = Candidates;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("{ \"harness\": … }, or a list of those")
    }

    fn visit_map<A: MapAccess<'de>>(self, profile: A) -> Result<Candidates, A::Error> {
        Ok(Candidates(vec![Profile::deserialize(MapAccessDeserializer::new(profile))?]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, profiles: A) -> Result<Candidates, A::Error> {
        match Vec::<Profile>::deserialize(SeqAccessDeserializer::new(profiles))? {
            workers if (1..=32).contains(&workers.len()) => Ok(Candidates(workers)),
            _ => Err(de::Error::custom("list from 1 to 32 candidates")),
        }
    }
}
