//! `longhaul cost --csv`.

use super::cost::amount;
use longhaul_reports::cost::{Cost, Row};
use longhaul_reports::word;

/// An unknown figure is an empty cell.
pub fn csv(cost: &Cost) -> String {
    let header = format!(
        "{},title,billing,calls,unpriced_calls,estimated_calls,input_tokens,cache_read_tokens,cache_write_tokens,\
         output_tokens,cuts,breaks,hit_rate,total_usd,agent_usd,summary_usd,keep_warm_usd,keep_warm_net_usd,\
         keep_warm_forgone_usd,break_usd,direct_estimate_usd,net_saving_usd,net_saving_at_most_usd,check_usd,\
         output_usd,new_input_usd,carrying_usd,pauses_usd,other_breaks_usd,harness_compactions_usd,own_calls_usd,fees_usd",
        word(cost.by)
    );
    let mut lines = vec![header];
    lines.extend(cost.rows.iter().map(line));
    lines.join("\n")
}

/// The cells are in the order of the header.
fn line(row: &Row) -> String {
    let bill = &row.bill;
    let billing = if row.subscription {
        "subscription"
    } else {
        "api"
    };
    let texts = [
        row.key.as_str(),
        row.title.as_deref().unwrap_or_default(),
        billing,
    ];
    let counts = [
        bill.calls,
        bill.unpriced_calls.unsigned_abs(),
        bill.estimated_calls,
        bill.input_tokens,
        bill.cache_read_tokens,
        bill.cache_write_tokens,
        bill.output_tokens,
        bill.cuts,
        bill.breaks,
    ];
    let amounts = [
        bill.total_usd,
        bill.agent_usd,
        bill.summary_usd,
        bill.keep_warm_usd,
        bill.keep_warm_net_usd,
        bill.keep_warm_forgone_usd,
        bill.break_usd,
        bill.direct_estimate_usd,
        bill.net_saving_usd,
        bill.net_saving_at_most_usd,
        bill.check_usd,
    ];
    let causes = bill.causes.named().map(|(_, usd)| usd.dollars());
    let is_priced = amount(bill, bill.total_usd).is_known();

    let mut cells = Vec::from(texts.map(text_cell));
    cells.extend(counts.map(|count| count.to_string()));
    cells.push(decimal_cell(bill.hit_rate));
    for usd in amounts.into_iter().chain(causes) {
        cells.push(decimal_cell(is_priced.then_some(usd)));
    }
    cells.join(",")
}

fn decimal_cell(number: Option<f64>) -> String {
    number
        .map(|number| format!("{number:.6}"))
        .unwrap_or_default()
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
