//! Turns what a user types into a location, and a store's name into a client with its credentials.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use aws_config::SdkConfig;
use logbale_runtime::Outages;
use logbale_task_io::{Key, Location, Service, Storage, StoreRef};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::azure::Azure;
use crate::s3::{self, S3, Transport};
use crate::{Directory, Error, Result, Store, StoreConfig};

/// Every store that a process can reach, each opened once.
pub struct Stores {
    named: Vec<(String, StoreRef, StoreConfig)>,
    open: Mutex<HashMap<StoreRef, Arc<dyn Store>>>,
    /// What was piped in, by the version that its object has.
    pub(crate) piped: Mutex<HashMap<String, Arc<dyn Store>>>,
    home: Option<Location>,
    /// The names that this machine goes by, its own first, if the catalog tells machines apart.
    machine: Vec<String>,
    aws_transport: OnceCell<Transport>,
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
            piped: Mutex::default(),
            home: None,
            machine: Vec::new(),
            aws_transport: OnceCell::new(),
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
    /// This one is called `name`. Jobs and sources that name it by its host name are its own too.
    pub fn on_machine(self, name: String) -> Self {
        Self { machine: vec![name, host_name()], ..self }
    }

    pub fn machine_names(&self) -> &[String] {
        &self.machine
    }

    /// This machine's name, if any of `sources` is on it alone.
    pub fn host_of(&self, sources: &[Location]) -> Option<String> {
        self.machine.first().filter(|_| sources.iter().any(|source| source.store == StoreRef::Local)).cloned()
    }

    /// Whether files that are said to be on `host` are within this process's reach.
    pub fn reaches(&self, host: Option<&str>) -> bool {
        self.machine.is_empty() || host.is_none_or(|host| self.machine.iter().any(|name| name == host))
    }

    /// The machine that `store` is on, if that is another.
    pub fn other_machine<'a>(&self, store: &'a StoreRef) -> Option<&'a str> {
        match (store, self.machine.first()) {
            (StoreRef::Machine(name), Some(own)) if name != own => Some(name),
            _ => None,
        }
    }

    /// The store by which the catalog knows the objects that this process finds in `store`.
    pub fn as_listed(&self, store: &StoreRef) -> StoreRef {
        self.machine
            .first()
            .filter(|_| *store == StoreRef::Local)
            .cloned()
            .map_or_else(|| store.clone(), StoreRef::Machine)
    }

    /// The reverse of [`as_listed`](Self::as_listed): this machine's files need no name.
    pub fn as_seen_here(&self, store: &StoreRef) -> StoreRef {
        match store {
            StoreRef::Machine(name) if self.machine.first() == Some(name) => StoreRef::Local,
            other => other.clone(),
        }
    }

    /// As [`open`](Self::open), but it refuses the files of a `host` that is not this machine.
    pub async fn open_on(&self, name: &StoreRef, host: Option<&str>) -> Result<Arc<dyn Store>> {
        match host.filter(|_| name.is_file_system() && !self.reaches(host)) {
            None => self.open(name).await,
            Some(host) => Err(self.elsewhere(host)),
        }
    }

    fn elsewhere(&self, host: &str) -> Error {
        Error::other(format!(
            "it is on the machine {host}, and this is {}; run logbale there, set LOGBALE_MACHINE={host} if this is that machine, \
            or set LOGBALE_SHARED_FILES=true if both have the same files",
            self.machine[0]
        ))
    }

    /// A location as a user would give it: one in the home, or on this machine, is a plain path.
    pub fn as_typed(&self, location: &Location) -> Location {
        match self.home.as_ref().filter(|_| location.store == StoreRef::Home) {
            Some(home) => home.join(&*location.key),
            None => Location::new(&self.as_seen_here(&location.store), &location.key),
        }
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
        if let Some(machine) = self.other_machine(name) {
            return Err(self.elsewhere(machine));
        }
        if let Some(store) = self.open.lock().get(if name.is_file_system() { &StoreRef::Local } else { name }) {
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
            Service::Gcs => Arc::new(S3::new(bucket, &config, &Transport::default(), None, outages, timeout)),
            Service::S3 => {
                let defaults = if config.access_key_id.is_some() { None } else { Some(self.aws_defaults().await?) };
                Arc::new(S3::new(bucket, &config, self.aws_transport().await?, defaults, outages, timeout))
            }
        };
        Ok(self.open.lock().entry(name.clone()).or_insert(store).clone())
    }

    /// As [`open`](Self::open), for uploads that are to be stored as `storage` asks.
    pub async fn open_as(&self, name: &StoreRef, storage: &Storage) -> Result<Arc<dyn Store>> {
        let store = self.open(name).await?;
        Ok(store.storing_as(storage).unwrap_or(store))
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
                let endpoint = s3::default_endpoint(self.aws_defaults().await?);
                StoreConfig { endpoint, ..StoreConfig::default() }.store_ref(name)?
            }
            None => StoreConfig::from_environment(service).store_ref(name)?,
        };
        Ok(Location { store, key: key.into() })
    }

    /// As [`resolve`](Self::resolve), for where archived objects came from. That may be `file://MACHINE/PATH`.
    pub async fn resolve_origin(&self, text: &OsStr) -> Result<Location> {
        let on_machine = text.to_str().and_then(|text| text.strip_prefix("file://"));
        match on_machine.map(|rest| rest.split_once('/').unwrap_or((rest, ""))) {
            Some((name, path)) if !name.is_empty() => {
                Ok(Location { store: StoreRef::Machine(name.to_owned()), key: path.trim_end_matches('/').into() })
            }
            _ => self.resolve(text).await,
        }
    }

    /// The S3 bucket `name`: at `endpoint`, or else as `s3://` means it.
    pub async fn bucket(&self, name: &str, endpoint: Option<String>) -> Result<StoreRef> {
        let store = StoreConfig { endpoint: endpoint.clone(), ..StoreConfig::default() }.store_ref(name)?;
        if endpoint.is_some() { Ok(store) } else { Ok(self.resolve(format!("s3://{name}").as_ref()).await?.store) }
    }

    /// The settings that the AWS CLI would use.
    pub async fn aws_defaults(&self) -> Result<&SdkConfig> {
        let transport = self.aws_transport().await?;
        Ok(self.aws_defaults.get_or_init(|| transport.load_defaults()).await)
    }

    async fn aws_transport(&self) -> Result<&Transport> {
        self.aws_transport.get_or_try_init(Transport::load).await
    }
}

pub fn host_name() -> String {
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
