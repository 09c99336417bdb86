//! `longhaul statusline`.

use std::io::{IsTerminal, stdin};
use std::sync::mpsc;
use std::time::Duration;

use longhaul_providers::Seconds;
use longhaul_store::{Controls, ConversationId, CutKind, Tenant};
use longhaul_strategies::steering::Steering;
use longhaul_strategies::words::{dollars, duration};
use serde::{Deserialize, Serialize};

use crate::cli::Settings;
use crate::cli::output::{Amount, counted, percent, print, print_json, size};
use longhaul_reports::conversation::{controls, row};
use longhaul_reports::list::ListedConversation;
use longhaul_reports::quota::{Meter, Subscriptions, percent_range};
use longhaul_reports::steering::{last_action, steering};
use longhaul_reports::{ReportInputs, find, word};

/// A change is "just" made for this long.
const JUST_SECONDS: Seconds = 60.0;
/// A compaction this soon after a hand-back is the answer to it.
const HAND_BACK_SECONDS: Seconds = 1800.0;
/// A cut counts as fresh for this many calls.
const FRESH_CALLS: u32 = 5;
/// A status bar may leave our input open and send nothing.
const INPUT_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// A conversation's id or its start [default: the `session_id` in the JSON on stdin, or else `last`]
    id: Option<String>,
    /// The conversation that this `longhaul run` carried last
    #[arg(long, hide = true, conflicts_with = "id")]
    run: Option<String>,
    /// If it did so after this Unix time
    #[arg(long, hide = true, default_value_t = 0.0)]
    after: Seconds,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Status {
    #[serde(flatten)]
    listed: ListedConversation,
    paused: bool,
    /// `longhaul release` has finished.
    released: bool,
    /// With retired lines and guides.
    notes: u64,
    fresh_cut: Option<CutKind>,
    last_change: Option<LastChange>,
    meters: Vec<Meter>,
    overage: bool,
    #[serde(skip)]
    now: Seconds,
}

#[derive(Serialize)]
struct LastChange {
    what: String,
    at: Seconds,
}

impl LastChange {
    fn of(
        tenant: &Tenant,
        id: ConversationId,
        steering: &Steering,
    ) -> anyhow::Result<Option<LastChange>> {
        let words = |cut| match cut {
            None => "shortened an output".to_owned(),
            Some(CutKind::Restored) => "changed on your order".to_owned(),
            Some(cut) => word(cut),
        };
        let ours = tenant.last_change(id)?.map(|(cut, at)| (words(cut), at));
        let by_harness = match tenant.last_harness_compaction(id)? {
            [compacted, Some(told)] if compacted.is_none_or(|at| at < told) => {
                Some(("handed back to the harness", told))
            }
            [Some(at), Some(told)] if at - told < HAND_BACK_SECONDS => {
                Some(("handed back and compacted by the harness", at))
            }
            [compacted, _] => compacted.map(|at| ("compacted by the harness", at)),
        };
        let changes = steering
            .all()
            .iter()
            .map(last_action)
            .chain(ours)
            .chain(by_harness.map(|(what, at)| (what.into(), at)));
        let newest = changes.max_by(|one, other| one.1.total_cmp(&other.1));
        Ok(newest.map(|(what, at)| LastChange { what, at }))
    }

    fn in_words(&self, now: Seconds) -> String {
        match now - self.at {
            ..JUST_SECONDS => format!("just {}", self.what),
            age => format!("{} {} ago", self.what, duration(age)),
        }
    }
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
        input.recv_timeout(INPUT_TIMEOUT).ok()?
    }

    fn meters(&self, now: Seconds) -> Vec<Meter> {
        let meter = |(name, hours): (&str, f64)| {
            let window = self.rate_limits.as_ref()?.get(name)?;
            let used = window["used_percentage"].as_f64()? / 100.0;
            let resets_at = window["resets_at"].as_f64();
            let meter = Meter::new(hours * 3600.0, used, resets_at)
                .with_pace(now, std::iter::empty())
                .as_of(now, now);
            (!meter.has_reset).then_some(meter)
        };
        [("five_hour", 5.0), ("seven_day", 168.0)]
            .into_iter()
            .filter_map(meter)
            .collect()
    }
}

/// It always succeeds, since a status bar would hide the reason.
pub fn run(args: Args, settings: &Settings) -> anyhow::Result<()> {
    match super::read(settings, |tenant, inputs| status(tenant, inputs, &args)) {
        Ok(status) if args.json => print_json(&status)?,
        Ok(Some(status)) => print(status.line())?,
        Ok(None) => print("longhaul: no call yet")?,
        Err(error) if args.json => return Err(error),
        Err(error) => print(format!("longhaul: {error}").replace('\n', " "))?,
    }
    Ok(())
}

fn status(tenant: &Tenant, inputs: ReportInputs, args: &Args) -> anyhow::Result<Option<Status>> {
    let input = if args.id.is_none() && args.run.is_none() {
        Input::read()
    } else {
        None
    };
    let conversation = match (&args.id, &args.run, &input) {
        (Some(name), ..) => Some(find(tenant, name)?),
        (_, Some(run), _) => tenant.conversation_of_run(run, args.after)?,
        (.., Some(input)) => tenant.conversation_of_session(&input.session_id, None)?,
        _ => tenant.last_conversation()?,
    };
    let Some(conversation) = conversation else {
        return Ok(None);
    };
    let id = conversation.id;
    let now = inputs.now;
    let subscriptions = Subscriptions::of(tenant, inputs)?;
    let fresh_cut = tenant
        .newest_calls(Some(id), FRESH_CALLS)?
        .iter()
        .rev()
        .find_map(|(call, _)| call.cut);
    let listed = row(tenant, &subscriptions, conversation)?;
    let account = listed
        .quota
        .as_ref()
        .and_then(|quota| subscriptions.account(&quota.upstream, quota.login.as_deref()));
    let overage = account.is_some_and(|account| account.overage);
    let seen = account
        .map(|account| Vec::from_iter(account.current()))
        .filter(|meters| !meters.is_empty());
    let meters = seen
        .or(input.map(|input| input.meters(now)))
        .unwrap_or_default();
    let steering = steering(tenant, id)?;
    let Controls {
        paused, released, ..
    } = controls(tenant, id)?;
    let last_change = LastChange::of(tenant, id, &steering)?;
    let notes = steering.in_force().count() as u64;
    Ok(Some(Status {
        paused,
        released,
        notes,
        listed,
        fresh_cut,
        last_change,
        meters,
        overage,
        now,
    }))
}

impl Status {
    fn line(&self) -> String {
        let ListedConversation { row, limit, .. } = &self.listed;
        let mut parts = vec![format!("longhaul {}", size(row.prompt_tokens, *limit))];
        if let Some(change) = &self.last_change {
            parts.push(change.in_words(self.now));
        }
        if self.notes > 0 {
            parts.push(counted(self.notes, "note"));
        }
        parts.push(format!("cache {}", percent(row.sums.hit_rate())));
        if self.meters.is_empty() {
            parts.push(Amount::of_listing(row, None));
        }
        parts.extend(self.meters.iter().map(|meter| meter.in_short(self.now)));
        if self.overage {
            parts.push("in overage".to_owned());
        }
        parts.extend(self.saving());
        if self.paused {
            parts.push("paused".to_owned());
        }
        if self.released {
            parts.push("released".to_owned());
        }
        parts.join(" · ")
    }

    /// `None` if it is unknown, or would round to zero.
    fn saving(&self) -> Option<String> {
        if let Some(quota) = &self.listed.quota {
            let range = quota.saving?;
            let is_visible = range.iter().any(|share| share.abs() >= 0.005);
            return is_visible.then(|| format!("saved {}", percent_range(range)));
        }
        let sums = &self.listed.row.sums;
        let usd = (sums.direct_usd - sums.usd).dollars();
        let verb = if usd < 0.0 { "lost" } else { "saved" };
        (usd.abs() >= 0.005).then(|| format!("{verb} ~{}", dollars(usd.abs())))
    }
}
