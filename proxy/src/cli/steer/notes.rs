//! Notes, retired lines and guidance for summaries: who may give them, and what they cost.

use std::io::{IsTerminal, stdin};

use anyhow::{Context, bail, ensure};
use longhaul_harnesses::known;
use longhaul_providers::{Part, Seconds, Stop};
use longhaul_store::{Notice, Record};
use longhaul_strategies::steering::{Direction, DirectionKind, Steering};
use longhaul_strategies::summary::Summary;
use longhaul_strategies::words::grouped;
use longhaul_strategies::{Mode, Orders};

use super::Target;
use super::preview::Preview;
use crate::cli::output::print;
use crate::cli::reports::memory::notes_table;
use crate::host::clock::command_time;
use longhaul_reports::steering::{announcement, parse, steering};

/// For all notes in force together. They are never cut, so they must leave room in the smallest view.
const MOST_BYTES: usize = 8000;

/// What is typed here speaks to the model as the user, so it must not come from the agent.
pub(super) fn require_human() -> anyhow::Result<()> {
    let advice = "only you may steer the agent's memory, so run this in a terminal of your own";
    ensure!(
        stdin().is_terminal(),
        "standard input is not a terminal; {advice}"
    );
    for name in known::ALL
        .iter()
        .filter_map(|harness| harness.shell_variable)
    {
        if std::env::var_os(name).is_some() {
            bail!("{name} is set, as it is in an agent's shell; {advice}");
        }
    }
    Ok(())
}

/// The words of a command line as one text.
pub(super) fn join_words(words: &[String]) -> anyhow::Result<String> {
    let text = words
        .join(" ")
        .replace("\r\n", "\n")
        .trim_start_matches('\u{feff}')
        .trim()
        .to_owned();
    ensure!(!text.is_empty(), "the text is empty");
    Ok(text)
}

impl Target {
    pub(super) fn steering(&self) -> anyhow::Result<Steering> {
        Ok(steering(&self.tenant, self.conversation.id)?)
    }

    /// A conversation leaves the holdout once it has edits, notes or a request to compact.
    fn is_held_out(&self) -> anyhow::Result<bool> {
        let is_drawn = self
            .tenant
            .trial()?
            .is_some_and(|trial| trial.holds_out(&self.conversation));
        let has_edits = self
            .tenant
            .newest_step(self.conversation.id)?
            .is_some_and(|head| head.view.is_some());
        Ok(is_drawn
            && !has_edits
            && !self.controls()?.compact
            && self.steering()?.in_force().next().is_none())
    }

    pub(super) fn list_notes(&self) -> anyhow::Result<()> {
        let in_force = Vec::from_iter(self.steering()?.in_force().cloned());
        let text = if in_force.is_empty() {
            format!("{} has no notes.", self.id())
        } else {
            notes_table(&in_force)
        };
        Ok(print(text)?)
    }

    pub(super) fn note(&self, text: &str) -> anyhow::Result<()> {
        self.steer(|steering, now| steering.add(DirectionKind::Note, text, now))
    }

    /// Adds guidance for summaries. Pending summaries were written without it, and so are discarded.
    pub(super) fn guide(&self, text: &str) -> anyhow::Result<()> {
        self.steer(|steering, now| steering.add(DirectionKind::Guidance, text, now))?;
        let id = self.conversation.id;
        let boundary = self.preview(|preview| Ok(preview.call_view.rebuilt.view.boundary()))?;
        let is_applied = |json: &str| {
            serde_json::from_str(json).is_ok_and(|it: Summary| it.seal.steps <= boundary)
        };
        let attempts = self.tenant.summaries(id)?;
        let last_applied = attempts
            .iter()
            .rposition(|attempt| attempt.summary.as_deref().is_some_and(is_applied));
        let first_pending = last_applied.map_or(0, |at| at + 1);
        Ok(self.tenant.discard_summaries(id, first_pending)?)
    }

    pub(super) fn withdraw(&self, number: usize) -> anyhow::Result<()> {
        let is_known = self
            .steering()?
            .in_force()
            .any(|direction| direction.number == number);
        ensure!(
            is_known,
            "nothing has the number {number}; `longhaul note {}` lists what does",
            self.id()
        );
        self.steer(|steering, now| steering.withdraw(number, now))
    }

    /// Makes a change, announces it, and says what it costs.
    pub(super) fn steer(&self, change: impl Fn(&mut Steering, Seconds)) -> anyhow::Result<()> {
        require_human()?;
        let id = self.conversation.id;
        let now = command_time();
        let before = self.steering()?;
        self.require_edits("changes nobody's memory")?;
        let mut after = before.clone();
        change(&mut after, now);
        let changed: Vec<&Direction> = after
            .all()
            .iter()
            .filter(|it| !before.all().contains(it))
            .collect();
        if changed.is_empty() {
            return Ok(print(format!("{}: that is in force already.", self.id()))?);
        }
        // Guidance comes with a request to compact, which takes the conversation out of the holdout.
        ensure!(
            changed.iter().all(|it| it.kind == DirectionKind::Guidance) || !self.is_held_out()?,
            "{} is in the holdout, which longhaul only observes; tell the agent yourself, in a message",
            self.id()
        );
        let bytes: usize = after.in_force().map(|direction| direction.text.len()).sum();
        ensure!(
            bytes <= MOST_BYTES,
            "that would make {} bytes of notes, and the most is {}; `longhaul note {} --remove N` makes room",
            grouped(bytes as u64),
            grouped(MOST_BYTES as u64),
            self.id()
        );
        let price = self.preview(|preview| preview.price_of_steering(&before, &after, &changed))?;
        self.tenant
            .update_steering(id, |json| {
                let mut steering = parse(json)?;
                change(&mut steering, now);
                Ok(serde_json::to_string(&steering)?)
            })
            .context("nothing was changed")?;
        for direction in changed {
            let text = announcement(direction);
            print(format!("{}: {text}", self.id()))?;
            self.tenant.write(&[Record::Notice(Notice {
                conversation: Some(id),
                at: now,
                kind: "steered".into(),
                text,
            })])?;
        }
        if let Some(price) = price {
            print(price)?;
        }
        Ok(())
    }
}

impl Preview<'_> {
    /// `None` where no view changes.
    fn price_of_steering(
        &self,
        before: &Steering,
        after: &Steering,
        changed: &[&Direction],
    ) -> anyhow::Result<Option<String>> {
        ensure!(
            !self.call_view.history.prompt.is_delta,
            "this harness leaves its history with the provider, so longhaul cannot steer it"
        );
        if changed
            .iter()
            .all(|direction| direction.kind == DirectionKind::Guidance)
        {
            return Ok(None);
        }
        let added = changed
            .iter()
            .filter(|direction| direction.withdrawn_at.is_none());
        let weight: usize = added
            .filter_map(|direction| direction.for_model())
            .map(|text| Part::weight_of(&text))
            .sum();
        let tokens = self.call_view.tokens(weight);
        let carried = (tokens > 0).then(|| {
            format!(
                " It adds about {} tokens, or {} in 100 calls.",
                grouped(tokens),
                self.usd_to_carry(tokens, 100)
            )
        });

        let orders = Orders {
            mode: Mode::Paused,
            ..Orders::default()
        };
        let [old, new] = [before, after].map(|steering| self.view_after(&orders, steering));
        let only_adds = changed
            .iter()
            .all(|direction| direction.withdrawn_at.is_none())
            && old.summary_lines().count() == new.summary_lines().count();
        let is_between_turns = self.call.stop == Some(Stop::EndTurn);
        let waits = !is_between_turns && self.may_await_turns_end();
        let when = if waits {
            "with your next message, at the latest"
        } else {
            "at the next call"
        };
        let usd = self.rewrite_usd(&new);
        let once = if only_adds && is_between_turns {
            "The agent is between turns, so the cache stays whole.".to_owned()
        } else {
            format!("Rewriting the cache costs up to {usd} once.")
        };
        Ok(Some(format!(
            "It takes effect {when}, and outlasts compaction. {once}{}",
            carried.unwrap_or_default()
        )))
    }
}
