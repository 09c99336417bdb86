//! A conversation's branch: the chain of steps that leads to its newest, through the harness's own compactions.

use std::collections::{HashMap, HashSet};

use crate::ledger::read_link;
use crate::sql::{Db, Json, Row};
use crate::{CallId, Controls, ConversationId, Link, Result, Tenant};

#[derive(Default)]
pub(crate) struct Branch {
    /// The calls whose requests hold its history: the newest, and the last before each recent compaction.
    pub ends: Vec<CallId>,
    /// The calls that parted from it. Those with no known link to it are not among them.
    pub rewound: HashSet<CallId>,
}

impl Tenant {
    pub(crate) fn branch(&self, db: &mut Db, conversation: ConversationId) -> Result<Branch> {
        let select = "SELECT head, (SELECT controls FROM controls WHERE tenant = ?1 AND conversation = ?2)
                      FROM conversations WHERE tenant = ?1 AND id = ?2";
        let read = |row: &mut Row| Ok((row.take::<u64>()?, row.take::<Option<Json<Controls>>>()?));
        let Some((head, controls)) = db.row(select, params![self.name(), conversation], read)? else {
            return Ok(Branch::default());
        };
        let select = "SELECT id, step, parent_step FROM calls
                      WHERE tenant = ?1 AND conversation = ?2 AND step IS NOT NULL ORDER BY at, serial";
        let read = |row: &mut Row| Ok(Some(row.take::<CallId>()?).zip(read_link(row)?));
        let calls = Vec::from_iter(db.rows(select, params![self.name(), conversation], read)?.into_iter().flatten());
        let compactions = controls.map(|Json(controls)| controls.compactions).unwrap_or_default();
        Ok(Branch::of(&calls, head, compactions.iter().filter_map(|compaction| compaction.step)))
    }
}

impl Branch {
    /// `calls` are in order, so a step's parent comes before it.
    fn of(calls: &[(CallId, Link)], head: u64, compacted: impl Iterator<Item = u64>) -> Branch {
        let newest: HashMap<_, _> = calls.iter().map(|(call, link)| (link.step, (*call, link.parent))).collect();
        // The newest step's call may still be under way, and then the call before it tells the branch.
        let head = if newest.contains_key(&head) { Some(head) } else { calls.last().map(|(_, link)| link.step) };
        let (mut steps, mut next) = (HashSet::new(), head);
        while let Some(step) = next
            && steps.insert(step)
        {
            next = newest.get(&step).and_then(|(_, parent)| *parent);
        }
        let (mut parted, mut rewound) = (HashSet::new(), HashSet::new());
        for (call, link) in calls.iter().filter(|(_, link)| !steps.contains(&link.step)) {
            if link.parent.is_some_and(|parent| steps.contains(&parent) || parted.contains(&parent)) {
                parted.insert(link.step);
                rewound.insert(*call);
            }
        }
        let ends = head.into_iter().chain(compacted).filter(|step| steps.contains(step));
        Branch { ends: ends.filter_map(|step| Some(newest.get(&step)?.0)).collect(), rewound }
    }
}
