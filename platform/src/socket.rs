//! Sockets that are files, and so reach only this machine; and options of TCP.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
pub use std::os::unix::net::UnixStream as Stream;
use std::path::Path;

pub use tokio::net::UnixStream as AsyncStream;
use tokio::net::{TcpStream, UnixListener};

pub fn connect(folder: &Path, name: &str) -> io::Result<Stream> {
    with_address(folder, name, |address| Stream::connect(address))
}

/// For this user and root alone.
pub struct Listener(UnixListener);

impl Listener {
    /// Takes the place of any socket that is there.
    pub fn bind(folder: &Path, name: &str) -> io::Result<Self> {
        with_address(folder, name, |address| {
            let _ = fs::remove_file(address);
            let listener = UnixListener::bind(address)?;
            fs::set_permissions(address, Permissions::from_mode(0o600)).map(|()| Self(listener))
        })
    }

    /// `None` if another user has called.
    pub async fn accept(&self) -> io::Result<Option<AsyncStream>> {
        let (socket, _) = self.0.accept().await?;
        let allowed = [rustix::process::geteuid().as_raw(), 0];
        Ok(socket.peer_cred().is_ok_and(|peer| allowed.contains(&peer.uid())).then_some(socket))
    }
}

/// The bytes that were written to a connection and have yet to leave. It keeps the connection open.
pub struct Unsent(socket2::Socket);

impl Unsent {
    pub fn of(socket: &TcpStream) -> io::Result<Self> {
        socket2::SockRef::from(socket).try_clone().map(Self)
    }

    /// Makes writes wait while there are about this many.
    pub fn limit(&self, bytes: usize) -> io::Result<()> {
        self.0.set_tcp_notsent_lowat(bytes.try_into().unwrap_or(u32::MAX))
    }
}

/// Calls `open` with a path that fits in a socket address, however deep the folder lies.
fn with_address<T>(folder: &Path, name: &str, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(folder)?;
    open(Path::new(&format!("/proc/self/fd/{}/{name}", folder.as_raw_fd())))
}
