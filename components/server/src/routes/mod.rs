//! The API's routes, by what they are about.

mod datasets;
mod estimates;
mod exports;
mod health;
mod jobs;
mod objects;
mod options;
mod search;
mod sources;
mod stream;
mod submit;
mod upload;

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
pub use jobs::MAX_WAIT;
use serde::Serialize;
use tokio::sync::OwnedSemaphorePermit;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::problem::{Problem, Result};
use crate::{Server, metrics};

const MAX_PAGE: usize = 1000;
/// How long a search or download waits for a place.
const QUEUE_LIMIT: Duration = Duration::from_secs(10);

/// Some of a list.
#[derive(Serialize, ToSchema)]
struct Page<T> {
    items: Vec<T>,
    /// Give this as `cursor` for the rest. It is null at the end.
    next: Option<i64>,
}

impl<T> Page<T> {
    /// `rows` were asked for up to `limit`.
    fn of<R>(rows: &[R], limit: usize, cursor: impl Fn(&R) -> i64, view: impl Fn(&R) -> T) -> Self {
        Self { items: rows.iter().map(view).collect(), next: rows.last().filter(|_| rows.len() >= limit).map(cursor) }
    }
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Paging {
    /// The `next` of the page before.
    cursor: Option<i64>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
}

fn page_size(limit: Option<usize>) -> Result<usize> {
    Some(limit.unwrap_or(100))
        .filter(|limit| (1..=MAX_PAGE).contains(limit))
        .ok_or_else(|| Problem::invalid(format!("limit must be from 1 to {MAX_PAGE}")))
}

impl Server {
    /// A place among the searches and downloads. Callers get theirs in order of asking.
    async fn reader(&self) -> Result<OwnedSemaphorePermit> {
        let place = tokio::time::timeout(QUEUE_LIMIT, self.readers.clone().acquire_owned()).await;
        place.ok().and_then(|place| place.ok()).ok_or_else(|| {
            Problem::new(StatusCode::TOO_MANY_REQUESTS, "too many searches and downloads are running; try again")
        })
    }
}

pub fn guarded() -> OpenApiRouter<Arc<Server>> {
    OpenApiRouter::new()
        .routes(routes!(jobs::list_jobs, submit::submit_job))
        .routes(routes!(submit::submit_job_config))
        .routes(routes!(estimates::estimate))
        .routes(routes!(jobs::show_job))
        .routes(routes!(jobs::list_notes))
        .routes(routes!(jobs::wait_for_job))
        .routes(routes!(jobs::cancel_job))
        .routes(routes!(submit::retry_job))
        .routes(routes!(sources::list_sources, sources::add_source))
        .routes(routes!(sources::show_source, sources::remove_source))
        .routes(routes!(sources::list_backlog))
        .routes(routes!(datasets::list_datasets))
        .routes(routes!(datasets::show_dataset, datasets::set_dataset, datasets::delete_dataset))
        .routes(routes!(datasets::hold_dataset, datasets::release_dataset))
        .routes(routes!(datasets::list_deletions))
        .routes(routes!(objects::list_objects))
        .routes(routes!(objects::download_object, upload::upload_object))
        .routes(routes!(objects::download_sums))
        .routes(routes!(search::search))
        .routes(routes!(exports::export))
        .routes(routes!(metrics::metrics))
}

pub fn open() -> OpenApiRouter<Arc<Server>> {
    OpenApiRouter::new().routes(routes!(health::health)).routes(routes!(health::ready))
}
