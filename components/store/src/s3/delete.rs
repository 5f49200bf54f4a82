//! Deletes from a bucket: in batches where that is safe, and never the wrong object or version.

use std::collections::HashMap;

use aws_sdk_s3::Client;
use aws_sdk_s3::config::http::HttpRequest;
use aws_sdk_s3::types::{BucketVersioningStatus, Delete, ObjectIdentifier};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::stream::{self, StreamExt};
use logbale_task_io::{Key, Service};
use md5::{Digest, Md5};

use super::S3;
use crate::deletion::{answered, is_odd, refused, require_distinct};
use crate::directory::PARTIAL_SUFFIX;
use crate::{Deletion, Doomed, ErrorKind, Result, Store, text_of, version_of};

/// How many of a batch's keys are deleted at once, where each needs requests of its own.
pub const SINGLES: usize = 16;

/// How a bucket keeps a delete from taking a newer version than the one meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    /// It keeps each key's condition in a batch.
    Batches,
    /// It keeps the condition of a single delete.
    Singles,
    /// It ignores conditions, and gives each version an id.
    VersionIds,
}

/// Servers older than the SDK's own checksum want this one.
fn add_md5(request: &mut HttpRequest) {
    let digest = BASE64_STANDARD.encode(Md5::digest(request.body().bytes().unwrap_or_default()));
    request.headers_mut().insert("content-md5", digest);
}

impl S3 {
    pub(super) async fn delete_batch(&self, batch: &[Doomed]) -> Vec<Deletion> {
        let guard = self.guard.get().copied();
        let mut keys = std::collections::HashSet::new();
        // A reply names keys alone, so a key goes in a request only once.
        let (together, alone): (Vec<_>, Vec<_>) = (0..batch.len()).partition(|&at| {
            self.service == Service::S3
                && (batch[at].version.is_none() || guard == Some(Guard::Batches))
                && text_of(&batch[at].key).is_ok_and(|key| !is_odd(key) && keys.insert(key))
        });
        let singles =
            stream::iter(alone).map(|at| async move { (at, self.delete_alone(&batch[at], guard).await.into()) });
        let mut outcomes: Vec<_> = singles.buffer_unordered(SINGLES).collect().await;
        let answers = self.delete_together(&together.iter().map(|&at| &batch[at]).collect::<Vec<_>>()).await;
        outcomes.extend(together.into_iter().zip(answers));
        outcomes.sort_by_key(|(at, _)| *at);
        outcomes.into_iter().map(|(_, outcome)| outcome).collect()
    }

    async fn delete_together(&self, batch: &[&Doomed]) -> Vec<Deletion> {
        if batch.is_empty() {
            return Vec::new();
        }
        let request = || async {
            let identify = |doomed: &&Doomed| {
                ObjectIdentifier::builder()
                    .key(String::from_utf8_lossy(&doomed.key))
                    .set_e_tag(doomed.condition())
                    .build()
            };
            let objects = batch.iter().map(identify).collect::<std::result::Result<_, _>>();
            let delete = objects.and_then(|objects| Delete::builder().set_objects(Some(objects)).quiet(false).build());
            let request = |client: Client| client.delete_objects().bucket(&self.bucket).set_delete(delete.ok());
            self.send(|client| request(client).customize().mutate_request(add_md5).send()).await
        };
        let reply = match answered(&self.outages, request).await {
            Ok(reply) => reply,
            Err(error) => return refused(error, batch.len()),
        };
        let deleted = reply.deleted().iter().map(|deleted| (deleted.key(), Deletion::Deleted));
        let errors = reply
            .errors()
            .iter()
            .map(|error| (error.key(), Err(self.refusal(400, error.code(), error.message())).into()));
        // An error comes last, so it stands if the reply says both.
        let mut said: HashMap<_, _> = deleted.chain(errors).collect();
        batch.iter().map(|doomed| said.remove(&text_of(&doomed.key).ok()).unwrap_or_else(Deletion::left_out)).collect()
    }

    async fn delete_alone(&self, doomed: &Doomed, guard: Option<Guard>) -> Result<()> {
        let key = text_of(&doomed.key)?;
        if is_odd(key) && !self.is_aws && self.service == Service::S3 {
            self.in_bucket(key, require_distinct(self, &doomed.key).await).await?;
        }
        if doomed.version.is_none() || matches!(guard, Some(Guard::Batches | Guard::Singles)) {
            return self.send_delete(key, doomed.condition(), None).await;
        }
        let found = self.in_bucket(key, answered(&self.outages, || self.head_once(key)).await).await?;
        doomed.check(version_of(found.e_tag().unwrap_or_default()))?;
        // An object from before versioning was turned on has the id `null`.
        let id = (guard == Some(Guard::VersionIds)).then(|| found.version_id.unwrap_or_else(|| "null".to_owned()));
        self.send_delete(key, None, id).await
    }

    /// A reply to HEAD does not tell a missing key from a missing bucket. A listing does.
    async fn in_bucket<T>(&self, key: &str, found: Result<T>) -> Result<T> {
        if found.as_ref().is_err_and(|error| error.kind == ErrorKind::NotFound) {
            self.outages.until_answered(|| self.glance_at(key)).await?;
        }
        found
    }

    async fn send_delete(&self, key: &str, condition: Option<String>, id: Option<String>) -> Result<()> {
        let request = |client: Client| {
            let request = client.delete_object().bucket(&self.bucket).key(key);
            request.set_if_match(condition.clone()).set_version_id(id.clone()).send()
        };
        answered(&self.outages, || self.send(request)).await.map(drop)
    }

    /// Gives the server a delete that it must refuse, and then one that it must carry out.
    pub(super) async fn find_guard(&self, directory: &Key) -> Result<Option<Guard>> {
        if self.service == Service::Gcs {
            return Ok(None);
        }
        let key = directory.join(format!(".{}{PARTIAL_SUFFIX}", uuid::Uuid::new_v4().simple()));
        let (key, text) = (&key, text_of(&key)?);
        let versioning = self.call(|client| client.get_bucket_versioning().bucket(&self.bucket).send()).await;
        let is_versioned = versioning.is_ok_and(|found| found.status == Some(BucketVersioningStatus::Enabled));
        for guard in [Guard::Batches, Guard::Singles] {
            self.put(key, Bytes::new()).await?;
            let send = |version: String| {
                self.outages.until_answered(move || {
                    let doomed = Doomed { key: key.clone(), version: Some(version.clone()) };
                    async move {
                        let outcome = match guard {
                            Guard::Batches => self.delete_together(&[&doomed]).await.remove(0),
                            _ => self.send_delete(text, doomed.condition(), None).await.into(),
                        };
                        if outcome == Deletion::Throttled {
                            Err(self.unavailable("it is throttling"))
                        } else {
                            Ok(outcome)
                        }
                    }
                })
            };
            let is_kept = match (send("0".repeat(32)).await?, self.find(key).await?) {
                (Deletion::Changed, Some(probe)) => send(probe.version).await? == Deletion::Deleted,
                _ => false,
            };
            self.remove_probe(text, is_versioned).await?;
            if is_kept {
                return Ok(Some(guard));
            }
        }
        Ok(is_versioned.then_some(Guard::VersionIds))
    }

    async fn remove_probe(&self, key: &str, is_versioned: bool) -> Result<()> {
        let mut ids = vec![None];
        if is_versioned
            && let Ok(found) =
                self.call(|client| client.list_object_versions().bucket(&self.bucket).prefix(key).send()).await
        {
            let versions = found.versions().iter().map(|version| version.version_id.clone());
            ids = versions.chain(found.delete_markers().iter().map(|marker| marker.version_id.clone())).collect();
        }
        for id in ids {
            match self.outages.until_answered(|| self.send_delete(key, None, id.clone())).await {
                Err(error) if error.kind != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}
