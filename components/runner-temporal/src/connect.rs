//! Where Temporal is, and how to be let in.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use logbale_coordinator::RunnerError;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use temporalio_client::errors::{ClientConnectError, WorkflowInteractionError};
use temporalio_client::tonic::{Code, Status};
use temporalio_client::{
    Client, ClientOptions, ClientTlsOptions, Connection, ConnectionOptions, TlsOptions, UntypedWorkflow, Url,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Past this many pending activities, a workflow is stuck.
const MAX_WINDOW: u16 = 1000;

/// As in `temporal://host:port/namespace`.
#[derive(Clone, Debug)]
pub struct Address {
    authority: String,
    namespace: String,
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text).ok().filter(|url| url.scheme() == "temporal" && !text.contains(['@', '?', '#']));
        let address = url.and_then(|url| {
            let namespace =
                Some(url.path().trim_matches('/')).filter(|name| !name.is_empty()).unwrap_or("default").to_owned();
            Some(Self { authority: format!("{}:{}", url.host_str()?, url.port().unwrap_or(7233)), namespace })
        });
        address.ok_or("must be `embedded` or temporal://HOST:PORT[/NAMESPACE]")
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TemporalConfig {
    /// By default it is on if any of the next five is set.
    pub tls: Option<bool>,
    pub api_key: Option<SecretString>,
    /// PEM files: the authority to trust in place of the system's, and this client's certificate and key.
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    /// The name that the server's certificate must have, if it is not the host's.
    pub server_name: Option<String>,
    /// How many of a job's tasks may be scheduled at once.
    pub window: Option<NonZeroU16>,
}

fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |cause| cause.source())
}

fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let cause = causes(error).last().unwrap_or(error);
    let said = cause.downcast_ref::<Status>().map_or_else(|| cause.to_string(), |status| status.message().to_owned());
    format!("Temporal: {}", said.chars().take(300).collect::<String>())
}

pub fn unavailable(error: &(dyn std::error::Error + 'static)) -> RunnerError {
    RunnerError::Unavailable(describe(error))
}

fn tls_of(config: &TemporalConfig) -> Result<Option<TlsOptions>, RunnerError> {
    let read = |path: &Option<PathBuf>| {
        let read = |path: &PathBuf| {
            std::fs::read(path)
                .map_err(|error| RunnerError::Refused(format!("cannot read {}: {error}", path.display())))
        };
        path.as_ref().map(read).transpose()
    };
    let (authority, name) = (read(&config.ca_file)?, config.server_name.clone());
    let client = match (read(&config.cert_file)?, read(&config.key_file)?) {
        (Some(certificate), Some(key)) => {
            Some(ClientTlsOptions::builder().client_cert(certificate).client_private_key(key).build())
        }
        (None, None) => None,
        _ => return Err(RunnerError::Refused("cert_file and key_file under [temporal] go together".to_owned())),
    };
    let is_implied = config.api_key.is_some() || authority.is_some() || client.is_some() || name.is_some();
    let options =
        TlsOptions::builder().maybe_server_root_ca_cert(authority).maybe_domain(name).maybe_client_tls_options(client);
    Ok(config.tls.unwrap_or(is_implied).then(|| options.build()))
}

fn is_refusal(status: &Status) -> bool {
    matches!(status.code(), Code::Unauthenticated | Code::PermissionDenied)
}

pub async fn connect(address: &Address, config: &TemporalConfig) -> Result<Client, RunnerError> {
    let refused = |error: &(dyn std::error::Error + 'static)| RunnerError::Refused(describe(error));
    if config.window.is_some_and(|window| window.get() > MAX_WINDOW) {
        return Err(RunnerError::Refused(format!("window under [temporal] must be at most {MAX_WINDOW}")));
    }
    let tls = tls_of(config)?;
    let url = Url::parse(&format!("{}://{}", if tls.is_some() { "https" } else { "http" }, address.authority));
    let options = ConnectionOptions::new(url.map_err(|error| refused(&error))?)
        .identity(format!("logbale-{}", std::process::id()))
        .maybe_tls_options(tls)
        .maybe_api_key(config.api_key.as_ref().map(|key| key.expose_secret().trim().to_owned()))
        .connect_timeout(CONNECT_TIMEOUT);
    let connection = Connection::connect(options.build()).await.map_err(|error| match &error {
        ClientConnectError::SystemInfoCallError(status) if is_refusal(status) => refused(status),
        ClientConnectError::InvalidHeaders(_) => RunnerError::Refused("Temporal's API key is malformed".to_owned()),
        // This is how a certificate that cannot be trusted shows.
        _ if causes(&error).any(|cause| cause.to_string().contains("certificate")) => refused(&error),
        _ => unavailable(&error),
    })?;
    let client =
        Client::new(connection, ClientOptions::new(&address.namespace).build()).map_err(|error| refused(&error))?;
    // Asking about any workflow shows whether the namespace is there, and takes no right that the runner lacks.
    match client.get_workflow_handle::<UntypedWorkflow>("logbale").describe(Default::default()).await {
        Err(WorkflowInteractionError::NotFound(status)) if status.message().starts_with("Namespace") => {
            Err(refused(&status))
        }
        Err(WorkflowInteractionError::Rpc(status)) => {
            Err(if is_refusal(&status) { refused(&status) } else { unavailable(&status) })
        }
        _ => Ok(client),
    }
}
