//! Lists a bucket by following its continuation tokens.

use std::collections::HashSet;

use aws_sdk_s3::operation::list_objects_v2::ListObjectsV2Output;
use aws_sdk_s3::types::EncodingType;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use logbale_task_io::Key;

use super::{S3, meta_of, text_of};
use crate::{Error, ErrorKind, Listed, Result, Store};

pub fn pages(store: &S3, scope: Key) -> BoxStream<'_, Result<Vec<Listed>>> {
    let prefix = scope.as_directory();
    let names_object = prefix != scope;
    let exact = stream::iter(names_object.then_some(scope)).then(move |key| async move {
        match store.head(&key).await {
            Ok(object) => Ok(vec![Listed::Object(object)]),
            // A policy for `logs/*` denies `logs`, and a reply to HEAD does not say why. The listing will.
            Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::Denied | ErrorKind::Other) => {
                Ok(Vec::new())
            }
            Err(error) => Err(error),
        }
    });
    let start = Some((prefix, None::<String>, HashSet::new()));
    let inside = stream::try_unfold(start, move |state| async move {
        let Some((prefix, token, mut seen)) = state else {
            return Ok(None);
        };
        let text = text_of(&prefix)?;
        let request = |client: aws_sdk_s3::Client| {
            let request = client.list_objects_v2().bucket(&store.bucket).prefix(text).encoding_type(EncodingType::Url);
            request.set_continuation_token(token.clone()).send()
        };
        let reply = store.call(request).await?;
        let next = match reply.next_continuation_token().filter(|token| !token.is_empty()) {
            Some(token) if seen.insert(blake3::hash(token.as_bytes())) => Some((prefix, Some(token.to_owned()), seen)),
            Some(_) => return Err(Error::other("the server repeated a listing token, so the listing would never end")),
            None if reply.is_truncated() == Some(true) => return Err(Error::other("the server cut a listing short")),
            None => None,
        };
        Ok(Some((objects_of(&reply)?, next)))
    });
    exact.chain(inside).try_filter(|page| std::future::ready(!page.is_empty())).boxed()
}

fn objects_of(reply: &ListObjectsV2Output) -> Result<Vec<Listed>> {
    let encoded = reply.encoding_type() == Some(&EncodingType::Url);
    let objects = reply.contents().iter().map(|object| {
        let key = object.key().unwrap_or_default();
        let key =
            if encoded { percent_encoding::percent_decode_str(&key.replace('+', " ")).collect() } else { key.into() };
        meta_of(Key(key), object.e_tag(), object.size(), object.last_modified()).map(Listed::Object)
    });
    objects.collect()
}
