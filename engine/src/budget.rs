//! Spending limits. Calls on a subscription do not count, and are never stopped.

use longhaul_config::Budget;
use longhaul_providers::{Seconds, Usd};
use longhaul_store::{ConversationId, Spend};
use longhaul_strategies::words::dollars;
use serde::Serialize;

use crate::context::Context;
use crate::host::{Alert, Event};
use crate::request::Envelope;

/// The budget that is spent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Overspent {
    Setting(&'static str),
    /// A tenant's own daily budget, which takes the place of the setting.
    Tenant,
}

/// A tenant's budgets.
pub fn limits(cx: &Context) -> Budget {
    Budget { daily_usd: cx.records.daily_budget().or(cx.settings.budget.daily_usd), ..cx.settings.budget.clone() }
}

/// One budget, and how much of it is spent.
#[derive(Serialize)]
pub struct Allowance {
    pub setting: &'static str,
    /// `None` for a daily budget.
    pub conversation: Option<ConversationId>,
    pub limit_usd: Usd,
    pub spent_usd: Usd,
    /// How to raise it.
    pub remedy: String,
    #[serde(skip)]
    source: Overspent,
    /// The kind and the text of each notice that holds now, the gravest last.
    #[serde(skip)]
    pub notices: Vec<(&'static str, String)>,
}

/// A budget whose spend the store cannot tell is left out.
pub fn allowances(cx: &Context, conversation: Option<ConversationId>, now: Seconds) -> Vec<Allowance> {
    let budget = &cx.settings.budget;
    let of_conversation = conversation.zip(budget.conversation_usd).and_then(|(id, usd)| {
        let source = Overspent::Setting("budget.conversation_usd");
        Allowance::of(cx, source, usd, Spend::Conversation(cx.records.payer(id)), "this conversation")
    });
    let own = cx.records.daily_budget().map(|usd| (usd, Overspent::Tenant));
    let daily = own.or(budget.daily_usd.map(|usd| (usd, Overspent::Setting("budget.daily_usd"))));
    let of_day = daily.and_then(|(usd, source)| {
        let day = cx.host.day(now);
        Allowance::of(cx, source, usd, Spend::Since(day.start), &day.name)
    });
    of_conversation.into_iter().chain(of_day).collect()
}

/// Tells of each budget that is nearly or wholly spent, and fails for the latter.
pub fn check(
    cx: &Context,
    envelope: &Envelope,
    conversation: Option<ConversationId>,
    now: Seconds,
) -> Result<(), Overspent> {
    if envelope.subscription {
        return Ok(());
    }
    let allowances = allowances(cx, conversation, now);
    allowances.iter().for_each(|allowance| allowance.announce(cx, envelope, now));
    allowances
        .iter()
        .find(|allowance| allowance.spent_usd >= allowance.limit_usd)
        .map_or(Ok(()), |spent| Err(spent.source))
}

impl Allowance {
    fn of(cx: &Context, source: Overspent, limit_usd: f64, spend: Spend, whose: &str) -> Option<Allowance> {
        let (spent_usd, warn_at) = (cx.records.spent(spend).ok()?, cx.settings.budget.warn_at);
        let (setting, remedy) = match source {
            Overspent::Setting(name) => (name, format!("raise {name} in the settings, then run `longhaul restart`")),
            Overspent::Tenant => {
                let command = format!("longhaul --tenant {} tenants budget USD", cx.records.tenant);
                ("the tenant's daily budget", format!("raise it with `{command}`, which needs no restart"))
            }
        };
        let name = format!("the budget of {} for {whose} ({setting})", dollars(limit_usd));
        let limit_usd = Usd::from(limit_usd);
        let warning = (spent_usd >= limit_usd.times(warn_at))
            .then(|| ("budget_warning", format!("{:.0}% of {name} is spent", warn_at * 100.0)));
        let stop = (spent_usd >= limit_usd)
            .then(|| ("budget_spent", format!("{name} is spent, so calls are stopped. To go on, {remedy}")));
        let conversation = if let Spend::Conversation(id) = spend { Some(id) } else { None };
        let notices = warning.into_iter().chain(stop).collect();
        Some(Allowance { setting, conversation, limit_usd, spent_usd, remedy, source, notices })
    }

    fn announce(&self, cx: &Context, envelope: &Envelope, now: Seconds) {
        let Allowance { setting, conversation, limit_usd, spent_usd, .. } = *self;
        if let Some((kind, text)) = self.notices.last().cloned()
            && cx.warn(conversation, kind, text.clone(), now)
        {
            let (tenant, run) = (cx.records.tenant.clone(), envelope.caller.run.clone());
            let alert = Alert { text, kind, setting, tenant, conversation, spent_usd, limit_usd, run };
            cx.host.notify(Event::Alert(alert));
        }
    }
}
