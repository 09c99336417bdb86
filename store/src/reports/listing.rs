//! Conversations with what their calls add up to, a page at a time.

use std::collections::HashMap;

use longhaul_providers::{Seconds, Usd};
use serde::Serialize;

use super::OWNER;
use crate::conversations::{CONVERSATION_COLUMNS, read};
use crate::ledger::{self, CALL_COLUMNS};
use crate::rollups::sum_columns;
use crate::sql::Db;
use crate::{Call, Conversation, ConversationId, Purpose, Result, Sums, Tenant};

/// A title call comes at most this many seconds before its conversation's first.
const TITLE_LEAD: f64 = 600.0;

/// Which conversations to list. Forgotten and expired ones never are.
#[derive(Clone, Debug)]
pub struct Selection {
    pub limit: usize,
    /// Title and routing calls are rows of their own, and not in the sums of what they served.
    pub with_side: bool,
    /// `None` for all.
    pub among: Option<Vec<ConversationId>>,
}

impl Selection {
    pub fn newest(limit: usize, with_side: bool) -> Selection {
        Selection {
            limit,
            with_side,
            among: None,
        }
    }
}

/// A conversation, with what its calls add up to.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Listing {
    pub id: ConversationId,
    pub parent: Option<ConversationId>,
    pub title: String,
    pub harness: String,
    pub project: Option<String>,
    pub session: Option<String>,
    pub run: Option<String>,
    pub side: bool,
    pub started_at: Seconds,
    pub active_at: Seconds,
    /// The client's calls. `calls` counts ours too.
    pub requests: u64,
    /// Some of its dollars are API-equivalent, not spend.
    pub subscription: bool,
    #[serde(flatten)]
    pub sums: Sums,
    pub spend: Paid,
    /// The calls on a subscription, in API-equivalent dollars.
    pub equivalent: Paid,
    /// The newest step's model, prompt size and window.
    pub model: Option<String>,
    pub prompt_tokens: Option<u64>,
    pub window: Option<u64>,
    /// The call that those are of.
    #[serde(skip)]
    pub newest: Option<Call>,
}

/// Dollars are those of the priced calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Paid {
    pub calls: u64,
    pub unpriced_calls: i64,
    pub estimated_calls: u64,
    pub usd: Usd,
    pub direct_usd: Usd,
}

impl Listing {
    fn without_calls(conversation: Conversation) -> Listing {
        let Conversation {
            id,
            parent,
            title,
            harness,
            project,
            session,
            run,
            side,
            started_at,
            active_at,
            ..
        } = conversation;
        Listing {
            id,
            parent,
            title,
            harness,
            project,
            session,
            run,
            side,
            started_at,
            active_at,
            requests: 0,
            subscription: false,
            sums: Sums::default(),
            spend: Paid::default(),
            equivalent: Paid::default(),
            model: None,
            prompt_tokens: None,
            window: None,
            newest: None,
        }
    }

    fn add(&mut self, subscription: bool, sums: Sums) {
        let paid = if subscription {
            &mut self.equivalent
        } else {
            &mut self.spend
        };
        paid.calls += sums.calls;
        paid.unpriced_calls += sums.unpriced_calls;
        paid.estimated_calls += sums.estimated_calls;
        paid.usd += sums.usd;
        paid.direct_usd += sums.direct_usd;
        self.subscription |= subscription;
        self.sums += sums;
    }
}

type ById<'a> = HashMap<Option<ConversationId>, &'a mut Listing>;

impl Tenant {
    /// The conversations that were active last, newest first, with title and routing calls as rows of their own.
    pub fn conversations(&self, limit: usize) -> Result<Vec<Listing>> {
        self.listings(&Selection::newest(limit, true))
    }

    /// Newest first.
    pub fn listings(
        &self,
        Selection {
            limit,
            with_side,
            among,
        }: &Selection,
    ) -> Result<Vec<Listing>> {
        let select = format!(
            "SELECT {CONVERSATION_COLUMNS} FROM conversations c WHERE tenant = $1 AND erased = 0 AND side <= $2
             AND (CAST($3 AS BIGINT) = 0 OR id {})
             ORDER BY active_at DESC, id LIMIT $5",
            self.dialect().in_list("$4")
        );
        let ids: Vec<u64> = among.iter().flatten().map(|id| id.0).collect();
        let limit = (*limit).min(i32::MAX as usize);
        self.read(|db| {
            let found = db.rows(
                &select,
                params![self.name(), with_side, among.is_some(), ids, limit],
                read,
            )?;
            self.add_up(db, found, !with_side)
        })
    }

    pub fn listing(&self, conversation: Conversation) -> Result<Option<Listing>> {
        self.read(|db| Ok(self.add_up(db, vec![conversation], true)?.pop()))
    }

    fn add_up(
        &self,
        db: &mut Db,
        conversations: Vec<Conversation>,
        adds_side: bool,
    ) -> Result<Vec<Listing>> {
        let ids: Vec<u64> = conversations
            .iter()
            .map(|conversation| conversation.id.0)
            .collect();
        let since = conversations
            .iter()
            .map(|conversation| conversation.started_at - TITLE_LEAD)
            .reduce(f64::min);
        let mut listings: Vec<_> = conversations
            .into_iter()
            .map(Listing::without_calls)
            .collect();
        let mut by_id: ById = listings
            .iter_mut()
            .map(|listing| (Some(listing.id), listing))
            .collect();
        self.add_own_calls(db, &ids, &mut by_id)?;
        self.add_newest_step(db, &ids, &mut by_id)?;
        if adds_side && let Some(since) = since {
            self.add_side_calls(db, since, &mut by_id)?;
        }
        Ok(listings)
    }

    fn add_own_calls(&self, db: &mut Db, ids: &[u64], by_id: &mut ById) -> Result<()> {
        let select = format!(
            "SELECT conversation, purpose, subscription, {} FROM conversation_sums WHERE tenant = $1
             AND conversation {}",
            sum_columns!(),
            self.dialect().in_list("$2")
        );
        for mut found in db.query(&select, params![self.name(), ids[..]])? {
            let Some(listing) = by_id.get_mut(&found.take()?) else {
                continue;
            };
            let purpose = found.take::<Purpose>()?;
            let subscription = found.take()?;
            let sums = Sums::read(&mut found)?;
            listing.requests += if purpose.is_own() { 0 } else { sums.calls };
            listing.add(subscription, sums);
        }
        Ok(())
    }

    fn add_newest_step(&self, db: &mut Db, ids: &[u64], by_id: &mut ById) -> Result<()> {
        let newest = format!(
            "SELECT {CALL_COLUMNS} FROM calls WHERE tenant = $1 AND id IN (
             SELECT COALESCE(
                 (SELECT id FROM calls WHERE tenant = $1 AND conversation = wanted.value
                  AND purpose = 'step' AND status = 200 ORDER BY at DESC, serial DESC LIMIT 1),
                 (SELECT id FROM calls WHERE tenant = $1 AND conversation = wanted.value
                  ORDER BY at DESC, serial DESC LIMIT 1))
             FROM {} AS wanted)",
            self.dialect().list_table("$2")
        );
        for call in db.rows(&newest, params![self.name(), ids[..]], ledger::read)? {
            let Some(listing) = by_id.get_mut(&call.conversation) else {
                continue;
            };
            listing.model = Some(call.model.clone());
            listing.prompt_tokens = call.usage.map(|usage| usage.prompt());
            listing.window = call.window;
            listing.newest = Some(call);
        }
        Ok(())
    }

    fn add_side_calls(&self, db: &mut Db, since: f64, by_id: &mut ById) -> Result<()> {
        let select = format!(
            "SELECT {OWNER}, subscription, {}
             FROM conversations c JOIN conversation_sums s ON s.tenant = c.tenant AND s.conversation = c.id
             WHERE c.tenant = $1 AND c.erased = 0 AND c.active_at >= $2 AND c.side = 1",
            sum_columns!()
        );
        for mut side in db.query(&select, params![self.name(), since])? {
            if let Some(listing) = by_id.get_mut(&side.take()?) {
                listing.add(side.take()?, Sums::read(&mut side)?);
            }
        }
        Ok(())
    }
}
