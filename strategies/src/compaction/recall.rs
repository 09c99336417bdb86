//! Brings back what was said before a history began: before the harness's own compaction, or in another session.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use longhaul_providers::{Kind, Voice};

use super::chapters::condense;
use super::lines::{Line, Origin};
use super::text::Contents;
use super::{Budget, chapters_and_present, days_of, files, index, lines, marks, record, shorten};
use crate::abilities::Abilities;
use crate::checkpoint::{Dialogue, Past, Rank, Said, Side};
use crate::days::Day;
use crate::draft::Draft;
use crate::frames::as_data;
use crate::steering::{Steering, UserNote};
use crate::summary::Section;
use crate::{File, History, Limits, PlanContext, State, View};

/// The last request of a history that has ended.
#[derive(Clone, Copy)]
pub struct Earlier<'a> {
    pub history: &'a History<'a>,
    pub view: &'a View,
    pub state: &'a State,
}

/// Why it has ended.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    /// The harness's own summary follows, and states the present.
    Compacted,
    /// Nothing else tells the next session where the work stands.
    HandedOver,
}

/// For the first request after the harness has compacted its own history. Returns a view with nothing but the past,
/// for [`View::following`], and the files to write before it is sent.
pub fn recall(context: &PlanContext, earlier: Earlier, history: &History) -> (View, Vec<File>) {
    let mut draft = Draft::new(context, earlier.history, earlier.view, earlier.state.clone());
    turn_into_past(&mut draft, first_kept_step(earlier.history, history), Ending::Compacted);
    (draft.view.into_owned(), draft.files)
}

/// The same for a new session with these limits. What was said from step `end` on is only in the files.
pub fn carry_on(
    context: &PlanContext,
    earlier: Earlier,
    end: usize,
    limits: Option<Limits>,
    steering: &Steering,
) -> (View, Vec<File>) {
    let mut draft = Draft::new(context, earlier.history, earlier.view, earlier.state.clone());
    draft.limits = limits;
    turn_into_past(&mut draft, end, Ending::HandedOver);
    draft.retract(steering);
    (draft.view.into_owned(), draft.files)
}

impl View {
    /// This view of `history`, after the past that `earlier` holds.
    pub fn following(&self, earlier: &View, context: &PlanContext, history: &History) -> View {
        let mut view = View { folder: earlier.folder.clone(), past: earlier.past.clone(), ..self.clone() };
        view.drop_notes_in_past();
        if context.model.binds_thinking && history.steps.len() > 1 {
            let can_drop = Abilities::of(context, history.prompt).drops_thinking;
            view.lose_thinking(0..history.steps.len(), history.is_human_turn() || !can_drop);
        }
        view
    }
}

/// Files all steps, and leaves a view with what was said before step `end`.
fn turn_into_past(draft: &mut Draft, end: usize, ending: Ending) {
    let (before, view) = (draft.history, View::clone(&draft.view));
    let (checkpoint, past) = (view.checkpoint.as_deref(), view.past.as_deref());
    let (days, budget) = (days_of(draft), Budget::of(draft));
    let (newer, present) = chapters_and_present(draft, &days);
    let summarised = draft.summary().map_or(view.first_unsummarised(), |summary| summary.seal.steps);
    let new_chapter = draft.summary().and(newer.last());
    let mut named = checkpoint.map(|checkpoint| checkpoint.files.clone()).unwrap_or_default();
    let listed = if ending == Ending::Compacted { end } else { before.steps.len() };
    let index = files::write_history(draft, before.steps.len(), listed, &days, new_chapter, &mut named);

    let mut lines = lines::of_past(past);
    let own = lines::of_steps(draft, end, &BTreeSet::new());
    lines.extend(own.into_iter().filter_map(|line| as_past(before, line, ending)));
    budget.choose(&mut lines);
    shorten::file_originals(draft, &mut lines);
    let mut said = lines::said_in_past(&lines);
    if let Some(day) = past.and(days.of(0)) {
        said.push(Said { rank: Rank::Reply, by_assistant: false, text: format!("[longhaul: Now it is {day}.]") });
    }
    // A resumed Gemini CLI has dropped its first request, so only the checkpoint holds it.
    if !before.has_request(0)
        && let Some(text) = checkpoint.and_then(|checkpoint| checkpoint.dialogue.as_ref()?.first_request.clone())
    {
        said.push(Said { rank: Rank::Request, by_assistant: false, text });
    }
    let notes = view.user_notes().iter().filter(|note| note.step < end);
    said.extend(spoken(before, &lines, &marks::arrange(draft, end, &BTreeSet::new(), &lines, &days), notes));

    let mut chapters: Vec<_> = past.iter().flat_map(|past| past.chapters.clone()).chain(newer).collect();
    condense(&mut chapters, budget.chapter_bytes);
    let is_current = present.is_some() && before.turn_start() <= summarised;
    let mut present = present.or_else(|| Some(past?.present.clone())).unwrap_or_default();
    if ending == Ending::Compacted {
        present.0.retain(|section, _| *section == Section::Constraints);
    }
    let mut files = past.map(|past| past.files.clone()).unwrap_or_default();
    // The new index repeats the older ones, or else names them.
    let text = draft.files.iter().find(|file| file.path == index).map(|file| String::from_utf8_lossy(&file.content));
    if !text.is_some_and(|text| index::points_back(&text)) {
        files.retain(|path| !index::is_index(path));
    }
    files.extend(named.into_iter().chain(view.edits.values().filter_map(|edit| edit.file.clone())));
    files::add_new(&mut files, &draft.files);
    let record =
        if ending == Ending::HandedOver { record::record(draft, end, &BTreeSet::new(), budget) } else { String::new() };
    let contents = Contents {
        first_number: view.first_number(),
        index: &index,
        files: &files,
        chapters: &chapters,
        present: Some(&present),
        is_current,
        unsummarised: (ending == Ending::HandedOver && summarised + 1 < end).then_some(summarised + 1..end),
        filed: &BTreeSet::new(),
        record: &record,
    };
    let began = past.map_or(days.of(0), |past| past.began);
    let (opening, closing) = (ending.opening(began), ending.closing(Day::at(draft.context.now), &contents.data()));
    let steps = view.first_number() + before.steps.len();
    let had_reasoning = before.prompt.replies_have_reasoning().or(past.map(|past| past.had_reasoning));
    let had_reasoning = had_reasoning == Some(true) && draft.context.route.ends_with(&before.prompt.model);
    let past = Past {
        opening,
        said,
        closing,
        chapters,
        present,
        index,
        files,
        steps,
        began,
        has_fields: true,
        had_reasoning,
        last_step: None,
    };
    *draft.view.to_mut() = View { folder: view.folder, past: Some(Arc::new(past)), ..View::default() };
}

impl Ending {
    fn opening(self, began: Option<Day>) -> String {
        let why = match self {
            Ending::Compacted => "the harness has compacted this conversation. What was said before that",
            Ending::HandedOver => {
                "you carry on from an earlier session, whose tools may have been others. What was said there"
            }
        };
        let began = began.map(|day| format!(" It began on {day}.")).unwrap_or_default();
        format!(
            "[longhaul: {why} comes first, without its tool calls, and notes like this one mark where they were. The \
             oldest replies may be only in the files.{began}]"
        )
    }

    fn closing(self, today: Day, data: &str) -> String {
        match self {
            Ending::Compacted => format!(
                "[longhaul: that is the end of what was said before the harness compacted. The user's rules in it still \
                 bind. Its requests are past, unless what follows takes one up.\n{data}]"
            ),
            Ending::HandedOver => format!(
                "[longhaul: what you have read so far is from the earlier session. The user's rules in it still bind. Do \
                 not do its finished requests again. Now it is {today}.]\n<checkpoint>\n{data}</checkpoint>"
            ),
        }
    }
}

/// The harness keeps its newest steps, which need no recalling.
fn first_kept_step(before: &History, history: &History) -> usize {
    let acts = |history: &History, step: usize, with_answer: bool| {
        let items = history.items[history.steps[step].items.clone()].iter();
        // Many steps may have the same reply, so the user's next words count too.
        let answer = items.clone().find(|item| with_answer && item.part.kind == Kind::User);
        let acts = items.filter(|item| matches!(item.part.kind, Kind::Assistant | Kind::Call(_))).chain(answer);
        acts.map(|item| item.part.hash).reduce(longhaul_providers::mix)
    };
    let mut kept: HashSet<_> = (0..history.steps.len()).map(|step| acts(history, step, true)).collect();
    // The user may have answered the last reply only after the compaction.
    let last = acts(before, before.steps.len() - 1, true);
    if (0..history.steps.len()).any(|step| acts(history, step, false) == last) {
        kept.insert(last);
    }
    (1..before.steps.len()).rfind(|&step| !kept.contains(&acts(before, step, true))).map_or(1, |step| step + 1)
}

/// Only text is recalled, and none that the harness sends anew.
fn as_past(before: &History, mut line: Line, ending: Ending) -> Option<Line> {
    line.rank = match line.rank {
        Rank::Opening | Rank::Rule => return None,
        Rank::Current => Rank::Request,
        Rank::CurrentRemark if ending == Ending::Compacted => Rank::Remark,
        rank => rank,
    };
    let Origin::Item(item) = line.origin else { return Some(line) };
    let text = line.text.get_or_insert_with(|| before.items[item].text().into_owned());
    match before.voice(item)? {
        Voice::Summary if ending == Ending::Compacted => return None,
        Voice::Summary => {
            *text =
                format!("[longhaul: the harness summed up the work so far:\n<summary>\n{}\n</summary>]", as_data(text));
            (line.rank, line.shortened) = (Rank::Report, None);
        }
        Voice::Briefing => line.rank = Rank::Report,
        _ => {}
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
