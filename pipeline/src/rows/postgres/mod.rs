//! PostgreSQL, read and written with `COPY`.

mod calendar;
mod capture;
mod catalog;
mod client;
mod config;
mod copy;
mod describe;
mod dialect;
mod editor;
mod error;
mod fit;
pub(crate) mod log;
mod pack;
mod parser;
mod sink;
mod sink_catalog;
mod sink_ddl;
mod source;
mod types;
mod unpack;

use std::sync::Arc;

use config::Config;

use super::connector::Engine;

pub(super) const ENGINE: Engine = Engine {
    schemes: &["postgres", "postgresql"],
    form: "postgres://USER:PASSWORD@HOST/DATABASE",
    parse: |url, base| Ok(Arc::new(Config::parse(url, base)?)),
};
