//! The options that a request for a job and one for a source share, and the spans of time that requests give.

use std::time::Duration;

use logbale_ingest::Request;
use logbale_task_io::{OutputConfig, Reach, Selection, SourceCleanup};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Service;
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
    /// Regular expressions on the path below a source. If there are any, an object must match one.
    include: Vec<String>,
    exclude: Vec<String>,
    /// Delete each source once its archive has been read back, if it is still the version that was archived.
    delete_sources: bool,
    /// Delete compressed sources too.
    accept_recompression: bool,
    /// Declares that no key or file is ever written again, where logbale cannot make sure of that itself.
    write_once: bool,
    /// How long a local file must have gone unmodified.
    quiet_seconds: Option<u32>,
}

pub fn seconds(given: Option<u32>, default: Duration) -> Duration {
    given.map_or(default, |seconds| Duration::from_secs(seconds.into()))
}

impl Options {
    pub fn quiet_for(&self, default: Duration) -> Duration {
        seconds(self.quiet_seconds, default)
    }

    pub fn has_filters(&self) -> bool {
        !self.include.is_empty() || !self.exclude.is_empty()
    }

    pub fn deletes_sources(&self) -> bool {
        self.delete_sources
    }
}

impl Service {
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
        selection.host = self.query.stores.host_of(&selection.sources);
        let output = OutputConfig {
            destination: match &options.to {
                Some(to) => self.locate_allowed(to).await?,
                None => self.output.destination.clone(),
            },
            target_archive_size: options.target_archive_size.unwrap_or(self.output.target_archive_size),
            compression_level: options.level.unwrap_or(self.output.compression_level),
            timestamp_key: options.timestamp_key.clone().or_else(|| self.output.timestamp_key.clone()),
            unstructured: options.unstructured.unwrap_or(self.output.unstructured),
        };
        let mut request = Request::new(selection, dataset.unwrap_or(self.dataset.as_str()).to_owned(), output)?;
        if options.delete_sources {
            let (write_once, accept_recompression) = (options.write_once, options.accept_recompression);
            let quiet_for = options.quiet_for(SourceCleanup::default().quiet_for);
            request = request
                .deleting_sources(SourceCleanup { write_once, accept_recompression, quiet_for }, &self.query.stores)?;
        }
        // The service's own destination was probed when it started.
        if options.delete_sources || options.to.is_some() {
            request.probe(&self.query.stores).await?;
        }
        Ok(request)
    }
}
