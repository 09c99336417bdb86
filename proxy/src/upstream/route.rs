//! From a request's path to its upstream. Only the settings and registered runs name hosts, and nothing is guessed.

use std::collections::{BTreeMap, BTreeSet};

use http::{HeaderMap, Uri};
use longhaul_config::Config;
use longhaul_engine::label;
use longhaul_providers::{Api, Endpoint};
use reqwest::Url;

use crate::upstream::failure::Failure;
use crate::upstream::runs::{Consent, Run, Runs};

pub const BUILT_IN: [(&str, &str); 3] = [
    ("anthropic", "https://api.anthropic.com"),
    ("openai", "https://api.openai.com"),
    ("gemini", "https://generativelanguage.googleapis.com"),
];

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
const SUBSCRIPTION_HOSTS: [&str; 3] = ["chatgpt.com", "cloudcode-pa.googleapis.com", "githubcopilot.com"];

#[derive(Clone)]
pub struct Route {
    pub upstream: String,
    /// With the query, which may hold a key: never log it.
    pub url: Url,
    /// `None` for a path that carries no prompt.
    pub endpoint: Option<Endpoint>,
    pub first_party: bool,
    pub subscription: bool,
    pub run: Option<RunTag>,
}

/// What `longhaul run` puts first in a base URL: `/_run/ID/HARNESS`.
#[derive(Clone)]
pub struct RunTag {
    pub id: String,
    pub harness: String,
    pub consent: Consent,
    upstreams: BTreeMap<String, String>,
}

impl Route {
    pub fn find(config: &Config, runs: &Runs, uri: &Uri, headers: &HeaderMap) -> Result<Route, Failure> {
        let (run, path) = split_run(uri.path(), runs);
        if path.split(['/', '\\']).any(|segment| matches!(&*segment.to_lowercase().replace("%2e", "."), "." | "..")) {
            return Err(Failure::DotSegment);
        }
        let (first, rest) = split_segment(path);
        let of_run = run.as_ref().and_then(|run| run.upstreams.get(first)).cloned();
        let named = base_url(config, first).or(of_run.as_deref()).map(|base| (first, base, rest));
        let by_path =
            || default_upstream(config, path, headers).and_then(|name| Some((name, base_url(config, name)?, path)));
        let no_route = || Failure::NoRoute { path: label(path), names: names(config) };
        let (upstream, base, rest) = named.or_else(by_path).ok_or_else(no_route)?;
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let url = Url::parse(&format!("{}{rest}{query}", base.trim_end_matches('/'))).map_err(|_| no_route())?;

        let settings = config.upstreams.get(upstream).cloned().unwrap_or_default();
        let host = url.host_str().unwrap_or_default();
        let is_maker = |(name, base): &(&str, &str)| {
            *name == upstream && settings.url.is_none() || base.ends_with(&format!("//{host}"))
        };
        let endpoint = Endpoint::of(url.path());
        let is_login = is_subscription_login(headers) || SUBSCRIPTION_HOSTS.iter().any(|known| host.ends_with(known));
        let subscription = settings.subscription.unwrap_or(is_login);
        // OpenAI refuses cache controls from a ChatGPT login.
        let takes_extras = !subscription || endpoint.as_ref().is_some_and(|endpoint| endpoint.api == Api::Anthropic);
        let first_party = settings.first_party.unwrap_or_else(|| BUILT_IN.iter().any(is_maker) && takes_extras);
        Ok(Route { upstream: upstream.to_owned(), url, endpoint, first_party, subscription, run })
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

fn split_run<'a>(path: &'a str, runs: &Runs) -> (Option<RunTag>, &'a str) {
    let ("_run", rest) = split_segment(path) else { return (None, path) };
    let (id, rest) = split_segment(rest);
    let (harness, rest) = split_segment(rest);
    let Run { consent, upstreams, .. } = runs.get(id).unwrap_or_default();
    (Some(RunTag { id: label(id), harness: harness.to_owned(), consent, upstreams }), rest)
}

pub fn base_url<'a>(config: &'a Config, name: &str) -> Option<&'a str> {
    let built_in =
        BUILT_IN.iter().find(|(known, _)| *known == name).map(|(_, url)| config.upstream.as_deref().unwrap_or(url));
    config.upstreams.get(name).and_then(|upstream| upstream.url.as_deref()).or(built_in)
}

fn default_upstream(config: &Config, path: &str, headers: &HeaderMap) -> Option<&'static str> {
    let own = OWN_PATHS.iter().find(|(start, _)| path.starts_with(start)).map(|(_, name)| *name);
    let maker = Endpoint::of(path).map(|endpoint| match endpoint.api {
        Api::Anthropic => "anthropic",
        Api::Gemini => "gemini",
        Api::Chat | Api::Responses => "openai",
    });
    let is_shared = path.starts_with("/v1/models") || path.starts_with("/v1/files");
    // With one URL for all four APIs, there is no doubt where a path of theirs goes.
    let has_one_url = BUILT_IN.iter().all(|(name, _)| base_url(config, name) == config.upstream.as_deref());
    let is_single = has_one_url && (path.starts_with("/v1") || path.starts_with("/api/"));
    let single = is_single.then(|| maker.or(by_headers(headers)).unwrap_or("openai"));
    own.or(maker.or(by_headers(headers)).filter(|_| is_shared)).or(single)
}

fn by_headers(headers: &HeaderMap) -> Option<&'static str> {
    let signs = [("anthropic-version", "anthropic"), ("x-goog-api-key", "gemini")];
    signs.into_iter().find(|(header, _)| headers.contains_key(*header)).map(|(_, name)| name)
}

fn is_subscription_login(headers: &HeaderMap) -> bool {
    let credential = headers.get("authorization").or(headers.get("x-api-key")).and_then(|value| value.to_str().ok());
    credential.is_some_and(|credential| credential.contains("sk-ant-oat")) || headers.contains_key("chatgpt-account-id")
}

fn names(config: &Config) -> String {
    let all = BUILT_IN.iter().map(|(name, _)| *name).chain(config.upstreams.keys().map(String::as_str));
    let unique: BTreeSet<_> = all.collect();
    unique.into_iter().map(|name| format!("/{name}/")).collect::<Vec<_>>().join(", ")
}
