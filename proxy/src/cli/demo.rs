//! `longhaul demo`: a generated conversation, played to the simulated provider directly and through the real proxy.

use std::process::ExitCode;

use anyhow::ensure;
use indicatif::ProgressBar;
use longhaul_config::{Config, TokenRule};
use longhaul_sim::{
    ModelAnswer, RequestPurpose, ScriptStep, SeenPrompt, SimApi, SimClient, SimServer, Simulator,
    WorkScript,
};
use longhaul_store::{Call, CutKind};
use longhaul_strategies::words::{dollars, duration, saving};
use tokio::task::spawn_blocking;

use super::Settings;
use super::output::{counted, percent, print, table, tokens};
use crate::host::clock::Clock;
use crate::server::scratch_proxy::{ANY_PORT, ScratchProxy};
use longhaul_reports::cost::Bill;

const MODEL: &str = "claude-sonnet-4-6";
const SEED: u64 = 7;
const STEPS: usize = 150;
/// From this step on the harness has another line in its system prompt, which breaks the cache.
const SYSTEM_CHANGES_AT: usize = 60;
const COMPACTION_ORDERED_AT: usize = 120;
/// The user comes back after this many seconds, at the first turn that starts after this step.
const PAUSES: [(usize, u64); 2] = [(35, 20 * 60), (85, 70 * 60)];

#[derive(clap::Args)]
pub struct Args {
    /// Exit after the report, and do not leave the dashboard up
    #[arg(long)]
    once: bool,
}

/// What one side paid, as the provider saw it.
#[derive(Default)]
struct Totals {
    usd: f64,
    prompt_tokens: u64,
    cached_tokens: u64,
    last_prompt_tokens: u64,
}

impl Totals {
    fn add_calls(&mut self, provider: &Simulator) {
        for record in provider.take_records() {
            self.usd += record.usd;
            self.prompt_tokens += record.usage.prompt();
            self.cached_tokens += record.usage.cache_read;
            if record.purpose == RequestPurpose::Step {
                self.last_prompt_tokens = record.usage.prompt();
            }
        }
    }

    fn row(&self, name: &str, cost: String) -> [String; 5] {
        let hit_rate = percent(Some(self.cached_tokens as f64 / self.prompt_tokens as f64));
        [
            name.to_owned(),
            cost,
            tokens(self.prompt_tokens),
            hit_rate,
            tokens(self.last_prompt_tokens),
        ]
    }
}

pub async fn run(args: Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    let listen = settings.listen.unwrap_or(ANY_PORT);
    ensure!(
        listen.ip().is_loopback(),
        "the demo listens on loopback only, and {listen} is not"
    );
    let provider = SimServer::start()?;
    let steps = steps_ending_now();
    provider.set_summariser(summary);
    let preset = settings.preset.unwrap_or_default();
    let keep_warm = settings.keep_warm;
    let config = format!(
        "upstream = '{}'\npreset = '{preset}'\ncache.keep_warm = {keep_warm}",
        provider.url()
    );
    let mut config = Config::from_toml(&config)?;
    // The conversation is made up, so any browser may see it.
    config.access.tokens = TokenRule::Off;
    config.is_simulated = true;
    let proxy = ScratchProxy::start(config, listen, steps[0].at as f64).await?;
    print(format!(
        "Playing {STEPS} generated steps of a coding agent to a simulated {MODEL}, directly and through longhaul\n\
         (preset {preset}, keep-warm {}). No key and no network are used.\n",
        if keep_warm { "on" } else { "off" }
    ))?;

    let direct = spawn_blocking({
        let steps = steps.clone();
        move || play_directly(&steps)
    });
    let proxied = play_through(&proxy, &provider, &steps).await?;
    let direct = direct.await??;
    print(report(&direct, &proxied, &proxy.bill()?))?;
    if !args.once {
        let url = &proxy.url;
        let folder = proxy.folder.path().display();
        print(format!(
            "\nDashboard: {url}/_longhaul/\nIn another terminal: longhaul --data-dir {folder} breaks"
        ))?;
        print("Press Ctrl-C to stop and to remove the demo's data.")?;
        proxy.linger().await?;
    }
    Ok(ExitCode::SUCCESS)
}

fn steps_ending_now() -> Vec<ScriptStep> {
    let mut steps: Vec<ScriptStep> = WorkScript::new(SEED)
        .starting_at(0)
        .without_pauses()
        .without_idle_rereads()
        .take(STEPS)
        .collect();
    for (after, seconds) in PAUSES {
        let later = steps[after..].iter_mut();
        for step in later.skip_while(|step| step.user.is_none()) {
            step.at += seconds;
        }
    }
    let start = (Clock::System.now() as u64).saturating_sub(steps[STEPS - 1].at);
    for step in &mut steps {
        step.at += start;
    }
    steps
}

fn new_conversation() -> SimClient {
    let mut conversation = SimClient {
        model: MODEL.to_owned(),
        ..SimClient::new(SimApi::Anthropic)
    };
    conversation.system += "\nWorking directory: /work/shop";
    conversation
}

fn begin(number: usize, step: &ScriptStep, provider: &Simulator, conversation: &mut SimClient) {
    if number == SYSTEM_CHANGES_AT {
        conversation.system += "\nGit status: 3 files changed";
    }
    step.begin(provider, conversation);
}

fn play_directly(steps: &[ScriptStep]) -> anyhow::Result<Totals> {
    let provider = Simulator::default();
    let mut conversation = new_conversation();
    let mut totals = Totals::default();
    for (number, step) in (1..).zip(steps) {
        begin(number, step, &provider, &mut conversation);
        let reply = provider.call(&conversation.request());
        conversation
            .receive(&reply.body())
            .map_err(anyhow::Error::msg)?;
        step.finish(&mut conversation);
        totals.add_calls(&provider);
    }
    Ok(totals)
}

async fn play_through(
    proxy: &ScratchProxy,
    provider: &Simulator,
    steps: &[ScriptStep],
) -> anyhow::Result<Totals> {
    let mut conversation = new_conversation();
    let mut totals = Totals::default();
    let mut now = steps[0].at;
    let progress = ProgressBar::new(steps.len() as u64);
    for (number, step) in (1..).zip(steps) {
        let pause = step.at - now;
        let before = totals.last_prompt_tokens;
        let mut timer = proxy.set_clock(now as f64).await;
        while now < step.at {
            now = timer.map_or(step.at, |timer| {
                (timer.ceil() as u64).clamp(now + 1, step.at)
            });
            provider.set_now(now);
            timer = proxy.set_clock(now as f64).await;
        }
        begin(number, step, provider, &mut conversation);
        let answered = proxy.send(conversation.request()).await?;
        conversation
            .receive(&answered.body)
            .map_err(anyhow::Error::msg)?;
        step.finish(&mut conversation);
        totals.add_calls(provider);

        let mut events = events(&answered.call, pause, before);
        if number == COMPACTION_ORDERED_AT {
            proxy.order_compaction(&answered.call)?;
            events.push("The user runs `longhaul compact`.".to_owned());
        }
        progress.suspend(|| print_events(number, &events))?;
        progress.inc(1);
    }
    progress.finish_and_clear();
    Ok(totals)
}

fn print_events(step: usize, events: &[String]) -> std::io::Result<()> {
    for event in events {
        print(format!("step {step:>3}  {event}"))?;
    }
    Ok(())
}

/// The lines to print about one call. `before` is the size of the previous prompt.
fn events(call: &Call, pause: u64, before: u64) -> Vec<String> {
    let mut events = Vec::new();
    if pause > 300 {
        events.push(format!(
            "The user is back after {}.",
            duration(pause as f64)
        ));
    }
    if let Some(found) = &call.cache_break
        && found.by == "harness"
    {
        let cost = dollars(found.usd.unwrap_or_default().dollars());
        events.push(format!(
            "The agent breaks the cache ({}), which costs {cost}.",
            found.place
        ));
    }
    if let Some(kind) = call.cut {
        let after = call.usage.unwrap_or_default().prompt();
        let sizes = format!("{} to {} tokens", tokens(before), tokens(after));
        events.push(match kind {
            CutKind::Compacted => format!("longhaul replaces old steps with a summary: {sizes}."),
            CutKind::Pruned | CutKind::Restored => {
                format!("longhaul moves old outputs to files: {sizes}.")
            }
        });
    }
    events
}

/// Dollars are the ledger's, as on the dashboard.
fn report(direct: &Totals, proxied: &Totals, ledger: &Bill) -> String {
    let headings = [
        "SIMULATED BILL",
        ">COST",
        ">PROMPT TOKENS",
        ">HIT RATE",
        ">LAST PROMPT",
    ];
    let rows = [
        direct.row(
            "Direct",
            format!("~{}", dollars(ledger.direct_estimate_usd)),
        ),
        proxied.row("Through longhaul", dollars(ledger.total_usd)),
    ];
    let error = ledger.direct_estimate_usd / direct.usd - 1.0;
    format!(
        "\n{}\n\nNet saving: {} ({}), after {} for {} of longhaul's own.\n\
         The direct cost is the estimate that longhaul gives in real use, {} {} the simulated provider's bill.\n\
         The conversation is made up, and its agent never reads anything back. `longhaul replay` plays your own logs.",
        table(headings, rows),
        saving(ledger.net_saving_usd),
        percent(Some(ledger.net_saving_usd / ledger.direct_estimate_usd)),
        dollars(ledger.summary_usd + ledger.keep_warm_usd),
        counted(ledger.summary_calls + ledger.keep_warm_calls, "call"),
        percent(Some(error.abs())),
        if error < 0.0 { "below" } else { "above" },
    )
}

/// The simulated model's summary, which lists the work that it reported as done.
fn summary(prompt: &SeenPrompt) -> ModelAnswer {
    let reports = prompt
        .units
        .iter()
        .map(|unit| unit.content.text())
        .filter(|text| text.starts_with("I changed `"));
    let progress: String = reports.map(|text| format!("- {text}\n")).collect();
    let section = |heading: &str| match heading {
        "## Goal" => {
            format!("{heading}\nFix the faults that the user reports in the shop's code.\n")
        }
        "## Progress" if !progress.is_empty() => format!("{heading}\n{progress}"),
        "## Next steps" => format!("{heading}\nFinish the current request, then run the tests.\n"),
        _ => format!("{heading}\nNone.\n"),
    };
    let sections: Vec<_> = prompt.sections().into_iter().map(section).collect();
    ModelAnswer::text(sections.join("\n"))
}
