//! Bringing originals back: whether they fit, and at what price.

use anyhow::{bail, ensure};
use longhaul_store::Controls;
use longhaul_strategies::steering::Steering;
use longhaul_strategies::words::grouped;
use longhaul_strategies::{Cut, Mode, Orders, PlanWarning, UserCommand, View};

use super::Target;
use super::preview::Preview;
use crate::cli::output::{agrees, print};

impl Target {
    pub(super) fn pin(&self, item: usize) -> anyhow::Result<()> {
        let (name, price) = self.plan_restore(Some(item))?;
        if let Some(price) = price {
            print(price)?;
        }
        self.update_controls(
            |controls| controls.pins.extend([item]),
            &format!("{name} is pinned, and stays whole."),
        )
    }

    pub(super) fn restore(&self, item: Option<usize>, is_agreed: bool) -> anyhow::Result<()> {
        let (name, price) = self.plan_restore(item)?;
        let id = self.id();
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
        let change = |controls: &mut Controls| match item {
            Some(item) => controls.pins.extend([item]),
            None => {
                controls.restore_all = true;
                controls.paused = true;
                controls.compact = false;
            }
        };
        let after = match item {
            Some(item) => format!("It is pinned until `longhaul unpin {id} {item}`."),
            None => format!("New edits are paused until `longhaul resume {id}`."),
        };
        self.update_controls(
            change,
            &format!("{name} comes back at the next call. {after}"),
        )
    }

    /// Asks the planner what it would do with the newest request. Gives the name of what is wanted, and the price in
    /// words unless it is whole already. Fails if it would not fit.
    fn plan_restore(&self, item: Option<usize>) -> anyhow::Result<(String, Option<String>)> {
        self.preview(|preview| {
            let call_view = preview.call_view;
            let name = match item {
                Some(item) => { let index = call_view.index_of(item)?; format!("item {item} ({})", call_view.name(index)) }
                None => "the history".to_owned(),
            };
            let command = item.is_none().then_some(UserCommand::RestoreAll);
            let orders = Orders { mode: Mode::Paused, command, pins: item.into_iter().collect(), ..Orders::default() };
            let planned = preview.plan(&orders, &Steering::default());
            if let Some(limits) = preview.limits() && planned.warnings.contains(&PlanWarning::OriginalsDoNotFit) {
                bail!(
                    "{name} would not fit: the view may hold {} tokens. `longhaul context {} --item N` prints any original",
                    grouped(limits.full),
                    self.id()
                );
}
let price = match planned.view { Some(view) if planned.cut == Some(Cut::Restored) => Some(price(preview, &view)), _ => None };
Ok((name, price))
        })
    }
}

fn price(preview: &Preview, restored: &View) -> String {
    let before = preview.tokens_of(&preview.call_view.rebuilt.view);
    let after = preview.tokens_of(restored);
    format!(
        "It fits: the view grows from about {} to {} tokens.\nRewriting the cache costs up to {} once, and each later \
         call {} more.",
        grouped(before),
        grouped(after),
        preview.rewrite_usd(restored),
        preview.usd_to_carry(after.saturating_sub(before), 1),
    )
}
