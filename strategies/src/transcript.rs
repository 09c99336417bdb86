//! Steps as plain text: for the history files, for flattened summary requests, and to check a summary against.

use std::fmt::Write;

use longhaul_providers::json::Node;
use longhaul_providers::{Item, Kind, Voice};

use crate::History;
use crate::frames::without_labels;
use crate::words::opening;

pub(crate) fn whole(item: Item) -> String {
    if item.part.has_text() {
        item.text().into_owned()
    } else {
        item.json().into_owned()
    }
}

/// One step, under its `number`. Each output is shown as `output_text` gives it, and each call's arguments pass through `call_text`.
pub(crate) fn transcript(
    history: &History,
    step: usize,
    number: usize,
    with_thinking: bool,
    mut output_text: impl FnMut(usize) -> String,
    call_text: impl Fn(String) -> String,
) -> String {
    let mut outputs = history.steps[step].outputs.clone().peekable();
    let mut text = String::new();
    for index in history.steps[step]
        .items
        .clone()
        .filter(|&index| index >= history.head)
    {
        let item = history.items[index];
        let output = outputs.next_if(|&output| history.outputs[output].item == index);
        let (label, body) = match (&item.part.kind, output, history.voice(index)) {
            (Kind::Image { nested: false }, Some(output), _) => {
                ("image".to_owned(), output_text(output))
            }
            (_, Some(output), _) => ("result".to_owned(), output_text(output)),
            (_, _, Some(Voice::Person)) => ("user".to_owned(), whole(item)),
            (_, _, Some(Voice::Result | Voice::ResultHeading)) => {
                ("result".to_owned(), whole(item))
            }
            (_, _, Some(_)) => ("harness".to_owned(), whole(item)),
            (Kind::Assistant, ..) => ("assistant".to_owned(), whole(item)),
            (Kind::Thinking, ..) if with_thinking => {
                ("thinking".to_owned(), item.text().into_owned())
            }
            (Kind::Call(call), ..) => (
                format!("call {}", opening(&call.name, 80)),
                call_text(arguments(&item.text())),
            ),
            (Kind::Unknown, ..) if with_thinking => ("other".to_owned(), whole(item)),
            _ => continue,
        };
        if !body.is_empty() {
            let _ = writeln!(text, "[step {number}: {label}]\n{}", without_labels(&body));
        }
    }
    text
}

/// Arguments with their strings unescaped, so that `grep` finds the lines in them.
pub(crate) fn arguments(spelled: &str) -> String {
    let root = Node::root(spelled.as_bytes());
    let members = root
        .members()
        .map(|(key, value)| format!("{}: {}", String::from_utf8_lossy(key), value.text_or_raw()));
    members
        .reduce(|all, next| all + "\n" + &next)
        .unwrap_or_else(|| spelled.to_owned())
}
