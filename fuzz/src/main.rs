//! Fuzzes the parser that `FERRY_PARSER` names. `fuzz/run` calls it.

#![no_main]

use std::sync::LazyLock;

use ferry_fuzz::{PARSERS, Parser};

static CHOSEN: LazyLock<Parser> = LazyLock::new(|| {
    let name = std::env::var("FERRY_PARSER").expect("FERRY_PARSER names a folder in fuzz/seeds");
    PARSERS.iter().find(|(known, _)| *known == name).expect("a parser of that name").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    CHOSEN(bytes);
});
