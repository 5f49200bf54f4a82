//! What the AWS CLI takes from its variables and its profile.

use aws_config::default_provider::checksums::request_checksum_calculation_provider;
use aws_config::provider_config::ProviderConfig;
use aws_config::{BehaviorVersion, SdkConfig};
use aws_sdk_s3::config::{RequestChecksumCalculation, SharedHttpClient};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_http_client::{Builder, Connector};
use aws_types::os_shim_internal::{Env, Fs};
use aws_types::service_config::ServiceConfigKey;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::{Error, Result};

/// The settings that hold for every S3 store, even one with keys of its own. Finding them takes no request.
#[derive(Default)]
pub struct Transport {
    /// Set if there are further authorities to trust.
    pub http: Option<SharedHttpClient>,
    pub checksums: Option<RequestChecksumCalculation>,
}

impl Transport {
    pub async fn load() -> Result<Self> {
        let profile = aws_config::profile::load(&Fs::real(), &Env::real(), &Default::default(), None).await;
        let in_profile = profile.ok().and_then(|profile| profile.get("ca_bundle").map(Into::into));
        let bundle = std::env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty()).or(in_profile);
        let trusting = |path: std::ffi::OsString| {
            let client = std::fs::read(&path).map_err(|error| error.to_string()).and_then(client_trusting);
            client.map_err(|cause| Error::other(format!("cannot use the CA bundle {}: {cause}", path.display())))
        };
        let checksums = request_checksum_calculation_provider(&ProviderConfig::default()).await;
        Ok(Self { http: bundle.map(trusting).transpose()?, checksums })
    }

    /// Adds the credentials, the region and the endpoint.
    pub async fn load_defaults(&self) -> SdkConfig {
        let loader = aws_config::defaults(BehaviorVersion::v2026_12_14());
        self.http.clone().into_iter().fold(loader, |loader, http| loader.http_client(http)).load().await
    }
}

/// The SDK's usual client, with the authorities in `pem` beside the system's.
fn client_trusting(pem: Vec<u8>) -> std::result::Result<SharedHttpClient, String> {
    // The SDK panics on a certificate that is not valid.
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(&pem) {
        roots.add(certificate.map_err(|error| error.to_string())?).map_err(|error| error.to_string())?;
    }
    if roots.is_empty() {
        return Err("it has no certificate in PEM form".to_owned());
    }
    let trust = TrustStore::default().with_pem_certificate(pem);
    let context = TlsContext::builder().with_trust_store(trust).build().map_err(|error| error.to_string())?;
    Ok(Builder::new().build_with_connector_fn(move |settings, parts| {
        let connector = Connector::builder().tls_provider(Provider::Rustls(CryptoMode::AwsLc));
        let mut connector = connector.tls_context(context.clone()).proxy_config(ProxyConfig::from_env());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(parts.and_then(|parts| parts.sleep_impl()));
        connector.build()
    }))
}

pub fn default_endpoint(defaults: &SdkConfig) -> Option<String> {
    let key =
        ServiceConfigKey::builder().service_id("S3").env("AWS_ENDPOINT_URL").profile("endpoint_url").build().ok()?;
    let for_s3 = defaults.service_config().and_then(|services| services.load_config(key));
    for_s3.or_else(|| defaults.endpoint_url().map(str::to_owned))
}
