//! Searches a conversation's past for the user's new message.

use std::collections::BTreeSet;
use std::sync::Arc;

use longhaul_store::{Conversation, ConversationId, DialoguePassage, Result, Tenant};
use longhaul_strategies::View;
use longhaul_strategies::passages::{EarlierMessage, NEAR, SearchQuery, SearchResults};

use super::caches::EarlierDialogue;
use super::tenant::Records;

/// Only the best matches before the harness's compaction are read from the archive, with the messages near them.
const MOST_EARLIER_MATCHES: usize = 12;

/// A search that fails finds nothing, and holds no other use of the store back.
pub fn search_past(
    records: &Records,
    conversation: &Conversation,
    view: &View,
    question: &SearchQuery,
) -> SearchResults {
    let search = || {
        search_in(
            records,
            &records.host.tenant(&records.tenant)?,
            conversation,
            view,
            question,
        )
    };
    let found = records
        .host
        .waiting(search)
        .inspect_err(|error| tracing::warn!("searching the past: {error}"));
    found.unwrap_or_default()
}

fn search_in(
    records: &Records,
    tenant: &Tenant,
    conversation: &Conversation,
    view: &View,
    question: &SearchQuery,
) -> Result<SearchResults> {
    let lineage = tenant.lineage(conversation, view.end_of_past().is_some())?;
    let leads = tenant.term_matches(&lineage, &question.terms)?;
    let earlier = view
        .end_of_past()
        .map(|step| dialogue_until(records, tenant, &lineage, step))
        .transpose()?
        .flatten();
    let earlier = earlier
        .map(|earlier| with_texts_near(tenant, &earlier, &leads.said))
        .transpose()?;
    Ok(SearchResults {
        counts: leads.counts,
        said: leads.said,
        outputs: leads.outputs,
        earlier: earlier.unwrap_or_default(),
    })
}

fn dialogue_until(
    records: &Records,
    tenant: &Tenant,
    lineage: &[ConversationId],
    step: u64,
) -> Result<Option<Arc<EarlierDialogue>>> {
    let key = (records.text_key(), step);
    if let Some(known) = records.caches.earlier_dialogues.get(&key) {
        return Ok(Some(known));
    }
    let Some(spoken) = tenant.dialogue_until(lineage, step)? else {
        return Ok(None);
    };
    let line = |spoken: &DialoguePassage| EarlierMessage {
        item: spoken.item,
        by_user: spoken.by_user,
        at: spoken.at,
        text: None,
    };
    let mut lines = Vec::from_iter(spoken.iter().map(line));
    read_texts(
        tenant,
        &spoken,
        &mut lines,
        (0..spoken.len())
            .filter(|&place| spoken[place].by_user)
            .collect(),
    )?;
    let dialogue = Arc::new(EarlierDialogue { spoken, lines });
    records
        .caches
        .earlier_dialogues
        .insert(key, dialogue.clone());
    Ok(Some(dialogue))
}

fn with_texts_near(
    tenant: &Tenant,
    dialogue: &EarlierDialogue,
    matches: &[u64],
) -> Result<Vec<EarlierMessage>> {
    let mut lines = dialogue.lines.clone();
    let places = matches
        .iter()
        .filter_map(|item| lines.iter().position(|line| line.item == *item));
    let near = places
        .take(MOST_EARLIER_MATCHES)
        .flat_map(|place| place.saturating_sub(NEAR)..=place + NEAR);
    let unread = near
        .filter(|&place| lines.get(place).is_some_and(|line| line.text.is_none()))
        .collect();
    read_texts(tenant, &dialogue.spoken, &mut lines, unread)?;
    Ok(lines)
}

fn read_texts(
    tenant: &Tenant,
    spoken: &[DialoguePassage],
    lines: &mut [EarlierMessage],
    places: BTreeSet<usize>,
) -> Result<()> {
    let texts = tenant.texts_of(&Vec::from_iter(places.iter().map(|&place| &spoken[place])))?;
    for (place, text) in places.into_iter().zip(texts) {
        lines[place].text = Some(text.into());
    }
    Ok(())
}
