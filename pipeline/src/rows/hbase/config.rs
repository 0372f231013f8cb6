//! How to reach HBase, and what an inbox writes to it.

use std::fmt;
use std::path::Path;

use super::rest::Rest;
use super::shelf::HBase;
use super::template::Template;
use crate::rows::database::findings;
use crate::rows::http::{Endpoint, Service};
use crate::rows::keyed::Keyed;
use crate::rows::pattern::Pattern;
use crate::rows::{ByTable, verify};
use crate::{Error, ErrorKind, Finding, Result, Sink, Writer};

pub(super) const SERVICE: Service =
    Service { name: "an HBase REST gateway", schemes: &["hbase"], default_port: 8080, takes_api_key: false };
const MAX_FAMILY_BYTES: usize = 127;
const MAX_NAME_BYTES: usize = 255;

/// Where a REST gateway is and how to log in. Neither `Display` nor `Debug` shows a password.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gateway(pub(super) Endpoint);

impl Gateway {
    /// Reads `hbase://USER:PASSWORD@HOST:PORT,HOST:PORT/ROOT?sslmode=…`. A relative file starts at `base`.
    pub fn parse(url: &str, base: &Path) -> Result<Self> {
        SERVICE.parse(url, base).map(Self)
    }

    /// Each `host:port` that this node may dial.
    pub(super) fn endpoints(&self) -> Vec<String> {
        self.0.endpoints()
    }

    /// Tries the connection, as far as the cluster behind the gateway.
    pub fn check(&self) -> Vec<Finding> {
        findings(
            Rest::new(self).ping().map(|()| {
                [Finding::Fine(format!("connected to {self}"))].into_iter().chain(self.0.privacy()).collect()
            }),
        )
    }
}

impl fmt::Display for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// An inbox that writes each row, with any children, as a row of an HBase table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HBaseInbox {
    pub gateway: Gateway,
    /// Comes before each table's name. It may start with a namespace, as in `cold:`.
    pub prefix: String,
    /// Templates such as `{id|salt:16}-{id|pad:12}`. A table without one has its key's columns, in their order.
    pub row_key: ByTable<String>,
    /// It holds all of the cells that the inbox writes, and no others.
    pub column_family: String,
    /// Names or patterns of the tables that senders may write. `None` is any table in any schema.
    pub tables: Option<Vec<String>>,
    /// Whether absent tables are created.
    pub create: bool,
    /// Whether a sender may look up what it wrote.
    pub read_back: bool,
}

impl HBaseInbox {
    /// Takes any table, and creates those that are absent.
    pub fn new(gateway: Gateway) -> Self {
        let (prefix, row_key) = Default::default();
        Self { gateway, prefix, row_key, column_family: "d".into(), tables: None, create: true, read_back: true }
    }

    /// Finds the mistakes that show without touching the gateway.
    pub fn validate(&self) -> Result<()> {
        let refuse = |cause, remedy| Err(Error::new(ErrorKind::Config, cause, remedy));
        if !is_table_name(&format!("{}x", self.prefix)) {
            let remedy = "use letters, digits, dots, _ and -, after any namespace of your own: \"cold:erp_\"";
            return refuse("`prefix` cannot start the name of an HBase table", remedy);
        }
        let family = &self.column_family;
        if !(1..=MAX_FAMILY_BYTES).contains(&family.len()) || !family.chars().all(is_word) {
            return refuse("`column_family` is not a plain name", "use up to 127 letters, digits and _, like \"d\"");
        }
        self.row_key.values().try_for_each(|text| Template::parse(text).map(drop))?;
        self.row_key.validate_patterns()?;
        Pattern::validate(self.tables.as_deref().unwrap_or_default())
    }

    /// Tries the connection. Whether the user may write shows only when it does.
    pub fn check(&self) -> Vec<Finding> {
        let tried = self.validate().and_then(|()| Rest::new(&self.gateway).ping());
        findings(tried.map(|()| vec![Finding::Fine(format!("writes to tables at {}", self.gateway))]))
    }

    /// Finds where `writer`'s stream stands, and does not connect. `state` is a folder that belongs to the node's
    /// inboxes for HBase, and outlives the process.
    pub fn open(&self, state: &Path, writer: &Writer) -> Result<Box<dyn Sink>> {
        self.keyed(state)?.open(writer)
    }

    /// Answers a question from `asker`, whose `stream` and `epoch` do not matter. It writes nothing.
    pub fn answer(&self, state: &Path, asker: &Writer, question: &[u8]) -> Result<Vec<u8>> {
        verify::answer(&self.keyed(state)?, asker, question)
    }

    fn keyed(&self, state: &Path) -> Result<Keyed<HBase>> {
        self.validate()?;
        let (tables, create, read_back) = (self.tables.clone(), self.create, self.read_back);
        Ok(Keyed { shelf: HBase::new(self), state: state.to_owned(), tables, create, read_back })
    }
}

fn is_word(it: char) -> bool {
    it.is_alphabetic() || it.is_ascii_digit() || it == '_'
}

/// Not one of HBase's own tables, or a name that the gateway uses for something else.
pub(super) fn is_table_name(name: &str) -> bool {
    let (namespace, table) = name.split_once(':').unwrap_or(("default", name));
    let is_namespace = !matches!(namespace, "" | "hbase") && namespace.chars().all(is_word);
    let is_table = table.starts_with(is_word) && table.chars().all(|it| is_word(it) || ".-".contains(it));
    is_namespace && is_table && table.len() <= MAX_NAME_BYTES && !matches!(name, "namespaces" | "status" | "version")
}
