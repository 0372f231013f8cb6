//! A command's end of the control socket.

use std::io::{BufRead, BufReader, ErrorKind, Write};

use ferry_platform::socket;

use super::{Reply, Request};
use crate::report::Status;
use crate::{Error, Folder, Result};

/// Yields the node's replies to one request.
pub struct Client(BufReader<socket::Stream>);

impl Client {
    pub fn ask(folder: &Folder, request: &Request) -> Result<Self> {
        let mut socket = socket::connect(&folder.data(), super::SOCKET).map_err(|cause| match cause.kind() {
            ErrorKind::NotFound if !folder.node_toml().exists() => Error::NoNode(folder.path().to_owned()),
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => Error::NotRunning(folder.path().to_owned()),
            ErrorKind::PermissionDenied => {
                Error::Failed("only the user who runs the node may command it; switch to that user".into())
            }
            _ => Error::Io { path: folder.data(), cause },
        })?;
        let line = serde_json::to_string(request).map_err(|error| Error::Usage(error.to_string()))? + "\n";
        socket.write_all(line.as_bytes()).map_err(|_| Error::Interrupted)?;
        Ok(Self(BufReader::new(socket)))
    }

    pub fn status(folder: &Folder) -> Result<Status> {
        match Self::ask(folder, &Request::Status)?.next().transpose()? {
            Some(Reply::Status(status)) => Ok(*status),
            _ => Err(Error::Interrupted),
        }
    }
}

impl Iterator for Client {
    type Item = Result<Reply>;

    fn next(&mut self) -> Option<Result<Reply>> {
        let mut line = String::new();
        Some(match self.0.read_line(&mut line) {
            Ok(0) => return None,
            Ok(_) if line.ends_with('\n') => match serde_json::from_str(&line) {
                Ok(Reply::Error { is_usage: true, message }) => Err(Error::Usage(message)),
                Ok(Reply::Error { message, .. }) => Err(Error::Failed(message)),
                Ok(reply) => Ok(reply),
                Err(_) => Err(Error::Failed("the node runs another version of Ferry; restart it".into())),
            },
            _ => Err(Error::Interrupted),
        })
    }
}
