//! Arranges conversations into families: each with its sub-agents and forks.

use std::collections::{HashMap, HashSet};

use longhaul_store::ConversationId;

pub type IdAndParent = (ConversationId, Option<ConversationId>);

/// Each conversation with its depth, children right after their parent. A family, and each branch of one, stands where
/// its first member does in `members`.
pub fn families(members: &[IdAndParent]) -> Vec<Vec<(ConversationId, usize)>> {
    let parents: HashMap<_, _> = members.iter().copied().collect();
    let mut children = HashMap::<_, Vec<_>>::new();
    let mut placed = HashSet::new();
    for &(member, _) in members {
        let mut next = Some(member);
        while let Some(id) = next
            && placed.insert(id)
        {
            next = parents[&id].filter(|parent| parents.contains_key(parent));
            children.entry(next).or_default().push(id);
        }
    }
    let heads = children.remove(&None).unwrap_or_default();
    let family = |head| {
        let mut waiting = vec![(head, 0)];
        let mut family = Vec::new();
        while let Some((id, depth)) = waiting.pop() {
            family.push((id, depth));
            let own_children = children.remove(&Some(id)).unwrap_or_default();
            for child in own_children.into_iter().rev() {
                waiting.push((child, depth + 1));
            }
        }
        family
    };
    heads.into_iter().map(family).collect()
}
