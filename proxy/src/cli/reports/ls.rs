//! `longhaul ls`.

use std::collections::{HashMap, HashSet};

use longhaul_providers::Seconds;
use longhaul_store::reports::{Listing, Selection};
use longhaul_store::{ConversationId, Tenant};
use longhaul_strategies::words::{duration, opening};

use crate::cli::output::{Amount, percent, print, print_json, short, size, table};
use crate::host::machine_name;
use longhaul_reports::list::{ListedConversation, families};
use longhaul_reports::quota::Subscriptions;
use longhaul_reports::resume::{carry_on_command, resume_command};
use longhaul_reports::{ReportInputs, find};

const TITLE_BYTES: usize = 40;
const PROJECT_BYTES: usize = 20;
/// How many resume commands are printed. `longhaul ls ID` prints that of any other conversation.
const RESUMABLE: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// List only this conversation
    id: Option<String>,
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

pub fn run(args: Args, tenant: &Tenant, inputs: ReportInputs) -> anyhow::Result<()> {
    let rows = match &args.id {
        Some(name) => Vec::from_iter(tenant.listing(find(tenant, name)?)?),
        None => tenant.listings(&Selection::newest(args.limit, args.all))?,
    };
    let rows = ListedConversation::all(&Subscriptions::of(tenant, inputs)?, rows)?;
    if args.json {
        return Ok(print_json(&rows)?);
    }
    if rows.is_empty() {
        let has_one_offs = !args.all && tenant.last_conversation()?.is_some();
        let next = if has_one_offs {
            "--all lists one-off calls"
        } else {
            "`longhaul run claude` starts one, and `longhaul import` brings in past ones"
        };
        return Ok(print(format!("No conversation yet. {next}."))?);
    }
    let carried = started_with_from(tenant, &rows)?;
    let tree = as_tree(&rows);
    let lines = tree.iter().map(|&(listed, depth)| {
        let is_carried = carried.contains(&listed.row.id);
        line(listed, depth, is_carried, inputs.now)
    });
    let headings = [
        "ID",
        "TITLE",
        "PROJECT",
        "HARNESS",
        "MODEL",
        ">CALLS",
        ">SIZE",
        ">HIT RATE",
        ">COST",
        ">AGE",
    ];
    print(table(headings, lines))?;
    let commands = resume_lines(tenant, &machine_name(inputs.config), &tree)?;
    if !commands.is_empty() {
        print(format!("\nTo resume:{}", commands.concat()))?;
    }
    Ok(())
}

/// The conversations that `longhaul run --from` started from their parent.
fn started_with_from(
    tenant: &Tenant,
    rows: &[ListedConversation],
) -> anyhow::Result<HashSet<ConversationId>> {
    let mut carried = HashSet::new();
    for ListedConversation { row, .. } in rows.iter().filter(|listed| listed.row.parent.is_some()) {
        if tenant.conversation_state(row.id)?.controls.carried_from == row.parent {
            carried.insert(row.id);
        }
    }
    Ok(carried)
}

fn line(listed: &ListedConversation, depth: usize, is_carried: bool, now: Seconds) -> [String; 10] {
    let ListedConversation {
        row, quota, limit, ..
    } = listed;
    let used = quota.as_ref().and_then(|quota| quota.used);
    let branch = if depth == 0 {
        String::new()
    } else {
        format!("{}└ ", "  ".repeat(depth - 1))
    };
    let kind = match row.parent {
        _ if row.side => "(one-off) ".to_owned(),
        Some(parent) if is_carried => format!("(from {}) ", short(parent)),
        _ => String::new(),
    };
    [
        short(row.id),
        format!("{branch}{kind}{}", opening(&row.title, TITLE_BYTES)),
        row.project.as_deref().map(last_part).unwrap_or_default(),
        row.harness.clone(),
        row.model.clone().unwrap_or_default(),
        row.sums.calls.to_string(),
        size(row.prompt_tokens, *limit),
        percent(row.sums.hit_rate()),
        Amount::of_listing(row, used.map(|used| used.in_words())),
        duration((now - row.active_at).max(0.0)),
    ]
}

fn resume_lines(
    tenant: &Tenant,
    machine: &str,
    tree: &[(&ListedConversation, usize)],
) -> anyhow::Result<Vec<String>> {
    let mut sessions = HashSet::new();
    let mut lines = Vec::new();
    for row in tree
        .iter()
        .map(|(listed, _)| &listed.row)
        .filter(|row| !row.side)
    {
        // A sub-agent has its parent's session.
        let is_new_session = row.session.is_none() || sessions.insert(&row.session);
        if is_new_session && lines.len() < RESUMABLE {
            lines.extend(resume_line(tenant, machine, row)?);
        }
    }
    Ok(lines)
}

/// A harness keeps its sessions on the machine that it ran on.
fn resume_line(tenant: &Tenant, machine: &str, row: &Listing) -> anyhow::Result<Option<String>> {
    let command = match tenant.newest_request(row.id)?.map(|call| call.machine) {
        Some(other) if other != machine && !other.is_empty() => {
            carry_on_command(&row.harness, row.id).map(|command| {
                format!(
                    "{command}  # its session is on {}",
                    opening(&other, TITLE_BYTES)
                )
            })
        }
        _ => resume_command(&row.harness, row.session.as_deref(), row.project.as_deref()),
    };
    Ok(command.map(|command| format!("\n{}  {}", short(row.id), command.replace('\n', " "))))
}

fn last_part(folder: &str) -> String {
    let name = folder.rsplit(['/', '\\']).find(|part| !part.is_empty());
    opening(name.unwrap_or(folder), PROJECT_BYTES)
}

/// Each row with its depth, children right after their parent.
fn as_tree(rows: &[ListedConversation]) -> Vec<(&ListedConversation, usize)> {
    let by_id: HashMap<_, _> = rows.iter().map(|listed| (listed.row.id, listed)).collect();
    let members: Vec<_> = rows
        .iter()
        .map(|listed| (listed.row.id, listed.row.parent))
        .collect();
    families(&members)
        .into_iter()
        .flatten()
        .map(|(id, depth)| (by_id[&id], depth))
        .collect()
}
