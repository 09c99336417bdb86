//! `longhaul doctor`: checks the set-up, and says how to mend what is wrong.

mod harnesses;
mod installation;
mod live;
mod probe;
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
    options: live::LiveArgs,
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Ok,
    Warning,
    Failure,
}

struct Diagnosis {
    level: Level,
    subject: String,
    text: String,
    remedy: Option<String>,
}

impl Diagnosis {
    fn ok(subject: &str, text: impl ToString) -> Diagnosis {
        Diagnosis {
            level: Level::Ok,
            subject: subject.into(),
            text: text.to_string(),
            remedy: None,
        }
    }

    fn warning(subject: &str, text: impl ToString, remedy: impl ToString) -> Diagnosis {
        Diagnosis {
            level: Level::Warning,
            remedy: Some(remedy.to_string()),
            ..Diagnosis::ok(subject, text)
        }
    }

    fn failure(subject: &str, text: impl ToString, remedy: impl ToString) -> Diagnosis {
        Diagnosis {
            level: Level::Failure,
            ..Diagnosis::warning(subject, text, remedy)
        }
    }

    fn print(&self) -> std::io::Result<()> {
        let level = match self.level {
            Level::Ok => "ok",
            Level::Warning => "warn",
            Level::Failure => "FAIL",
        };
        let text = self.text.replace('\n', " ");
        print(format!("{level:<5} {:<10} {text}", self.subject))?;
        if let Some(remedy) = &self.remedy {
            print(format!("{:<16} Mend: {remedy}", ""))?;
        }
        Ok(())
    }
}

/// Fails only for what keeps the proxy from working.
pub async fn run(args: Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    if let Some(upstream) = args.live {
        return live::run(upstream, args.options, settings).await;
    }
    let mut has_failed = false;
    let mut report = |diagnoses: Vec<Diagnosis>| -> std::io::Result<()> {
        has_failed |= diagnoses
            .iter()
            .any(|diagnosis| diagnosis.level == Level::Failure);
        for diagnosis in &diagnoses {
            diagnosis.print()?;
        }
        Ok(())
    };
    match settings.load() {
        Err(error) => report(vec![Diagnosis::failure(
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
