//! Ferry's monitor: the store of what nodes report, the HTTP API, the web page and alerts.
//!
//! The node beside it feeds a [`Monitor`] as a [`Recorder`](ferry_protocol::monitor::Recorder), and carries its commands
//! as a [`Switchboard`](ferry_protocol::monitor::Switchboard). The monitor knows nothing else of nodes.

mod access;
mod alerts;
mod api;
mod changes;
mod cluster;
mod commands;
mod config;
mod database;
mod design;
mod error;
mod monitor;
mod server;
mod store;
mod survey;
mod text;
mod upkeep;

pub use access::{Access, Actor, Password, Role, Token, User};
pub use config::{Config, parse_span};
pub use error::{Error, Result};
pub use monitor::Monitor;

/// For integration tests and benchmarks.
#[doc(hidden)]
pub mod testing {
    use std::net::SocketAddr;

    pub use crate::api::openapi;
    use crate::{Config, Monitor};

    pub fn listening_on(listen: SocketAddr, config: Config) -> Config {
        Config { listen, ..config }
    }

    /// Where it listens, once it does.
    pub async fn address_of(monitor: &Monitor) -> SocketAddr {
        let mut addresses = monitor.address.subscribe();
        let address = addresses.wait_for(Option::is_some).await.ok().and_then(|address| *address);
        address.expect("the monitor holds the sender")
    }
}
