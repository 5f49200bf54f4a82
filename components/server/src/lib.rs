//! The HTTP API, its metrics and its web page.
//!
//! This crate holds no SQL, and runs no job.

mod access;
mod metrics;
mod openapi;
mod page;
mod problem;
mod routes;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use logbale_cleaner::Cleaner;
use logbale_ingest::Ingest;
use logbale_query::Query;
use logbale_task_io::{DatasetName, OutputConfig};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use access::{Allowed, Tokens};
use problem::Problem;

const MAX_BODY: usize = 4 << 20;
/// A request that has no answer by then gets a 503. One that waits for a job has its own time on top.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const UPLOAD_TIMEOUT: Duration = Duration::from_hours(24);
/// The page loads only its own files, and nothing that the API sends can run as a page.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub struct Server {
    pub query: Query,
    pub ingest: Ingest,
    pub cleaner: Arc<Cleaner>,
    /// What a job has unless its request says otherwise.
    pub dataset: DatasetName,
    pub output: OutputConfig,
    pub tokens: Tokens,
    pub allowed: Allowed,
    /// A permit for each search or download that may run at once.
    pub readers: Arc<Semaphore>,
    /// How long a search waits for a store that does not answer.
    pub give_up_after: std::time::Duration,
    /// Where a request's body waits for its job, if this process runs its own tasks.
    pub spool: Option<std::path::PathBuf>,
    pub shutdown: CancellationToken,
}

type Shared = axum::extract::State<Arc<Server>>;

async fn limit_and_label(request: Request, next: Next) -> Response {
    let patience = match request.uri().path().rsplit('/').next() {
        Some("wait" | "estimates") => REQUEST_TIMEOUT + routes::MAX_WAIT,
        Some("content") if request.method() == axum::http::Method::PUT => UPLOAD_TIMEOUT,
        _ => REQUEST_TIMEOUT,
    };
    let mut response = tokio::time::timeout(patience, next.run(request)).await.unwrap_or_else(|_| {
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the catalog or a store does not answer; try again")
            .into_response()
    });
    let labels = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(labels.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

impl Server {
    /// Answers requests until the shutdown, and then until those under way have ended.
    pub async fn serve(self, listener: TcpListener) -> std::io::Result<()> {
        let service = Arc::new(self);
        let ((guarded, document), (open, open_document)) =
            (routes::guarded().split_for_parts(), routes::open().split_for_parts());
        let document = openapi::complete(document, open_document);
        let guarded = guarded
            .route("/api/v1/openapi.json", get(async move || ([(header::CONTENT_TYPE, "application/json")], document)));
        let routes: Router = guarded
            .route_layer(middleware::from_fn_with_state(service.clone(), access::require_token))
            .merge(open)
            .merge(page::routes())
            .fallback(async || {
                Problem::new(StatusCode::NOT_FOUND, "there is no such route; /api/v1/openapi.json lists them")
            })
            .method_not_allowed_fallback(async || {
                Problem::new(StatusCode::METHOD_NOT_ALLOWED, "the route does not take this method")
            })
            .layer(DefaultBodyLimit::max(MAX_BODY))
            .layer(middleware::from_fn(limit_and_label))
            .with_state(service.clone());
        // Without this, a reply's last bytes wait for the acknowledgement of its first.
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        axum::serve(listener, routes).with_graceful_shutdown(service.shutdown.clone().cancelled_owned()).await
    }
}
