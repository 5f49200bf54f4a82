//! Jobs, datasets, objects and sources as JSON, for the API and for the command line's `--json`.

use jiff::Timestamp;
use logbale_catalog::{
    ArchivedObject, Dataset, DeletionRecord, Failure, Job, JobKind, JobObject, JobStatus, Note, Source, Totals, Waiting,
};
use logbale_records::Times;
use logbale_store::Stores;
use logbale_task_io::{ArchiveWork, Location, StoreRef};
use serde::Serialize;
use utoipa::ToSchema;

/// A time in UTC, to the second.
pub fn time(milliseconds: i64) -> String {
    Timestamp::from_second(milliseconds.div_euclid(1000)).unwrap_or_default().to_string()
}

/// A location with its key as it is, or with escapes if that is not UTF-8.
pub fn name_of(location: &Location) -> String {
    String::from_utf8(location.to_bytes()).unwrap_or_else(|_| location.to_string())
}

#[derive(Serialize, ToSchema)]
#[schema(as = Job)]
pub struct JobView {
    pub job_id: i64,
    pub kind: JobKind,
    pub status: JobStatus,
    /// Why it failed, or what an export could not read.
    pub message: Option<String>,
    /// What holds it up, if it is known that something does.
    pub waiting_for: Option<String>,
    pub dataset: String,
    pub sources: Vec<String>,
    /// The directory of its archives, or of an export's files.
    pub destination: String,
    /// That of an export.
    pub query: Option<String>,
    /// The registered source that made it.
    pub source_id: Option<i64>,
    /// The job that it retries.
    pub retry_of: Option<i64>,
    #[serde(flatten)]
    pub totals: Totals,
    /// What the caller should know before the work starts. Only the reply that makes the job has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    pub created_at: String,
    pub finished_at: Option<String>,
}

impl JobView {
    pub fn new(job: &Job, stores: &Stores) -> Self {
        let host = job.config.host();
        let is_left_for_host = job.owner.is_none() && !job.status.is_terminal() && !stores.reaches(host);
        let host = host.filter(|_| is_left_for_host).map(|host| format!("`logbale serve` on the machine {host}"));
        let (query, to) =
            (job.config.work().map(|ArchiveWork::Export(export)| export.query.clone()), &job.config.output.destination);
        Self {
            waiting_for: job.waiting_for.clone().or(host),
            job_id: job.id.0,
            kind: job.kind,
            status: job.status,
            message: job.message.clone(),
            dataset: job.config.dataset.clone(),
            sources: job
                .config
                .selection()
                .iter()
                .flat_map(|selection| &selection.sources)
                .map(Location::to_string)
                .collect(),
            destination: stores
                .as_typed(&if query.is_some() { to.clone() } else { to.join(&job.config.dataset) })
                .to_string(),
            query,
            source_id: job.source.map(|source| source.0),
            retry_of: job.retry_of.map(|job| job.0),
            totals: job.totals,
            warning: None,
            created_at: time(job.created_ms),
            finished_at: job.finished_ms.map(time),
        }
    }
}

/// Why an object failed, or a warning about one that did not.
#[derive(Serialize, ToSchema)]
#[schema(as = Note)]
pub struct NoteView {
    object: String,
    failed: bool,
    message: String,
}

impl NoteView {
    pub fn new(object: &Location, note: &Note, stores: &Stores) -> Self {
        Self { object: stores.as_typed(object).to_string(), failed: note.failed, message: note.message.clone() }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Sizes {
    /// What the objects took in their source, and how many times smaller the archives are. A bill goes by these.
    source_bytes: u64,
    pub saving: f64,
    uncompressed_bytes: u64,
    compressed_bytes: u64,
    pub ratio: f64,
    pub first_event: Option<String>,
    pub last_event: Option<String>,
}

/// To one decimal place.
pub fn times_smaller(before: u64, after: u64) -> f64 {
    (10.0 * before as f64 / after.max(1) as f64).round() / 10.0
}

impl Sizes {
    pub fn new([source_bytes, uncompressed_bytes, compressed_bytes]: [u64; 3], times: &Times) -> Self {
        let (first_event, last_event) =
            times.range.map(|(first, last)| (time(first / 1000), time(last / 1000))).unzip();
        let [saving, ratio] = [source_bytes, uncompressed_bytes].map(|before| times_smaller(before, compressed_bytes));
        Self { source_bytes, saving, uncompressed_bytes, compressed_bytes, ratio, first_event, last_event }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Dataset)]
pub struct DatasetView {
    dataset: String,
    archives: u64,
    /// Those among them that belong to another catalog, and that nothing deletes.
    archives_foreign: u64,
    objects: u64,
    #[serde(flatten)]
    sizes: Sizes,
    /// The zone of event times that have no offset.
    zone: String,
    /// How long an archive is kept, and from when. Null is for ever.
    retain_seconds: Option<u64>,
    retain_by: logbale_task_io::RetainBy,
    /// How long an expired archive stays in its store.
    grace_seconds: u64,
    /// Why it is under a legal hold, if it is.
    hold: Option<String>,
    /// The field that has a record's time, if one is set.
    timestamp_key: Option<String>,
    time_format: Option<String>,
    /// dmy, mdy or ymd.
    date_order: Option<String>,
    /// Regular expressions whose named groups are fields.
    patterns: Vec<String>,
}

impl From<&Dataset> for DatasetView {
    fn from(dataset: &Dataset) -> Self {
        Self {
            dataset: dataset.name.to_string(),
            archives: dataset.archives,
            archives_foreign: dataset.foreign_archives,
            objects: dataset.objects,
            sizes: Sizes::new([dataset.source_size, dataset.content_size, dataset.size], &dataset.times),
            zone: dataset.zone.as_deref().unwrap_or("UTC").to_owned(),
            retain_seconds: dataset.retain.map(|span| span.as_secs()),
            retain_by: dataset.retain_by,
            grace_seconds: dataset.grace.as_secs(),
            hold: dataset.hold.clone(),
            timestamp_key: dataset.reading.timestamp_key.clone(),
            time_format: dataset.reading.time_format.clone(),
            date_order: dataset.reading.date_order.map(|order| order.to_string()),
            patterns: dataset.reading.patterns.clone(),
        }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Object)]
pub struct ObjectView {
    object: String,
    /// The id of its metadata row.
    version: i64,
    /// In its source.
    size: u64,
    /// Decoded. It is null until the object is archived.
    content_size: Option<u64>,
    modified: String,
}

impl ObjectView {
    pub fn new(
        id: logbale_task_io::ObjectId,
        store: &logbale_task_io::StoreRef,
        meta: &logbale_task_io::ObjectMeta,
    ) -> Self {
        let (object, modified) =
            (name_of(&Location::new(store, &meta.key)), time(meta.modified_ns.div_euclid(1_000_000)));
        Self { object, version: id.0, size: meta.size, content_size: None, modified }
    }
}

impl From<&ArchivedObject> for ObjectView {
    fn from(object: &ArchivedObject) -> Self {
        Self { content_size: Some(object.content_size), ..Self::new(object.id, &object.store, &object.meta) }
    }
}

/// An object that a source has found, and its dataset lacks.
#[derive(Serialize, ToSchema)]
#[schema(as = BacklogObject)]
pub struct BacklogView {
    #[serde(flatten)]
    pub object: ObjectView,
    /// Why the last job left it, if one has, and which job that was.
    pub error: Option<String>,
    pub job_id: Option<i64>,
    /// The first full scan from this time on takes it again.
    pub retry_at: Option<String>,
}

impl BacklogView {
    pub fn new((object, failure): &(JobObject, Option<Failure>), stores: &Stores) -> Self {
        Self {
            object: ObjectView::new(object.id, &stores.as_seen_here(&object.store), &object.meta),
            error: failure.as_ref().map(|failure| failure.cause.clone()),
            job_id: failure.as_ref().map(|failure| failure.job.0),
            retry_at: failure.as_ref().map(|failure| time(failure.retry_ms)),
        }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Source)]
pub struct SourceView {
    source_id: i64,
    pub location: String,
    dataset: String,
    destination: String,
    include: Vec<String>,
    exclude: Vec<String>,
    queue: Option<String>,
    deletes_sources: bool,
    /// The objects that it has found and are not archived yet.
    pub backlog_objects: u64,
    pub backlog_bytes: u64,
    /// Those of them that a job has left.
    failing_objects: u64,
    /// How long ago the oldest of them was found.
    pub lag_seconds: u64,
    seconds_since_scan: Option<u64>,
    /// What is wrong with its scans, its queue or its objects.
    pub last_error: Option<String>,
}

impl SourceView {
    pub(crate) fn new(source: &Source, backlog: &Waiting, stores: &Stores) -> Self {
        let (config, selection) = (&source.config, source.config.selection());
        let failing = backlog.first_failing.as_ref().map(|(object, Failure { job, cause, .. })| {
            let (object, more) = (stores.as_typed(object), backlog.failing - 1);
            let more = if more == 0 { String::new() } else { format!(" and {more} more") };
            format!("job {job} left {object}{more} unarchived: {cause}")
        });
        let store = match selection.host {
            Some(host) if config.location.store.is_file_system() && !stores.reaches(Some(&host)) => {
                StoreRef::Machine(host)
            }
            _ => config.location.store.clone(),
        };
        let errors: Vec<_> = source.errors.iter().cloned().chain(failing).collect();
        Self {
            failing_objects: backlog.failing,
            source_id: source.id.0,
            location: Location::new(&store, &config.location.key).to_string(),
            dataset: config.job.dataset.clone(),
            destination: stores.as_typed(&config.job.output.destination.join(&config.job.dataset)).to_string(),
            include: selection.include,
            exclude: selection.exclude,
            queue: config.queue.clone(),
            deletes_sources: config.job.cleanup.is_some(),
            backlog_objects: backlog.objects,
            backlog_bytes: backlog.bytes,
            lag_seconds: backlog.lag.as_secs(),
            seconds_since_scan: source.since_scan.map(|span| span.as_secs()),
            last_error: (!errors.is_empty()).then(|| errors.join("; ")),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct DeletionView {
    pub deleted_at: String,
    pub dataset: String,
    /// `source` or `archive`.
    pub kind: &'static str,
    pub size: u64,
    pub object: String,
    pub reason: String,
}

impl DeletionView {
    pub fn new(record: &DeletionRecord, stores: &Stores) -> Self {
        Self {
            deleted_at: time(record.deleted_ms),
            dataset: record.dataset.to_string(),
            kind: record.kind.as_str(),
            size: record.size,
            object: name_of(&stores.as_typed(&record.location)),
            reason: record.reason.clone(),
        }
    }
}
