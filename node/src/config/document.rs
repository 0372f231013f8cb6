//! One configuration file: reading it, filling in `${NAME}`, and errors that point at a line.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

pub(crate) use ferry_pipeline::connect::suggest;
use ferry_pipeline::connect::{Flaw, Settings};
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::top_keys;
use crate::Folder;

const MAX_BYTES: u64 = 4 << 20;

/// It never quotes the line, which may hold a password.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct ConfigError {
    pub(crate) path: PathBuf,
    pub(crate) line: Option<usize>,
    pub(crate) message: String,
}

impl Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        self.line.map(|line| write!(f, ":{line}")).transpose()?;
        write!(f, ": {}", self.message)
    }
}

impl ConfigError {
    pub(crate) fn new(path: &Path, message: impl Display) -> Self {
        Self { path: path.to_owned(), line: None, message: message.to_string() }
    }
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Document {
    path: PathBuf,
    text: String,
    /// The only variables that it may read, if it was written elsewhere.
    variables: Option<BTreeSet<String>>,
}

impl Document {
    pub(super) fn new(path: PathBuf, text: String) -> Self {
        Self { path, text, variables: None }
    }

    pub(super) fn with_variables(self, variables: impl IntoIterator<Item = String>) -> Self {
        Self { variables: Some(variables.into_iter().collect()), ..self }
    }

    pub(crate) fn read(path: PathBuf) -> Result<Self, ConfigError> {
        let read = std::fs::File::open(&path).and_then(|file| io::read_to_string(file.take(MAX_BYTES + 1)));
        let message = match read {
            Ok(text) if text.len() as u64 <= MAX_BYTES => return Ok(Self::new(path, text)),
            Ok(_) => format!("it is over the limit of {} MiB; is it the right file?", MAX_BYTES >> 20),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => "it is not UTF-8 text; save it as UTF-8".into(),
            Err(error) if error.kind() == io::ErrorKind::NotFound && path.ends_with("routes.toml") => {
                "it is missing; put the network's routes.toml here, with the lines that `ferry init` printed".into()
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                "it is missing; name the node's folder with -C, or create one with `ferry init NAME`".into()
            }
            Err(error) => format!("cannot read it: {error}; {}", ferry_platform::remedy::for_own_file(&error)),
        };
        Err(ConfigError::new(&path, message))
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn has_key(&self, key: &str) -> Result<bool, ConfigError> {
        Ok(self.table()?.get_ref().contains_key(key))
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        self.parse_keys(|_| true)
    }

    /// Leaves out the keys at the top that are not wanted, and any mistakes below them.
    pub(super) fn parse_keys<T: DeserializeOwned>(&self, is_wanted: impl Fn(&str) -> bool) -> Result<T, ConfigError> {
        let mut table = self.table()?;
        let entries = std::mem::take(table.get_mut());
        *table.get_mut() = entries.into_iter().filter(|(key, _)| is_wanted(key.get_ref())).collect();
        table.get_mut().iter_mut().try_for_each(|(_, value)| self.expand(value))?;
        T::deserialize(Deserializer::from(table)).map_err(|error| self.flawed(error))
    }

    /// Hands the table under `key` to a connector.
    pub(super) fn read_table<T>(
        &self,
        key: &[&str],
        folder: &Folder,
        read: impl FnOnce(&Settings<'_>) -> Result<T, Flaw>,
    ) -> Result<T, ConfigError> {
        let top = self.table()?;
        let mut value = Spanned::new(top.span(), DeValue::Table(top.into_inner()));
        for part in key {
            let inner = value.get_ref().get(*part).cloned();
            value = inner.ok_or_else(|| self.error(format!("[{}] is missing; add it", key.join("."))))?;
        }
        self.expand(&mut value)?;
        let (span, is_private) = (value.span(), |path: &Path| folder.overlaps(path));
        let read = match value.into_inner() {
            DeValue::Table(table) => {
                read(&Settings::new(Spanned::new(span.clone(), table), folder.path(), &is_private))
            }
            _ => Err(Flaw::new(format!("this must be a table; write its keys under [{}]", key.join(".")))),
        };
        read.map_err(|flaw| self.flawed(Flaw { span: flaw.span.or(Some(span)), ..flaw }))
    }

    pub(crate) fn error(&self, message: impl Display) -> ConfigError {
        ConfigError::new(&self.path, message)
    }

    pub(super) fn error_at<T>(&self, value: &Spanned<T>, message: impl Display) -> ConfigError {
        ConfigError { line: Some(self.line_of(value.span())), ..self.error(message) }
    }

    /// Points at the value under `key`, or at the nearest above it. A number is a place in a list.
    pub(super) fn error_at_key(&self, key: &[String], message: impl Display) -> ConfigError {
        let find = || {
            let (table, (first, rest)) = (self.table().ok()?, key.split_first()?);
            let mut value = table.get_ref().get(first.as_str())?;
            for part in rest {
                let item = || value.get_ref().get(part.parse::<usize>().ok()?);
                let Some(inner) = value.get_ref().get(part.as_str()).or_else(item) else { break };
                value = inner;
            }
            Some(self.line_of(value.span()))
        };
        ConfigError { line: find(), ..self.error(message) }
    }

    fn table(&self) -> Result<Spanned<DeTable<'_>>, ConfigError> {
        DeTable::parse(&self.text).map_err(|error| self.flawed(error))
    }

    fn variable(&self, name: &str) -> Result<String, String> {
        if self.variables.as_ref().is_some_and(|variables| !variables.contains(name)) {
            return Err(
                "a file from the monitor cannot read the environment; write the value, or `$${` for `${`".into()
            );
        }
        variable(name)
    }

    fn line_of(&self, span: Range<usize>) -> usize {
        1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count()
    }

    fn flawed(&self, flaw: impl Into<Flaw>) -> ConfigError {
        let Flaw { span, message } = flaw.into();
        let key = span.clone().and_then(|span| self.text.get(span));
        let message = key.and_then(|key| top_keys::advise(&self.path, key, &message)).unwrap_or(message);
        ConfigError { line: span.map(|span| self.line_of(span)), ..self.error(message) }
    }

    fn expand(&self, value: &mut Spanned<DeValue<'_>>) -> Result<(), ConfigError> {
        let place = Spanned::new(value.span(), ());
        match value.get_mut() {
            DeValue::String(text) => {
                let expanded = expand(text, |name| self.variable(name));
                *text = expanded.map_err(|message| self.error_at(&place, message))?.into();
            }
            DeValue::Array(items) => items.iter_mut().try_for_each(|item| self.expand(item))?,
            DeValue::Table(table) => table.iter_mut().try_for_each(|(_, value)| self.expand(value))?,
            _ => {}
        }
        Ok(())
    }
}

/// Replaces each `${NAME}` with that variable, and `$${` with `${`.
fn expand(mut text: &str, variable: impl Fn(&str) -> Result<String, String>) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        expanded += before;
        if before.ends_with('$') {
            expanded.push('{');
            text = after;
            continue;
        }
        let (name, rest) =
            after.split_once('}').ok_or("`${` has no closing brace; write `$${` for those two characters")?;
        expanded += &variable(name)?;
        text = rest;
    }
    Ok(expanded + text)
}

pub(super) fn variable(name: &str) -> Result<String, String> {
    std::env::var(name).map_err(|_| format!("the environment variable {name} is not set; set it where ferry starts"))
}
