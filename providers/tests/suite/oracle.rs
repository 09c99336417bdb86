//! What must hold for any input, with serde_json as the judge. The fuzz targets use this file too.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use longhaul_providers::json::{self, Node};
use longhaul_providers::{
    Api, Endpoint, Extras, Fate, Item, Kind, Memo, MemoKey, NoMemo, Parsed, Place, Prompt, Refusal,
    Reply, Rewrite, Role, Section, Tap, UsageChunkFilter, own,
};
use serde_json::Value;

const REPLACEMENT: &str = "a \"new\" text\n";

/// The scan finds the same values as serde_json, and ends without a panic where there are none.
pub fn check_scan(bytes: &[u8]) {
    let root = Node::root(bytes);
    root.canonical_hash(&[]);
    let strings = root.strings().filter_map(Node::text).count();
    let Ok(value) = serde_json::from_slice::<Value>(bytes) else {
        return;
    };
    assert!(json::is_valid(bytes));
    assert_eq!(rebuild(root), value);
    assert_eq!(strings, count_strings(root));
}

fn rebuild(node: Node) -> Value {
    if node.is_object() {
        let key =
            |key: &[u8]| serde_json::from_slice::<String>(&[b"\"", key, b"\""].concat()).unwrap();
        node.members()
            .map(|(name, value)| (key(name), rebuild(value)))
            .collect()
    } else if node.is_array() {
        node.elements().map(rebuild).collect()
    } else {
        node.text()
            .map_or_else(|| serde_json::from_slice(node.raw()).unwrap(), Value::from)
    }
}

fn count_strings(node: Node) -> usize {
    let inner = node
        .members()
        .map(|(_, value)| value)
        .chain(node.elements());
    usize::from(node.is_string()) + inner.map(count_strings).sum::<usize>()
}

#[derive(Default)]
pub struct MapMemo {
    known: RefCell<HashMap<MemoKey, Arc<Parsed>>>,
}

impl Memo for MapMemo {
    fn get(&self, key: &MemoKey) -> Option<Arc<Parsed>> {
        self.known.borrow().get(key).cloned()
    }

    fn put(&self, key: MemoKey, parsed: Arc<Parsed>) {
        self.known.borrow_mut().insert(key, parsed);
    }
}

/// Whatever the memo holds, it changes nothing in what is read.
pub fn check_memo(api: Api, body: &[u8], memo: &MapMemo) {
    let (endpoint, body) = (
        Endpoint::generate(api, "model"),
        Bytes::copy_from_slice(body),
    );
    let outline = |prompt: Prompt| {
        let entries: Vec<_> = prompt
            .entries
            .iter()
            .map(|entry| (entry.span.clone(), entry.hash))
            .collect();
        (
            entries,
            prompt
                .items()
                .map(|item| (item.part.hash, item.text().into_owned()))
                .collect::<Vec<_>>(),
        )
    };
    let fresh = Prompt::read(&endpoint, body.clone(), &NoMemo).map(outline);
    assert_eq!(Prompt::read(&endpoint, body, memo).map(outline), fresh);
}

/// No edit changes no byte, and any edits that the planner could choose leave valid JSON with their text in it.
pub fn check_splice(api: Api, body: &[u8], choices: &[u8]) {
    let Ok(prompt) = Prompt::read(
        &Endpoint::generate(api, "model"),
        Bytes::copy_from_slice(body),
        &NoMemo,
    ) else {
        return;
    };
    assert_eq!(Rewrite::new(&[], &Extras::default()).apply(&prompt), body);
    let items: Vec<Item> = prompt
        .items()
        .inspect(|item| drop((item.gist(), item.image())))
        .collect();
    let choice = |index: usize| {
        choices
            .get(index % choices.len().max(1))
            .copied()
            .unwrap_or(0)
    };
    let fate = |(index, item): (usize, &Item)| match item.part.kind {
        _ if prompt.entries[item.entry].section != Section::History => Fate::Keep,
        _ if choice(item.entry) & 1 == 1 && item.entry + 1 < prompt.entries.len() => Fate::Remove,
        _ if choice(index) & 2 == 0 => Fate::Keep,
        Kind::Output(_) | Kind::Image { .. } if item.part.has_text() => Fate::Replace(REPLACEMENT),
        Kind::Thinking if api == Api::Anthropic => Fate::Remove,
        Kind::User if item.role == Role::User => Fate::Remove,
        _ => Fate::Keep,
    };
    let fates: Vec<Fate> = items.iter().enumerate().map(fate).collect();
    let marked = (0..items.len())
        .filter(|&index| choice(index) & 4 != 0 && items[index].part.can_take_marker());
    let extras = Extras {
        markers: marked
            .map(|index| (Place::Item(index), choice(index) & 8 != 0))
            .collect(),
        lengthen_before: usize::from(choice(0) >> 5),
        lengthen_automatic: choice(0) & 16 != 0,
        drop_block: choice(1) & 16 != 0,
        include_usage: choice(2) & 16 != 0,
    };
    let spliced = Rewrite::new(&fates, &extras).apply(&prompt);
    let derived = [
        own::with_instruction(&prompt, REPLACEMENT),
        own::keep_warm(&prompt, choice(0) & 1 == 1),
        own::native_compaction(&prompt).map(|(body, _)| body),
        Some(own::flattened(&prompt, "model", "system", REPLACEMENT)),
    ];
    if serde_json::from_slice::<Value>(body).is_ok() {
        for made in derived
            .iter()
            .flatten()
            .map(Vec::as_slice)
            .chain([&*spliced])
        {
            assert!(
                serde_json::from_slice::<Value>(made).is_ok(),
                "{}",
                String::from_utf8_lossy(made)
            );
        }
        let replaced = fates
            .iter()
            .filter(|fate| matches!(fate, Fate::Replace(_)))
            .count();
        assert!(
            String::from_utf8_lossy(&spliced)
                .matches(&json::quote(REPLACEMENT))
                .count()
                >= replaced
        );
    }
}

pub fn tap(api: Api, is_stream: bool, bytes: &[u8], chunk: usize) -> Reply {
    let mut tap = Tap::new(api, is_stream);
    bytes.chunks(chunk.max(1)).for_each(|chunk| tap.feed(chunk));
    tap.finish()
}

/// Chunking changes nothing, and the filter hides only lines that speak of usage and the blank ones after them.
pub fn check_tap(api: Api, bytes: &[u8], chunk: usize) {
    for is_stream in [true, false] {
        assert_eq!(
            tap(api, is_stream, bytes, chunk),
            tap(api, is_stream, bytes, usize::MAX)
        );
    }
    let filtered = |chunk: usize| {
        let mut filter = UsageChunkFilter::default();
        let passed: Vec<u8> = bytes
            .chunks(chunk.max(1))
            .flat_map(|chunk| filter.pass(chunk))
            .collect();
        [passed, filter.rest()].concat()
    };
    assert_eq!(filtered(chunk), filtered(usize::MAX));
    let text = String::from_utf8_lossy(bytes);
    assert!(text.contains("usage") || filtered(chunk) == bytes);
    Refusal::of(400, &text);
    longhaul_providers::error_message(&text);
}
