//! The S3 operations that logbale uses, over one bucket in memory.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use s3s::dto::*;
use s3s::{S3, S3Error, S3Request, S3Response, S3Result, s3_error};

pub const BUCKET: &str = "logs";
/// Another name for it, under which it lists as a directory bucket does.
pub const DIRECTORY_BUCKET: &str = "logs--use1-az4--x-s3";
/// Small, so that every listing has several pages.
const PAGE: usize = 7;
const MIN_PART: usize = 5 << 20;

#[derive(Clone)]
pub struct Stored {
    pub bytes: Bytes,
    pub content_encoding: Option<String>,
    etag: ETag,
    modified: Timestamp,
}

type Refusal = Box<dyn FnMut(&str) -> Option<&'static str> + Send>;

#[derive(Default)]
pub struct State {
    pub objects: BTreeMap<String, Stored>,
    /// By id: the key, and the parts so far.
    pub uploads: BTreeMap<String, (String, BTreeMap<i32, Bytes>)>,
    /// Makes every page of a listing name the same next page.
    pub repeats_tokens: bool,
    /// Makes a listing have this many empty pages before each that is not.
    pub empty_pages: usize,
    /// Makes a listing go from the last key to the first.
    pub lists_backward: bool,
    /// Makes a delete take any version, whatever its condition.
    pub ignores_conditions: bool,
    /// Gives the error code with which a key of a batch is refused, if it is.
    pub refuses_key: Option<Refusal>,
    /// Changes the list of deleted keys in the reply to a batch.
    pub garbles_reply: Option<fn(&mut Vec<DeletedObject>)>,
    /// Writes this key again with these bytes, once a listing has given it.
    pub overwrites_after_listing: Option<(&'static str, &'static str)>,
    /// Makes a reply to HEAD give the size only as GCS may for an object with `Content-Encoding`.
    pub hides_sizes: bool,
    /// The sizes of the parts of the last multipart upload.
    pub part_sizes: Vec<usize>,
    /// How many bytes of objects have been sent.
    pub bytes_sent: usize,
    clock: u64,
}

#[derive(Clone, Default)]
pub struct Bucket(pub Arc<Mutex<State>>);

fn etag(bytes: &[u8]) -> ETag {
    ETag::Strong(blake3::hash(bytes).to_hex()[..32].to_owned())
}

async fn collect(body: Option<StreamingBlob>) -> S3Result<Bytes> {
    let Some(body) = body else {
        return Ok(Bytes::new());
    };
    Ok(body.try_collect::<Vec<_>>().await.map_err(|_| s3_error!(IncompleteBody))?.concat().into())
}

fn known(bucket: &str) -> S3Result<()> {
    if bucket == BUCKET || bucket == DIRECTORY_BUCKET { Ok(()) } else { Err(s3_error!(NoSuchBucket)) }
}

fn listable(bucket: &str, prefix: Option<String>) -> S3Result<String> {
    let is_refused = bucket == DIRECTORY_BUCKET
        && prefix.as_ref().is_some_and(|prefix| !prefix.is_empty() && !prefix.ends_with('/'));
    if is_refused { Err(s3_error!(InvalidArgument)) } else { Ok(prefix.unwrap_or_default()) }
}

impl State {
    fn delete(&mut self, key: &str, condition: Option<&ETag>) -> Result<(), &'static str> {
        self.refuses_key.as_mut().and_then(|refuses| refuses(key)).map_or(Ok(()), Err)?;
        match (self.objects.get(key), condition.filter(|_| !self.ignores_conditions)) {
            (Some(stored), Some(wanted)) if stored.etag != *wanted => Err("PreconditionFailed"),
            (None, Some(_)) => Err("NoSuchKey"),
            _ => {
                self.objects.remove(key);
                Ok(())
            }
        }
    }
}

impl Bucket {
    pub fn put(&self, key: &str, bytes: impl Into<Bytes>) {
        let (bytes, mut state) = (bytes.into(), self.0.lock());
        state.clock += 1;
        let modified = (SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000 + state.clock)).into();
        state.objects.insert(key.to_owned(), Stored { etag: etag(&bytes), bytes, modified, content_encoding: None });
    }

    /// The rest of each key that starts with `prefix`.
    pub fn keys(&self, prefix: &str) -> Vec<String> {
        self.0.lock().objects.keys().filter_map(|key| key.strip_prefix(prefix)).map(str::to_owned).collect()
    }

    fn get(&self, bucket: &str, key: &str) -> S3Result<Stored> {
        known(bucket)?;
        self.0.lock().objects.get(key).cloned().ok_or(s3_error!(NoSuchKey))
    }
}

#[async_trait]
impl S3 for Bucket {
    async fn head_object(&self, request: S3Request<HeadObjectInput>) -> S3Result<S3Response<HeadObjectOutput>> {
        let Stored { bytes, etag, modified, .. } = self.get(&request.input.bucket, &request.input.key)?;
        let (content_length, e_tag, last_modified) = (Some(bytes.len() as i64), Some(etag), Some(modified));
        let shown_length = content_length.filter(|_| !self.0.lock().hides_sizes);
        let mut reply = S3Response::new(HeadObjectOutput {
            content_length: shown_length,
            e_tag,
            last_modified,
            ..Default::default()
        });
        reply.headers.insert("x-goog-stored-content-length", bytes.len().into());
        Ok(reply)
    }

    async fn get_object(&self, request: S3Request<GetObjectInput>) -> S3Result<S3Response<GetObjectOutput>> {
        let (input, stored) = (&request.input, self.get(&request.input.bucket, &request.input.key)?);
        if input.if_match.as_ref().and_then(ETagCondition::as_etag).is_some_and(|wanted| *wanted != stored.etag) {
            return Err(s3_error!(PreconditionFailed));
        }
        let size = stored.bytes.len() as u64;
        let range = input.range.map_or(Ok(0..size), |range| range.check(size))?;
        let bytes = stored.bytes.slice(range.start as usize..range.end as usize);
        self.0.lock().bytes_sent += bytes.len();
        Ok(S3Response::new(GetObjectOutput {
            content_length: Some(bytes.len() as i64),
            content_range: input.range.map(|_| format!("bytes {}-{}/{size}", range.start, range.end - 1)),
            content_encoding: stored.content_encoding,
            e_tag: Some(stored.etag),
            body: Some(s3s::Body::from(bytes).into()),
            ..Default::default()
        }))
    }

    async fn put_object(&self, request: S3Request<PutObjectInput>) -> S3Result<S3Response<PutObjectOutput>> {
        known(&request.input.bucket)?;
        self.put(&request.input.key, collect(request.input.body).await?);
        Ok(S3Response::new(Default::default()))
    }

    async fn delete_object(&self, request: S3Request<DeleteObjectInput>) -> S3Result<S3Response<DeleteObjectOutput>> {
        known(&request.input.bucket)?;
        let condition = request.input.if_match.as_ref().and_then(ETagCondition::as_etag);
        let deleted = self.0.lock().delete(&request.input.key, condition);
        deleted.map(|()| S3Response::new(Default::default())).map_err(|code| S3Error::new(code.parse().unwrap()))
    }

    async fn delete_objects(
        &self,
        request: S3Request<DeleteObjectsInput>,
    ) -> S3Result<S3Response<DeleteObjectsOutput>> {
        known(&request.input.bucket)?;
        let (mut state, mut deleted, mut errors) = (self.0.lock(), Vec::new(), Vec::new());
        if request.input.delete.objects.len() > 1000
            || request.input.delete.objects.iter().any(|object| object.key.contains(char::is_control))
        {
            return Err(s3_error!(MalformedXML));
        }
        for ObjectIdentifier { key, e_tag, .. } in request.input.delete.objects {
            match state.delete(&key, e_tag.as_ref()) {
                Ok(()) => deleted.push(DeletedObject { key: Some(key), ..Default::default() }),
                Err(code) => errors.push(Error { key: Some(key), code: Some(code.to_owned()), ..Default::default() }),
            }
        }
        state.garbles_reply.inspect(|garble| garble(&mut deleted));
        Ok(S3Response::new(DeleteObjectsOutput { deleted: Some(deleted), errors: Some(errors), ..Default::default() }))
    }

    /// A token is how many empty pages have been given, and then the last key.
    async fn list_objects_v2(
        &self,
        request: S3Request<ListObjectsV2Input>,
    ) -> S3Result<S3Response<ListObjectsV2Output>> {
        let (input, state) = (request.input, self.0.lock());
        known(&input.bucket)?;
        let prefix = listable(&input.bucket, input.prefix)?;
        let token = input.continuation_token.as_ref().and_then(|token| token.split_once(':'));
        let (empty, after) = token.map_or((0, input.start_after.unwrap_or_default()), |(empty, key)| {
            (empty.parse().unwrap(), percent_decode_str(key).decode_utf8().unwrap().into_owned())
        });
        let mut matching: Vec<_> = state.objects.iter().filter(|(key, _)| key.starts_with(&prefix)).collect();
        if state.lists_backward {
            matching.reverse();
        }
        matching
            .retain(|(key, _)| after.is_empty() || if state.lists_backward { **key < after } else { **key > after });
        let (page, rest) = matching.split_at(if empty < state.empty_pages { 0 } else { PAGE.min(matching.len()) });
        let encode = |key: &str| utf8_percent_encode(key, NON_ALPHANUMERIC).to_string();
        let describe = |(key, stored): &(&String, &Stored)| Object {
            key: Some(encode(key).replace("%20", "+")),
            size: Some(stored.bytes.len() as i64),
            e_tag: Some(stored.etag.clone()),
            last_modified: Some(stored.modified.clone()),
            ..Default::default()
        };
        let next = (!rest.is_empty()).then(|| match page.last() {
            _ if state.repeats_tokens => "0:".to_owned(),
            Some((last, _)) => format!("0:{}", encode(last)),
            None => format!("{}:{}", empty + 1, encode(&after)),
        });
        let mut reply = S3Response::new(ListObjectsV2Output {
            contents: Some(page.iter().map(describe).collect()),
            is_truncated: Some(next.is_some()),
            next_continuation_token: next,
            encoding_type: input.encoding_type,
            ..Default::default()
        });
        reply.headers.insert("server", "AmazonS3".parse().unwrap());
        let overwrite = state.overwrites_after_listing.filter(|(key, _)| page.iter().any(|(listed, _)| listed == key));
        drop(state);
        if let Some((key, bytes)) = overwrite {
            self.put(key, bytes);
            self.0.lock().objects.get_mut(key).unwrap().modified = SystemTime::now().into();
        }
        Ok(reply)
    }

    async fn create_multipart_upload(
        &self,
        request: S3Request<CreateMultipartUploadInput>,
    ) -> S3Result<S3Response<CreateMultipartUploadOutput>> {
        let mut state = self.0.lock();
        state.clock += 1;
        let id = format!("upload-{}", state.clock);
        state.uploads.insert(id.clone(), (request.input.key, BTreeMap::new()));
        Ok(S3Response::new(CreateMultipartUploadOutput { upload_id: Some(id), ..Default::default() }))
    }

    async fn upload_part(&self, request: S3Request<UploadPartInput>) -> S3Result<S3Response<UploadPartOutput>> {
        let bytes = collect(request.input.body).await?;
        let e_tag = Some(etag(&bytes));
        self.0
            .lock()
            .uploads
            .get_mut(&request.input.upload_id)
            .ok_or(s3_error!(NoSuchUpload))?
            .1
            .insert(request.input.part_number, bytes);
        Ok(S3Response::new(UploadPartOutput { e_tag, ..Default::default() }))
    }

    async fn complete_multipart_upload(
        &self,
        request: S3Request<CompleteMultipartUploadInput>,
    ) -> S3Result<S3Response<CompleteMultipartUploadOutput>> {
        let (key, parts) = self.0.lock().uploads.remove(&request.input.upload_id).ok_or(s3_error!(NoSuchUpload))?;
        let named = request.input.multipart_upload.and_then(|upload| upload.parts).unwrap_or_default();
        let part = |named: CompletedPart| {
            parts.get(&named.part_number?).filter(|bytes| named.e_tag == Some(etag(bytes))).cloned()
        };
        let parts: Vec<_> = named.into_iter().map(part).collect::<Option<_>>().ok_or(s3_error!(InvalidPart))?;
        if parts.iter().rev().skip(1).any(|part| part.len() < MIN_PART) {
            return Err(s3_error!(EntityTooSmall));
        }
        self.0.lock().part_sizes = parts.iter().map(Bytes::len).collect();
        self.put(&key, parts.concat());
        Ok(S3Response::new(CompleteMultipartUploadOutput { key: Some(key), ..Default::default() }))
    }

    async fn list_multipart_uploads(
        &self,
        request: S3Request<ListMultipartUploadsInput>,
    ) -> S3Result<S3Response<ListMultipartUploadsOutput>> {
        known(&request.input.bucket)?;
        let (prefix, state) = (listable(&request.input.bucket, request.input.prefix)?, self.0.lock());
        let open = state.uploads.iter().filter(|(_, (key, _))| key.starts_with(&prefix));
        let uploads = open.map(|(id, (key, _))| MultipartUpload {
            key: Some(key.clone()),
            upload_id: Some(id.clone()),
            ..Default::default()
        });
        Ok(S3Response::new(ListMultipartUploadsOutput { uploads: Some(uploads.collect()), ..Default::default() }))
    }

    async fn abort_multipart_upload(
        &self,
        request: S3Request<AbortMultipartUploadInput>,
    ) -> S3Result<S3Response<AbortMultipartUploadOutput>> {
        self.0.lock().uploads.remove(&request.input.upload_id).ok_or(s3_error!(NoSuchUpload))?;
        Ok(S3Response::new(Default::default()))
    }
}
