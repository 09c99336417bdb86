//! The holdout: a trial in which a share of new conversations is only observed.

use longhaul_providers::{Seconds, Usd, mix};
use serde::{Deserialize, Serialize};

use crate::sql::Row;
use crate::{Conversation, ConversationId, Result, Tenant};

/// A conversation's arm follows from this and its id, so replicas and reports agree on it without storing it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub share: f64,
    pub since: Seconds,
    /// `None` while it runs.
    pub until: Option<Seconds>,
}

impl Trial {
    /// The key of the newest one among a tenant's facts.
    pub const FACT: &str = "holdout";

    /// What follows the `last` one under this setting: another share starts a new trial, and zero ends it.
    pub fn after(last: Option<Trial>, share: f64, now: Seconds) -> Option<Trial> {
        match last {
            _ if share == 0.0 => last.map(|trial| Trial {
                until: trial.until.or(Some(now)),
                ..trial
            }),
            Some(running @ Trial { until: None, .. }) if running.share == share => Some(running),
            _ => Some(Trial {
                share,
                since: now,
                until: None,
            }),
        }
    }

    /// Whether it is only observed now. A sub-agent or a fork goes with its parent.
    pub fn holds_out(&self, conversation: &Conversation) -> bool {
        self.until.is_none()
            && conversation.started_at >= self.since
            && self.draws(conversation.parent.unwrap_or(conversation.id))
    }

    /// Whether the lot of this conversation, and its children's, is to be held out.
    pub fn draws(&self, id: ConversationId) -> bool {
        (mix(0, id.0) as f64) < self.share * u64::MAX as f64
    }
}

/// One conversation's calls during a trial.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Participant {
    pub id: ConversationId,
    pub parent: Option<ConversationId>,
    /// Replies that ended a turn.
    pub turns: u64,
    /// The agent's calls, without ours.
    pub steps: u64,
    pub unpriced_calls: u64,
    pub subscription_calls: u64,
    /// With our own calls.
    pub usd: f64,
}

impl Tenant {
    /// The newest one.
    pub fn trial(&self) -> Result<Option<Trial>> {
        Ok(self
            .fact(Trial::FACT)?
            .map(|json| serde_json::from_str(&json))
            .transpose()?)
    }

    pub fn participants(&self, trial: &Trial) -> Result<Vec<Participant>> {
        let select = "SELECT c.id, c.parent,
                             SUM(CASE WHEN k.purpose = 'step' AND k.stop = 'end_turn' THEN 1 ELSE 0 END),
                             SUM(CASE WHEN k.purpose = 'step' AND k.status = 200 THEN 1 ELSE 0 END),
                             COUNT(*) - COUNT(k.usd), SUM(k.subscription), SUM(k.usd)
                      FROM conversations c JOIN calls k ON k.tenant = c.tenant AND k.conversation = c.id
                      WHERE c.tenant = $1 AND c.erased = 0 AND c.active_at >= $2 AND c.started_at >= $2 AND c.side = 0
                      AND k.at < $3 GROUP BY c.id, c.parent";
        let read = |row: &mut Row| {
            Ok(Participant {
                id: row.take()?,
                parent: row.take()?,
                turns: row.take()?,
                steps: row.take()?,
                unpriced_calls: row.take()?,
                subscription_calls: row.take()?,
                usd: row.or_default::<Usd>()?.dollars(),
            })
        };
        let until = trial.until.unwrap_or(super::Period::ALL.to);
        self.read(|db| db.rows(select, params![self.name(), trial.since, until], read))
    }
}
