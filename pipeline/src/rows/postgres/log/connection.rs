//! The messages of one replication connection. The driver has no such mode.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::time::Duration;

use ferry_platform::socket;
use rustls::{ClientConnection, StreamOwned};

use super::{garbled, missing};
use crate::rows::postgres::error::classify;
use crate::{Error, ErrorKind, Result};

const HEADER: usize = 5;
const READ_BYTES: usize = 256 << 10;
/// An old and a new row of the largest size, with bytes spelled in hex.
const MAX_MESSAGE_BYTES: usize = 256 << 20;

pub(super) enum Socket {
    Tcp(TcpStream),
    Unix(socket::Stream),
    Tls(Box<StreamOwned<ClientConnection, TcpStream>>),
}

trait Duplex: Read + Write {}
impl<T: Read + Write> Duplex for T {}

impl Socket {
    fn io(&mut self) -> &mut dyn Duplex {
        match self {
            Self::Tcp(socket) => socket,
            Self::Unix(socket) => socket,
            Self::Tls(socket) => socket,
        }
    }

    fn set_patience(&self, patience: Duration) -> io::Result<()> {
        let timeout = Some(patience).filter(|patience| !patience.is_zero());
        let set = |socket: &TcpStream| socket.set_nonblocking(timeout.is_none()).and(socket.set_read_timeout(timeout));
        match self {
            Self::Tcp(socket) => set(socket),
            Self::Tls(socket) => set(&socket.sock),
            Self::Unix(socket) => socket.set_nonblocking(timeout.is_none()).and(socket.set_read_timeout(timeout)),
        }
    }
}

pub(super) struct Connection {
    socket: Socket,
    /// As the socket is set.
    patience: Option<Duration>,
    buffer: Vec<u8>,
    unread: Range<usize>,
}

/// What the server said went wrong.
pub(super) struct Report {
    pub code: String,
    message: String,
}

impl Connection {
    pub(super) fn new(socket: Socket) -> Self {
        Self { socket, patience: None, buffer: vec![0; READ_BYTES], unread: 0..0 }
    }

    pub(super) fn send(&mut self, bytes: &[u8]) -> Result<()> {
        if self.patience == Some(Duration::ZERO) {
            self.set_patience(Duration::from_secs(1))?;
        }
        self.socket.io().write_all(bytes).and_then(|()| self.socket.io().flush()).map_err(lost)
    }

    /// The next message's length, once all of it is here. `None` if the server says nothing for as long as `patience`.
    #[inline]
    pub(super) fn await_message(&mut self, patience: Duration) -> Result<Option<usize>> {
        loop {
            match self.next_length() {
                Some(length) if length <= self.unread.len() => return Ok(Some(length)),
                length if self.fill(length.unwrap_or(HEADER), patience)? => {}
                _ => return Ok(None),
            }
        }
    }

    /// A message's tag and body, if one comes in time.
    #[inline]
    pub(super) fn receive(&mut self, patience: Duration) -> Result<Option<(u8, &[u8])>> {
        let Some(length) = self.await_message(patience)? else { return Ok(None) };
        let message = &self.buffer[self.unread.start..][..length];
        self.unread.start += length;
        Ok(Some((message[0], message.get(HEADER..).ok_or_else(garbled)?)))
    }

    fn next_length(&self) -> Option<usize> {
        let [_, length @ ..] = *self.buffer[self.unread.clone()].first_chunk::<HEADER>()?;
        Some(u32::from_be_bytes(length) as usize + 1)
    }

    /// Reads some more of a message of this length, and says whether any came.
    fn fill(&mut self, length: usize, patience: Duration) -> Result<bool> {
        if length > MAX_MESSAGE_BYTES {
            let cause = format!("a change in the source's log is larger than {} MiB", MAX_MESSAGE_BYTES >> 20);
            return Err(Error::new(
                ErrorKind::BadData,
                cause,
                "move that value to a file, and run the job with --reload",
            ));
        }
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        if self.buffer.len() != length.max(READ_BYTES) {
            self.buffer.resize(length.max(READ_BYTES), 0);
            self.buffer.shrink_to_fit();
        }
        self.set_patience(patience)?;
        match self.socket.io().read(&mut self.buffer[self.unread.end..]) {
            Ok(0) => Err(lost(io::ErrorKind::UnexpectedEof.into())),
            Ok(count) => {
                self.unread.end += count;
                Ok(true)
            }
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => Ok(false),
            Err(error) => Err(lost(error)),
        }
    }

    fn set_patience(&mut self, patience: Duration) -> Result<()> {
        let is_set = self.patience.replace(patience) == Some(patience);
        if is_set { Ok(()) } else { self.socket.set_patience(patience).map_err(lost) }
    }
}

impl Report {
    pub(super) fn parse(body: &[u8]) -> Self {
        let field = |kind| body.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(&[kind]));
        let text = |kind| String::from_utf8_lossy(field(kind).unwrap_or_default()).into_owned();
        Self { code: text(b'C'), message: text(b'M') }
    }

    pub(super) fn into_error(self) -> Error {
        let Self { code, message } = self;
        let (kind, remedy) = classify(&code);
        match code.as_str() {
            "42704" | "55000" | "58P01" => missing(&format!("the source's log cannot be read ({message})")),
            // Only this class of error quotes values.
            _ if code.starts_with("22") => {
                Error::new(kind, format!("the server cannot decode its log (SQLSTATE {code})"), "look in its own log")
            }
            _ => Error::new(kind, format!("cannot read the source's log: {message}"), remedy),
        }
    }
}

pub(super) fn lost(error: io::Error) -> Error {
    crate::rows::tls::explain(&error, "open a replication connection").unwrap_or_else(|| {
        let cause = format!("the replication connection failed: {error}");
        Error::new(ErrorKind::Unavailable, cause, "check that the server is running and can be reached")
    })
}
