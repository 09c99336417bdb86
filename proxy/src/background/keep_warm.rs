//! Renews the provider's cache during a pause.

use longhaul_providers::catalogue::CacheStyle;
use longhaul_providers::own;
use longhaul_store::{Purpose, Spend};
use tokio::task::block_in_place;

use super::Held;

const DAY: f64 = 86_400.0;

/// Whether it is turned on, the agent is open, and the last 24 hours have left room under the daily cap for one more call.
pub(super) fn is_allowed(held: &Held) -> bool {
    let (exchange, circumstances) = (&held.exchange, held.circumstances());
    let policy = &exchange.policy.cache;
    let spent = || exchange.memory().ask(|tenant| tenant.spent(Spend::KeepWarmSince(circumstances.now - DAY)));
    let tokens = held.state.sent.as_ref().map_or(0, |sent| sent.tokens);
    let next = circumstances.model.prices.map_or(0.0, |prices| prices.rates_at(tokens).read * tokens as f64 / 1e6);
    let has_exited = || {
        let run = exchange.arrival.route.run.as_ref().and_then(|tag| exchange.app().runs.get(&tag.id));
        run.is_some_and(|run| run.is_over())
    };
    policy.keep_warm && !has_exited() && spent().is_some_and(|spent| spent + next <= policy.keep_warm_daily_usd)
}

/// Returns whether the cache is now warm for another lifetime. After any failure there are no more calls.
pub(super) async fn renew(held: &mut Held) -> bool {
    let (exchange, circumstances) = (held.exchange.clone(), block_in_place(|| held.circumstances()));
    let (now, cache) = (circumstances.now, circumstances.model.cache);
    let can_prewarm = cache.style == CacheStyle::Breakpoints && exchange.arrival.route.first_party;
    let body = block_in_place(|| {
        let key = format!("keep-warm/{}", held.position.conversation.id);
        exchange
            .memory()
            .ask(|tenant| tenant.claim(&key, now, now + cache.lifetime / 2.0))
            .filter(|is_ours| *is_ours)?;
        own::keep_warm(&held.forwarded()?, can_prewarm)
    });
    let Some(body) = body else { return false };
    let (answer, row) = held.make(held.own_call(Purpose::KeepWarm, body)).await;
    held.keep_warm_usd += row.usd.unwrap_or(0.0);
    held.state.charge(row.usd.unwrap_or(0.0));
    if answer.is_refused() {
        return false;
    }
    held.note_renewal(now);
    // A call that missed shows that the cache does not last as we thought, and another would miss too.
    row.usage.is_some_and(|usage| usage.read() * 2 > usage.prompt())
}
