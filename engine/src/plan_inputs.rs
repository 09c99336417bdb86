//! Gathers all that the planner's decision depends on, besides the conversation itself.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use longhaul_config::Policy;
use longhaul_providers::catalogue::{Model, Prices};
use longhaul_providers::{Seconds, Seller, hash, mix};
use longhaul_store::Tenant;
use longhaul_strategies::summary::Summary;
use longhaul_strategies::{
    History, Hold, Mode, Orders, PlanContext, SpillFiles, UserCommand, quota,
};

use crate::context::TenantContext;
use crate::host::Host;
use crate::recognise::Position;
use crate::records::Feature;
use crate::request::Request;

/// What a [`PlanContext`] borrows.
#[derive(Clone)]
pub struct PlanInputs {
    pub now: Seconds,
    /// On a subscription its prices are the weights of the quota, which is what the planner is to save.
    pub model: Model,
    /// What the ledger goes by.
    api_prices: Option<Prices>,
    pub policy: Policy,
    pub orders: Orders,
    pub summary: Option<Arc<Summary>>,
    pub files: TenantFiles,
    pub hit_rate: f64,
    pub new_folder: String,
    /// What the upstream refuses, or may.
    left_out: Vec<Feature>,
}

impl PlanInputs {
    pub fn of(
        cx: &TenantContext,
        request: &Request,
        position: &Position,
        now: Seconds,
    ) -> PlanInputs {
        let prompt = &request.prompt;
        let controls = &position.snapshot.controls;
        let learned = cx.facts().learned(&request.route, now).unwrap_or_default();
        let mut model = cx.host.model(&prompt.model, prompt.api, now);
        let is_makers = request.envelope.first_party || request.envelope.seller == Seller::ChatGpt;
        model.cache = model.cache.for_request(prompt, is_makers);
        model.binds_thinking |= learned.binds_thinking;
        let api_prices = model.prices;
        if request.envelope.subscription {
            model.prices = quota::prices(&model, &cx.settings.quota);
        }
        let mode = match (position.is_observed, controls.paused) {
            (true, _) => Mode::Observe,
            (_, true) => Mode::Paused,
            _ => Mode::Free,
        };
        let orders = Orders {
            mode,
            command: controls
                .restore_all
                .then_some(UserCommand::RestoreAll)
                .or(controls.compact.then_some(UserCommand::Compact)),
            pins: controls.pins.clone(),
            unseen_calls: position.state.calls.clone(),
            ..Orders::default()
        };
        let mut inputs = PlanInputs {
            now,
            model,
            api_prices,
            policy: request.policy.clone(),
            orders,
            summary: position.snapshot.summary.clone(),
            files: TenantFiles::of(cx),
            hit_rate: learned.hit_rate(),
            new_folder: String::new(),
            left_out: Vec::new(),
        };
        // A limit that only an overflow can teach is no sign of where an unknown harness compacts
        // by itself. So no room is kept for a large step, before a summary or before a cut.
        if inputs.model.window.is_none() && !request.envelope.caller.harness.is_known() {
            inputs.policy.tuning.headroom_steps = 0.0;
        }
        inputs.lower_window(learned.window(now));
        inputs.lower_window(position.state.sizing.ceiling(now));
        inputs.leave_out(
            learned
                .suspended(now)
                .chain(controls.withdrawn.then_some(Feature::Edits)),
        );
        inputs
    }

    pub fn billed_model(&self) -> Model {
        Model {
            prices: self.api_prices,
            ..self.model.clone()
        }
    }

    /// Nothing that is learned raises a window above the catalogue's or the user's.
    pub fn lower_window(&mut self, tokens: Option<u64>) {
        self.model.window = self.model.window.into_iter().chain(tokens).min();
    }

    pub fn leave_out(&mut self, features: impl IntoIterator<Item = Feature>) {
        self.left_out.extend(features);
        self.policy.cache.markers &= !self.leaves_out(Feature::Markers);
        if self.leaves_out(Feature::Edits) && self.orders.command != Some(UserCommand::Compact) {
            self.orders.hold = Some(Hold::EditsRefused);
        }
    }

    pub fn leaves_out(&self, feature: Feature) -> bool {
        self.left_out.contains(&feature)
    }

    pub fn context<'a>(&'a self, request: &'a Request, history: &History) -> PlanContext<'a> {
        PlanContext {
            now: self.now,
            route: &request.route,
            model: &self.model,
            policy: &self.policy,
            harness: request.harness(history),
            // An upstream that refuses the API's own beta is not its maker.
            first_party: request.envelope.first_party && !self.leaves_out(Feature::DropBlock),
            may_call: !request.envelope.subscription || self.policy.compact.on_subscription,
            seller: request.envelope.seller,
            hit_rate: self.hit_rate,
            orders: &self.orders,
            summary: self.summary.as_deref(),
            files: &self.files,
            new_folder: &self.new_folder,
        }
    }
}

/// The spill folder as one tenant's planner sees it.
#[derive(Clone)]
pub struct TenantFiles {
    root: PathBuf,
    tenant: Option<Tenant>,
    host: Option<Arc<dyn Host>>,
}

impl TenantFiles {
    /// For a caller that may wait for the store.
    pub fn new(root: &Path, tenant: Tenant) -> TenantFiles {
        TenantFiles {
            root: root.to_owned(),
            tenant: Some(tenant),
            host: None,
        }
    }

    pub(crate) fn of(TenantContext { host, records, .. }: &TenantContext) -> TenantFiles {
        let root = host.spill_root().to_owned();
        let tenant = host.tenant(&records.tenant).ok();
        TenantFiles {
            root,
            tenant,
            host: Some(host.clone()),
        }
    }
}

impl SpillFiles for TenantFiles {
    fn root(&self) -> &Path {
        &self.root
    }

    /// Without the store there is no tenant's key, so one of this process's stands in.
    fn name(&self, content: &[u8]) -> String {
        static KEY: LazyLock<u64> = LazyLock::new(|| fastrand::u64(..));
        let unkept = || format!("{:016x}", mix(*KEY, hash(content)));
        self.tenant
            .as_ref()
            .map_or_else(unkept, |tenant| tenant.content_name(content))
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let read = || self.tenant.as_ref()?.file(path).ok()?;
        self.host
            .as_ref()
            .map_or_else(read, |host| host.waiting(read))
            .map(Vec::from)
    }
}
