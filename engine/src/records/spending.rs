//! What has been spent, by the calls in the store and those that still wait for it.

use longhaul_providers::{Seconds, Usd};
use longhaul_store::{CallId, ConversationId, Purpose, Result, Spend};

use super::conversations::Conversations;
use super::journal::Charge;
use super::tenant::Records;

const DEEPEST_SUB_AGENT: usize = 32;

pub struct Spending<'a>(pub &'a Records);

impl Spending<'_> {
    pub fn spent(&self, spend: Spend) -> Result<Usd> {
        let waiting = self.0.journal.lock().charges.clone();
        let counted = waiting
            .into_iter()
            .filter(|(_, charge)| self.counts(charge, spend));
        let (calls, usd): (Vec<CallId>, Vec<Usd>) =
            counted.map(|(id, charge)| (id, charge.usd)).unzip();
        Ok(self.0.ask(|tenant| tenant.spent_without(spend, &calls))? + usd.into_iter().sum())
    }

    /// The conversation whose budget covers this one: itself, unless it is a sub-agent or a side call.
    pub fn payer(&self, id: ConversationId) -> ConversationId {
        let conversations = Conversations(self.0);
        let snapshot = |id| {
            conversations
                .cached(id)
                .or_else(|| conversations.snapshot(id).ok()?)
        };
        let ancestors = std::iter::successors(Some(id), |id| snapshot(*id)?.conversation.serves());
        ancestors.take(DEEPEST_SUB_AGENT).last().unwrap_or(id)
    }

    /// Counts a keep-warm call before it is made, if what has been spent `since` leaves room for it under `cap`.
    /// Its row must follow, under the id that this returns.
    pub fn reserve_keep_warm(
        &self,
        usd: Usd,
        at: Seconds,
        since: Seconds,
        cap: Usd,
    ) -> Result<Option<CallId>> {
        let _alone = self.0.reserving.lock();
        let id = (self.spent(Spend::KeepWarmSince(since))? + usd <= cap).then(CallId::random);
        let charge = Charge {
            conversation: None,
            at,
            purpose: Purpose::KeepWarm,
            subscription: true,
            usd,
        };
        self.0
            .journal
            .lock()
            .charges
            .extend(id.map(|id| (id, charge)));
        Ok(id)
    }

    fn counts(&self, charge: &Charge, spend: Spend) -> bool {
        match spend {
            Spend::Conversation(id) => {
                !charge.subscription && charge.conversation.is_some_and(|it| self.payer(it) == id)
            }
            Spend::Since(since) => !charge.subscription && charge.at >= since,
            Spend::KeepWarmSince(since) => {
                charge.purpose == Purpose::KeepWarm && charge.at >= since
            }
        }
    }
}
