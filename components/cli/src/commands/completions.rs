//! `logbale completions`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::{Generator, Shell};

use crate::args::Args;
use crate::output::stdout;

pub fn run(shell: Shell) -> Result<ExitCode> {
    let (mut command, mut out) = (Args::command().bin_name("logbale"), stdout());
    command.build();
    shell.try_generate(&command, &mut out)?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
