//! The promises, as checks on one answered request.

use longhaul_providers::Extras;
use longhaul_sim::{ClientMessage, ModelCall, SeenPrompt, SimClient, Unit};

use crate::machine::{Machine, SPILL_ROOT};
use crate::world::Trip;

/// The system prompt and call arguments never change, and without an edit no byte does.
pub fn check_invisible(harness: &SimClient, trip: &Trip) {
    assert!(
        trip.prompt().contains(&harness.system),
        "the system prompt was changed"
    );
    let mut made = (harness.messages.iter()).flat_map(|message| {
        if let ClientMessage::Assistant(turn) = message {
            &turn.answer.calls[..]
        } else {
            &[]
        }
    });
    let is_original = |shown: &ModelCall| {
        made.any(|made| made.name == shown.name && made.input() == shown.input())
    };
    assert!(
        trip.prompt().calls().into_iter().all(is_original),
        "a call was changed or moved"
    );
    if trip.view.is_empty() && trip.extras == Extras::default() {
        assert!(
            trip.last().request.body == trip.sent.body,
            "bytes changed with no edit"
        );
    }
}

/// Each output is in the view, in a file that the view names, or in the folder that its checkpoint names.
pub fn check_lossless(harness: &SimClient, trip: &Trip, machine: &Machine) {
    let shown = trip.prompt().text();
    let results = trip.prompt().results();
    let state = machine.state.lock();
    let is_named = |path: &str| memchr::memmem::find(shown.as_bytes(), path.as_bytes()).is_some();
    let folder = format!("{SPILL_ROOT}/{}", trip.view.folder);
    let names_folder = trip.view.checkpoint.is_some() && is_named(&folder);
    let within_reach: Vec<&[u8]> = (state.files.iter())
        .filter(|(path, _)| {
            names_folder && path.starts_with(&folder) || is_named(path.to_str().unwrap())
        })
        .map(|(_, content)| &content[..])
        .collect();
    for message in &harness.messages {
        let ClientMessage::Results(outputs) = message else {
            continue;
        };
        for text in outputs.iter().map(|(_, output)| output.text.as_str()) {
            let is_whole = results.contains(&text) || within_reach.contains(&text.as_bytes());
            let is_in_history = || within_reach.iter().any(|file| holds(file, text.as_bytes()));
            assert!(
                is_whole || names_folder && is_in_history(),
                "lost: {text:.80}"
            );
        }
    }
}

/// It looks for the start first, since preparing a search for a long text takes longer than the search.
fn holds(file: &[u8], text: &[u8]) -> bool {
    let start = &text[..text.len().min(32)];
    let mut from = 0;
    while let Some(offset) = memchr::memmem::find(&file[from..], start) {
        if file[from + offset..].starts_with(text) {
            return true;
        }
        from += offset + 1;
    }
    false
}

/// Whether `later` starts with all of `earlier`, thinking aside.
pub fn extends_but_for_thinking(later: &SeenPrompt, earlier: &SeenPrompt) -> bool {
    let said = |prompt: &SeenPrompt| -> Vec<u64> {
        prompt
            .units
            .iter()
            .filter(|unit| !Unit::is_thinking(unit))
            .map(|unit| unit.hash)
            .collect()
    };
    said(later).starts_with(&said(earlier))
}
