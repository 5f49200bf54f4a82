//! S3's requests for whole objects and for multipart uploads.

use std::sync::atomic::{AtomicU32, Ordering};

use aws_sdk_s3::Client;
use aws_sdk_s3::types::{CompletedMultipartUpload, CompletedPart, ServerSideEncryption};
use bytes::Bytes;
use logbale_task_io::Key;

use super::S3;
use crate::parts::Parts;
use crate::{Error, ErrorKind, Result, Store, class_and_tags, text_of};

/// Says how a new object is to be stored. The two requests that start one share no trait.
macro_rules! placed {
    ($request:expr, $store:expr, $key:expr, $text:expr) => {{
        let ((class, tags), kms_key_id) = (class_and_tags(&$store.storage, $key), $store.storage.kms_key_id.clone());
        ($request.bucket(&$store.bucket).key($text).set_acl($store.acl.clone()))
            .set_storage_class(class.as_deref().map(Into::into))
            .set_tagging(tags)
            .set_server_side_encryption(kms_key_id.is_some().then_some(ServerSideEncryption::AwsKms))
            .set_ssekms_key_id(kms_key_id)
    }};
}

impl Parts for S3 {
    fn needs_equal_parts(&self) -> bool {
        self.needs_equal_parts
    }

    async fn put_whole(&self, key: &Key, bytes: Bytes) -> Result<()> {
        let text = text_of(key)?;
        let request = |client: Client| {
            let request = placed!(client.put_object(), self, key, text).body(bytes.clone().into());
            request.customize().config_override(self.for_sending(bytes.len())).send()
        };
        self.call(request).await.map(drop)
    }

    async fn open_upload(&self, key: &Key) -> Result<String> {
        let (text, tries) = (text_of(key)?, AtomicU32::new(0));
        let create = |client: Client| {
            tries.fetch_add(1, Ordering::Relaxed);
            let request = placed!(client.create_multipart_upload(), self, key, text);
            // GCS refuses a POST that does not say that it has no body.
            request
                .customize()
                .mutate_request(|request| drop(request.headers_mut().insert("content-length", "0")))
                .send()
        };
        let id = self.call(create).await?.upload_id.ok_or_else(|| Error::other("the server gave no upload id"))?;
        // A try whose reply was lost may have opened an upload too.
        if tries.into_inner() > 1
            && let Err(error) = abort_all_but(self, text, Some(&id)).await
        {
            tracing::warn!("an empty multipart upload to {key} may be left open: {error}");
        }
        Ok(id)
    }

    async fn put_part(&self, key: &Key, id: &str, number: usize, bytes: Bytes) -> Result<String> {
        let key = text_of(key)?;
        let request = |client: Client| {
            let request = client.upload_part().bucket(&self.bucket).key(key).upload_id(id).part_number(number as i32);
            request.body(bytes.clone().into()).customize().config_override(self.for_sending(bytes.len())).send()
        };
        Ok(self.call(request).await?.e_tag.unwrap_or_default())
    }

    async fn complete(&self, key: &Key, id: &str, etags: Vec<String>, size: u64) -> Result<()> {
        let parts =
            etags.into_iter().zip(1..).map(|(etag, at)| CompletedPart::builder().part_number(at).e_tag(etag).build());
        let (text, parts) =
            (text_of(key)?, CompletedMultipartUpload::builder().set_parts(Some(parts.collect())).build());
        let request = |client: Client| {
            let request = client.complete_multipart_upload().bucket(&self.bucket).key(text).upload_id(id);
            request.multipart_upload(parts.clone()).send()
        };
        match self.call(request).await {
            // If the reply to an earlier try was lost, the upload is gone and the object is there.
            Err(error) if error.kind == ErrorKind::NotFound => match self.find(key).await? {
                Some(found) if found.size == size => Ok(()),
                _ => Err(Error::other("the server dropped the upload")),
            },
            completed => completed.map(drop),
        }
    }
}

pub async fn abort_all(store: &S3, key: &str) -> Result<()> {
    abort_all_but(store, key, None).await
}

async fn abort_all_but(store: &S3, key: &str, spared: Option<&str>) -> Result<()> {
    let open = store
        .call(|client| client.list_multipart_uploads().bucket(&store.bucket).prefix(store.listable(key)).send())
        .await?;
    for upload in open.uploads().iter().filter(|upload| upload.key() == Some(key) && upload.upload_id() != spared) {
        let request = |client: Client| {
            client
                .abort_multipart_upload()
                .bucket(&store.bucket)
                .key(key)
                .set_upload_id(upload.upload_id.clone())
                .send()
        };
        match store.call(request).await {
            Err(error) if error.kind != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
