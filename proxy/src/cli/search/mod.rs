//! `longhaul search`, and the same for an agent.

pub mod exchange;
pub mod mcp;
mod project;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use longhaul_providers::Seconds;
use longhaul_store::{ConversationId, Finding, Query, Speaker, Tenant};
use longhaul_strategies::words::opening;

use super::output::{counted, print, print_json, say, short};
use crate::host::clock::command_time;
use longhaul_reports::dates::{Days, local};
use longhaul_reports::find;

const TITLE_BYTES: usize = 60;
/// How many conversations are shown that have only some of the words.
const CLOSEST: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// Words, in any order, case and English form
    #[arg(required = true)]
    text: Vec<String>,
    /// Only this project: a folder, such as `.`, or its name in `longhaul ls`
    #[arg(long, value_name = "FOLDER")]
    project: Option<PathBuf>,
    /// Only this conversation, and those that it carries on
    #[arg(long = "in", value_name = "ID", conflicts_with = "project")]
    conversation: Option<String>,
    /// Only what these said
    #[arg(long, value_delimiter = ',', value_parser = speakers())]
    speaker: Vec<Speaker>,
    #[command(flatten)]
    days: Days,
    /// Find messages that have any of the words
    #[arg(long)]
    any: bool,
    /// Put the newest first, not the best
    #[arg(long)]
    newest: bool,
    /// The most conversations to show
    #[arg(long, default_value_t = 20)]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn speakers() -> impl TypedValueParser<Value = Speaker> {
    PossibleValuesParser::new(Speaker::ALL.map(Speaker::name))
        .try_map(|name| serde_json::from_value(name.into()))
}

/// Like `grep`, it exits with 1 when it finds nothing.
pub fn run(args: Args, tenant: &Tenant) -> anyhow::Result<ExitCode> {
    let mut query = Query::new(&args.text.join(" "), args.limit);
    query.any_word = args.any;
    query.newest_first = args.newest;
    query.speakers = args.speaker;
    query.period = args.days.period(command_time())?;
    query.conversations = match (args.project, args.conversation) {
        (Some(name), _) => Some(project::conversations_of(tenant, &name)?),
        (_, Some(name)) => Some(tenant.with_origins(vec![find(tenant, &name)?.id])?),
        (None, None) => None,
    };
    let findings = tenant.find_words(&query)?;
    if args.json {
        print_json(&findings)?;
    } else if findings.is_empty() {
        let closest = closest(tenant, query, &[])?;
        let which = if args.any { "any" } else { "all" };
        let next = if closest.is_empty() {
            ""
        } else {
            " The closest:"
        };
        say(format!(
            "No stored message has {which} of these words.{next}"
        ));
        print_list(&closest)?;
    } else {
        print_list(&findings)?;
    }
    Ok(if findings.is_empty() {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

/// The best conversations with some of the words, other than those `known`.
fn closest(tenant: &Tenant, mut query: Query, known: &[Finding]) -> anyhow::Result<Vec<Finding>> {
    let room = query.limit.saturating_sub(known.len()).min(CLOSEST);
    query.any_word = true;
    query.limit = room + known.len();
    let is_new = |found: &Finding| {
        known
            .iter()
            .all(|known| known.conversation != found.conversation)
    };
    Ok(tenant
        .find_words(&query)?
        .into_iter()
        .filter(is_new)
        .take(room)
        .collect())
}

fn print_list(findings: &[Finding]) -> std::io::Result<()> {
    let Some(first) = findings.first() else {
        return Ok(());
    };
    let Some(best) = first.matches.first() else {
        return Ok(());
    };
    let id = message_id(first.conversation, &best.passage);
    print(format!(
        "{}\n\n`longhaul show {id}` opens the exchange around a message.",
        list(findings)
    ))
}

fn list(findings: &[Finding]) -> String {
    let paragraphs: Vec<_> = findings.iter().map(paragraph).collect();
    paragraphs.join("\n\n")
}

/// One conversation and its matches.
fn paragraph(finding: &Finding) -> String {
    let heading = heading(
        finding.conversation,
        &finding.title,
        finding.project.as_deref(),
    );
    let mut text = format!("{heading}  ({})", counted(finding.messages, "message"));
    for found in &finding.matches {
        let id = message_id(finding.conversation, &found.passage);
        text += &format!(
            "\n  {}  {}  {id}{}\n    {}",
            minute(found.at),
            found.speaker,
            rewound_mark(found.rewound),
            found.excerpt
        );
    }
    text
}

fn heading(conversation: ConversationId, title: &str, project: Option<&str>) -> String {
    let place = project
        .map(|folder| format!("  in {}", opening(folder, 500)))
        .unwrap_or_default();
    format!(
        "{}  {}{place}",
        short(conversation),
        opening(title, TITLE_BYTES)
    )
}

fn message_id(conversation: ConversationId, passage: &str) -> String {
    format!("{}/{passage}", short(conversation))
}

fn rewound_mark(is_rewound: bool) -> &'static str {
    if is_rewound {
        "  (rewound: no longer part of the conversation)"
    } else {
        ""
    }
}

fn minute(at: Seconds) -> String {
    local(at).strftime("%Y-%m-%d %H:%M").to_string()
}
