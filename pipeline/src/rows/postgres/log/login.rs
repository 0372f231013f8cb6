//! Opens a replication connection with the URL's host, password and TLS.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use bytes::BytesMut;
use ferry_platform::socket;
use postgres_protocol::authentication::{md5_hash, sasl};
use postgres_protocol::message::frontend;
use rustls::pki_types::ServerName;
use rustls::{ClientConnection, StreamOwned};
use socket2::SockRef;
use tokio_postgres::config::{Host, SslMode};

use super::connection::{Connection, Report, Socket, lost};
use super::garbled;
use crate::rows::postgres::config::{Config, DEFAULT_PORT, SESSION};
use crate::rows::schema::quote;
use crate::{Error, ErrorKind, Result};

const PATIENCE: Duration = Duration::from_secs(30);
/// Small enough for the tail's pauses to fill, and still more than the server decodes in a local round trip.
const WINDOW_BYTES: usize = 64 << 10;

/// A reader that waits for room in the spool answers nothing. Until the server gives up on it, it cannot shut down.
const TIMEOUT: &str = "SET wal_sender_timeout = '2min'";

pub(super) struct Login {
    pub config: Config,
    pub user: String,
    pub database: String,
}

impl Login {
    pub(super) fn try_out(&self) -> Result<()> {
        let mut goodbye = BytesMut::new();
        frontend::terminate(&mut goodbye);
        self.on_any_host(|mut connection| connection.send(&goodbye))
    }

    /// `None` if the slot is in use.
    pub(super) fn start(&self, command: &str) -> Result<Option<Connection>> {
        self.on_any_host(|mut connection| {
            for (sql, awaited) in [(SESSION, b'Z'), (TIMEOUT, b'Z'), (command, b'W')] {
                say(&mut connection, |out| frontend::query(sql, out))?;
                match hear(&mut connection, awaited)? {
                    Ok(_) => {}
                    Err(report) if report.code == "55006" => return Ok(None),
                    Err(report) => return Err(report.into_error()),
                }
            }
            Ok(Some(connection))
        })
    }

    /// Of several hosts, only the primary has the slot.
    fn on_any_host<T>(&self, work: impl Fn(Connection) -> Result<T>) -> Result<T> {
        let mut outcome = Err(garbled());
        for (index, host) in self.config.driver.get_hosts().iter().enumerate() {
            outcome = outcome.or_else(|_| work(self.log_in(self.dial(index, host)?)?));
        }
        outcome
    }

    fn dial(&self, index: usize, host: &Host) -> Result<Socket> {
        let driver = &self.config.driver;
        let port = *driver.get_ports().get(index).or(driver.get_ports().first()).unwrap_or(&DEFAULT_PORT);
        let name = match host {
            Host::Tcp(name) => name,
            Host::Unix(folder) => {
                return socket::Stream::connect(folder.join(format!(".s.PGSQL.{port}")))
                    .map(Socket::Unix)
                    .map_err(lost);
            }
        };
        let addresses: Vec<_> = match driver.get_hostaddrs().get(index) {
            Some(&address) => vec![SocketAddr::new(address, port)],
            None => (name.as_str(), port).to_socket_addrs().map_err(lost)?.collect(),
        };
        let timeout = driver.get_connect_timeout().copied().unwrap_or(PATIENCE);
        let connect =
            |earlier: io::Result<_>, address| earlier.or_else(|_| TcpStream::connect_timeout(address, timeout));
        let mut socket = addresses.iter().fold(Err(io::ErrorKind::NotFound.into()), connect).map_err(lost)?;
        let limit = Some(PATIENCE);
        socket
            .set_nodelay(true)
            .and(socket.set_read_timeout(limit))
            .and(socket.set_write_timeout(limit))
            .and(SockRef::from(&socket).set_recv_buffer_size(WINDOW_BYTES))
            .map_err(lost)?;
        if driver.get_ssl_mode() == SslMode::Disable {
            return Ok(Socket::Tcp(socket));
        }

        let (mut request, mut answer) = (BytesMut::new(), [0]);
        frontend::ssl_request(&mut request);
        socket.write_all(&request).and_then(|()| socket.read_exact(&mut answer)).map_err(lost)?;
        let refuse = |cause: String| Error::new(ErrorKind::Config, cause, "check the URL's host and sslmode");
        match (&answer, driver.get_ssl_mode()) {
            (b"S", _) => {
                let name = ServerName::try_from(name.clone()).map_err(|error| refuse(format!("{name}: {error}")))?;
                let tls = ClientConnection::new(self.config.tls()?.into(), name);
                Ok(Socket::Tls(StreamOwned::new(tls.map_err(|error| refuse(error.to_string()))?, socket).into()))
            }
            (_, SslMode::Prefer) => Ok(Socket::Tcp(socket)),
            _ => Err(refuse(format!("{} offers no TLS", self.config))),
        }
    }

    fn log_in(&self, socket: Socket) -> Result<Connection> {
        let (mut connection, driver) = (Connection::new(socket), &self.config.driver);
        if driver.get_channel_binding() == tokio_postgres::config::ChannelBinding::Require {
            let cause = "a replication connection cannot bind its channel";
            return Err(Error::new(ErrorKind::Config, cause, "use sslmode=verify-full in place of channel_binding"));
        }
        let parameters = [
            ("user", self.user.as_str()),
            ("database", &self.database),
            ("replication", "database"),
            ("client_encoding", "UTF8"),
            ("application_name", driver.get_application_name().unwrap_or_default()),
            ("options", driver.get_options().unwrap_or_default()),
        ];
        say(&mut connection, |out| frontend::startup_message(parameters, out))?;
        let password = driver.get_password().unwrap_or_default();
        let mut scram = sasl::ScramSha256::new(password, sasl::ChannelBinding::unsupported());
        loop {
            let request = hear(&mut connection, b'R')?.map_err(|report| self.explain(report))?;
            let (method, data) = request.split_first_chunk().ok_or_else(garbled)?;
            let method = u32::from_be_bytes(*method);
            say(&mut connection, |out| match (method, data.try_into()) {
                (0, _) => Ok(()),
                (3, _) => frontend::password_message(password, out),
                (5, Ok(salt)) => {
                    frontend::password_message(md5_hash(self.user.as_bytes(), password, salt).as_bytes(), out)
                }
                (10, _) => frontend::sasl_initial_response(sasl::SCRAM_SHA_256, scram.message(), out),
                (11, _) => scram.update(data).and_then(|()| frontend::sasl_response(scram.message(), out)),
                (12, _) => scram.finish(data),
                _ => Err(io::Error::other("the server asks for a kind of login that Ferry lacks")),
            })?;
            if method == 0 {
                return hear(&mut connection, b'Z')?.map(|_| connection).map_err(|report| self.explain(report));
            }
        }
    }

    fn explain(&self, report: Report) -> Error {
        let remedy = match report.code.as_str() {
            "42501" => format!("run ALTER ROLE {} REPLICATION", quote(&self.user)),
            "53300" => "raise max_wal_senders with ALTER SYSTEM SET, and restart the server".into(),
            _ => return report.into_error(),
        };
        Error { remedy, ..report.into_error() }
    }
}

fn say(connection: &mut Connection, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<()> {
    let mut message = BytesMut::new();
    write(&mut message).map_err(lost)?;
    connection.send(&message)
}

/// The body of the next message with this tag, or the error that comes instead.
fn hear(connection: &mut Connection, awaited: u8) -> Result<std::result::Result<Vec<u8>, Report>> {
    loop {
        match connection.receive(PATIENCE)?.ok_or_else(|| lost(io::ErrorKind::TimedOut.into()))? {
            (b'E', body) => return Ok(Err(Report::parse(body))),
            (tag, body) if tag == awaited => return Ok(Ok(body.to_vec())),
            _ => {}
        }
    }
}
