//! Validates and executes queries against GitHub's official schema.

use std::cell::RefCell;
use std::sync::LazyLock;

use apollo_compiler::resolvers::{Execution, FieldError, ObjectValue, ResolveInfo, ResolvedValue};
use apollo_compiler::validation::Valid;
use apollo_compiler::{ExecutableDocument, Schema};
use serde_json::{Value, json};

use super::FakeGitHub;
use crate::common::{as_str, tools};

static SCHEMA: LazyLock<Valid<Schema>> = LazyLock::new(|| {
    // The published schema violates a few rules of the specification, none of which affects queries.
    Valid::assume_valid(
        Schema::parse(tools::read_github_schema(), "schema.graphql")
            .unwrap_or_else(|invalid| invalid.partial),
    )
});

pub fn load_schema() {
    LazyLock::force(&SCHEMA);
}

pub fn execute(github: &mut FakeGitHub, request: &Value) -> Value {
    let error_response = |message: String| json!({ "errors": [{ "message": message }] });
    let document =
        match ExecutableDocument::parse_and_validate(&SCHEMA, as_str(&request["query"]), "query.graphql") {
            Ok(document) => document,
            Err(invalid) => return error_response(invalid.errors.to_string()),
        };
    github.refresh_heads();
    let context = ResolverContext {
        main_commit: github.resolve_revision("main").unwrap(),
        github: RefCell::new(github),
    };
    let type_name = if document.operations.get(None).unwrap().is_mutation() { "Mutation" } else { "Query" };
    let variables = serde_json::from_value(request["variables"].clone()).unwrap();
    let root = Object { context: &context, type_name: type_name.into(), fields: Value::Null };
    let mut response =
        match Execution::new(&SCHEMA, &document).raw_variable_values(&variables).execute_sync(&root) {
            Ok(response) => json!(response),
            Err(error) => return error_response(error.message().to_string()),
        };
    // GitHub's errors have a `type` field, which these resolvers encode as a prefix of the message.
    for error in response.get_mut("errors").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some((type_name, message)) = as_str(&error["message"]).to_owned().split_once('|') {
            error["type"] = type_name.rsplit(' ').next().into();
            error["message"] = message.into();
        }
    }
    response
}

struct ResolverContext<'a> {
    github: RefCell<&'a mut FakeGitHub>,
    main_commit: String,
}

/// A GraphQL object, backed by JSON with the schema fields that the fake supports.
struct Object<'a, 'h> {
    context: &'a ResolverContext<'h>,
    type_name: String,
    fields: Value,
}

impl ObjectValue for Object<'_, '_> {
    fn type_name(&self) -> &str {
        &self.type_name
    }

    fn resolve_field<'a>(&'a self, info: &'a ResolveInfo<'a>) -> Result<ResolvedValue<'a>, FieldError> {
        let arguments = json!(info.arguments());
        let type_name = info.field_definition().ty.inner_named_type().as_str();
        let value = self.get_field_value(info.field_name(), &arguments).and_then(|value| match value {
            Value::Array(nodes) if type_name.ends_with("Connection") => paginate(&nodes, &arguments),
            value => value["error"].as_str().map(str::to_owned).map_or(Ok(value), Err),
        });
        Ok(self.to_resolved_value(value.map_err(|message| FieldError { message })?, type_name))
    }
}

impl Object<'_, '_> {
    fn to_resolved_value<'a>(&'a self, value: Value, type_name: &'a str) -> ResolvedValue<'a> {
        match value {
            Value::Array(items) => ResolvedValue::list(
                items.into_iter().map(|item| self.to_resolved_value(item, type_name)).collect::<Vec<_>>(),
            ),
            Value::Object(_) => {
                let type_name = value["__typename"].as_str().unwrap_or(type_name).to_owned();
                ResolvedValue::object(Object { context: self.context, type_name, fields: value })
            }
            leaf => ResolvedValue::Leaf(serde_json::from_value(leaf).unwrap()),
        }
    }

    fn get_field_value(&self, name: &str, arguments: &Value) -> Result<Value, String> {
        let github = &mut **self.context.github.borrow_mut();
        let main = &self.context.main_commit;
        let get_pr = |github: &mut FakeGitHub, number: usize| match github.prs.get(number - 1) {
            Some(pr) if !pr.is_deleted => Ok(github.pr_to_json(number, main)),
            _ => Err(format!("NOT_FOUND|Could not resolve to a PullRequest with the number of {number}.")),
        };
        let number = || arguments["number"].as_u64().unwrap() as usize;
        match (self.type_name.as_str(), name) {
            ("Mutation", _) => apply_mutation(github, name, &arguments["input"]),
            ("Query", "repository") if arguments["owner"] == "acme" && arguments["name"] == "web" => {
                Ok(json!({
                    "id": "web", "squashMergeAllowed": !github.is_squash_forbidden, "mergeCommitAllowed": true, "rebaseMergeAllowed": false,
                }))
            }
            ("Query", "repository") => Err("NOT_FOUND|Could not resolve to a Repository.".into()),
            ("Query", "node") => {
                match github
                    .prs
                    .iter()
                    .flat_map(|pr| &pr.reviews)
                    .find(|review| review["id"] == arguments["id"])
                {
                    Some(review) => Ok(review.clone()),
                    None => get_pr(github, parse_pr_number(&arguments["id"])),
                }
            }
            ("Repository", "pullRequest") => get_pr(github, number()),
            ("Repository", "issueOrPullRequest") => github
                .issues
                .iter()
                .find(|issue| issue["number"] == number())
                .cloned()
                .map_or_else(|| get_pr(github, number()), Ok),
            ("Repository", "pullRequests") => {
                let all = (1..=github.prs.len()).filter_map(|number| get_pr(github, number).ok());
                Ok(all.filter(|pr| pr["headRefName"] == arguments["headRefName"]).collect())
            }
            ("Repository", "issues") => Ok(github
                .issues
                .iter()
                .filter(|issue| issue["label"] == arguments["labels"][0])
                .cloned()
                .collect()),
            ("Repository", "object") => Ok(json!(
                github
                    .resolve_revision(as_str(&arguments["expression"]))
                    .map(|commit| github.commit_to_json(&commit))
            )),
            _ => self
                .fields
                .get(name)
                .cloned()
                .ok_or_else(|| format!("the fake has no {}.{name}", self.type_name)),
        }
    }
}

fn parse_pr_number(id: &Value) -> usize {
    as_str(id).trim_start_matches("pr-").parse().unwrap()
}

fn apply_mutation(github: &mut FakeGitHub, name: &str, input: &Value) -> Result<Value, String> {
    let number = || {
        ["pullRequestId", "subjectId", "id"]
            .iter()
            .find_map(|key| input.get(key))
            .map(parse_pr_number)
            .unwrap()
    };
    match name {
        "createPullRequest" => {
            let head = as_str(&input["headRefName"]);
            if github.prs.iter().any(|pr| pr.state == "OPEN" && !pr.is_deleted && head.ends_with(&pr.branch))
            {
                return Err("UNPROCESSABLE|A pull request already exists.".into());
            }
            let number = github.open_pr(head);
            let pr = github.pr_mut(number);
            pr.title = as_str(&input["title"]).into();
            pr.body = as_str(&input["body"]).into();
            pr.is_draft = input["draft"] == true;
            return Ok(json!({ "pullRequest": { "number": number } }));
        }
        "mergePullRequest" if github.protection.has_queue => {
            return Err("UNPROCESSABLE|Changes must be made through the merge queue".into());
        }
        "mergePullRequest" if github.is_squash_forbidden && input["mergeMethod"] == "SQUASH" => {
            return Err("UNPROCESSABLE|Squash merges are not allowed".into());
        }
        "mergePullRequest" => {
            github.validate_merge(number(), &input["expectedHeadOid"])?;
            github.merge_pr(number(), as_str(&input["mergeMethod"]));
        }
        "enqueuePullRequest" => {
            github.validate_merge(number(), &input["expectedHeadOid"])?;
            github.pr_mut(number()).is_queued = true;
        }
        "dequeuePullRequest" => github.pr_mut(number()).is_queued = false,
        "reopenPullRequest" => github.pr_mut(number()).state = "OPEN",
        "addComment" => github.add_comment(number(), "captain", as_str(&input["body"])),
        _ => return Err(format!("the fake has no mutation {name}")),
    }
    Ok(json!({ "clientMutationId": null }))
}

/// Returns a page of `nodes`, enforcing the limits that GitHub has but its schema does not express.
fn paginate(nodes: &[Value], arguments: &Value) -> Result<Value, String> {
    let cursor = |name: &str| arguments[name].as_str().map(|cursor| cursor.parse::<usize>().unwrap());
    let from = cursor("after").map_or(0, |after| after + 1);
    let to = cursor("before").unwrap_or(nodes.len());
    let (from, to) = match (arguments["first"].as_u64(), arguments["last"].as_u64()) {
        (Some(first @ 1..=100), None) => (from, to.min(from + first as usize)),
        (None, Some(last @ 1..=100)) => (from.max(to.saturating_sub(last as usize)), to),
        _ => return Err("EXCESSIVE_PAGINATION|A connection needs `first` or `last`, from 1 to 100.".into()),
    };
    let page = json!({ "hasPreviousPage": from > 0, "hasNextPage": to < nodes.len(), "startCursor": from.to_string(), "endCursor": to.saturating_sub(1).to_string() });
    Ok(json!({ "nodes": nodes[from..to], "pageInfo": page, "totalCount": nodes.len() }))
}
