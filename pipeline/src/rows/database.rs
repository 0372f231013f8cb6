//! A database, named by a URL.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::connector::{Connector, Engine};
use super::schema::Name;
use crate::{Error, ErrorKind, Finding, Result};

#[cfg(feature = "servers")]
const ENGINES: &[Engine] = &[super::postgres::ENGINE, super::mysql::ENGINE, super::sqlite::ENGINE, super::odbc::ENGINE];
#[cfg(not(feature = "servers"))]
const ENGINES: &[Engine] = &[super::sqlite::ENGINE];

/// Where a database is and how to log in. Neither `Display` nor `Debug` shows a password.
#[derive(Clone)]
pub struct Database {
    url: Arc<str>,
    connector: Arc<dyn Connector>,
}

impl Database {
    /// Reads the URL of any engine. A relative path in it starts at `base`.
    pub fn parse(url: &str, base: &Path) -> Result<Self> {
        let scheme = url.split_once(':').map(|(scheme, _)| scheme);
        if let Some(engine) = scheme.and_then(engine) {
            return Ok(Self { url: url.into(), connector: (engine.parse)(url, base)? });
        }
        // Anything but a plain scheme may be part of a password.
        let cause = match scheme.filter(|scheme| scheme.chars().all(char::is_alphanumeric)) {
            Some(scheme) => format!("Ferry has no connector for `{scheme}:` URLs"),
            None => "the connection is not a database URL".into(),
        };
        let forms: Vec<_> = ENGINES.iter().map(|engine| engine.form).collect();
        let other_builds =
            if cfg!(feature = "servers") { "" } else { ", or a ferry that was not built for relays alone" };
        Err(Error::new(ErrorKind::Config, cause, format!("use one of {}{other_builds}", forms.join(", "))))
    }

    pub(crate) fn has_scheme(scheme: &str) -> bool {
        engine(scheme).is_some()
    }

    /// Tries to connect. It changes nothing.
    #[doc(hidden)]
    pub fn check(&self) -> Vec<Finding> {
        findings(self.connector().check())
    }

    /// The `host:port` that this node dials, unless the database is local to it.
    #[doc(hidden)]
    pub fn endpoint(&self) -> Option<String> {
        self.connector().endpoint()
    }

    /// The tables that a job could read, in order. Each has its name as a job writes it, and its name with the schema.
    pub fn tables(&self) -> Result<Vec<(String, String)>> {
        let mut reader = self.connector().reader()?;
        let (default_schema, mut names) = (reader.namespace().default_schema, reader.list()?);
        names.retain(|name| !name.is_ferrys());
        names.sort();
        let short = |name: &Name| if name.schema == default_schema { name.table.clone() } else { name.to_string() };
        Ok(names.iter().map(|name| (short(name), name.to_string())).collect())
    }

    pub(super) fn connector(&self) -> &dyn Connector {
        self.connector.as_ref()
    }
}

fn engine(scheme: &str) -> Option<&'static Engine> {
    ENGINES.iter().find(|engine| engine.schemes.contains(&scheme))
}

/// What is shown has the full form of a relative path.
impl PartialEq for Database {
    fn eq(&self, other: &Self) -> bool {
        self.url == other.url && self.to_string() == other.to_string()
    }
}

impl Eq for Database {}

/// A check that could not finish has found one fault.
pub(super) fn findings(check: Result<Vec<Finding>>) -> Vec<Finding> {
    check.unwrap_or_else(|error| vec![Finding::Fault(error)])
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.connector().fmt(f)
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Database({self})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<Database> {
        Database::parse(url, Path::new("/node"))
    }

    #[test]
    fn urls_name_their_endpoints() {
        for (url, shown, endpoint) in [
            ("postgres://ferry:pw@db/dw", "postgres://ferry@db:5432/dw", Some("db:5432")),
            ("postgresql://ferry@[::1]:6432/dw", "postgres://ferry@[::1]:6432/dw", Some("[::1]:6432")),
            ("postgres://ferry@%2Frun%2Fpostgresql/dw", "postgres://ferry@/run/postgresql:5432/dw", None),
            ("mysql://ferry:p%40w@db/dw?ssl-mode=REQUIRED", "mysql://ferry@db:3306/dw", Some("db:3306")),
            ("mariadb://ferry@[::1]:3307/dw", "mariadb://ferry@[::1]:3307/dw", Some("[::1]:3307")),
            ("mysql://ferry@localhost/dw?socket=db.sock", "mysql://ferry@localhost:3306/dw?socket=/node/db.sock", None),
            ("sqlite:dw.db", "sqlite:/node/dw.db", None),
            ("sqlite:/srv/dw.db", "sqlite:/srv/dw.db", None),
            ("sqlite:///srv/dw.db", "sqlite:/srv/dw.db", None),
        ] {
            let database = parse(url).unwrap();
            assert_eq!((database.to_string().as_str(), database.endpoint().as_deref()), (shown, endpoint));
        }
    }

    #[test]
    fn no_password_is_shown_however_it_is_written() {
        for url in [
            "postgres://ferry:hunter2@db/dw",
            "postgres://ferry@db/dw?password=hunter2",
            "postgres://db/dw?password=hunter2@hunter2",
            "postgres://ferry:x@hunter2@db/dw",
            "postgres://ferry:x@hunter2/y@db/dw",
            "postgres://ferry:hunter2@db:port/dw",
            "postgres://ferry:hunter2/dw",
            "postgres:password=hunter2",
            "mysql://ferry:hunter2@db/dw",
            "mysql://ferry:1/hunter2@db/dw",
            "mysql://ferry:x@hunter2/y@db/dw",
            "mysql://ferry@db/dw?password=hunter2",
            "host=db password=hunter2:x",
        ] {
            let shown = format!("{:?}", parse(url));
            assert!(!shown.contains("hunter2"), "{shown}");
        }
    }

    #[test]
    fn what_is_not_supported_says_what_is() {
        let error = parse("oracle://db/dw").unwrap_err();
        assert!(error.cause.contains("oracle") && error.remedy.contains("postgres://"), "{error}");
        assert_eq!(parse("sqlite:").unwrap_err().kind, ErrorKind::Config);
    }
}
