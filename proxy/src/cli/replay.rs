//! `longhaul replay`: what would this have saved me?

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use longhaul_strategies::words::{dollars, grouped, tail};

use super::Settings;
use super::output::{counted, percent, plain, print, print_json, table, tokens};
use crate::launch::Environment;
use crate::replay::batch::Batch;
use crate::replay::import::{Sources, usual_places};
use crate::replay::report::{Closeness, Conversation, Figures, Report};

const LISTED_CONVERSATIONS: usize = 10;
const NAME_BYTES: usize = 30;

#[derive(Args)]
pub struct Replay {
    /// Logs of pi, Claude Code, Codex or opencode, or folders of them [default: where those keep their logs]
    #[arg(value_name = "FILE_OR_FOLDER")]
    paths: Vec<PathBuf>,
    /// Play them on this model instead of the one in each log
    #[arg(long)]
    model: Option<String>,
    /// Take the harness to ask for the one-hour cache, even where the log does not show that
    #[arg(long)]
    long_cache: bool,
    /// Print every figure as JSON
    #[arg(long)]
    json: bool,
}

impl Replay {
    pub fn run(self, settings: &Settings) -> anyhow::Result<ExitCode> {
        let batch = Batch { config: settings.load()?.into(), model: self.model, long_cache: self.long_cache };
        let (places, sources) = if self.paths.is_empty() {
            let places = usual_places(&Environment::current()?);
            let present: Vec<PathBuf> = places.iter().filter(|place| place.exists()).cloned().collect();
            (places, Sources::at(&present)?)
        } else {
            let sources = Sources::at(&self.paths)?;
            (self.paths, sources)
        };
        let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len}")?;
        let report = batch.play(sources, &ProgressBar::no_length().with_style(style));

        for skipped in &report.skipped {
            eprintln!("longhaul: skipped {}: {}", plain(&skipped.name), plain(&skipped.why));
        }
        let places: Vec<String> = places.iter().map(|place| plain(&place.to_string_lossy())).collect();
        ensure!(!report.conversations.is_empty(), "found no conversation to play in {}", places.join(", "));
        if self.json {
            print_json(&report)?;
        } else {
            let sections = [heading(&report), dearest(&report), bills(&report), notes(&report)];
            print(sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n\n"))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn heading(report: &Report) -> String {
    let mut by_harness = BTreeMap::<&str, u64>::new();
    report.conversations.iter().for_each(|conversation| *by_harness.entry(conversation.harness).or_default() += 1);
    let harnesses: Vec<String> = by_harness.iter().map(|(harness, count)| format!("{harness} {count}")).collect();
    format!(
        "Simulated {} of {} ({}), with keep-warm {}.",
        counted(report.total.steps, "step"),
        counted(report.conversations.len() as u64, "conversation"),
        harnesses.join(", "),
        if report.keep_warm { "on" } else { "off" },
    )
}

fn cost(usd: Option<f64>) -> String {
    usd.map_or("unknown".to_owned(), dollars)
}

fn dearest(report: &Report) -> String {
    let row = |Conversation { name, model, totals, .. }: &Conversation| {
        let file = name.rsplit(['/', '#']).next().unwrap_or(name);
        let name = if file.len() > NAME_BYTES { format!("…{}", tail(file, NAME_BYTES - 1)) } else { file.to_owned() };
        let recorded = cost(totals.recorded.as_ref().and_then(|recorded| recorded.usd));
        let [careful, balanced, thrifty] = std::array::from_fn(|at| cost(totals.presets[at].figures.usd));
        [name, model.clone(), grouped(totals.steps), recorded, cost(totals.direct.usd), careful, balanced, thrifty]
    };
    let headings = ["LOG", "MODEL", ">STEPS", ">RECORDED", ">DIRECT", ">CAREFUL", ">BALANCED", ">THRIFTY"];
    let listed = table(headings, report.conversations.iter().take(LISTED_CONVERSATIONS).map(row));
    match report.conversations.len().saturating_sub(LISTED_CONVERSATIONS) {
        0 => listed,
        more => format!("{listed}\nand {} more, which --json lists", grouped(more as u64)),
    }
}

fn bills(Report { total, .. }: &Report) -> String {
    let row = |name: String, figures: &Figures| {
        [
            name,
            cost(figures.usd),
            percent(figures.cost_ratio.map(|ratio| 1.0 - ratio)),
            tokens(figures.mean_context_tokens),
            figures.recall.map_or("unknown".to_owned(), |recall| format!("{:.1}%", recall * 100.0)),
            grouped(figures.cuts),
            grouped(figures.summaries + figures.harness_compactions),
        ]
    };
    let presets = total.presets.iter().map(|run| row(run.preset.to_string(), &run.figures));
    let kept_warm = total.with_keep_warm.iter().map(|run| row(format!("{} --keep-warm", run.preset), &run.figures));
    let rows = [row("direct".to_owned(), &total.direct)].into_iter().chain(presets).chain(kept_warm);
    table(["SIMULATED", ">COST", ">SAVING", ">MEAN CONTEXT", ">RECALL", ">CUTS", ">SUMMARIES"], rows)
}

fn notes(report: &Report) -> String {
    let mut notes = vec![
        "Recall: of the steps that quoted earlier tool output, the share whose prompt still held it.".to_owned(),
        report.total.recorded.as_ref().map_or(
            "The direct figure cannot be checked: no log has recorded usage for the model that was played.".to_owned(),
            closeness,
        ),
    ];
    let unpriced = report.conversations.iter().filter(|conversation| conversation.totals.direct.usd.is_none());
    let models: BTreeSet<&str> = unpriced.clone().map(|conversation| conversation.model.as_str()).collect();
    if !models.is_empty() {
        notes.push(format!(
            "The costs leave out {} with no price ({}). Give --model, or add prices under [models] in the settings.",
            counted(unpriced.count() as u64, "conversation"),
            Vec::from_iter(models).join(", "),
        ));
    }
    if report.total.damaged_lines > 0 {
        notes.push(format!("Skipped {}.", counted(report.total.damaged_lines, "damaged line")));
    }
    notes.join("\n")
}

fn closeness(recorded: &Closeness) -> String {
    let off_by = |ours: f64, theirs: f64| format!("{:+.0}%", (ours / theirs - 1.0) * 100.0);
    let cost = recorded.usd.filter(|usd| *usd > 0.0).zip(recorded.direct_usd).map_or(String::new(), |(usd, direct)| {
        format!("{} against {} ({}), and ", dollars(direct), dollars(usd), off_by(direct, usd))
    });
    format!(
        "The simulated direct run beside the usage recorded in {}:\n  {cost}{} prompt tokens against {} ({}).",
        counted(recorded.conversations, "log"),
        tokens(recorded.direct_prompt_tokens),
        tokens(recorded.prompt_tokens),
        off_by(recorded.direct_prompt_tokens as f64, recorded.prompt_tokens as f64),
    )
}
