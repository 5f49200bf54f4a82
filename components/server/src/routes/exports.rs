//! The request that makes an export.

use axum::extract::State;
use axum::http::HeaderMap;
use logbale_query::Versions;
use logbale_service::exports;
use logbale_service::views::JobView;
use logbale_task_io::{ExportConfig, ExportFormat};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::datasets::Named;
use super::submit::{Idempotency, Made};
use crate::Shared;
use crate::problem::{Body, Part, Problem};

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Export {
    /// KQL.
    q: String,
    /// A directory that has no other export in it.
    to: String,
    format: Option<ExportFormat>,
    ignore_case: Option<bool>,
    /// Keys, with commas between them. By default it is all.
    fields: Option<String>,
    prefix: Option<String>,
    since: Option<String>,
    until: Option<String>,
    /// The key that S3 is to encrypt the files with.
    sse_kms_key_id: Option<String>,
}

/// Export the records that match a query
#[utoipa::path(post, path = "/api/v1/datasets/{name}/exports", tag = "jobs", params(Named, Idempotency), request_body = Export, responses(
    (status = CREATED, description = "The new job.", body = JobView),
    (status = OK, description = "The job that this idempotency key made before.", body = JobView),
))]
pub async fn export(
    State(service): Shared,
    Part(Named { name }): Part<Named>,
    headers: HeaderMap,
    Body(export): Body<Export>,
) -> Made {
    let request = serde_json::to_vec(&(&name, &export)).unwrap_or_default();
    let make = async {
        let Export { q: query, to, format, ignore_case, fields, prefix, since, until, sse_kms_key_id } = export;
        let (to, scope) =
            (service.locate_allowed(&to).await?, service.scope(name, prefix.as_deref(), Versions::All).await?);
        if scope.source.is_some() && !service.query.has_any(&scope).await? {
            return Err(Problem::not_found(format!("the dataset {} has nothing from that prefix", scope.dataset)));
        }
        let (format, ignore_case) = (format.unwrap_or_default(), ignore_case == Some(true));
        let export = ExportConfig { query, ignore_case, format, fields, prefix: scope.source, since, until };
        let config = exports::config(&service.query, &scope.dataset, export, to, sse_kms_key_id)?;
        if let Some(id) = exports::unfinished(&service.query.catalog, &config).await? {
            return Err(Problem::conflict(format!("job {id} is the same export, and is unfinished")));
        }
        Ok(exports::new_job(&service.query, config).await?)
    };
    service.queue(&headers, &request, make).await
}
