//! What an inbox says about the requests that it sends.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use reqwest::Method;
use serde::Deserialize;
use toml::Value as Toml;

use super::outlet::WebOutlet;
use super::row::is_xml_name;
use crate::connect::{Inbox, List};
use crate::rows::datafile::encoding;
use crate::rows::pattern::Pattern;
use crate::rows::spooling::SpoolingSink;
use crate::rows::web::call::{Call, names};
use crate::rows::web::connect::KIND;
use crate::rows::web::document::{Document, validate_place};
use crate::rows::web::invalid;
use crate::rows::web::secrets::constants;
use crate::rows::web::service::{WebService, header};
use crate::rows::web::template::{self, Arg, Place};
use crate::rows::web::verdict::Success;
use crate::{Finding, Result, Sink, Writer};

// The parameters that Ferry gives their values. Any other is a column.
pub(super) const ROWS: &str = "rows";
pub(super) const TABLE: &str = "table";
pub(super) const ORIGIN: &str = "origin";
pub(super) const OPERATION: &str = "operation";
pub(super) const KEY: &str = "idempotency_key";

const BATCH: usize = 500;
const MAX_BATCH: usize = 100_000;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(in crate::rows::web) struct InboxKeys {
    method: Option<String>,
    path: String,
    query: toml::Table,
    headers: toml::Table,
    body: Option<Toml>,
    form: Option<toml::Table>,
    envelope: Option<String>,
    action: Option<String>,

    batch: Option<usize>,
    row: Option<Toml>,
    record: Option<String>,
    operation: Option<String>,
    delete: Option<Call>,
    truncate: Option<Call>,
    ignore_truncate: bool,

    idempotency_header: Option<String>,
    success: Option<Success>,
    inside: Option<String>,
    encoding: Option<String>,
    accept: Vec<u16>,
    tables: Option<List<String>>,
}

/// One kind of request.
#[derive(Clone, PartialEq)]
pub(super) struct Errand {
    pub call: Call,
    /// The parameters that it uses.
    pub names: BTreeSet<String>,
    /// Its path has a column, and so is that of one row.
    pub locates_row: bool,
    pub is_soap: bool,
    /// The most rows in one request.
    pub batch: usize,
}

#[derive(Clone, PartialEq)]
pub(in crate::rows::web) struct WebInbox {
    pub(super) service: WebService,
    pub(super) put: Errand,
    pub(super) delete: Option<Errand>,
    /// Comes before the rows that replace a table's.
    pub(super) truncate: Option<Errand>,
    pub(super) ignore_truncate: bool,
    /// The template of one row.
    pub(super) row: Option<Toml>,
    pub(super) row_names: BTreeSet<String>,
    /// The XML element of a row that has no template.
    pub(super) record: String,
    /// The member that says what became of a row. Empty is none.
    pub(super) operation: String,
    /// Empty is none.
    pub(super) idempotency_header: String,
    pub(super) success: Option<Success>,
    pub(super) inside: Option<String>,
    pub(super) encoding: Option<String>,
    /// Statuses that count as a success too.
    pub(super) accept: Vec<u16>,
    /// `None` is any table in any schema.
    pub(super) tables: Option<Vec<String>>,
}

impl Errand {
    /// A request that names a column is about one row.
    fn new(mut call: Call, service: &WebService, batch: Option<usize>) -> Result<Self> {
        call.method.get_or_insert_with(|| "POST".into());
        let in_path = names(|args| template::fill(&call.path, Place::Path, args).map(drop))?;
        let (names, is_soap) = (call.validate(service)?, call.soap()?.is_some());
        let batch = match (column_among(&names), batch) {
            (Some(name), Some(2..)) => {
                let remedy = "set `batch = 1`, or put the columns in `row`";
                return Err(invalid(format!("a request of several rows has no one value for :{name}"), remedy));
            }
            (Some(_), _) => 1,
            (None, batch) => batch.unwrap_or(BATCH),
        };
        Ok(Self { call, names, locates_row: column_among(&in_path).is_some(), is_soap, batch })
    }

    fn for_rows(mut call: Call, service: &WebService, batch: Option<usize>) -> Result<Self> {
        let has_body = call.body.is_some() || call.form.is_some() || call.envelope.is_some();
        let probe = Self::new(call.clone(), service, batch)?;
        let names_columns = column_among(&probe.names).is_some();
        let needs_no_body = names_columns && matches!(probe.call.method()?, Method::GET | Method::DELETE);
        if !has_body && !needs_no_body {
            call.body = Some(format!(":{ROWS}").into());
        }
        let errand = Self::new(call, service, batch)?;
        if !errand.names.contains(ROWS) && !names_columns {
            return Err(invalid("the request has no place for the rows", "put :rows in it, or a column such as :id"));
        }
        Ok(errand)
    }
}

fn column_among(names: &BTreeSet<String>) -> Option<&String> {
    names.iter().find(|name| ![ROWS, TABLE, ORIGIN, OPERATION, KEY].contains(&name.as_str()))
}

impl WebInbox {
    pub(in crate::rows::web) fn new(service: &WebService, keys: InboxKeys) -> Result<Self> {
        let InboxKeys { method, path, query, headers, body, form, envelope, action, batch, row, .. } = keys;
        if batch.is_some_and(|batch| !(1..=MAX_BATCH).contains(&batch)) {
            return Err(invalid("`batch` is out of range", format!("give 1 to {MAX_BATCH} rows")));
        }
        let is_xml = envelope.is_some();
        let put =
            Errand::for_rows(Call { method, path, query, headers, body, form, envelope, action }, service, batch)?;
        let delete = keys.delete.map(|call| {
            let is_single = column_among(&call.validate(service)?).is_some();
            Errand::for_rows(call, service, batch.filter(|_| !is_single))
        });
        let row_names = names(|args| match &row {
            Some(Toml::String(xml)) if is_xml => template::fill(xml, Place::Xml, args).map(drop),
            Some(json @ (Toml::Table(_) | Toml::Array(_))) if !is_xml => template::value(json, args).map(drop),
            Some(_) => Err(invalid("`row` does not suit the request", "give XML for an `envelope`, or else a table")),
            None => Ok(()),
        })?;
        let inbox = Self {
            service: service.clone(),
            put,
            delete: delete.transpose()?,
            truncate: keys.truncate.map(|call| Errand::new(call, service, None)).transpose()?,
            ignore_truncate: keys.ignore_truncate,
            row,
            row_names,
            record: keys.record.unwrap_or_else(|| "row".into()),
            operation: keys.operation.unwrap_or_else(|| "_operation".into()),
            idempotency_header: keys.idempotency_header.unwrap_or_else(|| "Idempotency-Key".into()),
            success: keys.success,
            inside: keys.inside,
            encoding: keys.encoding,
            accept: keys.accept,
            tables: keys.tables.map(|tables| tables.0),
        };
        inbox.validate().map(|()| inbox)
    }

    /// What must not be shown if the service quotes it in a reply to `errand`.
    pub(super) fn secrets(&self, errand: &Errand) -> Vec<String> {
        [self.service.secrets(), errand.call.constants(), self.row.iter().flat_map(constants).collect()].concat()
    }

    fn validate(&self) -> Result<()> {
        let is_xml = self.put.call.envelope.is_some();
        if self.truncate.as_ref().is_some_and(|it| it.names.contains(ROWS) || column_among(&it.names).is_some()) {
            return Err(invalid("`truncate` is about no row", "use only :table, :origin and :idempotency_key in it"));
        }
        if self.row_names.contains(ROWS) || self.row_names.contains(KEY) {
            return Err(invalid(
                "`row` has a parameter of the whole request",
                "use only columns, :operation, :table and :origin",
            ));
        }
        if !self.record.split(':').all(is_xml_name) {
            return Err(invalid("`record` is no name of an element", "write it like \"Order\" or \"m:Order\""));
        }
        if let Some(envelope) = &self.put.call.envelope {
            let row = self.row.as_ref().and_then(Toml::as_str).map_or(format!("<{}/>", self.record), String::from);
            let row = template::fill(&row, Place::Xml, &|_| Ok(Arg::Null))?;
            let whole = template::fill(envelope, Place::Xml, &|name| {
                Ok(if name == ROWS { Arg::Markup(row.clone()) } else { Arg::Null })
            })?;
            Document::parse(&whole).map_err(|_| {
                invalid("`row` or `record` is not well-formed XML", "correct it, and declare its prefixes")
            })?;
        }
        if !self.idempotency_header.is_empty() {
            header(&self.idempotency_header, "")?;
        }
        if !self.accept.iter().all(|status| (300..500).contains(status)) {
            return Err(invalid("`accept` has a status that is not from 300 to 499", "list only such as 409"));
        }
        if let (Some(success), None) = (&self.success, &self.inside) {
            validate_place("success", &success.at, is_xml)?;
        }
        encoding(self.encoding.as_deref())?;
        Pattern::validate(self.tables.as_deref().unwrap_or_default())
    }
}

impl Inbox for WebInbox {
    fn kind(&self) -> &'static str {
        KIND
    }

    /// Whether the service takes the rows shows only when they are sent.
    fn check(&self) -> Vec<Finding> {
        let mut findings = self.service.check();
        findings.retain(|finding| matches!(finding, Finding::Fault(_)));
        if findings.is_empty() { vec![Finding::Fine(format!("sends rows to {}", self.service))] } else { findings }
    }

    fn open(&self, state: &Path, writer: &Writer) -> Result<Box<dyn Sink>> {
        // Nothing that an edit can change is part of the place, so a job's newer stream always closes its older one.
        // The writer's shard keeps apart the streams that one job has to several inboxes.
        Ok(Box::new(SpoolingSink::open(WebOutlet::new(self, state, writer), state, state, writer)?))
    }
}

/// An envelope may hold a password.
impl fmt::Debug for WebInbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WebInbox({})", self.service)
    }
}
