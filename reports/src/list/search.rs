//! Finds conversations by the words in their descriptions and messages.

use std::collections::{BTreeMap, HashMap, HashSet};

use longhaul_store::{ConversationId, Match, Query, Tenant};

use super::family::IdAndParent;
use crate::Result;

/// Conversations whose descriptions lack the same words share one search of what was said.
const MOST_SEARCHES: usize = 16;

/// Conversations that a search has found, best first, and the words that one of their messages may hold.
pub struct MatchGroup {
    said: String,
    conversations: Vec<ConversationId>,
}

/// Each word must be in a conversation's id or description, or else in one message with the other such words. The more
/// of them the description has, the better the match.
pub fn search(tenant: &Tenant, text: &str) -> Result<Vec<MatchGroup>> {
    let text = text.to_lowercase();
    let mut by_lacking = BTreeMap::<_, Vec<ConversationId>>::new();
    for (id, description) in tenant.descriptions()? {
        let name = id.to_string();
        let description = description.to_lowercase();
        let is_lacking = |word: &&str| !description.contains(word) && !name.starts_with(word);
        let lacking: Vec<&str> = text.split_whitespace().filter(is_lacking).collect();
        by_lacking
            .entry((lacking.len(), lacking))
            .or_default()
            .push(id);
    }
    // Whatever its description has, one message may hold all the words.
    let words = text.split_whitespace().count();
    by_lacking.retain(|(count, _), _| *count < words);
    let mut found = Vec::new();
    for ((count, lacking), conversations) in by_lacking.into_iter().take(MOST_SEARCHES) {
        found.push(match count {
            0 => MatchGroup {
                said: text.clone(),
                conversations,
            },
            _ => saying(tenant, lacking.join(" "), Some(conversations))?,
        });
    }
    found.push(saying(tenant, text, None)?);
    Ok(found)
}

fn saying(tenant: &Tenant, said: String, among: Option<Vec<ConversationId>>) -> Result<MatchGroup> {
    let mut query = Query::new(&said, usize::MAX);
    query.conversations = among;
    Ok(MatchGroup {
        conversations: tenant.conversations_saying(&query)?,
        said,
    })
}

/// The rank of each match. Their sub-agents and forks rank after them all.
pub fn ranks(found: &[MatchGroup], parentage: &[IdAndParent]) -> HashMap<ConversationId, usize> {
    let mut children = HashMap::<_, Vec<_>>::new();
    for &(id, parent) in parentage {
        children.entry(parent).or_default().push(id);
    }
    let mut ranked: Vec<ConversationId> = found
        .iter()
        .flat_map(|matches| &matches.conversations)
        .copied()
        .collect();
    let mut ranks = HashMap::new();
    let mut next = 0;
    while let Some(&id) = ranked.get(next) {
        ranks.entry(id).or_insert(next);
        ranked.extend(children.remove(&Some(id)).unwrap_or_default());
        next += 1;
    }
    ranks
}

/// The best matching message of each conversation on the page.
pub fn excerpts(
    tenant: &Tenant,
    found: &[MatchGroup],
    page: &[ConversationId],
) -> Result<HashMap<ConversationId, Match>> {
    let mut remaining: HashSet<ConversationId> = page.iter().copied().collect();
    let mut best = HashMap::new();
    for MatchGroup {
        said,
        conversations,
    } in found
    {
        let mut own = Vec::new();
        for &id in conversations {
            if remaining.remove(&id) {
                own.push(id);
            }
        }
        if own.is_empty() {
            continue;
        }
        let mut query = Query::new(said, own.len());
        query.conversations = Some(own);
        for finding in tenant.find_words(&query)? {
            if let Some(first) = finding.matches.into_iter().next() {
                best.insert(finding.conversation, first);
            }
        }
    }
    Ok(best)
}
