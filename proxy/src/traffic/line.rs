//! The way to a provider that a client has opened. It holds the client's credential, so it is never stored.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, header};
use longhaul_engine::{Caller, label};
use longhaul_strategies::Harness;
use reqwest::Url;

use crate::upstream::client::{Client, add_beta};
use crate::upstream::failure::Failure;
use crate::upstream::route::Route;

const SESSION_HEADERS: [&str; 5] =
    ["x-claude-code-session-id", "x-parent-session-id", "session-id", "session_id", "x-session-id"];
/// These name a sub-agent where they differ from the session.
const AGENT_HEADERS: [&str; 3] = ["x-claude-code-agent-id", "thread-id", "x-session-id"];

pub struct Line {
    pub route: Route,
    headers: HeaderMap,
}

/// One call down a [`Line`].
pub struct Dispatch<'a> {
    pub url: Url,
    pub body: Bytes,
    /// The body is the client's own, in whatever encoding that came.
    pub is_as_received: bool,
    pub betas: &'a [&'static str],
}

impl Line {
    pub fn new(route: Route, mut headers: HeaderMap) -> Line {
        // A value is a slice of the connection's read buffer, and would keep all of that alive.
        for value in headers.values_mut() {
            if let Ok(mut copy) = HeaderValue::from_bytes(value.as_bytes()) {
                copy.set_sensitive(value.is_sensitive());
                *value = copy;
            }
        }
        Line { route, headers }
    }

    pub fn caller(&self) -> Caller {
        let first = |names: &[&str]| names.iter().find_map(|name| self.headers.get(*name)?.to_str().ok()).map(label);
        let user_agent = first(&["user-agent"]).unwrap_or_else(|| "a client with no user agent".to_owned());
        let run = self.route.run.as_ref();
        let launched = run.map(|run| Harness::named(&run.harness)).filter(|harness| *harness != Harness::Unknown);
        let harness = launched.unwrap_or_else(|| Harness::of_user_agent(&user_agent));
        let session = first(&SESSION_HEADERS);
        let agent = first(&AGENT_HEADERS).filter(|agent| Some(agent) != session.as_ref());
        Caller { harness, user_agent, session, agent, run: run.map(|run| run.id.clone()) }
    }

    /// Every model call goes through here. `on_resend` hears of a try that was lost with a kept connection.
    pub async fn send(
        &self,
        client: &Client,
        Dispatch { url, body, is_as_received, betas }: Dispatch<'_>,
        on_resend: impl FnOnce(),
    ) -> Result<reqwest::Response, Failure> {
        let mut headers = self.headers.clone();
        if !is_as_received {
            headers.remove(header::CONTENT_ENCODING);
        }
        headers.insert(header::CONTENT_LENGTH, body.len().into());
        // A compressed stream reaches the client later, and we would have to inflate it to read its usage.
        if let Some(encodings) = headers.get_mut(header::ACCEPT_ENCODING) {
            *encodings = HeaderValue::from_static("identity");
        }
        betas.iter().for_each(|beta| add_beta(&mut headers, beta));
        client.send_noting_resend(&self.route.upstream, Method::POST, url, headers, body.into(), on_resend).await
    }

    /// A provider's words, fit to be logged: some errors quote the key.
    pub fn without_credentials(&self, words: &str) -> String {
        let headers = ["authorization", "x-api-key", "api-key", "x-goog-api-key"]
            .map(|name| self.headers.get(name)?.to_str().ok()?.rsplit(' ').next().map(String::from));
        let in_query = self.route.url.query_pairs().filter(|(name, _)| name == "key").map(|(_, key)| key.into_owned());
        let secrets = headers.into_iter().flatten().chain(in_query).filter(|secret| !secret.is_empty());
        label(&secrets.fold(words.to_owned(), |words, secret| words.replace(&secret, "[credential]")))
    }
}
