//! libFuzzer on the parser that `PARSER` names. `cargo xtask fuzz` builds and runs it.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs};

use parsers::{PARSERS, Parser};

static PARSER: LazyLock<&Parser> = LazyLock::new(|| {
    let name = env::var("PARSER").unwrap_or_default();
    PARSERS.iter().find(|parser| parser.name == name).unwrap_or_else(|| {
        println!("{}", PARSERS.map(|parser| parser.name).join("\n"));
        std::process::exit(i32::from(!name.is_empty()));
    })
});

/// Starts the corpus, which is the working folder.
fn plant_seeds() {
    for (number, sample) in (PARSER.samples)(2).into_iter().enumerate() {
        fs::write(format!("seed-{number}"), sample).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: plant_seeds(), |bytes: &[u8]| {
    let (_, allocated) = parsers::read(&PARSER, bytes);
    assert!(allocated < (16 << 20) + 500 * bytes.len(), "it allocated {allocated} bytes");
});
