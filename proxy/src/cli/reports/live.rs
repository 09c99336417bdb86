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
pub struct TailArgs {
    /// A conversation's id, its start, or `last` [default: all conversations]
    id: Option<String>,
    /// How many earlier calls to start with
    #[arg(short = 'n', long, default_value_t = 10)]
    lines: u32,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn tail(args: TailArgs, tenant: &Tenant) -> anyhow::Result<()> {
    let only = args
        .id
        .map(|name| find(tenant, &name))
        .transpose()?
        .map(|found| found.id);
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
            (serial, at) = (serial.max(its_serial), at.max(call.at));
            if seen.insert((its_serial, call.id))
                && only.is_none_or(|id| call.conversation == Some(id))
            {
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
    let has_ended_badly = |stop: &Stop| !matches!(stop, Stop::EndTurn | Stop::ToolCall);
    let notes = [
        (call.purpose != Purpose::Step)
            .then(|| format!("{} call", word(call.purpose).replace('_', "-"))),
        call.status
            .filter(|status| *status >= 300)
            .map(|status| format!("status {status}")),
        call.stop
            .filter(has_ended_badly)
            .map(|stop| word(stop).replace('_', " ")),
        (call.spilled > 0).then(|| format!("spilled {}", call.spilled)),
        call.cut.map(word),
        call.cache_break
            .as_ref()
            .map(|found| format!("cache break: {} ({})", found.cause, found.place)),
    ];
    let line = format!(
        "{}  {:8}  {}  {usage}  {:>8}  {}",
        local(call.at).strftime("%H:%M:%S"),
        call.conversation.map(short).unwrap_or_default(),
        call.model,
        Amount {
            is_estimate: call.estimated,
            ..Amount::of(call.usd, call.subscription)
        }
        .shown(),
        notes.into_iter().flatten().collect::<Vec<_>>().join("; "),
    );
    line.trim_end().to_owned()
}
