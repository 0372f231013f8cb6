//! Saying what to write in place of a mistake in a configuration file.

use std::path::Path;

use serde::de::{self, DeserializeOwned, Visitor};

pub(super) const A_TABLE: &str = "a table; write its keys under a [heading] of their own, or as { key = value }";
const A_LIST: &str = "a list; put it in brackets, as in [\"one\", \"another\"]";
/// The most names to list beside a likely one, and in place of one.
const MAX_OTHERS: usize = 11;
const MAX_CHOICES: usize = 30;

/// Turns serde's "unknown field `a`, expected one of `b`, `c`" into advice.
pub(super) fn reword(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match (message.split(" `").next(), quoted.next()) {
        (Some("unknown field"), Some(key)) => format!("unknown key `{key}`; {}", suggest(key, quoted)),
        (Some("unknown variant"), Some(value)) => format!("unknown value `{value}`; {}", suggest(value, quoted)),
        (Some("missing field"), Some(key)) => format!("`{key}` is missing; add it"),
        _ => without_value(message).unwrap_or_else(|| message.to_owned()),
    }
}

/// Turns serde's "invalid type: string "x", expected a map" into words without the value, which may be a password.
fn without_value(message: &str) -> Option<String> {
    let (found, expected) = message.strip_prefix("invalid type: ")?.rsplit_once(", expected ")?;
    let found = match found.split(['"', '`']).next()?.trim_end() {
        "sequence" => "list",
        "map" => "table",
        other => other,
    };
    let expected = match expected {
        "u16" | "u32" | "u64" | "usize" => "a whole number",
        "a boolean" => "true or false",
        "a sequence" if found == "table" => "a list; give its heading two brackets, as in [[steps]]",
        "a sequence" => A_LIST,
        _ if expected == "a map" || expected.starts_with("struct ") => A_TABLE,
        other => other,
    };
    Some(format!("invalid type: {found}, expected {expected}"))
}

/// Names the one of `valid` that `found` may be a slip for. If there is none, lists them.
pub fn suggest<'a>(found: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let mut valid: Vec<_> = valid.into_iter().collect();
    let alike = (0..valid.len()).rev().filter(|&at| is_alike(found, valid[at]));
    let nearest = alike.max_by(|&a, &b| likeness(found, valid[a]).total_cmp(&likeness(found, valid[b])));
    match (nearest.map(|at| valid.remove(at)), valid.len()) {
        (Some(nearest), 1..=MAX_OTHERS) => format!("did you mean `{nearest}`? The others are {}", valid.join(", ")),
        (Some(nearest), _) => format!("did you mean `{nearest}`?"),
        (None, 0) => "there are none".to_owned(),
        (None, ..=MAX_CHOICES) => format!("the choices are {}", valid.join(", ")),
        (None, all) => format!("the choices are {} and {} more", valid[..MAX_CHOICES].join(", "), all - MAX_CHOICES),
    }
}

/// A few slips of the fingers apart, or one much like the other with an ending.
fn is_alike(found: &str, valid: &str) -> bool {
    let slips = strsim::osa_distance(&found.to_lowercase(), &valid.to_lowercase());
    slips <= (found.chars().count() / 3).max(1) || likeness(found, valid) > 0.85
}

pub(super) fn likeness(one: &str, other: &str) -> f64 {
    strsim::jaro_winkler(&one.to_lowercase(), &other.to_lowercase())
}

/// Only a shell knows `~`. Here it would make a folder of that name.
pub fn check_no_tilde(path: &Path) -> Result<(), &'static str> {
    match path.as_os_str().as_encoded_bytes() {
        [b'~', ..] => Err("`~` does not stand for a home folder here; write the whole path, or begin it with ${HOME}"),
        _ => Ok(()),
    }
}

/// The keys that a struct reads.
pub fn keys_of<T: DeserializeOwned>() -> &'static [&'static str] {
    let mut keys = &[][..];
    let _ = T::deserialize(KeyFinder(&mut keys));
    keys
}

/// Notes what it is asked for, and gives nothing.
struct KeyFinder<'a>(&'a mut &'static [&'static str]);

impl<'de> de::Deserializer<'de> for KeyFinder<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("there are no values"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = keys;
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
