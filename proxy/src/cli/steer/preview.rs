//! Asks the planner what a command would do to a conversation's newest request, and prices that.

use std::sync::Arc;

use longhaul_config::Policy;
use longhaul_engine::TenantFiles;
use longhaul_harnesses::Harness;
use longhaul_providers::Api;
use longhaul_providers::catalogue::{CacheStyle, Model, Rates};
use longhaul_store::Call;
use longhaul_strategies::steering::Steering;
use longhaul_strategies::words::grouped;
use longhaul_strategies::{
    Decision, Layout, Orders, PlanContext, PlanRequest, State, View, ViewLimits, plan,
};

use super::Target;
use crate::cli::output::Amount;
use longhaul_engine::Models;
use longhaul_reports::context::{CallView, call_at, rebuild};

/// About the longest that a summary is asked to be.
const SUMMARY_TOKENS: u64 = 2000;

pub(super) struct Preview<'a> {
    pub call: &'a Call,
    pub call_view: &'a CallView<'a>,
    model: Model,
    policy: Policy,
    state: State,
    files: TenantFiles,
}

impl Target {
    pub(super) fn preview<T>(
        &self,
        inspect: impl FnOnce(&Preview) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let call = call_at(&self.tenant, self.conversation.id, None)?;
        let rebuilt = rebuild(&self.tenant, &call)?;
        let model =
            Models::new(Arc::new(self.config.clone()))?.find(&call.model, call.api, call.at);
        let preview = Preview {
            call: &call,
            call_view: &CallView::new(&call, &rebuilt),
            model: Model {
                window: call.window,
                ..model
            },
            policy: self.config.policy(&call.upstream, &call.model),
            state: self.newest_state()?.planner,
            files: TenantFiles::new(&self.config.spill_folder(), self.tenant.clone()),
        };
        inspect(&preview)
    }
}

impl Preview<'_> {
    fn context<'a>(&'a self, orders: &'a Orders) -> PlanContext<'a> {
        PlanContext {
            now: self.call.at,
            route: &self.call_view.rebuilt.route,
            model: &self.model,
            policy: &self.policy,
            harness: &Harness::named(&self.call.harness).habits,
            first_party: true,
            may_call: false,
            seller: Default::default(),
            hit_rate: 1.0,
            orders,
            summary: None,
            files: &self.files,
            new_folder: "",
        }
    }

    pub fn plan(&self, orders: &Orders, steering: &Steering) -> Decision {
        let CallView {
            history, rebuilt, ..
        } = self.call_view;
        plan(&PlanRequest {
            context: &self.context(orders),
            history,
            view: &rebuilt.view,
            state: Some(&self.state),
            steering,
        })
    }

    pub fn view_after(&self, orders: &Orders, steering: &Steering) -> View {
        self.plan(orders, steering)
            .view
            .unwrap_or_else(|| self.call_view.rebuilt.view.clone())
    }

    /// In mid-turn, Claude's bound thinking allows a change only where Anthropic itself can drop that thinking.
    pub fn may_await_turns_end(&self) -> bool {
        let can_drop =
            self.call.upstream == "anthropic" && self.call_view.history.prompt.can_drop_thinking();
        self.model.binds_thinking && self.call.api == Api::Anthropic && !can_drop
    }

    pub fn limits(&self) -> Option<ViewLimits> {
        self.context(&Orders::default())
            .limits_for(self.call_view.history.prompt)
    }

    pub fn tokens_of(&self, view: &View) -> u64 {
        let layout = Layout::new(&self.call_view.history, view, &self.call_view.rebuilt.route);
        self.call_view.tokens(layout.weight())
    }

    /// What a change to `view` costs at most, beyond reading it from the cache.
    pub fn rewrite_usd(&self, view: &View) -> String {
        let old = &self.call_view.layout;
        let new = Layout::new(&self.call_view.history, view, &self.call_view.rebuilt.route);
        let shared = old
            .pieces
            .iter()
            .zip(&new.pieces)
            .take_while(|(old, new)| old.chain == new.chain)
            .last();
        // Other caches can be read only where an entry ends, which may be much earlier.
        let cached = match shared {
            Some((piece, _)) if self.model.cache.style == CacheStyle::Prefix => {
                piece.weight_through
            }
            _ => 0,
        };
        let tokens = self.call_view.tokens(new.weight().saturating_sub(cached));
        self.usd(self.tokens_of(view), |rates| {
            tokens as f64 * (rates.write - rates.read)
        })
    }

    /// What this many more tokens cost over this many later calls.
    pub fn usd_to_carry(&self, tokens: u64, calls: u64) -> String {
        self.usd(
            self.tokens_of(&self.call_view.rebuilt.view) + tokens,
            |rates| (tokens * calls) as f64 * rates.read,
        )
    }

    pub fn price_of_compacting(&self) -> String {
        let tokens = self.tokens_of(&self.call_view.rebuilt.view);
        let summary = |rate: fn(Rates) -> f64| {
            self.usd(tokens, |rates| {
                tokens as f64 * rate(rates) + SUMMARY_TOKENS as f64 * rates.output
            })
        };
        format!(
            "A summary of these {} tokens costs about {}, or up to {} once the cache has expired. Rewriting the cache \
             then costs less than {}.",
            grouped(tokens),
            summary(|rates| rates.read),
            summary(|rates| rates.write),
            self.usd(tokens, |rates| tokens as f64 * (rates.write - rates.read)),
        )
    }

    /// `cost` is given the rates for a million tokens, in a prompt of this size.
    fn usd(&self, prompt_tokens: u64, cost: impl Fn(Rates) -> f64) -> String {
        let usd = self
            .model
            .prices
            .map(|prices| cost(prices.rates_at(prompt_tokens)) / 1e6);
        usd.map_or("an unknown sum".to_owned(), |usd| {
            Amount::of(Some(usd), self.call.subscription).shown()
        })
    }
}
