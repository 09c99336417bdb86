//! `longhaul context`.

use std::io::{IsTerminal, stdout};

use anyhow::Context as _;
use longhaul_store::{Call, Tenant};
use longhaul_strategies::words::{abridged, grouped};

use crate::cli::output::{
    Amount, counted, percent, print, print_bytes, print_json, short, table, time,
};
use longhaul_reports::context::{
    CallView, Change, ContextBreakdown, Inspection, ListedItem, call_at, rebuild,
};
use longhaul_reports::{ReportInputs, find, word};

/// How much of an original a diff shows.
const ORIGINAL_BYTES: usize = 400;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("shape").args(["diff", "raw", "item", "json"]))]
pub struct Args {
    /// A conversation's id, its start, or `last`
    #[arg(default_value = "last")]
    id: String,
    /// The call's number, from 1 [default: the agent's newest]
    #[arg(long, value_name = "N")]
    at: Option<u32>,
    /// Show longhaul's edits
    #[arg(long)]
    diff: bool,
    /// Print the body that was forwarded
    #[arg(long)]
    raw: bool,
    /// Print one output as the harness sent it
    #[arg(long, value_name = "ITEM")]
    item: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, tenant: &Tenant, inputs: ReportInputs) -> anyhow::Result<()> {
    let conversation = find(tenant, &args.id)?;
    let call = call_at(tenant, conversation.id, args.at)?;
    let rebuilt = rebuild(tenant, &call)?;
    let call_view = CallView::new(&call, &rebuilt);
    if args.raw {
        return print_exactly(&call_view.body());
    }
    if let Some(item) = args.item {
        let texts = call_view
            .texts(call_view.index_of(item)?)
            .context("the item has no text")?;
        return print_exactly(texts.sent.as_bytes());
    }
    let inspection = Inspection::of(tenant, inputs, &call, Some(&rebuilt))?;
    let context = match &inspection.context {
        Some(context) if !args.json => context,
        _ => return Ok(print_json(&inspection)?),
    };
    print(format!(
        "{}  {}",
        short(conversation.id),
        conversation.title
    ))?;
    print(heading(&call, inspection.number, context))?;
    if args.diff {
        return Ok(print(diff(&call_view, context))?);
    }
    let mut sections = vec![tables(context)];
    sections.extend(super::harm::describe(&inspection.harm));
    Ok(print(sections.join("\n\n"))?)
}

/// A pipe or a file gets the very bytes.
fn print_exactly(bytes: &[u8]) -> anyhow::Result<()> {
    if stdout().is_terminal() {
        print(String::from_utf8_lossy(bytes))?;
    } else {
        print_bytes(bytes)?;
    }
    Ok(())
}

fn heading(call: &Call, number: u64, context: &ContextBreakdown) -> String {
    let usd = Amount {
        is_estimate: call.estimated,
        ..Amount::of(call.usd, call.subscription)
    };
    let window = call
        .window
        .map_or("an unknown window".to_owned(), |window| {
            format!(
                "{} of a window of {}",
                percent(Some(context.forwarded as f64 / window as f64)),
                grouped(window)
            )
        });
    let about = if call.estimated || call.usage.is_none_or(|usage| usage.prompt() == 0) {
        "~"
    } else {
        ""
    };
    let sent = grouped(context.sent);
    let forwarded = grouped(context.forwarded);
    let mut lines = vec![
        format!(
            "Call {number} at {}, {}, {}",
            time(call.at),
            call.model,
            usd.shown()
        ),
        format!("The harness sent ~{sent} tokens; {about}{forwarded} were forwarded, {window}"),
    ];
    if call.is_imported() {
        lines.push("Imported from the harness's log, so longhaul had no part in it".to_owned());
    }
    if let Some(how) = call.failure() {
        let error = call.error.as_deref().unwrap_or_default();
        lines.push(format!("Failed, with {how}. {error}"));
    }
    if let Some(found) = &call.cache_break {
        lines.push(format!("Cache break: {} ({})", found.cause, found.place));
    }
    if let Some(decision) = &call.decision {
        lines.push(format!("Decision: {decision}"));
    }
    lines.join("\n") + "\n"
}

fn tables(context: &ContextBreakdown) -> String {
    let shares = context.shares.iter().map(|share| {
        let part = percent(Some(
            share.forwarded as f64 / context.forwarded.max(1) as f64,
        ));
        [
            share.name.clone(),
            share.items.to_string(),
            grouped(share.sent),
            grouped(share.forwarded),
            part,
        ]
    });
    let largest = context.largest.iter().map(|entry| {
        let state = [
            entry.change.map(word),
            entry.pinned.then(|| "pinned".to_owned()),
        ];
        [
            entry.item.map(|item| item.to_string()).unwrap_or_default(),
            entry.name.clone(),
            grouped(entry.sent),
            grouped(entry.forwarded),
            state.into_iter().flatten().collect::<Vec<_>>().join(", "),
            entry.about.clone(),
        ]
    });
    format!(
        "{}\n\n{}\n\nThe tokens of parts are estimates. --diff shows {}.",
        table(["PART", ">COUNT", ">SENT", ">FORWARDED", ">SHARE"], shares),
        table(
            [">ITEM", "LARGEST", ">SENT", ">FORWARDED", "STATE", "ABOUT"],
            largest
        ),
        counted((context.changes - context.additions.len()) as u64, "edit"),
    )
}

fn diff(call_view: &CallView, context: &ContextBreakdown) -> String {
    let mut hunks = Vec::new();
    if let Some(checkpoint) = &context.checkpoint {
        hunks.push(format!(
            "@@ a checkpoint stands for the tool calls of the first {} steps\n{}",
            checkpoint.steps,
            signed('+', &checkpoint.text)
        ));
    }
    let added: String = context
        .notes
        .iter()
        .map(|note| signed('+', &note.text))
        .collect();
    if !added.is_empty() {
        hunks.push(format!(
            "@@ text added among the messages; `longhaul memory` shows it in place\n{added}"
        ));
    }
    let (thinking, outputs): (Vec<&ListedItem>, _) = context
        .edits
        .iter()
        .partition(|edit| edit.change == Some(Change::Dropped));
    for edit in outputs {
        hunks.extend(output_hunk(call_view, edit));
    }
    if !thinking.is_empty() {
        let blocks = counted(thinking.len() as u64, "thinking block");
        hunks.push(format!("@@ {blocks} dropped\n"));
    }
    for addition in &context.additions {
        hunks.push(format!("@@ {addition}\n"));
    }
    if hunks.is_empty() {
        return "No edit: the request was forwarded as it came.".to_owned();
    }
    hunks.join("\n").trim_end().to_owned()
}

/// `None` unless the output has a text both as sent and as forwarded.
fn output_hunk(call_view: &CallView, edit: &ListedItem) -> Option<String> {
    let texts = call_view.texts(edit.index)?;
    let removed = signed('-', &abridged(&texts.sent, ORIGINAL_BYTES));
    let added = signed('+', &texts.forwarded?);
    let item = edit
        .item
        .map(|item| format!("item {item}, "))
        .unwrap_or_default();
    Some(format!(
        "@@ {item}{} {}: {}, ~{} to ~{} tokens\n{removed}{added}",
        edit.name,
        edit.about,
        word(edit.change),
        grouped(edit.sent),
        grouped(edit.forwarded)
    ))
}

/// Puts `sign` before each line.
fn signed(sign: char, text: &str) -> String {
    text.lines().map(|line| format!("{sign}{line}\n")).collect()
}
