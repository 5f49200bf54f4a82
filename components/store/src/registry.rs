//! Turns what a user types into a location, and a store's name into a client with its credentials.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use aws_config::SdkConfig;
use logbale_runtime::Outages;
use logbale_task_io::{Key, Location, Service, StoreRef};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::azure::Azure;
use crate::s3::{self, S3};
use crate::{Directory, Error, Result, Store, StoreConfig};

/// Every store that a process can reach, each opened once.
pub struct Stores {
    named: Vec<(String, StoreRef, StoreConfig)>,
    open: Mutex<HashMap<StoreRef, Arc<dyn Store>>>,
    home: Option<Location>,
    has_own_files: bool,
    aws_defaults: OnceCell<SdkConfig>,
    outages: Outages,
    timeout: Duration,
}

impl Stores {
    pub fn new(outages: Outages) -> Self {
        let local: Arc<dyn Store> = Arc::new(Directory::new("/".into()));
        let open = Mutex::new(HashMap::from([(StoreRef::Local, local)]));
        Self {
            named: Vec::new(),
            open,
            home: None,
            has_own_files: false,
            aws_defaults: OnceCell::new(),
            outages,
            timeout: Duration::from_secs(30),
        }
    }

    /// Sets how long a server may stay silent before a request is sent again.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Makes `s3://NAME/`, or the like for its service, mean the bucket that each entry describes.
    pub fn with_named(mut self, named: BTreeMap<String, StoreConfig>) -> Result<Self> {
        for (name, config) in named {
            let problem = |error: Error| Error::other(format!("the store {name:?}: {error}"));
            let store = config.store_ref(&name).map_err(problem)?;
            if let Some((other, ..)) = self.named.iter().find(|(_, known, _)| *known == store) {
                return Err(problem(Error::other(format!("it is the same bucket as {other:?}; keep one of the two"))));
            }
            self.named.push((name, store, config));
        }
        Ok(self)
    }

    /// Makes [`StoreRef::Home`] mean the directory at `path`, which `store` serves.
    pub fn with_home(self, path: &Path, store: Arc<dyn Store>) -> Result<Self> {
        self.register(StoreRef::Home, store);
        Ok(Self { home: Some(local_location(path)?), ..self })
    }

    /// Says that the catalog may have users on other machines, where the same path is another file.
    pub fn with_files_of_its_own(self) -> Self {
        Self { has_own_files: true, ..self }
    }

    /// This machine's name, if any of `sources` is on it alone.
    pub fn host_of(&self, sources: &[Location]) -> Option<String> {
        (self.has_own_files && sources.iter().any(|source| source.store == StoreRef::Local)).then(this_host)
    }

    /// As [`open`](Self::open), but it refuses the files of a `host` that is not this machine.
    pub async fn open_on(&self, name: &StoreRef, host: Option<&str>) -> Result<Arc<dyn Store>> {
        match host.filter(|host| *name == StoreRef::Local && self.has_own_files && *host != this_host()) {
            None => self.open(name).await,
            Some(host) => Err(Error::other(format!(
                "it is on the machine {host}, and this is {}; use a bucket, or set LOGBALE_SHARED_FILES=true if both have the same files",
                this_host()
            ))),
        }
    }

    /// A location as a user would give it: one in the home is one in the file system.
    pub fn outside_home(&self, location: &Location) -> Location {
        self.home
            .as_ref()
            .filter(|_| location.store == StoreRef::Home)
            .map_or_else(|| location.clone(), |home| home.join(&*location.key))
    }

    pub fn is_in_home(&self, location: &Location) -> bool {
        location.store == StoreRef::Home
            || self.home.as_ref().is_some_and(|home| home.covers(&location.store, &location.key))
    }

    /// Serves `name` from `store`.
    pub fn register(&self, name: StoreRef, store: Arc<dyn Store>) {
        self.open.lock().insert(name, store);
    }

    pub async fn open(&self, name: &StoreRef) -> Result<Arc<dyn Store>> {
        if let Some(store) = self.open.lock().get(name) {
            return Ok(store.clone());
        }
        let StoreRef::Bucket { service, bucket, endpoint } = name else {
            return Err(Error::other(format!("this process has no store {:?}", String::from(name.clone()))));
        };
        let config = match self.named.iter().find(|(_, store, _)| store == name) {
            Some((.., config)) => config.clone(),
            None => StoreConfig { service: *service, ..StoreConfig::default() },
        };
        let config = StoreConfig { endpoint: endpoint.clone(), ..config }.with_keys_from_environment()?;
        let (outages, timeout) = (self.outages.clone(), self.timeout);
        let store: Arc<dyn Store> = match service {
            Service::Azure => Arc::new(Azure::new(bucket, &config, outages, timeout)?),
            _ if config.access_key_id.is_some() => Arc::new(S3::new(bucket, &config, None, outages, timeout)),
            _ => Arc::new(S3::new(bucket, &config, Some(self.aws_defaults().await), outages, timeout)),
        };
        Ok(self.open.lock().entry(name.clone()).or_insert(store).clone())
    }

    /// The location that `text` names: `s3://`, `az://` or `gs://` with a bucket and a prefix, or a local path.
    pub async fn resolve(&self, text: &OsStr) -> Result<Location> {
        let is_scheme = |scheme: &str| !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let (scheme, rest) = text.to_str().and_then(|text| text.split_once(':')).unwrap_or_default();
        let (service, rest) = match (Service::of_scheme(scheme), rest.strip_prefix("//")) {
            (Some(service), Some(rest)) => (service, rest),
            (Some(_), None) => {
                let advice =
                    format!("a bucket's location starts with {scheme}://, and a local path of that name with ./");
                return Err(Error::other(advice));
            }
            (None, Some(_)) if is_scheme(scheme) => {
                return Err(Error::other(format!(
                    "{scheme}:// is not supported; give s3://, az://, gs:// or a local path"
                )));
            }
            (None, _) => return local_location(Path::new(text)),
        };
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        let store = match self.named.iter().find(|(known, _, config)| known == name && config.service == service) {
            Some((_, store, _)) => store.clone(),
            None if service == Service::S3 => {
                let endpoint = s3::default_endpoint(self.aws_defaults().await);
                StoreConfig { endpoint, ..StoreConfig::default() }.store_ref(name)?
            }
            None => StoreConfig::from_environment(service).store_ref(name)?,
        };
        Ok(Location { store, key: key.into() })
    }

    /// The S3 bucket `name`: at `endpoint`, or else as `s3://` means it.
    pub async fn bucket(&self, name: &str, endpoint: Option<String>) -> Result<StoreRef> {
        let store = StoreConfig { endpoint: endpoint.clone(), ..StoreConfig::default() }.store_ref(name)?;
        if endpoint.is_some() { Ok(store) } else { Ok(self.resolve(format!("s3://{name}").as_ref()).await?.store) }
    }

    /// The settings that the AWS CLI would use.
    pub async fn aws_defaults(&self) -> &SdkConfig {
        self.aws_defaults.get_or_init(s3::load_defaults).await
    }
}

fn this_host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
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
