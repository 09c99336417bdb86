//! `longhaul cost`.

use clap::ValueEnum;
use longhaul_providers::Seconds;
use longhaul_store::Tenant;
use longhaul_store::reports::Grouping;
use longhaul_strategies::words::{dollars, grouped, opening, saving};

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
    match args {
        Args { json: true, .. } => print_json(&statement)?,
        Args { csv: true, .. } => print(csv(&statement.cost))?,
        _ => print(report(&statement, &args.days.in_words(now), now))?,
    }
    Ok(())
}

fn report(statement: &CostReport, when: &str, now: Seconds) -> String {
    let CostReport {
        cost,
        best_change,
        subscription_best_change,
        accounts,
        quota_estimates,
        holdout,
        ..
    } = statement;
    let dollars = |title: &str, bill: &Bill, change: &Option<BestChange>, subscription: bool| {
        let rows: Vec<&Row> = cost
            .rows
            .iter()
            .filter(|row| row.subscription == subscription)
            .collect();
        let parts = [
            format!("{title} {when}"),
            rows_table(cost.by, &rows),
            totals(bill),
        ];
        let parts = parts
            .into_iter()
            .chain(causes(bill))
            .chain(change.as_ref().map(advice));
        (bill.calls > 0).then(|| parts.collect::<Vec<_>>().join("\n\n"))
    };
    let sections = (cost
        .rows
        .is_empty()
        .then(|| format!("No call {when}."))
        .into_iter())
    .chain(dollars("Spend", &cost.spend, best_change, false))
    .chain(accounts.iter().map(|account| account.in_words(now)))
    .chain(quota_estimates.iter().map(|estimate| quota(estimate, when)))
    .chain(dollars(
        "Subscription use, in API-equivalent dollars,",
        &cost.subscription,
        subscription_best_change,
        true,
    ))
    .chain(holdout.as_ref().map(super::holdout::describe));
    sections.collect::<Vec<_>>().join("\n\n")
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

fn amount(bill: &Bill, usd: f64) -> Amount {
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
    let line = |Row {
                    key, title, bill, ..
                }: &&Row| {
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
    let more = format!(
        "\n({} not shown; --csv has all)",
        counted(left_out as u64, "more row")
    );
    table(headings, shown.iter().map(line)) + if left_out > 0 { &more } else { "" }
}

fn totals(bill: &Bill) -> String {
    let agent_calls = bill.calls - bill.summary_calls - bill.keep_warm_calls - bill.check_calls;
    let part = |usd, calls: u64| {
        if calls > 0 {
            amount(bill, usd).shown()
        } else {
            dollars(0.0)
        }
    };
    let keep_warm = match bill.keep_warm_calls {
        0 => "no call".to_owned(),
        calls => format!(
            "{}; net of the misses they avoided, their saving is {}",
            counted(calls, "call"),
            estimate(bill, bill.keep_warm_net_usd)
        ),
    };
    let mut lines = vec![
        (
            "The agent's calls",
            part(bill.agent_usd, agent_calls),
            counted(agent_calls, "call"),
        ),
        (
            "longhaul's summaries",
            part(bill.summary_usd, bill.summary_calls),
            counted(bill.summary_calls, "call"),
        ),
        (
            "longhaul's keep-warm",
            part(bill.keep_warm_usd, bill.keep_warm_calls),
            keep_warm,
        ),
    ];
    if bill.check_calls > 0 {
        lines.push((
            "Quizzes and checks",
            part(bill.check_usd, bill.check_calls),
            counted(bill.check_calls, "call"),
        ));
    }
    lines.extend([
        ("Total", part(bill.total_usd, bill.calls), doubts(bill)),
        (
            "Without longhaul",
            estimate(bill, bill.direct_estimate_usd),
            "estimated, with the harness's own caching".into(),
        ),
        (
            "Net saving",
            estimate(bill, bill.net_saving_usd),
            saving_note(bill),
        ),
    ]);
    if bill.keep_warm_forgone_usd != 0.0 {
        let note = match bill.keep_warm_forgone_usd > 0.0 {
            true => "what --keep-warm would have saved, net, while it was off",
            false => "it would have lost money while it was off",
        };
        lines.push((
            "Keep-warm, if on",
            estimate(bill, bill.keep_warm_forgone_usd),
            note.to_owned(),
        ));
    }
    let lines = lines
        .into_iter()
        .map(|(name, usd, note)| format!("{name:<21}{usd:>13}  {note}").trim_end().to_owned());
    lines.collect::<Vec<_>>().join("\n")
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

fn advice(
    BestChange {
        advice,
        usd,
        assuming,
    }: &BestChange,
) -> String {
    let assuming = assuming
        .map(|words| format!(" with {words}"))
        .unwrap_or_default();
    format!(
        "The one change that would save most, ~{}{assuming}:\n  {}.",
        dollars(usd.dollars()),
        plain(advice)
    )
}

fn doubts(bill: &Bill) -> String {
    let unpriced =
        (bill.unpriced_calls > 0).then(|| format!("{} unpriced (+)", bill.unpriced_calls));
    let estimated = (bill.estimated_calls > 0)
        .then(|| format!("{} with estimated tokens (~)", bill.estimated_calls));
    let imported = (bill.imported_calls > 0)
        .then(|| format!("{} imported from logs", grouped(bill.imported_calls)));
    [
        Some(counted(bill.calls, "call")),
        imported,
        unpriced,
        estimated,
    ]
    .into_iter()
    .flatten()
    .collect::<Vec<_>>()
    .join(", ")
}

/// An unknown figure is an empty cell.
fn csv(cost: &Cost) -> String {
    let header = format!(
        "{},title,billing,calls,unpriced_calls,estimated_calls,input_tokens,cache_read_tokens,cache_write_tokens,\
         output_tokens,cuts,breaks,hit_rate,total_usd,agent_usd,summary_usd,keep_warm_usd,keep_warm_net_usd,\
         keep_warm_forgone_usd,break_usd,direct_estimate_usd,net_saving_usd,net_saving_at_most_usd,check_usd,\
         output_usd,new_input_usd,carrying_usd,pauses_usd,other_breaks_usd,harness_compactions_usd,own_calls_usd,fees_usd",
        word(cost.by)
    );
    let line = |Row {
                    key,
                    title,
                    subscription,
                    bill,
                    ..
                }: &Row| {
        let texts = [
            key.as_str(),
            title.as_deref().unwrap_or_default(),
            if *subscription { "subscription" } else { "api" },
        ];
        let calls = [
            bill.calls,
            bill.unpriced_calls.unsigned_abs(),
            bill.estimated_calls,
        ];
        let tokens = [
            bill.input_tokens,
            bill.cache_read_tokens,
            bill.cache_write_tokens,
            bill.output_tokens,
        ];
        let paid = [
            bill.total_usd,
            bill.agent_usd,
            bill.summary_usd,
            bill.keep_warm_usd,
        ];
        let kept = [
            bill.keep_warm_net_usd,
            bill.keep_warm_forgone_usd,
            bill.break_usd,
        ];
        let usd = paid
            .into_iter()
            .chain(kept)
            .chain([bill.direct_estimate_usd, bill.net_saving_usd]);
        let causes = bill.causes.named().map(|(_, usd)| usd.dollars());
        let usd = usd
            .chain([bill.net_saving_at_most_usd, bill.check_usd])
            .chain(causes);
        let is_known = amount(bill, bill.total_usd).is_known();
        let fractions = [bill.hit_rate]
            .into_iter()
            .chain(usd.map(|usd| is_known.then_some(usd)));
        let cells = (texts.into_iter().map(text_cell))
            .chain(
                calls
                    .into_iter()
                    .chain(tokens)
                    .chain([bill.cuts, bill.breaks])
                    .map(|count| count.to_string()),
            )
            .chain(fractions.map(|number| {
                number
                    .map(|number| format!("{number:.6}"))
                    .unwrap_or_default()
            }));
        cells.collect::<Vec<_>>().join(",")
    };
    [header]
        .into_iter()
        .chain(cost.rows.iter().map(line))
        .collect::<Vec<_>>()
        .join("\n")
}

/// A leading apostrophe keeps a spreadsheet from taking text for a formula.
fn text_cell(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) {
        "'"
    } else {
        ""
    };
    if text.contains([',', ';', '"', '\n', '\t']) {
        format!("\"{guard}{}\"", text.replace('"', "\"\""))
    } else {
        format!("{guard}{text}")
    }
}
