//! A TCP proxy on one link, which counts its bytes, and can cut it or make it silent.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use super::{Node, new_address};

pub(crate) struct Proxy {
    address: SocketAddr,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    bytes: AtomicUsize,
    connections: AtomicUsize,
    /// Connections numbered below this swallow everything, and pass on no close.
    silent_below: AtomicUsize,
    /// Each connection is cut once this many bytes have gone one way. 0: never.
    cut_after: AtomicUsize,
    is_dropped: AtomicBool,
}

impl Proxy {
    pub(crate) fn to(node: &Node) -> Self {
        let (proxy, upstream) = (Self { address: new_address(), state: Arc::default() }, node.address.clone());
        let (listener, state) = (TcpListener::bind(proxy.address).unwrap(), Arc::clone(&proxy.state));
        thread::spawn(move || {
            for near in listener.incoming().flatten().take_while(|_| !state.is_dropped.load(SeqCst)) {
                let Ok(far) = TcpStream::connect(&upstream) else { continue };
                let number = state.connections.fetch_add(1, SeqCst);
                for (from, to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                    let state = Arc::clone(&state);
                    thread::spawn(move || state.pump(number, from, to));
                }
            }
        });
        proxy
    }

    /// The line that sends a link through this proxy.
    pub(crate) fn setting(&self) -> String {
        format!("address = \"{}\"\n", self.address)
    }

    /// Passed on so far, both ways.
    pub(crate) fn bytes(&self) -> usize {
        self.state.bytes.load(SeqCst)
    }

    pub(crate) fn connections(&self) -> usize {
        self.state.connections.load(SeqCst)
    }

    pub(crate) fn cut_every(&self, bytes: usize) {
        self.state.cut_after.store(bytes, SeqCst);
    }

    /// Makes new connections silent too, until [`go_silent`](Self::go_silent).
    pub(crate) fn part(&self) {
        self.state.silent_below.store(usize::MAX, SeqCst);
    }

    /// As a firewall does when it forgets the open connections.
    pub(crate) fn go_silent(&self) {
        self.state.silent_below.store(self.connections(), SeqCst);
    }
}

impl State {
    fn pump(&self, number: usize, mut from: TcpStream, mut to: TcpStream) {
        let is_silent = || number < self.silent_below.load(SeqCst);
        let (mut buffer, mut passed) = (vec![0; 64 << 10], 0);
        let _ = to.set_nodelay(true);
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if is_silent() {
                continue;
            }
            let limit = Some(self.cut_after.load(SeqCst)).filter(|&bytes| bytes > 0).unwrap_or(usize::MAX);
            let length = length.min(limit.saturating_sub(passed));
            passed += length;
            self.bytes.fetch_add(length, SeqCst);
            if to.write_all(&buffer[..length]).is_err() || passed >= limit {
                break;
            }
        }
        if !is_silent() {
            let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.is_dropped.store(true, SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}
