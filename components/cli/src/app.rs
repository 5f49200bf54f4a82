//! Wires the components together.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use logbale_catalog::Catalog;
use logbale_query::Query;
use logbale_runtime::Outages;
use logbale_store::{Directory, Store, Stores, local_location};
use logbale_task_io::{Location, StoreRef};
use tokio::sync::OnceCell;

use crate::problem::{hinted, usage};
use crate::settings::{CONFIG_FILE, Settings, expand_tilde, positive};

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
        let home = Arc::new(Directory::new(settings.home.clone()));
        stores.register(StoreRef::Home, home.clone());
        Ok(Self { settings, outages, stores: Arc::new(stores), home, catalog: OnceCell::new() })
    }

    pub async fn locate(&self, text: &OsStr) -> Result<Location> {
        let expanded = Some(Path::new(text)).filter(|path| path.starts_with("~") && !path.exists()).map(expand_tilde);
        self.stores.resolve(expanded.as_ref().map_or(text, |path| path.as_os_str())).await.map_err(usage)
    }

    /// A location as a user can paste it.
    pub fn show(&self, location: &Location) -> String {
        match location.store {
            StoreRef::Home => self.settings.home.join(OsStr::from_bytes(&location.key)).display().to_string(),
            _ => location.to_string(),
        }
    }

    /// The catalog and the files of settings, which a source may happen to hold.
    pub fn own_files(&self) -> Result<Vec<Location>> {
        let catalog = &self.settings.catalog;
        let mut files = vec![
            local_location(&self.settings.home.join(CONFIG_FILE))?,
            local_location(&catalog.with_extension("owners"))?,
        ];
        files.push(local_location(Path::new(".env"))?);
        let catalog = local_location(catalog)?;
        files.extend(
            ["", "-wal", "-shm", "-journal"]
                .map(|suffix| Location::new(&catalog.store, &catalog.key.with_suffix(suffix))),
        );
        Ok(files)
    }

    /// Opens the catalog, and first makes it and the home if they are not there.
    pub async fn create_catalog(&self) -> Result<&Catalog> {
        let failed = || format!("cannot make the home {}", self.settings.home.display());
        self.home.create_root().with_context(failed)?;
        self.home.sync().await.with_context(failed)?;
        self.open_catalog().await
    }

    pub fn has_catalog(&self) -> bool {
        self.settings.catalog.try_exists().unwrap_or(true)
    }

    pub async fn catalog(&self) -> Result<&Catalog> {
        if !self.has_catalog() {
            let cause = format!("there is no catalog at {}", self.settings.catalog.display());
            return Err(hinted(
                cause,
                "give the --home that `compress` ran with; if the catalog is lost, `logbale rebuild` restores it",
            ));
        }
        self.open_catalog().await
    }

    async fn open_catalog(&self) -> Result<&Catalog> {
        let path = &self.settings.catalog;
        let opened = self.catalog.get_or_try_init(|| Catalog::open_sqlite(path, self.outages.clone())).await;
        opened.with_context(|| format!("cannot open {}", path.display()))
    }

    pub async fn query(&self) -> Result<Query> {
        Ok(Query {
            catalog: self.catalog().await?.clone(),
            stores: self.stores.clone(),
            cores: self.settings.cores.clone(),
        })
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
