//! From GPT-6.2, reasoning that follows a change to the history is dropped without an error.

use serde_json::{Value, json};

use crate::prompt::hash;
use crate::seal::open;
use crate::wire::{WireReply, list};
use crate::{Profile, SeenPrompt, Unit, UnitContent};

/// What new reasoning is bound to.
pub fn prefix_of(prompt: &SeenPrompt) -> u64 {
    prompt.units.iter().fold(0, extended)
}

/// Reasoning itself and top-level instructions are no part of a prefix.
fn extended(prefix: u64, unit: &Unit) -> u64 {
    let is_instructions = unit.message.is_none() && matches!(unit.content, UnitContent::Text(_));
    if unit.is_thinking() || is_instructions {
        prefix
    } else {
        hash(&[prefix, unit.hash])
    }
}

/// Reasoning after the provider's own compaction is kept.
pub fn drop_mismatches(profile: &Profile, prompt: &mut SeenPrompt) {
    let mut prefix = 0;
    let mut is_checked = profile.binds_thinking;
    let sent = prompt.units.len();
    prompt.units.retain(|unit| {
        prefix = extended(prefix, unit);
        is_checked &= !matches!(unit.content, UnitContent::Compaction { .. });
        let UnitContent::Thinking { signature, .. } = &unit.content else {
            return true;
        };
        !is_checked || open("reasoning", signature).is_none_or(|bound| bound == [prefix])
    });
    prompt.dropped_thinking = sent - prompt.units.len();
}

pub fn transformations(
    WireReply {
        incoming, prompt, ..
    }: &WireReply,
) -> Vec<Value> {
    let is_kept = |index| prompt.units.iter().any(|unit| unit.message == Some(index));
    let items = list(&incoming.body["input"]).iter().enumerate();
    let dropped = items.filter(|(index, item)| item["type"] == "reasoning" && !is_kept(*index));
    let removal = |id| json!({"type": "reasoning", "action": "removed", "id": id, "reason": "prefix_mismatch"});
    dropped.map(|(_, item)| removal(&item["id"])).collect()
}
