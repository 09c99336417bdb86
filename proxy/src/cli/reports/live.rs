//! `longhaul tail` and `longhaul statusline`.

use std::collections::BTreeSet;
use std::io::{IsTerminal, stdin};
use std::sync::mpsc;
use std::time::Duration;

use longhaul_providers::{Seconds, Stop};
use longhaul_store::{Call, ConversationRow, CutKind, Purpose, Tenant};
use longhaul_strategies::words::dollars;
use serde::{Deserialize, Serialize};

use crate::cli::Settings;
use crate::cli::output::{Amount, percent, print, print_json, short, size, tokens};
use crate::reports::conversation::{CallFacts, controls, row};
use crate::reports::dates::local;
use crate::reports::quota::{Estimate, Meter, Subscriptions, WithQuota, percent_range};
use crate::reports::{Viewpoint, find, word};

const POLL: Duration = Duration::from_millis(300);
/// Another process may write its rows this many microseconds late.
const WRITE_LAG: i64 = 30_000_000;
/// A cut is news for this many calls.
const FRESH_CALLS: u32 = 5;
/// A status bar may leave our input open and send nothing.
const INPUT_PATIENCE: Duration = Duration::from_millis(200);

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
    let only = args.id.map(|name| find(tenant, &name)).transpose()?.map(|found| found.id);
    let show = |call: &Call| print(if args.json { serde_json::to_string(&CallFacts::from(call))? } else { line(call) });
    let (mut serial, mut at) = tenant.newest_calls(None, 1)?.pop().map_or((0, 0.0), |(call, serial)| (serial, call.at));
    let written = tenant.calls_after(serial - WRITE_LAG, at)?;
    let mut seen: BTreeSet<_> = written.iter().map(|(call, serial)| (*serial, call.id)).collect();
    for (call, serial) in tenant.newest_calls(only, args.lines)? {
        seen.insert((serial, call.id));
        show(&call)?;
    }
    loop {
        seen.retain(|(earlier, _)| *earlier > serial - WRITE_LAG);
        for (call, its_serial) in tenant.calls_after(serial - WRITE_LAG, at)? {
            (serial, at) = (serial.max(its_serial), at.max(call.at));
            if seen.insert((its_serial, call.id)) && only.is_none_or(|id| call.conversation == Some(id)) {
                show(&call)?;
            }
        }
        std::thread::sleep(POLL);
    }
}

fn line(call: &Call) -> String {
    let usage = call.usage.map_or("tokens unknown".to_owned(), |usage| {
        let cached = percent(usage.cache_read.map(|read| read as f64 / usage.prompt().max(1) as f64));
        format!("{:>5} in  {cached:>4} cached  {:>4} out", tokens(usage.prompt()), tokens(usage.output))
    });
    let has_ended_badly = |stop: &Stop| !matches!(stop, Stop::EndTurn | Stop::ToolCall);
    let notes = [
        (call.purpose != Purpose::Step).then(|| format!("{} call", word(call.purpose).replace('_', "-"))),
        call.status.filter(|status| *status >= 300).map(|status| format!("status {status}")),
        call.stop.filter(has_ended_badly).map(|stop| word(stop).replace('_', " ")),
        (call.spilled > 0).then(|| format!("spilled {}", call.spilled)),
        call.cut.map(word),
        call.cache_break.as_ref().map(|found| format!("cache break: {} ({})", found.cause, found.place)),
    ];
    let line = format!(
        "{}  {:8}  {}  {usage}  {:>8}  {}",
        local(call.at).strftime("%H:%M:%S"),
        call.conversation.map(short).unwrap_or_default(),
        call.model,
        Amount { is_estimate: call.estimated, ..Amount::of(call.usd, call.subscription) }.shown(),
        notes.into_iter().flatten().collect::<Vec<_>>().join("; "),
    );
    line.trim_end().to_owned()
}

#[derive(clap::Args)]
pub struct StatusArgs {
    /// A conversation's id or its start [default: the `session_id` in the JSON on stdin, or else `last`]
    id: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Status {
    #[serde(flatten)]
    listed: WithQuota<ConversationRow, Estimate>,
    paused: bool,
    fresh_cut: Option<CutKind>,
    meters: Vec<Meter>,
    #[serde(skip)]
    now: Seconds,
}

/// What Claude Code gives its status line.
#[derive(Deserialize)]
struct Input {
    session_id: String,
    rate_limits: Option<serde_json::Value>,
}

impl Input {
    fn read() -> Option<Input> {
        let (sender, input) = mpsc::channel();
        let read = || Input::deserialize(&mut serde_json::Deserializer::from_reader(stdin())).ok();
        std::thread::spawn(move || sender.send(if stdin().is_terminal() { None } else { read() }));
        input.recv_timeout(INPUT_PATIENCE).ok()?
    }

    fn meters(&self, now: Seconds) -> Vec<Meter> {
        let meter = |(name, hours): (&str, f64)| {
            let window = self.rate_limits.as_ref()?.get(name)?;
            let (used, resets_at) = (window["used_percentage"].as_f64()? / 100.0, window["resets_at"].as_f64());
            let meter = Meter::new(hours * 3600.0, used, resets_at).with_pace(now, std::iter::empty()).as_of(now, now);
            Some(meter).filter(|meter| !meter.has_reset)
        };
        [("five_hour", 5.0), ("seven_day", 168.0)].into_iter().filter_map(meter).collect()
    }
}

/// It always succeeds, since a status bar would hide the reason.
pub fn statusline(args: StatusArgs, settings: &Settings) -> anyhow::Result<()> {
    match super::read(settings, |tenant, viewpoint| status(tenant, viewpoint, args.id)) {
        Ok(status) if args.json => print_json(&status)?,
        Ok(Some(status)) => print(status.line())?,
        Ok(None) => print("longhaul: no call yet")?,
        Err(error) if args.json => return Err(error),
        Err(error) => print(format!("longhaul: {error}").replace('\n', " "))?,
    }
    Ok(())
}

fn status(tenant: &Tenant, viewpoint: Viewpoint, name: Option<String>) -> anyhow::Result<Option<Status>> {
    let input = name.is_none().then(Input::read).flatten();
    let conversation = match (name, &input) {
        (Some(name), _) => Some(find(tenant, &name)?),
        (None, Some(input)) => tenant.find_session(&input.session_id, None)?.map(|found| found.conversation),
        (None, None) => tenant.last_conversation()?,
    };
    let Some(conversation) = conversation else { return Ok(None) };
    let (id, now, subscriptions) = (conversation.id, viewpoint.now, Subscriptions::of(tenant, viewpoint)?);
    let fresh_cut = tenant.newest_calls(Some(id), FRESH_CALLS)?.iter().rev().find_map(|(call, _)| call.cut);
    let listed = row(tenant, &subscriptions, conversation)?;
    let account = listed.quota.as_ref().and_then(|quota| subscriptions.account(&quota.upstream));
    let seen = account.map(|account| Vec::from_iter(account.current())).filter(|meters| !meters.is_empty());
    let meters = seen.or(input.map(|input| input.meters(now))).unwrap_or_default();
    Ok(Some(Status { paused: controls(tenant, id)?.paused, listed, fresh_cut, meters, now }))
}

impl Status {
    fn line(&self) -> String {
        let WithQuota { row, quota } = &self.listed;
        let saved = match quota {
            Some(quota) => {
                quota.saving.filter(|range| range.iter().any(|share| share.abs() >= 0.005)).map(percent_range)
            }
            None => Some(row.sums.direct_usd - row.sums.usd)
                .filter(|usd| usd.abs() >= 0.005)
                .map(|usd| format!("~{}", dollars(usd))),
        };
        let meters =
            self.meters.iter().map(|meter| meter.in_short(self.now)).reduce(|all, meter| format!("{all} · {meter}"));
        let parts = [
            Some(format!("longhaul {}", size(row.prompt_tokens, row.window))),
            Some(format!("cache {}", percent(row.sums.hit_rate()))),
            meters.or_else(|| Some(Amount::of_sums(&row.sums, row.subscription).shown())),
            saved.map(|saved| format!("saved {saved}")),
            self.fresh_cut.map(|cut| format!("just {}", word(cut))),
            self.paused.then(|| "paused".to_owned()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }
}
