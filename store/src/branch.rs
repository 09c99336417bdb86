//! A conversation's branch: the chain of steps that leads to its newest, through the harness's own compactions.

use std::collections::{HashMap, HashSet};

use crate::ledger::read_link;
use crate::sql::{Db, Json, Row};
use crate::{CallId, Controls, ConversationId, ConversationState, Link, Purpose, Result, Tenant};

#[derive(Default)]
pub(crate) struct Branch {
    /// The calls whose requests hold its history: the newest, and the last before each recent compaction.
    pub ends: Vec<CallId>,
    /// The calls that parted from it. Those with no known link to it are not among them.
    pub rewound: HashSet<CallId>,
}

/// A step of the agent, or the harness's request for a summary, whose request is stored.
#[derive(Clone, Copy, Debug)]
pub struct BranchCall {
    pub call: CallId,
    pub is_step: bool,
    pub is_answered: bool,
    pub history_tokens: u64,
    pub follows_compaction: bool,
    link: Option<Link>,
}

impl Tenant {
    /// The calls that lead to a conversation's newest, in order. A fork's begin in its parent.
    pub fn branch_calls(&self, id: ConversationId) -> Result<Vec<BranchCall>> {
        let select = "SELECT id, purpose, status, history_tokens, follows_compaction, step, parent_step FROM calls
                      WHERE tenant = $1 AND conversation = $2 AND request IS NOT NULL
                      AND purpose IN ('step', 'compaction') ORDER BY at, serial";
        let read = |row: &mut Row| {
            Ok(BranchCall {
                call: row.take()?,
                is_step: row.take::<Purpose>()? == Purpose::Step,
                is_answered: row.take::<Option<u16>>()? == Some(200),
                history_tokens: row.take()?,
                follows_compaction: row.take()?,
                link: read_link(row)?,
            })
        };
        let mut all = Vec::<BranchCall>::new();
        let mut seen = HashSet::new();
        let mut next = Some(id);
        while let Some(id) = next
            && seen.insert(id)
        {
            let ConversationState {
                conversation: Some(conversation),
                controls,
                ..
            } = self.conversation_state(id)?
            else {
                break;
            };
            let fork_point = all
                .iter()
                .find_map(|entry| entry.link)
                .and_then(|link| link.parent);
            let mut own = self.read(|db| db.rows(select, params![self.name(), id], read))?;
            if seen.len() > 1 {
                let is_fork_point = |entry: &BranchCall| {
                    entry.link.is_some_and(|link| Some(link.step) == fork_point)
                };
                own.truncate(
                    own.iter()
                        .rposition(is_fork_point)
                        .map_or(0, |last| last + 1),
                );
            }
            let links = Vec::from_iter(
                own.iter()
                    .filter_map(|entry| Some((entry.call, entry.link?))),
            );
            let rewound = Branch::of(
                &links,
                fork_point.unwrap_or(conversation.head),
                std::iter::empty(),
            )
            .rewound;
            own.retain(|entry| !rewound.contains(&entry.call));
            all.splice(..0, own);
            let is_fork =
                conversation.serves().is_none() && conversation.parent != controls.carried_from;
            next = if is_fork { conversation.parent } else { None };
        }
        Ok(all)
    }

    pub(crate) fn branch(&self, db: &mut Db, conversation: ConversationId) -> Result<Branch> {
        let select =
            "SELECT head, (SELECT controls FROM controls WHERE tenant = $1 AND conversation = $2)
                      FROM conversations WHERE tenant = $1 AND id = $2";
        let read = |row: &mut Row| Ok((row.take::<u64>()?, row.take::<Option<Json<Controls>>>()?));
        let Some((head, controls)) = db.row(select, params![self.name(), conversation], read)?
        else {
            return Ok(Branch::default());
        };
        let select = "SELECT id, step, parent_step FROM calls
                      WHERE tenant = $1 AND conversation = $2 AND step IS NOT NULL ORDER BY at, serial";
        let read = |row: &mut Row| Ok(Some(row.take::<CallId>()?).zip(read_link(row)?));
        let calls = Vec::from_iter(
            db.rows(select, params![self.name(), conversation], read)?
                .into_iter()
                .flatten(),
        );
        let compactions = controls
            .map(|Json(controls)| controls.compactions)
            .unwrap_or_default();
        Ok(Branch::of(
            &calls,
            head,
            compactions.iter().filter_map(|compaction| compaction.step),
        ))
    }
}

impl Branch {
    /// `calls` are in order, so a step's parent comes before it.
    fn of(calls: &[(CallId, Link)], head: u64, compacted: impl Iterator<Item = u64>) -> Branch {
        let newest: HashMap<_, _> = calls
            .iter()
            .map(|(call, link)| (link.step, (*call, link.parent)))
            .collect();
        // The newest step's call may still be under way, and then the call before it tells the branch.
        let head = if newest.contains_key(&head) {
            Some(head)
        } else {
            calls.last().map(|(_, link)| link.step)
        };
        let mut steps = HashSet::new();
        let mut next = head;
        while let Some(step) = next
            && steps.insert(step)
        {
            next = newest.get(&step).and_then(|(_, parent)| *parent);
        }
        let mut parted = HashSet::new();
        let mut rewound = HashSet::new();
        for (call, link) in calls.iter().filter(|(_, link)| !steps.contains(&link.step)) {
            if link
                .parent
                .is_some_and(|parent| steps.contains(&parent) || parted.contains(&parent))
            {
                parted.insert(link.step);
                rewound.insert(*call);
            }
        }
        let ends = head
            .into_iter()
            .chain(compacted)
            .filter(|step| steps.contains(step));
        Branch {
            ends: ends.filter_map(|step| Some(newest.get(&step)?.0)).collect(),
            rewound,
        }
    }
}
