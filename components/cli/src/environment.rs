//! Variables: those that `.env` adds, those that are wrong, and those that logbale does not know.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{env, fs, io};

use anyhow::Result;
use clap::CommandFactory;
use clap::error::ContextKind;
use logbale_server::Tokens;

use crate::args::Args;
use crate::output::tell;
use crate::problem::usage;
use crate::settings::{line_number, read_text};

/// Those that no flag has.
const OTHER_VARIABLES: [&str; 5] =
    ["LOGBALE_DATABASE_URL", "LOGBALE_MACHINE", "LOGBALE_RUNNER", "LOGBALE_LEASE", "LOGBALE_SHARED_FILES"];

/// Adds to the environment what `.env` sets and the environment does not. Call it before any thread starts.
pub fn load_env_file() -> Result<()> {
    let is_ours =
        |text: &str| ["LOGBALE_", "AWS_", "AZURE_", "GS_", "TEMPORAL_"].iter().any(|prefix| text.contains(prefix));
    let path = Path::new(".env");
    if fs::File::open(path).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
        tell("warning: .env is left out, because this user may not read it");
        return Ok(());
    }
    let mut text = read_text(path)?.unwrap_or_default();
    // The file may be another program's, in that program's dialect.
    while let Err(error) = dotenvy::from_read(text.as_bytes()) {
        let dotenvy::Error::LineParse(fragment, _) = error else {
            return Err(usage(format!("cannot read .env: {error}")));
        };
        let at = text.find(fragment.trim()).unwrap_or(0);
        let line =
            text[..at].rfind('\n').map_or(0, |end| end + 1)..text[at..].find('\n').map_or(text.len(), |len| at + len);
        if line.is_empty() || is_ours(&text[line.clone()]) {
            let number = line_number(&text, at);
            return Err(usage(format!(
                ".env, line {number}: expected NAME=value, with quotes around a value that has spaces"
            )));
        }
        text.replace_range(line, "");
    }
    Ok(())
}

/// Each flag that has a variable, as in `("level", "LOGBALE_LEVEL")`.
fn variables() -> Vec<(String, OsString)> {
    let root = Args::command();
    let flags = root.get_subcommands().chain([&root]).flat_map(|command| command.get_arguments());
    flags.filter_map(|flag| Some((flag.get_long()?.to_owned(), flag.get_env()?.to_owned()))).collect()
}

/// Prints help or a usage error. One about a flag that was never typed names the variable that set it.
pub fn exit_for(error: clap::Error) -> ! {
    let _ = error.print();
    let flag = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    for (long, name) in variables() {
        let long = format!("--{long}");
        if flag.starts_with(&long)
            && env::var_os(&name).is_some()
            && !env::args_os().any(|typed| typed.as_bytes().starts_with(long.as_bytes()))
        {
            tell(format_args!("  hint: the value comes from {}, in the environment or .env", name.display()));
        }
    }
    std::process::exit(error.exit_code())
}

pub fn warn_of_unknown_variables() {
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(b"LOGBALE_")) {
        let is_other = OTHER_VARIABLES.iter().chain(&Tokens::VARIABLES).any(|known| name == *known);
        if name != "LOGBALE_HOME" && !is_other && variables().iter().all(|(_, known)| *known != name) {
            tell(format_args!("warning: {} is not one of logbale's settings", name.display()));
        }
    }
}
