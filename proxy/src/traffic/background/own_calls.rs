//! Makes the calls that a job of the engine's asks for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use longhaul_engine::{Job, OwnCall, Progress};
use longhaul_providers::Endpoint;
use reqwest::Url;
use tokio::task::JoinHandle;

use crate::host::blocking;
use crate::traffic::app::App;
use crate::traffic::line::{Dispatch, Line, Origin};
use crate::traffic::reading::Reading;

/// A call that takes longer is given up.
const LONGEST: Duration = Duration::from_secs(600);
const PROLONG_INTERVAL: Duration = Duration::from_secs(15);

/// The job goes on whether or not anyone waits for it.
pub fn start(app: &Arc<App>, mut job: Job, line: Arc<Line>) -> JoinHandle<()> {
    let app = app.clone();
    tokio::spawn(async move {
        loop {
            match blocking(|| app.engine.advance(&mut job, app.clock.now())) {
                Progress::Call(call) => {
                    let reading = Reading::new(line.clone(), job.request().prompt.api, Instant::now());
                    InFlight { app: &app, job: &mut job, reading }.make(&line, call).await;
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
    reading: Reading,
}

impl InFlight<'_> {
    async fn make(mut self, line: &Line, call: OwnCall) {
        let (app, job, reading) = (self.app, &*self.job, &mut self.reading);
        let url = url_for(&call, line.route.to.url.clone(), &job.request().prompt.model);
        let dispatch = Dispatch { url, body: call.body, origin: Origin::Ours, betas: &call.betas };
        let read = async {
            let on_resend = || blocking(|| app.engine.on_own_resend(job, &reading.lost()));
            let sent = line.send(&app.client, dispatch, on_resend).await;
            let mut response = reading.begun(sent, app.clock.now()).ok()?;
            while let Some(chunk) = response.chunk().await.ok()? {
                reading.received(&chunk);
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
        blocking(|| self.app.engine.on_own_reply(self.job, self.reading.finish(), self.app.clock.now()));
    }
}

fn url_for(call: &OwnCall, mut url: Url, held_model: &str) -> Url {
    let is_held = call.model == held_model;
    let path = if is_held { url.path().to_owned() } else { Endpoint::path_for_model(url.path(), &call.model) };
    url.set_path(&(path + call.path_suffix));
    url
}
