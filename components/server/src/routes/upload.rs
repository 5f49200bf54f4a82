//! Archives a request's body.

use std::io::Write;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use futures::TryStreamExt;
use logbale_catalog::{Job, JobStatus};
use logbale_coordinator::{RunnerOptions, wait_until};
use logbale_ingest::Named as Objects;
use logbale_runtime::blocking;
use logbale_service::views::JobView;
use logbale_task_io::Reach;
use serde::Deserialize;
use utoipa::IntoParams;

use super::datasets::Named;
use super::options::Options;
use super::stream::STALL;
use super::submit::Made;
use crate::Shared;
use crate::problem::{Parameters, Part, Problem};

const MAX_UPLOAD: u64 = 64 << 30;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Upload {
    /// The allowed location that it is to be archived as. Nothing is written there.
    object: String,
}

/// Archive the request's body
///
/// The reply comes once the archive is durable.
#[utoipa::path(put, path = "/api/v1/datasets/{name}/content", tag = "objects", params(Named, Upload),
    request_body(content(("application/octet-stream"))),
    responses((status = CREATED, description = "The job, which has succeeded.", body = JobView)))]
pub async fn upload_object(
    State(service): Shared,
    Part(Named { name }): Part<Named>,
    Parameters(Upload { object }): Parameters<Upload>,
    body: Body,
) -> Made {
    let Some(directory) = service.spool.clone() else {
        return Err(Problem::invalid("no worker can read what is sent to this service; put it in a bucket first"));
    };
    let request = service.request(&[object], Reach::Named, Some(name.as_str()), &Options::default()).await?;
    let no_room = |error: std::io::Error| {
        Problem::new(StatusCode::INSUFFICIENT_STORAGE, format!("cannot keep the body: {error}"))
    };
    let (mut file, mut size) = (blocking(|| tempfile::tempfile_in(directory)).await.map_err(no_room)?, 0);
    let (mut parts, stalled) = (body.into_data_stream(), |_| Problem::invalid("the body has stalled"));
    while let Some(part) =
        tokio::time::timeout(STALL, parts.try_next()).await.map_err(stalled)?.map_err(Problem::invalid)?
    {
        size += part.len() as u64;
        if size > MAX_UPLOAD {
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "an object that is sent may have 64 GiB"));
        }
        file = blocking(move || file.write_all(&part).map(|()| file)).await.map_err(no_room)?;
    }
    let lent = service.query.stores.lend(request.sources()[0].key.clone(), file).map_err(no_room)?;
    let mut new = service.ingest.new_job(&request, Some(&Objects::Piped(lent.object.clone()))).await?;
    new.config.pin_to(service.query.stores.machine_names().first().cloned());
    let (_, job) = service.queue(&HeaderMap::new(), &[], async { Ok(new) }).await?;
    let (id, has_ended) = (logbale_task_io::JobId(job.job_id), |job: &Job| job.status.is_terminal());
    let ended = wait_until(&service.query.catalog, id, RunnerOptions::default().poll, has_ended);
    match service.shutdown.run_until_cancelled(ended).await {
        Some(Ok(job)) if job.status == JobStatus::Succeeded => Ok((StatusCode::CREATED, service.job_view(id).await?)),
        _ => Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, format!("job {id} has not archived it; send it again"))),
    }
}
