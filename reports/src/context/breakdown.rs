//! How a call's prompt divides into kinds of content, and what longhaul changed in it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use longhaul_providers::{Extras, Gist, Kind, Part};
use longhaul_strategies::passages::are_passages;
use longhaul_strategies::words::opening;
use serde::Serialize;

use super::view::{AddedMessage, CallView, Change, PASSAGES};

/// How many of the largest items are listed.
const LARGEST: usize = 10;
/// The most that is shown of an item's text or command.
const ABOUT_BYTES: usize = 100;
/// A path that is longer keeps only its folder and its name.
const WHOLE_PATH_BYTES: usize = 36;

/// Token figures are estimates: the provider's count for the whole prompt, shared out by size.
#[derive(Serialize)]
pub struct ContextBreakdown {
    pub sent: u64,
    pub forwarded: u64,
    pub shares: Vec<CategorySize>,
    pub largest: Vec<ListedItem>,
    /// The items whose text we changed or took out, apart from those that the checkpoint stands for.
    pub edits: Vec<ListedItem>,
    pub checkpoint: Option<CheckpointText>,
    /// The messages that we added, in order: notes, what a harness's compaction had dropped, and passages.
    pub notes: Vec<AddedMessage>,
    /// Our changes that leave the text alone, in words.
    pub additions: Vec<String>,
    /// All of the above together.
    pub changes: usize,
}

/// The items of one kind, such as the outputs of one tool, and their tokens.
#[derive(Serialize)]
pub struct CategorySize {
    pub name: String,
    pub items: usize,
    pub sent: u64,
    pub forwarded: u64,
}

#[derive(Clone, Serialize)]
pub struct ListedItem {
    /// Its place among all the parts of the request.
    pub index: usize,
    /// The number by which an output is pinned or restored.
    pub item: Option<usize>,
    pub name: String,
    pub about: String,
    pub sent: u64,
    pub forwarded: u64,
    pub change: Option<Change>,
    pub pinned: bool,
    pub is_image: bool,
}

#[derive(Serialize)]
pub struct CheckpointText {
    /// It stands for the steps before this one.
    pub steps: usize,
    pub text: String,
}

impl ContextBreakdown {
    pub(super) fn of(view: &CallView, pins: &BTreeSet<usize>) -> ContextBreakdown {
        let items = &view.history.items;
        let listed = |index| ListedItem::of(view, index, pins);
        let mut largest: Vec<usize> = (0..items.len()).collect();
        largest.sort_by_key(|&index| Reverse(view.weight_of(index)));
        largest.truncate(LARGEST);
        let is_edited =
            |index: &usize| !matches!(view.change(*index), None | Some(Change::Summarised));
        let edits: Vec<ListedItem> = (0..items.len()).filter(is_edited).map(listed).collect();
        let checkpoint = view.layout.insertion.map(|insertion| CheckpointText {
            steps: view.rebuilt.view.boundary(),
            text: insertion.text.into(),
        });
        let notes: Vec<AddedMessage> = view.notes().collect();
        let additions = additions(&view.rebuilt.extras);
        ContextBreakdown {
            changes: edits.len()
                + usize::from(checkpoint.is_some())
                + notes.len()
                + additions.len(),
            sent: view.history_tokens(),
            forwarded: view.tokens(view.layout.weight()),
            shares: category_sizes(view),
            largest: largest.into_iter().map(listed).collect(),
            edits,
            checkpoint,
            notes,
            additions,
        }
    }
}

impl ListedItem {
    fn of(view: &CallView, index: usize, pins: &BTreeSet<usize>) -> ListedItem {
        let part = view.history.items[index].part;
        let output = view.output_at(index);
        // An output is described by its call.
        let call = output.and_then(|output| view.history.outputs[output].call);
        ListedItem {
            index,
            item: output,
            name: view.name(index),
            about: about(view, call.unwrap_or(index)),
            sent: view.tokens(part.weight),
            forwarded: view.tokens(view.weight_of(index)),
            change: view.change(index),
            pinned: output.is_some_and(|output| pins.contains(&output)),
            is_image: matches!(part.kind, Kind::Image { .. }),
        }
    }
}

/// A call's command, pattern or file, or else the item's first words.
fn about(view: &CallView, index: usize) -> String {
    let item = view.history.items[index];
    if !matches!(item.part.kind, Kind::Call(_)) || item.gist().subject.is_empty() {
        let texts = view.texts(index);
        return texts
            .map(|texts| opening(&texts.sent, ABOUT_BYTES))
            .unwrap_or_default();
    }
    let Gist { subject, files, .. } = item.gist();
    let shortened = |word: &str| {
        let unquoted = word.trim_matches(['"', '\'']);
        let is_path = word.starts_with('/') || files.iter().any(|file| file == unquoted);
        match word.rmatch_indices(['/', '\\']).nth(1) {
            Some((at, _)) if is_path && at > 0 && word.len() > WHOLE_PATH_BYTES => {
                format!("…{}", &word[at..])
            }
            _ => word.to_owned(),
        }
    };
    let mut words: Vec<String> = subject.split(' ').map(shortened).collect();
    if words.join(" ").len() > ABOUT_BYTES && !files.is_empty() {
        words = files.iter().map(|file| shortened(file)).collect();
    }
    opening(&words.join(" "), ABOUT_BYTES)
}

/// Largest first.
fn category_sizes(view: &CallView) -> Vec<CategorySize> {
    let mut weights = BTreeMap::<String, (usize, usize, usize)>::new();
    let mut add = |name: String, sent: usize, forwarded: usize| {
        let (items, all_sent, all_forwarded) = weights.entry(name).or_default();
        *items += 1;
        *all_sent += sent;
        *all_forwarded += forwarded;
    };
    for (index, item) in view.history.items.iter().enumerate() {
        add(view.name(index), item.part.weight, view.weight_of(index));
    }
    if let Some(checkpoint) = view.layout.insertion {
        add("checkpoint".to_owned(), 0, Part::weight_of(checkpoint.text));
    }
    for note in view.layout.notes() {
        let name = if are_passages(note.text) {
            PASSAGES
        } else {
            "longhaul's annotations"
        };
        add(name.to_owned(), 0, Part::weight_of(note.text));
    }
    let mut sizes = Vec::new();
    for (name, (items, sent, forwarded)) in weights {
        sizes.push(CategorySize {
            name,
            items,
            sent: view.tokens(sent),
            forwarded: view.tokens(forwarded),
        });
    }
    sizes.sort_by_key(|size| Reverse((size.forwarded, size.sent)));
    sizes
}

fn additions(extras: &Extras) -> Vec<String> {
    let mut additions = Vec::new();
    if !extras.markers.is_empty() {
        additions.push(format!("cache markers added: {}", extras.markers.len()));
    }
    if extras.lengthen_before > 0 || extras.lengthen_automatic {
        additions.push("cache markers given the long lifetime".into());
    }
    if extras.drop_block {
        additions.push("the provider is told to drop thinking that no longer matches".into());
    }
    if extras.include_usage {
        additions.push("the provider is asked to report usage".into());
    }
    additions
}
