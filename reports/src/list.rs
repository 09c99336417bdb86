//! A page of conversations: the newest, or those that some words find.

use std::collections::{BTreeMap, HashMap, HashSet};

use longhaul_store::reports::{Listing, Selection};
use longhaul_store::{ConversationId, Match, Query, Tenant};
use serde::{Deserialize, Serialize};

use super::Result;
use super::conversation::limit_at;
use super::quota::{Estimate, Subscriptions, WithQuota};

const USUAL_LIMIT: u32 = 1000;
/// Conversations whose descriptions lack the same words share one search of what was said.
const MOST_SEARCHES: usize = 16;

type Kin = (ConversationId, Option<ConversationId>);

/// A conversation as every report gives it.
#[derive(Serialize)]
pub struct ListedConversation {
    #[serde(flatten)]
    pub row: Listing,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota: Option<Estimate>,
    /// What its size is shown against: the limit that its view is kept under, or else the window.
    pub limit: Option<u64>,
    /// In a list of families, how many of its ancestors stand above it.
    #[serde(skip_serializing_if = "Option::is_none")]
    depth: Option<usize>,
    /// In a search, the message that has the words best.
    #[serde(skip_serializing_if = "Option::is_none")]
    said: Option<Match>,
}

impl ListedConversation {
    pub fn all(
        subscriptions: &Subscriptions,
        rows: Vec<Listing>,
    ) -> Result<Vec<ListedConversation>> {
        let listed = |WithQuota { row, quota }: WithQuota<Listing, Estimate>| {
            let limit = row
                .newest
                .as_ref()
                .and_then(|call| limit_at(call, subscriptions.inputs))
                .or(row.window);
            ListedConversation {
                row,
                quota,
                limit,
                depth: None,
                said: None,
            }
        };
        Ok(subscriptions
            .beside(rows)?
            .into_iter()
            .map(listed)
            .collect())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ListQuery {
    /// Words to search for.
    q: String,
    order: Order,
    /// These two count families, unless the order is `Newest`.
    limit: Option<u32>,
    offset: u32,
    /// With title and routing calls.
    all: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Order {
    #[default]
    Newest,
    /// Each family by its newest member.
    Family,
    /// Each family by its best match.
    Best,
}

/// Conversations that a search has found, best first, and the words that one of their messages may hold.
struct Matches {
    said: String,
    conversations: Vec<ConversationId>,
}

impl ListQuery {
    pub fn page(
        &self,
        tenant: &Tenant,
        subscriptions: &Subscriptions,
    ) -> Result<Vec<ListedConversation>> {
        let mut members = tenant.parentage(self.all)?;
        let mut found = Vec::new();
        if !self.q.trim().is_empty() {
            found = search(tenant, &self.q)?;
            let ranks = ranks(&found, &members);
            members.retain(|(id, _)| ranks.contains_key(id));
            if self.order == Order::Best {
                members.sort_by_key(|(id, _)| ranks[id]);
            }
        }
        let groups = match self.order {
            Order::Newest => members.iter().map(|&(id, _)| vec![(id, 0)]).collect(),
            Order::Family | Order::Best => families(&members),
        };
        let page = groups
            .into_iter()
            .skip(self.offset as usize)
            .take(self.limit.unwrap_or(USUAL_LIMIT) as usize);
        let places: Vec<(ConversationId, usize)> = page.flatten().collect();
        let ids: Vec<ConversationId> = places.iter().map(|(id, _)| *id).collect();
        let mut said = excerpts(tenant, &found, &ids)?;
        let rows = tenant.listings(&Selection {
            limit: ids.len(),
            with_side: self.all,
            among: Some(ids),
        })?;
        let mut rows: HashMap<_, _> = ListedConversation::all(subscriptions, rows)?
            .into_iter()
            .map(|it| (it.row.id, it))
            .collect();
        let place = |(id, depth)| {
            let depth = (self.order != Order::Newest).then_some(depth);
            Some(ListedConversation {
                depth,
                said: said.remove(&id),
                ..rows.remove(&id)?
            })
        };
        Ok(places.into_iter().filter_map(place).collect())
    }
}

/// Each word must be in a conversation's id or description, or else in one message with the other such words. The more
/// of them the description has, the better the match.
fn search(tenant: &Tenant, text: &str) -> Result<Vec<Matches>> {
    let text = text.to_lowercase();
    let mut by_lacking = BTreeMap::<_, Vec<ConversationId>>::new();
    for (id, description) in tenant.descriptions()? {
        let (name, description) = (id.to_string(), description.to_lowercase());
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
            0 => Matches {
                said: text.clone(),
                conversations,
            },
            _ => saying(tenant, lacking.join(" "), Some(conversations))?,
        });
    }
    found.push(saying(tenant, text, None)?);
    Ok(found)
}

fn saying(tenant: &Tenant, said: String, among: Option<Vec<ConversationId>>) -> Result<Matches> {
    let mut query = Query::new(&said, usize::MAX);
    query.conversations = among;
    Ok(Matches {
        conversations: tenant.conversations_saying(&query)?,
        said,
    })
}

/// The place of each match, and after them all, that of their sub-agents and forks.
fn ranks(found: &[Matches], parentage: &[Kin]) -> HashMap<ConversationId, usize> {
    let mut children = HashMap::<_, Vec<_>>::new();
    parentage
        .iter()
        .for_each(|&(id, parent)| children.entry(parent).or_default().push(id));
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

fn excerpts(
    tenant: &Tenant,
    found: &[Matches],
    page: &[ConversationId],
) -> Result<HashMap<ConversationId, Match>> {
    let mut untold: HashSet<ConversationId> = page.iter().copied().collect();
    let mut best = HashMap::new();
    for Matches {
        said,
        conversations,
    } in found
    {
        let own: Vec<ConversationId> = conversations
            .iter()
            .copied()
            .filter(|id| untold.remove(id))
            .collect();
        if own.is_empty() {
            continue;
        }
        let mut query = Query::new(said, own.len());
        query.conversations = Some(own);
        let findings = tenant.find_words(&query)?.into_iter();
        best.extend(
            findings.filter_map(|it| Some((it.conversation, it.matches.into_iter().next()?))),
        );
    }
    Ok(best)
}

/// Each conversation with its depth, children right after their parent. A family, and each branch of one, stands where
/// its first member does in `members`.
pub fn families(members: &[Kin]) -> Vec<Vec<(ConversationId, usize)>> {
    let parents: HashMap<_, _> = members.iter().copied().collect();
    let mut children = HashMap::<_, Vec<_>>::new();
    let mut placed = HashSet::new();
    for &(member, _) in members {
        let mut next = Some(member);
        while let Some(id) = next.filter(|id| placed.insert(*id)) {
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
            waiting.extend(
                children
                    .remove(&Some(id))
                    .into_iter()
                    .flatten()
                    .rev()
                    .map(|child| (child, depth + 1)),
            );
        }
        family
    };
    heads.into_iter().map(family).collect()
}
