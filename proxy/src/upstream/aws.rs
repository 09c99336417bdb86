//! Signs calls to Amazon Bedrock. This is the one place where longhaul holds a credential of its own.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::meta::region::ProvideRegion;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::provider_config::ProviderConfig;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use http::{HeaderMap, HeaderValue, Method, header};
use longhaul_config::ConnectionSettings;
use longhaul_harnesses::launch::network::{AWS_KEY_ID, AWS_PROFILE, AWS_SECRET, AWS_SESSION_TOKEN};
use moka::sync::Cache;
use reqwest::{Request, Url};
use serde::{Deserialize, Serialize};

use super::network::Network;
use super::transport::Transport;

const SIGNATURE_HEADERS: [&str; 4] = [
    "authorization",
    "x-amz-date",
    "x-amz-security-token",
    "x-amz-content-sha256",
];

/// Credentials are looked up again after this long, and when they have less than [`EXPIRY_MARGIN`] left.
const CREDENTIALS_TTL: Duration = Duration::from_secs(900);
const EXPIRY_MARGIN: Duration = Duration::from_secs(120);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(60);

/// Whose credentials to sign with. With neither a profile nor keys, AWS's default chain decides.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct AwsAccount {
    pub region: Option<String>,
    profile: Option<String>,
    keys: Option<Keys>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Keys {
    id: String,
    secret: String,
    session_token: Option<String>,
}

impl AwsAccount {
    /// As in Claude Code, a profile comes before keys.
    pub fn of_variables(variable: impl Fn(&str) -> Option<String>) -> AwsAccount {
        let get = |name| variable(name).filter(|value| !value.is_empty());
        let profile = get(AWS_PROFILE);
        let keys = match (&profile, get(AWS_KEY_ID), get(AWS_SECRET)) {
            (None, Some(id), Some(secret)) => Some(Keys {
                id,
                secret,
                session_token: get(AWS_SESSION_TOKEN),
            }),
            _ => None,
        };
        AwsAccount {
            region: get("AWS_REGION").or(get("AWS_DEFAULT_REGION")),
            profile,
            keys,
        }
    }

    pub fn without_secrets(&self) -> AwsAccount {
        AwsAccount {
            keys: None,
            ..self.clone()
        }
    }

    /// The region in AWS's own settings file.
    pub async fn region_of_profile(&self) -> Option<String> {
        let mut provider = ProfileFileRegionProvider::builder();
        if let Some(name) = &self.profile {
            provider = provider.profile_name(name);
        }
        Some(ProvideRegion::region(&provider.build()).await?.to_string())
    }

    /// The upstream's settings come first, and for the region its URL next.
    pub fn at(self, url: &Url, settings: &ConnectionSettings) -> AwsAccount {
        let region = settings
            .aws
            .region
            .clone()
            .or(region_of_host(url).map(String::from))
            .or(self.region.clone());
        match settings.aws.profile.clone() {
            None => AwsAccount { region, ..self },
            profile => AwsAccount {
                region,
                profile,
                keys: None,
            },
        }
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("keys")
    }
}

/// `None` for a host that is not Bedrock's.
pub fn region_of_host(url: &Url) -> Option<&str> {
    let host = url
        .host_str()
        .filter(|host| host.ends_with(".amazonaws.com") || host.ends_with(".api.aws"))?;
    host.split('.')
        .skip_while(|label| !label.starts_with("bedrock"))
        .nth(1)
}

/// Whether this is a call to a model or to the inference profiles that has no credential that Bedrock would accept.
/// A caller's own signature covers our address, so it counts as none.
pub fn wants_signature(method: &Method, path: &str, headers: &HeaderMap) -> bool {
    let is_bearer = headers
        .get(header::AUTHORIZATION)
        .is_some_and(|value| !value.as_bytes().starts_with(b"AWS4-"));
    if is_bearer {
        return false;
    }
    match *method {
        Method::POST if is_mantle(path) => !headers.contains_key("x-api-key"),
        Method::POST => path.contains("/model/"),
        Method::GET => path.contains("/inference-profiles"),
        _ => false,
    }
}

fn is_mantle(path: &str) -> bool {
    path.contains("/v1/messages")
}

pub struct Signer {
    transport: Transport,
    cached: Cache<AwsAccount, Arc<tokio::sync::Mutex<Option<Credentials>>>>,
}

impl Signer {
    pub fn new(transport: Transport) -> Signer {
        Signer {
            transport,
            cached: Cache::builder()
                .max_capacity(256)
                .time_to_live(CREDENTIALS_TTL)
                .build(),
        }
    }

    /// Signs the host and these very bytes. The caller's headers stay unsigned, since a proxy on the way may change them.
    pub async fn sign(
        &self,
        request: &mut Request,
        account: &AwsAccount,
        network: &Network,
    ) -> anyhow::Result<()> {
        let identity = self.credentials(account, network).await?.into();
        let service = if is_mantle(request.url().path()) {
            "bedrock-mantle"
        } else {
            "bedrock"
        };
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(account.region.as_deref().unwrap_or_default())
            .name(service)
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()?;
        let bytes = request.body().and_then(|body| body.as_bytes());
        let body = SignableBody::Bytes(bytes.unwrap_or_default());
        let signable = SignableRequest::new(
            request.method().as_str(),
            request.url().as_str(),
            [].into_iter(),
            body,
        )?;
        let (signature, _) = sign(signable, &parameters.into())?.into_parts();
        for name in SIGNATURE_HEADERS.into_iter().chain(["x-api-key"]) {
            request.headers_mut().remove(name);
        }
        for header in signature.into_parts().0 {
            let mut value = HeaderValue::from_str(header.value())?;
            value.set_sensitive(true);
            request.headers_mut().insert(header.name(), value);
        }
        Ok(())
    }

    /// The credentials were refused, and a login may have replaced them.
    pub fn forget(&self, account: &AwsAccount) {
        self.cached.invalidate(account);
    }

    pub async fn credentials(
        &self,
        account: &AwsAccount,
        network: &Network,
    ) -> anyhow::Result<Credentials> {
        let Some(region) = account.region.clone() else {
            anyhow::bail!("its region is unknown")
        };
        if let Some(Keys {
            id,
            secret,
            session_token,
        }) = account.keys.clone()
        {
            return Ok(Credentials::new(
                id,
                secret,
                session_token,
                None,
                "the run's variables",
            ));
        }
        let slot = self.cached.get_with_by_ref(account, Arc::default);
        let mut cached = slot.lock().await;
        let lasts = |it: &Credentials| {
            it.expiry()
                .is_none_or(|end| end > SystemTime::now() + EXPIRY_MARGIN)
        };
        if let Some(credentials) = cached.clone().filter(lasts) {
            return Ok(credentials);
        }
        let found = self.look_up(account.profile.as_deref(), Region::new(region), network);
        let credentials = tokio::time::timeout(LOOKUP_TIMEOUT, found).await??;
        *cached = Some(credentials.clone());
        Ok(credentials)
    }

    async fn look_up(
        &self,
        profile: Option<&str>,
        region: Region,
        network: &Network,
    ) -> anyhow::Result<Credentials> {
        let transport = self.transport.clone();
        let network = network.clone();
        let client = http_client_fn(move |settings, _| {
            let timeout = settings
                .connect_timeout()
                .zip(settings.read_timeout())
                .map(|(connect, read)| connect + read);
            SharedHttpConnector::new(Connector {
                transport: transport.clone(),
                network: network.clone(),
                timeout,
            })
        });
        let settings = ProviderConfig::without_region()
            .with_behavior_version(Some(BehaviorVersion::latest()))
            .with_region(Some(region.clone()))
            .with_http_client(client);
        Ok(match profile {
            Some(name) => {
                let provider = ProfileFileCredentialsProvider::builder()
                    .configure(&settings)
                    .profile_name(name);
                provider.build().provide_credentials().await?
            }
            None => {
                let chain = DefaultCredentialsChain::builder()
                    .configure(settings)
                    .region(region);
                chain.build().await.provide_credentials().await?
            }
        })
    }
}

/// Lets AWS's credential providers call out as we do, through the same proxy and with the same TLS.
#[derive(Clone)]
struct Connector {
    transport: Transport,
    network: Network,
    timeout: Option<Duration>,
}

impl Connector {
    async fn exchange(self, request: HttpRequest) -> anyhow::Result<HttpResponse> {
        let request = request
            .try_into_http1x()?
            .map(|body| body.bytes().unwrap_or_default().to_vec());
        let mut request = Request::try_from(request)?;
        *request.timeout_mut() = self.timeout;
        // Plain HTTP is only for a machine's or a container's own credential service, which no proxy may see.
        let network = if request.url().scheme() == "https" {
            self.network
        } else {
            Network::default()
        };
        let client = self
            .transport
            .client(network.towards(request.url()))
            .map_err(anyhow::Error::msg)?;
        let response = client.execute(request).await?;
        let (head, body) = http::Response::from(response).into_parts();
        let body = http_body_util::BodyExt::collect(body).await?.to_bytes();
        Ok(http::Response::from_parts(head, SdkBody::from(body)).try_into()?)
    }
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let exchange = self.clone().exchange(request);
        HttpConnectorFuture::new(async {
            exchange
                .await
                .map_err(|error| ConnectorError::io(error.into()))
        })
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.network.fmt(f)
    }
}
