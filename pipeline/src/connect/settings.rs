//! One table of a configuration file, as a connector reads it.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, Deserializer, ValueDeserializer};

use super::advice::{A_TABLE, check_no_tilde, keys_of, likeness, reword};
use crate::Error;

/// Keys and values, with `${NAME}` filled in.
#[derive(Clone)]
pub struct Settings<'a> {
    table: Spanned<DeTable<'a>>,
    folder: &'a Path,
    is_private: &'a dyn Fn(&Path) -> bool,
}

/// A mistake in a configuration file.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Flaw {
    /// Where in the file. `None` is the table as a whole.
    pub span: Option<Range<usize>>,
    /// The cause and the remedy.
    pub message: String,
}

impl Flaw {
    pub fn new(message: impl Display) -> Self {
        Self { span: None, message: message.to_string() }
    }
}

impl From<Error> for Flaw {
    fn from(error: Error) -> Self {
        Self::new(error)
    }
}

impl From<toml::de::Error> for Flaw {
    fn from(error: toml::de::Error) -> Self {
        Self { span: error.span(), message: reword(error.message()) }
    }
}

impl<'a> Settings<'a> {
    /// Relative paths start at `folder`. `is_private` says which paths would expose the node's own files.
    pub fn new(table: Spanned<DeTable<'a>>, folder: &'a Path, is_private: &'a dyn Fn(&Path) -> bool) -> Self {
        Self { table, folder, is_private }
    }

    /// All of `toml`, with no private paths.
    #[doc(hidden)]
    pub fn parse(toml: &'a str, folder: &'a Path) -> Result<Self, Flaw> {
        Ok(Self::new(DeTable::parse(toml)?, folder, &|_| false))
    }

    /// Where relative paths start.
    pub(crate) fn folder(&self) -> &Path {
        self.folder
    }

    /// Reads every key, into a `T` with `deny_unknown_fields`. `subject` is like "a job that reads topics".
    pub fn read<T: DeserializeOwned>(&self, subject: &str) -> Result<T, Flaw> {
        T::deserialize(Deserializer::from(self.table.clone())).map_err(|error| {
            let Flaw { span, message } = error.into();
            // As with `table = "parts"`, where `tables` names them and `table` holds their settings.
            let given = self.table.get_ref().iter().find(|(_, value)| Some(value.span()) == span);
            let plural = given.map(|(key, _)| format!("{key}s")).filter(|it| keys_of::<T>().contains(&it.as_str()));
            if let Some(plural) = plural.filter(|_| message.ends_with(A_TABLE)) {
                return Flaw {
                    span,
                    message: format!("this key holds settings, not a name; write {plural} = [\"…\"]"),
                };
            }
            let is_own = self.table.get_ref().keys().any(|key| Some(key.span()) == span);
            match message.split_once("`; ").filter(|_| is_own && message.starts_with("unknown key")) {
                Some((cause, advice)) => Flaw { span, message: format!("{cause}` in {subject}; {advice}") },
                None => Flaw { span, message },
            }
        })
    }

    /// Refuses any key.
    pub fn read_none(&self, subject: &str) -> Result<(), Flaw> {
        match self.table.get_ref().keys().next() {
            Some(key) => Err(Flaw { span: Some(key.span()), message: format!("{subject} has no `{key}`; remove it") }),
            None => Ok(()),
        }
    }

    /// Reads one key, to choose how to read the others.
    pub(crate) fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Flaw> {
        let value = self.table.get_ref().get(key).cloned();
        Ok(value.map(|value| T::deserialize(ValueDeserializer::from(value))).transpose()?)
    }

    pub fn has(&self, key: &str) -> bool {
        self.table.get_ref().contains_key(key)
    }

    /// The other keys.
    pub fn without(&self, keys: &[&str]) -> Self {
        let others = self.table.get_ref().iter().filter(|(key, _)| !keys.contains(&key.get_ref().as_ref()));
        let others = others.map(|(key, value)| (key.clone(), value.clone())).collect();
        Self { table: Spanned::new(self.table.span(), others), ..*self }
    }

    /// Points at `key`.
    pub fn refuse(&self, key: &str, message: impl Display) -> Flaw {
        self.blame(key, Flaw::new(message))
    }

    /// Points `flaw` at `key`, unless it has a place already.
    pub(crate) fn blame(&self, key: &str, flaw: Flaw) -> Flaw {
        Flaw { span: flaw.span.or_else(|| self.table.get_ref().get(key).map(Spanned::span)), ..flaw }
    }

    /// For a table that has none of `needed`: points at a misspelling of one, or else says `message`.
    pub fn lacks(&self, needed: &[&str], message: impl Display) -> Flaw {
        let pairs = self.table.get_ref().keys().flat_map(|key| needed.iter().map(move |meant| (key, meant)));
        match pairs.into_iter().find(|(key, meant)| likeness(key.get_ref(), meant) > 0.8) {
            Some((key, meant)) => {
                Flaw { span: Some(key.span()), message: format!("unknown key `{key}`; did you mean `{meant}`?") }
            }
            None => Flaw::new(message),
        }
    }

    /// The local file or folder in `path`, which other nodes will read from or write into.
    pub(crate) fn place(&self, path: &Path) -> Result<PathBuf, Flaw> {
        check_no_tilde(path).map_err(|message| self.refuse("path", message))?;
        let place = self.folder.join(path);
        if (self.is_private)(&place) {
            let remedy = "use a folder of its own, like \"received\"";
            return Err(
                self.refuse("path", format!("this path would expose the node's own key, jobs or data; {remedy}"))
            );
        }
        Ok(place)
    }
}
