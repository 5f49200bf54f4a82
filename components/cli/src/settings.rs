//! Settings: from flags, then the environment, then `.env`, then `logbale.toml`.
//!
//! Both files may hold secrets, so an error names a line and never quotes it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::num::{NonZeroU16, NonZeroUsize};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result};
use bytesize::ByteSize;
use clap::CommandFactory;
use clap::error::ContextKind;
use directories::{BaseDirs, ProjectDirs};
use jiff::SignedDuration;
use logbale_runtime::Cores;
use logbale_store::{StoreConfig, local_location};
use logbale_task_io::DatasetName;
use serde::Deserialize;

use crate::args::{Args, Global};
use crate::output::tell;
use crate::problem::usage;

pub const CONFIG_FILE: &str = "logbale.toml";

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConfigFile {
    dataset: Option<DatasetName>,
    threads: Option<NonZeroU16>,
    give_up_after: Option<SignedDuration>,
    pub store_timeout: Option<SignedDuration>,
    pub to: Option<String>,
    pub level: Option<i64>,
    pub timestamp_key: Option<String>,
    pub unstructured: Option<bool>,
    pub target_archive_size: Option<ByteSize>,
    #[serde(default)]
    pub stores: BTreeMap<String, StoreConfig>,
}

pub struct Settings {
    /// Absolute, and free of symlinks.
    pub home: PathBuf,
    pub catalog: PathBuf,
    pub dataset: DatasetName,
    /// Whether it was asked for, and is not just the default.
    pub dataset_is_named: bool,
    pub cores: Cores,
    pub give_up_after: Duration,
    pub file: ConfigFile,
}

/// Adds to the environment what `.env` sets and the environment does not. Call it before any thread starts.
pub fn load_env_file() -> Result<()> {
    let is_ours = |text: &str| text.contains("LOGBALE_") || text.contains("AWS_");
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
        if name != "LOGBALE_HOME"
            && name != "LOGBALE_RUNNER"
            && name != "LOGBALE_DATABASE_URL"
            && variables().iter().all(|(_, known)| *known != name)
        {
            tell(format_args!("warning: {} is not one of logbale's settings", name.display()));
        }
    }
}

/// `None` if there is no such file. Python's environments are often a directory called `.env`.
fn read_text(path: &Path) -> Result<Option<String>> {
    use io::ErrorKind::{InvalidData, IsADirectory, NotADirectory, NotFound};
    match fs::read_to_string(path) {
        Ok(text) if !text.contains('\0') => Ok(Some(text)),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | IsADirectory) => Ok(None),
        Err(error) if error.kind() != InvalidData => Err(usage(format!("cannot read {}: {error}", path.display()))),
        _ => Err(usage(format!("{} is not UTF-8 text; save it as UTF-8", path.display()))),
    }
}

fn line_number(text: &str, at: usize) -> usize {
    text.bytes().take(at).filter(|&byte| byte == b'\n').count() + 1
}

/// No shell has seen a path that comes from a file, so its `~` is still there.
pub fn expand_tilde(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), BaseDirs::new()) {
        (Ok(rest), Some(user)) => user.home_dir().join(rest),
        _ => path.to_owned(),
    }
}

pub fn positive(name: &str, span: SignedDuration) -> Result<Duration> {
    span.is_positive().then(|| span.unsigned_abs()).ok_or_else(|| usage(format!("{name} must be longer than zero")))
}

impl ConfigFile {
    fn read(path: &Path) -> Result<Self> {
        let text = read_text(path)?.unwrap_or_default();
        toml::from_str(&text).map_err(|error| {
            let line = line_number(&text, error.span().map_or(0, |span| span.start));
            let cause = match error.message().split_once(", expected ") {
                Some((found, expected)) if found.starts_with("invalid type") => match expected {
                    "i64" | "a nonzero u16" => "expected a whole number, without quotes".to_owned(),
                    _ if expected.contains("duration") => "expected a span in quotes, such as \"30s\"".to_owned(),
                    _ => format!("expected {expected}"),
                },
                _ => error.message().to_owned(),
            };
            usage(format!("{}, line {line}: {cause}", path.display()))
        })
    }
}

impl Settings {
    pub fn load(flags: Global) -> Result<Self> {
        let default_home = || ProjectDirs::from("", "", "logbale").map(|directories| directories.data_dir().to_owned());
        let home =
            flags.home.or_else(default_home).ok_or_else(|| usage("this user has no data directory; give --home"))?;
        let home = resolve(&home).context("cannot find the home")?;
        if home.is_file() {
            return Err(usage(format!("the home {} is a file, not a directory", home.display())));
        }
        let mut file = ConfigFile::read(&home.join(CONFIG_FILE))?;
        if env::var_os("LOGBALE_RUNNER").is_some_and(|runner| runner != "embedded") {
            return Err(usage("LOGBALE_RUNNER must be `embedded`, the one runner that this logbale has"));
        }
        let catalog = match env::var_os("LOGBALE_DATABASE_URL") {
            None => home.join("catalog.db"),
            Some(url) => match url.to_str().and_then(|url| url.strip_prefix("sqlite://")) {
                Some(path) => resolve(Path::new(path)).context("cannot find the catalog")?,
                None => {
                    return Err(usage(
                        "LOGBALE_DATABASE_URL must be sqlite://PATH, the one database that this logbale has",
                    ));
                }
            },
        };
        let threads = flags.threads.or(file.threads).map(NonZeroUsize::from);
        let give_up_after = flags.give_up_after.or(file.give_up_after).unwrap_or(SignedDuration::from_mins(5));
        Ok(Self {
            home,
            catalog,
            dataset_is_named: flags.dataset.is_some() || file.dataset.is_some(),
            dataset: flags.dataset.or(file.dataset.take()).unwrap_or_default(),
            cores: threads.map_or_else(Cores::all, Cores::new),
            give_up_after: positive("give-up-after", give_up_after)?,
            file,
        })
    }
}

fn resolve(path: &Path) -> Result<PathBuf> {
    Ok(std::ffi::OsStr::from_bytes(&local_location(&expand_tilde(path))?.to_bytes()).into())
}
