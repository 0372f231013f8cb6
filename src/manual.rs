//! Shell completions and man pages, made from the command line's own definition.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::Cli;

pub(crate) fn completions(shell: Shell) -> Result<()> {
    // `generate` would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "ferry", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

pub(crate) fn pages(folder: &Path) -> Result<()> {
    let written = fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    written.with_context(|| {
        format!("cannot write the pages; name a folder that you may write to, not {}", folder.display())
    })
}
