//! Steps as plain text: for the files that keep summarised history, and for flattened summary requests.

use std::fmt::Write;
use std::ops::Range;

use longhaul_providers::json::Node;
use longhaul_providers::{Item, Kind};

use crate::placeholder::file_for;
use crate::plan::Draft;
use crate::{EditKind, History};

pub(super) const PREFIX: &str = "history-";

impl Draft<'_> {
    /// One file for the steps. An output that has a file of its own, in the same folder, is named and not repeated.
    pub(super) fn write_segment(&mut self, steps: Range<usize>) {
        let (situation, history) = (self.situation, self.history);
        let mut images = Vec::new();
        let mut output_text = |output: usize| {
            let item = history.output(output);
            let named = self.view.edit(history, output).filter(|edit| edit.kind != EditKind::Answer);
            let image =
                matches!(item.part.kind, Kind::Image { .. }).then(|| file_for(situation, history, &self.view, output));
            let path = named.and_then(|edit| edit.file.clone()).or_else(|| {
                images.push(image.flatten()?);
                images.last().map(|file| file.path.clone())
            });
            path.map_or_else(|| whole(item), |path| format!("(in {})", path.display()))
        };
        let text: String =
            steps.clone().map(|step| transcript(history, step, true, &mut output_text, |text| text)).collect();
        let prefix = format!("{PREFIX}{:05}-", steps.start);
        self.files.push(situation.file(&self.view.folder, &prefix, text.into_bytes(), "txt"));
        self.files.extend(images);
    }
}

fn whole(item: Item) -> String {
    if item.part.has_text() { item.text().into_owned() } else { item.json().into_owned() }
}

/// One step. Each output is shown as `output_text` gives it, and each call's arguments pass through `call_text`.
pub(crate) fn transcript(
    history: &History,
    step: usize,
    with_thinking: bool,
    mut output_text: impl FnMut(usize) -> String,
    call_text: impl Fn(String) -> String,
) -> String {
    let mut outputs = history.steps[step].outputs.clone();
    let mut text = String::new();
    for index in history.steps[step].items.clone().filter(|&index| index >= history.head) {
        let item = history.items[index];
        let (label, body) = match &item.part.kind {
            Kind::User => ("user".to_owned(), whole(item)),
            Kind::Assistant => ("assistant".to_owned(), whole(item)),
            Kind::System | Kind::Context => ("harness".to_owned(), whole(item)),
            Kind::Thinking if with_thinking => ("thinking".to_owned(), item.text().into_owned()),
            Kind::Call(call) => (format!("call {}", call.name), call_text(arguments(&item.text()))),
            Kind::Output(_) | Kind::Image { .. } => {
                ("result".to_owned(), outputs.next().map(&mut output_text).unwrap_or_default())
            }
            Kind::Unknown if with_thinking => ("other".to_owned(), whole(item)),
            _ => continue,
        };
        if !body.is_empty() {
            let _ = writeln!(text, "[step {step}: {label}]\n{body}");
        }
    }
    text
}

/// Arguments with their strings unescaped, so that `grep` finds the lines in them.
pub(super) fn arguments(spelled: &str) -> String {
    let root = Node::root(spelled.as_bytes());
    let members =
        root.members().map(|(key, value)| format!("{}: {}", String::from_utf8_lossy(key), value.text_or_raw()));
    members.reduce(|all, next| all + "\n" + &next).unwrap_or_else(|| spelled.to_owned())
}
