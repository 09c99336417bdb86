//! Removing conversations. Their calls' tokens and dollars stay in the ledger.

use std::ops::ControlFlow;
use std::time::Duration;

use longhaul_providers::Seconds;

use crate::sql::{Db, Erased, Intent};
use crate::{Conversation, ConversationId, Result, Tenant};

/// Lets commits in between two batches.
const PAUSE_BETWEEN_BATCHES: Duration = Duration::from_millis(2);

/// What goes at once when removal starts, so that no request is recognised and no archived one is half there.
const AT_ONCE: [&str; 6] = [
    "DELETE FROM steps WHERE tenant = $1 AND conversation = $2",
    "DELETE FROM revisions WHERE tenant = $1 AND conversation = $2",
    "DELETE FROM pieces WHERE tenant = $1 AND conversation = $2 AND kind = 0",
    "DELETE FROM summaries WHERE tenant = $1 AND conversation = $2",
    "DELETE FROM controls WHERE tenant = $1 AND conversation = $2",
    "DELETE FROM notices WHERE tenant = $1 AND conversation = $2",
];

/// What goes next, a batch at a time and in this order.
const IN_BATCHES: [&str; 3] = [
    "DELETE FROM passages WHERE id IN (SELECT id FROM passages WHERE tenant = $1 AND conversation = $2 LIMIT 500)",
    "DELETE FROM pieces WHERE tenant = $1 AND conversation = $2
     AND id IN (SELECT id FROM pieces WHERE tenant = $1 AND conversation = $2 LIMIT 500)",
    "UPDATE calls SET request = NULL, view = NULL, extras = NULL, break_diff = NULL, error = NULL
     WHERE tenant = $1 AND id IN (
         SELECT id FROM calls WHERE tenant = $1 AND conversation = $2
         AND (request IS NOT NULL OR view IS NOT NULL OR COALESCE(extras, break_diff, error) IS NOT NULL) LIMIT 500)",
];

impl Tenant {
    /// The title calls and the like that were made for a conversation.
    pub fn side_conversations(&self, parent: ConversationId) -> Result<Vec<ConversationId>> {
        let select = "SELECT id FROM conversations WHERE tenant = $1 AND parent = $2 AND side = 1";
        self.read(|db| db.column(select, params![self.name(), parent]))
    }

    /// Removes a conversation now and for good, with the upgrade backups that hold it. Of later writes for it, only
    /// tokens and dollars are kept. Returns false if it was gone already.
    pub fn forget(&self, id: ConversationId) -> Result<bool> {
        let mut ids = vec![id];
        // The harness's own log has the same words, and must not bring them back.
        if let Some(Conversation {
            session: Some(session),
            agent,
            side: false,
            ..
        }) = self.conversation_state(id)?.conversation
        {
            ids.push(ConversationId::of_logged(&session, agent.as_deref()));
            ids.dedup();
        }
        Ok(self.forget_all(&ids)? > 0)
    }

    /// Returns how many were still there.
    pub(crate) fn forget_all(&self, ids: &[ConversationId]) -> Result<u64> {
        let mark =
            "UPDATE conversations SET erased = 1 WHERE tenant = $1 AND id = $2 AND erased = 0";
        let mut removed = 0;
        for &id in ids {
            self.transaction(Intent::Exclusive, |db| {
                self.block_conversation(db, id)?;
                db.execute(mark, params![self.name(), id])
            })?;
            removed += u64::from(self.erase(id, Seconds::MIN)?);
        }
        let ids: Vec<u64> = ids.iter().map(|id| id.0).collect();
        self.database.scrub(Erased::Conversations(&ids))?;
        Ok(removed)
    }

    /// Ends the removals that were interrupted.
    pub(super) fn finish_erasing(&self) -> Result<()> {
        let select = "SELECT id FROM conversations WHERE tenant = $1 AND erased = 1";
        let ids = self.read(|db| db.column(select, params![self.name()]))?;
        ids.into_iter()
            .try_for_each(|id| self.erase(id, Seconds::MIN).map(drop))
    }

    /// Removes a conversation that is marked for it, or has been idle since before `idle_before`. A request that
    /// arrives meanwhile resets `erased`, which ends the removal of one that was only idle.
    pub(super) fn erase(&self, id: ConversationId, idle_before: Seconds) -> Result<bool> {
        self.transaction(Intent::Exclusive, |db| {
            self.start_erasing(db, id, idle_before)
        })?;
        loop {
            match self.transaction(Intent::Exclusive, |db| self.erase_batch(db, id))? {
                ControlFlow::Continue(()) => std::thread::sleep(PAUSE_BETWEEN_BATCHES),
                ControlFlow::Break(erased) => return Ok(erased),
            }
        }
    }

    fn start_erasing(&self, db: &mut Db, id: ConversationId, idle_before: Seconds) -> Result<()> {
        let mark = "UPDATE conversations SET erased = 1, title = '', session = NULL, agent = NULL
                    WHERE tenant = $1 AND id = $2 AND (erased = 1 OR erased = 0 AND kept_from < $3)";
        if db.execute(mark, params![self.name(), id, idle_before])? > 0 {
            for delete in AT_ONCE {
                db.execute(delete, params![self.name(), id])?;
            }
            self.next_generation(db)?;
        }
        Ok(())
    }

    fn erase_batch(&self, db: &mut Db, id: ConversationId) -> Result<ControlFlow<bool>> {
        let tenant = self.name();
        let key = params![tenant, id];
        if db.value(
            "SELECT erased FROM conversations WHERE tenant = $1 AND id = $2",
            key,
        )? != Some(1)
        {
            return Ok(ControlFlow::Break(false));
        }
        let generation = self.next_generation(db)?;
        for statement in IN_BATCHES {
            if db.execute(statement, key)? >= 500 {
                return Ok(ControlFlow::Continue(()));
            }
        }
        let held: Vec<Vec<u8>> = db.column(
            "SELECT content FROM holds WHERE tenant = $1 AND conversation = $2 LIMIT 100",
            key,
        )?;
        if held.is_empty() {
            db.execute(
                "UPDATE conversations SET erased = 2 WHERE tenant = $1 AND id = $2",
                key,
            )?;
            return Ok(ControlFlow::Break(true));
        }
        for content in &held {
            for path in self.release_content(db, id, content)? {
                self.note_file_change(db, generation, &path)?;
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Ends a hold. The last one takes the content with it, and returns the paths of its files.
    fn release_content(
        &self,
        db: &mut Db,
        holder: ConversationId,
        content: &[u8],
    ) -> Result<Vec<String>> {
        let tenant = self.name();
        let release = "DELETE FROM holds WHERE tenant = $1 AND content = $2 AND conversation = $3";
        db.execute(release, params![tenant, content, holder])?;
        let delete = "DELETE FROM contents WHERE tenant = $1 AND name = $2
                      AND NOT EXISTS (SELECT 1 FROM holds WHERE tenant = $1 AND content = $2)";
        if db.execute(delete, params![tenant, content])? == 0 {
            return Ok(Vec::new());
        }
        db.column(
            "DELETE FROM files WHERE tenant = $1 AND content = $2 RETURNING path",
            params![tenant, content],
        )
    }
}
