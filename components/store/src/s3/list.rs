//! One page of a bucket's listing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use aws_sdk_s3::config::interceptors::BeforeDeserializationInterceptorContextRef;
use aws_sdk_s3::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_s3::error::BoxError;
use aws_sdk_s3::operation::list_objects_v2::ListObjectsV2Output;
use aws_sdk_s3::types::EncodingType;
use logbale_task_io::{Key, ObjectMeta, Service};

use super::{S3, meta_of};
use crate::lister::{Page, Pager};
use crate::{Error, Result};

/// Notes whether a reply came from a server that is known to list in order.
#[derive(Clone, Debug, Default)]
struct KnownServer(Arc<AtomicBool>);

impl Intercept for KnownServer {
    fn name(&self) -> &'static str {
        "KnownServer"
    }

    fn read_before_deserialization(
        &self,
        context: &BeforeDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> std::result::Result<(), BoxError> {
        self.0
            .store(matches!(context.response().headers().get("server"), Some("AmazonS3" | "MinIO")), Ordering::Relaxed);
        Ok(())
    }
}

impl Pager for S3 {
    async fn page(&self, prefix: &str, after: Option<&str>, token: Option<&str>) -> Result<Page> {
        // Directory buckets are unordered, and refuse a start key.
        let (server, is_directory_bucket) = (KnownServer::default(), self.bucket.ends_with("--x-s3"));
        let after = after.filter(|_| token.is_none() && !is_directory_bucket);
        let request = |client: aws_sdk_s3::Client| {
            let request = client.list_objects_v2().bucket(&self.bucket).prefix(prefix).encoding_type(EncodingType::Url);
            let request = request.set_start_after(after.map(Into::into)).set_continuation_token(token.map(Into::into));
            request.customize().interceptor(server.clone()).send()
        };
        let reply = self.call(request).await?;
        if reply.is_truncated() == Some(true) && reply.next_continuation_token().is_none_or(str::is_empty) {
            return Err(Error::other("the server cut a listing short"));
        }
        let is_known = self.service == Service::Gcs || server.0.load(Ordering::Relaxed);
        let ordered = !is_directory_bucket && self.ordered_listing.unwrap_or(is_known);
        Ok(Page { objects: objects_of(&reply)?, next_token: reply.next_continuation_token, ordered })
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
