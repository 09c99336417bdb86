//! One request with all that is known of it before planning. It holds the caller's credential, so it is never stored.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, header};
use longhaul_config::Policy;
use longhaul_providers::catalogue::Model;
use longhaul_providers::own::COMPACTION_BETA;
use longhaul_providers::{Api, DROP_BLOCK_BETA, Endpoint, Extras, Prompt, Seconds};
use longhaul_strategies::summary::Summary;
use longhaul_strategies::{History, Orders, Situation, State, View};
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;

use super::body::Upload;
use super::caller::Caller;
use crate::host::health::contain;
use crate::storage::memory::Memory;
use crate::storage::spill::TenantFiles;
use crate::traffic::app::{App, label};
use crate::upstream::client::add_beta;
use crate::upstream::failure::Failure;
use crate::upstream::route::Route;

/// Up to this size, reading and planning usually take less than a millisecond.
const QUICK_BYTES: usize = 2 << 20;

/// A request whose body has arrived.
pub struct Arrival {
    pub app: Arc<App>,
    pub memory: Arc<Memory>,
    pub route: Route,
    pub endpoint: Endpoint,
    pub caller: Caller,
    pub headers: HeaderMap,
    pub at: Seconds,
    pub started: Instant,
    /// The body as it came.
    pub raw: Bytes,
    plain: Option<Bytes>,
    share: Mutex<Option<OwnedSemaphorePermit>>,
}

/// A request whose body we could read.
pub struct Exchange {
    pub arrival: Arc<Arrival>,
    pub prompt: Prompt,
    pub policy: Policy,
    /// The upstream and the model.
    pub route: String,
}

impl Arrival {
    pub fn new(
        memory: Arc<Memory>,
        app: Arc<App>,
        route: Route,
        endpoint: Endpoint,
        mut headers: HeaderMap,
        upload: Upload,
    ) -> Arc<Arrival> {
        let (caller, at, started) = (Caller::read(&headers, &route), app.clock.now(), Instant::now());
        let Upload { raw, plain, share } = upload;
        // A value is a slice of the connection's read buffer, and would keep all of that alive.
        for value in headers.values_mut() {
            if let Ok(mut copy) = HeaderValue::from_bytes(value.as_bytes()) {
                copy.set_sensitive(value.is_sensitive());
                *value = copy;
            }
        }
        Arc::new(Arrival {
            app,
            memory,
            route,
            endpoint,
            caller,
            headers,
            at,
            started,
            raw,
            plain,
            share: Mutex::new(share),
        })
    }

    /// Runs work on this request. Handing the runtime's other tasks to another thread costs more than most requests do,
    /// so that is done only for a large body or a store across the network. Writes see to it themselves.
    pub fn work<T>(&self, work: impl FnOnce() -> T) -> T {
        let is_quick =
            self.plain.as_ref().is_none_or(|body| body.len() <= QUICK_BYTES) && !self.app.storage.is_shared();
        if is_quick { work() } else { tokio::task::block_in_place(work) }
    }

    /// Gives the arrival back, with a warning, if its body cannot be read.
    pub fn read_spans(self: Arc<Self>) -> Result<Exchange, Arc<Arrival>> {
        let read = |body| self.work(|| contain("reading a body", || Prompt::read(&self.endpoint, body, &*self.memory)));
        let why = match self.plain.clone().and_then(read) {
            Some(Ok(mut prompt)) => {
                prompt.model = label(&prompt.model);
                let mut policy = self.app.config.policy(&self.route.upstream, &prompt.model);
                self.route.run.iter().for_each(|run| run.consent.widen(&mut policy));
                let route = State::route(&self.route.upstream, prompt.api, &prompt.model);
                return Ok(Exchange { arrival: self, prompt, policy, route });
            }
            Some(Err(unreadable)) => unreadable.to_string(),
            None => "it could not be decoded".to_owned(),
        };
        let text = format!("a request body from {} is relayed without edits, since {why}", self.caller.user_agent);
        self.app.warn(&self.memory.name, None, "unreadable_body", text);
        Err(self)
    }

    /// Sends `body` with the caller's headers. The client's own body goes as it came, compressed or not.
    pub async fn send(&self, url: reqwest::Url, body: Bytes, betas: &[&str]) -> Result<reqwest::Response, Failure> {
        let mut headers = self.headers.clone();
        let is_untouched = |original: &Bytes| std::ptr::eq(&**original, &*body);
        let body = if is_untouched(&self.raw) || self.plain.as_ref().is_some_and(is_untouched) {
            self.raw.clone()
        } else {
            headers.remove(header::CONTENT_ENCODING);
            body
        };
        headers.insert(header::CONTENT_LENGTH, body.len().into());
        // A compressed stream reaches the client later, and we would have to inflate it to read its usage.
        if let Some(encodings) = headers.get_mut(header::ACCEPT_ENCODING) {
            *encodings = HeaderValue::from_static("identity");
        }
        betas.iter().for_each(|beta| add_beta(&mut headers, beta));
        self.app.client.send(&self.route.upstream, Method::POST, url, headers, body.into()).await
    }

    /// A provider's words, fit to be logged: some errors quote the key.
    pub fn without_credentials(&self, words: &str) -> String {
        let headers = ["authorization", "x-api-key", "api-key", "x-goog-api-key"]
            .map(|name| self.headers.get(name)?.to_str().ok()?.rsplit(' ').next().map(String::from));
        let in_query = self.route.url.query_pairs().filter(|(name, _)| name == "key").map(|(_, key)| key.into_owned());
        let secrets = headers.into_iter().flatten().chain(in_query).filter(|secret| !secret.is_empty());
        label(&secrets.fold(words.to_owned(), |words, secret| words.replace(&secret, "[credential]")))
    }

    /// Ends its claim on the body budget. Background work and the recorder have limits of their own.
    pub fn release(&self) {
        self.share.lock().take();
    }
}

/// What a [`Situation`] borrows.
pub struct Circumstances {
    pub now: Seconds,
    pub model: Model,
    pub orders: Orders,
    pub summary: Option<Arc<Summary>>,
    pub files: TenantFiles,
    pub hit_rate: f64,
    new_folder: String,
}

impl Exchange {
    pub fn app(&self) -> &Arc<App> {
        &self.arrival.app
    }

    pub fn memory(&self) -> &Memory {
        &self.arrival.memory
    }

    pub fn circumstances(&self, now: Seconds, orders: Orders, summary: Option<Arc<Summary>>) -> Circumstances {
        let (app, learned) = (self.app(), self.memory().learned(&self.route));
        let mut model = app.models.find(&self.prompt.model, self.prompt.api, now);
        model.window = [model.window, learned.window(now)].into_iter().flatten().min();
        model.cache.lifetime = model.cache.lifetime.max(self.prompt.extended_retention().unwrap_or(0.0));
        model.binds_thinking |= learned.binds_thinking;
        let (files, new_folder) =
            (app.spill.of(self.memory().tenant().ok()), format!("{:010x}", fastrand::u64(..1 << 40)));
        Circumstances { now, model, orders, summary, files, hit_rate: learned.hit_rate(), new_folder }
    }

    pub fn situation<'a>(&'a self, circumstances: &'a Circumstances, history: &History) -> Situation<'a> {
        let route = &self.arrival.route;
        Situation {
            now: circumstances.now,
            route: &self.route,
            model: &circumstances.model,
            policy: &self.policy,
            harness: self.arrival.caller.harness(history),
            first_party: route.first_party,
            may_call: !route.subscription || self.policy.compact.on_subscription,
            hit_rate: circumstances.hit_rate,
            orders: &circumstances.orders,
            summary: circumstances.summary.as_deref(),
            files: &circumstances.files,
            new_folder: &circumstances.new_folder,
        }
    }

    /// The betas that a request with this view needs.
    pub fn betas(&self, view: &View, extras: &Extras) -> Vec<&'static str> {
        let is_native = view.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.text_for(&self.route).1.is_some());
        let needs =
            [(extras.drop_block, DROP_BLOCK_BETA), (is_native && self.prompt.api == Api::Anthropic, COMPACTION_BETA)];
        needs.into_iter().filter_map(|(is_needed, beta)| is_needed.then_some(beta)).collect()
    }
}
