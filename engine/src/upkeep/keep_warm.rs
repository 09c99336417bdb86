//! Renews the provider's cache during a pause.

use longhaul_providers::catalogue::CacheStyle;
use longhaul_providers::{Seconds, Seller, own};
use longhaul_store::{Call, CallId, Purpose};

use super::held::DAY;
use super::held::Held;
use super::own_call::OwnCall;
use super::own_call::Progress;
use crate::answer::Answer;

#[derive(Default)]
pub struct Renewal {
    /// The id under which the call counts against the cap until its row is written.
    pub reserved: Option<CallId>,
    /// The cache is now warm for another lifetime. After any failure there are no more calls.
    pub is_warm: bool,
}

impl Renewal {
    pub fn advance(&mut self, held: &Held, now: Seconds) -> Progress {
        if self.reserved.is_some() {
            return Progress::Done;
        }
        self.begin(held, now).map_or(Progress::Done, Progress::Call)
    }

    fn begin(&mut self, held: &Held, now: Seconds) -> Option<OwnCall> {
        let cx = &held.cx;
        let inputs = held.inputs(now);
        let cache = inputs.model.cache;
        let key = format!("keep-warm/{}", held.position.id());
        let is_ours = cx
            .records
            .ask(|tenant| tenant.claim(&key, now, now + cache.lifetime / 2.0))
            .ok()?;
        if !is_ours {
            return None;
        }
        let envelope = &held.request.envelope;
        let forwarded = held.forwarded()?;
        let body = if envelope.first_party && envelope.seller != Seller::Bedrock {
            own::keep_warm(&forwarded, cache.style == CacheStyle::Breakpoints)?
        } else {
            own::keep_warm_elsewhere(&forwarded)?
        };
        let usd = held.renewal_usd(&inputs);
        let cap = held.request.policy.cache.keep_warm_daily_usd;
        self.reserved = Some(
            cx.spending()
                .reserve_keep_warm(usd.into(), now, now - DAY, cap.into())
                .ok()??,
        );
        Some(held.own_call(Purpose::KeepWarm, body))
    }

    pub fn on_reply(&mut self, held: &mut Held, answer: &Answer, row: &Call) {
        held.keep_warm_usd += row.usd.unwrap_or_default().dollars();
        if !answer.is_refused() && answer.status.is_some() {
            held.note_renewal(row.at);
            // A call that missed shows that the cache does not last as we thought, and another would miss too.
            self.is_warm = row
                .usage
                .is_some_and(|usage| usage.read() * 2 > usage.prompt());
        }
    }
}
