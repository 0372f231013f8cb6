//! PostgreSQL's errors as Ferry's, without the values that the server likes to quote.

use std::error::Error as _;
use std::io;

use tokio_postgres::error::DbError;

use crate::rows::schema::Name;
use crate::rows::store::{Refusal, RefusalKind, Route, Slot};
use crate::{Error, ErrorKind, Result};

const WAIT: &str = "check that the server is running and can be reached";
const SEE_LOG: &str = "look in the server's log for the details";

pub(super) trait Explain<T> {
    /// `doing` completes "cannot …".
    fn explain(self, doing: impl FnOnce() -> String) -> Result<T>;
}

impl<T> Explain<T> for std::result::Result<T, tokio_postgres::Error> {
    fn explain(self, doing: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|error| explain(&error, &doing()))
    }
}

/// A refusal if the rows written to `target` are at fault.
pub(super) fn judge(error: &tokio_postgres::Error, target: &Name) -> Result<Refusal> {
    let is_about_rows = |report: &&DbError| {
        matches!(class(report), "21" | "22" | "23" | "44" | "P0") || report.code().code() == "54000"
    };
    let Some(report) = error.as_db_error().filter(is_about_rows) else {
        return Err(explain(error, &format!("write table {target}")));
    };
    let kind = match report.code().code() {
        "23505" | "23P01" => RefusalKind::Duplicate,
        "23503" | "23001" => RefusalKind::Link,
        _ => RefusalKind::Value,
    };
    Ok(Refusal {
        kind,
        column: report.column().or_else(|| key_columns(report)).map(Into::into),
        cause: describe(report),
    })
}

/// For a `COPY` into the route's staging table.
pub(super) fn judge_copy(error: &tokio_postgres::Error, route: &Route) -> Result<Refusal> {
    let rejected = error.as_db_error().filter(|error| matches!(class(error), "22" | "23" | "42" | "54"));
    match rejected.and_then(|error| Some((error, failed_slot(error, route)?))) {
        Some((error, slot)) => {
            Ok(Refusal::of_value(slot, format!("is invalid or out of range (SQLSTATE {})", error.code().code())))
        }
        None => judge(error, &route.target),
    }
}

/// The server's own detail reads `Key (site, item)=(values) …`.
fn key_columns(report: &DbError) -> Option<&str> {
    let is_about_key = matches!(report.routine(), Some("_bt_check_unique" | "ri_ReportViolation"));
    let (head, _) = report.detail().filter(|_| is_about_key)?.split_once(")=(")?;
    Some(head.split_once('(')?.1)
}

/// The context ends `COPY staging, line 7, column age: "value"`, in the server's language.
fn failed_slot<'a>(error: &DbError, route: &'a Route) -> Option<&'a Slot> {
    let (_, context) = error.where_()?.split_once(&route.staging.table)?;
    let slots = route.fields.iter().map(|field| &field.slot);
    let mentions = slots.filter_map(|slot| {
        let found = [":", " :"].iter().filter_map(|colon| context.find(&format!(" {}{colon}", slot.name))).min()?;
        Some((found, slot))
    });
    mentions.min_by_key(|&(found, _)| found).map(|(_, slot)| slot)
}

fn explain(error: &tokio_postgres::Error, doing: &str) -> Error {
    let Some(report) = error.as_db_error() else {
        if let Some(failure) = crate::rows::tls::explain(error, doing) {
            return failure;
        }
        let lost = error.is_closed() || error.source().is_some_and(|source| source.is::<io::Error>());
        let detail = error.source().map(|source| format!(" ({source})")).unwrap_or_default();
        let (kind, remedy) = if lost { (ErrorKind::Unavailable, WAIT) } else { (ErrorKind::Config, "check the URL") };
        return Error::new(kind, format!("cannot {doing}: {error}{detail}"), remedy);
    };
    let (kind, remedy) = classify(report.code().code());
    Error::new(kind, format!("cannot {doing}: {}", describe(report)), remedy)
}

pub(super) fn classify(code: &str) -> (ErrorKind, &'static str) {
    match (code.get(..2).unwrap_or_default(), code) {
        (_, "53100") => (ErrorKind::DiskFull, "free space on the database server"),
        (_, "53200") => (ErrorKind::Other, "raise the server's max_locks_per_transaction, or split the job"),
        (_, "55P03") | ("40", _) => (ErrorKind::Unavailable, "end the transaction that holds the lock, or wait for it"),
        ("08" | "53" | "57", _) => (ErrorKind::Unavailable, WAIT),
        ("28", _) => (ErrorKind::NotAllowed, "check the URL's user and password, and the server's pg_hba.conf"),
        (_, "42501") => (ErrorKind::NotAllowed, "grant that to the URL's user"),
        (_, "0A000" | "2BP01") => {
            (ErrorKind::Other, "drop the view or rule that is in the way, or make the change by hand")
        }
        (_, "25006") => (ErrorKind::NotAllowed, "point the inbox at the primary server"),
        ("3D" | "3F", _) => (ErrorKind::Config, "create it, or correct its name"),
        ("22" | "23", _) => (ErrorKind::BadData, "correct the source or the target table, and run the job again"),
        _ => (ErrorKind::Other, SEE_LOG),
    }
}

/// The server's own words only for classes of error that are never about a value.
fn describe(error: &DbError) -> String {
    let code = error.code().code();
    let harmless = matches!(class(error), "08" | "0A" | "25" | "28" | "3D" | "3F" | "40" | "53" | "55" | "57")
        || matches!(code, "42501" | "42P01" | "42P07" | "42701" | "42703" | "42809" | "2BP01" | "54011");
    // A trigger can raise any code with any text.
    if harmless && error.routine() != Some("exec_stmt_raise") {
        return error.message().to_owned();
    }
    let problem = match code {
        "23502" => "a value is NULL",
        "23503" => "a row breaks a foreign key",
        "23505" => "two rows have the same key",
        "23514" => "a row fails a check",
        "P0001" => "a trigger refused a row",
        _ => "the server refused",
    };
    let places = [("table", error.table()), ("column", error.column()), ("constraint", error.constraint())];
    let places = places.iter().filter_map(|(what, name)| name.map(|name| format!("{what} {name}, ")));
    format!("{problem} ({}SQLSTATE {code})", places.collect::<String>())
}

fn class(error: &DbError) -> &str {
    error.code().code().get(..2).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_passing_faults_are_retried() {
        assert_eq!(classify("53100").0, ErrorKind::DiskFull);
        for code in ["08006", "40P01", "53300", "55P03", "57P01", "57P03"] {
            assert_eq!(classify(code).0, ErrorKind::Unavailable, "{code}");
        }
        for code in ["22003", "28P01", "42501", "P0001", "XX001", ""] {
            assert_ne!(classify(code).0, ErrorKind::Unavailable, "{code}");
        }
    }
}
