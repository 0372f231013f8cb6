//! How to reach a PostgreSQL database.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustls::ClientConfig;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::capture::PostgresCapture;
use super::catalog;
use super::client::Client;
use super::dialect::Postgres;
use super::error::Explain;
use super::log::PostgresLog;
use super::sink::PostgresStore;
use super::source::PostgresReader;
use crate::blocking::Driver;
use crate::rows::changelog::ChangeLog;
use crate::rows::connector::{Connector, is_listed};
use crate::rows::editor::{Access, Editor};
use crate::rows::pattern::{Namespace, Pattern};
use crate::rows::reader::{Capture, Reader};
use crate::rows::script::Script;
use crate::rows::store::Store;
use crate::rows::tls::{self, Mode, Tls};
use crate::{Error, ErrorKind, Finding, Result};

pub(super) const DEFAULT_PORT: u16 = 5432;

/// Values must read the same whatever the server's defaults. With `row_security` off, a policy that would hide rows
/// is an error. The keepalives let the server free the locks of a node that lost its power.
pub(super) const SESSION: &str = "
    SET timezone = 'UTC'; SET datestyle = 'ISO, YMD'; SET intervalstyle = 'iso_8601'; SET extra_float_digits = 3;
    SET bytea_output = 'hex'; SET xmloption = 'content'; SET standard_conforming_strings = on; SET array_nulls = on;
    SET row_security = off; SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0;
    SET lock_timeout = '10s'; SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10;
    SELECT set_config('synchronous_commit', 'local', false) WHERE current_setting('synchronous_commit') = 'off'";

#[derive(Clone)]
pub(super) struct Config {
    pub(super) driver: tokio_postgres::Config,
    tls: Tls,
}

impl Config {
    pub(super) fn parse(url: &str, base: &Path) -> Result<Self> {
        let invalid = |problem: &str| {
            let remedy = "write postgres://USER:PASSWORD@HOST:PORT/DATABASE, with %40 for any other @ and %25 for %";
            Error::new(ErrorKind::Config, format!("the PostgreSQL URL {problem}"), remedy)
        };
        // The driver would take part of such a password for a user or host, and those are shown.
        if url.split_once('@').is_some_and(|(before, after)| after.contains('@') || before.contains("password=")) {
            return Err(invalid("has a stray @"));
        }
        // The driver looks for options only after the password, which may hold a question mark.
        let host_start = url.find('@').unwrap_or(0);
        let (address, query) = url.split_at(url[host_start..].find('?').map_or(url.len(), |at| host_start + at));
        let (tls, options) = Tls::parse(query.trim_start_matches('?'), base)?;
        let mut driver: tokio_postgres::Config =
            format!("{address}?{}", options.join("&")).parse().map_err(|_| invalid("has an invalid port or option"))?;
        if driver.get_hosts().is_empty() {
            return Err(invalid("names no host"));
        }
        driver.ssl_mode(match tls.mode {
            // A server offers no TLS on its socket, and libpq asks for none there.
            _ if driver.get_hosts().iter().all(|host| matches!(host, Host::Unix(_))) => SslMode::Disable,
            Mode::Off => SslMode::Disable,
            Mode::Preferred => SslMode::Prefer,
            _ => SslMode::Require,
        });
        if driver.get_connect_timeout().is_none() {
            driver.connect_timeout(Duration::from_secs(10));
        }
        if driver.get_application_name().is_none() {
            driver.application_name("ferry");
        }
        driver.keepalives_idle(Duration::from_secs(30)).keepalives_interval(Duration::from_secs(10));
        Ok(Self { driver, tls })
    }

    pub(super) fn tls(&self) -> Result<ClientConfig> {
        let mut config = self.tls.client_config()?;
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(config)
    }

    /// Stops the client's query. If that fails, the query runs to its end.
    pub(super) fn cancel(&self, client: &tokio_postgres::CancelToken) {
        if let (Ok(driver), Ok(tls)) = (Driver::new(), self.tls()) {
            let _ = driver.block_on(client.cancel_query(MakeRustlsConnect::new(tls)));
        }
    }

    fn dial(&self) -> Result<Client> {
        let doing = || format!("connect to {self}");
        Client::connect(Driver::new()?, &self.driver, MakeRustlsConnect::new(self.tls()?)).explain(doing)
    }

    pub(super) fn connect(&self) -> Result<(Client, Namespace)> {
        let doing = || format!("connect to {self}");
        let mut client = self.dial()?;
        client.batch_execute(SESSION).explain(doing)?;
        let row = client.query_one("SELECT coalesce(current_schema()::text, 'public')", &[]).explain(doing)?;
        Ok((client, Namespace { default_schema: Some(row.try_get(0).explain(doing)?), ignores_case: false }))
    }

    /// Each host, and its `host:port`.
    fn addresses(&self) -> impl Iterator<Item = (&Host, String)> {
        let ports = self.driver.get_ports();
        self.driver.get_hosts().iter().enumerate().map(move |(index, host)| {
            let port = ports.get(index).or(ports.first()).unwrap_or(&DEFAULT_PORT);
            let address = match host {
                Host::Tcp(name) if name.contains(':') => format!("[{name}]:{port}"),
                Host::Tcp(name) => format!("{name}:{port}"),
                Host::Unix(folder) => format!("{}:{port}", folder.display()),
            };
            (host, address)
        })
    }
}

impl Connector for Config {
    fn name(&self) -> String {
        self.driver.get_dbname().or(self.driver.get_user()).unwrap_or_default().into()
    }

    fn endpoint(&self) -> Option<String> {
        self.addresses().find(|(host, _)| matches!(host, Host::Tcp(_))).map(|(_, address)| address)
    }

    fn check(&self) -> Result<Vec<Finding>> {
        let doing = || format!("query {self}");
        let sql =
            "SELECT current_setting('server_version'), (SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid())";
        let row = self.connect()?.0.query_one(sql, &[]).explain(doing)?;
        let version: &str = row.try_get(0).explain(doing)?;
        let mut findings = vec![Finding::Fine(format!("{self} answers: PostgreSQL {version}"))];
        let encrypted = row.try_get::<_, Option<bool>>(1).explain(doing)? == Some(true);
        findings.extend(self.tls.finding(&self.to_string(), encrypted, self.driver.get_hosts().iter().all(is_local)));
        Ok(findings)
    }

    fn check_inbox(&self, tables: &[String]) -> Result<Vec<Finding>> {
        let doing = || format!("check the grants in {self}");
        let (mut client, namespace) = self.connect()?;
        let mut findings = Vec::new();
        let mut require = |holds: bool, cause: String, remedy: String| {
            findings.extend((!holds).then(|| Finding::Fault(Error::new(ErrorKind::NotAllowed, cause, remedy))));
        };
        let sql = "SELECT current_user::text, current_setting('transaction_read_only') = 'off',
                          coalesce(has_schema_privilege(current_schema(), 'CREATE'), false),
                          current_setting('fsync') = 'on'";
        let row = client.query_one(sql, &[]).explain(doing)?;
        let user: &str = row.try_get(0).explain(doing)?;
        let flag = |index: usize| row.try_get::<_, bool>(index).explain(doing);
        require(flag(1)?, format!("{self} is read-only"), "point the inbox at the primary server".into());
        let schema = namespace.default_schema.as_deref().unwrap_or_default();
        let cause = format!("{user} may not create Ferry's staging tables in {self}");
        let remedy = format!("grant CREATE on schema {schema} to {user}, or {}", crate::rows::inbox::LEAVE_DDL_TO_DBA);
        require(flag(2)? || super::sink_catalog::has_staging_schema(&mut client)?, cause, remedy);

        let patterns = Pattern::all(tables, &namespace)?;
        for name in catalog::unwritable_tables(&mut client)?.iter().filter(|name| is_listed(&patterns, name)) {
            let remedy = format!("grant SELECT, INSERT and DELETE on it to {user}");
            require(false, format!("{user} may not replace the rows of table {name}"), remedy);
        }
        if findings.is_empty() {
            findings.push(Finding::Fine(format!("{self} can be written")));
        }
        if !flag(3)? {
            findings.push(Finding::Warning(format!("{self} has fsync off, so a power cut can lose delivered rows")));
        }
        Ok(findings)
    }

    fn reader(&self) -> Result<Box<dyn Reader>> {
        Ok(Box::new(PostgresReader::connect(self)?))
    }

    /// Only the transaction of an edit may write.
    fn editor(&self, _access: Access) -> Result<Box<dyn Editor>> {
        Ok(Box::new(PostgresReader::connect(self)?))
    }

    fn capture(&self, prefix: &str) -> Result<Box<dyn Capture>> {
        Ok(Box::new(PostgresCapture::connect(self, prefix)?))
    }

    fn change_log(&self, name: &str) -> Result<Option<Box<dyn ChangeLog>>> {
        Ok(Some(Box::new(PostgresLog::connect(self, name)?)))
    }

    fn script(&self) -> Result<Script> {
        let doing = || format!("connect to {self}");
        let mut client = self.dial()?;
        client.batch_execute("SET standard_conforming_strings = on").explain(doing)?;
        let (config, token) = (self.clone(), client.cancel_token());
        Ok(Script {
            dialect: &Postgres,
            cancel: Arc::new(move || config.cancel(&token)),
            run: Box::new(move |sql, doing| client.execute_typed(sql, &[]).map(drop).explain(|| doing.into())),
        })
    }

    fn store(&self) -> Result<Box<dyn Store>> {
        let (client, namespace) = self.connect()?;
        Ok(Box::new(PostgresStore::new(client, namespace)?))
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let user = self.driver.get_user().map(|user| format!("{user}@")).unwrap_or_default();
        let hosts: Vec<_> = self.addresses().map(|(_, address)| address).collect();
        write!(f, "postgres://{user}{}/{}", hosts.join(","), self.driver.get_dbname().unwrap_or_default())
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => tls::is_loopback(name),
        Host::Unix(_) => true,
    }
}
