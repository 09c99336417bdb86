//! Carries out the engine's tries for one request. The client sees only the last answer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use longhaul_engine::{Envelope, Exchange, Halt, Next, Outgoing};
use longhaul_providers::Api;

use super::upstream_reply::UpstreamReply;
use crate::host::{blocking, is_quick, working_on};
use crate::traffic::app::App;
use crate::traffic::background;
use crate::traffic::call_tracker::CallTracker;
use crate::traffic::forwarder::Forwarder;
use crate::traffic::upload::Upload;
use crate::upstream::failure::Failure;

/// What the engine knows of a request.
pub enum RequestState {
    Read(Box<Exchange>),
    /// Its body holds no prompt that we can read. The text is the name of its model.
    Unread(Box<Envelope>, String),
}

impl RequestState {
    pub fn unread(envelope: Envelope, model: Option<String>) -> RequestState {
        let model = model.unwrap_or_else(|| "unknown".to_owned());
        RequestState::Unread(envelope.into(), model)
    }
}

/// How one try has ended.
enum Outcome {
    Final(UpstreamReply),
    /// A refusal that another try may get past.
    Retry(UpstreamReply),
}

/// Dropping it tells the engine how the newest try has ended, and frees the body's share of memory.
pub struct ProxiedRequest {
    app: Arc<App>,
    forwarder: Arc<Forwarder>,
    api: Api,
    /// `None` once it has ended.
    state: Option<RequestState>,
    upload: Upload,
    arrived: Instant,
    /// Of the newest try.
    pub tracker: Option<CallTracker>,
}

impl ProxiedRequest {
    pub fn new(
        app: Arc<App>,
        forwarder: Arc<Forwarder>,
        state: RequestState,
        upload: Upload,
        arrived: Instant,
    ) -> ProxiedRequest {
        let api = match &state {
            RequestState::Read(exchange) => exchange.request().envelope.api,
            RequestState::Unread(envelope, _) => envelope.api,
        };
        ProxiedRequest {
            app,
            forwarder,
            api,
            state: Some(state),
            upload,
            arrived,
            tracker: None,
        }
    }

    pub fn prepare(&mut self) -> Result<Next, Halt> {
        let engine = &self.app.engine;
        let now = self.app.clock.now();
        match &mut self.state {
            Some(RequestState::Read(exchange)) => engine.prepare(exchange, now),
            Some(RequestState::Unread(envelope, _)) => engine
                .admit_unread(envelope, now)
                .map(|()| Next::Send(self.upload.untouched()))
                .map_err(Halt::Overspent),
            None => Ok(Next::GiveUp),
        }
    }

    pub async fn send(&mut self, mut next: Next) -> Result<UpstreamReply, Failure> {
        let mut refused = None;
        loop {
            match next {
                Next::Send(outgoing) => match self.try_once(outgoing).await? {
                    Outcome::Retry(reply) => refused = Some(reply),
                    Outcome::Final(reply) => return Ok(reply),
                },
                Next::Wait(time) => tokio::time::sleep(time).await,
                Next::Summarise(job) => {
                    let patience = Duration::from_secs(job.request().policy.compact.wait_seconds);
                    let summary = background::start(&self.app, *job, self.forwarder.clone());
                    let _ = tokio::time::timeout(patience, summary).await;
                }
                Next::GiveUp => return refused.ok_or(Failure::Busy),
            }
            let app = self.app.clone();
            let _room = app.bodies.room_to_plan(&self.upload).await;
            next = working_on(self.upload.size(), || self.prepare())?;
        }
    }

    async fn try_once(&mut self, outgoing: Outgoing) -> Result<Outcome, Failure> {
        let app = &self.app;
        let tracker = CallTracker::new(self.forwarder.clone(), self.api, self.arrived);
        let tracker = self.tracker.insert(tracker);
        let exchange = match &mut self.state {
            Some(RequestState::Read(exchange)) => Some(exchange),
            _ => None,
        };
        let on_resend = || {
            if let Some(exchange) = &exchange {
                blocking(|| app.engine.on_resend(exchange, &tracker.lost()));
            }
        };
        let call = self.upload.dispatch(&self.forwarder, &outgoing);
        let sent = self.forwarder.send(&app.client, call, on_resend).await;
        drop(outgoing);
        let response = tracker.begun(sent, app.clock.now())?;
        let Some(exchange) = exchange else {
            return Ok(Outcome::Final(response.into()));
        };
        let (reply, error) = UpstreamReply::peek(response, tracker, exchange.may_overflow()).await;
        if let Some(body) = error {
            let refusal = tracker.failed(&body);
            if blocking(|| app.engine.on_refusal(exchange, refusal, app.clock.now())) {
                return Ok(Outcome::Retry(reply));
            }
        }
        Ok(Outcome::Final(reply))
    }

    /// The reply is complete, and its end is about to go to the client. Dropping the request
    /// settles it: after the delivery where that is quick, and otherwise now.
    pub fn end(mut self) {
        if let Some(tracker) = &mut self.tracker {
            tracker.ended();
        }
        if self.settles_quickly() {
            let app = self.app.clone();
            app.settling.after_delivery(move || drop(self));
        }
    }

    /// A refusal may have edits to take back in the store.
    fn settles_quickly(&self) -> bool {
        is_quick(self.upload.size()) && self.tracker.as_ref().is_some_and(CallTracker::is_success)
    }

    /// We have asked for a stream's usage, and the client has not.
    pub fn hides_usage(&self) -> bool {
        let Some(RequestState::Read(exchange)) = &self.state else {
            return false;
        };
        exchange
            .shown()
            .is_some_and(|shown| shown.extras.include_usage)
    }
}

/// Settles the call however it has ended, even if the client has hung up.
impl Drop for ProxiedRequest {
    fn drop(&mut self) {
        let Some((state, mut tracker)) = self.state.take().zip(self.tracker.take()) else {
            return;
        };
        working_on(self.upload.size(), || match state {
            RequestState::Read(exchange) => {
                self.app
                    .engine
                    .on_reply(*exchange, tracker.finish(), self.forwarder.clone())
            }
            RequestState::Unread(envelope, model) => {
                self.app
                    .engine
                    .on_unread_reply(&envelope, &model, tracker.finish())
            }
        });
    }
}
