//! Renews the provider's cache during a pause.

use longhaul_providers::catalogue::CacheStyle;
use longhaul_providers::own;
use longhaul_store::{Purpose, Spend};
use parking_lot::Mutex;
use tokio::task::block_in_place;

use super::Held;

const DAY: f64 = 86_400.0;

/// The expected cost of the calls that the ledger does not have yet.
#[derive(Default)]
pub(super) struct InFlight(Mutex<f64>);

/// Whether it is turned on, the agent is open, and the daily cap has room for one more call.
pub(super) fn is_allowed(held: &Held) -> bool {
    let exchange = &held.exchange;
    let has_exited = || {
        let run = exchange.arrival.route.run.as_ref().and_then(|tag| exchange.app().runs.get(&tag.id));
        run.is_some_and(|run| run.is_over())
    };
    exchange.policy.cache.keep_warm && !has_exited() && fits_under_cap(held, expected_usd(held))
}

fn expected_usd(held: &Held) -> f64 {
    let tokens = held.state.sent.as_ref().map_or(0, |sent| sent.tokens);
    held.circumstances().model.prices.map_or(0.0, |prices| prices.rates_at(tokens).read * tokens as f64 / 1e6)
}

/// The cap covers the last 24 hours.
fn fits_under_cap(Held { exchange, .. }: &Held, usd: f64) -> bool {
    let spent = exchange.memory().ask(|tenant| tenant.spent(Spend::KeepWarmSince(exchange.app().clock.now() - DAY)));
    spent.is_some_and(|spent| spent + usd <= exchange.policy.cache.keep_warm_daily_usd)
}

/// Returns whether the cache is now warm for another lifetime. After any failure there are no more calls.
pub(super) async fn renew(held: &mut Held) -> bool {
    let (app, usd) = (held.exchange.app().clone(), block_in_place(|| expected_usd(held)));
    let InFlight(in_flight) = &app.background.keep_warm;
    let is_reserved = block_in_place(|| {
        let mut in_flight = in_flight.lock();
        fits_under_cap(held, *in_flight + usd).then(|| *in_flight += usd).is_some()
    });
    if !is_reserved {
        return false;
    }
    let is_warm = call(held).await;
    block_in_place(|| app.recorder.flush());
    *in_flight.lock() -= usd;
    is_warm
}

async fn call(held: &mut Held) -> bool {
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
