//! The components wired together in the test's process, over a store in memory.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use logbale_catalog::{Catalog, DatasetChange, Job, NewJob};
use logbale_cleaner::{Chores, Cleaner, Report};
use logbale_coordinator::{Coordinator, JobSubmitter, RunnerOptions};
use logbale_examples::{Kind, log};
use logbale_ingest::{Ingest, Request, open_job};
use logbale_query::search::{GrepOptions, Kql, Matcher, Pattern, Row, Search, Searched};
use logbale_query::{Query, Scope, Versions};
use logbale_runner_embedded::EmbeddedRunner;
use logbale_runtime::Cores;
use logbale_store::{Memory, Stores};
use logbale_task_io::{DatasetName, JobId, Location, OutputConfig, Selection, SourceCleanup, StoreRef};
use logbale_worker::Worker;
use tempfile::TempDir;

use super::database::new_database;
use super::{Backdoor, QUICK, quick_outages};

pub struct Rig {
    scratch: Arc<TempDir>,
    database: Option<String>,
    pub catalog: Catalog,
    pub stores: Arc<Stores>,
    pub memory: Memory,
    pub output: OutputConfig,
    pub options: RunnerOptions,
    pub dataset: String,
    pub cleanup: Option<SourceCleanup>,
}

pub fn in_memory(key: &str) -> Location {
    Location { store: StoreRef::Custom("memory".to_owned()), key: key.into() }
}

pub fn kql(query: &str) -> Matcher {
    Matcher::Records(Kql::new(query, false).unwrap().into())
}

pub fn lines_with(pattern: &str, options: GrepOptions) -> Matcher {
    Matcher::Lines(Pattern::new(&[pattern.to_owned()], options).unwrap().into())
}

impl Rig {
    pub async fn new() -> Self {
        Self::open(Arc::new(tempfile::tempdir().unwrap()), new_database(), Memory::new(quick_outages())).await
    }

    /// On the catalog in `database`, or else the SQLite one that `scratch` has, or a new one.
    pub async fn in_directory(scratch: TempDir, database: Option<String>) -> Self {
        Self::open(Arc::new(scratch), database, Memory::new(quick_outages())).await
    }

    /// With `count` logs of 10 kB under `logs/`, and an archive size that puts two in each task.
    pub async fn with_logs(count: u64) -> Self {
        let rig = Self::new().await;
        (0..count).for_each(|index| rig.put(&format!("logs/{index}.log"), log(Kind::Java, index, 10_000)));
        rig
    }

    /// As another process would be: the same catalog and store, and another owner.
    pub async fn sibling(&self) -> Self {
        Self::open(self.scratch.clone(), self.database.clone(), self.memory.clone()).await
    }

    async fn open(scratch: Arc<TempDir>, database: Option<String>, memory: Memory) -> Self {
        let catalog = match &database {
            Some(url) => Catalog::open_server(url, Duration::from_secs(10), quick_outages()).await.unwrap(),
            None => Catalog::open_sqlite(&scratch.path().join("catalog.db"), quick_outages()).await.unwrap(),
        };
        let stores = Arc::new(Stores::new(quick_outages()));
        stores.register(in_memory("").store, Arc::new(memory.clone()));
        let output = OutputConfig { target_archive_size: 25_000, ..OutputConfig::new(in_memory("archives")) };
        Self {
            scratch,
            database,
            catalog,
            stores,
            memory,
            output,
            dataset: "default".to_owned(),
            cleanup: None,
            options: RunnerOptions { poll: QUICK, ..RunnerOptions::default() },
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().canonicalize().unwrap().join(name)
    }

    pub async fn backdoor(&self) -> Backdoor {
        Backdoor::open(self.database.as_deref(), &self.path("catalog.db")).await
    }

    pub fn put(&self, key: &str, bytes: impl Into<Bytes>) {
        self.memory.insert(key.into(), bytes.into());
    }

    pub fn ingest(&self) -> Ingest {
        Ingest {
            catalog: self.catalog.clone(),
            stores: self.stores.clone(),
            own_files: Vec::new(),
            on_skip: Arc::new(drop),
        }
    }

    /// A pending job over `sources`, listed already.
    pub async fn listed_job(&self, sources: &[&str]) -> JobId {
        let selection =
            Selection { sources: sources.iter().map(|source| in_memory(source)).collect(), ..Selection::default() };
        let request = Request::new(selection, self.dataset.clone(), self.output.clone()).unwrap();
        let request = self
            .cleanup
            .into_iter()
            .fold(request, |request, terms| request.deleting_sources(terms, &self.stores).unwrap());
        let id = open_job(&self.catalog, &NewJob::new(request.config().clone())).await.unwrap().id;
        self.ingest().list(id).await.unwrap();
        id
    }

    pub fn worker(&self) -> Worker {
        Worker::new(self.catalog.clone(), self.stores.clone(), Cores::new(2.try_into().unwrap()))
    }

    pub fn runner(&self) -> Arc<EmbeddedRunner<Worker>> {
        Arc::new(EmbeddedRunner::new(self.catalog.clone(), self.worker(), QUICK))
    }

    pub fn coordinator<S: JobSubmitter>(&self, submitter: Arc<S>) -> Coordinator<S> {
        Coordinator::new(self.catalog.clone(), submitter, Arc::new(self.options.clone()))
    }

    pub async fn run(&self, id: JobId) -> Job {
        let runner = self.runner();
        let job = self.coordinator(runner.clone()).run_job(id).await.unwrap();
        runner.drain().await;
        job
    }

    pub async fn compress(&self, sources: &[&str]) -> Job {
        self.run(self.listed_job(sources).await).await
    }

    pub async fn retry(&self, old: JobId) -> Job {
        let id = self.catalog.create_job(&self.ingest().retry_of(old).await.unwrap()).await.unwrap();
        self.ingest().list(id).await.unwrap();
        self.run(id).await
    }

    pub async fn set_dataset(
        &self,
        name: &DatasetName,
        zone: Option<&str>,
        retain: Option<Option<Duration>>,
        grace: Option<Duration>,
    ) -> logbale_catalog::Result<()> {
        self.catalog.set_dataset(name, &DatasetChange { zone, retain, grace, ..DatasetChange::default() }).await
    }

    pub fn cleaner(&self) -> Cleaner {
        Cleaner::new(self.query(), Duration::from_secs(60))
    }

    pub async fn clean(&self) -> Report {
        let report = Default::default();
        self.cleaner().run_cycle(Chores::Everything, &report).await.unwrap();
        report.into_inner()
    }

    /// Each failed object's key and reason.
    pub async fn failures(&self, job: JobId) -> BTreeMap<String, String> {
        let notes = self.catalog.notes(job, None, 1000).await.unwrap().into_iter().filter(|(_, note)| note.failed);
        notes.map(|(location, note)| (location.key.to_string(), note.message)).collect()
    }

    pub fn query(&self) -> Query {
        Query::new(self.catalog.clone(), self.stores.clone(), Cores::all())
    }

    /// The rows of a search that reads all that it should, and how it ended.
    pub async fn search(&self, search: Search) -> (Vec<Row>, Searched) {
        let scope = Scope { dataset: self.dataset.parse().unwrap(), source: None, versions: Versions::All };
        let (mut results, mut rows) = (self.query().search(&scope, search).await.unwrap(), Vec::new());
        while let Some(more) = results.next().await.unwrap() {
            rows.extend(more);
        }
        let searched = results.finish();
        assert!(searched.failures.is_empty(), "{:?}", searched.failures);
        (rows, searched)
    }

    /// The newest archived content of each key.
    pub async fn archived(&self) -> BTreeMap<String, Bytes> {
        let (query, scope, mut archived) = (self.query(), Scope::default(), BTreeMap::new());
        for found in query.objects(&scope).try_collect::<Vec<_>>().await.unwrap() {
            let parts: Vec<_> = query.content(&found).try_collect().await.unwrap();
            archived.insert(found.object.meta.key.to_string(), parts.concat().into());
        }
        archived
    }

    /// What the store holds under `prefix`.
    pub fn stored(&self, prefix: &str) -> BTreeMap<String, Bytes> {
        let contents = self.memory.contents().into_iter().map(|(key, bytes)| (key.to_string(), bytes));
        contents.filter(|(key, _)| key.starts_with(prefix)).collect()
    }

    /// Cleans, and checks that no leftover remains in the catalog or the store.
    pub async fn assert_tidy(&self) {
        assert_eq!(self.clean().await.failed, 0);
        let mut backdoor = self.backdoor().await;
        backdoor.assert_tidy().await;
        backdoor
            .assert_stored(self.stored("archives/").into_keys().map(|key| key.replace("archives/default/", "")))
            .await;
    }

    /// Checks that everything under `logs/` is archived once, with nothing left over.
    pub async fn assert_all_archived_once(&self) {
        assert!(self.archived().await == self.stored("logs/"), "what is archived differs from the logs");
        self.assert_tidy().await;
    }
}
