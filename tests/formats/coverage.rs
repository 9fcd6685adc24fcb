//! Finds the variants and fields of a JSON Schema that no sample exercises.

use std::collections::{BTreeMap, BTreeSet};

use schemars::{JsonSchema, SchemaGenerator};
use serde_json::Value;

/// Tracks variants and fields by path, such as `Job[kind=check].commit`.
#[derive(Default)]
pub struct Coverage {
    generator: SchemaGenerator,
    covered: BTreeSet<String>,
}

impl Coverage {
    /// Records the variants and fields that `json`, an encoded `T`, exercises.
    pub fn add_sample<T: JsonSchema>(&mut self, json: &str) {
        let schema = self.generator.subschema_for::<T>();
        let sample: Value = serde_json::from_str(json).expect("the sample is JSON");
        let mut covered = Vec::new();
        self.collect_covered(schema.as_value(), "", &sample, &mut covered);
        self.covered.extend(covered);
    }

    /// Returns the paths that no sample exercises, in every type that a sampled type can contain.
    pub fn find_missing(&self) -> Vec<String> {
        let mut paths = Vec::new();
        for (name, schema) in self.generator.definitions() {
            collect_paths(schema, name, &mut paths);
        }
        paths.retain(|path| !self.covered.contains(path));
        paths
    }

    fn collect_covered(&self, schema: &Value, path: &str, sample: &Value, covered: &mut Vec<String>) {
        if let Some(name) = get_reference(schema) {
            self.collect_covered(&self.generator.definitions()[name], name, sample, covered);
        }
        if schema.get("enum").is_some() {
            covered.push(format!("{path}={sample}"));
        }
        for (branch_path, branch) in list_branches(schema, path) {
            if self.is_match(branch, sample) {
                self.collect_covered(branch, &branch_path, sample, covered);
                covered.push(branch_path);
            }
        }
        for (name, property) in list_properties(schema) {
            let Some(value) = sample.get(name).filter(|value| !value.is_null()) else { continue };
            let property_path = format!("{path}.{name}");
            self.collect_covered(property, &property_path, value, covered);
            covered.push(property_path);
        }
        if let Some(element_schema) = get_element_schema(schema) {
            let array_elements = sample.as_array().into_iter().flatten();
            let map_values = sample.as_object().into_iter().flat_map(serde_json::Map::values);
            for element in array_elements.chain(map_values) {
                self.collect_covered(element_schema, path, element, covered);
            }
        }
    }

    /// Returns whether `sample` is of the variant that `schema` describes. Only types and tags are compared.
    fn is_match(&self, schema: &Value, sample: &Value) -> bool {
        if let Some(name) = get_reference(schema)
            && !self.is_match(&self.generator.definitions()[name], sample)
        {
            return false;
        }
        let branches = list_branches(schema, "");
        let has_branch = branches.is_empty() || branches.values().any(|branch| self.is_match(branch, sample));
        let has_type = match schema["type"].as_str() {
            Some("string") => sample.is_string(),
            Some("array") => sample.is_array(),
            Some("object") => sample.is_object(),
            _ => true,
        };
        let has_value = schema.get("const").is_none_or(|value| value == sample)
            && schema["enum"].as_array().is_none_or(|values| values.contains(sample));
        let has_required = list_required(schema).all(|name| sample.get(name).is_some());
        let has_tag = get_tag(schema).is_none_or(|(name, value)| sample[name] == *value);
        has_branch && has_type && has_value && has_required && has_tag
    }
}

fn collect_paths(schema: &Value, path: &str, paths: &mut Vec<String>) {
    let values = schema["enum"].as_array().into_iter().flatten();
    paths.extend(values.map(|value| format!("{path}={value}")));
    for (branch_path, branch) in list_branches(schema, path) {
        collect_paths(branch, &branch_path, paths);
        paths.push(branch_path);
    }
    for (name, property) in list_properties(schema) {
        let property_path = format!("{path}.{name}");
        collect_paths(property, &property_path, paths);
        paths.push(property_path);
    }
    if let Some(element_schema) = get_element_schema(schema) {
        collect_paths(element_schema, path, paths);
    }
}

/// Returns the alternatives of `schema` by path, without the `null` of an `Option`.
fn list_branches<'a>(schema: &'a Value, path: &str) -> BTreeMap<String, &'a Value> {
    let alternatives = ["oneOf", "anyOf"].into_iter().filter_map(|keyword| schema[keyword].as_array());
    let branches = alternatives.flatten().filter(|branch| branch["type"] != "null");
    branches.map(|branch| (format!("{path}[{}]", format_branch(branch)), branch)).collect()
}

fn format_branch(branch: &Value) -> String {
    if let Some((name, value)) = get_tag(branch) {
        return format!("{name}={value}");
    }
    if let Some(name) = get_reference(branch).or_else(|| list_required(branch).next()) {
        return name.to_owned();
    }
    branch.get("const").unwrap_or(&branch["type"]).to_string()
}

/// Returns the name and the value of the property that identifies a variant of a tagged enum.
fn get_tag(schema: &Value) -> Option<(&String, &Value)> {
    list_properties(schema).find_map(|(name, property)| Some((name, property.get("const")?)))
}

fn get_reference(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.strip_prefix("#/$defs/")
}

fn get_element_schema(schema: &Value) -> Option<&Value> {
    schema.get("items").or_else(|| schema.get("additionalProperties"))
}

fn list_properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn list_required(schema: &Value) -> impl Iterator<Item = &str> {
    schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
}
