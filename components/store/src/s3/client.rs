//! Sets up the S3 client, and turns its errors into ours.

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;

use aws_config::{BehaviorVersion, SdkConfig};
use aws_sdk_s3::Client;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::config::timeout::TimeoutConfig;
use aws_sdk_s3::config::{Credentials, Region, RequestChecksumCalculation, ResponseChecksumValidation};
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::types::ObjectCannedAcl;
use logbale_runtime::Outages;
use logbale_task_io::{Service, Storage};
use parking_lot::RwLock;
use secrecy::ExposeSecret;
use tokio::sync::OnceCell;

use super::Transport;
use super::delete::Guard;
use super::headers::RequesterPays;
use crate::{Error, ErrorKind, Result, StoreConfig, quote, root_cause};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const R2_DOMAIN: &str = ".r2.cloudflarestorage.com";
const GCS_ENDPOINT: &str = "https://storage.googleapis.com";

#[derive(Clone)]
pub struct S3 {
    /// Replaced when the server says that the bucket is in another region.
    client: Arc<RwLock<Client>>,
    pub(super) bucket: String,
    pub(super) service: Service,
    /// Whether the server is AWS itself, which takes keys as they are and keeps delete conditions.
    pub(super) is_aws: bool,
    /// What the user says of the order of its listings.
    pub(super) ordered_listing: Option<bool>,
    /// What each new object is given.
    pub(super) acl: Option<ObjectCannedAcl>,
    pub(super) storage: Storage,
    pub(super) needs_equal_parts: bool,
    pub(super) guard: Arc<OnceCell<Guard>>,
    pub(super) outages: Outages,
    /// How long a reply, or its next bytes, may take.
    pub(super) timeout: Duration,
}

impl S3 {
    /// `defaults` supplies the credentials and region that `config` leaves out.
    pub fn new(
        bucket: &str,
        config: &StoreConfig,
        transport: &Transport,
        defaults: Option<&SdkConfig>,
        outages: Outages,
        timeout: Duration,
    ) -> Self {
        let mut builder = defaults.map_or_else(aws_sdk_s3::Config::builder, Into::into);
        let region = config.region.clone().map(Region::new).or_else(|| defaults?.region().cloned());
        let region = region.or_else(|| {
            ["AWS_REGION", "AWS_DEFAULT_REGION"].iter().find_map(|name| std::env::var(name).ok()).map(Region::new)
        });
        if let (Some(id), Some(secret)) = (&config.access_key_id, &config.secret_access_key) {
            let token = config.session_token.as_ref().map(|token| token.expose_secret().to_owned());
            builder = builder.credentials_provider(Credentials::new(
                id.expose_secret(),
                secret.expose_secret(),
                token,
                None,
                "config",
            ));
        }
        if let Some(http) = transport.http.clone() {
            builder = builder.http_client(http);
        }
        if config.requester_pays {
            builder = builder.interceptor(RequesterPays);
        }
        let is_gcs = config.service == Service::Gcs;
        let endpoint = config.endpoint.clone().or_else(|| is_gcs.then(|| GCS_ENDPOINT.to_owned()));
        builder.set_endpoint_url(endpoint.clone());
        // GCS refuses the checksum that the SDK would put after a body.
        builder.set_request_checksum_calculation(if is_gcs {
            Some(RequestChecksumCalculation::WhenRequired)
        } else {
            transport.checksums
        });
        let builder = builder
            .behavior_version(BehaviorVersion::v2026_12_14())
            .region(region.unwrap_or(Region::from_static("us-east-1")))
            .force_path_style(config.path_style.unwrap_or(endpoint.is_some()))
            .retry_config(RetryConfig::disabled())
            .timeout_config(TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).read_timeout(timeout).build())
            // Some servers send the whole object's checksum with a range of it.
            .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
        Self {
            client: Arc::new(RwLock::new(Client::from_conf(builder.build()))),
            bucket: bucket.to_owned(),
            service: config.service,
            is_aws: endpoint.is_none(),
            ordered_listing: config.ordered_listing,
            acl: config.bucket_owner_full_control.then_some(ObjectCannedAcl::BucketOwnerFullControl),
            storage: Storage { kms_key_id: config.sse_kms_key_id.clone(), ..Storage::default() },
            needs_equal_parts: config
                .equal_parts
                .unwrap_or(endpoint.as_ref().is_some_and(|url| url.contains(R2_DOMAIN))),
            // AWS documents its conditions.
            guard: Arc::new(OnceCell::new_with(endpoint.is_none().then_some(Guard::Batches))),
            outages,
            timeout,
        }
    }

    /// Such a bucket lists in no order, takes no start key, and takes only a prefix that ends with a slash.
    pub(super) fn is_directory_bucket(&self) -> bool {
        self.bucket.ends_with("--x-s3") || self.bucket.ends_with("--xa-s3")
    }

    /// The longest prefix of `key` that the bucket can list.
    pub(super) fn listable<'a>(&self, key: &'a str) -> &'a str {
        if self.is_directory_bucket() { &key[..key.rfind('/').map_or(0, |slash| slash + 1)] } else { key }
    }

    /// A client that allows for sending `len` bytes on a slow line before the reply is due.
    pub(super) fn for_sending(&self, len: usize) -> aws_sdk_s3::config::Builder {
        let timeout = self.timeout * (1 + (len >> 20) as u32);
        aws_sdk_s3::Config::builder().timeout_config(TimeoutConfig::builder().read_timeout(timeout).build())
    }

    /// Sends a request until it is answered.
    pub(super) async fn call<T, E, F>(&self, request: impl Fn(Client) -> F) -> Result<T>
    where
        E: ProvideErrorMetadata + StdError + 'static,
        F: Future<Output = std::result::Result<T, SdkError<E>>>,
    {
        self.outages.until_answered(|| self.send(&request)).await
    }

    /// Sends a request once.
    pub(super) async fn send<T, E, F>(&self, request: impl FnOnce(Client) -> F) -> Result<T>
    where
        E: ProvideErrorMetadata + StdError + 'static,
        F: Future<Output = std::result::Result<T, SdkError<E>>>,
    {
        let client = self.client.read().clone();
        request(client.clone()).await.map_err(|error| self.explain(&client, error))
    }

    pub(super) fn unavailable(&self, cause: &str) -> Error {
        Error::new(
            ErrorKind::Unavailable,
            format!("no answer from {}://{}: {cause}", self.service.scheme(), self.bucket),
        )
    }

    pub(super) fn faulty(&self, cause: &str) -> Error {
        Error::new(ErrorKind::Faulty, format!("{}://{} fails: {cause}", self.service.scheme(), self.bucket))
    }

    fn explain<E: ProvideErrorMetadata + StdError + 'static>(&self, sent_by: &Client, error: SdkError<E>) -> Error {
        let Some(reply) = error.raw_response() else {
            let mut causes = std::iter::successors(Some(&error as &dyn StdError), |cause| (*cause).source());
            let cause = root_cause(&error);
            return match &error {
                _ if causes.any(|cause| cause.to_string().contains("no credentials found")) => Error::new(
                    ErrorKind::Denied,
                    "no AWS credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
                ),
                SdkError::ConstructionFailure(_) => Error::other(cause),
                SdkError::DispatchFailure(failure) if failure.is_user() => Error::other(cause),
                _ => self.unavailable(&cause),
            };
        };
        let status = reply.status().as_u16();
        if let (301 | 400, Some(region)) = (status, reply.headers().get("x-amz-bucket-region"))
            && !is_in(sent_by, region)
        {
            self.move_to(region);
            return self.unavailable(&format!("the bucket is in {}", quote(region)));
        }
        self.refusal(status, error.code(), error.message())
    }

    /// What a reply, or one key's part of a reply, means.
    pub(super) fn refusal(&self, status: u16, code: Option<&str>, message: Option<&str>) -> Error {
        let said = match (code, message) {
            (Some(code), Some(message)) => quote(&format!("{code}: {message}")),
            (Some(code), None) => quote(code),
            _ => format!("HTTP status {status}"),
        };
        match (status, code.unwrap_or_default()) {
            (_, "NoSuchBucket") => Error::other(format!("the bucket {} does not exist", self.bucket)),
            (_, "InvalidObjectState") => Error::new(ErrorKind::Cold, "it is in cold storage; restore it first"),
            (
                _,
                "ExpiredToken"
                | "TokenRefreshRequired"
                | "RequestTimeTooSkewed"
                | "RequestTimeout"
                | "IncompleteBody"
                | "BadDigest",
            ) => self.unavailable(&said),
            (429 | 503, _) | (_, "SlowDown" | "ServiceUnavailable") => {
                Error { kind: ErrorKind::Throttled, ..self.unavailable(&said) }
            }
            (404, _) | (_, "NoSuchKey" | "NoSuchVersion") => Error::not_found(),
            (412, _) | (_, "PreconditionFailed") => Error::changed(),
            (416, _) => Error::too_short(),
            (401 | 403, _) | (_, "AccessDenied") => Error::new(ErrorKind::Denied, format!("access is denied ({said})")),
            // A conflict is between a conditional request and a write, and the next try says who won.
            (500, _) | (_, "InternalError" | "ConditionalRequestConflict") => self.faulty(&said),
            // A 200 can carry an error, or be cut short.
            (200..300 | 408 | 502 | 504, _) => self.unavailable(&said),
            _ => Error::other(said),
        }
    }

    /// Switches to `region`, unless another request has done so.
    fn move_to(&self, region: &str) {
        let mut client = self.client.write();
        if !is_in(&client, region) {
            *client = Client::from_conf(client.config().to_builder().region(Region::new(region.to_owned())).build());
        }
    }
}

fn is_in(client: &Client, region: &str) -> bool {
    client.config().region().is_some_and(|current| current.as_ref() == region)
}
