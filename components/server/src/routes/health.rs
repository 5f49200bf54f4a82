//! Whether the service is alive, and whether it can take work.

use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;

use crate::Shared;

const READY_TIMEOUT: Duration = Duration::from_secs(2);

/// Whether the process is alive
#[utoipa::path(get, path = "/health", tag = "service", responses((status = OK, description = "It is.", body = String)))]
pub async fn health() -> &'static str {
    "ok\n"
}

/// Whether the catalog answers, and the service is not stopping
#[utoipa::path(get, path = "/health/ready", tag = "service", responses(
    (status = OK, description = "It is ready.", body = String),
    (status = SERVICE_UNAVAILABLE, description = "It is not.", body = String),
))]
pub async fn ready(State(service): Shared) -> (StatusCode, &'static str) {
    match tokio::time::timeout(READY_TIMEOUT, service.query.catalog.now_ms()).await {
        Ok(Ok(_)) if !service.shutdown.is_cancelled() => (StatusCode::OK, "ready\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
    }
}
