//! Moves each of the planner's numbers down and up, and shows what that does to the simulated bill of some logs.
//!
//! The logs are split into two halves. A change is worth making only if it wins on both.

use std::path::PathBuf;

use anyhow::ensure;
use clap::Parser;
use longhaul_config::{Policy, Tuning};
use longhaul_harnesses::logs::LogSources;
use longhaul_logs::replay::{Outcome, Recording, Setup};
use longhaul_providers::Api;
use longhaul_providers::catalogue::Catalogue;

#[derive(Parser)]
struct Args {
    /// Logs, or folders of them, in any format that `longhaul replay` reads
    #[arg(required = true)]
    logs: Vec<PathBuf>,
    /// The model to play them on
    #[arg(long, default_value = "claude-haiku-4-5")]
    model: String,
    /// Move only these numbers
    #[arg(long)]
    number: Vec<String>,
    /// What each is multiplied by
    #[arg(long, default_values_t = [0.7, 1.4])]
    factor: Vec<f64>,
}

type Field = fn(&mut Tuning) -> &mut f64;

/// Pairs the name of each field of [`Tuning`] with a function that reaches it.
macro_rules! fields {
    ($($name:ident)*) => { [$((stringify!($name), (|tuning| &mut tuning.$name) as Field)),*] };
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let mut numbers = Vec::from(fields! {
        keep_between_requests keep_within_request most_kept_share gather_when_cold gather_between_requests
        gather_within_request floor cheap_read_ratio cheap_read_factor patience least_covered_share near_share
        full_share least_cut_share headroom_steps memory first_fade chapter_share reply_reserve gist_share fade_share
        remarks lasting_share tokens_per_summary_word least_summary_words most_summary_words spill_bytes spill_read_bytes
    });
    for name in &args.number {
        ensure!(
            numbers.iter().any(|(known, _)| known == name),
            "config/src/tuning.rs has no number `{name}`"
        );
    }
    numbers.retain(|(name, _)| {
        args.number.is_empty() || args.number.iter().any(|wanted| wanted == name)
    });

    let mut halves = [Vec::new(), Vec::new()];
    for (index, source) in LogSources::at(&args.logs)?.found.iter().enumerate() {
        halves[index % 2].extend(source.read()?.map(Recording::new));
    }
    ensure!(
        halves.iter().all(|half| !half.is_empty()),
        "a sweep needs at least two logs"
    );
    let setup = setup(args.model);
    let direct = play(&halves, &setup, None)?;
    println!(
        "Simulated, on {}. For each half: the bill over the direct one, extra steps, recall.",
        setup.name
    );
    let report = |label: String, tuning: Tuning| {
        let policy = Policy {
            tuning,
            ..Policy::default()
        };
        let proxied = play(&halves, &setup, Some(&policy))?;
        println!(
            "{label:36} {}   {}",
            figures(proxied[0], direct[0]),
            figures(proxied[1], direct[1])
        );
        anyhow::Ok(())
    };
    report("as they are".to_owned(), Tuning::default())?;
    for (name, field) in numbers {
        for factor in &args.factor {
            let mut tuning = Tuning::default();
            *field(&mut tuning) *= factor;
            report(format!("{name} = {:.2}", field(&mut tuning)), tuning)?;
        }
    }
    Ok(())
}

fn setup(name: String) -> Setup {
    let api = if name.contains("claude") {
        Api::Anthropic
    } else if name.contains("gemini") {
        Api::Gemini
    } else {
        Api::Chat
    };
    let now = std::time::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs_f64();
    Setup {
        model: Catalogue::default().find(&name, api, now),
        name,
        api,
        long_cache: false,
    }
}

fn play(
    halves: &[Vec<Recording>; 2],
    setup: &Setup,
    policy: Option<&Policy>,
) -> anyhow::Result<[Outcome; 2]> {
    let mut totals = [Outcome::default(); 2];
    for (total, half) in totals.iter_mut().zip(halves) {
        for recording in half {
            *total += recording.play(setup, policy)?;
        }
    }
    Ok(totals)
}

/// The bill over the direct one, the share of extra steps, and the recall.
fn figures(proxied: Outcome, direct: Outcome) -> String {
    let extra = proxied.rereads + proxied.look_ups;
    let share = extra as f64 / (proxied.calls - extra) as f64;
    format!(
        "{:.3} {share:.3} {:.3}",
        proxied.usd / direct.usd,
        proxied.recall().unwrap_or(1.0)
    )
}
