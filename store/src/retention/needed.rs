//! The idle conversations that one in use still needs: those that it descends from or names, and what they need.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use crate::sql::Db;
use crate::{ConversationId, Result, Tenant};

impl Tenant {
    /// Those of `idle` that nothing in use needs. The search index must be up to date.
    pub(super) fn unneeded(
        &self,
        mut idle: BTreeSet<ConversationId>,
    ) -> Result<BTreeSet<ConversationId>> {
        let mut needs: HashMap<ConversationId, Vec<ConversationId>> = HashMap::new();
        for &id in &idle {
            for other in
                self.read(|db| Ok([self.descendants(db, id)?, self.referrers(db, id)?].concat()))?
            {
                needs.entry(other).or_default().push(id);
            }
        }
        let mut kept: Vec<ConversationId> = needs
            .keys()
            .copied()
            .filter(|id| !idle.contains(id))
            .collect();
        while let Some(id) = kept.pop() {
            for needed in needs.remove(&id).unwrap_or_default() {
                if idle.remove(&needed) {
                    kept.push(needed);
                }
            }
        }
        Ok(idle)
    }

    /// Its forks and sub-agents. The place of one that has been removed is taken by its own.
    fn descendants(&self, db: &mut Db, id: ConversationId) -> Result<Vec<ConversationId>> {
        let select = "WITH RECURSIVE descendants (id, erased) AS (
                          SELECT id, erased FROM conversations WHERE tenant = $1 AND parent = $2
                          UNION SELECT c.id, c.erased FROM descendants CROSS JOIN conversations c
                          WHERE descendants.erased > 0 AND c.tenant = $1 AND c.parent = descendants.id
                      )
                      SELECT id FROM descendants WHERE erased = 0";
        db.column(select, params![self.name(), id])
    }

    /// The conversations with a message that has its id, as a hand-over does, or a folder of its files.
    fn referrers(&self, db: &mut Db, id: ConversationId) -> Result<Vec<ConversationId>> {
        let dialect = self.dialect();
        let select = format!(
            "WITH scored AS MATERIALIZED ({})
             SELECT DISTINCT c.id FROM scored CROSS JOIN passages p CROSS JOIN conversations c
             WHERE p.id = scored.id AND p.tenant = $1 AND c.tenant = $1 AND c.id = p.conversation AND c.erased = 0",
            dialect.select_scores()
        );
        let mut words = self.folders(db, id)?;
        words.push(id.to_string());
        db.column(&select, params![self.name(), words.join(dialect.or())])
    }

    /// The names of the folders that its views use. Each is one random word.
    fn folders(&self, db: &mut Db, id: ConversationId) -> Result<Vec<String>> {
        let select = "SELECT f.path FROM holds h CROSS JOIN files f
                      WHERE h.tenant = $1 AND h.conversation = $2 AND f.tenant = $1 AND f.content = h.content";
        let paths: Vec<String> = db.column(select, params![self.name(), id])?;
        let names: BTreeSet<&str> = paths
            .iter()
            .filter_map(|path| Path::new(path).parent()?.file_name()?.to_str())
            .collect();
        // Another conversation's file with the same content is among those too.
        let in_a_view = "SELECT 1 FROM revisions WHERE tenant = $1 AND conversation = $2 AND edits LIKE $3 LIMIT 1";
        let mut folders = Vec::new();
        for name in names
            .into_iter()
            .filter(|name| name.bytes().all(|byte| byte.is_ascii_alphanumeric()))
        {
            if !db
                .query(in_a_view, params![self.name(), id, format!("%{name}%")])?
                .is_empty()
            {
                folders.push(name.to_ascii_lowercase());
            }
        }
        Ok(folders)
    }
}
