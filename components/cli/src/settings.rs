//! Settings: from flags, then the environment, then `.env`, then `logbale.toml`.
//!
//! Both files may hold secrets, so an error names a line and never quotes it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::{NonZeroU16, NonZeroUsize};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result};
use bytesize::ByteSize;
use directories::{BaseDirs, ProjectDirs};
use jiff::SignedDuration;
use logbale_runner_temporal::{Address, TemporalConfig};
use logbale_runtime::{Budget, Cores, available_memory};
use logbale_store::{StoreConfig, local_location};
use logbale_task_io::{DatasetName, OutputConfig};
use secrecy::{ExposeSecret, SecretString};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use crate::args::{Global, memory, span};
use crate::problem::usage;

pub const CONFIG_FILE: &str = "logbale.toml";

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConfigFile {
    dataset: Option<DatasetName>,
    threads: Option<NonZeroU16>,
    #[serde(default, deserialize_with = "some_memory")]
    memory: Option<ByteSize>,
    #[serde(default, deserialize_with = "some_span")]
    give_up_after: Option<SignedDuration>,
    #[serde(default, deserialize_with = "some_span")]
    pub store_timeout: Option<SignedDuration>,
    pub to: Option<String>,
    pub level: Option<Spanned<i64>>,
    pub timestamp_key: Option<String>,
    pub unstructured: Option<bool>,
    pub target_archive_size: Option<Spanned<ByteSize>>,
    pub storage_class: Option<String>,
    pub sse_kms_key_id: Option<String>,
    #[serde(default)]
    pub tags: BTreeMap<String, String>,
    database_url: Option<SecretString>,
    runner: Option<String>,
    #[serde(default, deserialize_with = "some_span")]
    lease: Option<SignedDuration>,
    shared_files: Option<bool>,
    machine: Option<String>,
    #[serde(default)]
    pub stores: BTreeMap<String, StoreConfig>,
    #[serde(default)]
    pub serve: ServeConfig,
    #[serde(default)]
    pub temporal: TemporalConfig,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ServeConfig {
    pub listen: Option<SocketAddr>,
    pub allow: Vec<String>,
    pub queues: Vec<String>,
    pub max_jobs: Option<NonZeroU16>,
    pub max_searches: Option<NonZeroU16>,
    #[serde(default, deserialize_with = "some_span")]
    pub clean_every: Option<SignedDuration>,
}

/// A span as a flag takes it.
fn some_span<'de, D: Deserializer<'de>>(value: D) -> Result<Option<SignedDuration>, D::Error> {
    let text =
        String::deserialize(value).map_err(|_| D::Error::custom("expected a span in quotes, such as \"30s\""))?;
    span(&text).map(Some).map_err(D::Error::custom)
}

fn some_memory<'de, D: Deserializer<'de>>(value: D) -> Result<Option<ByteSize>, D::Error> {
    memory(&ByteSize::deserialize(value)?.0.to_string()).map(Some).map_err(D::Error::custom)
}

pub enum Database {
    Sqlite(PathBuf),
    Server(SecretString),
}

pub struct Settings {
    /// Absolute, and free of symlinks.
    pub home: PathBuf,
    pub database: Database,
    /// `None` is the embedded runner.
    pub temporal: Option<Address>,
    /// How long a process may be silent before others take over its work.
    pub lease: Duration,
    /// Whether every worker sees the same files at the same paths.
    pub shared_files: bool,
    /// Set if others may share the catalog, and not the files.
    pub machine: Option<String>,
    pub dataset: DatasetName,
    /// Whether it was asked for, and is not just the default.
    pub dataset_is_named: bool,
    pub cores: Cores,
    pub give_up_after: Duration,
    pub file: ConfigFile,
}

/// `None` if there is no such file. Python's environments are often a directory called `.env`.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    use io::ErrorKind::{InvalidData, IsADirectory, NotADirectory, NotFound};
    match fs::read_to_string(path) {
        Ok(text) if !text.contains('\0') => Ok(Some(text)),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | IsADirectory) => Ok(None),
        Err(error) if error.kind() != InvalidData => Err(usage(format!("cannot read {}: {error}", path.display()))),
        _ => Err(usage(format!("{} is not UTF-8 text; save it as UTF-8", path.display()))),
    }
}

pub fn line_number(text: &str, at: usize) -> usize {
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

/// The file and line of the byte `at`, and the key if that byte is in its value.
fn place(path: &Path, text: &str, at: usize) -> String {
    let before = text.get(..at).and_then(|before| before.rsplit('\n').next()).unwrap_or_default();
    let key = before.split_once('=').map(|(key, _)| format!(", {}", key.trim())).unwrap_or_default();
    format!("{}, line {}{key}", path.display(), line_number(text, at))
}

impl ConfigFile {
    fn read(path: &Path) -> Result<Self> {
        let text = read_text(path)?.unwrap_or_default();
        let file: Self = toml::from_str(&text).map_err(|error| {
            let cause = match error.message().split_once(", expected ") {
                Some((found, expected)) if found.starts_with("invalid type") => match expected {
                    "i64" | "a nonzero u16" => "expected a whole number, without quotes".to_owned(),
                    "a sequence" => "expected a list, as in [\"a\", \"b\"]".to_owned(),
                    _ => format!("expected {expected}"),
                },
                _ => error.message().to_owned(),
            };
            usage(format!("{}: {cause}", place(path, &text, error.span().map_or(0, |span| span.start))))
        })?;
        let defaults = OutputConfig::new(local_location(path)?);
        let outputs = [
            file.level
                .as_ref()
                .map(|level| (level.span(), OutputConfig { compression_level: *level.get_ref(), ..defaults.clone() })),
            (file.target_archive_size.as_ref())
                .map(|size| (size.span(), OutputConfig { target_archive_size: size.get_ref().0, ..defaults.clone() })),
        ];
        for (span, output) in outputs.into_iter().flatten() {
            output.options().map_err(|error| usage(format!("{}: {error}", place(path, &text, span.start))))?;
        }
        Ok(file)
    }
}

impl ServeConfig {
    /// How many searches and downloads the API runs at once.
    pub fn max_searches(&self) -> usize {
        self.max_searches.map_or(4, |most| most.get().into())
    }
}

impl Settings {
    /// A process that `serves` shares its memory between jobs and searches.
    pub fn load(flags: Global, serves: bool) -> Result<Self> {
        let default_home = || ProjectDirs::from("", "", "logbale").map(|directories| directories.data_dir().to_owned());
        let home =
            flags.home.or_else(default_home).ok_or_else(|| usage("this user has no data directory; give --home"))?;
        let home = resolve(&home).context("cannot find the home")?;
        if home.is_file() {
            return Err(usage(format!("the home {} is a file, not a directory", home.display())));
        }
        let mut file = ConfigFile::read(&home.join(CONFIG_FILE))?;
        let database = match variable("LOGBALE_DATABASE_URL").map(SecretString::from).or(file.database_url.take()) {
            None => Database::Sqlite(home.join("catalog.db")),
            Some(url) => match url.expose_secret().split_once("://") {
                Some(("sqlite", path)) => {
                    Database::Sqlite(resolve(Path::new(path)).context("cannot find the catalog")?)
                }
                Some(("postgres" | "postgresql" | "mysql" | "mariadb", _)) => Database::Server(url),
                _ => return Err(usage("LOGBALE_DATABASE_URL must be sqlite://PATH, postgres://... or mysql://...")),
            },
        };
        let runner = variable("LOGBALE_RUNNER").or(file.runner.take()).filter(|runner| runner != "embedded");
        let temporal =
            runner.map(|runner| runner.parse().map_err(|must| usage(format!("LOGBALE_RUNNER {must}")))).transpose()?;
        if temporal.is_some() && matches!(database, Database::Sqlite(_)) {
            return Err(usage(
                "Temporal's workers cannot share an SQLite catalog; set LOGBALE_DATABASE_URL to postgres://... or mysql://...",
            ));
        }
        let lease = variable("LOGBALE_LEASE")
            .map(|text| span(&text).map_err(|advice| usage(format!("LOGBALE_LEASE: {advice}"))));
        let lease = lease.transpose()?.or(file.lease).unwrap_or(SignedDuration::from_secs(30));
        if lease < SignedDuration::from_secs(1) {
            return Err(usage("the lease must be at least 1s"));
        }
        let shared_files = variable("LOGBALE_SHARED_FILES")
            .map(|text| text.parse().map_err(|_| usage("LOGBALE_SHARED_FILES must be true or false")));
        let TemporalConfig { api_key, ca_file, cert_file, key_file, .. } = &mut file.temporal;
        *api_key = variable("TEMPORAL_API_KEY").map(Into::into).or(api_key.take());
        [ca_file, cert_file, key_file].into_iter().flatten().for_each(|path| *path = home.join(expand_tilde(path)));
        let threads = flags.threads.or(file.threads).map_or_else(Cores::of_machine, NonZeroUsize::from);
        let memory = flags.memory.or(file.memory).map_or_else(available_memory, |size| size.0);
        let budget = Budget::new(memory, threads.get(), if serves { file.serve.max_searches() } else { 0 });
        if budget.threads < threads.get() {
            tracing::info!("{} of memory allows {} of {threads} threads", ByteSize(memory), budget.threads);
        }
        let give_up_after = flags.give_up_after.or(file.give_up_after).unwrap_or(SignedDuration::from_mins(5));
        let shared_files = shared_files.transpose()?.or(file.shared_files).unwrap_or(false);
        let machine = (matches!(database, Database::Server(_)) && !shared_files)
            .then(|| crate::machine::name(variable("LOGBALE_MACHINE").or(file.machine.take()), &home));
        Ok(Self {
            machine: machine.transpose()?,
            home,
            database,
            temporal,
            lease: lease.unsigned_abs(),
            shared_files,
            dataset_is_named: flags.dataset.is_some() || file.dataset.is_some(),
            dataset: flags.dataset.or(file.dataset.take()).unwrap_or_default(),
            cores: Cores::within(budget),
            give_up_after: positive("give-up-after", give_up_after)?,
            file,
        })
    }
}

/// One that is empty, as a template leaves it, is not set.
fn variable(name: &str) -> Option<String> {
    env::var_os(name).map(|value| value.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

fn resolve(path: &Path) -> Result<PathBuf> {
    Ok(std::ffi::OsStr::from_bytes(&local_location(&expand_tilde(path))?.to_bytes()).into())
}
