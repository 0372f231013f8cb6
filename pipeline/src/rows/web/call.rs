//! The request that a job or an inbox describes.

use std::cell::RefCell;
use std::collections::BTreeSet;

use reqwest::Method;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use serde::Deserialize;
use toml::{Table, Value as Toml};

use super::client::Request;
use super::document::Document;
use super::invalid;
use super::secrets::constants;
use super::service::{WebService, header};
use super::soap::Soap;
use super::template::{self, Arg, Args, Place};
use crate::Result;
use crate::rows::http::escape;

pub(super) const JSON: &str = "application/json";
pub(super) const FORM: &str = "application/x-www-form-urlencoded";
const XML: &str = "application/xml; charset=utf-8";

/// With these, a server or a proxy would take the request for another than it is.
const REROUTING: [&str; 13] = [
    "connection",
    "content-length",
    "forwarded",
    "host",
    "transfer-encoding",
    "upgrade",
    "x-forwarded-",
    "x-host",
    "x-http-method",
    "x-method-override",
    "x-original-",
    "x-rewrite-url",
    "proxy-",
];

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Call {
    pub method: Option<String>,
    /// Below the connection's URL.
    pub path: String,
    pub query: Table,
    pub headers: Table,
    /// Sent as JSON.
    pub body: Option<Toml>,
    pub form: Option<Table>,
    /// Sent as XML. It is SOAP if its root says so.
    pub envelope: Option<String>,
    pub action: Option<String>,
}

impl Call {
    /// Finds the mistakes that show without any value, and returns the names of the parameters.
    pub(super) fn validate(&self, service: &WebService) -> Result<BTreeSet<String>> {
        if [self.body.is_some(), self.form.is_some(), self.envelope.is_some()].iter().filter(|&&it| it).count() > 1 {
            return Err(invalid("a request has more than one of `body`, `form` and `envelope`", "keep one"));
        }
        if self.body.as_ref().is_some_and(|body| body.as_str().is_some_and(|text| !text.starts_with(':'))) {
            return Err(invalid(
                "`body` is text",
                "write it as a table, such as { day = \":day\" }, or XML as `envelope`",
            ));
        }
        if self.path.contains(['?', '#']) || self.path.contains("://") {
            let remedy = "give only what follows the connection's URL, and put the rest in `query`";
            return Err(invalid("`path` has a host, a query or a fragment", remedy));
        }
        if self.soap()?.is_none() && self.action.is_some() {
            return Err(invalid("only a SOAP `envelope` has an `action`", "add the envelope, or leave it out"));
        }
        for name in self.headers.keys().map(|name| name.to_ascii_lowercase()) {
            let is_login = service.headers.contains_key(&name) || service.grant.iter().any(|it| it.sets_header(&name));
            if is_login || REROUTING.iter().any(|start| name.replace('_', "-").starts_with(start)) {
                let remedy = "leave it out, or put it in the connection's `headers`";
                return Err(invalid(format!("the header {name} is the connection's to set"), remedy));
            }
        }
        if let Some(name) = self.query.keys().find(|name| service.sets_option(name)) {
            return Err(invalid(format!("{name} in `query` is the connection's to set"), "leave it out"));
        }
        names(|args| self.request(service, args).map(drop))
    }

    /// All of it that may hold a parameter.
    fn templates(&self) -> Toml {
        let tables = [&self.query, &self.headers].into_iter().chain(&self.form).cloned().map(Toml::Table);
        let texts = [&self.path].into_iter().chain(&self.envelope).cloned().map(Toml::String);
        Toml::Array(tables.chain(texts).chain(self.body.clone()).collect())
    }

    /// Of the templates. It is stored, so it rests on their values and not on how a library prints them.
    pub(super) fn hash(&self) -> blake3::Hash {
        hash_of(&self.templates())
    }

    pub(super) fn constants(&self) -> Vec<String> {
        constants(&self.templates())
    }

    pub(super) fn method(&self) -> Result<Method> {
        let has_body = self.body.is_some() || self.form.is_some() || self.envelope.is_some();
        let name = self.method.as_deref().unwrap_or(if has_body { "POST" } else { "GET" });
        let known = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
        let found = known.into_iter().find(|method| name.eq_ignore_ascii_case(method.as_str()));
        found.ok_or_else(|| invalid(format!("the method {name:?} is unknown"), "use GET, POST, PUT, PATCH or DELETE"))
    }

    pub(super) fn soap(&self) -> Result<Option<Soap>> {
        let Some(envelope) = &self.envelope else { return Ok(None) };
        let sample = template::fill(envelope, Place::Xml, &|_| Ok(Arg::Text("&".into())))?;
        let remedy = "correct it; a parameter may stand only in text or in an attribute's value";
        match Document::parse(&sample) {
            Ok(Document::Xml(xml)) => Soap::of_envelope(&xml),
            Ok(Document::Json(_)) => Err(invalid("`envelope` is JSON", "write it as a table in `body`")),
            Err(problem) => Err(invalid(format!("`envelope` {problem}"), remedy)),
        }
    }

    pub(super) fn request(&self, service: &WebService, args: Args<'_>) -> Result<Request> {
        let mut url = service.base.join(&template::fill(&self.path, Place::Path, args)?)?;
        url.set_query(Some(encoded(&self.query, args)?.as_str()).filter(|query| !query.is_empty()));
        let mut headers = HeaderMap::new();
        let (media_type, body) = match (&self.body, &self.form, &self.envelope) {
            (Some(body), ..) => (JSON, template::value(body, args)?.into_json()),
            (_, Some(form), _) => (FORM, Some(encoded(form, args)?)),
            (.., Some(xml)) => (XML, Some(template::fill(xml.trim(), Place::Xml, args)?)),
            _ => (JSON, None),
        };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        headers.insert(ACCEPT, HeaderValue::from_static(if media_type == XML { "*/*" } else { JSON }));
        if let Some(soap) = self.soap()? {
            headers.extend(soap.headers(self.action.as_deref().unwrap_or(""))?);
        }
        for (name, setting) in &self.headers {
            if let Some(text) = template::value(setting, args)?.into_text() {
                let (name, value) = header(name, &text)?;
                headers.insert(name, value);
            }
        }
        Ok(Request { method: self.method()?, url, headers, body: body.map(Into::into) })
    }
}

/// The parameters that `fill` asks for.
pub(super) fn names(fill: impl FnOnce(Args<'_>) -> Result<()>) -> Result<BTreeSet<String>> {
    let names = RefCell::new(BTreeSet::new());
    fill(&|name| {
        names.borrow_mut().insert(name.to_owned());
        Ok(Arg::Text("x".into()))
    })?;
    Ok(names.into_inner())
}

/// As a query or a form. A list repeats its name.
fn encoded(entries: &Table, args: Args<'_>) -> Result<String> {
    let mut pairs = Vec::new();
    for (name, setting) in entries {
        for item in setting.as_array().map_or(std::slice::from_ref(setting), Vec::as_slice) {
            // OData's servers look for `$filter` as it is.
            let name = escape(name).replace("%24", "$");
            pairs.extend(template::value(item, args)?.into_text().map(|text| format!("{name}={}", escape(text))));
        }
    }
    Ok(pairs.join("&"))
}

fn hash_of(value: &Toml) -> blake3::Hash {
    let (kind, bytes): (u8, Vec<u8>) = match value {
        Toml::String(text) => (0, text.as_bytes().into()),
        Toml::Integer(number) => (1, number.to_be_bytes().into()),
        Toml::Float(number) => (2, number.to_be_bytes().into()),
        Toml::Boolean(flag) => (3, vec![u8::from(*flag)]),
        // As the service gets it.
        Toml::Datetime(time) => (4, time.to_string().into()),
        Toml::Array(items) => (5, items.iter().flat_map(|item| *hash_of(item).as_bytes()).collect()),
        Toml::Table(table) => {
            let entry = |(key, item): (&String, _)| [blake3::hash(key.as_bytes()), hash_of(item)].map(<[u8; 32]>::from);
            let mut entries: Vec<_> = table.iter().map(entry).collect();
            entries.sort_unstable();
            (6, entries.concat().concat())
        }
    };
    blake3::Hasher::new().update(&[kind]).update(&bytes).finalize()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_follows_values_and_not_their_spelling() {
        let hash = |text: &str| hash_of(&Toml::Table(text.parse().unwrap()));
        assert_eq!(hash("a = 16\nb = ['x']"), hash("b = [\"x\"]\na = 0x10"));
        assert_ne!(hash("a = 1\nb = 2"), hash("a = 2\nb = 1"));
        assert_eq!(hash_of(&Toml::Integer(258)), blake3::hash(&[1, 0, 0, 0, 0, 0, 0, 1, 2]));
    }
}
