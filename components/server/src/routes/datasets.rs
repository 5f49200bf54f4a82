//! Datasets, their retention and their legal holds.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use logbale_service::datasets::{self, Change};
use logbale_service::views::{DatasetView, DeletionView};
use logbale_task_io::{DatasetName, DateOrder};
use serde::{Deserialize, Deserializer};
use utoipa::{IntoParams, ToSchema};

use super::{Page, Paging, page_size};
use crate::problem::{Body, Parameters, Part, Problem, Result};
use crate::{Server, Shared};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Named {
    #[param(value_type = String, pattern = "^[A-Za-z0-9_]{1,64}$", example = "default")]
    pub name: DatasetName,
}

/// What is left out stays as it is.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    /// The zone of event times that have no offset, such as Europe/Paris.
    zone: Option<String>,
    /// How long an archive is kept. Null is for ever.
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    retain_seconds: Option<Option<std::num::NonZeroU32>>,
    /// What that counts from.
    retain_by: Option<logbale_task_io::RetainBy>,
    /// How long an expired archive stays in its store.
    grace_seconds: Option<u32>,
    /// The field that has a record's time. Null goes back to the usual ones.
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<String>)]
    timestamp_key: Option<Option<String>>,
    /// How times are spelt, as for strptime.
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<String>)]
    time_format: Option<Option<String>>,
    /// How to read a date such as 03/05/24.
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<String>, pattern = "^(dmy|mdy|ymd)$")]
    date_order: Option<Option<DateOrder>>,
    /// Regular expressions whose named groups become fields. They replace any that are set.
    patterns: Option<Vec<String>>,
    /// A shorter retention is refused without this.
    confirm: bool,
}

fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(value: D) -> std::result::Result<Option<T>, D::Error> {
    T::deserialize(value).map(Some)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Hold {
    /// Why, for whoever comes across the hold.
    reason: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Confirmation {
    /// The dataset's name again.
    confirm: String,
}

impl Server {
    async fn dataset_view(&self, name: &DatasetName) -> Result<Json<DatasetView>> {
        Ok(Json((&self.query.catalog.dataset(name).await?).into()))
    }
}

/// List datasets
#[utoipa::path(get, path = "/api/v1/datasets", tag = "datasets", responses((status = OK, description = "All of them.", body = Page<DatasetView>)))]
pub async fn list_datasets(State(service): Shared) -> Result<Json<Page<DatasetView>>> {
    Ok(Json(Page { items: service.query.catalog.datasets().await?.iter().map(Into::into).collect(), next: None }))
}

/// Show a dataset
#[utoipa::path(get, path = "/api/v1/datasets/{name}", tag = "datasets", params(Named),
    responses((status = OK, description = "The dataset.", body = DatasetView)))]
pub async fn show_dataset(State(service): Shared, Part(Named { name }): Part<Named>) -> Result<Json<DatasetView>> {
    service.dataset_view(&name).await
}

/// Change a dataset's settings
#[utoipa::path(patch, path = "/api/v1/datasets/{name}", tag = "datasets", params(Named), request_body = Settings,
    responses((status = OK, description = "The dataset.", body = DatasetView)))]
pub async fn set_dataset(
    State(service): Shared,
    Part(Named { name }): Part<Named>,
    Body(settings): Body<Settings>,
) -> Result<Json<DatasetView>> {
    let span = |seconds: u32| Duration::from_secs(seconds.into());
    let change = Change {
        zone: settings.zone,
        retain: settings.retain_seconds.map(|retain| retain.map(|seconds| span(seconds.get()))),
        retain_by: settings.retain_by,
        grace: settings.grace_seconds.map(span),
        timestamp_key: settings.timestamp_key,
        time_format: settings.time_format,
        date_order: settings.date_order,
        patterns: settings.patterns,
        is_confirmed: settings.confirm,
    };
    datasets::change(&service.query, &name, &change).await?;
    service.dataset_view(&name).await
}

/// Delete a dataset
///
/// Its archives leave their store after its grace period.
#[utoipa::path(delete, path = "/api/v1/datasets/{name}", tag = "datasets", params(Named, Confirmation),
    responses((status = NO_CONTENT, description = "It is deleted.")))]
pub async fn delete_dataset(
    State(service): Shared,
    Part(Named { name }): Part<Named>,
    Parameters(given): Parameters<Confirmation>,
) -> Result<StatusCode> {
    if given.confirm != name.as_str() {
        return Err(Problem::invalid("confirm must be the dataset's name"));
    }
    datasets::delete(&service.query, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Put a dataset under a legal hold
#[utoipa::path(put, path = "/api/v1/datasets/{name}/hold", tag = "datasets", params(Named), request_body = Hold,
    responses((status = NO_CONTENT, description = "It is held.")))]
pub async fn hold_dataset(
    State(service): Shared,
    Part(Named { name }): Part<Named>,
    Body(hold): Body<Hold>,
) -> Result<StatusCode> {
    datasets::hold(&service.query, &name, Some(&hold.reason)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// End a dataset's legal hold
#[utoipa::path(delete, path = "/api/v1/datasets/{name}/hold", tag = "datasets", params(Named),
    responses((status = NO_CONTENT, description = "It is not held.")))]
pub async fn release_dataset(State(service): Shared, Part(Named { name }): Part<Named>) -> Result<StatusCode> {
    datasets::hold(&service.query, &name, None).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List the archives and sources that have been deleted, newest first
#[utoipa::path(get, path = "/api/v1/deletions", tag = "datasets", params(Paging),
    responses((status = OK, description = "A page.", body = Page<DeletionView>)))]
pub async fn list_deletions(
    State(service): Shared,
    Parameters(paging): Parameters<Paging>,
) -> Result<Json<Page<DeletionView>>> {
    let limit = page_size(paging.limit)?;
    let records = service.query.catalog.deletions(None, paging.cursor, limit).await?;
    Ok(Json(Page::of(&records, limit, |record| record.id, |record| DeletionView::new(record, &service.query.stores))))
}
