//! What the user has asked of a conversation's memory, as JSON that the store never interprets.

use crate::ids::next_serial;
use crate::sql::{Intent, Row, next_version};
use crate::{ConversationId, Result, Tenant};

impl Tenant {
    /// Replaces it with what `change` makes of it, in one transaction.
    pub fn update_steering(
        &self,
        id: ConversationId,
        change: impl FnOnce(Option<String>) -> Result<String>,
    ) -> Result<()> {
        self.transaction(Intent::Background, |db| {
            let forgotten = self.forgotten_in(db)?;
            if forgotten.has(id) {
                return Ok(());
            }
            // The update changes nothing, but locks the row.
            let lock = "INSERT INTO controls (tenant, conversation, controls) VALUES ($1, $2, '{}')
                        ON CONFLICT (tenant, conversation) DO UPDATE SET controls = controls.controls RETURNING steering";
            let before = db.row(lock, params![self.name(), id], Row::take::<Option<String>>)?.flatten();
            let steering = forgotten.clean_text(&change(before)?);
            self.database.outdate_stamps();
            let update = format!(
            "UPDATE controls SET steering = $3, steering_version = {}
                 WHERE tenant = $1 AND conversation = $2", next_version("steering_version", "$4"));
            db.execute(&update, params![self.name(), id, steering, next_serial()]).map(drop)
        })
    }

    /// Makes all tries at a summary unusable, but for the first `kept`.
    pub fn discard_summaries(&self, id: ConversationId, kept: usize) -> Result<()> {
        let update = "UPDATE summaries SET summary = NULL WHERE tenant = $1 AND conversation = $2 AND number > $3";
        self.transaction(Intent::Background, |db| {
            self.database.outdate_stamps();
            db.execute(update, params![self.name(), id, kept]).map(drop)
        })
    }

    /// That of each steered conversation that this `longhaul run` carried last.
    pub fn steering_in_run(&self, run: &str) -> Result<Vec<(ConversationId, String)>> {
        let select = "SELECT c.id, s.steering FROM controls s CROSS JOIN conversations c
                      WHERE s.tenant = $1 AND s.steering IS NOT NULL AND c.tenant = $1 AND c.id = s.conversation
                      AND c.run = $2 ORDER BY c.started_at";
        self.read(|db| {
            db.rows(select, params![self.name(), run], |row| {
                Ok((row.take()?, row.take()?))
            })
        })
    }
}
