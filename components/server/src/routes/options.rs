//! The options that a request for a job and one for a source share, and the spans of time that requests give.

use std::collections::BTreeMap;
use std::time::Duration;

use logbale_ingest::Request;
use logbale_service::requests::{self, CleanupChoices, OutputChoices};
use logbale_task_io::{Reach, Selection, Storage};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Server;
use crate::problem::Result;

/// What is left out is as the service's settings have it.
#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Options {
    /// The directory under which the dataset has its directory of archives.
    to: Option<String>,
    #[schema(minimum = 1, maximum = 19)]
    level: Option<i64>,
    /// How many bytes of logs go into one archive.
    target_archive_size: Option<u64>,
    timestamp_key: Option<String>,
    unstructured: Option<bool>,
    /// For the archives, such as STANDARD_IA, or on Azure their tier.
    #[serde(skip_serializing_if = "Option::is_none")]
    storage_class: Option<String>,
    /// The key that S3 is to encrypt the archives and the files beside them with.
    #[serde(skip_serializing_if = "Option::is_none")]
    sse_kms_key_id: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    tags: BTreeMap<String, String>,
    /// Regular expressions on the path below a source. If there are any, an object must match one.
    include: Vec<String>,
    exclude: Vec<String>,
    /// Delete each source once its archive has been read back, if it is still the version that was archived.
    delete_sources: bool,
    /// Delete compressed sources too.
    accept_recompression: bool,
    /// Declares that no key or file is ever written again, on a server or shared file system that gives no proof.
    write_once: bool,
    /// How long a local file must have gone unmodified.
    quiet_seconds: Option<u32>,
}

pub fn seconds(given: Option<u32>) -> Option<Duration> {
    given.map(|seconds| Duration::from_secs(seconds.into()))
}

impl Options {
    pub fn quiet_for(&self) -> Option<Duration> {
        seconds(self.quiet_seconds)
    }

    pub fn has_filters(&self) -> bool {
        !self.include.is_empty() || !self.exclude.is_empty()
    }

    pub fn deletes_sources(&self) -> bool {
        self.delete_sources
    }
}

impl Server {
    /// The request, if it names only what is allowed and its stores could serve it.
    pub(super) async fn request(
        &self,
        sources: &[String],
        reach: Reach,
        dataset: Option<&str>,
        options: &Options,
    ) -> Result<Request> {
        let mut selection = Selection {
            sources: Vec::new(),
            host: None,
            reach,
            include: options.include.clone(),
            exclude: options.exclude.clone(),
        };
        for source in sources {
            selection.sources.push(self.locate_allowed(source).await?);
        }
        let output = OutputChoices {
            to: match &options.to {
                Some(to) => Some(self.locate_allowed(to).await?),
                None => None,
            },
            target_archive_size: options.target_archive_size,
            level: options.level,
            timestamp_key: options.timestamp_key.clone(),
            unstructured: options.unstructured,
            storage: Storage {
                class: options.storage_class.clone(),
                kms_key_id: options.sse_kms_key_id.clone(),
                tags: options.tags.clone(),
            },
        };
        let &Options { delete_sources, write_once, accept_recompression, .. } = options;
        let cleanup =
            CleanupChoices { delete_sources, write_once, accept_recompression, quiet_for: options.quiet_for() };
        let (dataset, output) = (dataset.unwrap_or(self.dataset.as_str()).to_owned(), output.over(self.output.clone()));
        let request = requests::checked(&self.query.stores, selection, dataset, output, cleanup)?;
        // The service's own destination was probed when it started.
        if options.delete_sources || options.to.is_some() {
            request.probe(&self.query.stores).await?;
        }
        Ok(request)
    }
}
