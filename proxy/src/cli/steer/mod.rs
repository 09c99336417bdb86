//! The commands that give a conversation orders. The proxy reads them from the store at that conversation's next call.

mod briefing;
mod directions;
mod hand_over;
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

use self::directions::typed;
use super::output::{print, short};
use super::reports::open;
use super::{Settings, block_on};
use crate::launch::control::Control;
use longhaul_reports::conversation::{controls, newest_state};
use longhaul_reports::find;

/// Under the data folder.
pub(super) const HAND_OVER_FOLDER: &str = "hand-over";

#[derive(Subcommand)]
pub enum Order {
    /// Summarise a conversation now, and swap the summary in
    Compact {
        #[command(flatten)]
        id: Id,
        /// What this and later summaries must keep or stress
        guidance: Vec<String>,
    },
    /// Add a note that always stays in the agent's memory, or list the notes
    Note {
        #[command(flatten)]
        id: Id,
        text: Vec<String>,
        /// Take back the note, retired line or guide with this number
        #[arg(long, value_name = "N", conflicts_with = "text")]
        remove: Option<usize>,
    },
    /// Retire a rule, or a wrong line of a summary
    Retire {
        #[command(flatten)]
        id: Id,
        /// Some of its words, as `longhaul memory` prints them
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// Keep an output whole through pruning and compaction
    Pin(Item),
    /// Let an output be shortened again
    Unpin(Item),
    /// Bring originals back into the view, after showing the price
    Restore {
        #[command(flatten)]
        id: Id,
        /// The output's number in `longhaul context` [default: everything]
        item: Option<usize>,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Make no new edit to a conversation, and keep those in force
    Pause(Id),
    /// End a pause
    Resume(Id),
    /// Make a conversation able to go on without longhaul
    Release {
        #[command(flatten)]
        id: Id,
        /// Write a hand-over file, even for a harness that could compact
        #[arg(long)]
        file: bool,
    },
}

#[derive(Args)]
pub struct Id {
    /// A conversation's id, its start, or `last`
    id: String,
}

#[derive(Args)]
pub struct Item {
    #[command(flatten)]
    id: Id,
    /// The output's number in `longhaul context`
    item: usize,
}

/// A conversation that is being given an order.
struct Subject {
    config: Config,
    tenant: Tenant,
    conversation: Conversation,
}

impl Order {
    pub fn run(self, settings: &Settings) -> anyhow::Result<ExitCode> {
        let subject = |Id { id }| -> anyhow::Result<Subject> {
            let config = settings.load()?;
            let tenant = open(&config)?;
            Ok(Subject {
                conversation: find(&tenant, &id)?,
                config,
                tenant,
            })
        };
        match self {
            Order::Compact { id, guidance } => subject(id)?.compact(&guidance),
            Order::Note {
                id,
                remove: Some(number),
                ..
            } => subject(id)?.withdraw(number),
            Order::Note { id, text, .. } if text.is_empty() => subject(id)?.list_directions(),
            Order::Note { id, text, .. } => subject(id)?.note(&typed(&text)?),
            Order::Retire { id, words } => subject(id)?.retire(&typed(&words)?),
            Order::Pin(Item { id, item }) => subject(id)?.pin(item),
            Order::Unpin(Item { id, item }) => subject(id)?.unpin(item),
            Order::Restore { id, item, yes } => subject(id)?.restore(item, yes),
            Order::Pause(id) => subject(id)?.order(
                |controls| controls.paused = true,
                "paused. The edits in force stay, and none is added.",
            ),
            Order::Resume(id) => {
                let resume = |controls: &mut Controls| {
                    (controls.paused, controls.withdrawn) = (false, false)
                };
                subject(id)?.order(resume, "resumed.")
            }
            Order::Release { id, file } => subject(id)?.release(file),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Subject {
    fn id(&self) -> String {
        short(self.conversation.id)
    }

    fn controls(&self) -> anyhow::Result<Controls> {
        Ok(controls(&self.tenant, self.conversation.id)?)
    }

    fn order(&self, change: impl FnOnce(&mut Controls), outcome: &str) -> anyhow::Result<()> {
        self.tenant.update_controls(self.conversation.id, change)?;
        Ok(print(format!("{}: {outcome}", self.id()))?)
    }

    /// The proxy may have other settings than this command, and then only it or the newest step can tell.
    fn require_edits(&self, or_else: &str) -> anyhow::Result<()> {
        let ask = async {
            let process = Control::find(&self.config)
                .await
                .ok()??
                .process()
                .await
                .ok()?;
            let is_ours = process.data_dir == self.config.data_dir;
            is_ours.then(|| {
                process
                    .settings
                    .get("observe")
                    .is_some_and(|value| value == "true")
            })
        };
        let observes = match block_on(async { Ok(ask.await) })? {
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
        self.order(
            |controls| controls.pins.retain(|pin| *pin != item),
            &format!("item {item} may be shortened again."),
        )
    }

    fn compact(&self, guidance: &[String]) -> anyhow::Result<()> {
        let (controls, id) = (self.controls()?, self.id());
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
            self.guide(&typed(guidance)?)?;
        }
        self.order(
            |controls| (controls.compact, controls.restore_all) = (true, false),
            "to be compacted.",
        )?;
        if !may_summarise {
            return Ok(print(
                "At the next call, the steps of finished requests leave, and older outputs of the one in progress. On a \
                 subscription a summary needs your consent: to `longhaul run`, or compact.on_subscription = true.",
            )?);
        }
        print(price)?;
        let wake = async {
            let mut control = Control::find(&self.config).await.ok()??;
            control.process().await.ok()?;
            control.wake(self.tenant.name(), self.conversation.id).await
        };
        print(match block_on(async { Ok(wake.await) })? {
            Some(true) => {
                "The summary is being written now, and replaces the older steps at the next call."
            }
            _ => {
                "The summary is written after the agent's next call, and replaces the older steps at the one after."
            }
        })?;
        Ok(())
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
            self.order(
                |controls| (controls.release, controls.handed_back_bytes) = (true, 0),
                &outcome,
            )
        } else {
            self.hand_over(harness)
        }
    }
}
