//! From a request's path to its upstream. Only the settings and registered runs name hosts, and nothing is guessed.

use std::sync::LazyLock;

use http::HeaderMap;
use http::request::Parts;
use longhaul_config::Config;
use longhaul_engine::label;
use longhaul_providers::{Api, Endpoint, Seller};
use longhaul_store::ConversationId;
use reqwest::Url;

use crate::upstream::aws;
use crate::upstream::egress::Egress;
use crate::upstream::failure::Failure;
use crate::upstream::names::{BUILT_IN, base_url, path_prefixes, signs_for};
use crate::upstream::runs::{Consent, Run, Runs};

/// The starts of paths that only one provider has.
const OWN_PATHS: [(&str, &str); 13] = [
    ("/v1/messages", "anthropic"),
    ("/api/hello", "anthropic"),
    ("/v1/chat/", "openai"),
    ("/v1/responses", "openai"),
    ("/v1/conversations", "openai"),
    ("/v1/completions", "openai"),
    ("/v1/embeddings", "openai"),
    ("/v1/images/", "openai"),
    ("/v1/audio/", "openai"),
    ("/v1/moderations", "openai"),
    ("/v1beta/", "gemini"),
    ("/v1alpha/", "gemini"),
    ("/upload/v1beta/", "gemini"),
];

/// Hosts that serve only subscription logins.
const SUBSCRIPTION_HOSTS: [&str; 3] = [
    "chatgpt.com",
    "cloudcode-pa.googleapis.com",
    "githubcopilot.com",
];

static PROCESS_EGRESS: LazyLock<Egress> = LazyLock::new(Egress::of_process);

/// Where a call goes, and how it gets there.
#[derive(Clone)]
pub struct Destination {
    pub upstream: String,
    /// With the query, which may hold a key: never log it.
    pub url: Url,
    pub egress: Egress,
    /// We sign the call with AWS credentials.
    pub is_signed: bool,
}

#[derive(Clone)]
pub struct Route {
    pub to: Destination,
    /// `None` for a path that carries no prompt.
    pub endpoint: Option<Endpoint>,
    pub first_party: bool,
    pub subscription: bool,
    pub seller: Seller,
    pub run: Option<RunTag>,
}

/// What the server knows of a caller. It is among a request's extensions.
#[derive(Clone, Copy, Default)]
pub struct CallerTrust {
    pub has_token: bool,
    pub is_local: bool,
}

/// What `longhaul run` puts first in a base URL: `/_run/ID/HARNESS`.
#[derive(Clone)]
pub struct RunTag {
    pub id: String,
    pub harness: String,
    pub consent: Consent,
    pub program: Option<String>,
    pub folder: Option<String>,
    pub from: Option<ConversationId>,
}

impl Destination {
    /// The upstream's settings come first, then `egress`, which is a run's, and then the proxy's own environment.
    pub fn new(upstream: &str, url: Url, egress: Egress, config: &Config) -> Destination {
        let egress = egress.over(&PROCESS_EGRESS).to(upstream, &url, config);
        Destination {
            upstream: upstream.to_owned(),
            url,
            egress,
            is_signed: false,
        }
    }

    pub fn signing_remedy(&self) -> String {
        match &self.egress.aws.region {
            None => format!("Set upstreams.{}.aws.region", self.upstream),
            Some(_) => {
                format!(
                    "Log in to AWS, as with `aws sso login`, or set upstreams.{}.aws.profile",
                    self.upstream
                )
            }
        }
    }
}

impl Route {
    pub fn find(config: &Config, runs: &Runs, request: &Parts) -> Result<Route, Failure> {
        let Parts { uri, headers, .. } = request;
        let (tag, run, path) = split_run(uri.path(), runs);
        if has_dot_segment(path) {
            return Err(Failure::DotSegment);
        }
        let Some((upstream, url)) = resolve(config, run.as_ref(), path, request) else {
            return Err(Failure::NoRoute {
                path: label(path),
                names: path_prefixes(config),
            });
        };

        let egress = run
            .as_ref()
            .map(|run| run.egress.clone())
            .unwrap_or_default();
        let is_live = || run.as_ref().is_some_and(|run| !run.is_over());
        if egress.lacks_secrets && is_live() {
            return Err(Failure::AwaitsRun);
        }
        let is_signed = signs_for(config, upstream)
            && aws::wants_signature(&request.method, url.path(), headers);
        let caller: CallerTrust = request.extensions.get().copied().unwrap_or_default();
        if is_signed && !(caller.has_token || caller.is_local && is_live()) {
            return Err(Failure::NotSigned(upstream.to_owned()));
        }
        let to = Destination {
            is_signed,
            ..Destination::new(upstream, url, egress, config)
        };
        Ok(Route::classify(to, tag, headers, config))
    }

    fn classify(
        to: Destination,
        run: Option<RunTag>,
        headers: &HeaderMap,
        config: &Config,
    ) -> Route {
        let settings = config
            .upstreams
            .get(&to.upstream)
            .cloned()
            .unwrap_or_default();
        let host = to.url.host_str().unwrap_or_default();
        let endpoint = Endpoint::of(to.url.path());
        let api = endpoint.as_ref().map(|endpoint| endpoint.api);
        let is_anthropic = api == Some(Api::Anthropic);
        let is_built_in = || {
            BUILT_IN.iter().any(|(name, base)| {
                *name == to.upstream && settings.url.is_none()
                    || base.ends_with(&format!("//{host}"))
            })
        };
        let is_openai = matches!(api, Some(Api::Chat | Api::Responses))
            && settings.first_party.unwrap_or_else(is_built_in);
        // OpenAI's API keys start with `sk-`. A server that stands in for it may have keys of any other form.
        let has_signed_in = is_openai
            && settings.subscription != Some(false)
            && bearer(headers)
                .is_some_and(|it| is_jwt(it) || host == "api.openai.com" && !it.starts_with("sk-"));
        let seller = if has_signed_in {
            Seller::ChatGpt
        } else {
            seller_of(&to, is_anthropic, headers)
        };
        let is_login = has_signed_in
            || is_subscription_login(headers)
            || SUBSCRIPTION_HOSTS.iter().any(|known| host.ends_with(known));
        let subscription = settings.subscription.unwrap_or(is_login);
        let is_first_party =
            || seller == Seller::Bedrock || is_built_in() && (!subscription || is_anthropic);
        let first_party =
            seller != Seller::ChatGpt && settings.first_party.unwrap_or_else(is_first_party);
        Route {
            to,
            endpoint,
            first_party,
            subscription,
            seller,
            run,
        }
    }
}

fn has_dot_segment(path: &str) -> bool {
    path.split(['/', '\\'])
        .any(|segment| matches!(&*segment.to_lowercase().replace("%2e", "."), "." | ".."))
}

/// The upstream's name and the URL to call. A name at the start of the path wins over the default for the path.
fn resolve<'a>(
    config: &Config,
    run: Option<&Run>,
    path: &'a str,
    request: &Parts,
) -> Option<(&'a str, Url)> {
    let (first, rest) = split_segment(path);
    let of_run = run
        .and_then(|run| run.upstreams.get(first))
        .map(String::as_str);
    let (upstream, base, rest) = match base_url(config, first).or(of_run) {
        Some(base) => (first, base, rest),
        None => {
            let name = default_upstream(config, path, &request.headers)?;
            (name, base_url(config, name)?, path)
        }
    };
    let base = base.trim_end_matches('/');
    let query = request
        .uri
        .query()
        .map(|query| format!("?{query}"))
        .unwrap_or_default();
    let url = Url::parse(&format!("{base}{rest}{query}")).ok()?;
    Some((upstream, url))
}

fn seller_of(to: &Destination, is_anthropic: bool, headers: &HeaderMap) -> Seller {
    let host = to.url.host_str().unwrap_or_default();
    let path = to.url.path();
    if headers.contains_key("chatgpt-account-id") || path.contains("/backend-api/codex/") {
        Seller::ChatGpt
    } else if is_anthropic
        && (Endpoint::is_bedrock(path) || to.is_signed || aws::region_of_host(&to.url).is_some())
    {
        Seller::Bedrock
    } else if host == "openrouter.ai" || to.upstream == "openrouter" {
        Seller::OpenRouter
    } else {
        Seller::Other
    }
}

/// The API whose error shape a client of this path expects.
pub fn error_shape(path: &str, headers: &HeaderMap) -> Api {
    match (Endpoint::of(path), by_headers(headers)) {
        (Some(endpoint), _) => endpoint.api,
        (None, Some("anthropic")) => Api::Anthropic,
        (None, Some(_)) => Api::Gemini,
        (None, None) => Api::Chat,
    }
}

fn split_segment(path: &str) -> (&str, &str) {
    let path = path.strip_prefix('/').unwrap_or(path);
    path.split_at(path.find('/').unwrap_or(path.len()))
}

fn split_run<'a>(path: &'a str, runs: &Runs) -> (Option<RunTag>, Option<Run>, &'a str) {
    let ("_run", rest) = split_segment(path) else {
        return (None, None, path);
    };
    let (id, rest) = split_segment(rest);
    let (harness, rest) = split_segment(rest);
    let run = runs.get(id);
    if run.as_ref().is_some_and(|run| !run.has_called) {
        // If this fails, `longhaul run` gives a needless hint, which is no reason to stop the call.
        let _ = runs.update(id, |run| run.has_called = true);
    }
    let known = run.as_ref();
    let tag = RunTag {
        id: label(id),
        harness: harness.to_owned(),
        consent: known.map(|run| run.consent).unwrap_or_default(),
        program: known.and_then(|run| run.program.clone()),
        folder: known.and_then(|run| run.folder.clone()),
        from: known.and_then(|run| run.from),
    };
    (Some(tag), run, rest)
}

fn default_upstream(config: &Config, path: &str, headers: &HeaderMap) -> Option<&'static str> {
    if let Some((_, name)) = OWN_PATHS.iter().find(|(start, _)| path.starts_with(start)) {
        return Some(name);
    }
    let by_api = Endpoint::of(path).map(|endpoint| match endpoint.api {
        Api::Anthropic => "anthropic",
        Api::Gemini => "gemini",
        Api::Chat | Api::Responses => "openai",
    });
    let hinted = by_api.or(by_headers(headers));
    let is_shared = path.starts_with("/v1/models") || path.starts_with("/v1/files");
    if is_shared && hinted.is_some() {
        return hinted;
    }
    // With one URL for all four APIs, there is no doubt where a path of theirs goes.
    let has_one_url = BUILT_IN
        .iter()
        .all(|(name, _)| base_url(config, name) == config.upstream.as_deref());
    let is_single = has_one_url
        && ["/v1", "/api/", "/model/", "/inference-profiles"]
            .iter()
            .any(|start| path.starts_with(start));
    is_single.then_some(hinted.unwrap_or("openai"))
}

fn by_headers(headers: &HeaderMap) -> Option<&'static str> {
    let signs = [
        ("anthropic-version", "anthropic"),
        ("x-goog-api-key", "gemini"),
    ];
    signs
        .into_iter()
        .find(|(header, _)| headers.contains_key(*header))
        .map(|(_, name)| name)
}

fn is_subscription_login(headers: &HeaderMap) -> bool {
    let credential = headers
        .get("authorization")
        .or(headers.get("x-api-key"))
        .and_then(|value| value.to_str().ok());
    credential.is_some_and(|credential| credential.contains("sk-ant-oat"))
        || headers.contains_key("chatgpt-account-id")
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    headers
        .get("authorization")?
        .to_str()
        .ok()?
        .strip_prefix("Bearer ")
}

fn is_jwt(token: &str) -> bool {
    token.starts_with("eyJ") && token.matches('.').count() >= 2
}
