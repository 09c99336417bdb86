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
    let Some(context) = inspection.context.as_ref().filter(|_| !args.json) else {
        return Ok(print_json(&inspection)?);
    };
    print(format!(
        "{}  {}",
        short(conversation.id),
        conversation.title
    ))?;
    print(heading(&call, inspection.number, context))?;
    let harm = super::harm::describe(&inspection.harm)
        .map(|table| format!("\n\n{table}"))
        .unwrap_or_default();
    Ok(print(if args.diff {
        diff(&call_view, context)
    } else {
        tables(context) + &harm
    })?)
}

/// A pipe or a file gets the very bytes.
fn print_exactly(bytes: &[u8]) -> anyhow::Result<()> {
    Ok(if stdout().is_terminal() {
        print(String::from_utf8_lossy(bytes))
    } else {
        print_bytes(bytes)
    }?)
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
    let (sent, forwarded) = (grouped(context.sent), grouped(context.forwarded));
    let lines = [
        Some(format!(
            "Call {number} at {}, {}, {}",
            time(call.at),
            call.model,
            usd.shown()
        )),
        Some(format!(
            "The harness sent ~{sent} tokens; {about}{forwarded} were forwarded, {window}"
        )),
        call.is_imported()
            .then(|| "Imported from the harness's log, so longhaul had no part in it".to_owned()),
        call.failure().map(|how| {
            format!(
                "Failed, with {how}. {}",
                call.error.as_deref().unwrap_or_default()
            )
        }),
        call.cache_break
            .as_ref()
            .map(|found| format!("Cache break: {} ({})", found.cause, found.place)),
        call.decision
            .as_ref()
            .map(|decision| format!("Decision: {decision}")),
    ];
    lines
        .into_iter()
        .flatten()
        .map(|line| line + "\n")
        .collect()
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
    let signed = |sign: char, text: &str| {
        text.lines()
            .map(|line| format!("{sign}{line}\n"))
            .collect::<String>()
    };
    let checkpoint = context.checkpoint.iter().map(|checkpoint| {
        let about = format!(
            "a checkpoint stands for the tool calls of the first {} steps",
            checkpoint.steps
        );
        format!("@@ {about}\n{}", signed('+', &checkpoint.text))
    });
    let ours: String = context
        .notes
        .iter()
        .map(|note| signed('+', &note.text))
        .collect();
    let ours = (!ours.is_empty()).then(|| {
        format!("@@ notes among the messages; `longhaul memory` shows them in place\n{ours}")
    });
    let (thinking, outputs): (Vec<&ListedItem>, _) = context
        .edits
        .iter()
        .partition(|edit| edit.change == Some(Change::Dropped));
    let edits = outputs.into_iter().filter_map(
        |ListedItem {
             index,
             item,
             name,
             about,
             sent,
             forwarded,
             change,
             ..
         }| {
            let texts = call_view.texts(*index)?;
            Some(format!(
                "@@ {}{name} {about}: {}, ~{} to ~{} tokens\n{}{}",
                item.map(|item| format!("item {item}, "))
                    .unwrap_or_default(),
                word(change),
                grouped(*sent),
                grouped(*forwarded),
                signed('-', &abridged(&texts.sent, ORIGINAL_BYTES)),
                signed('+', &texts.forwarded?),
            ))
        },
    );
    let dropped = (!thinking.is_empty()).then(|| {
        format!(
            "{} dropped",
            counted(thinking.len() as u64, "thinking block")
        )
    });
    let notes = dropped
        .iter()
        .chain(&context.additions)
        .map(|words| format!("@@ {words}\n"));
    let all = checkpoint
        .chain(ours)
        .chain(edits)
        .chain(notes)
        .collect::<Vec<_>>()
        .join("\n");
    if all.is_empty() {
        "No edit: the request was forwarded as it came.".to_owned()
    } else {
        all.trim_end().to_owned()
    }
}
