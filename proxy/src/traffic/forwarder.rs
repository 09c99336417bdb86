//! Sends calls to a provider with one client's route and headers. It holds the client's credential, so it is never stored.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, header};
use longhaul_engine::{Caller, label};
use longhaul_harnesses::Harness;
use longhaul_providers::{Endpoint, hash, login, own};
use reqwest::Url;

use crate::upstream::client::{UpstreamClient, add_beta};
use crate::upstream::failure::Failure;
use crate::upstream::route::{Destination, Route};

pub struct Forwarder {
    pub route: Route,
    headers: HeaderMap,
    /// On a subscription: the account that the body names.
    account: Option<String>,
}

/// One call down a [`Forwarder`].
pub struct UpstreamCall<'a> {
    pub url: Url,
    pub body: Bytes,
    pub origin: BodyOrigin,
    pub betas: &'a [&'static str],
}

/// Whose a body is.
#[derive(Clone, Copy, PartialEq)]
pub enum BodyOrigin {
    /// The client's, in whatever encoding that came.
    AsReceived,
    Edited,
    Ours,
}

impl Forwarder {
    pub fn new(route: Route, mut headers: HeaderMap, body: &[u8]) -> Forwarder {
        // A value is a slice of the connection's read buffer, and would keep all of that alive.
        for value in headers.values_mut() {
            if let Ok(mut copy) = HeaderValue::from_bytes(value.as_bytes()) {
                copy.set_sensitive(value.is_sensitive());
                *value = copy;
            }
        }
        let account = if route.subscription {
            login::account_in(body)
        } else {
            None
        };
        Forwarder {
            route,
            headers,
            account,
        }
    }

    /// See [`longhaul_store::Call::login`]. Only where nothing else names the account does its token stand in.
    pub fn login(&self, reply: &HeaderMap) -> String {
        let text = |headers: &HeaderMap, name| Some(headers.get(name)?.to_str().ok()?.to_owned());
        let token = text(&self.headers, "authorization")
            .or(text(&self.headers, "x-api-key"))
            .unwrap_or_default();
        let workspace =
            text(&self.headers, "chatgpt-account-id").or(text(reply, "anthropic-organization-id"));
        let person = self.account.clone().or(login::subject_of(&token));
        let names: String = workspace.into_iter().chain(person).collect();
        let identity = if names.is_empty() { token } else { names };
        format!("{:08x}", hash(identity) as u32)
    }

    pub fn caller(&self) -> Caller {
        let text = |name: &str| self.headers.get(name)?.to_str().ok().map(label);
        let user_agent =
            text("user-agent").unwrap_or_else(|| "a client with no user agent".to_owned());
        let run = self.route.run.as_ref();
        let launched = run
            .map(|run| Harness::named(&run.harness))
            .filter(|harness| harness.is_known());
        let harness = launched.unwrap_or_else(|| Harness::of_user_agent(&user_agent));
        let session = Harness::session_headers().find_map(text);
        let agent = Harness::agent_headers()
            .find_map(text)
            .filter(|agent| Some(agent) != session.as_ref());
        let program = run.and_then(|run| run.program.as_deref()).map(label);
        let folder = run.and_then(|run| run.folder.clone());
        let from = run.and_then(|run| run.from);
        let candidates = if harness.is_known() {
            Vec::new()
        } else {
            Harness::known_by_prompt()
        };
        Caller {
            harness: (harness.habits_of_version)(&user_agent).unwrap_or(&harness.habits),
            candidates,
            user_agent,
            session,
            agent,
            run: run.map(|run| run.id.clone()),
            program,
            folder,
            from,
        }
    }

    pub fn has_beta(&self, name: &str) -> bool {
        self.headers
            .get_all("anthropic-beta")
            .iter()
            .any(|betas| betas.to_str().is_ok_and(|betas| betas.contains(name)))
    }

    /// Every model call goes through here. `on_resend` hears of a try that was lost with a kept connection.
    pub async fn send(
        &self,
        client: &UpstreamClient,
        UpstreamCall {
            url,
            mut body,
            origin,
            betas,
        }: UpstreamCall<'_>,
        on_resend: impl FnOnce(),
    ) -> Result<reqwest::Response, Failure> {
        let mut headers = self.headers.clone();
        if origin != BodyOrigin::AsReceived {
            headers.remove(header::CONTENT_ENCODING);
        }
        if origin == BodyOrigin::Ours {
            for name in own::unfit_headers(&body) {
                headers.remove(name);
            }
        }
        if Endpoint::is_bedrock(url.path()) && !betas.is_empty() {
            body = own::with_betas(&body, betas).into();
        } else {
            for beta in betas {
                add_beta(&mut headers, beta);
            }
        }
        headers.insert(header::CONTENT_LENGTH, body.len().into());
        // A compressed stream reaches the client later, and we would have to inflate it to read its usage.
        if let Some(encodings) = headers.get_mut(header::ACCEPT_ENCODING) {
            *encodings = HeaderValue::from_static("identity");
        }
        let to = Destination {
            url,
            ..self.route.to.clone()
        };
        client
            .send_noting_resend(&to, Method::POST, headers, body.into(), on_resend)
            .await
    }

    /// A provider's words, fit to be logged: some errors quote the key.
    pub fn without_credentials(&self, words: &str) -> String {
        let headers = ["authorization", "x-api-key", "api-key", "x-goog-api-key"].map(|name| {
            self.headers
                .get(name)?
                .to_str()
                .ok()?
                .rsplit(' ')
                .next()
                .map(String::from)
        });
        let in_query = self
            .route
            .to
            .url
            .query_pairs()
            .filter(|(name, _)| name == "key")
            .map(|(_, key)| key.into_owned());
        let secrets = headers
            .into_iter()
            .flatten()
            .chain(in_query)
            .filter(|secret| !secret.is_empty());
        label(&secrets.fold(words.to_owned(), |words, secret| {
            words.replace(&secret, "[credential]")
        }))
    }
}
