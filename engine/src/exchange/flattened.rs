//! A harness that compacts by flattening a history of many windows into one message gets an overflow error, and is
//! stuck. So the middle of that message gives way to our checkpoint of the same conversation.

use bytes::Bytes;
use longhaul_providers::{Endpoint, Item, Kind, Prompt, own};
use longhaul_strategies::is_harness_compaction;
use longhaul_strategies::words::{head, tail};
use memchr::memmem;

use crate::context::Incoming;
use crate::records::StepMatch;

/// Few enough for any tokeniser.
const BYTES_PER_TOKEN: usize = 2;
/// How many of the newest conversations a flattened history is compared with.
const RECENT_CONVERSATIONS: usize = 50;
/// How many samples of a conversation are looked for, and how long each is.
const SAMPLES: usize = 24;
const SAMPLE_BYTES: std::ops::Range<usize> = 12..80;
/// The share of the samples that must be found.
const LEAST_SHARE: f64 = 0.6;
const NO_CHECKPOINT: &str = "[longhaul: the middle of this history did not fit]";

pub(super) fn fit_flattened(incoming: Incoming, window: u64) -> Option<Bytes> {
    let Incoming { cx, history, .. } = incoming;
    if history.steps.len() != 1 {
        return None;
    }
    let texts = history
        .items
        .iter()
        .enumerate()
        .filter(|(_, item)| item.part.kind == Kind::User);
    let (index, item) = texts.max_by_key(|(_, item)| item.part.weight)?;
    let text = item.text();
    let view = cx
        .records
        .view(source_of(incoming, &text)?.step.view)
        .ok()?;
    let checkpoint = view
        .checkpoint
        .as_ref()
        .map_or(NO_CHECKPOINT, |checkpoint| &checkpoint.text);
    let room = (window as usize * BYTES_PER_TOKEN)
        .min(text.len() * 3 / 4)
        .checked_sub(checkpoint.len())?;
    let fitted = format!(
        "{}\n\n{checkpoint}\n\n{}",
        head(&text, room / 8),
        tail(&text, room * 7 / 8)
    );
    own::with_text(history.prompt, index, &fitted).map(Bytes::from)
}

/// The head of the conversation that `text` is a flattened copy of. Its harness must be compacting,
/// and most of what was said and returned in it must be there.
fn source_of(
    Incoming {
        cx,
        request,
        history,
    }: Incoming,
    text: &str,
) -> Option<StepMatch> {
    let endpoint = Endpoint::generate(request.prompt.api, &request.prompt.model);
    let is_announced = is_harness_compaction(history);
    let recent = cx
        .conversations()
        .recent(RECENT_CONVERSATIONS)
        .ok()?
        .into_iter();
    let candidates = recent.filter(|snapshot| is_announced || snapshot.controls.harness_compacting);
    let scored = candidates.filter_map(|snapshot| {
        let head = cx.steps().head(&snapshot.conversation).ok()??;
        let last = cx
            .conversations()
            .last_prompt(&endpoint, &head.step.state.planner)
            .ok()??;
        Some((share_within(&last, text), head))
    });
    let (share, head) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (share > LEAST_SHARE).then_some(head)
}

/// The share of a prompt's texts that `flattened` holds the start of. Zero unless the user's first words are among them.
fn share_within(prompt: &Prompt, flattened: &str) -> f64 {
    let sample = |item: &Item| {
        let text = item.text();
        let line = text
            .lines()
            .map(str::trim)
            .find(|line| line.len() >= SAMPLE_BYTES.start)
            .unwrap_or(text.trim());
        head(line, SAMPLE_BYTES.end).to_owned()
    };
    let is_there =
        |sample: &String| memmem::find(flattened.as_bytes(), sample.as_bytes()).is_some();
    let is_text = |item: &Item| {
        matches!(
            item.part.kind,
            Kind::User | Kind::Assistant | Kind::Output(_)
        )
    };
    let texts: Vec<Item> = prompt.items().filter(is_text).collect();
    if !texts
        .first()
        .map(sample)
        .is_some_and(|first| is_there(&first))
    {
        return 0.0;
    }
    // Harnesses keep the newest steps out of what they flatten.
    let older = &texts[..texts.len().div_ceil(2)];
    let samples = older
        .iter()
        .step_by(older.len().div_ceil(SAMPLES))
        .map(sample);
    let samples: Vec<String> = samples
        .filter(|sample| sample.len() >= SAMPLE_BYTES.start)
        .collect();
    samples.iter().filter(|sample| is_there(sample)).count() as f64 / samples.len().max(3) as f64
}
