//! What was said before a harness compacted its own history, which no later request holds.

use std::collections::{HashMap, HashSet};

use longhaul_providers::{Api, Seconds};

use super::{Passage, Speaker};
use crate::ledger::select_calls_of;
use crate::sql::{Db, Row};
use crate::{CallId, ConversationId, Purpose, Result, Tenant};

/// A passage of the dialogue, and where its text is.
#[derive(Clone, Debug)]
pub struct DialoguePassage {
    /// As in [`super::TermMatches`].
    pub item: u64,
    pub by_user: bool,
    pub at: Seconds,
    conversation: ConversationId,
    hash: u64,
    piece: u64,
    api: Api,
}

impl Tenant {
    /// The dialogue of the one branch that leads to the step with this fingerprint, in order. It never changes, unless text is
    /// purged. `None` until that step has been indexed.
    pub fn dialogue_until(
        &self,
        lineage: &[ConversationId],
        step: u64,
    ) -> Result<Option<Vec<DialoguePassage>>> {
        let ids = Vec::from_iter(lineage.iter().map(|id| id.0));
        let is_indexed = format!(
            "SELECT p.id FROM calls c CROSS JOIN pieces p
             WHERE c.tenant = $1 AND c.conversation {} AND c.step = $3
             AND p.tenant = $1 AND p.conversation = c.conversation AND p.id = c.request
             AND p.searchable = 1 LIMIT 1",
            self.dialect().in_list("$2")
        );
        let select = format!(
            "SELECT sent_by, item, speaker, at, conversation, hash, piece, api FROM passages
             WHERE tenant = $1 AND conversation {}
             AND speaker IN ('user', 'assistant') AND sent_by IS NOT NULL ORDER BY id",
            self.dialect().in_list("$2")
        );
        self.read_urgently(|db| {
            if db
                .query(&is_indexed, params![self.name(), ids, step])?
                .is_empty()
            {
                return Ok(None);
            }
            let calls = self.calls_until(db, &ids, step)?;
            let rows = db.rows(&select, params![self.name(), ids], |row| {
                Ok((row.take()?, DialoguePassage::read(row)?))
            })?;
            let mut seen = HashSet::new();
            let ours = rows
                .into_iter()
                .filter(|(call, spoken)| calls.contains(call) && seen.insert(spoken.hash));
            Ok(Some(ours.map(|(_, spoken)| spoken).collect()))
        })
    }

    /// The calls of that step and of all that lead to it, and the harness's requests for a summary after them.
    fn calls_until(
        &self,
        db: &mut Db,
        conversations: &[u64],
        last: u64,
    ) -> Result<HashSet<CallId>> {
        let select = select_calls_of(self.dialect(), "id, step, parent_step, purpose", "TRUE");
        let read = |row: &mut Row| Ok((row.take()?, row.take()?, row.take()?, row.take()?));
        let calls: Vec<(CallId, Option<u64>, Option<u64>, Purpose)> =
            db.rows(&select, params![self.name(), conversations.to_vec()], read)?;
        let parents: HashMap<u64, u64> = calls
            .iter()
            .filter_map(|(_, step, parent, _)| step.zip(*parent))
            .collect();
        let mut steps = HashSet::new();
        let mut next = Some(last);
        while let Some(step) = next
            && steps.insert(step)
        {
            next = parents.get(&step).copied();
        }
        let mut ours = HashSet::new();
        let mut is_on_branch = false;
        for (call, step, _, purpose) in calls {
            is_on_branch = step.map_or(is_on_branch, |step| steps.contains(&step));
            if is_on_branch && (step.is_some() || purpose == Purpose::Compaction) {
                ours.insert(call);
            }
        }
        Ok(ours)
    }

    /// The text of each. It is empty where it has gone, or may be a tool's or the harness's under the user's role.
    pub fn texts_of(&self, spoken: &[&DialoguePassage]) -> Result<Vec<String>> {
        self.read_urgently(|db| {
            let mut texts = Vec::new();
            for group in spoken.chunk_by(|one, next| one.conversation == next.conversation) {
                let roots = group.iter().map(|spoken| spoken.piece).collect();
                let pieces = self.pieces_under(db, group[0].conversation, roots)?;
                for spoken in group {
                    let message = self
                        .concatenate(db, &pieces, spoken.piece)?
                        .unwrap_or_default();
                    let mut passages = Passage::in_message(spoken.api, &message).into_iter();
                    let passage = passages
                        .find(|passage| passage.hash == spoken.hash && passage.is_speaker_certain);
                    texts.push(passage.map(|passage| passage.text).unwrap_or_default());
                }
            }
            Ok(texts)
        })
    }
}

impl DialoguePassage {
    fn read(row: &mut Row) -> Result<DialoguePassage> {
        Ok(DialoguePassage {
            item: row.take()?,
            by_user: row.take::<Speaker>()? == Speaker::User,
            at: row.take()?,
            conversation: row.take()?,
            hash: row.take()?,
            piece: row.take()?,
            api: row.take()?,
        })
    }
}
