//! Every try at a summary.

use crate::sql::{Intent, Json, Row};
use crate::{ConversationId, Result, SummaryAttempt, Tenant};

impl Tenant {
    pub fn add_summary(&self, attempt: &SummaryAttempt) -> Result<()> {
        let insert = "INSERT INTO summaries (tenant, conversation, number, at, reason, method, verdict, findings, usd,
                                             tokens_before, tokens_after, text, summary)
                      VALUES ($1, $2,
                              (SELECT COALESCE(MAX(number), 0) + 1 FROM summaries
                               WHERE tenant = $1 AND conversation = $2),
                              $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)";
        self.transaction(Intent::Background, |db| {
            let forgotten = self.forgotten_in(db)?;
            if forgotten.has(attempt.conversation) {
                return Ok(());
            }
            let findings: Vec<String> = attempt
                .findings
                .iter()
                .map(|finding| forgotten.clean_text(finding))
                .collect();
            let findings = Json(&findings);
            let text = forgotten.clean_text(&attempt.text);
            let summary = attempt
                .summary
                .as_ref()
                .map(|json| forgotten.clean_text(json));

            let tenant = self.name();
            let values = params![
                tenant,
                attempt.conversation,
                attempt.at,
                attempt.reason,
                attempt.method,
                attempt.verdict,
                findings,
                attempt.usd,
                attempt.tokens_before,
                attempt.tokens_after,
                text,
                summary,
            ];
            self.database.outdate_stamps();
            db.execute(insert, values).map(drop)
        })
    }

    /// Oldest first.
    pub fn summaries(&self, conversation: ConversationId) -> Result<Vec<SummaryAttempt>> {
        let select = "SELECT at, reason, method, verdict, findings, usd, tokens_before, tokens_after, text, summary
                      FROM summaries WHERE tenant = $1 AND conversation = $2 ORDER BY number";
        let read = |row: &mut Row| {
            Ok(SummaryAttempt {
                conversation,
                at: row.take()?,
                reason: row.take()?,
                method: row.take()?,
                verdict: row.take()?,
                findings: row.json()?,
                usd: row.take()?,
                tokens_before: row.take()?,
                tokens_after: row.take()?,
                text: row.take()?,
                summary: row.take()?,
            })
        };
        self.read(|db| db.rows(select, params![self.name(), conversation], read))
    }
}
