//! `longhaul breaks`.

use longhaul_store::Tenant;
use longhaul_store::reports::{Advice, BreakOrder};
use longhaul_strategies::breaks::Cause;
use longhaul_strategies::words::grouped;
use serde::Serialize;

use crate::cli::output::{Amount, counted, print, print_json, short, time};
use longhaul_reports::breaks::{Breaks, ListedBreak};
use longhaul_reports::dates::{Day, Days};
use longhaul_reports::quota::WithQuota;
use longhaul_reports::{ReportInputs, find};

const WEEK: Day = Day::Back(6);

#[derive(clap::Args)]
pub struct Args {
    /// A conversation's id, its start, or `last` [default: all conversations, in the last 7 days]
    id: Option<String>,
    #[command(flatten)]
    days: Days,
    /// How many of the newest breaks to list; the advice counts all
    #[arg(short = 'n', long, default_value_t = 10)]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct BreaksJson {
    breaks: Vec<ListedBreak>,
    advice: Vec<Advice>,
}

pub fn run(args: Args, tenant: &Tenant, inputs: ReportInputs) -> anyhow::Result<()> {
    let Args {
        id,
        mut days,
        limit,
        json,
    } = args;
    let conversation = match id {
        Some(name) => Some(find(tenant, &name)?.id),
        None => None,
    };
    if conversation.is_none() && days.until.is_none() {
        days.since.get_or_insert(WEEK);
    }
    let now = inputs.now;
    let period = days.period(now)?;
    let when = days.in_words(now);
    let found = Breaks::of(tenant, inputs, conversation, period)?;
    let breaks = found.rows(BreakOrder::Time, limit)?;
    let advice = found.advice()?;
    if json {
        return Ok(print_json(&BreaksJson { breaks, advice })?);
    }
    let all: u64 = advice.iter().map(|group| group.breaks).sum();
    if all == 0 {
        return Ok(print(format!("No cache break {when}."))?);
    }
    print(format!("{} {when}, dearest first:", counted(all, "break")))?;
    for group in advice {
        let usd = Amount {
            has_unpriced: group.unpriced_breaks > 0,
            ..Amount::of(group.usd, group.subscription)
        };
        print(format!(
            "  {}, {}: {}",
            counted(group.breaks, "break"),
            usd.shown(),
            group.advice
        ))?;
    }
    print("")?;
    if all > breaks.len() as u64 {
        print(format!("The newest {}:", breaks.len()))?;
    }
    for entry in &breaks {
        let number = tenant.call_number(entry.listed.row.call)?;
        print(describe(entry, number))?;
    }
    Ok(())
}

fn describe(entry: &ListedBreak, number: u64) -> String {
    let WithQuota { row, quota } = &entry.listed;
    let also = row
        .found
        .also
        .as_ref()
        .map(|cause| format!(" and {cause} (by harness)"))
        .unwrap_or_default();
    let found = &row.found;
    // Our own edits differ by design, and `longhaul context` shows them better.
    let mut diff = String::new();
    if found.by != Cause::Compacted.by() {
        for line in found.diff.lines() {
            diff += &format!("    {line}\n");
        }
    }
    let cost = match quota {
        Some(quota) => quota.in_words(),
        None => Amount::of(found.usd, row.subscription).shown(),
    };
    format!(
        "{}  {} call {number}  {} (by {}){also}  {} tokens, {cost}\n  {}\n{diff}",
        time(row.at),
        row.conversation.map(short).unwrap_or_default(),
        found.cause,
        found.by,
        grouped(found.tokens),
        found.place,
    )
}
