//! Spending limits. Calls on a subscription do not count, and are never stopped.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderValue, Method, header};
use longhaul_config::Budget;
use longhaul_providers::Seconds;
use longhaul_store::{ConversationId, Spend};
use longhaul_strategies::words::dollars;
use serde::Serialize;

use crate::reports::dates::{local, midnight};
use crate::storage::memory::Memory;
use crate::traffic::app::App;
use crate::traffic::request::Arrival;
use crate::upstream::failure::Failure;

const WEBHOOK_PATIENCE: Duration = Duration::from_secs(15);
/// How long the store remembers that a webhook was called, across restarts and replicas.
const ALERT_MEMORY: Seconds = 30.0 * 86_400.0;

/// Stands for the setting where the limit is a tenant's own.
const TENANT_BUDGET: &str = "the tenant's daily budget";

/// A tenant's budgets.
pub fn limits(app: &App, memory: &Memory) -> Budget {
    Budget { daily_usd: memory.daily_budget().or(app.config.budget.daily_usd), ..app.config.budget.clone() }
}

/// What a budget covers.
#[derive(Clone, Copy)]
enum Scope {
    Conversation(ConversationId),
    Today,
}

/// The body of a webhook call. Chat services show `text`.
#[derive(Serialize)]
struct Alert {
    text: String,
    kind: &'static str,
    setting: &'static str,
    tenant: String,
    conversation: Option<ConversationId>,
    spent_usd: f64,
    limit_usd: f64,
}

/// Fails once a budget is spent. Without budgets it does nothing, and a store that cannot answer stops no call.
pub fn check(arrival: &Arrival, conversation: Option<ConversationId>) -> Result<(), Failure> {
    let budget = limits(&arrival.app, &arrival.memory);
    let of_conversation = conversation.map(Scope::Conversation).zip(budget.conversation_usd);
    let of_today = budget.daily_usd.map(|limit| (Scope::Today, limit));
    let mut applying = of_conversation.into_iter().chain(of_today).filter(|_| !arrival.route.subscription);
    applying.try_for_each(|(scope, limit)| check_one(arrival, scope, limit, budget.warn_at))
}

fn check_one(Arrival { app, memory, .. }: &Arrival, scope: Scope, limit: f64, warn_at: f64) -> Result<(), Failure> {
    let today = || local(app.clock.now()).date();
    let (spend, setting, conversation) = match scope {
        Scope::Conversation(id) => (Spend::Conversation(id), "budget.conversation_usd", Some(id)),
        Scope::Today if memory.daily_budget().is_some() => (Spend::Since(midnight(today())), TENANT_BUDGET, None),
        Scope::Today => (Spend::Since(midnight(today())), "budget.daily_usd", None),
    };
    let spent = || memory.ask(|tenant| tenant.spent(spend));
    if spent().is_none_or(|spent| spent < limit * warn_at.min(0.5)) {
        return Ok(());
    }
    // Near the limit, the rows that wait to be written matter too.
    app.recorder.flush();
    let Some(spent) = spent().filter(|spent| *spent >= limit * warn_at.min(1.0)) else { return Ok(()) };
    let whose = conversation.map_or_else(|| format!("for {}", today()), |_| "for this conversation".to_owned());
    let name = format!("the budget of {} {whose} ({setting})", dollars(limit));
    let (kind, text) = match spent < limit {
        true => ("budget_warning", format!("{:.0}% of {name} is spent", warn_at * 100.0)),
        false => ("budget_spent", format!("{name} is spent, so calls are stopped")),
    };
    if app.warn(&memory.name, conversation, kind, text.clone()) {
        let tenant = memory.name.clone();
        call_webhook(app, Alert { text, kind, setting, tenant, conversation, spent_usd: spent, limit_usd: limit });
    }
    match setting {
        _ if spent < limit => Ok(()),
        TENANT_BUDGET => Err(Failure::OverTenantBudget),
        _ => Err(Failure::OverBudget { setting }),
    }
}

fn call_webhook(app: &Arc<App>, mut alert: Alert) {
    let Some(url) = app.config.budget.webhook.as_ref().and_then(|url| url.parse().ok()) else { return };
    let subject = alert.conversation.map(|id| format!("conversation {id}: ")).unwrap_or_default();
    alert.text = format!("longhaul: {subject}{}", alert.text);
    let (app, now) = (app.clone(), app.clock.now());
    tokio::spawn(async move {
        let key = format!("alert/{}", alert.text);
        let claim = || app.memory(&alert.tenant).ask(|tenant| tenant.claim(&key, now, now + ALERT_MEMORY));
        if tokio::task::block_in_place(claim) == Some(false) {
            return;
        }
        let headers = HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let body = serde_json::to_vec(&alert).unwrap_or_default();
        let sent = app.client.send("budget.webhook", Method::POST, url, headers, body.into());
        let problem = match tokio::time::timeout(WEBHOOK_PATIENCE, sent).await {
            Ok(Ok(reply)) if reply.status().is_success() => return,
            Ok(Ok(reply)) => format!("it answered {}", reply.status()),
            Ok(Err(failure)) => failure.to_string(),
            Err(_) => "it did not answer".to_owned(),
        };
        app.warn(&alert.tenant, None, "webhook_failed", format!("the budget webhook failed: {problem}"));
    });
}
