//! A bucket's settings, from the config file or the environment. None is quoted in an error, since
//! a mistaken one may hold a password.

use logbale_task_io::{Service, StoreRef};
use secrecy::SecretString;
use serde::Deserialize;

use crate::{Error, Result};

/// A bucket with settings of its own. Credentials that are left out come from the environment.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoreConfig {
    #[serde(default)]
    pub service: Service,
    /// The bucket's real name, if the store is called something else.
    #[serde(alias = "container")]
    pub bucket: Option<String>,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// Whether the bucket goes in the path, not the host name. By default it does if there is an endpoint.
    pub path_style: Option<bool>,
    /// Whether the server lists keys bytewise and honours a start key. By default only AWS and GCS are taken to.
    pub ordered_listing: Option<bool>,
    /// Whether all of an upload's parts but the last must be of one size. By default only Cloudflare R2's must.
    pub equal_parts: Option<bool>,
    /// Whether to agree to pay for requests to a bucket whose owner does not.
    #[serde(default)]
    pub requester_pays: bool,
    /// Whether to give the bucket's owner full control of each new object.
    #[serde(default)]
    pub bucket_owner_full_control: bool,
    /// The KMS key for every new object, unless a job names another.
    pub sse_kms_key_id: Option<String>,
    pub access_key_id: Option<SecretString>,
    pub secret_access_key: Option<SecretString>,
    pub session_token: Option<SecretString>,
    /// Azure's storage account.
    pub account: Option<String>,
    pub account_key: Option<SecretString>,
    pub sas_token: Option<SecretString>,
}

fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

impl StoreConfig {
    /// What the environment says of GCS or Azure. That of S3 is read by its SDK.
    pub(crate) fn from_environment(service: Service) -> Self {
        let connection = variable(&["AZURE_STORAGE_CONNECTION_STRING"]).unwrap_or_default();
        let part = |name: &str| {
            let mut parts = connection.split(';').filter_map(|part| part.trim().split_once('='));
            parts.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_owned())
        };
        let in_cloud = || Some(format!("https://{}.blob.{}", part("AccountName")?, part("EndpointSuffix")?));
        match service {
            Service::S3 => Self::default(),
            Service::Gcs => Self {
                service,
                endpoint: variable(&["GS_ENDPOINT_URL"]),
                access_key_id: variable(&["GS_ACCESS_KEY_ID"]).map(Into::into),
                secret_access_key: variable(&["GS_SECRET_ACCESS_KEY"]).map(Into::into),
                ..Self::default()
            },
            Service::Azure => Self {
                service,
                endpoint: part("BlobEndpoint").or_else(in_cloud).or_else(|| variable(&["AZURE_STORAGE_ENDPOINT"])),
                account: part("AccountName")
                    .or_else(|| variable(&["AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT_NAME"])),
                account_key: (part("AccountKey")
                    .or_else(|| variable(&["AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCOUNT_KEY"])))
                .map(Into::into),
                sas_token: part("SharedAccessSignature")
                    .or_else(|| variable(&["AZURE_STORAGE_SAS_TOKEN"]))
                    .map(Into::into),
                ..Self::default()
            },
        }
    }

    pub(crate) fn with_keys_from_environment(self) -> Result<Self> {
        if self.access_key_id.is_some() || self.account_key.is_some() || self.sas_token.is_some() {
            return Ok(self);
        }
        let Self { access_key_id, secret_access_key, account, account_key, sas_token, .. } =
            Self::from_environment(self.service);
        if self.service == Service::Gcs && (access_key_id.is_none() || secret_access_key.is_none()) {
            return Err(Error::other("GCS needs an HMAC key; set GS_ACCESS_KEY_ID and GS_SECRET_ACCESS_KEY"));
        }
        Ok(Self { access_key_id, secret_access_key, account: self.account.or(account), account_key, sas_token, ..self })
    }

    /// The store that these settings describe, if it goes by `name`.
    pub(crate) fn store_ref(&self, name: &str) -> Result<StoreRef> {
        let is_name = |name: &str| {
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_$".contains(&byte))
        };
        let (service, bucket) = (self.service, self.bucket.as_deref().unwrap_or(name));
        let has_azure_keys = self.account.is_some() || self.account_key.is_some() || self.sas_token.is_some();
        if bucket.starts_with("arn:") {
            return Err(Error::other(
                "the ARN of an access point is not supported; give its alias, which ends in -s3alias, as the bucket's name",
            ));
        }
        if !is_name(bucket) || !self.account.as_deref().is_none_or(is_name) {
            return Err(Error::other(
                "a bucket's name, like an account's, is made of letters, digits, '.', '-' and '_'",
            ));
        }
        if service != Service::S3
            && (self.requester_pays || self.bucket_owner_full_control || self.sse_kms_key_id.is_some())
        {
            return Err(Error::other("sse_kms_key_id, requester_pays and bucket_owner_full_control are only for S3"));
        }
        if self.access_key_id.is_some() != self.secret_access_key.is_some() {
            return Err(Error::other("access_key_id and secret_access_key go together"));
        }
        let has_others_keys = if service == Service::Azure { self.access_key_id.is_some() } else { has_azure_keys };
        if has_others_keys {
            return Err(Error::other(
                "account, account_key and sas_token go with service = \"az\", and access_key_id does not",
            ));
        }
        let endpoint = match (&self.endpoint, &self.account) {
            (Some(endpoint), _) => Some(checked_endpoint(endpoint)?),
            (None, Some(account)) => Some(format!("https://{account}.blob.core.windows.net")),
            (None, None) if service == Service::Azure => {
                return Err(Error::other(
                    "Azure needs an account; set AZURE_STORAGE_ACCOUNT or AZURE_STORAGE_CONNECTION_STRING",
                ));
            }
            (None, None) => None,
        };
        Ok(StoreRef::Bucket { service, bucket: bucket.to_owned(), endpoint })
    }
}

fn checked_endpoint(endpoint: &str) -> Result<String> {
    let endpoint = endpoint.trim().trim_end_matches('/');
    if !endpoint.starts_with("http://") && !endpoint.starts_with("https://") {
        return Err(Error::other("the store's endpoint must start with http:// or https://"));
    }
    if endpoint.contains(['@', '?', '#', ' ']) {
        return Err(Error::other("the store's endpoint must not hold credentials, a query or spaces"));
    }
    Ok(endpoint.to_owned())
}
