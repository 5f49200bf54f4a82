//! Reads a job in the shape that CLP gives it: as JSON, or as msgpack inside zstd.

use logbale_store::Stores;
use logbale_task_io::{Key, Location, ObjectId, OutputConfig, Reach, Selection, SourceId};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::{Error, Named, Result};

/// The most bytes that a job config may have, also once it is decompressed.
pub const MAX_JOB_CONFIG: usize = 16 << 20;
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    input: Input,
    output: Option<Output>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
enum InputKind {
    S3,
    S3ObjectMetadata,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input {
    #[serde(rename = "type")]
    kind: InputKind,
    bucket: String,
    key_prefix: String,
    keys: Option<Vec<String>>,
    ingestion_job_id: Option<SourceId>,
    s3_object_metadata_ids: Option<Vec<ObjectId>>,
    /// The client learns a bucket's region from its server.
    #[serde(rename = "region_code")]
    _region: Option<String>,
    endpoint_url: Option<String>,
    /// Read as any value, so that no error can quote a secret.
    aws_authentication: Option<serde_json::Value>,
    dataset: Option<String>,
    timestamp_key: Option<String>,
    unstructured: Option<bool>,
}

/// The three sizes that go unused tune parts that only CLP's archives have.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Output {
    target_archive_size: Option<u64>,
    compression_level: Option<i64>,
    #[serde(rename = "target_dictionaries_size")]
    _dictionaries: Option<u64>,
    #[serde(rename = "target_encoded_file_size")]
    _encoded_file: Option<u64>,
    #[serde(rename = "target_segment_size")]
    _segment: Option<u64>,
}

/// What a job config asks for.
pub struct JobFile {
    pub selection: Selection,
    pub named: Option<Named>,
    pub dataset: Option<String>,
    pub output: OutputConfig,
}

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("the job config is not valid: {cause}"))
}

fn parse(bytes: &[u8]) -> Result<Config> {
    if bytes.len() > MAX_JOB_CONFIG {
        return Err(invalid(format!("it is over {MAX_JOB_CONFIG} bytes")));
    }
    if bytes.starts_with(&ZSTD_MAGIC) {
        let msgpack = zstd::bulk::decompress(bytes, MAX_JOB_CONFIG);
        let msgpack = msgpack
            .map_err(|error| invalid(format!("it does not decompress to {MAX_JOB_CONFIG} bytes or fewer: {error}")))?;
        let mut reader = rmp_serde::Deserializer::from_read_ref(&msgpack);
        reader.set_max_depth(32);
        return serde_path_to_error::deserialize(&mut reader).map_err(invalid);
    }
    let text = str::from_utf8(bytes).map_err(|_| invalid("it is neither JSON in UTF-8 nor msgpack inside zstd"))?;
    let text = text.trim_start_matches('\u{feff}');
    serde_json::from_str::<IgnoredAny>(text).map_err(invalid)?;
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(invalid)
}

fn check_authentication(authentication: &serde_json::Value) -> Result<()> {
    let has_only_a_type = authentication
        .as_object()
        .is_some_and(|fields| fields.iter().all(|(name, value)| name == "type" || value.is_null()));
    if authentication["type"] == "default" && has_only_a_type {
        return Ok(());
    }
    Err(invalid(
        "input.aws_authentication must be {\"type\": \"default\"}, since a job is stored and credentials never are; \
        put them in the AWS_* environment, or under [stores] in logbale.toml",
    ))
}

impl JobFile {
    /// Options that `bytes` leaves out are those of `defaults`.
    pub async fn read(bytes: &[u8], stores: &Stores, defaults: OutputConfig) -> Result<Self> {
        let Config { input, output } = parse(bytes)?;
        input.aws_authentication.as_ref().map(check_authentication).transpose()?;
        let named = match (input.kind, input.keys, input.ingestion_job_id, input.s3_object_metadata_ids) {
            (InputKind::S3, keys, None, None) => {
                keys.map(|keys| Named::Keys(keys.into_iter().map(|key| Key(key.into())).collect()))
            }
            (InputKind::S3ObjectMetadata, None, source @ Some(_), Some(ids)) => Some(Named::Ids { ids, source }),
            (InputKind::S3, ..) => {
                return Err(invalid("ingestion_job_id and s3_object_metadata_ids go with the type s3_object_metadata"));
            }
            _ => {
                return Err(invalid(
                    "the type s3_object_metadata takes ingestion_job_id and s3_object_metadata_ids, and no keys",
                ));
            }
        };
        let store = stores.bucket(&input.bucket, input.endpoint_url).await.map_err(invalid)?;
        let (source, output) = (Location { store, key: Key(input.key_prefix.into()) }, output.unwrap_or_default());
        let reach = if named.is_some() { Reach::Named } else { Reach::Prefixed };
        let output = OutputConfig {
            target_archive_size: output.target_archive_size.unwrap_or(defaults.target_archive_size),
            compression_level: output.compression_level.unwrap_or(defaults.compression_level),
            timestamp_key: input.timestamp_key.or(defaults.timestamp_key),
            unstructured: input.unstructured.unwrap_or(defaults.unstructured),
            ..defaults
        };
        Ok(Self {
            selection: Selection { sources: vec![source], reach, ..Selection::default() },
            named,
            dataset: input.dataset,
            output,
        })
    }
}
