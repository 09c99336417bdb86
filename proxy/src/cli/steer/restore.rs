//! Bringing originals back: whether they fit, and at what price.

use anyhow::{bail, ensure};
use longhaul_store::Controls;
use longhaul_strategies::steering::Steering;
use longhaul_strategies::words::grouped;
use longhaul_strategies::{Cut, Mode, Orders, PlanWarning, UserCommand, View};

use super::Subject;
use super::preview::Preview;
use crate::cli::output::{agrees, print};

impl Subject {
    pub(super) fn pin(&self, item: usize) -> anyhow::Result<()> {
        let (name, price) = self.quote(Some(item))?;
        price.into_iter().try_for_each(print)?;
        self.order(
            |controls| controls.pins.extend([item]),
            &format!("{name} is pinned, and stays whole."),
        )
    }

    pub(super) fn restore(&self, item: Option<usize>, is_agreed: bool) -> anyhow::Result<()> {
        let ((name, price), id) = (self.quote(item)?, self.id());
        let Some(price) = price else {
            return Ok(print(format!("{id}: {name} is whole already."))?);
        };
        self.require_edits("brings nothing back")?;
        print(price)?;
        ensure!(
            is_agreed || agrees("Restore?")?,
            "nothing was changed; --yes restores without asking"
        );
        // Without the pin or the pause, the next cut would take it all out again.
        let (change, after): (&dyn Fn(&mut Controls), _) = match item {
            Some(item) => (
                &move |controls| controls.pins.extend([item]),
                format!("It is pinned until `longhaul unpin {id} {item}`."),
            ),
            None => (
                &|controls| {
                    (controls.restore_all, controls.paused, controls.compact) = (true, true, false)
                },
                format!("New edits are paused until `longhaul resume {id}`."),
            ),
        };
        self.order(
            change,
            &format!("{name} comes back at the next call. {after}"),
        )
    }

    /// Asks the planner what it would do with the newest request. Gives the name of what is wanted, and the price in
    /// words unless it is whole already. Fails if it would not fit.
    fn quote(&self, item: Option<usize>) -> anyhow::Result<(String, Option<String>)> {
        self.preview(|preview| {
            let call_view = preview.call_view;
            let name = match item {
                Some(item) => format!("item {item} ({})", call_view.name(call_view.index_of(item)?)),
                None => "the history".to_owned(),
            };
            let command = item.is_none().then_some(UserCommand::RestoreAll);
            let orders = Orders { mode: Mode::Paused, command, pins: item.into_iter().collect(), ..Orders::default() };
            let planned = preview.plan(&orders, &Steering::default());
            if let Some(limits) = preview.limits().filter(|_| planned.warnings.contains(&PlanWarning::OriginalsDoNotFit)) {
                bail!(
                    "{name} would not fit: the view may hold {} tokens. `longhaul context {} --item N` prints any original",
                    grouped(limits.full),
                    self.id()
                );
            }
            let view = planned.view.filter(|_| planned.cut == Some(Cut::Restored));
            Ok((name, view.map(|view| price(preview, &view))))
        })
    }
}

fn price(preview: &Preview, restored: &View) -> String {
    let (before, after) = (
        preview.tokens_of(&preview.call_view.rebuilt.view),
        preview.tokens_of(restored),
    );
    format!(
        "It fits: the view grows from about {} to {} tokens.\nRewriting the cache costs up to {} once, and each later \
         call {} more.",
        grouped(before),
        grouped(after),
        preview.rewrite_usd(restored),
        preview.usd_to_carry(after.saturating_sub(before), 1),
    )
}
