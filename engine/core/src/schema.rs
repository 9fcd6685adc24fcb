//! JSON Schemas of the types that are serialized as strings.

/// Implements `JsonSchema` for a type that is serialized as a string, with valid values as examples.
macro_rules! impl_string_schema {
    ($type:ty, $name:expr, $description:expr, [$($example:expr),*]) => {
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                $name.into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                $crate::schema::build_string_schema($description, &[$($example),*])
            }
        }
    };
}

pub(crate) use impl_string_schema;

pub(crate) fn build_string_schema(description: &str, examples: &[&str]) -> schemars::Schema {
    let mut schema = schemars::json_schema!({ "type": "string", "description": description });
    if !examples.is_empty() {
        schema.insert("examples".to_owned(), examples.into());
    }
    schema
}

/// Describes a `jiff::Timestamp` field, in `#[schemars(with = …)]`.
pub struct TimestampSchema;

impl_string_schema!(
    TimestampSchema,
    "Timestamp",
    "An RFC 3339 timestamp in UTC.",
    ["2027-01-02T03:04:05.678Z"]
);

/// Describes a `Duration` field that is serialized with `humantime_serde`, in `#[schemars(with = …)]`.
pub struct DurationSchema;

impl_string_schema!(DurationSchema, "Duration", "A duration with units.", ["1h 30m"]);
