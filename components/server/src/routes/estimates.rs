//! What a job would come to.

use axum::Json;
use axum::extract::State;
use logbale_service::estimate::Estimate;
use logbale_task_io::Reach;
use serde::Deserialize;
use utoipa::ToSchema;

use super::options::Options;
use super::submit::MAX_SOURCES;
use crate::Shared;
use crate::problem::{Body, Problem, Result};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EstimateRequest {
    /// Locations: objects or directories.
    sources: Vec<String>,
    #[serde(default)]
    options: Options,
}

/// Estimate a job from a sample of its sources
#[utoipa::path(post, path = "/api/v1/estimates", tag = "jobs", request_body = EstimateRequest,
    responses((status = OK, description = "The estimate.", body = Estimate)))]
pub async fn estimate(State(service): Shared, Body(asked): Body<EstimateRequest>) -> Result<Json<Estimate>> {
    if !(1..=MAX_SOURCES).contains(&asked.sources.len()) {
        return Err(Problem::invalid(format!("give 1 to {MAX_SOURCES} sources")));
    }
    let request = service.request(&asked.sources, Reach::Covered, None, &asked.options).await?;
    request.sources().iter().try_for_each(|source| service.allowed.require(source, Reach::Covered))?;
    request.find_sources(&service.query.stores).await?;
    let _place = service.reader().await?;
    Ok(Json(logbale_service::estimate::estimate(&service.ingest, &service.query.cores, &request).await?))
}
