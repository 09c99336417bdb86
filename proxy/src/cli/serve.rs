//! `longhaul serve`.

use std::io::stderr;
use std::process::ExitCode;

use clap::{Args, ValueEnum};

use super::Settings;
use crate::host::clock::Clock;
use crate::launch::daemon;
use crate::server::listener;
use crate::traffic::app::App;

#[derive(Args)]
pub struct Serve {
    /// `manual` takes the time from POST /_longhaul/clock, for simulations
    #[arg(long, value_enum, default_value_t = ClockKind::System)]
    clock: ClockKind,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ClockKind {
    System,
    Manual,
}

impl Serve {
    pub fn run(self, settings: &Settings) -> anyhow::Result<ExitCode> {
        tracing_subscriber::fmt()
            .with_writer(stderr)
            .with_target(false)
            .log_internal_errors(false)
            .init();
        let clock = if self.clock == ClockKind::Manual {
            Clock::manual()
        } else {
            Clock::System
        };
        let app = App::open(settings.load()?, clock)?;
        let runtime = tokio::runtime::Runtime::new()?;
        let socket = runtime.block_on(listener::bind(&app))?;
        daemon::note_start(&app.config);
        runtime.block_on(listener::serve(app.clone(), socket))?;
        // Ending the runtime drops the streams that outlasted the limit, which records them as aborted.
        runtime.shutdown_timeout(std::time::Duration::from_secs(2));
        app.recorder.flush();
        Ok(ExitCode::SUCCESS)
    }
}
