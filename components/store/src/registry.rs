//! Turns what a user types into a location, and a store's name into a client with its credentials.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use aws_config::SdkConfig;
use logbale_runtime::Outages;
use logbale_task_io::{Key, Location, StoreRef};
use parking_lot::Mutex;
use secrecy::SecretString;
use serde::Deserialize;
use tokio::sync::OnceCell;

use crate::s3::{self, S3};
use crate::{Directory, Error, Result, Store};

/// A bucket with settings of its own. What is left out comes from the `AWS_*` environment.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoreConfig {
    /// The bucket's real name, if the store is called something else.
    pub bucket: Option<String>,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// Whether the bucket goes in the path, not the host name. By default it does if there is an endpoint.
    pub path_style: Option<bool>,
    pub access_key_id: Option<SecretString>,
    pub secret_access_key: Option<SecretString>,
    pub session_token: Option<SecretString>,
}

/// Every store that a process can reach, each opened once.
pub struct Stores {
    named: Vec<(String, StoreRef, StoreConfig)>,
    open: Mutex<HashMap<StoreRef, Arc<dyn Store>>>,
    aws_defaults: OnceCell<SdkConfig>,
    outages: Outages,
    timeout: Duration,
}

impl Stores {
    pub fn new(outages: Outages) -> Self {
        let local: Arc<dyn Store> = Arc::new(Directory::new("/".into()));
        let open = Mutex::new(HashMap::from([(StoreRef::Local, local)]));
        Self { named: Vec::new(), open, aws_defaults: OnceCell::new(), outages, timeout: Duration::from_secs(30) }
    }

    /// Sets how long a server may stay silent before a request is sent again.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Makes `s3://NAME/` mean the bucket that each entry describes.
    pub fn with_named(mut self, named: BTreeMap<String, StoreConfig>) -> Result<Self> {
        for (name, config) in named {
            let problem = |error: Error| Error::other(format!("the store {name:?}: {error}"));
            if config.access_key_id.is_some() != config.secret_access_key.is_some() {
                return Err(problem(Error::other("access_key_id and secret_access_key go together")));
            }
            let store = bucket(config.bucket.as_ref().unwrap_or(&name), config.endpoint.as_deref()).map_err(problem)?;
            if let Some((other, ..)) = self.named.iter().find(|(_, known, _)| *known == store) {
                return Err(problem(Error::other(format!("it is the same bucket as {other:?}; keep one of the two"))));
            }
            self.named.push((name, store, config));
        }
        Ok(self)
    }

    /// Serves `name` from `store`.
    pub fn register(&self, name: StoreRef, store: Arc<dyn Store>) {
        self.open.lock().insert(name, store);
    }

    pub async fn open(&self, name: &StoreRef) -> Result<Arc<dyn Store>> {
        if let Some(store) = self.open.lock().get(name) {
            return Ok(store.clone());
        }
        let StoreRef::S3 { bucket, endpoint } = name else {
            return Err(Error::other(format!("this process has no store {:?}", String::from(name.clone()))));
        };
        let named = self.named.iter().find(|(_, store, _)| store == name).map(|(.., config)| config.clone());
        let config = StoreConfig { endpoint: endpoint.clone(), ..named.unwrap_or_default() };
        let defaults = if config.access_key_id.is_some() { None } else { Some(self.aws_defaults().await) };
        let store = Arc::new(S3::new(bucket, &config, defaults, self.outages.clone(), self.timeout));
        Ok(self.open.lock().entry(name.clone()).or_insert(store).clone())
    }

    /// The location that `text` names: `s3://bucket/prefix`, or a local path.
    pub async fn resolve(&self, text: &OsStr) -> Result<Location> {
        let is_scheme = |scheme: &str| !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let Some((scheme, rest)) = text.to_str().and_then(|text| text.split_once("://")).filter(|url| is_scheme(url.0))
        else {
            if text.as_bytes().starts_with(b"s3:") {
                return Err(Error::other("an S3 location starts with s3://, and a local path of that name with ./"));
            }
            return local_location(Path::new(text));
        };
        if !scheme.eq_ignore_ascii_case("s3") {
            return Err(Error::other(format!("{scheme}:// is not supported; give s3://bucket/prefix or a local path")));
        }
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        let store = match self.named.iter().find(|(known, ..)| known == name) {
            Some((_, store, _)) => store.clone(),
            None => bucket(name, s3::default_endpoint(self.aws_defaults().await).as_deref())?,
        };
        Ok(Location { store, key: key.into() })
    }

    async fn aws_defaults(&self) -> &SdkConfig {
        self.aws_defaults.get_or_init(s3::load_defaults).await
    }
}

/// Neither argument is quoted in an error, since a mistaken one may hold a password.
fn bucket(name: &str, endpoint: Option<&str>) -> Result<StoreRef> {
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)) {
        return Err(Error::other("a bucket's name is made of letters, digits, '.', '-' and '_'"));
    }
    let endpoint = endpoint.map(|endpoint| endpoint.trim().trim_end_matches('/'));
    if endpoint.is_some_and(|endpoint| !endpoint.starts_with("http://") && !endpoint.starts_with("https://")) {
        return Err(Error::other("the S3 endpoint must start with http:// or https://"));
    }
    if endpoint.is_some_and(|endpoint| endpoint.contains(['@', '?', '#', ' '])) {
        return Err(Error::other("the S3 endpoint must not hold credentials, a query or spaces"));
    }
    Ok(StoreRef::S3 { bucket: name.to_owned(), endpoint: endpoint.map(str::to_owned) })
}

/// The one name of `path`: absolute, with symlinks resolved as far as it exists.
pub fn local_location(path: &Path) -> Result<Location> {
    if path.as_os_str().is_empty() {
        return Err(Error::other("the path is empty"));
    }
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        match component {
            Component::ParentDir => drop(resolved.pop()),
            name => resolved.push(name),
        }
        resolved = resolved.canonicalize().unwrap_or(resolved);
    }
    Ok(Location { store: StoreRef::Local, key: Key(resolved.as_os_str().as_bytes()[1..].to_vec()) })
}
