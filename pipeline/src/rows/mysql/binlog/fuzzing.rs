//! The parts of a binary log that can be read with no server, for the fuzzer.

use super::super::session::Flavour;
use super::statement::Statement;
use super::{jsonb, map, tokens};

/// The first byte chooses a JSON value, a statement or a table's map.
pub fn read_binlog(bytes: &[u8]) -> Option<()> {
    match bytes.split_first()? {
        (b'j', document) => jsonb::write(document, &mut String::new()),
        (b's', text) => str::from_utf8(text).ok().map(|text| _ = Statement::parse(&tokens::split(text, 0), "db", true)),
        (b'm', event) => map::columns(map::name(event)?.1, Flavour::MariaDb).map(drop),
        (_, event) => map::columns(map::name(event)?.1, Flavour::Mysql).map(drop),
    }
}
