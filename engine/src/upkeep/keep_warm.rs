//! Renews the provider's cache during a pause.

use longhaul_providers::catalogue::CacheStyle;
use longhaul_providers::{Seconds, Seller, Usd, own};
use longhaul_store::{Call, CallId, Purpose, Spend};

use super::{Held, OwnCall, Progress};
use crate::answer::Answer;
use crate::circumstances::Circumstances;

/// The daily cap covers the last 24 hours.
const DAY: Seconds = 86_400.0;

#[derive(Default)]
pub struct Renewal {
    /// The id under which the call counts against the cap until its row is written.
    pub reserved: Option<CallId>,
    /// The cache is now warm for another lifetime. After any failure there are no more calls.
    pub is_warm: bool,
}

/// Whether it is turned on, the agent is open and has not renewed the cache itself in this pause, and the daily cap has room for one more call.
pub fn is_allowed(held: &Held, circumstances: &Circumstances) -> bool {
    let (cx, policy) = (&held.cx, &held.request.policy.cache);
    let has_exited = || held.request.envelope.caller.run.as_ref().is_some_and(|run| cx.host.has_run_ended(run));
    let has_room = |spent: Usd| spent.dollars() + expected_usd(held, circumstances) <= policy.keep_warm_daily_usd;
    let is_clients_job = held.state().sent.as_ref().is_some_and(|sent| sent.at > held.request.envelope.at);
    policy.keep_warm
        && !is_clients_job
        && !has_exited()
        && cx.records.spent(Spend::KeepWarmSince(circumstances.now - DAY)).is_ok_and(has_room)
}

fn expected_usd(held: &Held, circumstances: &Circumstances) -> f64 {
    let tokens = held.state().sent.as_ref().map_or(0, |sent| sent.tokens);
    circumstances.billed_model().prices.map_or(0.0, |prices| prices.rates_at(tokens).read * tokens as f64 / 1e6)
}

impl Renewal {
    pub fn advance(&mut self, held: &Held, now: Seconds) -> Progress {
        self.reserved.is_none().then(|| self.begin(held, now)).flatten().map_or(Progress::Done, Progress::Call)
    }

    fn begin(&mut self, held: &Held, now: Seconds) -> Option<OwnCall> {
        let (records, circumstances) = (&held.cx.records, held.circumstances(now));
        let (cache, key) = (circumstances.model.cache, format!("keep-warm/{}", held.position.id()));
        records.ask(|tenant| tenant.claim(&key, now, now + cache.lifetime / 2.0)).ok().filter(|is_ours| *is_ours)?;
        let (envelope, forwarded) = (&held.request.envelope, held.forwarded()?);
        let body = match envelope.first_party && envelope.seller != Seller::Bedrock {
            true => own::keep_warm(&forwarded, cache.style == CacheStyle::Breakpoints)?,
            false => own::keep_warm_elsewhere(&forwarded)?,
        };
        let (usd, cap) = (expected_usd(held, &circumstances), held.request.policy.cache.keep_warm_daily_usd);
        self.reserved = Some(records.reserve_keep_warm(usd.into(), now, now - DAY, cap.into()).ok()??);
        Some(held.own_call(Purpose::KeepWarm, body))
    }

    pub fn on_reply(&mut self, held: &mut Held, answer: &Answer, row: &Call) {
        held.keep_warm_usd += row.usd.unwrap_or_default().dollars();
        if !answer.is_refused() && answer.status.is_some() {
            held.note_renewal(row.at);
            // A call that missed shows that the cache does not last as we thought, and another would miss too.
            self.is_warm = row.usage.is_some_and(|usage| usage.read() * 2 > usage.prompt());
        }
    }
}
