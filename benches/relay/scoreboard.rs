//! The table in `docs/performance.md`.

use std::fs;

use anyhow::{Context, Result};

use crate::CASES;
use crate::figure::Figure;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/performance.md");
const BEGIN: &str = "<!-- The benchmarks write from here. -->\n";
const END: &str = "<!-- The benchmarks write up to here. -->\n";
const HEAD: &str = "| Case | Measured | Ferry | Beside | Target |\n|---|---|---|---|---|";

/// Replaces one case's rows. Those of the others stay if they are from the same kind of machine.
pub(crate) fn record(case: &str, figures: &[Figure]) -> Result<()> {
    let (page, machine) = (fs::read_to_string(PAGE)?, machine()?);
    let (before, rest) = page.split_once(BEGIN).context("the page has no place for the table")?;
    let (old, after) = rest.split_once(END).context("the page's table has no end")?;
    let old = old.strip_prefix(&machine).unwrap_or_default();
    let mut rows = String::new();
    for (name, _) in CASES {
        let start = format!("| `{name}` |");
        if name == case {
            rows.extend(figures.iter().map(|figure| format!("{start} {figure} |\n")));
        } else {
            rows.extend(old.split_inclusive('\n').filter(|row| row.starts_with(&start)));
        }
    }
    Ok(fs::write(PAGE, format!("{before}{BEGIN}{machine}\n\n{HEAD}\n{rows}\n{END}{after}"))?)
}

fn machine() -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo")?;
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split(": ").nth(1));
    let cores = std::thread::available_parallelism()?;
    Ok(format!("Measured on {cores} cores of {}.", model.unwrap_or(std::env::consts::ARCH)))
}
