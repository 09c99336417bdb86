//! `longhaul import`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use clap::ValueEnum;
use longhaul_config::Config;
use longhaul_harnesses::Environment;
use longhaul_harnesses::logs::{LogSource, LogSources, Logins, ReadErrors};
use longhaul_store::{Access, Store, StoreError, Tenant};
use longhaul_strategies::words::grouped;

use super::output::{Amount, counted, print, print_json, progress_bar, table, tell, tokens};
use crate::host::clock::Clock;
use crate::host::machine_name;
use longhaul_engine::Models;
use longhaul_logs::import::{HarnessTotals, ImportReport, Importer};

/// A running proxy has written a call's row this long after the harness has logged it.
const LEDGER_DELAY: f64 = 0.5;
const BLIND_SPOTS: &str = "A log shows the breaks that follow a pause, a compaction or a change of model or tier. It cannot \
    show a change\nto the system prompt, the tools, the settings or the cache markers, nor a provider's own miss: \
    those are `unknown`.";

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "FILE_OR_FOLDER", help = super::logs_help())]
    paths: Vec<PathBuf>,
    /// How these calls were paid for [default: as the log says, or else by the harness's present login]
    #[arg(long, value_enum)]
    paid_by: Option<Payment>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Payment {
    Api,
    Subscription,
}

pub fn run(args: Args, config: Config) -> anyhow::Result<ExitCode> {
    let config = Arc::new(config);
    let models = Models::new(config.clone())?;
    let (sources, places) = LogSources::find(args.paths)?;
    ensure!(
        !sources.found.is_empty() || !sources.skipped.is_empty(),
        "found no log in {places}"
    );
    let tenant = open_or_create(&config)?;
    let now = Clock::System.now();
    let has_fresh_log = sources
        .found
        .iter()
        .filter_map(LogSource::modified_at)
        .any(|at| (now - at).abs() < LEDGER_DELAY);
    if has_fresh_log {
        std::thread::sleep(Duration::from_secs_f64(LEDGER_DELAY));
    }
    let is_subscription = args.paid_by.map(|payment| payment == Payment::Subscription);
    let logins = Logins::find(&Environment::current()?, is_subscription);
    let progress = progress_bar("{bytes}/{total_bytes}")?.with_message("Importing logs");
    let tally = Importer {
        config: &config,
        models: &models,
        tenant: &tenant,
        machine: &machine_name(&config),
        logins,
        now,
    }
    .run(sources, &progress);
    progress.finish_and_clear();
    let tally = tally?;
    for skipped in &tally.skipped {
        tell(format!("skipped {}: {}", skipped.name, skipped.why));
    }
    ensure!(
        tally.logs + tally.unchanged_files > 0,
        "found no log in {places}"
    );
    if args.json {
        print_json(&tally)?;
    } else {
        print(report(&tally))?;
    }

    update_search_index(&tenant)?;
    Ok(ExitCode::SUCCESS)
}

fn update_search_index(tenant: &Tenant) -> anyhow::Result<()> {
    let progress = progress_bar("{human_pos}/{human_len}")?
        .with_message("Indexing for search, which may be interrupted");
    tenant.update_index_with(|done, all| {
        progress.set_length(all as u64);
        progress.set_position(done as u64);
    })?;
    progress.finish_and_clear();
    Ok(())
}

/// Only a proxy upgrades a store, since an older one may be running on it.
fn open_or_create(config: &Config) -> anyhow::Result<Tenant> {
    let open = |access| Store::open(&config.data_dir, config.store.as_deref(), access);
    if let Err(StoreError::Missing(_)) = open(Access::Command) {
        open(Access::Serve)?;
    }
    super::reports::open(config)
}

fn report(tally: &ImportReport) -> String {
    let calls: u64 = tally.rows.iter().map(|sum| sum.calls).sum();
    let mut heading = format!(
        "Imported {} from {}.",
        counted(calls, "new call"),
        counted(tally.logs, "log")
    );
    if tally.unchanged_files > 0 {
        heading += &format!(
            " {} had not changed.",
            counted(tally.unchanged_files, "file")
        );
    }
    let mut sections = vec![heading];
    if calls > 0 {
        let headings = [
            "HARNESS", "PAID BY", ">CALLS", ">PROMPT", ">OUTPUT", ">BREAKS", ">COST",
        ];
        sections.push(table(headings, tally.rows.iter().map(row)));
    }
    let notes = notes(tally);
    if !notes.is_empty() {
        sections.push(notes.join("\n"));
    }
    if calls > 0 {
        sections.push(BLIND_SPOTS.to_owned());
        sections.push(
            "Next: `longhaul cost`, `breaks`, `ls`, `search WORDS`, or `dashboard`.".to_owned(),
        );
    }
    sections.join("\n\n")
}

fn row(sum: &HarnessTotals) -> [String; 7] {
    let paid_by = if sum.subscription {
        "subscription"
    } else {
        "API"
    };
    let cost = Amount {
        has_unpriced: sum.unpriced_calls > 0,
        ..Amount::of(Some(sum.usd), sum.subscription)
    };
    [
        sum.harness.clone(),
        paid_by.to_owned(),
        grouped(sum.calls),
        tokens(sum.prompt_tokens),
        tokens(sum.output_tokens),
        grouped(sum.breaks),
        cost.shown(),
    ]
}

fn notes(tally: &ImportReport) -> Vec<String> {
    let counts = [
        ("Already in the store", tally.known_calls, "call"),
        ("Already counted by the proxy", tally.proxied_calls, "call"),
        (
            "Still coming, and left for the next import",
            tally.unfinished_calls,
            "call",
        ),
        (
            "Forgotten, so that only the cost is kept",
            tally.forgotten_calls,
            "call",
        ),
        (
            "Of unknown cost, since the log has no usage",
            tally.calls_without_usage,
            "call",
        ),
        (
            "Left out, since the log has no usage",
            tally.unbilled_compactions,
            "compaction",
        ),
        ("Could not read all of", tally.damaged_lines, "line"),
    ];
    let counts = counts.into_iter().filter(|(_, count, _)| *count > 0);
    let mut notes: Vec<String> = counts
        .map(|(what, count, unit)| format!("{what}: {}", counted(count, unit)))
        .collect();
    notes.extend(tally.flaws.iter().map(|flaw| format!("  {flaw}")));
    if let Some(kinds) = ReadErrors::kinds_in_words(&tally.passed_over) {
        notes.push(format!("Content that was not read: {kinds}"));
    }
    if !tally.unpriced_models.is_empty() {
        let models = Vec::from_iter(tally.unpriced_models.iter().map(String::as_str)).join(", ");
        notes.push(format!(
            "No price is known for {models}. Add one under [models] in the settings."
        ));
    }
    notes
}
