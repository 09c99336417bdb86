//! `longhaul replay`: what would this have saved me?

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use clap::Args;
use longhaul_harnesses::logs::LogSources;
use longhaul_strategies::words::{dollars, grouped, opening, tail};

use super::Settings;
use super::output::{counted, plain, print, print_json, progress_bar, table, tokens};
use crate::host::clock::Clock;
use longhaul_logs::replay::batch::Batch;
use longhaul_logs::replay::report::{
    Conversation, Figures, LogDescription, RecordedComparison, Report,
};
use longhaul_reports::dates::local;

const LISTED_CONVERSATIONS: usize = 10;
const TITLE_BYTES: usize = 34;
const PROJECT_BYTES: usize = 16;
/// Of the conversations that have something to note.
const NOTED_CONVERSATIONS: usize = 10;

#[derive(Args)]
pub struct Replay {
    #[arg(value_name = "FILE_OR_FOLDER", help = super::logs_help())]
    paths: Vec<PathBuf>,
    /// Play them on this model instead of the one in each log
    #[arg(long)]
    model: Option<String>,
    /// Take the harness to ask for the one-hour cache, even where the log does not show that
    #[arg(long)]
    long_cache: bool,
    /// You are on a subscription: plan and report in quota
    #[arg(long)]
    subscription: bool,
    /// Print every figure as JSON
    #[arg(long)]
    json: bool,
}

impl Replay {
    pub fn run(self, settings: &Settings) -> anyhow::Result<ExitCode> {
        let Replay {
            model,
            long_cache,
            subscription,
            ..
        } = self;
        let batch = Batch {
            config: settings.load()?.into(),
            model,
            long_cache,
            subscription,
            now: Clock::System.now(),
        };
        let (sources, places) = LogSources::find(self.paths)?;
        let report = batch.play(sources, &progress_bar("{human_pos}/{human_len}")?);

        for skipped in &report.skipped {
            eprintln!(
                "longhaul: skipped {}: {}",
                plain(&skipped.name),
                plain(&skipped.why)
            );
        }
        ensure!(
            !report.conversations.is_empty(),
            "found no conversation to play in {places}"
        );
        if self.json {
            print_json(&report)?;
        } else {
            let mut sections = vec![
                heading(&report),
                conversations_table(&report),
                presets_table(&report),
                notes(&report),
                advice(&report),
            ];
            sections.retain(|section| !section.is_empty());
            print(sections.join("\n\n"))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn heading(report: &Report) -> String {
    let mut by_harness = BTreeMap::<&str, u64>::new();
    for conversation in &report.conversations {
        *by_harness.entry(conversation.about.harness).or_default() += 1;
    }
    let harnesses: Vec<String> = by_harness
        .iter()
        .map(|(harness, count)| format!("{harness} {count}"))
        .collect();
    let settings = match &report.settings[..] {
        [] => "The default settings applied.".to_owned(),
        own => format!(
            "These settings of yours applied, and the defaults otherwise:\n  {}",
            own.join("\n  ")
        ),
    };
    let unit = if report.subscription {
        "\nSavings are estimates in quota, and dollars are API-equivalent."
    } else {
        ""
    };
    format!(
        "Simulated {} of {} ({}), with keep-warm {}.\n{settings}{unit}",
        counted(report.total.steps, "step"),
        counted(report.conversations.len() as u64, "conversation"),
        harnesses.join(", "),
        if report.keep_warm { "on" } else { "off" },
    )
}

fn cost(usd: Option<f64>) -> String {
    usd.map_or("unknown".to_owned(), dollars)
}

/// The log's own name stands in for a title.
fn title(about: &LogDescription) -> String {
    if let Some(title) = &about.title {
        return opening(title, TITLE_BYTES);
    }
    let file = about.name.rsplit(['/', '#']).next().unwrap_or_default();
    tail(file, TITLE_BYTES).to_owned()
}

fn conversations_table(report: &Report) -> String {
    let row = |Conversation { about, totals }: &Conversation| {
        let project = about
            .project
            .as_deref()
            .unwrap_or_default()
            .trim_end_matches(['/', '\\'])
            .rsplit(['/', '\\'])
            .next();
        let date = about.started_at.map(|at| local(at).date().to_string());
        let flag = if about.mismatch.is_some() { "! " } else { "" };
        [
            date.unwrap_or_default(),
            opening(project.unwrap_or_default(), PROJECT_BYTES),
            title(about),
            about.model.clone(),
            grouped(totals.steps),
            cost(totals.recorded.as_ref().and_then(|recorded| recorded.usd)),
            format!("{flag}{}", cost(totals.direct.usd)),
            totals.with_your_settings.saving_in_words(),
        ]
    };
    let headings = [
        "DATE",
        "PROJECT",
        "TITLE",
        "MODEL",
        ">STEPS",
        ">RECORDED",
        ">DIRECT",
        ">SAVING",
    ];
    let listed = report.conversations.iter().take(LISTED_CONVERSATIONS);
    table(headings, listed.map(row)) + &more_line(report.conversations.len(), LISTED_CONVERSATIONS)
}

fn more_line(all: usize, listed: usize) -> String {
    if all > listed {
        format!(
            "\nand {} more, which --json lists",
            grouped((all - listed) as u64)
        )
    } else {
        String::new()
    }
}

fn presets_table(Report { total, .. }: &Report) -> String {
    let row = |name: String, figures: &Figures| {
        [
            name,
            cost(figures.usd),
            figures.saving_in_words(),
            tokens(figures.mean_context_tokens),
            figures.recall_in_words(),
            grouped(figures.rereads + figures.look_ups),
            grouped(figures.cuts),
            grouped(figures.summaries + figures.harness_compactions),
        ]
    };
    let presets = total
        .presets
        .iter()
        .map(|run| row(run.preset.to_string(), &run.figures));
    let variants = [
        (&total.with_keep_warm, "--keep-warm"),
        (&total.with_summaries, "with summaries"),
    ];
    let variants = variants.map(|(run, name)| {
        run.as_ref()
            .map(|run| row(format!("{} {name}", run.preset), &run.figures))
    });
    let rows = [row("direct".to_owned(), &total.direct)]
        .into_iter()
        .chain(presets)
        .chain(variants.into_iter().flatten());
    table(
        [
            "SIMULATED",
            ">COST",
            ">SAVING",
            ">MEAN CONTEXT",
            ">QUOTES KEPT",
            ">EXTRA STEPS",
            ">CUTS",
            ">SUMMARIES",
        ],
        rows,
    )
}

fn advice(report: &Report) -> String {
    format!("Recommendation\n  {}", report.recommendation.join("\n  "))
}

fn notes(report: &Report) -> String {
    let comparison = match &report.total.recorded {
Some(recorded) => compare_with_recorded(recorded),
None => "The direct figure cannot be checked: no log has recorded usage for the model that was played.".to_owned(),
};
    let mut notes = vec![
        "Quotes kept: of the steps that quoted earlier tool output, the share whose prompt still held it.".to_owned(),
        "Extra steps: those billed for reading that again, and for finding the place after a cut.".to_owned(),
        comparison,
    ];
    let unpriced = report
        .conversations
        .iter()
        .filter(|conversation| conversation.totals.direct.usd.is_none());
    let models: BTreeSet<&str> = unpriced
        .clone()
        .map(|conversation| conversation.about.model.as_str())
        .collect();
    if !models.is_empty() {
        notes.push(format!(
            "The costs leave out {} with no price ({}). Give --model, or add prices under [models] in the settings.",
            counted(unpriced.count() as u64, "conversation"),
            Vec::from_iter(models).join(", "),
        ));
    }
    if let Some(words) = report.total.left_out.in_words() {
        notes.push(format!("In all, {words}."));
    }
    if report.total.damaged_lines > 0 {
        notes.push(format!(
            "Could not read all of {}.",
            counted(report.total.damaged_lines, "line")
        ));
    }
    let note = |Conversation { about, .. }: &Conversation| {
        let flagged = about.mismatch.iter().map(|why| format!("\n  ! {why}"));
        let lines: String = flagged
            .chain(about.doubts.iter().map(|doubt| format!("\n  {doubt}")))
            .collect();
        (!lines.is_empty()).then(|| format!("{} ({}):{lines}", title(about), about.name))
    };
    let noted: Vec<String> = report.conversations.iter().filter_map(note).collect();
    notes.extend(noted.iter().take(NOTED_CONVERSATIONS).cloned());
    notes.join("\n") + &more_line(noted.len(), NOTED_CONVERSATIONS)
}

fn compare_with_recorded(recorded: &RecordedComparison) -> String {
    let off_by = |ours: f64, theirs: f64| format!("{:+.0}%", (ours / theirs - 1.0) * 100.0);
    let cost = match (recorded.usd, recorded.direct_usd) {
        (Some(usd), Some(direct)) if usd > 0.0 => format!(
            "{} against {} ({}), and ",
            dollars(direct),
            dollars(usd),
            off_by(direct, usd)
        ),
        _ => String::new(),
    };
    format!(
        "The simulated direct run beside the usage recorded in {}:\n  {cost}{} prompt tokens against {} ({}).",
        counted(recorded.conversations, "log"),
        tokens(recorded.direct_prompt_tokens),
        tokens(recorded.prompt_tokens),
        off_by(
            recorded.direct_prompt_tokens as f64,
            recorded.prompt_tokens as f64
        ),
    )
}
