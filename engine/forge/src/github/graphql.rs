//! The parts of GraphQL requests and responses that all queries share.

use qd_core::forge::Repo;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::profile::{invalid_response_error, not_found_error, rejected_error, unreachable_error};
use crate::error::{ForgeError, Result};

/// A GraphQL response, which can contain both data and errors.
#[derive(Debug, Deserialize)]
pub(super) struct GraphQlResponse {
    #[serde(default)]
    data: Value,
    #[serde(default)]
    pub errors: Vec<GraphQlError>,
}

#[derive(Debug, Deserialize)]
pub(super) struct GraphQlError {
    message: String,
    #[serde(rename = "type", default)]
    pub kind: String,
    #[serde(default)]
    pub path: Vec<Value>,
}

/// One page of a GraphQL connection.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Connection<T> {
    #[serde(default)]
    pub page_info: PageInfo,
    pub total_count: Option<usize>,
    pub nodes: Vec<T>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PageInfo {
    has_next_page: bool,
    end_cursor: Option<String>,
    has_previous_page: bool,
    start_cursor: Option<String>,
}

impl GraphQlResponse {
    /// Removes and deserializes the data at the JSON `pointer`.
    pub fn take_data<T: DeserializeOwned>(&mut self, pointer: &str) -> Result<T> {
        let value = self.data.pointer_mut(pointer).map_or_default(Value::take);
        serde_json::from_value(value).map_err(invalid_response_error)
    }
}

impl GraphQlError {
    pub fn to_forge_error(&self) -> ForgeError {
        match self.kind.as_str() {
            "NOT_FOUND" => not_found_error(&self.message),
            // GitHub returns this message, with status 200, when a query times out.
            "" if self.message.starts_with("Something went wrong") => unreachable_error(&self.message),
            _ => rejected_error(&self.message),
        }
    }
}

impl PageInfo {
    pub fn next_cursor(&self) -> Option<String> {
        if self.has_next_page { self.end_cursor.clone() } else { None }
    }

    pub fn previous_cursor(&self) -> Option<String> {
        if self.has_previous_page { self.start_cursor.clone() } else { None }
    }
}

/// Adds the `owner` and `name` of `repo` to `variables`.
pub(super) fn with_repo_variables(repo: &Repo, mut variables: Value) -> Value {
    variables["owner"] = repo.owner.as_str().into();
    variables["name"] = repo.name.as_str().into();
    variables
}

/// Concatenates files from `queries/` into one GraphQL document.
macro_rules! document {
    ($($name:literal),+) => {
        concat!($(include_str!(concat!("queries/", $name, ".graphql"))),+)
    };
}
pub(super) use document;
