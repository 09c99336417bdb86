//! The promises, checked on every call of seeded conversations with random settings and mishaps.
//!
//! `PROMISE_SEEDS=0..500 cargo test --release --test promises` tries more of them.

mod lasting;
mod rig;
mod timing;
mod views;

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use longhaul_config::{Policy, Preset};
use longhaul_sim::{Api, Conversation, Lifetime, Message, Script, Step};
use longhaul_strategies::Cut;
use rig::{Call, Rig};

const STEPS: usize = 50;
const FIRST_RULE: &str = "Never edit anything under vendor/.";
const AWKWARD: &str = "\"quoted\" \\ back\u{0}\r\n日本語 🎉 </script> {\"role\":\"user\"}\n";

fn seeds() -> Range<u64> {
    let given = std::env::var("PROMISE_SEEDS").unwrap_or("0..5".to_owned());
    let (start, end) = given.split_once("..").unwrap();
    start.parse().unwrap()..end.parse().unwrap()
}

fn any_policy(rng: &mut Rng) -> Policy {
    let preset = rng.choice([Preset::Careful, Preset::Balanced, Preset::Thrifty]).unwrap();
    let mut policy = Policy { preset, ..Policy::default() };
    policy.spill.above_bytes = rng.choice([None, Some(2000), Some(8000)]).unwrap();
    policy.prune.enabled = rng.u8(..3) > 0;
    policy.prune.floor_tokens = Some(rng.u64(2000..20_000));
    policy.prune.keep_recent_tokens = Some(rng.u64(0..4000));
    policy.compact.limit_tokens = Some(rng.u64(14_000..40_000));
    policy
}

fn any_harness(api: Api, rng: &mut Rng) -> Conversation {
    let markers = rng.choice([None, Some(Lifetime::Short), Some(Lifetime::Long)]).unwrap();
    Conversation { markers, gemini_ids: rng.bool(), include_usage: rng.bool(), ..Conversation::new(api) }
}

fn roughen(step: &mut Step, rng: &mut Rng) {
    for output in &mut step.outputs {
        match rng.u8(..25) {
            0 => output.text = AWKWARD.repeat(rng.usize(1..400)),
            1 => output.text.clear(),
            2 => output.text = "x".repeat(rng.usize(1..40_000)),
            _ => {}
        }
    }
}

/// Plays one conversation, and gives the cuts that it had.
fn play(api: Api, seed: u64) -> Vec<Cut> {
    let mut rng = Rng::with_seed(seed * 4 + api as u64);
    let (mut rig, mut harness) = (Rig::default(), any_harness(api, &mut rng));
    rig.policy = any_policy(&mut rng);
    // With compaction on, a cut that only prunes is rare.
    if seed % 4 == 3 {
        (rig.policy.compact.enabled, rig.policy.prune.enabled) = (false, true);
    }
    let mut script = Script::new(seed);
    // Some conversations began without the proxy.
    script.by_ref().take(rng.choice([0, 0, 25]).unwrap()).for_each(|step| step.append_to(&mut harness));
    let (mut cuts, mut before, mut marks) = (Vec::new(), None, Vec::new());
    for (number, mut step) in script.take(STEPS).enumerate() {
        let place = format!("{api:?}, seed {seed}, step {number}");
        match rng.u8(..40) {
            0..4 => rig.restart(),
            4 => rig.policy = Policy { compact: rig.policy.compact.clone(), ..any_policy(&mut rng) },
            5 => drop(rig.orders.pins.insert(rng.usize(..=number))),
            6 => rig.orders.pins.clear(),
            7 if let Some(mark) = rng.choice(&marks) => (harness, rig.stored, before) = Clone::clone(mark),
            _ => {}
        }
        roughen(&mut step, &mut rng);
        step.begin(&rig.provider, &mut harness);
        let call = rig.send(harness.request(), step.answer.calls.is_empty(), rng.u8(..4) == 0);
        assert_eq!(call.seen.refusal, None, "{place}");
        let is_extended = before.as_ref().is_none_or(|before| call.seen.prompt.extends(before));
        assert!(is_extended || call.cut.is_some(), "{place}: the view changed with no cut");
        assert!(call.seen.prompt.contains(FIRST_RULE), "{place}: the first rule is lost");
        check_untouched(&harness, &rig, &call, &place);
        check_lossless(&harness, &rig, &call, &place);

        harness.receive(&call.seen.reply.body()).unwrap();
        step.finish(&mut harness);
        cuts.extend(call.cut);
        before = Some(call.seen.prompt.clone());
        marks.push((harness.clone(), rig.stored.clone(), before.clone()));
    }
    cuts
}

/// The system prompt and call arguments never change, and without an edit no byte does.
fn check_untouched(harness: &Conversation, rig: &Rig, call: &Call, place: &str) {
    assert!(call.seen.prompt.contains(&harness.system), "{place}");
    let made: Vec<_> = harness
        .messages
        .iter()
        .flat_map(|message| if let Message::Assistant(turn) = message { &turn.answer.calls[..] } else { &[] })
        .collect();
    let mut rest = made.iter();
    let is_original =
        |shown: &&longhaul_sim::Call| rest.any(|made| made.name == shown.name && made.input() == shown.input());
    assert!(call.seen.prompt.calls().iter().all(is_original), "{place}: a call was changed or moved");
    if rig.stored.view.is_empty() && matches!(harness.api, Api::Gemini) {
        assert_eq!(call.seen.request.body, call.sent.body, "{place}");
    }
}

/// Each output is in the view, in a file that the view names, or in the folder that its checkpoint names.
fn check_lossless(harness: &Conversation, rig: &Rig, call: &Call, place: &str) {
    let (shown, results) = (call.seen.prompt.text(), call.seen.prompt.results());
    let names_folder =
        rig.stored.view.checkpoint.is_some() && call.seen.prompt.user_texts()[0].contains("/spill/conversation");
    let within_reach: BTreeMap<_, _> = (rig.folder.0.iter())
        .filter(|(path, _)| names_folder || shown.contains(path.to_str().unwrap()))
        .map(|(path, content)| (path, std::str::from_utf8(content).unwrap()))
        .collect();
    for message in &harness.messages {
        let Message::Results(outputs) = message else { continue };
        for text in outputs.iter().map(|(_, output)| output.text.as_str()) {
            let is_whole = results.contains(&text) || within_reach.values().any(|content| *content == text);
            let is_in_history = || within_reach.values().any(|content| content.contains(text));
            assert!(is_whole || names_folder && is_in_history(), "{place}: lost {text:.80}");
        }
    }
}

fn promises_hold(api: Api) {
    let cuts: Vec<Cut> = seeds().flat_map(|seed| play(api, seed)).collect();
    assert!(cuts.contains(&Cut::Pruned) && cuts.contains(&Cut::Compacted), "the seeds try too little: {cuts:?}");
}

#[test]
fn on_anthropic() {
    promises_hold(Api::Anthropic);
}

#[test]
fn on_chat() {
    promises_hold(Api::Chat);
}

#[test]
fn on_responses() {
    promises_hold(Api::Responses);
}

#[test]
fn on_gemini() {
    promises_hold(Api::Gemini);
}
