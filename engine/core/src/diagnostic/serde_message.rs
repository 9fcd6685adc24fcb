//! Rewrites serde's messages, which name Rust types, in the terms of the file's format.

/// The key of the map as which the TOML parser presents a date or a time.
pub(super) const TOML_DATETIME_KEY: &str = "$__toml_private_datetime";

#[derive(Clone, Copy)]
pub(super) enum Format {
    Toml,
    Json,
}

impl Format {
    fn get_map_name(self) -> &'static str {
        match self {
            Self::Toml => "table",
            Self::Json => "object",
        }
    }

    fn describe_map(self) -> &'static str {
        match self {
            Self::Toml => "a table",
            Self::Json => "an object",
        }
    }
}

pub(super) fn translate_message(message: &str, format: Format) -> String {
    if message.starts_with("wanted string or table") || message.starts_with("wanted exactly 1 element") {
        return "invalid type, expected a string".to_owned();
    }
    if let Some(key) = message.strip_prefix("missing field ") {
        return format!("missing key {key}");
    }
    if let Some(key) = message.strip_prefix("duplicate field ") {
        return format!("duplicate key {key}");
    }
    if message.ends_with(" value was too large") || message.ends_with(" value was too small") {
        return "the number is out of range".to_owned();
    }
    // The last separator is serde's. An earlier one is part of the user's string.
    let Some((problem, expected)) = message.rsplit_once(", expected ") else { return message.to_owned() };
    let expected = translate_expected(expected, format);
    match problem.split_once(": ") {
        Some((kind @ ("invalid type" | "invalid value"), actual)) => {
            format!("{kind}: {}, expected {expected}", translate_actual(actual, format))
        }
        // Serde reads an array as the fields of a struct, in order.
        _ if problem.starts_with("invalid length") && expected == format.describe_map() => {
            format!("invalid type: array, expected {expected}")
        }
        _ if problem.starts_with("invalid length") => format!("{problem}, expected {expected}"),
        _ => message.to_owned(),
    }
}

/// Returns advice for a number or a boolean that is in quotes.
pub(super) fn suggest_fix(message: &str) -> Option<&'static str> {
    let (value, expected) = message.strip_prefix("invalid type: string \"")?.rsplit_once("\", expected ")?;
    let is_quoted_literal = match expected {
        "a boolean" => value.parse::<bool>().is_ok(),
        _ => describe_number(expected).is_some() && value.parse::<f64>().is_ok_and(f64::is_finite),
    };
    is_quoted_literal.then_some("remove the quotes")
}

fn translate_actual(actual: &str, format: Format) -> String {
    match actual {
        "sequence" => "array".to_owned(),
        "map" => format.get_map_name().to_owned(),
        "unit value" | "Option value" => "null".to_owned(),
        _ if let Some(number) = actual.strip_prefix("floating point ") => format!("number {number}"),
        _ => actual.trim_end_matches(" as i128").trim_end_matches(" as u128").to_owned(),
    }
}

fn translate_expected(expected: &str, format: Format) -> String {
    if let Some(description) = describe_number(expected) {
        return description;
    }
    let first_word = expected.split(' ').next().unwrap_or_default();
    let description = match (expected, first_word) {
        ("a boolean", _) => "true or false",
        ("a sequence", _) | (_, "tuple") => "an array",
        ("a map", _) | (_, "struct") => format.describe_map(),
        ("path string", _) => "a path",
        ("a borrowed string" | "variant identifier" | "field identifier", _) | (_, "enum") => "a string",
        _ => expected,
    };
    description.to_owned()
}

/// Describes a numeric type, such as `u16` or `a nonzero usize`.
fn describe_number(expected: &str) -> Option<String> {
    let type_name = expected.trim_start_matches("a nonzero ");
    let minimum = u8::from(type_name != expected);
    Some(match type_name {
        "u8" => format!("an integer from {minimum} to {}", u8::MAX),
        "u16" => format!("an integer from {minimum} to {}", u16::MAX),
        "u32" => format!("an integer from {minimum} to {}", u32::MAX),
        "u64" | "u128" | "usize" => format!("an integer of {minimum} or more"),
        "i8" | "i16" | "i32" | "i64" | "i128" | "isize" => "an integer".to_owned(),
        "f32" | "f64" => "a number".to_owned(),
        _ => return None,
    })
}
