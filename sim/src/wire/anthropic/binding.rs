//! Thinking that is signed against everything before it.

use crate::prompt::hash;
use crate::refusal::{Checked, SimRefusal, require};
use crate::seal::{open, seal};
use crate::wire::WireRequest;
use crate::{SeenPrompt, SimRole, Unit, UnitContent};

pub const BETA: &str = "thinking-binding-controls-2026-08-01";

/// The signature's words from a model that does not bind its thinking.
const UNBOUND: [u64; 3] = [0; 3];

/// What a signature at some point of a prompt is bound to.
#[derive(Default)]
pub struct Binding {
    /// The tools and the system prompt.
    head: u64,
    /// All message content but thinking.
    history: u64,
    /// The thinking block before this point, if any.
    previous: Option<u64>,
}

impl Binding {
    pub fn after(prompt: &SeenPrompt) -> Self {
        let mut binding = Binding::default();
        for unit in &prompt.units {
            binding.pass(unit);
        }
        binding
    }

    pub fn sign_thinking(&self, text: &str, binds: bool) -> String {
        seal(
            text,
            &if binds {
                [self.head, self.history, self.previous.unwrap_or_default()]
            } else {
                UNBOUND
            },
        )
    }

    /// A compaction block stands for the history that it summarises, so the thinking of kept turns stays valid.
    pub fn sign_compaction(&self, text: &str) -> String {
        seal(text, &[self.history])
    }

    fn pass(&mut self, unit: &Unit) {
        match &unit.content {
            UnitContent::Thinking { .. } => self.previous = Some(unit.hash),
            UnitContent::Compaction { text, signature } => {
                [self.history] = open(text, signature).unwrap_or_default()
            }
            _ if unit.message.is_none() => self.head = hash(&[self.head, unit.hash]),
            _ => self.history = hash(&[self.history, unit.hash]),
        }
    }

    /// The oldest blocks may be left out; from the first one sent, the run must be unbroken.
    fn admits(&self, [head, history, previous]: [u64; 3]) -> bool {
        head == self.head
            && history == self.history
            && self.previous.is_none_or(|sent| sent == previous)
    }
}

pub fn check(incoming: &WireRequest, prompt: &mut SeenPrompt) -> Checked {
    let drops = drops_mismatches(incoming)?;
    let latest = prompt
        .units
        .iter()
        .rfind(|unit| unit.role == SimRole::Assistant)
        .and_then(|unit| unit.message);
    let mut binding = Binding::default();
    let mut kept = Vec::new();
    for unit in &prompt.units {
        let is_bound = verify(unit, latest)?
            .is_none_or(|words| !incoming.profile.binds_thinking || binding.admits(words));
        require(is_bound || drops, || {
            format!(
                "{} The block is bound to a different conversation. Remove it and every later one.",
                invalid(unit)
            )
        })?;
        if is_bound {
            binding.pass(unit);
        }
        kept.push(is_bound);
    }
    prompt.dropped_thinking = kept.iter().filter(|kept| !**kept).count();
    let mut kept = kept.into_iter();
    prompt.units.retain(|_| kept.next() == Some(true));
    Ok(())
}

fn drops_mismatches(incoming: &WireRequest) -> Checked<bool> {
    let thinking = &incoming.body["thinking"];
    let is_allowed = incoming.has_beta(BETA)
        && (thinking["type"] == "adaptive" || thinking["type"] == "enabled");
    require(
        thinking["block_binding"].is_null() || is_allowed,
        || "thinking.block_binding: Extra inputs are not permitted",
    )?;
    Ok(thinking["block_binding"]["prefix_mismatch_behavior"] == "drop_block")
}

/// Refuses a forged or altered block. For thinking, gives what it is bound to.
fn verify(unit: &Unit, latest_assistant: Option<usize>) -> Checked<Option<[u64; 3]>> {
    match &unit.content {
        UnitContent::Thinking { text, signature } => {
            open(text, signature).map(|words| Some(words).filter(|words| *words != UNBOUND)).ok_or_else(|| {
                SimRefusal::new(if unit.message == latest_assistant {
                    "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified."
                        .into()
                } else {
                    invalid(unit)
                })
            })
        }
        UnitContent::Compaction { text, signature } if open::<1>(text, signature).is_none() => {
            Err(SimRefusal::new("The compaction block's signature is not valid.").coded("compaction_signature_invalid"))
        }
        _ => Ok(None),
    }
}

fn invalid(unit: &Unit) -> String {
    format!(
        "messages.{}.content.0: Invalid `signature` in `thinking` block.",
        unit.message.unwrap_or_default()
    )
}
