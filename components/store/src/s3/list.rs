//! One page of a bucket's listing.

use std::collections::HashSet;
use std::sync::Arc;

use aws_sdk_s3::config::interceptors::BeforeDeserializationInterceptorContextRef;
use aws_sdk_s3::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_s3::error::BoxError;
use aws_sdk_s3::operation::list_objects_v2::ListObjectsV2Output;
use aws_sdk_s3::types::EncodingType;
use logbale_task_io::{Key, ObjectMeta, Service};
use parking_lot::Mutex;

use super::{S3, meta_of};
use crate::lister::{Page, Pager};
use crate::{Error, Result, text_of};

/// SeaweedFS reads as many entries of a directory as keys are asked for, and if some are directories that deletes have
/// emptied, it says that the listing has ended. So it is asked for this many more, until it has none.
const KEYS_PAST_THE_END: i32 = 10_000;

/// Notes the `Server` header of a reply.
#[derive(Clone, Debug, Default)]
struct ServerName(Arc<Mutex<String>>);

impl Intercept for ServerName {
    fn name(&self) -> &'static str {
        "ServerName"
    }

    fn read_before_deserialization(
        &self,
        context: &BeforeDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> std::result::Result<(), BoxError> {
        *self.0.lock() = context.response().headers().get("server").unwrap_or_default().to_owned();
        Ok(())
    }
}

impl S3 {
    /// Gives the server's name too.
    async fn request_page(
        &self,
        prefix: &str,
        after: Option<&str>,
        token: Option<&str>,
        keys: Option<i32>,
    ) -> Result<(Page, String)> {
        let (server, is_directory_bucket) = (ServerName::default(), self.is_directory_bucket());
        let after = after.filter(|_| token.is_none() && !is_directory_bucket);
        let request = |client: aws_sdk_s3::Client| {
            let request = client
                .list_objects_v2()
                .bucket(&self.bucket)
                .prefix(self.listable(prefix))
                .encoding_type(EncodingType::Url);
            let request = request.set_start_after(after.map(Into::into)).set_continuation_token(token.map(Into::into));
            request.set_max_keys(keys).customize().interceptor(server.clone()).send()
        };
        let reply = self.call(request).await?;
        let next_token = reply.next_continuation_token.clone().filter(|token| !token.is_empty());
        if reply.is_truncated() == Some(true) && next_token.is_none() {
            return Err(Error::other("the server cut a listing short"));
        }
        let server = server.0.lock().clone();
        // MinIO lists in order too, but it reads a whole directory for each start key, so ranges slow it down.
        let is_known = self.service == Service::Gcs || server == "AmazonS3";
        let ordered = !is_directory_bucket && self.ordered_listing.unwrap_or(is_known);
        let mut objects = objects_of(&reply)?;
        objects.retain(|object| !is_directory_bucket || object.key.starts_with(prefix.as_bytes()));
        Ok((Page { objects, next_token, ordered }, server))
    }
}

impl Pager for S3 {
    async fn page(&self, prefix: &str, after: Option<&str>, token: Option<&str>) -> Result<Page> {
        let (mut page, server) = self.request_page(prefix, after, token, None).await?;
        while server.starts_with("SeaweedFS") && page.next_token.is_none() {
            let last = page.objects.last().map(|object| text_of(&object.key)).transpose()?;
            let (more, _) = self
                .request_page(prefix, last.or(after), token.filter(|_| last.is_none()), Some(KEYS_PAST_THE_END))
                .await?;
            let listed: HashSet<_> = page.objects.iter().map(|object| &object.key).collect();
            let new: Vec<_> = more.objects.into_iter().filter(|object| !listed.contains(&object.key)).collect();
            page.next_token = more.next_token;
            if new.is_empty() {
                break;
            }
            page.objects.extend(new);
        }
        Ok(page)
    }
}

fn objects_of(reply: &ListObjectsV2Output) -> Result<Vec<ObjectMeta>> {
    let encoded = reply.encoding_type() == Some(&EncodingType::Url);
    let objects = reply.contents().iter().map(|object| {
        let key = object.key().unwrap_or_default();
        let key =
            if encoded { percent_encoding::percent_decode_str(&key.replace('+', " ")).collect() } else { key.into() };
        meta_of(Key(key), object.e_tag(), object.size(), object.last_modified())
    });
    objects.collect()
}
