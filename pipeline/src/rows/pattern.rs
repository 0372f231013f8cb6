//! Patterns that choose tables: `orders`, `item_*`, `hr.*`.

use globset::{GlobBuilder, GlobMatcher};

use super::schema::Name;
use crate::{Error, ErrorKind, Result};

/// How an engine looks names up.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Namespace {
    /// `None` if the engine has no schemas.
    pub default_schema: Option<String>,
    pub ignores_case: bool,
}

impl Namespace {
    /// The one spelling of all those that name the same thing.
    pub(super) fn fold(&self, name: &str) -> String {
        if self.ignores_case { name.to_ascii_lowercase() } else { name.to_owned() }
    }
}

#[derive(Debug)]
pub(super) struct Pattern {
    schema: Option<GlobMatcher>,
    table: GlobMatcher,
    default_schema: Option<String>,
}

impl Pattern {
    pub(super) fn all(texts: &[String], namespace: &Namespace) -> Result<Vec<Self>> {
        texts.iter().map(|text| Self::new(text, namespace)).collect()
    }

    /// Checks the patterns before the engine is known.
    pub(super) fn validate(texts: &[String]) -> Result<()> {
        Self::all(texts, &Namespace { default_schema: None, ignores_case: false }).map(drop)
    }

    fn new(text: &str, namespace: &Namespace) -> Result<Self> {
        let invalid = |problem: String| {
            let remedy = "write a name such as \"orders\", or a pattern such as \"item_*\" or \"hr.*\"";
            Error::new(ErrorKind::Config, format!("the table pattern {text:?} is invalid: {problem}"), remedy)
        };
        let compile = |part: &str| {
            if part.is_empty() {
                return Err(invalid("a name is missing".into()));
            }
            let glob = GlobBuilder::new(part).case_insensitive(namespace.ignores_case).backslash_escape(true).build();
            glob.map(|glob| glob.compile_matcher()).map_err(|error| invalid(error.kind().to_string()))
        };
        let (schema, table) = match text.split_once('.').filter(|_| namespace.default_schema.is_some()) {
            Some((schema, table)) => (Some(compile(schema)?), compile(table)?),
            None => (None, compile(text)?),
        };
        Ok(Self { schema, table, default_schema: namespace.default_schema.clone() })
    }

    /// A pattern with no schema matches only in the default one. `name` has its schema, if the engine has any.
    pub(super) fn matches(&self, name: &Name) -> bool {
        let in_schema = match (&self.schema, &name.schema) {
            (Some(pattern), Some(schema)) => pattern.is_match(schema),
            _ => name.schema == self.default_schema,
        };
        in_schema && self.table.is_match(&name.table)
    }
}

/// Generous, so that no table slips past a mask: case is ignored, and a pattern with no schema matches in any.
pub(super) fn matches_loosely(pattern: &str, name: &Name) -> bool {
    let namespace = Namespace { default_schema: name.schema.clone(), ignores_case: true };
    Pattern::new(pattern, &namespace).is_ok_and(|pattern| pattern.matches(name))
}

/// The pattern that matches this table alone.
pub(super) fn exact_pattern(name: &Name) -> String {
    let escape = |it: char| if it.is_ascii_punctuation() && !"_.".contains(it) { format!("\\{it}") } else { it.into() };
    name.to_string().chars().map(escape).collect()
}

/// Whether `wide` matches every table that `narrow` can, in any engine. Where that is hard to tell, it does not.
pub(super) fn covers(wide: &str, narrow: &str) -> bool {
    let has_only_stars = |text: &str| !text.contains(['?', '[', ']', '{', '}', '\\']);
    if wide == narrow {
        return true;
    }
    // A star in `narrow` can then be matched by nothing but a star.
    if !has_only_stars(narrow) || (narrow.contains('*') && !has_only_stars(wide)) {
        return false;
    }
    // No schema has this name, so a pattern that leaves the schema out covers only names that do.
    let unnamed = Some(String::new());
    let (schema, table) = narrow.split_once('.').map_or((unnamed.clone(), narrow), |(a, b)| (Some(a.into()), b));
    let readings =
        [(unnamed, Name { schema, table: table.into() }), (None, Name { schema: None, table: narrow.into() })];
    let is_match = |(default_schema, name): &(Option<String>, Name), ignores_case| {
        let namespace = Namespace { default_schema: default_schema.clone(), ignores_case };
        Pattern::new(wide, &namespace).is_ok_and(|pattern| pattern.matches(name))
    };
    // Only a name with a dot reads differently where there are no schemas.
    let readings = &readings[..if narrow.contains('.') { 2 } else { 1 }];
    readings.iter().all(|reading| is_match(reading, false) && is_match(reading, true))
}

/// Finds the mistakes in a list of patterns.
pub(crate) fn validate_patterns(texts: &[String]) -> Result<()> {
    Pattern::validate(texts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_only_what_lies_within_it() {
        for (wide, narrow) in [("ods_*", "ods_a"), ("ods_*", "ods_2*"), ("*.*", "hr.pay"), ("*.*", "a"), ("a?", "a?")] {
            assert!(covers(wide, narrow), "{wide} {narrow}");
        }
        for (wide, narrow) in [
            ("ods_*", "*"),
            ("ods_*", "ods_x.pay"),
            ("*", "hr.pay"),
            ("hr.*", "*.pay"),
            ("hr.*", "pay"),
            ("a?", "a*"),
            ("[!s]*", "Secret"),
            ("*_a", "{pay,b}_a"),
        ] {
            assert!(!covers(wide, narrow), "{wide} {narrow}");
        }
    }

    fn matches(pattern: &str, schema: Option<&str>, table: &str) -> bool {
        let namespace = Namespace { default_schema: schema.map(|_| "public".into()), ignores_case: schema.is_none() };
        let name = Name { schema: schema.map(Into::into), table: table.into() };
        Pattern::new(pattern, &namespace).unwrap().matches(&name)
    }

    #[test]
    fn a_pattern_stays_in_its_schema() {
        assert!(matches("*", Some("public"), "orders") && !matches("*", Some("hr"), "orders"));
        assert!(matches("hr.item_*", Some("hr"), "item_1") && !matches("hr.*", Some("public"), "hr.pay"));
        assert!(!matches("ods_*", Some("ods_secret"), "pay") && matches("*.*", Some("hr"), "pay"));
    }

    #[test]
    fn without_schemas_a_dot_is_part_of_the_name() {
        assert!(matches("v1.Orders", None, "v1.orders") && !matches("v1.orders", None, "orders"));
    }
}
