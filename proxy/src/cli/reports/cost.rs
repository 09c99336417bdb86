//! `longhaul cost`.

use clap::ValueEnum;
use longhaul_providers::Seconds;
use longhaul_store::Tenant;
use longhaul_store::reports::Grouping;
use longhaul_strategies::words::{dollars, grouped, opening, saving};

use super::cost_csv::csv;
use crate::cli::output::{Amount, counted, percent, plain, print, print_json, table, tokens};
use longhaul_reports::causes::{BestChange, CauseShare};
use longhaul_reports::cost::{Bill, Cost, CostReport, Row};
use longhaul_reports::dates::Days;
use longhaul_reports::quota::{Estimate, percent_range};
use longhaul_reports::{ReportInputs, word};

/// A table shows no more rows than this. CSV and JSON have all.
const MOST_ROWS: usize = 40;

#[derive(clap::Args)]
pub struct Args {
    /// What each row stands for
    #[arg(long, value_enum, default_value_t = By::Day)]
    by: By,
    #[command(flatten)]
    days: Days,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum By {
    Day,
    Model,
    Harness,
    Project,
    Machine,
    Conversation,
}

pub fn run(args: Args, tenant: &Tenant, inputs: ReportInputs) -> anyhow::Result<()> {
    let by = match args.by {
        By::Day => Grouping::Day,
        By::Model => Grouping::Model,
        By::Harness => Grouping::Harness,
        By::Project => Grouping::Project,
        By::Machine => Grouping::Machine,
        By::Conversation => Grouping::Conversation,
    };
    let now = inputs.now;
    let statement = CostReport::of(tenant, inputs, by, args.days.period(now)?)?;
    if args.json {
        print_json(&statement)?;
    } else if args.csv {
        print(csv(&statement.cost))?;
    } else {
        print(report(&statement, &args.days.in_words(now), now))?;
    }
    Ok(())
}

fn report(statement: &CostReport, when: &str, now: Seconds) -> String {
    let cost = &statement.cost;
    let mut sections = Vec::new();
    if cost.rows.is_empty() {
        sections.push(format!("No call {when}."));
    }
    if cost.spend.calls > 0 {
        sections.push(format!("Spend {when}"));
        sections.extend(bill_sections(cost, false));
        sections.extend(statement.best_change.as_ref().map(advice));
    }
    for account in &statement.accounts {
        sections.push(account.in_words(now));
    }
    for estimate in &statement.quota_estimates {
        sections.push(quota(estimate, when));
    }
    if cost.subscription.calls > 0 {
        sections.push(format!(
            "Subscription use, in API-equivalent dollars, {when}"
        ));
        sections.extend(bill_sections(cost, true));
        sections.extend(statement.subscription_best_change.as_ref().map(advice));
    }
    sections.extend(statement.holdout.as_ref().map(super::holdout::describe));
    sections.join("\n\n")
}

/// The rows, totals and causes of either the spend or the subscription use.
fn bill_sections(cost: &Cost, subscription: bool) -> Vec<String> {
    let bill = if subscription {
        &cost.subscription
    } else {
        &cost.spend
    };
    let rows: Vec<&Row> = cost
        .rows
        .iter()
        .filter(|row| row.subscription == subscription)
        .collect();
    let mut sections = vec![rows_table(cost.by, &rows), totals(bill)];
    sections.extend(causes(bill));
    sections
}

fn quota(estimate: &Estimate, when: &str) -> String {
    let Estimate {
        name,
        calls,
        used,
        saved,
        saving,
        lost_to_breaks,
        ..
    } = estimate;
    let share =
        saving.map_or("an unknown share".to_owned(), percent_range) + " of a direct run's quota";
    let lines = match (used, saved, lost_to_breaks) {
        (Some(used), Some(saved), Some(lost)) => format!(
            "  Used            {}\n  Saved           {}, or {share}\n  Lost to breaks  {}",
            used.in_words(),
            saved.in_words(),
            lost.in_words()
        ),
        _ => format!(
            "  Saved  {share}\n  The meter has not yet moved enough to tell how much of a window that is."
        ),
    };
    let calls = counted(*calls, "call");
    format!(
        "Estimated quota of {calls} to {name} {when} (the vendor does not publish its weights):\n{lines}"
    )
}

pub(super) fn amount(bill: &Bill, usd: f64) -> Amount {
    Amount {
        usd,
        has_unpriced: bill.unpriced_calls > 0,
        is_estimate: bill.estimated_calls > 0,
        subscription: false,
    }
}

/// A figure that rests on the direct run, which is always an estimate.
fn estimate(bill: &Bill, usd: f64) -> String {
    if amount(bill, bill.total_usd).is_known() {
        saving(usd)
    } else {
        "unknown".to_owned()
    }
}

fn rows_table(by: Grouping, rows: &[&Row]) -> String {
    let left_out = rows.len().saturating_sub(MOST_ROWS);
    let shown = if by == Grouping::Day {
        &rows[left_out..]
    } else {
        &rows[..rows.len() - left_out]
    };
    let line = |row: &&Row| {
        let Row {
            key, title, bill, ..
        } = row;
        let name = match title {
            Some(title) => format!("{key:.8} {}", opening(title, 40)),
            None if !key.is_empty() => key.clone(),
            None if by == Grouping::Conversation => "(one-off calls)".to_owned(),
            None => "(unknown)".to_owned(),
        };
        [
            name,
            bill.calls.to_string(),
            tokens(bill.input_tokens + bill.cache_read_tokens + bill.cache_write_tokens),
            tokens(bill.output_tokens),
            percent(bill.hit_rate),
            bill.breaks.to_string(),
            amount(bill, bill.total_usd).shown(),
            estimate(bill, bill.net_saving_usd),
        ]
    };
    let first = word(by).to_uppercase();
    let headings = [
        &first,
        ">CALLS",
        ">PROMPT",
        ">OUTPUT",
        ">HIT RATE",
        ">BREAKS",
        ">COST",
        ">NET SAVING",
    ];
    let mut text = table(headings, shown.iter().map(line));
    if left_out > 0 {
        let more = counted(left_out as u64, "more row");
        text += &format!("\n({more} not shown; --csv has all)");
    }
    text
}

fn totals(bill: &Bill) -> String {
    let mut lines = Vec::new();
    let mut add = |name: &str, usd: String, note: &str| {
        let line = format!("{name:<21}{usd:>13}  {note}");
        lines.push(line.trim_end().to_owned());
    };
    let paid = |usd, calls: u64| {
        if calls > 0 {
            amount(bill, usd).shown()
        } else {
            dollars(0.0)
        }
    };

    let agent_calls = bill.calls - bill.summary_calls - bill.keep_warm_calls - bill.check_calls;
    add(
        "The agent's calls",
        paid(bill.agent_usd, agent_calls),
        &counted(agent_calls, "call"),
    );
    add(
        "longhaul's summaries",
        paid(bill.summary_usd, bill.summary_calls),
        &counted(bill.summary_calls, "call"),
    );
    add(
        "longhaul's keep-warm",
        paid(bill.keep_warm_usd, bill.keep_warm_calls),
        &keep_warm_note(bill),
    );
    if bill.check_calls > 0 {
        add(
            "Quizzes and checks",
            paid(bill.check_usd, bill.check_calls),
            &counted(bill.check_calls, "call"),
        );
    }
    add("Total", paid(bill.total_usd, bill.calls), &calls_note(bill));
    add(
        "Without longhaul",
        estimate(bill, bill.direct_estimate_usd),
        "estimated, with the harness's own caching",
    );
    add(
        "Net saving",
        estimate(bill, bill.net_saving_usd),
        &saving_note(bill),
    );
    if bill.keep_warm_forgone_usd != 0.0 {
        let note = if bill.keep_warm_forgone_usd > 0.0 {
            "what --keep-warm would have saved, net, while it was off"
        } else {
            "it would have lost money while it was off"
        };
        add(
            "Keep-warm, if on",
            estimate(bill, bill.keep_warm_forgone_usd),
            note,
        );
    }
    lines.join("\n")
}

fn keep_warm_note(bill: &Bill) -> String {
    match bill.keep_warm_calls {
        0 => "no call".to_owned(),
        calls => format!(
            "{}; net of the misses they avoided, their saving is {}",
            counted(calls, "call"),
            estimate(bill, bill.keep_warm_net_usd)
        ),
    }
}

/// The share saved, and the high end of the range where that differs.
fn saving_note(bill: &Bill) -> String {
    if bill.direct_estimate_usd <= 0.0 {
        return String::new();
    }
    let least = percent(Some(bill.net_saving_usd / bill.direct_estimate_usd));
    let most = percent(Some(
        bill.net_saving_at_most_usd / bill.direct_estimate_at_most_usd,
    ));
    if least == most {
        return least;
    }
    format!(
        "{least}; at most {} ({most}), if every doubt goes longhaul's way",
        estimate(bill, bill.net_saving_at_most_usd)
    )
}

/// Dearest first.
fn causes(bill: &Bill) -> Option<String> {
    let line = |CauseShare { name, usd, share }| {
        [
            name.to_owned(),
            dollars(usd.dollars()),
            percent(Some(share)),
        ]
    };
    (bill.total_usd > 0.0).then(|| {
        table(
            ["CAUSE", ">COST", ">SHARE"],
            CauseShare::all_of(bill).into_iter().map(line),
        )
    })
}

fn advice(change: &BestChange) -> String {
    let BestChange {
        advice,
        usd,
        assuming,
    } = change;
    let assuming = assuming
        .map(|words| format!(" with {words}"))
        .unwrap_or_default();
    format!(
        "The one change that would save most, ~{}{assuming}:\n  {}.",
        dollars(usd.dollars()),
        plain(advice)
    )
}

/// The number of calls, and how many of them are imported, unpriced or estimated.
fn calls_note(bill: &Bill) -> String {
    let mut parts = vec![counted(bill.calls, "call")];
    if bill.imported_calls > 0 {
        parts.push(format!(
            "{} imported from logs",
            grouped(bill.imported_calls)
        ));
    }
    if bill.unpriced_calls > 0 {
        parts.push(format!("{} unpriced (+)", bill.unpriced_calls));
    }
    if bill.estimated_calls > 0 {
        parts.push(format!(
            "{} with estimated tokens (~)",
            bill.estimated_calls
        ));
    }
    parts.join(", ")
}
