//! `longhaul tail`.

use std::collections::BTreeSet;
use std::time::Duration;

use longhaul_providers::Stop;
use longhaul_store::{Call, Purpose, Tenant};

use crate::cli::output::{Amount, percent, print, short, tokens};
use longhaul_reports::conversation::CallFacts;
use longhaul_reports::dates::local;
use longhaul_reports::{find, word};

const POLL: Duration = Duration::from_millis(300);
/// Another process may write its rows this many microseconds late.
const WRITE_LAG: i64 = 30_000_000;

#[derive(clap::Args)]
pub struct Args {
    /// A conversation's id, its start, or `last` [default: all conversations]
    id: Option<String>,
    /// How many earlier calls to start with
    #[arg(short = 'n', long, default_value_t = 10)]
    lines: u32,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, tenant: &Tenant) -> anyhow::Result<()> {
    let only = match &args.id {
        Some(name) => Some(find(tenant, name)?.id),
        None => None,
    };
    let show = |call: &Call| {
        print(if args.json {
            serde_json::to_string(&CallFacts::from(call))?
        } else {
            line(call)
        })
    };
    let (mut serial, mut at) = tenant
        .newest_calls(None, 1)?
        .pop()
        .map_or((0, 0.0), |(call, serial)| (serial, call.at));
    let written = tenant.calls_after(serial - WRITE_LAG, at)?;
    let mut seen: BTreeSet<_> = written
        .iter()
        .map(|(call, serial)| (*serial, call.id))
        .collect();
    for (call, serial) in tenant.newest_calls(only, args.lines)? {
        seen.insert((serial, call.id));
        show(&call)?;
    }
    loop {
        seen.retain(|(earlier, _)| *earlier > serial - WRITE_LAG);
        for (call, its_serial) in tenant.calls_after(serial - WRITE_LAG, at)? {
            serial = serial.max(its_serial);
            at = at.max(call.at);
            let is_new = seen.insert((its_serial, call.id));
            if is_new && only.is_none_or(|id| call.conversation == Some(id)) {
                show(&call)?;
            }
        }
        std::thread::sleep(POLL);
    }
}

fn line(call: &Call) -> String {
    let usage = call.usage.map_or("tokens unknown".to_owned(), |usage| {
        let cached = percent(
            usage
                .cache_read
                .map(|read| read as f64 / usage.prompt().max(1) as f64),
        );
        format!(
            "{:>5} in  {cached:>4} cached  {:>4} out",
            tokens(usage.prompt()),
            tokens(usage.output)
        )
    });
    let cost = Amount {
        is_estimate: call.estimated,
        ..Amount::of(call.usd, call.subscription)
    };
    let line = format!(
        "{}  {:8}  {}  {usage}  {:>8}  {}",
        local(call.at).strftime("%H:%M:%S"),
        call.conversation.map(short).unwrap_or_default(),
        call.model,
        cost.shown(),
        remarks(call).join("; "),
    );
    line.trim_end().to_owned()
}

/// What was unusual about the call.
fn remarks(call: &Call) -> Vec<String> {
    let mut remarks = Vec::new();
    if call.purpose != Purpose::Step {
        remarks.push(format!("{} call", word(call.purpose).replace('_', "-")));
    }
    if let Some(status @ 300..) = call.status {
        remarks.push(format!("status {status}"));
    }
    if let Some(stop) = call.stop
        && !matches!(stop, Stop::EndTurn | Stop::ToolCall)
    {
        remarks.push(word(stop).replace('_', " "));
    }
    if call.spilled > 0 {
        remarks.push(format!("spilled {}", call.spilled));
    }
    remarks.extend(call.cut.map(word));
    if let Some(found) = &call.cache_break {
        remarks.push(format!("cache break: {} ({})", found.cause, found.place));
    }
    remarks
}
