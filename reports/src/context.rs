//! What filled the window at one call: as the harness sent it, and as it was forwarded.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use longhaul_engine::{Rebuilt, splice};
use longhaul_providers::{Extras, Fate, Gist, Kind, Part, Role};
use longhaul_store::reports::Period;
use longhaul_store::{Call, ConversationId, Purpose, Tenant};
use longhaul_strategies::harm::Harm;
use longhaul_strategies::passages::are_passages;
use longhaul_strategies::words::opening;
use longhaul_strategies::{EditKind, History, Layout};
use serde::Serialize;

use super::breaks::Breaks;
use super::checkpoints::{Origin, Summaries};
use super::conversation::{CallFacts, controls, harm};
use super::memory::Speaker;
use super::{ReportError, ReportInputs, Result};

const PASSAGES: &str = "passages from the past";
const LARGEST: usize = 10;
const ABOUT_BYTES: usize = 100;
/// A path that is longer keeps only its folder and its name.
const WHOLE_PATH_BYTES: usize = 36;
/// For a call that no provider counted.
const USUAL_TOKENS_PER_BYTE: f64 = 1.0 / 3.2;

/// One call, with its context where the request is stored.
#[derive(Serialize)]
pub struct Inspection {
    pub number: u64,
    #[serde(flatten)]
    pub call: CallFacts,
    /// What stands behind its checkpoint.
    pub summary: Option<Origin>,
    pub context: Option<ContextBreakdown>,
    /// Of the whole conversation so far.
    pub harm: Harm,
}

/// Token figures are estimates: the provider's count for the whole prompt, shared out by size.
#[derive(Serialize)]
pub struct ContextBreakdown {
    pub sent: u64,
    pub forwarded: u64,
    pub shares: Vec<Share>,
    pub largest: Vec<ListedItem>,
    /// The items whose text we changed or took out, apart from those that the checkpoint stands for.
    pub edits: Vec<ListedItem>,
    pub checkpoint: Option<CheckpointText>,
    /// The messages that we added, in order: notes, what a harness's compaction had dropped, and passages.
    pub notes: Vec<Note>,
    /// Our changes that leave the text alone, in words.
    pub additions: Vec<String>,
    /// All of the above together.
    pub changes: usize,
}

#[derive(Serialize)]
pub struct Note {
    pub speaker: Speaker,
    pub name: &'static str,
    /// It holds what was said before, and matches the user's new message.
    pub is_passages: bool,
    pub tokens: u64,
    pub text: String,
}

#[derive(Serialize)]
pub struct Share {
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

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Spilled,
    Pruned,
    /// We answered a failed read of one of our files.
    Answered,
    /// A long message among the steps that the checkpoint stands for.
    Shortened,
    Summarised,
    /// Thinking that an earlier edit made invalid.
    Dropped,
}

#[derive(Serialize)]
pub struct CheckpointText {
    /// It stands for the steps before this one.
    pub steps: usize,
    pub text: String,
}

#[derive(Serialize)]
pub struct Texts {
    pub sent: String,
    /// `None` for an item that the model did not see.
    pub forwarded: Option<String>,
}

impl Inspection {
    pub fn of(
        tenant: &Tenant,
        inputs: ReportInputs,
        call: &Call,
        rebuilt: Option<&Rebuilt>,
    ) -> Result<Inspection> {
        let pins = call
            .conversation
            .map(|id| controls(tenant, id))
            .transpose()?
            .unwrap_or_default()
            .pins;
        let context = rebuilt.map(|rebuilt| CallView::new(call, rebuilt).context(&pins));
        let harm = call
            .conversation
            .map(|id| harm(tenant, id))
            .transpose()?
            .unwrap_or_default();
        let cache_break = Breaks::of(tenant, inputs, call.conversation, Period::ALL)?.at(call);
        let summary = match rebuilt.and_then(|rebuilt| rebuilt.view.checkpoint.as_ref()) {
            Some(checkpoint) => Some(Summaries::of(tenant, call.conversation)?.behind(checkpoint)),
            None => None,
        };
        let (number, call) = (
            tenant.call_number(call.id)?,
            CallFacts {
                cache_break,
                ..call.into()
            },
        );
        Ok(Inspection {
            number,
            call,
            summary,
            context,
            harm,
        })
    }
}

/// The call with this number, or else the agent's newest.
pub fn call_at(tenant: &Tenant, conversation: ConversationId, number: Option<u32>) -> Result<Call> {
    let Some(number) = number else {
        let missing =
            || ReportError::NotFound("no request of this conversation is stored yet".into());
        return tenant.newest_request(conversation)?.ok_or_else(missing);
    };
    match tenant.nth_call(conversation, number)? {
        Some(call) => Ok(call),
        None => {
            let calls = tenant.timeline(conversation)?.len();
            Err(ReportError::NotFound(format!(
                "there is no call {number}; this conversation has calls 1 to {calls}"
            )))
        }
    }
}

pub fn rebuild(tenant: &Tenant, call: &Call) -> Result<Rebuilt> {
    let why = match call.purpose {
        Purpose::Summary | Purpose::KeepWarm => {
            "this is one of longhaul's own calls, whose requests are not stored"
        }
        Purpose::Step | Purpose::Side | Purpose::Compaction | Purpose::Check => {
            "this call's request is not stored"
        }
    };
    Rebuilt::of(tenant, call)?.ok_or(ReportError::NotFound(why.into()))
}

/// A call's view, laid over its history.
pub struct CallView<'a> {
    pub history: History<'a>,
    pub layout: Layout<'a>,
    pub rebuilt: &'a Rebuilt,
    tokens_per_byte: f64,
    /// The ledger's estimate of the whole history, where it rests on a count.
    history_tokens: Option<u64>,
}

impl<'a> CallView<'a> {
    pub fn new(call: &Call, rebuilt: &'a Rebuilt) -> CallView<'a> {
        let history = History::new(&rebuilt.original);
        let layout = Layout::new(&history, &rebuilt.view, &rebuilt.route);
        // The provider's count for a delta includes the history that it holds.
        let counted = call
            .usage
            .map(|usage| usage.prompt())
            .filter(|tokens| *tokens > 0 && !rebuilt.original.is_delta);
        let tokens_per_byte = counted.map_or(USUAL_TOKENS_PER_BYTE, |all| {
            all as f64 / layout.weight().max(1) as f64
        });
        let history_tokens = (counted.is_some() && !call.estimated).then_some(call.history_tokens);
        CallView {
            history,
            layout,
            rebuilt,
            tokens_per_byte,
            history_tokens,
        }
    }

    pub fn tokens(&self, weight: usize) -> u64 {
        (weight as f64 * self.tokens_per_byte).round() as u64
    }

    /// What an item weighs in the view, without the notes before it.
    pub fn weight_of(&self, index: usize) -> usize {
        let own = match self.layout.fates[index] {
            Fate::Replace(text) => Part::weight_of(text),
            _ => self.history.items[index].part.weight,
        };
        own.min(self.layout.weight_of(index))
    }

    pub fn body(&self) -> Bytes {
        splice(
            &self.history,
            &self.rebuilt.view,
            &self.rebuilt.extras,
            &self.rebuilt.route,
        )
    }

    pub fn texts(&self, index: usize) -> Option<Texts> {
        let item = self.history.items.get(index)?;
        let sent = match item.part.kind {
            Kind::Image { .. } => "(an image)".into(),
            _ if item.part.has_text() => item.text(),
            _ => item.json(),
        };
        let forwarded = match self.layout.fates[index] {
            Fate::Keep => Some(sent.to_string()),
            Fate::Replace(text) => Some(text.to_owned()),
            Fate::Remove | Fate::Void => None,
        };
        Some(Texts {
            sent: sent.into_owned(),
            forwarded,
        })
    }

    /// The place of the output that the user knows by this number.
    pub fn index_of(&self, item: usize) -> Result<usize> {
        let outputs = &self.history.outputs;
        let known = outputs
            .len()
            .checked_sub(1)
            .map_or("no outputs".to_owned(), |last| format!("items 0 to {last}"));
        let missing = || {
            ReportError::NotFound(format!(
                "there is no item {item}; this conversation has {known}"
            ))
        };
        outputs
            .get(item)
            .map(|output| output.item)
            .ok_or_else(missing)
    }

    pub fn output_at(&self, index: usize) -> Option<usize> {
        self.history
            .outputs
            .binary_search_by_key(&index, |output| output.item)
            .ok()
    }

    pub fn name(&self, index: usize) -> String {
        match &self.history.items[index].part.kind {
            Kind::Tool(name) => format!("definition of {name}"),
            Kind::Output(_) => {
                let tool = self
                    .output_at(index)
                    .and_then(|output| self.history.tool_of(output));
                format!("output of {}", tool.unwrap_or("a tool"))
            }
            Kind::System => "system".into(),
            Kind::User if self.speaker(index) == Speaker::User => "user".into(),
            Kind::User if self.speaker(index) == Speaker::Output => "output of a tool".into(),
            Kind::User | Kind::Context => "harness notes".into(),
            Kind::Assistant => "assistant".into(),
            Kind::Thinking => "thinking".into(),
            Kind::Call(_) => "tool calls".into(),
            Kind::Image { .. } => "images".into(),
            Kind::Compaction => "provider's summary".into(),
            _ => "other".into(),
        }
    }

    pub fn change(&self, index: usize) -> Option<Change> {
        let view = &self.rebuilt.view;
        let is_thinking = self.history.items[index].part.kind == Kind::Thinking;
        match self.layout.fates[index] {
            Fate::Keep => None,
            Fate::Replace(_) => {
                let edit = self
                    .output_at(index)
                    .and_then(|output| view.edit(&self.history, output));
                Some(edit.map_or(Change::Shortened, |edit| match edit.kind {
                    EditKind::Spill => Change::Spilled,
                    EditKind::Prune => Change::Pruned,
                    EditKind::Answer => Change::Answered,
                }))
            }
            _ if is_thinking && !view.hides(self.history.step_of(index)) => Some(Change::Dropped),
            Fate::Remove | Fate::Void => Some(Change::Summarised),
        }
    }

    /// An output is known by its call.
    pub fn entry(&self, index: usize, pins: &BTreeSet<usize>) -> ListedItem {
        let item = self.output_at(index);
        let telling = item
            .and_then(|output| self.history.outputs[output].call)
            .unwrap_or(index);
        ListedItem {
            index,
            item,
            name: self.name(index),
            about: self.about(telling),
            sent: self.tokens(self.history.items[index].part.weight),
            forwarded: self.tokens(self.weight_of(index)),
            change: self.change(index),
            pinned: item.is_some_and(|output| pins.contains(&output)),
            is_image: matches!(self.history.items[index].part.kind, Kind::Image { .. }),
        }
    }

    /// A call's command, pattern or file, or else the item's first words.
    fn about(&self, index: usize) -> String {
        let item = self.history.items[index];
        if !matches!(item.part.kind, Kind::Call(_)) || item.gist().subject.is_empty() {
            return self
                .texts(index)
                .map(|texts| opening(&texts.sent, ABOUT_BYTES))
                .unwrap_or_default();
        }
        let Gist { subject, files, .. } = item.gist();
        let shortened = |word: &str| {
            let is_path = word.starts_with('/')
                || files
                    .iter()
                    .any(|file| file == word.trim_matches(['"', '\'']));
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

    /// In the order of [`Layout::notes`].
    pub fn notes(&self) -> impl Iterator<Item = Note> {
        self.layout.notes().iter().map(|note| {
            let is_passages = note.role != Role::Assistant && are_passages(note.text);
            let (speaker, name) = match note.role {
                Role::Assistant => (Speaker::Assistant, "assistant, recalled"),
                _ if is_passages => (Speaker::Longhaul, PASSAGES),
                _ if note.text.starts_with("[longhaul") => (Speaker::Longhaul, "longhaul"),
                _ => (Speaker::User, "user, recalled"),
            };
            Note {
                speaker,
                name,
                is_passages,
                tokens: self.tokens(Part::weight_of(note.text)),
                text: note.text.into(),
            }
        })
    }

    pub fn context(&self, pins: &BTreeSet<usize>) -> ContextBreakdown {
        let items = &self.history.items;
        let mut largest: Vec<usize> = (0..items.len()).collect();
        largest.sort_by_key(|&index| Reverse(self.weight_of(index)));
        let is_edited = |index: &usize| {
            self.change(*index)
                .is_some_and(|change| change != Change::Summarised)
        };
        let checkpoint = self.layout.insertion.map(|insertion| insertion.text);
        let edits: Vec<_> = (0..items.len())
            .filter(is_edited)
            .map(|index| self.entry(index, pins))
            .collect();
        let additions = additions(&self.rebuilt.extras);
        ContextBreakdown {
            changes: edits.len()
                + usize::from(checkpoint.is_some())
                + self.layout.notes().len()
                + additions.len(),
            sent: self
                .history_tokens
                .unwrap_or_else(|| self.tokens(items.iter().map(|item| item.part.weight).sum())),
            forwarded: self.tokens(self.layout.weight()),
            shares: self.shares(checkpoint),
            largest: largest
                .into_iter()
                .take(LARGEST)
                .map(|index| self.entry(index, pins))
                .collect(),
            edits,
            checkpoint: checkpoint.map(|text| CheckpointText {
                steps: self.rebuilt.view.boundary(),
                text: text.into(),
            }),
            notes: self.notes().collect(),
            additions,
        }
    }

    /// Largest first.
    fn shares(&self, checkpoint: Option<&str>) -> Vec<Share> {
        let mut weights = BTreeMap::<String, (usize, usize, usize)>::new();
        for (index, item) in self.history.items.iter().enumerate() {
            let (items, sent, forwarded) = weights.entry(self.name(index)).or_default();
            *items += 1;
            *sent += item.part.weight;
            *forwarded += self.weight_of(index);
        }
        weights.extend(
            checkpoint.map(|text| ("checkpoint".to_owned(), (1, 0, Part::weight_of(text)))),
        );
        for note in self.layout.notes() {
            let name = if are_passages(note.text) {
                PASSAGES
            } else {
                "longhaul's notes"
            };
            let (items, _, forwarded) = weights.entry(name.to_owned()).or_default();
            (*items, *forwarded) = (*items + 1, *forwarded + Part::weight_of(note.text));
        }
        let share = |(name, (items, sent, forwarded))| Share {
            name,
            items,
            sent: self.tokens(sent),
            forwarded: self.tokens(forwarded),
        };
        let mut shares: Vec<Share> = weights.into_iter().map(share).collect();
        shares.sort_by_key(|share| Reverse((share.forwarded, share.sent)));
        shares
    }
}

fn additions(extras: &Extras) -> Vec<String> {
    let all = [
        (
            !extras.markers.is_empty(),
            format!("cache markers added: {}", extras.markers.len()),
        ),
        (
            extras.lengthen_before > 0 || extras.lengthen_automatic,
            "cache markers given the long lifetime".into(),
        ),
        (
            extras.drop_block,
            "the provider is told to drop thinking that no longer matches".into(),
        ),
        (
            extras.include_usage,
            "the provider is asked to report usage".into(),
        ),
    ];
    all.into_iter()
        .filter_map(|(applies, words)| applies.then_some(words))
        .collect()
}
