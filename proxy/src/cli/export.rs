//! `longhaul export`.

use std::collections::HashSet;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::ValueEnum;
use longhaul_engine::Stretch;
use longhaul_providers::{Api, Entry, Item, Kind, Part, Prompt, Section, mix};
use longhaul_store::Tenant;
use serde::Serialize;
use serde_json::value::RawValue;

use super::output::{print, time};
use longhaul_reports::context::rebuild;
use longhaul_reports::find;

#[derive(clap::Args)]
pub struct Args {
    /// The start of a conversation's id, or `last`
    id: String,
    #[arg(long, value_enum, default_value_t = Format::Jsonl)]
    format: Format,
    /// Export what the model last saw, not what the harness sent
    #[arg(long)]
    view: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// A line for each message, in its API's own format
    Jsonl,
    /// For reading
    #[value(alias = "md")]
    Markdown,
}

#[derive(Serialize)]
struct ExportedMessage<'a> {
    api: Api,
    section: &'static str,
    message: &'a RawValue,
}

pub fn run(args: Args, tenant: &Tenant) -> anyhow::Result<ExitCode> {
    let conversation = find(tenant, &args.id)?;
    let newest = tenant
        .newest_request(conversation.id)?
        .context("none of this conversation's requests is stored")?;
    if let Format::Markdown = args.format {
        let started = time(conversation.started_at);
        print(format!(
            "# Conversation {}\n\n{}, {started}",
            conversation.id, conversation.harness
        ))?;
    }
    if args.view {
        let prompt = rebuild(tenant, &newest)?
            .forwarded()
            .context("the view cannot be rebuilt")?;
        args.format.print(&prompt, "history", |_| true)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut earlier = HashSet::new();
    let stretches = Stretch::all_of(tenant, conversation.id)?;
    ensure!(
        !stretches.is_empty(),
        "this conversation's newest request is not stored"
    );
    for stretch in stretches {
        let Some(prompt) = stretch.prompt(tenant)? else {
            continue;
        };
        let first_later = first_new_entry(&prompt, stretch.opening);
        let is_new = |index: usize| {
            let entry = &prompt.entries[index];
            entry.section == Section::History && index >= first_later
                || !earlier.contains(&identity(entry))
        };
        args.format.print(&prompt, "history", is_new)?;
        if let Some(reply) = &stretch.reply {
            let reply = Prompt::of_message(prompt.api, reply)?;
            args.format.print(&reply, "reply", |_| true)?;
        }
        earlier.extend(prompt.entries.iter().map(identity));
    }
    Ok(ExitCode::SUCCESS)
}

/// The index of the first entry that the harness did not carry over from the stretch before. The first request had
/// `opening` messages, and the last of those is new if the user typed it: they may well say "go on" in every stretch.
fn first_new_entry(prompt: &Prompt, opening: usize) -> usize {
    match messages(prompt).nth(opening.saturating_sub(1)) {
        Some(index) if is_typed_by_user(&prompt.entries[index]) => index,
        Some(index) => index + 1,
        None => 0,
    }
}

fn is_typed_by_user(entry: &Entry) -> bool {
    let parts = &entry.message.parts;
    parts.iter().any(|part| part.kind == Kind::User)
        && !parts
            .iter()
            .any(|part| matches!(part.kind, Kind::Output(_)))
}

/// A hash that stays the same for a message that the harness sends again with other cache markers, or without its thinking.
fn identity(entry: &Entry) -> u64 {
    let of_part = |part: &Part| match &part.kind {
        Kind::Thinking if entry.message.parts.len() > 1 => None,
        Kind::Call(call) => Some(mix(part.hash, call.id.unwrap_or(0))),
        Kind::Output(output) => Some(output.call.unwrap_or(part.hash)),
        _ => Some(part.hash),
    };
    entry
        .message
        .parts
        .iter()
        .filter_map(of_part)
        .fold(entry.message.role as u64, mix)
}

impl Format {
    /// `messages` is what JSONL calls the section of its messages.
    fn print(
        self,
        prompt: &Prompt,
        messages: &'static str,
        is_wanted: impl Fn(usize) -> bool,
    ) -> std::io::Result<()> {
        match self {
            Format::Jsonl => {
                for entry in (0..prompt.entries.len()).filter(|&entry| is_wanted(entry)) {
                    print(line(prompt, entry, messages)?)?;
                }
            }
            Format::Markdown => {
                let items = prompt.items().filter(|item| is_wanted(item.entry));
                for text in items.filter_map(section) {
                    print(text)?;
                }
            }
        }
        Ok(())
    }
}

/// The indices of the entries that make up the history.
fn messages(prompt: &Prompt) -> impl Iterator<Item = usize> {
    (0..prompt.entries.len()).filter(|&index| prompt.entries[index].section == Section::History)
}

fn line(prompt: &Prompt, entry: usize, messages: &'static str) -> serde_json::Result<String> {
    let entry = &prompt.entries[entry];
    // JSON has line breaks only between values, where they mean nothing.
    let spelled =
        String::from_utf8_lossy(&prompt.body[entry.span.clone()]).replace(['\n', '\r'], "");
    let section = match entry.section {
        Section::Tools => "tools",
        Section::System => "system",
        Section::History => messages,
    };
    serde_json::to_string(&ExportedMessage {
        api: prompt.api,
        section,
        message: serde_json::from_str(&spelled)?,
    })
}

/// Every text is fenced, so that no viewer takes it for markup.
fn section(item: Item) -> Option<String> {
    let (heading, text) = match &item.part.kind {
        Kind::Tool(_) => return None,
        Kind::System => ("System", item.text()),
        Kind::User => ("User", item.text()),
        Kind::Context => ("Harness", item.text()),
        Kind::Assistant => ("Assistant", item.text()),
        Kind::Thinking => ("Thinking", item.text()),
        Kind::Call(call) => ("Tool call", format!("{} {}", call.name, item.text()).into()),
        Kind::Output(output) if output.is_error => ("Tool error", item.text()),
        Kind::Output(_) => ("Tool output", item.text()),
        Kind::Image { .. } => ("Image", "(in the JSONL export)".into()),
        _ => ("Other", item.json()),
    };
    if text.is_empty() {
        return None;
    }
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    let text = text.trim_end_matches('\n');
    Some(format!("\n## {heading}\n\n{fence}text\n{text}\n{fence}"))
}
