//! Looking at jobs, waiting for them and cancelling them.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use logbale_catalog::{Job, JobStatus};
use logbale_coordinator::{RunnerOptions, wait_until};
use logbale_service::views::{JobView, NoteView};
use logbale_task_io::{JobId, ObjectId};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{Page, Paging, page_size};
use crate::problem::{Parameters, Part, Problem, Result};
use crate::{Server, Shared};

pub const MAX_WAIT: Duration = Duration::from_secs(300);

impl Server {
    pub(super) async fn job_view(&self, id: JobId) -> Result<Json<JobView>> {
        Ok(Json(JobView::new(&self.query.catalog.job(id).await?, &self.query.stores)))
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    #[param(inline)]
    status: Option<JobStatus>,
    /// The `next` of the page before.
    cursor: Option<i64>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
}

/// List jobs, newest first
#[utoipa::path(get, path = "/api/v1/jobs", tag = "jobs", params(Listing), responses((status = OK, description = "A page.", body = Page<JobView>)))]
pub async fn list_jobs(
    State(service): Shared,
    Parameters(listing): Parameters<Listing>,
) -> Result<Json<Page<JobView>>> {
    let limit = page_size(listing.limit)?;
    let jobs = service.query.catalog.jobs(listing.status, listing.cursor.map(JobId), limit).await?;
    Ok(Json(Page::of(&jobs, limit, |job| job.id.0, |job| JobView::new(job, &service.query.stores))))
}

/// Show a job
#[utoipa::path(get, path = "/api/v1/jobs/{id}", tag = "jobs", params(("id" = i64, Path)),
    responses((status = OK, description = "The job.", body = JobView)))]
pub async fn show_job(State(service): Shared, Part(id): Part<JobId>) -> Result<Json<JobView>> {
    service.job_view(id).await
}

/// List why a job's objects failed, and its warnings
#[utoipa::path(get, path = "/api/v1/jobs/{id}/notes", tag = "jobs", params(("id" = i64, Path), Paging),
    responses((status = OK, description = "A page.", body = Page<NoteView>)))]
pub async fn list_notes(
    State(service): Shared,
    Part(id): Part<JobId>,
    Parameters(paging): Parameters<Paging>,
) -> Result<Json<Page<NoteView>>> {
    let (catalog, limit) = (&service.query.catalog, page_size(paging.limit)?);
    let notes = catalog.notes(catalog.job(id).await?.id, paging.cursor.map(ObjectId), limit).await?;
    Ok(Json(Page::of(
        &notes,
        limit,
        |(_, note)| note.object.0,
        |(object, note)| NoteView::new(object, note, &service.query.stores),
    )))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Patience {
    #[param(maximum = 300, default = 30)]
    timeout_seconds: Option<u64>,
}

/// Wait for a job to end
///
/// Once the time is up, the reply is the job as it then is.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/wait", tag = "jobs", params(("id" = i64, Path), Patience),
    responses((status = OK, description = "The job.", body = JobView)))]
pub async fn wait_for_job(
    State(service): Shared,
    Part(id): Part<JobId>,
    Parameters(patience): Parameters<Patience>,
) -> Result<Json<JobView>> {
    let timeout = Duration::from_secs(patience.timeout_seconds.unwrap_or(30));
    if timeout > MAX_WAIT {
        return Err(Problem::invalid(format!("timeout_seconds must be at most {}", MAX_WAIT.as_secs())));
    }
    let ended =
        wait_until(&service.query.catalog, id, RunnerOptions::default().poll, |job: &Job| job.status.is_terminal());
    match service.shutdown.run_until_cancelled(tokio::time::timeout(timeout, ended)).await {
        Some(Ok(Ok(job))) => Ok(Json(JobView::new(&job, &service.query.stores))),
        _ => service.job_view(id).await,
    }
}

/// Cancel a job, and those of its deletes that have not been sent
#[utoipa::path(post, path = "/api/v1/jobs/{id}/cancel", tag = "jobs", params(("id" = i64, Path)),
    responses((status = OK, description = "The job.", body = JobView)))]
pub async fn cancel_job(State(service): Shared, Part(id): Part<JobId>) -> Result<Json<JobView>> {
    let cancelled = logbale_service::jobs::cancel(&service.query.catalog, id).await?;
    Ok(Json(JobView::new(&cancelled.job, &service.query.stores)))
}
