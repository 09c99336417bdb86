//! `longhaul ls`.

use std::collections::HashSet;

use longhaul_store::{ConversationId, ConversationRow, Tenant};
use longhaul_strategies::words::{duration, opening};

use crate::cli::output::{Amount, percent, print, print_json, short, size, table};
use crate::reports::Viewpoint;
use crate::reports::quota::{Estimate, Subscriptions, WithQuota};

const TITLE_BYTES: usize = 40;

type Listed = WithQuota<ConversationRow, Estimate>;

#[derive(clap::Args)]
pub struct Args {
    /// How many to list, newest first
    #[arg(short = 'n', long, default_value_t = 20)]
    limit: usize,
    /// List title, routing and other one-off calls too
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, tenant: &Tenant, viewpoint: Viewpoint) -> anyhow::Result<()> {
    let rows = Subscriptions::of(tenant, viewpoint)?.beside(tenant.listed(args.limit, args.all)?)?;
    if args.json {
        return Ok(print_json(&rows)?);
    }
    if rows.is_empty() {
        let has_one_offs = !args.all && tenant.last_conversation()?.is_some();
        let next = if has_one_offs { "--all lists one-off calls" } else { "`longhaul run claude` starts one" };
        return Ok(print(format!("No conversation yet. {next}."))?);
    }
    let now = viewpoint.now;
    let line = |(Listed { row, quota }, depth): (&Listed, usize)| {
        let used = quota.as_ref().and_then(|quota| quota.used);
        let branch = if depth == 0 { String::new() } else { format!("{}└ ", "  ".repeat(depth - 1)) };
        [
            short(row.id),
            format!("{branch}{}{}", if row.side { "(one-off) " } else { "" }, opening(&row.title, TITLE_BYTES)),
            row.harness.clone(),
            row.model.clone().unwrap_or_default(),
            row.sums.calls.to_string(),
            size(row.prompt_tokens, row.window),
            percent(row.sums.hit_rate()),
            used.map_or_else(|| Amount::of_sums(&row.sums, row.subscription).shown(), |used| used.in_words()),
            duration((now - row.active_at).max(0.0)),
        ]
    };
    let headings = ["ID", "TITLE", "HARNESS", "MODEL", ">CALLS", ">SIZE", ">HIT RATE", ">COST", ">AGE"];
    Ok(print(table(headings, as_tree(&rows).into_iter().map(line)))?)
}

/// Each row with its depth, children right after their parent.
fn as_tree(rows: &[Listed]) -> Vec<(&Listed, usize)> {
    let listed: &HashSet<ConversationId> = &rows.iter().map(|listed| listed.row.id).collect();
    let under = |parent: Option<ConversationId>, depth| {
        let children =
            rows.iter().rev().filter(move |child| child.row.parent.filter(|id| listed.contains(id)) == parent);
        children.map(move |row| (row, depth)).collect::<Vec<_>>()
    };
    let (mut waiting, mut tree) = (under(None, 0), Vec::new());
    while let Some((listed, depth)) = waiting.pop() {
        tree.push((listed, depth));
        waiting.extend(under(Some(listed.row.id), depth + 1));
    }
    tree
}
