//! The commands that steer a conversation. They write to the store, which the proxy reads at that conversation's next call.

mod hand_over;
mod hand_over_text;
mod notes;
mod preview;
mod restore;
mod retire;
pub mod uninstall;

use std::process::ExitCode;

use anyhow::ensure;
use clap::{Args, Subcommand};
use longhaul_config::Config;
use longhaul_engine::StepState;
use longhaul_harnesses::Harness;
use longhaul_store::{Controls, Conversation, Tenant};

use self::notes::join_words;
use super::output::{print, short};
use super::reports::open;
use super::{Settings, block_on};
use crate::launch::control::Control;
use longhaul_reports::conversation::{controls, newest_state};
use longhaul_reports::find;

/// Under the data folder.
pub(super) const HAND_OVER_FOLDER: &str = "hand-over";

#[derive(Subcommand)]
pub enum SteerCommand {
    /// Summarise a conversation now, and swap the summary in
    Compact {
        #[command(flatten)]
        id: IdArg,
        /// What this and later summaries must keep or stress
        guidance: Vec<String>,
    },
    /// Add a note that always stays in the agent's memory, or list the notes
    Note {
        #[command(flatten)]
        id: IdArg,
        text: Vec<String>,
        /// Take back the note, retired line or guide with this number
        #[arg(long, value_name = "N", conflicts_with = "text")]
        remove: Option<usize>,
    },
    /// Retire a rule, or a wrong line of a summary
    Retire {
        #[command(flatten)]
        id: IdArg,
        /// Some of its words, as `longhaul memory` prints them
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// Keep an output whole through pruning and compaction
    Pin(ItemArgs),
    /// Let an output be shortened again
    Unpin(ItemArgs),
    /// Bring originals back into the view, after showing the price
    Restore {
        #[command(flatten)]
        id: IdArg,
        /// The output's number in `longhaul context` [default: everything]
        item: Option<usize>,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Make no new edit to a conversation, and keep those in force
    Pause(IdArg),
    /// End a pause
    Resume(IdArg),
    /// Make a conversation able to go on without longhaul
    Release {
        #[command(flatten)]
        id: IdArg,
        /// Write a hand-over file, even for a harness that could compact
        #[arg(long)]
        file: bool,
    },
}

#[derive(Args)]
pub struct IdArg {
    /// A conversation's id, its start, or `last`
    id: String,
}

#[derive(Args)]
pub struct ItemArgs {
    #[command(flatten)]
    id: IdArg,
    /// The output's number in `longhaul context`
    item: usize,
}

/// The conversation that a command acts on.
struct Target {
    config: Config,
    tenant: Tenant,
    conversation: Conversation,
}

impl SteerCommand {
    pub fn run(self, settings: &Settings) -> anyhow::Result<ExitCode> {
        let target = |IdArg { id }| -> anyhow::Result<Target> {
            let config = settings.load()?;
            let tenant = open(&config)?;
            Ok(Target {
                conversation: find(&tenant, &id)?,
                config,
                tenant,
            })
        };
        match self {
            SteerCommand::Compact { id, guidance } => target(id)?.compact(&guidance),
            SteerCommand::Note {
                id,
                remove: Some(number),
                ..
            } => target(id)?.withdraw(number),
            SteerCommand::Note { id, text, .. } if text.is_empty() => target(id)?.list_notes(),
            SteerCommand::Note { id, text, .. } => target(id)?.note(&join_words(&text)?),
            SteerCommand::Retire { id, words } => target(id)?.retire(&join_words(&words)?),
            SteerCommand::Pin(ItemArgs { id, item }) => target(id)?.pin(item),
            SteerCommand::Unpin(ItemArgs { id, item }) => target(id)?.unpin(item),
            SteerCommand::Restore { id, item, yes } => target(id)?.restore(item, yes),
            SteerCommand::Pause(id) => target(id)?.pause(),
            SteerCommand::Resume(id) => target(id)?.resume(),
            SteerCommand::Release { id, file } => target(id)?.release(file),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Target {
    fn id(&self) -> String {
        short(self.conversation.id)
    }

    fn controls(&self) -> anyhow::Result<Controls> {
        Ok(controls(&self.tenant, self.conversation.id)?)
    }

    /// Saves the change, and prints `outcome`.
    fn update_controls(
        &self,
        change: impl FnOnce(&mut Controls),
        outcome: &str,
    ) -> anyhow::Result<()> {
        self.tenant.update_controls(self.conversation.id, change)?;
        Ok(print(format!("{}: {outcome}", self.id()))?)
    }

    fn pause(&self) -> anyhow::Result<()> {
        self.update_controls(
            |controls| controls.paused = true,
            "paused. The edits in force stay, and none is added.",
        )
    }

    fn resume(&self) -> anyhow::Result<()> {
        let resume = |controls: &mut Controls| {
            controls.paused = false;
            controls.withdrawn = false;
        };
        self.update_controls(resume, "resumed.")
    }

    /// `None` unless a proxy runs on this data folder.
    async fn proxy_observes(&self) -> Option<bool> {
        let mut proxy = Control::find(&self.config).await.ok()??;
        let process = proxy.process().await.ok()?;
        if process.data_dir != self.config.data_dir {
            return None;
        }
        let observe = process.settings.get("observe");
        Some(observe.is_some_and(|value| value == "true"))
    }

    /// Asks a running proxy to write the summary now, and returns whether it has started.
    async fn wake_proxy(&self) -> Option<bool> {
        let mut proxy = Control::find(&self.config).await.ok()??;
        proxy.process().await.ok()?;
        proxy.wake(self.tenant.name(), self.conversation.id).await
    }

    /// Fails in observe mode. The proxy's settings may differ from this command's, so it is asked, or else the newest step.
    fn require_edits(&self, or_else: &str) -> anyhow::Result<()> {
        let observes = match block_on(async { Ok(self.proxy_observes().await) })? {
            Some(observes) => observes,
            None => self.newest_state()?.is_observed,
        };
        ensure!(
            !observes && !self.config.observe,
            "longhaul only observes, so it {or_else}"
        );
        Ok(())
    }

    fn newest_state(&self) -> anyhow::Result<StepState> {
        Ok(newest_state(&self.tenant, self.conversation.id)?)
    }

    fn unpin(&self, item: usize) -> anyhow::Result<()> {
        let pins = self.controls()?.pins;
        let pinned = pins
            .iter()
            .map(usize::to_string)
            .reduce(|all, next| format!("{all}, {next}"));
        ensure!(
            pins.contains(&item),
            "item {item} is not pinned; pinned: {}",
            pinned.as_deref().unwrap_or("none")
        );
        self.update_controls(
            |controls| controls.pins.retain(|pin| *pin != item),
            &format!("item {item} may be shortened again."),
        )
    }

    fn compact(&self, guidance: &[String]) -> anyhow::Result<()> {
        let controls = self.controls()?;
        let id = self.id();
        ensure!(
            !controls.paused && !controls.withdrawn,
            "{id} gets no new edits; `longhaul resume {id}` ends that"
        );
        self.require_edits("writes no summary")?;
        let call = longhaul_reports::context::call_at(&self.tenant, self.conversation.id, None)?;
        let policy = self.config.policy(&call.upstream, &call.model).compact;
        ensure!(policy.enabled, "compact.enabled is off for {}", call.model);
        let may_summarise = !call.subscription || policy.on_subscription;
        let price = self.preview(|preview| Ok(preview.price_of_compacting()))?;
        if !guidance.is_empty() {
            self.guide(&join_words(guidance)?)?;
        }
        let compact = |controls: &mut Controls| {
            controls.compact = true;
            controls.restore_all = false;
        };
        self.update_controls(compact, "to be compacted.")?;
        if !may_summarise {
            return Ok(print(
                "At the next call, the steps of finished requests leave, and older outputs of the one in progress. On a \
                 subscription a summary needs your consent: to `longhaul run`, or compact.on_subscription = true.",
            )?);
        }
        print(price)?;
        let has_started = block_on(async { Ok(self.wake_proxy().await) })? == Some(true);
        let when = if has_started {
            "The summary is being written now, and replaces the older steps at the next call."
        } else {
            "The summary is written after the agent's next call, and replaces the older steps at the one after."
        };
        Ok(print(when)?)
    }

    fn release(&self, wants_file: bool) -> anyhow::Result<()> {
        let harness = Harness::named(&self.conversation.harness);
        let is_unedited = self
            .tenant
            .newest_step(self.conversation.id)?
            .is_some_and(|head| head.view.is_none());
        if self.controls()?.released && !wants_file {
            let name = harness.name();
            Ok(print(format!(
                "{} is released: {name} has compacted it, and can go on without longhaul.",
                self.id()
            ))?)
        } else if is_unedited && !wants_file {
            Ok(print(format!(
                "{} has no edits, so it goes on without longhaul as it is.",
                self.id()
            ))?)
        } else if harness.habits.recovers_from_overflow && !wants_file {
            let outcome = format!(
                "to be released. Send one more message in this conversation, through longhaul: {} will compact its \
                 own history, and after that it can go on without longhaul. The status line, `longhaul run` on exit and \
                 this command then say \"released\".",
                harness.name()
            );
            let release = |controls: &mut Controls| {
                controls.release = true;
                controls.handed_back_bytes = 0;
            };
            self.update_controls(release, &outcome)
        } else {
            self.hand_over(harness)
        }
    }
}
