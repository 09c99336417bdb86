//! Carries out the engine's tries for one request. The client sees only the last answer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use longhaul_engine::{Envelope, Exchange, Halt, Next, Outgoing};
use longhaul_providers::Api;

use super::body::Upload;
use super::relay::Incoming;
use crate::host::{blocking, is_quick, working_on};
use crate::traffic::app::App;
use crate::traffic::background;
use crate::traffic::call_tracker::CallTracker;
use crate::traffic::forwarder::Forwarder;
use crate::upstream::failure::Failure;

pub enum Subject {
    Read(Box<Exchange>),
    /// With the name of its model.
    Unread(Box<Envelope>, String),
}

/// Dropping it tells the engine how the newest try has ended, and frees the body's share of memory.
pub struct ProxiedRequest {
    app: Arc<App>,
    forwarder: Arc<Forwarder>,
    api: Api,
    /// `None` once it has ended.
    subject: Option<Subject>,
    upload: Upload,
    arrived: Instant,
    /// Of the newest try.
    pub tracker: Option<CallTracker>,
}

impl ProxiedRequest {
    pub fn new(
        app: Arc<App>,
        forwarder: Arc<Forwarder>,
        subject: Subject,
        upload: Upload,
        arrived: Instant,
    ) -> ProxiedRequest {
        let api = match &subject {
            Subject::Read(exchange) => exchange.request().envelope.api,
            Subject::Unread(envelope, _) => envelope.api,
        };
        ProxiedRequest {
            app,
            forwarder,
            api,
            subject: Some(subject),
            upload,
            arrived,
            tracker: None,
        }
    }

    pub fn prepare(&mut self) -> Result<Next, Halt> {
        let (engine, now) = (&self.app.engine, self.app.clock.now());
        match &mut self.subject {
            Some(Subject::Read(exchange)) => engine.prepare(exchange, now),
            Some(Subject::Unread(envelope, _)) => engine
                .admit_unread(envelope, now)
                .map(|()| Next::Send(self.upload.untouched()))
                .map_err(Halt::Overspent),
            None => Ok(Next::GiveUp),
        }
    }

    pub async fn send(&mut self, mut next: Next) -> Result<Incoming, Failure> {
        let mut refused = None;
        loop {
            match next {
                Next::Send(outgoing) => match self.try_once(outgoing).await? {
                    (reply, true) => refused = Some(reply),
                    (reply, false) => return Ok(reply),
                },
                Next::Wait(time) => tokio::time::sleep(time).await,
                Next::Summarise(job) => {
                    let patience = Duration::from_secs(job.request().policy.compact.wait_seconds);
                    let _ = tokio::time::timeout(
                        patience,
                        background::start(&self.app, *job, self.forwarder.clone()),
                    )
                    .await;
                }
                Next::GiveUp => return refused.ok_or(Failure::Busy),
            }
            let app = self.app.clone();
            let _room = app.bodies.room_to_plan(&self.upload).await;
            next = working_on(self.upload.size(), || self.prepare())?;
        }
    }

    /// Also says whether the reply is a refusal that another try may get past.
    async fn try_once(&mut self, outgoing: Outgoing) -> Result<(Incoming, bool), Failure> {
        let (app, tracker) = (
            &self.app,
            self.tracker.insert(CallTracker::new(
                self.forwarder.clone(),
                self.api,
                self.arrived,
            )),
        );
        let exchange = if let Some(Subject::Read(exchange)) = &mut self.subject {
            Some(exchange)
        } else {
            None
        };
        let on_resend = || {
            exchange
                .iter()
                .for_each(|it| blocking(|| app.engine.on_resend(it, &tracker.lost())))
        };
        let sent = self
            .forwarder
            .send(
                &app.client,
                self.upload.dispatch(&self.forwarder, &outgoing),
                on_resend,
            )
            .await;
        drop(outgoing);
        let response = tracker.begun(sent, app.clock.now())?;
        let Some(exchange) = exchange else {
            return Ok((response.into(), false));
        };
        let (reply, error) = Incoming::peek(response, tracker, exchange.may_overflow()).await;
        let goes_on = |body: Vec<u8>| {
            blocking(|| {
                app.engine
                    .on_refusal(exchange, tracker.failed(&body), app.clock.now())
            })
        };
        Ok((reply, error.is_some_and(goes_on)))
    }

    /// The reply is complete, and its end is about to go to the client.
    pub fn end(mut self) {
        self.tracker.iter_mut().for_each(CallTracker::ended);
        self.app.clone().settling.after_delivery(self);
    }

    /// A refusal may have edits to take back in the store.
    pub fn settles_quickly(&self) -> bool {
        is_quick(self.upload.size()) && self.tracker.as_ref().is_some_and(CallTracker::is_success)
    }

    /// We have asked for a stream's usage, and the client has not.
    pub fn hides_usage(&self) -> bool {
        let Some(Subject::Read(exchange)) = &self.subject else {
            return false;
        };
        exchange
            .shown()
            .is_some_and(|shown| shown.extras.include_usage)
    }
}

impl Drop for ProxiedRequest {
    fn drop(&mut self) {
        let Some((subject, mut tracker)) = self.subject.take().zip(self.tracker.take()) else {
            return;
        };
        working_on(self.upload.size(), || match subject {
            Subject::Read(exchange) => {
                self.app
                    .engine
                    .on_reply(*exchange, tracker.finish(), self.forwarder.clone())
            }
            Subject::Unread(envelope, model) => {
                self.app
                    .engine
                    .on_unread_reply(&envelope, &model, tracker.finish())
            }
        });
    }
}
