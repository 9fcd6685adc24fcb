//! Generates the OpenAPI 3.1 document from the operations.

use std::collections::BTreeMap;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use crate::error::ErrorBody;
use crate::operation::{Encoding, Operation, OperationVisitor, Target};
use crate::{daemon, hosts, mate, pull_requests, quota, summary, tasks, watches};

/// Builds the document that describes every operation.
pub fn build_document() -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    settings.definitions_path = "/components/schemas".into();
    let mut builder = DocumentBuilder { generator: settings.into_generator(), paths: BTreeMap::new() };
    daemon::visit_operations(&mut builder);
    tasks::visit_operations(&mut builder);
    summary::visit_operations(&mut builder);
    mate::visit_operations(&mut builder);
    watches::visit_operations(&mut builder);
    pull_requests::visit_operations(&mut builder);
    hosts::visit_operations(&mut builder);
    quota::visit_operations(&mut builder);
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Quarterdeck", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "token": [] }],
        "paths": builder.paths,
        "components": {
            "schemas": builder.generator.take_definitions(true),
            "securitySchemes": {
                "token": { "type": "http", "scheme": "bearer", "description": "The output of `qd token`." },
            },
        },
    })
}

struct DocumentBuilder {
    generator: SchemaGenerator,
    /// The operation objects, by path and then by method.
    paths: BTreeMap<&'static str, BTreeMap<String, Value>>,
}

/// The schemas of one operation. They make the builder independent of the operation's type.
struct OperationSchemas {
    /// The definition of the request, not a reference to it.
    request: Value,
    target: Value,
    response: Value,
}

impl OperationVisitor for DocumentBuilder {
    fn visit<O: Operation>(&mut self) {
        let schemas = OperationSchemas {
            request: O::json_schema(&mut self.generator).into(),
            target: self.reference_schema::<O::Target>(),
            response: self.reference_schema::<O::Response>(),
        };
        let mut object = self.describe_operation(O::ENCODING, O::Target::PLACEHOLDER, &schemas);
        object["operationId"] = std::any::type_name::<O>().rsplit("::").next().into();
        object["x-permission"] = O::PERMISSION.to_string().into();
        self.paths.entry(O::PATH).or_default().insert(O::METHOD.to_string(), object);
    }
}

impl DocumentBuilder {
    fn reference_schema<T: JsonSchema>(&mut self) -> Value {
        self.generator.subschema_for::<T>().into()
    }

    fn describe_operation(
        &mut self,
        encoding: Encoding,
        placeholder: Option<&str>,
        schemas: &OperationSchemas,
    ) -> Value {
        let mut parameters = Vec::new();
        if let Some(name) = placeholder {
            parameters
                .push(json!({ "name": name, "in": "path", "required": true, "schema": schemas.target }));
        }
        if matches!(encoding, Encoding::Query | Encoding::Upload | Encoding::EventStream) {
            parameters.extend(describe_query_parameters(&schemas.request));
        }
        let media_type =
            if encoding == Encoding::EventStream { "text/event-stream" } else { "application/json" };
        let mut object = json!({
            "parameters": parameters,
            "responses": {
                "200": { "description": "Success.", "content": { media_type: { "schema": schemas.response } } },
                "default": {
                    "description": "An error. Its `kind` determines the status code.",
                    "content": { "application/json": { "schema": self.reference_schema::<ErrorBody>() } },
                },
            },
        });
        if let Some(description) = schemas.request.get("description") {
            object["description"] = description.clone();
        }
        match encoding {
            Encoding::Json => {
                object["requestBody"] =
                    json!({ "content": { "application/json": { "schema": schemas.request } } });
            }
            Encoding::Upload => {
                object["requestBody"] = json!({ "content": { "application/octet-stream": {} } });
            }
            Encoding::Empty | Encoding::Query | Encoding::EventStream => {}
        }
        object
    }
}

/// Returns one parameter object for each property of the object schema `request`.
fn describe_query_parameters(request: &Value) -> Vec<Value> {
    let Some(properties) = request["properties"].as_object() else { return Vec::new() };
    let is_required =
        |name: &str| request["required"].as_array().is_some_and(|names| names.contains(&name.into()));
    properties
        .iter()
        .map(|(name, schema)| json!({ "name": name, "in": "query", "required": is_required(name), "schema": schema }))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn collect_references<'a>(value: &'a Value, references: &mut BTreeSet<&'a str>) {
        match value {
            Value::Object(object) => {
                references.extend(object.get("$ref").and_then(Value::as_str));
                object.values().for_each(|child| collect_references(child, references));
            }
            Value::Array(items) => items.iter().for_each(|child| collect_references(child, references)),
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
        }
    }

    fn list_operations(document: &Value) -> Vec<(&String, &Value)> {
        let paths = document["paths"].as_object().unwrap();
        paths
            .iter()
            .flat_map(|(path, methods)| {
                methods.as_object().unwrap().values().map(move |object| (path, object))
            })
            .collect()
    }

    #[test]
    fn every_reference_resolves() {
        let document = build_document();
        let mut references = BTreeSet::new();
        collect_references(&document, &mut references);
        assert!(references.contains("#/components/schemas/TaskView"));
        for reference in references {
            let pointer = reference.strip_prefix('#').unwrap();
            assert!(document.pointer(pointer).is_some(), "`{reference}` does not resolve");
        }
    }

    #[test]
    fn operation_ids_are_unique() {
        let document = build_document();
        let mut ids = BTreeSet::new();
        for (path, object) in list_operations(&document) {
            assert!(ids.insert(object["operationId"].as_str().unwrap()), "{path} repeats an id");
        }
    }

    #[test]
    fn path_placeholders_are_declared_as_parameters() {
        let document = build_document();
        for (path, object) in list_operations(&document) {
            let expected: Vec<_> =
                path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}')).collect();
            let parameters = object["parameters"].as_array().unwrap().iter();
            let declared: Vec<_> = parameters
                .filter(|parameter| parameter["in"] == "path")
                .map(|parameter| parameter["name"].as_str().unwrap())
                .collect();
            assert_eq!(declared, expected, "{path}");
        }
    }

    #[test]
    fn query_fields_become_parameters() {
        let parameter = &build_document()["paths"]["/v1/uploads"]["post"]["parameters"][0];
        let expected =
            json!({ "name": "name", "in": "query", "required": true, "schema": { "type": "string" } });
        assert_eq!(*parameter, expected);
    }
}
