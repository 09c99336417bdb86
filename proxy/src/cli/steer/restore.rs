//! Bringing originals back: whether they fit, and at what price.

use std::io::{Write, stderr, stdin};
use std::sync::Arc;

use anyhow::{bail, ensure};
use longhaul_engine::{StepState, TenantFiles};
use longhaul_providers::catalogue::{CacheStyle, Model};
use longhaul_store::{Call, Controls};
use longhaul_strategies::words::grouped;
use longhaul_strategies::{Cut, Harness, Layout, Orders, Situation, plan};

use super::Subject;
use crate::cli::output::{Amount, print};
use crate::reports::context::{Laid, call_at, rebuild};
use crate::upstream::models::Models;

impl Subject {
    pub(super) fn pin(&self, item: usize) -> anyhow::Result<()> {
        let (name, price) = self.quote(Some(item))?;
        price.into_iter().try_for_each(print)?;
        self.order(|controls| controls.pins.extend([item]), &format!("{name} is pinned, and stays whole."))
    }

    pub(super) fn restore(&self, item: Option<usize>, is_agreed: bool) -> anyhow::Result<()> {
        let ((name, price), id) = (self.quote(item)?, self.id());
        let Some(price) = price else { return Ok(print(format!("{id}: {name} is whole already."))?) };
        print(price)?;
        ensure!(is_agreed || agrees()?, "nothing was changed; --yes restores without asking");
        // Without the pin or the pause, the next cut would take it all out again.
        let (change, after): (&dyn Fn(&mut Controls), _) = match item {
            Some(item) => (
                &move |controls| controls.pins.extend([item]),
                format!("It is pinned until `longhaul unpin {id} {item}`."),
            ),
            None => (
                &|controls| (controls.restore_all, controls.paused, controls.compact) = (true, true, false),
                format!("New edits are paused until `longhaul resume {id}`."),
            ),
        };
        self.order(change, &format!("{name} comes back at the next call. {after}"))
    }

    /// Asks the planner what it would do with the newest request. Gives the name of what is wanted, and the price in
    /// words unless it is whole already. Fails if it would not fit.
    fn quote(&self, item: Option<usize>) -> anyhow::Result<(String, Option<String>)> {
        let call = call_at(&self.tenant, self.conversation.id, None)?;
        let rebuilt = rebuild(&self.tenant, &call)?;
        let laid = Laid::out(&call, &rebuilt);
        let name = match item {
            Some(item) => format!("item {item} ({})", laid.name(laid.index_of(item)?)),
            None => "the history".to_owned(),
        };
        let head = self.tenant.find_head(self.conversation.id)?;
        let state: StepState = head.and_then(|head| serde_json::from_str(&head.step.state).ok()).unwrap_or_default();
        let model = Models::new(Arc::new(self.config.clone()))?.find(&call.model, call.api, call.at);
        let orders =
            Orders { paused: true, pins: item.into_iter().collect(), restore_all: item.is_none(), ..Orders::default() };
        let situation = Situation {
            now: call.at,
            route: &rebuilt.route,
            model: &Model { window: call.window, ..model },
            policy: &self.config.policy(&call.upstream, &call.model),
            harness: Harness::named(&call.harness),
            first_party: true,
            may_call: false,
            hit_rate: 1.0,
            orders: &orders,
            summary: None,
            files: &TenantFiles::new(&self.config.spill_folder(), Some(self.tenant.clone())),
            new_folder: "",
        };
        let planned = plan(&situation, &laid.history, &rebuilt.view, Some(&state.planner));
        if let Some(limits) = situation.limits_for(&rebuilt.original).filter(|_| planned.warning.is_some()) {
            bail!(
                "{name} would not fit: the view may hold {} tokens. `longhaul context {} --item N` prints any original",
                grouped(limits.cut),
                self.id()
            );
        }
        let view = planned.view.filter(|_| planned.cut == Some(Cut::Restored));
        let restored = view.as_ref().map(|view| Layout::new(&laid.history, view, &rebuilt.route));
        Ok((name, restored.map(|restored| price(&call, situation.model, &laid, &restored))))
    }
}

fn price(call: &Call, model: &Model, laid: &Laid, restored: &Layout) -> String {
    let (before, after) = (laid.tokens(laid.layout.weight()), laid.tokens(restored.weight()));
    let shared = laid.layout.pieces.iter().zip(&restored.pieces).take_while(|(old, new)| old.chain == new.chain).last();
    // Other caches can be read only where an entry ends, which may be much earlier.
    let cached =
        shared.filter(|_| model.cache.style == CacheStyle::Prefix).map_or(0, |(piece, _)| piece.weight_through);
    let rates = model.prices.map(|prices| prices.rates_at(after));
    let usd = |tokens: u64, rate: Option<f64>| {
        Amount::of(rate.map(|rate| tokens as f64 * rate / 1e6), call.subscription).shown()
    };
    format!(
        "It fits: the view grows from about {} to {} tokens.\nRewriting the cache costs up to {} once, and each later \
         call {} more.",
        grouped(before),
        grouped(after),
        usd(after.saturating_sub(laid.tokens(cached)), rates.map(|rates| rates.write - rates.read)),
        usd(after.saturating_sub(before), rates.map(|rates| rates.read)),
    )
}

fn agrees() -> std::io::Result<bool> {
    write!(stderr(), "Restore? [y/N] ")?;
    let answer = stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
