//! `longhaul doctor`: checks the set-up, and says how to mend what is wrong.

mod harnesses;
mod installation;
mod live;
mod upstreams;

use std::process::ExitCode;

use super::Settings;
use super::output::print;
use crate::host::blocking;

#[derive(clap::Args)]
pub struct Args {
    /// Spend a few cents of your own key to check caching, a cut, reasoning and a summary at this upstream
    #[arg(long, value_name = "UPSTREAM")]
    live: Option<String>,
    #[command(flatten)]
    options: live::Options,
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Ok,
    Warning,
    Failure,
}

struct Finding {
    level: Level,
    subject: String,
    text: String,
    remedy: Option<String>,
}

impl Finding {
    fn ok(subject: &str, text: impl ToString) -> Finding {
        Finding {
            level: Level::Ok,
            subject: subject.into(),
            text: text.to_string(),
            remedy: None,
        }
    }

    fn warning(subject: &str, text: impl ToString, remedy: impl ToString) -> Finding {
        Finding {
            level: Level::Warning,
            remedy: Some(remedy.to_string()),
            ..Finding::ok(subject, text)
        }
    }

    fn failure(subject: &str, text: impl ToString, remedy: impl ToString) -> Finding {
        Finding {
            level: Level::Failure,
            ..Finding::warning(subject, text, remedy)
        }
    }

    fn print(&self) -> std::io::Result<()> {
        let level = match self.level {
            Level::Ok => "ok",
            Level::Warning => "warn",
            Level::Failure => "FAIL",
        };
        print(format!(
            "{level:<5} {:<10} {}",
            self.subject,
            self.text.replace('\n', " ")
        ))?;
        self.remedy
            .iter()
            .try_for_each(|remedy| print(format!("{:<16} Mend: {remedy}", "")))
    }
}

/// Fails only for what keeps the proxy from working.
pub async fn run(args: Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    if let Some(upstream) = args.live {
        return live::run(upstream, args.options, settings).await;
    }
    let mut has_failed = false;
    let mut report = |findings: Vec<Finding>| {
        has_failed |= findings
            .iter()
            .any(|finding| finding.level == Level::Failure);
        findings.iter().try_for_each(Finding::print)
    };
    match settings.load() {
        Err(error) => report(vec![Finding::failure(
            "settings",
            error,
            "correct that, and run `longhaul doctor` again",
        )])?,
        Ok(config) => {
            report(vec![installation::settings(&config)])?;
            report(installation::proxy(&config).await)?;
            report(installation::folders(&config))?;
            report(blocking(|| installation::store_and_prices(&config)))?;
            let (harnesses, routes) = harnesses::check(&config).await;
            report(upstreams::check(&config, routes).await)?;
            report(harnesses)?;
        }
    }
    Ok(if has_failed {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}
