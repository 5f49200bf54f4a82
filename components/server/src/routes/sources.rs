//! The locations that the service keeps archiving.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use logbale_catalog::Source;
use logbale_service::sources::{self, ScheduleChoices};
use logbale_service::views::{BacklogView, SourceView};
use logbale_task_io::{Reach, SourceId};
use serde::Deserialize;
use utoipa::ToSchema;

use super::options::{Options, seconds};
use super::{Page, Paging, page_size};
use crate::problem::{Body, Parameters, Part, Result};
use crate::{Server, Shared};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSource {
    location: String,
    dataset: Option<String>,
    /// The URL of an SQS queue that gets the location's S3 events.
    queue: Option<String>,
    /// Between looks for new keys, unless there is a queue.
    scan_seconds: Option<u32>,
    /// Between listings of every key.
    rescan_seconds: Option<u32>,
    /// Objects become a job once they hold this many bytes, or the first has waited `batch_seconds`.
    batch_bytes: Option<u64>,
    batch_seconds: Option<u32>,
    #[serde(default)]
    options: Options,
}

impl Server {
    async fn source_view(&self, source: &Source) -> Result<SourceView> {
        Ok(sources::describe(&self.query.catalog, &self.query.stores, source).await?)
    }
}

/// List sources, with their backlog, lag and last error
#[utoipa::path(get, path = "/api/v1/sources", tag = "sources", responses((status = OK, description = "All of them.", body = Page<SourceView>)))]
pub async fn list_sources(State(service): Shared) -> Result<Json<Page<SourceView>>> {
    let mut items = Vec::new();
    for source in service.query.catalog.sources().await? {
        items.push(service.source_view(&source).await?);
    }
    Ok(Json(Page { items, next: None }))
}

/// Keep archiving a location
///
/// Adding the same source again gives the first.
#[utoipa::path(post, path = "/api/v1/sources", tag = "sources", request_body = NewSource,
    responses((status = CREATED, description = "The source.", body = SourceView)))]
pub async fn add_source(State(service): Shared, Body(new): Body<NewSource>) -> Result<(StatusCode, Json<SourceView>)> {
    new.queue.as_deref().map(|url| service.allowed.require_queue(url)).transpose()?;
    let catalog = &service.query.catalog;
    let schedule = ScheduleChoices {
        scan_every: seconds(new.scan_seconds),
        rescan_every: seconds(new.rescan_seconds),
        batch_size: new.batch_bytes,
        batch_age: seconds(new.batch_seconds),
        quiet_for: new.options.quiet_for(),
    };
    let request = service.request(&[new.location], Reach::Covered, new.dataset.as_deref(), &new.options).await?;
    let id = catalog.add_source(&request.into_source(&service.query.stores, new.queue, schedule.into()).await?).await?;
    Ok((StatusCode::CREATED, Json(service.source_view(&catalog.source(id).await?).await?)))
}

/// Show a source
#[utoipa::path(get, path = "/api/v1/sources/{id}", tag = "sources", params(("id" = i64, Path)),
    responses((status = OK, description = "The source.", body = SourceView)))]
pub async fn show_source(State(service): Shared, Part(id): Part<SourceId>) -> Result<Json<SourceView>> {
    Ok(Json(service.source_view(&service.query.catalog.source(id).await?).await?))
}

/// Stop archiving a location
///
/// Its jobs go on, and its archives stay.
#[utoipa::path(delete, path = "/api/v1/sources/{id}", tag = "sources", params(("id" = i64, Path)),
    responses((status = NO_CONTENT, description = "It is removed.")))]
pub async fn remove_source(State(service): Shared, Part(id): Part<SourceId>) -> Result<StatusCode> {
    service.query.catalog.remove_source(id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List the objects that a source has found and are not archived yet, with why if a job has left them
#[utoipa::path(get, path = "/api/v1/sources/{id}/objects", tag = "sources", params(("id" = i64, Path), Paging),
    responses((status = OK, description = "A page.", body = Page<BacklogView>)))]
pub async fn list_backlog(
    State(service): Shared,
    Part(id): Part<SourceId>,
    Parameters(paging): Parameters<Paging>,
) -> Result<Json<Page<BacklogView>>> {
    let (catalog, limit) = (&service.query.catalog, page_size(paging.limit)?);
    let objects =
        catalog.source_objects(catalog.source(id).await?.id, false, paging.cursor.unwrap_or(0), limit).await?;
    Ok(Json(Page::of(
        &objects,
        limit,
        |(object, _)| object.id.0,
        |object| BacklogView::new(object, &service.query.stores),
    )))
}
