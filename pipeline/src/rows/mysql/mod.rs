//! MySQL and MariaDB, read with prepared statements and written with `LOAD DATA LOCAL` or inserts of many rows.

pub(crate) mod binlog;
mod capture;
mod catalog;
mod config;
mod ddl;
mod decode;
mod design;
mod dialect;
mod editor;
mod error;
mod fit;
mod grants;
mod json;
mod load;
mod session;
mod sink;
mod source;
mod types;

use std::sync::Arc;

use config::Config;

use super::connector::Engine;

pub(super) const ENGINE: Engine = Engine {
    schemes: &["mysql", "mariadb"],
    form: "mysql://USER:PASSWORD@HOST/DATABASE",
    parse: |url, base| Ok(Arc::new(Config::parse(url, base)?)),
};
