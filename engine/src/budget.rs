//! Spending limits. Calls on a subscription do not count, and are never stopped.

use longhaul_config::Budget;
use longhaul_providers::Seconds;
use longhaul_store::{ConversationId, Spend};
use longhaul_strategies::words::dollars;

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

/// Fails once a budget is spent. A store that cannot answer stops no call.
pub fn check(
    cx: &Context,
    envelope: &Envelope,
    conversation: Option<ConversationId>,
    now: Seconds,
) -> Result<(), Overspent> {
    if envelope.subscription {
        return Ok(());
    }
    let budget = &cx.settings.budget;
    if let Some((id, usd)) = conversation.zip(budget.conversation_usd) {
        let (source, whose) = (Overspent::Setting("budget.conversation_usd"), "this conversation".to_owned());
        Limit { usd, source, whose, spend: Spend::Conversation(id) }.check(cx, envelope, now)?;
    }
    let own = cx.records.daily_budget().map(|usd| (usd, Overspent::Tenant));
    let Some((usd, source)) = own.or(budget.daily_usd.map(|usd| (usd, Overspent::Setting("budget.daily_usd")))) else {
        return Ok(());
    };
    let day = cx.host.day(now);
    Limit { usd, source, whose: day.name, spend: Spend::Since(day.start) }.check(cx, envelope, now)
}

struct Limit {
    usd: f64,
    source: Overspent,
    whose: String,
    spend: Spend,
}

impl Limit {
    fn check(self, cx: &Context, envelope: &Envelope, now: Seconds) -> Result<(), Overspent> {
        let warn_at = cx.settings.budget.warn_at;
        let spent = cx.records.spent(self.spend).ok().filter(|spent| *spent >= self.usd * warn_at.min(1.0));
        let Some(spent_usd) = spent else { return Ok(()) };
        let setting = if let Overspent::Setting(name) = self.source { name } else { "the tenant's daily budget" };
        let name = format!("the budget of {} for {} ({setting})", dollars(self.usd), self.whose);
        let (kind, text) = match spent_usd < self.usd {
            true => ("budget_warning", format!("{:.0}% of {name} is spent", warn_at * 100.0)),
            false => ("budget_spent", format!("{name} is spent, so calls are stopped")),
        };
        let conversation = if let Spend::Conversation(id) = self.spend { Some(id) } else { None };
        if cx.warn(conversation, kind, text.clone(), now) {
            let (tenant, limit_usd, run) = (cx.records.tenant.clone(), self.usd, envelope.caller.run.clone());
            cx.host.notify(Event::Alert(Alert {
                text,
                kind,
                setting,
                tenant,
                conversation,
                spent_usd,
                limit_usd,
                run,
            }));
        }
        if spent_usd < self.usd { Ok(()) } else { Err(self.source) }
    }
}
