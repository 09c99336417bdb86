//! The upstreams that are built in or in the settings: from a name to its URL, and back.

use std::collections::BTreeSet;

use longhaul_config::Config;
use reqwest::Url;

pub const BUILT_IN: [(&str, &str); 3] = [
    ("anthropic", "https://api.anthropic.com"),
    ("openai", "https://api.openai.com"),
    ("gemini", "https://generativelanguage.googleapis.com"),
];

pub fn base_url<'a>(config: &'a Config, name: &str) -> Option<&'a str> {
    let built_in = BUILT_IN
        .iter()
        .find(|(known, _)| *known == name)
        .map(|(_, url)| config.upstream.as_deref().unwrap_or(url));
    config
        .upstreams
        .get(name)
        .and_then(|upstream| upstream.url.as_deref())
        .or(built_in)
}

pub fn signs_for(config: &Config, upstream: &str) -> bool {
    config
        .upstreams
        .get(upstream)
        .is_some_and(|section| section.connection.aws.sign)
}

/// Every upstream's path prefix, as a list for an error message.
pub fn path_prefixes(config: &Config) -> String {
    let built_in = BUILT_IN.iter().map(|(name, _)| *name);
    let configured = config.upstreams.keys().map(String::as_str);
    let names: BTreeSet<_> = built_in.chain(configured).collect();
    let prefixes: Vec<_> = names.iter().map(|name| format!("/{name}/")).collect();
    prefixes.join(", ")
}

/// The name, its base URL and the rest of the path. Prefers a name from the settings, so that its policy applies.
pub fn upstream_of<'a>(url: &'a Url, config: &Config) -> (String, String, &'a str) {
    let configured = config
        .upstreams
        .iter()
        .filter_map(|(name, upstream)| Some((name.as_str(), upstream.url.as_deref()?)));
    let below = |(name, base): (&str, &str)| {
        let rest = url
            .as_str()
            .strip_prefix(base)
            .filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
        Some((name.to_owned(), base.to_owned(), rest))
    };
    let known = BUILT_IN
        .into_iter()
        .chain(configured)
        .filter_map(below)
        .min_by_key(|(.., rest)| rest.len());
    known.unwrap_or_else(|| {
        let origin = url.origin().ascii_serialization();
        (host_name(url), origin, url.path())
    })
}

/// A name for an upstream that has none. It has a dot, which no configured name has.
fn host_name(url: &Url) -> String {
    let host = url
        .host_str()
        .unwrap_or_default()
        .replace([':', '[', ']'], "_");
    let dot = if host.contains('.') { "" } else { ".host" };
    match (url.scheme(), url.port_or_known_default()) {
        ("https", Some(443)) | (_, None) => format!("{host}{dot}"),
        (_, Some(port)) => format!("{host}{dot}-{port}"),
    }
}
