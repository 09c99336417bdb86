//! Makes the calls that a job of the engine's asks for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use longhaul_engine::{Job, OwnCall, Progress};
use longhaul_providers::Endpoint;
use reqwest::Url;
use tokio::task::JoinHandle;

use crate::host::blocking;
use crate::traffic::app::App;
use crate::traffic::call_tracker::CallTracker;
use crate::traffic::forwarder::{BodyOrigin, Forwarder, UpstreamCall};

/// A call that takes longer is given up.
const LONGEST: Duration = Duration::from_secs(600);
const PROLONG_INTERVAL: Duration = Duration::from_secs(15);

/// The job goes on whether or not anyone waits for it.
pub fn start(app: &Arc<App>, mut job: Job, forwarder: Arc<Forwarder>) -> JoinHandle<()> {
    let app = app.clone();
    tokio::spawn(async move {
        loop {
            match blocking(|| app.engine.advance(&mut job, app.clock.now())) {
                Progress::Call(call) => {
                    let api = job.request().prompt.api;
                    let tracker = CallTracker::new(forwarder.clone(), api, Instant::now());
                    let in_flight = InFlight {
                        app: &app,
                        job: &mut job,
                        tracker,
                    };
                    in_flight.make(&forwarder, call).await;
                }
                Progress::Wait(time) => tokio::time::sleep(time).await,
                Progress::Done => return blocking(|| app.engine.finish(job, app.clock.now())),
            }
        }
    })
}

/// Dropping it tells the engine how the call has ended, also when the process is stopping.
struct InFlight<'a> {
    app: &'a App,
    job: &'a mut Job,
    tracker: CallTracker,
}

impl InFlight<'_> {
    async fn make(mut self, forwarder: &Forwarder, call: OwnCall) {
        let app = self.app;
        let job = &*self.job;
        let tracker = &mut self.tracker;
        let url = url_for(
            &call,
            forwarder.route.to.url.clone(),
            &job.request().prompt.model,
        );
        let dispatch = UpstreamCall {
            url,
            body: call.body,
            origin: BodyOrigin::Ours,
            betas: &call.betas,
        };
        let read = async {
            let on_resend = || blocking(|| app.engine.on_own_resend(job, &tracker.lost()));
            let sent = forwarder.send(&app.client, dispatch, on_resend).await;
            let mut response = tracker.begun(sent, app.clock.now()).ok()?;
            while let Some(chunk) = response.chunk().await.ok()? {
                tracker.received(&chunk);
            }
            Some(())
        };
        let prolong = async {
            loop {
                tokio::time::sleep(PROLONG_INTERVAL).await;
                blocking(|| app.engine.prolong(job, app.clock.now()));
            }
        };
        tokio::select! {
            _ = tokio::time::timeout(LONGEST, read) => {}
            () = prolong => {}
        }
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        blocking(|| {
            self.app
                .engine
                .on_own_reply(self.job, self.tracker.finish(), self.app.clock.now())
        });
    }
}

fn url_for(call: &OwnCall, mut url: Url, held_model: &str) -> Url {
    let is_held = call.model == held_model;
    let path = if is_held {
        url.path().to_owned()
    } else {
        Endpoint::path_for_model(url.path(), &call.model)
    };
    url.set_path(&(path + call.path_suffix));
    url
}
