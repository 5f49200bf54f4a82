//! The requests that make jobs.

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::extract::rejection::BytesRejection;
use axum::http::{HeaderMap, StatusCode};
use logbale_catalog::{JobObject, NewJob};
use logbale_ingest::{JobFile, Named, Request};
use logbale_service::views::JobView;
use logbale_task_io::{JobId, Location, ObjectId, Reach, Selection, StoreRef};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::options::Options;
use crate::access::forbidden;
use crate::problem::{Body, Part, Problem, Result};
use crate::{Server, Shared};

const MAX_KEY_LEN: usize = 128;
pub const MAX_SOURCES: usize = 1000;

pub type Made = Result<(StatusCode, Json<JobView>)>;

/// Give `sources` alone, one source with `keys`, or `object_ids`.
#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Submission {
    /// Locations: objects or directories.
    sources: Vec<String>,
    /// Only these objects, by their paths below the source.
    keys: Option<Vec<String>>,
    /// Objects that the catalog knows, by the `version` that listings give.
    object_ids: Option<Vec<i64>>,
    dataset: Option<String>,
    options: Options,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub struct Idempotency {
    /// A request that repeats this key gets the first one's job. If it differs from the first, it is refused.
    #[param(rename = "Idempotency-Key", min_length = 1, max_length = 128)]
    key: Option<String>,
}

impl Idempotency {
    fn of(headers: &HeaderMap) -> Result<Self> {
        let key = headers.get("idempotency-key").map(|value| {
            let key = value.to_str().ok().filter(|key| (1..=MAX_KEY_LEN).contains(&key.len()));
            key.map(|key| format!("key {key}"))
                .ok_or_else(|| Problem::invalid(format!("an idempotency key is 1 to {MAX_KEY_LEN} ASCII characters")))
        });
        Ok(Self { key: key.transpose()? })
    }
}

impl Server {
    /// Queues the job that `make` gives, unless an earlier request with the same key has. `request` is what the key vouches for.
    pub(super) async fn queue(
        &self,
        headers: &HeaderMap,
        request: &[u8],
        make: impl Future<Output = Result<NewJob>>,
    ) -> Made {
        let (catalog, key, request_digest) =
            (&self.query.catalog, Idempotency::of(headers)?.key, blake3::hash(request).to_string());
        if let Some(key) = &key
            && let Some(id) = catalog.requested_job(key, &request_digest).await?
        {
            return Ok((StatusCode::OK, self.job_view(id).await?));
        }
        let new = make.await?;
        let id =
            catalog.queue_job(&NewJob { request_key: key.unwrap_or(new.request_key), request_digest, ..new }).await?;
        Ok((StatusCode::CREATED, self.job_view(id).await?))
    }

    /// Nothing is looked up in a store, or told of an id, unless it is allowed.
    async fn job_of(&self, request: &Request, named: Option<Named>, warning: &mut Option<String>) -> Result<NewJob> {
        match (&named, request.sources()) {
            (Some(Named::Keys(keys)), [source]) => {
                self.require_objects(keys.iter().map(|key| Location::new(&source.store, key)).collect()).await?;
            }
            (Some(Named::Ids { ids, .. }), _) => {
                for object in self.query.catalog.objects_by_id(ids).await? {
                    let allowed = self.allowed.require(&self.where_is(&object), Reach::Named);
                    allowed.map_err(|_| forbidden(format_args!("the object {}", object.id), "allow"))?;
                }
            }
            (_, sources) => {
                sources.iter().try_for_each(|source| self.allowed.require(source, request.reach()))?;
                *warning = request.find_sources(&self.query.stores).await?;
            }
        }
        Ok(self.ingest.new_job(request, named.as_ref()).await?)
    }

    fn where_is(&self, object: &JobObject) -> Location {
        self.query.stores.as_typed(&Location::new(&object.store, &object.meta.key))
    }

    /// Through a symlink, a local key may lead out of what is allowed, or to logbale's own files.
    async fn require_objects(&self, objects: Vec<Location>) -> Result<()> {
        objects.iter().try_for_each(|object| self.allowed.require(object, Reach::Named))?;
        let directories =
            objects.iter().filter(|object| object.store == StoreRef::Local).map(|object| object.key.directory());
        for directory in directories.collect::<std::collections::BTreeSet<_>>() {
            let given = Location::new(&StoreRef::Local, &directory);
            if self.locate(&format!("/{}", String::from_utf8_lossy(&directory))).await? != given {
                return Err(forbidden(format_args!("the symlink on the way to {given}"), "allow"));
            }
        }
        Ok(())
    }

    /// A job from the command line may name anything, so a caller can retry it only if they could have made it.
    async fn retry_of(&self, id: JobId) -> Result<NewJob> {
        let (new, catalog) = (self.ingest.retry_of(id).await?, &self.query.catalog);
        if catalog.sources().await?.iter().any(|source| source.config.job == new.config) {
            return Ok(new);
        }
        let Selection { sources, reach, .. } = new.config.selection().cloned().unwrap_or_default();
        if new.config.output.destination != self.output.destination || new.config.work().is_some() {
            self.allowed.require(&new.config.output.destination, Reach::Covered)?;
        }
        if reach != Reach::Named {
            sources.iter().try_for_each(|source| self.allowed.require(source, reach))?;
        }
        let (listed, mut after) = (self.ingest.listed_origin(Some(id)).await?.map_or(id, |job| job.id), None);
        while let page @ [.., (last, _)] = &catalog.unarchived_objects(listed, after).await?[..] {
            self.require_objects(page.iter().map(|(object, _)| self.where_is(object)).collect()).await?;
            after = Some(last.position);
        }
        Ok(new)
    }
}

/// Submit a job
#[utoipa::path(post, path = "/api/v1/jobs", tag = "jobs", params(Idempotency), request_body = Submission, responses(
    (status = CREATED, description = "The new job.", body = JobView),
    (status = OK, description = "The job that this idempotency key made before.", body = JobView),
))]
pub async fn submit_job(State(service): Shared, headers: HeaderMap, Body(submission): Body<Submission>) -> Made {
    let Submission { sources, keys, object_ids, dataset, options } = &submission;
    let mut warning = None;
    let make = async {
        let reach = match (sources.len(), keys, object_ids) {
            (1..=MAX_SOURCES, None, None) => Reach::Covered,
            (1, Some(_), None) if !options.has_filters() => Reach::Named,
            (0, None, Some(_)) if !options.has_filters() && !options.deletes_sources() => Reach::Named,
            _ => {
                return Err(Problem::invalid(format!(
                    "give 1 to {MAX_SOURCES} sources, or one source with keys, or object_ids; \
                    filters go only with sources alone, and delete_sources does not go with object_ids"
                )));
            }
        };
        let request = service.request(sources, reach, dataset.as_deref(), options).await?;
        let named = match (keys, object_ids) {
            (Some(keys), _) => Some(Named::Keys(keys.iter().map(|key| request.sources()[0].key.join(key)).collect())),
            (_, Some(ids)) => Some(Named::Ids { ids: ids.iter().copied().map(ObjectId).collect(), source: None }),
            _ => None,
        };
        service.job_of(&request, named, &mut warning).await
    };
    let (status, Json(job)) =
        service.queue(&headers, &serde_json::to_vec(&submission).unwrap_or_default(), make).await?;
    Ok((status, Json(JobView { warning, ..job })))
}

/// Submit a job in CLP's shape
///
/// The body is JSON, or msgpack inside zstd.
#[utoipa::path(post, path = "/api/v1/job-configs", tag = "jobs", params(Idempotency),
    request_body(content((Object = "application/json"), ("application/zstd"))), responses(
    (status = CREATED, description = "The new job.", body = JobView),
    (status = OK, description = "The job that this idempotency key made before.", body = JobView),
))]
pub async fn submit_job_config(
    State(service): Shared,
    headers: HeaderMap,
    body: std::result::Result<Bytes, BytesRejection>,
) -> Made {
    let body = body?;
    let make = async {
        let file = JobFile::read(&body, &service.query.stores, service.output.clone()).await?;
        let request =
            Request::new(file.selection, file.dataset.unwrap_or_else(|| service.dataset.to_string()), file.output)?;
        service.job_of(&request, file.named, &mut None).await
    };
    service.queue(&headers, &body, make).await
}

/// Make a job of what a failed or killed one left
#[utoipa::path(post, path = "/api/v1/jobs/{id}/retry", tag = "jobs", params(("id" = i64, Path), Idempotency), responses(
    (status = CREATED, description = "The new job.", body = JobView),
    (status = OK, description = "The job that this idempotency key made before.", body = JobView),
))]
pub async fn retry_job(State(service): Shared, Part(id): Part<JobId>, headers: HeaderMap) -> Made {
    service.queue(&headers, format!("retry {id}").as_bytes(), service.retry_of(id)).await
}
