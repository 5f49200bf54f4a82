//! Listing archived objects, and downloading them and their sums.

use axum::Json;
use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE, HeaderName};
use axum::response::IntoResponse;
use futures::stream::{self, StreamExt, TryStreamExt};
use logbale_query::{Scope, Verified, Versions};
use logbale_service::views::ObjectView;
use logbale_task_io::{DatasetName, Location, ObjectId};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde::Deserialize;
use utoipa::IntoParams;

use super::datasets::Named;
use super::stream::Outlet;
use super::{Page, page_size};
use crate::problem::{Parameters, Part, Problem, Result};
use crate::{Server, Shared};

const IN_FILE_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// List only what came from this location.
    prefix: Option<String>,
    /// List older versions too. A page then goes past its limit to end with a key's last version.
    all_versions: Option<bool>,
    /// The `next` of the page before.
    cursor: Option<i64>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
}

/// Give `object`, `version` or both.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Wanted {
    /// Where the object came from.
    object: Option<String>,
    /// By default it is the newest.
    version: Option<i64>,
    /// A version as a search names it.
    revision: Option<String>,
    /// Give the plain content of an object that was compressed.
    decoded: Option<bool>,
}

impl Server {
    /// Fails if the dataset does not exist, since a mistyped name must not pass for an empty one.
    pub(super) async fn scope(&self, dataset: DatasetName, prefix: Option<&str>, versions: Versions) -> Result<Scope> {
        if !self.query.catalog.dataset_names().await?.contains(&dataset) {
            return Err(logbale_catalog::Error::NoSuchDataset(dataset).into());
        }
        let source = match prefix {
            Some(prefix) => Some(self.locate(prefix).await?),
            None => None,
        };
        Ok(Scope { dataset, source, versions })
    }

    async fn location_of(&self, id: Option<i64>) -> Result<Option<Location>> {
        let Some(id) = id else { return Ok(None) };
        let object = self.query.catalog.objects_by_id(&[ObjectId(id)]).await?.pop();
        let object = object.ok_or_else(|| Problem::not_found(format!("there is no object with the id {id}")))?;
        Ok(Some(Location { store: object.store, key: object.meta.key }))
    }
}

/// List a dataset's objects, by key
#[utoipa::path(get, path = "/api/v1/datasets/{name}/objects", tag = "objects", params(Named, Listing),
    responses((status = OK, description = "A page.", body = Page<ObjectView>)))]
pub async fn list_objects(
    State(service): Shared,
    Part(Named { name }): Part<Named>,
    Parameters(listing): Parameters<Listing>,
) -> Result<Json<Page<ObjectView>>> {
    let (limit, versions) =
        (page_size(listing.limit)?, if listing.all_versions == Some(true) { Versions::All } else { Versions::Newest });
    let (scope, after) =
        (service.scope(name, listing.prefix.as_deref(), versions).await?, service.location_of(listing.cursor).await?);
    let (mut found, mut objects) =
        (service.query.objects_after(&scope, after.as_ref()), Vec::<logbale_catalog::ArchivedObject>::new());
    while let Some(next) = found.try_next().await?
        && (objects.len() < limit || objects.last().is_some_and(|last| last.location() == next.object.location()))
    {
        objects.push(next.object);
    }
    Ok(Json(Page::of(&objects, limit, |object| object.id.0, |object| object.into())))
}

/// Download an original object
///
/// Its hash is checked before its last bytes are sent. If that fails, the connection is broken off.
#[utoipa::path(get, path = "/api/v1/datasets/{name}/content", tag = "objects", params(Named, Wanted),
    responses((status = OK, description = "The object's bytes.", content_type = "application/octet-stream")))]
pub async fn download_object(
    State(service): Shared,
    Part(Named { name }): Part<Named>,
    Parameters(wanted): Parameters<Wanted>,
) -> Result<impl IntoResponse> {
    let versions = if wanted.revision.is_some() { Versions::All } else { Versions::Newest };
    let versions = wanted.version.map_or(versions, |id| Versions::Only(ObjectId(id)));
    let mut scope = service.scope(name, wanted.object.as_deref(), versions).await?;
    let location = scope.source.take().or(service.location_of(wanted.version).await?);
    let location = scope.source.insert(location.ok_or_else(|| Problem::invalid("give object or version"))?).clone();
    let found = service.query.object(&scope, wanted.revision.as_deref()).await?;
    let found = found.ok_or_else(|| Problem::not_found(format!("the dataset {} has no such object", scope.dataset)))?;
    let (reader, send) = (service.reader().await?, |outlet: Outlet| async move {
        let query = &service.query;
        outlet
            .send_all(if wanted.decoded == Some(true) { query.content(&found) } else { query.original(&found) })
            .await;
    });
    Ok((attachment(location.key.file_name()), super::stream::start(reader, send).checked().await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Under {
    /// Take only what came from this location, and give names relative to it.
    prefix: Option<String>,
}

/// Verify objects, and download their SHA-256 sums
///
/// The lines are those of `sha256sum`, for the newest versions. A compressed object's sum is of its decoded content.
/// If an archive is damaged, the connection is broken off.
#[utoipa::path(get, path = "/api/v1/datasets/{name}/sha256", tag = "objects", params(Named, Under),
    responses((status = OK, description = "A line for each object.", content_type = "application/octet-stream")))]
pub async fn download_sums(
    State(service): Shared,
    Part(Named { name }): Part<Named>,
    Parameters(under): Parameters<Under>,
) -> Result<impl IntoResponse> {
    let scope = service.scope(name, under.prefix.as_deref(), Versions::Newest).await?;
    if scope.source.is_some() && !service.query.has_any(&scope).await? {
        return Err(Problem::not_found(format!("the dataset {} has nothing from there", scope.dataset)));
    }
    let (reader, sums) = (service.reader().await?, service.query.sum_writer(&scope).await?);
    let send = |outlet: Outlet| async move {
        let lines = |verified: Verified| match verified.fault {
            Some(fault) => Err(fault),
            None => Ok(verified.digests.iter().flat_map(|sum| sums.line(sum)).collect()),
        };
        let verified = stream::once(service.query.verify(&scope, true)).try_flatten();
        outlet.send_all(verified.map(|verified| verified.and_then(lines)).boxed()).await;
    };
    Ok((attachment(b"SHA256SUMS"), super::stream::start(reader, send).checked().await?))
}

fn attachment(name: &[u8]) -> [(HeaderName, String); 2] {
    let disposition = format!("attachment; filename*=UTF-8''{}", percent_encode(name, IN_FILE_NAME));
    [(CONTENT_TYPE, "application/octet-stream".to_owned()), (CONTENT_DISPOSITION, disposition)]
}
