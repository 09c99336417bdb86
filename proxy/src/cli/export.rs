//! `longhaul export`.

use std::collections::HashSet;
use std::process::ExitCode;

use anyhow::Context;
use clap::ValueEnum;
use longhaul_engine::Rebuilt;
use longhaul_providers::{Api, Item, Kind, Prompt, Section};
use longhaul_store::{Call, Conversation, Purpose, Tenant};
use serde::Serialize;
use serde_json::value::RawValue;

use super::output::{print, time};
use crate::reports::context::rebuild;
use crate::reports::find;
use crate::reports::memory::reply_to;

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
struct Line<'a> {
    api: Api,
    section: &'static str,
    message: &'a RawValue,
}

pub fn run(args: Args, tenant: &Tenant) -> anyhow::Result<ExitCode> {
    let conversation = find(tenant, &args.id)?;
    let newest = tenant.newest_request(conversation.id)?.context("none of this conversation's requests is stored")?;
    let stretches = if args.view {
        let prompt = rebuild(tenant, &newest)?.forwarded().context("the view cannot be rebuilt")?;
        vec![Stretch { prompt, opening: 0, reply: None }]
    } else {
        stretches(tenant, &conversation, &newest)?
    };
    if let Format::Markdown = args.format {
        print(format!(
            "# Conversation {}\n\n{}, {}",
            conversation.id,
            conversation.harness,
            time(conversation.started_at)
        ))?;
    }
    let mut earlier = HashSet::new();
    for (number, Stretch { prompt, opening, reply }) in stretches.iter().enumerate() {
        // Only what the harness carried over is left out. The user may well say "go on" in every stretch.
        let first_later = messages(prompt).nth(*opening).unwrap_or(usize::MAX);
        let is_new = |index: usize| {
            let entry = &prompt.entries[index];
            entry.section == Section::History && index >= first_later || !earlier.contains(&entry.hash)
        };
        args.format.print(prompt, "history", is_new)?;
        let next = stretches.get(number + 1);
        if let Some(reply) = reply.as_ref().filter(|reply| !next.is_some_and(|next| next.repeats(reply))) {
            args.format.print(reply, "reply", |_| true)?;
        }
        earlier.extend(prompt.entries.iter().map(|entry| entry.hash));
    }
    Ok(ExitCode::SUCCESS)
}

impl Format {
    /// `messages` is what JSONL calls the section of its messages.
    fn print(self, prompt: &Prompt, messages: &'static str, is_wanted: impl Fn(usize) -> bool) -> std::io::Result<()> {
        match self {
            Format::Jsonl => (0..prompt.entries.len())
                .filter(|&entry| is_wanted(entry))
                .try_for_each(|entry| print(line(prompt, entry, messages)?)),
            Format::Markdown => {
                prompt.items().filter(|item| is_wanted(item.entry)).filter_map(section).try_for_each(print)
            }
        }
    }
}

/// A part of a conversation that ends where the harness dropped most of its history, so that no later request holds it.
struct Stretch {
    /// Its last request.
    prompt: Prompt,
    /// How many messages its first request had.
    opening: usize,
    /// The answer to its last request.
    reply: Option<Prompt>,
}

impl Stretch {
    /// Whether the harness carried this reply over into it.
    fn repeats(&self, reply: &Prompt) -> bool {
        let end = messages(&self.prompt).nth(self.opening).unwrap_or(usize::MAX);
        let mut carried = self.prompt.items().filter(|item| item.entry < end && item.part.kind == Kind::Assistant);
        carried.any(|item| reply.items().any(|said| said.text() == item.text()))
    }
}

fn stretches(tenant: &Tenant, conversation: &Conversation, newest: &Call) -> anyhow::Result<Vec<Stretch>> {
    let mut steps = tenant.timeline(conversation.id)?;
    steps.retain(|call| call.purpose == Purpose::Step);
    let stored = |id| -> anyhow::Result<Option<Prompt>> {
        let rebuilt = tenant.call(id)?.map(|call| Rebuilt::of(tenant, &call)).transpose()?;
        Ok(rebuilt.flatten().map(|rebuilt| rebuilt.original))
    };
    let (mut stretches, mut opening) = (Vec::new(), 0);
    for [last, first] in steps.array_windows().filter(|[step, next]| next.history < step.history * 3 / 4) {
        let reply = tenant.call(last.id)?.map(|call| reply_to(tenant, &call)).transpose()?.flatten();
        stretches.extend(stored(last.id)?.map(|prompt| Stretch { prompt, opening, reply }));
        opening = stored(first.id)?.map_or(0, |prompt| messages(&prompt).count());
    }
    stretches.push(Stretch { prompt: rebuild(tenant, newest)?.original, opening, reply: reply_to(tenant, newest)? });
    Ok(stretches)
}

/// The indices of the entries that make up the history.
fn messages(prompt: &Prompt) -> impl Iterator<Item = usize> {
    (0..prompt.entries.len()).filter(|&index| prompt.entries[index].section == Section::History)
}

fn line(prompt: &Prompt, entry: usize, messages: &'static str) -> serde_json::Result<String> {
    let entry = &prompt.entries[entry];
    // JSON has line breaks only between values, where they mean nothing.
    let spelled = String::from_utf8_lossy(&prompt.body[entry.span.clone()]).replace(['\n', '\r'], "");
    let section = match entry.section {
        Section::Tools => "tools",
        Section::System => "system",
        Section::History => messages,
    };
    serde_json::to_string(&Line { api: prompt.api, section, message: serde_json::from_str(&spelled)? })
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
        Kind::Output(output) => (if output.is_error { "Tool error" } else { "Tool output" }, item.text()),
        Kind::Image { .. } => ("Image", "(in the JSONL export)".into()),
        _ => ("Other", item.json()),
    };
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    (!text.is_empty()).then(|| format!("\n## {heading}\n\n{fence}text\n{}\n{fence}", text.trim_end_matches('\n')))
}
