//! Ferry's monitor: the store of what nodes report, the HTTP API, the web page and alerts.
//!
//! The node beside it feeds a [`Monitor`] as a [`Recorder`](ferry_protocol::monitor::Recorder), and carries its commands
//! as a [`Switchboard`](ferry_protocol::monitor::Switchboard). The monitor knows nothing else of nodes.

mod access;
pub mod alerts;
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
mod upkeep;

pub use access::{Access, Actor, Password, Role, Token, User};
pub use api::openapi;
pub use config::{Config, parse_span};
pub use error::{Error, Result};
pub use monitor::Monitor;
