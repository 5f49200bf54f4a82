//! Wires the components together.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use logbale_catalog::{Catalog, Reserve};
use logbale_cleaner::Cleaner;
use logbale_ingest::{Ingest, Skipped};
use logbale_query::Query;
use logbale_runtime::Outages;
use logbale_server::Tokens;
use logbale_store::{Directory, Store, Stores, local_location};
use logbale_task_io::{Key, Location, StoreRef};
use secrecy::ExposeSecret;
use tokio::sync::OnceCell;

use crate::machine::MACHINE_FILE;
use crate::problem::{hinted, usage};
use crate::settings::{CONFIG_FILE, Database, Settings, expand_tilde, positive};

/// A store that takes this long over a batch of deletes is left for the next cycle.
const CLEANER_PATIENCE: Duration = Duration::from_secs(120);

pub struct App {
    pub settings: Settings,
    pub outages: Outages,
    pub stores: Arc<Stores>,
    home: Arc<Directory>,
    catalog: OnceCell<Catalog>,
}

impl App {
    /// Changes nothing on disk.
    pub fn new(settings: Settings) -> Result<Self> {
        let outages = Outages::default();
        let in_config = |error| usage(format!("{}: {error}", settings.home.join(CONFIG_FILE).display()));
        let mut stores = Stores::new(outages.clone()).with_named(settings.file.stores.clone()).map_err(in_config)?;
        if let Some(timeout) = settings.file.store_timeout {
            stores = stores.with_timeout(positive("store_timeout", timeout)?);
        }
        if let Some(name) = &settings.machine {
            stores = stores.on_machine(name.clone());
        }
        let home = Arc::new(Directory::new(settings.home.clone()));
        let stores = stores.with_home(&settings.home, home.clone())?;
        Ok(Self { settings, outages, stores: Arc::new(stores), home, catalog: OnceCell::new() })
    }

    pub async fn locate(&self, text: &OsStr) -> Result<Location> {
        let expanded = Some(Path::new(text)).filter(|path| path.starts_with("~") && !path.exists()).map(expand_tilde);
        self.stores.resolve(expanded.as_ref().map_or(text, |path| path.as_os_str())).await.map_err(usage)
    }

    /// Where archived objects came from.
    pub async fn locate_origin(&self, text: &OsStr) -> Result<Location> {
        if text.as_encoded_bytes().starts_with(b"file://") {
            return self.stores.resolve_origin(text).await.map_err(usage);
        }
        self.locate(text).await
    }

    /// A location as a user can paste it.
    pub fn show(&self, location: &Location) -> String {
        self.stores.as_typed(location).to_string()
    }

    /// A location from `logbale.toml`, where a relative path starts from the home.
    pub async fn locate_from_home(&self, text: &str) -> Result<Location> {
        let path = self.settings.home.join(text);
        self.locate(if text.contains("://") || text.starts_with('~') { text.as_ref() } else { path.as_os_str() }).await
    }

    /// Fails if Temporal's workers could not reach `location`.
    pub fn require_shared(&self, location: &Location) -> Result<()> {
        if self.settings.temporal.is_none() || self.settings.shared_files || location.store != StoreRef::Local {
            return Ok(());
        }
        Err(usage(format!(
            "{location} is on this machine, and Temporal's workers may be on others; use a bucket for sources and for --to, \
            or set LOGBALE_SHARED_FILES=true if every machine has the same files at that path"
        )))
    }

    /// The catalog, the tokens and the files of settings, which a source may happen to hold.
    pub fn own_files(&self) -> Result<Vec<Location>> {
        let mut files: Vec<_> = Tokens::FILES
            .iter()
            .chain([&CONFIG_FILE, &MACHINE_FILE])
            .map(|name| self.settings.home.join(name))
            .collect();
        files.push(".env".into());
        files.extend(self.settings.file.temporal.key_file.clone());
        if let Database::Sqlite(catalog) = &self.settings.database {
            files.extend([catalog.with_extension("owners"), Reserve::beside(catalog).path()]);
            files.extend(
                ["", "-wal", "-shm", "-journal"]
                    .map(|suffix| [catalog.as_os_str(), suffix.as_ref()].join(OsStr::new("")).into()),
            );
        }
        Ok(files.iter().map(|path| local_location(path)).collect::<Result<_, _>>()?)
    }

    /// Opens the catalog, and first makes it and the home if they are not there.
    pub async fn create_catalog(&self) -> Result<&Catalog> {
        let failed = || format!("cannot make the home {}", self.settings.home.display());
        self.home.create_root().with_context(failed)?;
        if let Some(name) = &self.settings.machine
            && self.home.find(&MACHINE_FILE.into()).await.with_context(failed)?.is_none()
        {
            // Of two processes that start together, one writes it.
            let _ = self.home.put(&MACHINE_FILE.into(), format!("{name}\n").into()).await;
        }
        self.home.sync().await.with_context(failed)?;
        let catalog = self.open_catalog().await?;
        catalog.keep_reserve();
        Ok(catalog)
    }

    /// For a command that can free space: gives it the room that it needs on a full disk.
    pub fn make_room(&self) {
        if let Database::Sqlite(path) = &self.settings.database {
            Reserve::beside(path).release_if_needed();
        }
    }

    /// Where the catalog would be, if it is not there.
    pub fn missing_catalog(&self) -> Option<&Path> {
        match &self.settings.database {
            Database::Sqlite(path) if !path.try_exists().unwrap_or(true) => Some(path),
            _ => None,
        }
    }

    pub fn has_catalog(&self) -> bool {
        self.missing_catalog().is_none()
    }

    pub async fn catalog(&self) -> Result<&Catalog> {
        if let Some(path) = self.missing_catalog() {
            let hint =
                "give the --home that `compress` ran with; if the catalog is lost, `logbale rebuild` restores it";
            return Err(hinted(format!("there is no catalog at {}", path.display()), hint));
        }
        self.open_catalog().await
    }

    async fn open_catalog(&self) -> Result<&Catalog> {
        let open = || async {
            let outages = self.outages.clone();
            match &self.settings.database {
                Database::Sqlite(path) => {
                    Catalog::open_sqlite(path, outages).await.with_context(|| format!("cannot open {}", path.display()))
                }
                Database::Server(url) => Catalog::open_server(url.expose_secret(), self.settings.lease, outages)
                    .await
                    .context("cannot open the catalog"),
            }
        };
        self.catalog.get_or_try_init(open).await
    }

    pub fn ingest(&self, catalog: &Catalog, on_skip: impl Fn(Skipped) + Send + Sync + 'static) -> Result<Ingest> {
        Ok(Ingest {
            catalog: catalog.clone(),
            stores: self.stores.clone(),
            own_files: self.own_files()?,
            on_skip: Arc::new(on_skip),
        })
    }

    /// The location by which the catalog knows `key` in the home. Processes that share a database server have homes of their own.
    pub fn in_home(&self, key: Key) -> Location {
        let location = Location { store: StoreRef::Home, key };
        if matches!(self.settings.database, Database::Sqlite(_)) { location } else { self.stores.as_typed(&location) }
    }

    pub async fn query(&self) -> Result<Query> {
        Ok(Query::new(self.catalog().await?.clone(), self.stores.clone(), self.settings.cores.clone()))
    }

    pub async fn cleaner(&self) -> Result<Cleaner> {
        Ok(Cleaner::new(self.query().await?, CLEANER_PATIENCE))
    }

    /// Runs `work`, unless a service that it needs is silent for `limit`.
    pub async fn unless_silent_for<T>(&self, limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            outcome = work => outcome,
            cause = self.outages.lasting(limit) => {
                Err(hinted(format!("gave up after {limit:?}: {cause}"), "check the service and its endpoint, then run the same command again"))
            }
        }
    }

    pub async fn close(&self) {
        if let Some(catalog) = self.catalog.get() {
            // Closing only tidies, so it is not worth waiting for a statement that hangs.
            let _ = tokio::time::timeout(Duration::from_secs(2), catalog.close()).await;
        }
    }
}
