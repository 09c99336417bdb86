//! Brings back what was said before the harness's own compaction.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use longhaul_providers::{Kind, Voice};

use super::chapters::condense;
use super::lines::{Line, Origin};
use super::text::Contents;
use super::{Budget, chapters_and_present, days_of, files, lines, marks, shorten};
use crate::abilities::Abilities;
use crate::checkpoint::{Dialogue, Past, Rank, Said, Side};
use crate::draft::Draft;
use crate::steering::UserNote;
use crate::{File, History, Situation, State, View};

const PREAMBLE: &str = "[longhaul: the harness has compacted this conversation. What was said before that comes first, \
                        without its tool calls, and notes like this one mark where they were. The oldest replies may be only in the files.]";

/// For the first request after the harness has compacted its own history. `before` is the last request before that,
/// with its view and state, and `view` is what applies to `history` so far.
///
/// Returns the view with the past in it, and the files to write before it is sent.
pub fn recall(
    situation: &Situation,
    (before, earlier_view, earlier_state): (&History, &View, &State),
    history: &History,
    view: &View,
) -> (View, Vec<File>) {
    let mut draft = Draft::new(situation, before, earlier_view, earlier_state.clone());
    let (end, days, budget) = (first_kept_step(before, history), days_of(&draft), Budget::of(&draft));
    let (checkpoint, past) = (earlier_view.checkpoint.as_deref(), earlier_view.past.as_deref());
    let (newer, _) = chapters_and_present(checkpoint, draft.summary(), &days);
    let mut named = checkpoint.map(|checkpoint| checkpoint.files.clone()).unwrap_or_default();
    let index = files::write_history(&mut draft, before.steps.len(), &days, None, &mut named);

    let mut lines = lines::of_past(past);
    lines.extend(lines::of_steps(&draft, end, &BTreeSet::new()).into_iter().filter_map(|line| as_past(before, line)));
    budget.choose(&mut lines);
    shorten::file_originals(&mut draft, &mut lines);
    let mut said = lines::said_in_past(&lines);
    let notes = earlier_view.user_notes().iter().filter(|note| note.step < end);
    said.extend(spoken(before, &lines, &marks::arrange(&draft, end, &BTreeSet::new(), &lines, &days), notes));

    let mut chapters: Vec<_> = past.iter().flat_map(|past| past.chapters.clone()).chain(newer).collect();
    condense(&mut chapters, budget.chapter_bytes);
    let mut files = past.map(|past| past.files.clone()).unwrap_or_default();
    files.extend(named.into_iter().chain(earlier_view.edits.values().filter_map(|edit| edit.file.clone())));
    files::add_new(&mut files, &draft.files);
    let contents = Contents {
        index: &index,
        files: &files,
        chapters: &chapters,
        present: None,
        is_current: false,
        unsummarised: None,
        filed: &BTreeSet::new(),
        record: "",
    };
    let closing = format!(
        "[longhaul: that is the end of what was said before the harness compacted. The user's rules in it still bind. Its \
         requests are past, unless what follows takes one up.\n{}]",
        contents.data()
    );
    let parts = past.map_or(1, |past| past.parts + 1);
    let past = Past { opening: PREAMBLE.to_owned(), said, closing, chapters, index, files, parts, has_fields: true };
    let mut view = View { folder: draft.view.folder.clone(), past: Some(Arc::new(past)), ..view.clone() };
    view.drop_notes_in_past();
    if situation.model.binds_thinking && history.steps.len() > 1 {
        let can_drop = Abilities::of(situation, history.prompt).drops_thinking;
        view.lose_thinking(0..history.steps.len(), history.is_human_turn() || !can_drop);
    }
    (view, draft.files)
}

/// The harness keeps its newest steps, which need no recalling.
fn first_kept_step(before: &History, history: &History) -> usize {
    let acts = |history: &History, step: usize| {
        let items = history.items[history.steps[step].items.clone()].iter();
        // Many steps may have the same reply, so the user's next words count too.
        let answer = items.clone().find(|item| item.part.kind == Kind::User);
        let acts = items.filter(|item| matches!(item.part.kind, Kind::Assistant | Kind::Call(_))).chain(answer);
        acts.map(|item| item.part.hash).reduce(longhaul_providers::mix)
    };
    let kept: HashSet<_> = (0..history.steps.len()).map(|step| acts(history, step)).collect();
    (1..before.steps.len()).rfind(|&step| !kept.contains(&acts(before, step))).map_or(1, |step| step + 1)
}

/// Only text is recalled, and none that the harness sends anew.
fn as_past(before: &History, mut line: Line) -> Option<Line> {
    line.rank = match line.rank {
        Rank::Opening | Rank::Rule => return None,
        Rank::Current => Rank::Request,
        Rank::CurrentRemark => Rank::Remark,
        rank => rank,
    };
    if let Origin::Item(item) = line.origin {
        before.voice(item).filter(|voice| *voice != Voice::Summary)?;
        line.text.get_or_insert_with(|| before.items[item].text().into_owned());
    }
    Some(line)
}

/// The lines that stay and the notes between them, in order.
fn spoken<'a>(
    before: &History,
    lines: &[Line],
    dialogue: &Dialogue,
    user_notes: impl Iterator<Item = &'a UserNote>,
) -> Vec<Said> {
    let notes = dialogue.notes.iter().skip(1).map(|(step, side, text)| {
        let holds =
            |line: &Line| line.origin == Origin::Quote && line.shown().is_some_and(|quote| text.contains(quote));
        let rank = if lines.iter().any(holds) { Rank::Request } else { Rank::Reply };
        ((*step, *side), Said { rank, by_assistant: false, text: text.clone() })
    });
    let said = |line: &Line| {
        let (side, text) = match line.origin {
            Origin::Words if line.rank == Rank::Gist => return None,
            Origin::Words => {
                let items = before.items[before.steps[line.step].items.clone()].iter();
                let texts = items.filter(|item| item.part.kind == Kind::Assistant).map(|item| item.text());
                (Side::Assistant, texts.collect::<Vec<_>>().join("\n\n").trim().to_owned())
            }
            Origin::Item(_) => (Side::User, line.shown().filter(|text| !text.trim().is_empty())?.to_owned()),
            Origin::Quote | Origin::Past { .. } => return None,
        };
        Some(((line.step, side), Said { rank: line.rank, by_assistant: side == Side::Assistant, text }))
    };
    let notes = notes.chain(user_notes.map(|note| ((note.step, note.side), note.as_said())));
    let mut all: Vec<_> = notes.chain(lines.iter().filter(|line| line.stays).filter_map(said)).collect();
    all.sort_by_key(|(spot, _)| *spot);
    all.into_iter().map(|(_, said)| said).collect()
}
