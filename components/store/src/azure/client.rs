//! Signs and sends requests to Azure Blob, and turns its errors into ours.
//!
//! `object_store` finds the credentials and signs. Its own requests are not used, because they tidy a blob's name.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::StreamExt;
use hmac::{Hmac, KeyInit, Mac};
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, Method, Response};
use logbale_runtime::Outages;
use logbale_task_io::Key;
use logbale_task_io::Storage;
use object_store::azure::{
    AzureAuthorizer, AzureConfigKey, AzureCredential, AzureCredentialProvider, MicrosoftAzureBuilder,
};
use object_store::client::{HttpClient, HttpConnector, HttpRequest, ReqwestConnector};
use object_store::{ClientOptions, RetryConfig};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;

use crate::{Error, ErrorKind, Result, StoreConfig, quote, root_cause, text_of};

/// With `/` among these, a name is one segment of a URL, in which nothing on the way sees `..` or `//`.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Azure {
    http: HttpClient,
    credentials: AzureCredentialProvider,
    account: String,
    account_key: Option<SecretString>,
    container: String,
    /// That of the container.
    url: String,
    pub(super) storage: Storage,
    pub(super) outages: Outages,
    /// How long a reply, or its next bytes, may take.
    timeout: Duration,
}

/// A request before it is signed.
#[derive(Clone)]
pub struct Call {
    method: Method,
    url: String,
    headers: Vec<(&'static str, String)>,
    body: Bytes,
}

impl Call {
    pub fn query(mut self, name: &str, value: &str) -> Self {
        let separator = if self.url.contains('?') { '&' } else { '?' };
        self.url += &format!("{separator}{name}={}", utf8_percent_encode(value, ESCAPED));
        self
    }

    pub fn header(mut self, name: &'static str, value: impl Into<Option<String>>) -> Self {
        self.headers.extend(value.into().map(|value| (name, value)));
        self
    }

    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// An emulator has the account in its path, and Azure at the start of its host name.
fn account_of(endpoint: &str) -> Option<&str> {
    let (_, address) = endpoint.split_once("://")?;
    address.rsplit_once('/').map(|(_, path)| path).or_else(|| address.split_once(".blob.")?.0.split('.').next())
}

impl Azure {
    pub fn new(container: &str, config: &StoreConfig, outages: Outages, timeout: Duration) -> Result<Self> {
        let endpoint = config.endpoint.as_deref().unwrap_or_default();
        let account = account_of(endpoint).or(config.account.as_deref());
        let account = account.ok_or_else(|| Error::other("Azure needs an account; set AZURE_STORAGE_ACCOUNT"))?;
        let builder = match (&config.account_key, &config.sas_token) {
            (Some(key), _) => MicrosoftAzureBuilder::new().with_access_key(key.expose_secret().trim()),
            (None, Some(sas)) => {
                MicrosoftAzureBuilder::new().with_config(AzureConfigKey::SasKey, sas.expose_secret().trim())
            }
            (None, None) => MicrosoftAzureBuilder::from_env(),
        };
        let builder = builder.with_account(account).with_container_name(container);
        let built = builder.with_retry(RetryConfig { max_retries: 1, ..RetryConfig::default() }).build();
        let credentials =
            built.map_err(|_| Error::other("the Azure account key, SAS or other credential is malformed"))?;
        let options = ClientOptions::new().with_allow_http(true).with_connect_timeout(CONNECT_TIMEOUT);
        let http = ReqwestConnector::default().connect(&options.with_timeout_disabled());
        Ok(Self {
            http: http.map_err(|error| Error::other(root_cause(&error)))?,
            credentials: credentials.credentials().clone(),
            account: account.to_owned(),
            account_key: config.account_key.clone(),
            container: container.to_owned(),
            url: format!("{endpoint}/{container}"),
            storage: Storage::default(),
            outages,
            timeout,
        })
    }

    pub(super) fn on_container(&self, method: Method, operation: &str) -> Call {
        let call = Call { method, url: self.url.clone(), headers: Vec::new(), body: Bytes::new() };
        call.query("restype", "container").query("comp", operation)
    }

    pub(super) fn on_blob(&self, method: Method, key: &Key) -> Result<Call> {
        match text_of(key)? {
            "" | "." | ".." => Err(Error::other("the key cannot name a blob")),
            name => {
                let url = format!("{}/{}", self.url, utf8_percent_encode(name, ESCAPED));
                Ok(Call { method, url, headers: Vec::new(), body: Bytes::new() })
            }
        }
    }

    pub(super) async fn credential(&self) -> Result<Arc<AzureCredential>> {
        self.credentials.get_credential().await.map_err(|error| {
            let advice = "set AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN, or check the identity";
            self.unavailable(&format!("there is no token ({}); {advice}", root_cause(&error)))
        })
    }

    fn sign(&self, call: &Call, credential: &AzureCredential) -> Result<HttpRequest> {
        let request =
            http::Request::builder().method(&call.method).uri(&call.url).header(CONTENT_LENGTH, call.body.len());
        let request = call.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let mut request = request.body(call.body.clone().into()).map_err(|error| Error::other(error.to_string()))?;
        let signed = AzureAuthorizer::new(credential, &self.account).try_authorize(&mut request);
        signed.map(|()| request).map_err(|_| Error::other("the request cannot be signed"))
    }

    /// A delete as a batch holds it. Azure refuses one that has `x-ms-version`, which `object_store` always adds and
    /// signs. So with an account key it is signed here.
    pub(super) fn in_batch(&self, delete: &Call, credential: &AzureCredential) -> Result<String> {
        let unsignable = || Error::other("the request cannot be signed");
        let request = self.sign(delete, credential)?;
        let date = jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&jiff::Timestamp::now());
        let (date, condition) = (date.map_err(|_| unsignable())?, header(request.headers(), "if-match"));
        let authorization = match credential {
            AzureCredential::AccessKey(_) => {
                let key =
                    self.account_key.as_ref().and_then(|key| BASE64_STANDARD.decode(key.expose_secret().trim()).ok());
                let mac = key.and_then(|key| Hmac::<Sha256>::new_from_slice(&key).ok()).ok_or_else(unsignable)?;
                // Of the eleven standard headers that are signed, If-Match is the eighth.
                let (condition, account, path) = (condition.unwrap_or_default(), &self.account, request.uri().path());
                let text = format!("DELETE\n\n\n\n\n\n\n\n{condition}\n\n\n\nx-ms-date:{date}\n/{account}{path}");
                Some(format!(
                    "SharedKey {account}:{}",
                    BASE64_STANDARD.encode(mac.chain_update(text).finalize().into_bytes())
                ))
            }
            _ => header(request.headers(), "authorization").map(str::to_owned),
        };
        let headers = [
            ("x-ms-date", Some(date.as_str())),
            ("If-Match", condition),
            ("Authorization", authorization.as_deref()),
            ("Content-Length", Some("0")),
        ];
        let headers: String =
            headers.iter().filter_map(|(name, value)| Some(format!("{name}: {}\r\n", (*value)?))).collect();
        Ok(format!(
            "DELETE {} HTTP/1.1\r\n{headers}",
            request.uri().path_and_query().map_or("", |target| target.as_str())
        ))
    }

    /// Sends a request until it is answered.
    pub(super) async fn call(&self, call: &Call) -> Result<Response<Bytes>> {
        self.outages.until_answered(|| self.send(call)).await
    }

    pub(super) async fn send(&self, call: &Call) -> Result<Response<Bytes>> {
        let request = self.sign(call, &*self.credential().await?)?;
        // A slow line is allowed for.
        let patience = self.timeout * (1 + (call.body.len() >> 20) as u32);
        let reply = tokio::time::timeout(patience, self.http.execute(request)).await;
        let reply = reply.map_err(|_| self.unavailable("it timed out"))?;
        let (head, body) = reply.map_err(|error| self.unavailable(&root_cause(&error)))?.into_parts();
        if !head.status.is_success() {
            return Err(self.refusal(head.status.as_u16(), header(&head.headers, "x-ms-error-code")));
        }
        let (mut chunks, mut bytes) = (body.bytes_stream(), Vec::new());
        loop {
            match tokio::time::timeout(self.timeout, chunks.next()).await {
                Ok(None) => return Ok(Response::from_parts(head, bytes.into())),
                Ok(Some(Ok(chunk))) => bytes.extend_from_slice(&chunk),
                _ => return Err(self.unavailable("a download stalled, or ended early")),
            }
        }
    }

    fn unavailable(&self, cause: &str) -> Error {
        Error::new(ErrorKind::Unavailable, format!("no answer from az://{}: {cause}", self.container))
    }

    /// What a reply, or one blob's part of a reply, means. Its message is left out, since it can quote a signature.
    pub(super) fn refusal(&self, status: u16, code: Option<&str>) -> Error {
        let said = code.map_or_else(|| format!("HTTP status {status}"), quote);
        match (status, code.unwrap_or_default()) {
            (_, "ContainerNotFound") => Error::other(format!("the container {} does not exist", self.container)),
            (_, "BlobArchived") => Error::new(ErrorKind::Cold, "it is in cold storage; rehydrate it first"),
            (_, "BlobNotFound") => Error::not_found(),
            (_, "ConditionNotMet") => Error::changed(),
            (_, "SnapshotsPresent") => Error::other("it has snapshots"),
            (412, lease) if lease.starts_with("Lease") => Error::other("it is leased"),
            (416, _) => Error::too_short(),
            (401 | 403, _) => Error::new(ErrorKind::Denied, format!("access is denied ({said})")),
            (429 | 503, _) => Error { kind: ErrorKind::Throttled, ..self.unavailable(&said) },
            (500, _) => Error { kind: ErrorKind::Faulty, ..self.unavailable(&said) },
            (408 | 502 | 504, _) => self.unavailable(&said),
            _ => Error::other(said),
        }
    }
}
