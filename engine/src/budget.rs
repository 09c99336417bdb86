//! Spending limits. Calls on a subscription do not count, and are never stopped.

use longhaul_config::{Budget, Source};
use longhaul_providers::{Seconds, Usd};
use longhaul_store::{ConversationId, Spend};
use longhaul_strategies::words::{dollars, percent};
use serde::Serialize;

use crate::context::TenantContext;
use crate::host::{Alert, Event};
use crate::request::Envelope;

/// The budget that is spent.
#[derive(Clone, Debug, PartialEq)]
pub enum Overspent {
    Setting(&'static str),
    /// A setting that this variable has given, so that a change to the file would do nothing.
    Variable(String),
    /// A tenant's own daily budget, which takes the place of the setting.
    Tenant,
}

/// A tenant's budgets.
pub fn limits(cx: &TenantContext) -> Budget {
    Budget {
        daily_usd: cx.records.daily_budget().or(cx.settings.budget.daily_usd),
        ..cx.settings.budget.clone()
    }
}

/// One budget, and how much of it is spent.
#[derive(Serialize)]
pub struct BudgetStatus {
    pub setting: &'static str,
    /// `None` for a daily budget.
    pub conversation: Option<ConversationId>,
    pub limit_usd: Usd,
    pub spent_usd: Usd,
    pub stage: Stage,
    /// The variable, or the place in the file, that its limit came from.
    pub set_by: String,
    /// How to raise it.
    pub remedy: String,
    #[serde(skip)]
    source: Overspent,
    /// The kind and the text of each notice that holds now, the gravest last.
    #[serde(skip)]
    pub notices: Vec<(&'static str, String)>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Within,
    /// Past `warn_at`.
    Near,
    Spent,
}

/// A budget whose spend the store cannot tell is left out.
pub fn budget_statuses(
    cx: &TenantContext,
    conversation: Option<ConversationId>,
    now: Seconds,
) -> Vec<BudgetStatus> {
    let budget = &cx.settings.budget;
    let of_conversation = conversation
        .zip(budget.conversation_usd)
        .and_then(|(id, usd)| {
            BudgetStatus::of(
                cx,
                Some("budget.conversation_usd"),
                usd,
                Spend::Conversation(cx.spending().payer(id)),
                "this conversation",
            )
        });
    let own = cx.records.daily_budget().map(|usd| (usd, None));
    let daily = own.or(budget.daily_usd.map(|usd| (usd, Some("budget.daily_usd"))));
    let of_day = daily.and_then(|(usd, setting)| {
        let day = cx.host.day(now);
        BudgetStatus::of(cx, setting, usd, Spend::Since(day.start), &day.name)
    });
    of_conversation.into_iter().chain(of_day).collect()
}

/// Tells of each budget that is nearly or wholly spent, and fails for the latter.
pub fn check(
    cx: &TenantContext,
    envelope: &Envelope,
    conversation: Option<ConversationId>,
    now: Seconds,
) -> Result<(), Overspent> {
    if envelope.subscription {
        return Ok(());
    }
    let statuses = budget_statuses(cx, conversation, now);
    for status in &statuses {
        status.announce(cx, envelope, now);
    }
    match statuses
        .into_iter()
        .find(|status| status.stage == Stage::Spent)
    {
        Some(spent) => Err(spent.source),
        None => Ok(()),
    }
}

impl BudgetStatus {
    /// Without a `setting`, it is the tenant's own.
    fn of(
        cx: &TenantContext,
        setting: Option<&'static str>,
        limit_usd: f64,
        spend: Spend,
        whose: &str,
    ) -> Option<BudgetStatus> {
        let Budget {
            warn_at,
            ref sources,
            ..
        } = cx.settings.budget;
        let spent_usd = cx.spending().spent(spend).ok()?;
        let (source, set_by, remedy) = match setting.map(|name| (name, sources.get(name))) {
            Some((_, Some(Source::Variable(variable)))) => {
                let remedy = format!(
                    "raise {variable} where the proxy is started, or run `{variable}=USD longhaul restart`"
                );
                (
                    Overspent::Variable(variable.clone()),
                    variable.clone(),
                    remedy,
                )
            }
            Some((name, place)) => {
                let set_by = format!(
                    "{name} in {}",
                    place.map_or("the settings".to_owned(), Source::to_string)
                );
                (
                    Overspent::Setting(name),
                    set_by.clone(),
                    format!("raise {set_by}, then run `longhaul restart`"),
                )
            }
            None => {
                let command = format!("longhaul --tenant {} tenants budget", cx.records.tenant);
                (
                    Overspent::Tenant,
                    format!("`{command}`"),
                    format!("raise it with `{command} USD`, which needs no restart"),
                )
            }
        };
        let setting = setting.unwrap_or("the tenant's daily budget");
        let name = format!(
            "the budget of {} for {whose} ({setting})",
            dollars(limit_usd)
        );
        let limit_usd = Usd::from(limit_usd);
        let stage = if spent_usd >= limit_usd {
            Stage::Spent
        } else if spent_usd >= limit_usd.times(warn_at) {
            Stage::Near
        } else {
            Stage::Within
        };
        let warning = (stage != Stage::Within).then(|| {
            (
                "budget_warning",
                format!("{} of {name} is spent", percent(warn_at)),
            )
        });
        let stop = (stage == Stage::Spent).then(|| {
            (
                "budget_spent",
                format!("{name} is spent, so calls are stopped. To go on, {remedy}"),
            )
        });
        let conversation = if let Spend::Conversation(id) = spend {
            Some(id)
        } else {
            None
        };
        let notices = warning.into_iter().chain(stop).collect();
        Some(BudgetStatus {
            setting,
            conversation,
            limit_usd,
            spent_usd,
            stage,
            set_by,
            remedy,
            source,
            notices,
        })
    }

    fn announce(&self, cx: &TenantContext, envelope: &Envelope, now: Seconds) {
        let BudgetStatus {
            setting,
            conversation,
            limit_usd,
            spent_usd,
            ..
        } = *self;
        if let Some((kind, text)) = self.notices.last().cloned()
            && cx.warn(conversation, kind, text.clone(), now)
        {
            let tenant = cx.records.tenant.clone();
            let run = envelope.caller.run.clone();
            let alert = Alert {
                text,
                kind,
                setting,
                tenant,
                conversation,
                spent_usd,
                limit_usd,
                run,
            };
            cx.host.notify(Event::Alert(alert));
        }
    }
}
