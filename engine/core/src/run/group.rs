//! Decodes an enum of groups, each of which is a tagged enum, by looking up the tag.
//!
//! Deriving `Deserialize` with `#[serde(untagged)]` would try every group in turn and discard their errors.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use strum::VariantNames;

/// The tags of one group of `T`, and the function that decodes a value with one of them.
pub(super) struct Group<T> {
    pub tags: &'static [&'static str],
    pub decode: fn(Value) -> serde_json::Result<T>,
}

impl<T> Group<T> {
    pub const fn of<G: VariantNames + DeserializeOwned + Into<T>>() -> Self {
        Self { tags: G::VARIANTS, decode: |value| serde_json::from_value::<G>(value).map(G::into) }
    }
}

/// Decodes an object with the one of `groups` that has the tag in the object's `tag_field`.
pub(super) fn deserialize_by_tag<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    tag_field: &'static str,
    groups: &[Group<T>],
) -> Result<T, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let tag = value[tag_field].as_str().ok_or_else(|| D::Error::missing_field(tag_field))?;
    let Some(group) = groups.iter().find(|group| group.tags.contains(&tag)) else {
        return Err(D::Error::custom(format_args!("unknown variant `{tag}` in field `{tag_field}`")));
    };
    (group.decode)(value).map_err(D::Error::custom)
}

/// Implements `From<Group>` for each listed `Variant(Group)` of an enum.
macro_rules! impl_from_groups {
    ($outer:ident { $($variant:ident($group:ty),)* }) => {
        $(impl From<$group> for $outer {
            fn from(group: $group) -> Self {
                Self::$variant(group)
            }
        })*
    };
}

pub(super) use impl_from_groups;
