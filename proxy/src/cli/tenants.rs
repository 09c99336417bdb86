//! `longhaul tenants`.

use std::process::ExitCode;

use anyhow::Context;
use clap::Subcommand;
use longhaul_config::Config;
use longhaul_store::{Access, Store};
use longhaul_strategies::words::dollars;

use super::output::{Amount, percent, print, print_json, table};
use crate::host::clock::command_time;
use longhaul_reports::cost::Bill;
use longhaul_reports::dates::Days;
use longhaul_reports::tenants::{TenantCost, by_tenant};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    days: Days,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Give the tenant that --tenant names a daily budget of its own, on every replica
    Budget {
        /// Dollars a day, or `default` for budget.daily_usd
        usd: String,
    },
}

pub fn run(args: Args, config: &Config) -> anyhow::Result<ExitCode> {
    if let Some(Command::Budget { usd }) = args.command {
        set_budget(config, &usd)?;
        return Ok(ExitCode::SUCCESS);
    }
    let store = Store::open(&config.data_dir, config.store.as_deref(), Access::Command)?;
    let tenants = by_tenant(&store, args.days, command_time(), config.budget.daily_usd)?;
    let headings = [
        "TENANT / MACHINE",
        ">CALLS",
        ">HIT RATE",
        ">BREAKS",
        ">COST",
        ">TODAY",
        ">DAILY BUDGET",
    ];
    if args.json {
        print_json(&tenants)?;
    } else {
        print(table(headings, tenants.iter().flat_map(rows)))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn set_budget(config: &Config, usd: &str) -> anyhow::Result<()> {
    let limit = if usd == "default" {
        None
    } else {
        Some(parse_dollars(usd).context("a budget is a number of dollars, or `default`")?)
    };
    super::reports::open(config)?.set_daily_budget(limit)?;
    let shown = limit.map_or("budget.daily_usd".to_owned(), dollars);
    Ok(print(format!(
        "The daily budget of tenant {} is now {shown}.",
        config.tenant
    ))?)
}

fn parse_dollars(text: &str) -> Option<f64> {
    let usd: f64 = text.trim_start_matches('$').parse().ok()?;
    (usd.is_finite() && usd >= 0.0).then_some(usd)
}

/// The tenant's spend, then each of its machines.
fn rows(tenant: &TenantCost) -> impl Iterator<Item = [String; 7]> {
    let row = |name: String, bill: &Bill, subscription, [today, budget]: [String; 2]| {
        let cost = Amount {
            usd: bill.total_usd,
            has_unpriced: bill.unpriced_calls > 0,
            is_estimate: bill.estimated_calls > 0,
            subscription,
        };
        [
            name,
            bill.calls.to_string(),
            percent(bill.hit_rate),
            bill.breaks.to_string(),
            cost.shown(),
            today,
            budget,
        ]
    };
    let limits = [
        dollars(tenant.spent_today_usd),
        tenant.daily_usd.map_or("none".to_owned(), dollars),
    ];
    let machines = tenant.cost.rows.iter();
    let machines = machines.map(move |of| {
        row(
            format!("  {}", of.key),
            &of.bill,
            of.subscription,
            Default::default(),
        )
    });
    let total = row(tenant.tenant.clone(), &tenant.cost.spend, false, limits);
    std::iter::once(total).chain(machines)
}
