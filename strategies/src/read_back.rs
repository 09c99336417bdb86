//! Answers the agent's attempts to read what has left the view, also where it cannot see our disk.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use longhaul_providers::Action;

use crate::checkpoint::history_files;
use crate::draft::Draft;
use crate::placeholder::{file_for, files_of};
use crate::words::head;
use crate::{Edit, EditKind, History, PlanContext, View};

const PAGE_BYTES: usize = 24 << 10;
const PAGE_SUFFIX: &str = ".page-";
/// No harness's refusal is longer.
const LONGEST_FAILURE_BYTES: usize = 2000;

/// How tools say that a file is missing or out of reach.
const FAILURE_WORDS: [&str; 16] = [
    "no such file",
    "enoent",
    "eacces",
    "not found",
    "does not exist",
    "cannot find",
    "cannot open",
    "can't read",
    "permission",
    "not permitted",
    "not in workspace",
    "outside the",
    "outside of",
    "access denied",
    "was blocked",
    "prevents you from using",
];

/// How tools say that they have cut a line.
const SHORTENED_WORD: &str = "truncated";

/// How tools decline to show a file again.
const UNCHANGED_WORDS: [&str; 3] = [
    "unchanged since",
    "not changed since",
    "not been modified since",
];

/// Whether an output's call names the spill folder.
pub(crate) fn is_read_back(
    context: &PlanContext,
    history: &History,
    view: &View,
    output: usize,
) -> bool {
    let arguments = arguments(context, history, output);
    let root = context.files.root().to_string_lossy();
    names_folder(&arguments, &root) || !view.is_empty() && arguments.contains(view.folder_name())
}

/// Whether the arguments name this folder. Whole components count: `/data/lh` is not named in
/// `/data/lh-app`, nor in `/old/data/lh`.
fn names_folder(arguments: &str, folder: &str) -> bool {
    let is_in_name = |c: char| c.is_alphanumeric() || "-_.+~@".contains(c);
    let folder = folder.trim_end_matches('/');
    arguments.match_indices(folder).any(|(at, _)| {
        let before = &arguments[..at];
        let after = &arguments[at + folder.len()..];
        let starts =
            !before.ends_with(is_in_name) || before.ends_with("\\n") || before.ends_with("\\t");
        starts && !after.starts_with(is_in_name)
    })
}

fn arguments<'a>(context: &'a PlanContext, history: &History<'a>, output: usize) -> Cow<'a, str> {
    history
        .call_of(output)
        .map_or(Cow::Borrowed(&*context.orders.unseen_calls), |call| {
            call.text()
        })
}

/// Where the agent could not read one of this conversation's files, its result gets the text.
pub(crate) fn answer_failed_read(draft: &mut Draft, output: usize) {
    let item = draft.history.output(output);
    let failure = item.text();
    let arguments = arguments(draft.context, draft.history, output);
    let lower = head(&failure, LONGEST_FAILURE_BYTES).to_lowercase();
    if failure.len() > LONGEST_FAILURE_BYTES
        || !FAILURE_WORDS.iter().any(|words| lower.contains(words))
    {
        return;
    }
    let answer = match file_named_in(draft, &arguments) {
        Some((path, page)) => page_after_failure(draft, &path, page, &failure),
        None => listing(draft, &arguments, &failure),
    };
    if let Some(answer) = answer {
        add_answer(draft, output, &answer);
    }
}

/// Where a read tool has cut one of our files that is a single long line, its result gets the text.
/// Some harnesses give each output as one line of JSON.
pub(crate) fn answer_shortened_read(draft: &mut Draft, output: usize) {
    let Some(call) = draft.history.call_of(output) else {
        return;
    };
    let shown = draft.history.output(output).text();
    let is_answered = draft.view.edit(draft.history, output).is_some();
    if is_answered || call.gist().action != Action::Read || !shown.contains(SHORTENED_WORD) {
        return;
    }
    let Some((path, page)) = file_named_in(draft, &call.text()) else {
        return;
    };
    let Some(content) = content_of(draft, &path) else {
        return;
    };
    if content.len() > shown.len() && content.lines().nth(1).is_none() {
        add_answer(
            draft,
            output,
            &render_page(draft, &path, &content, page, "show all of"),
        );
    }
}

fn add_answer(draft: &mut Draft, output: usize, answer: &str) {
    let item = draft.history.output(output);
    let text = format!("{}\n\n{answer}", item.text());
    draft.put(
        output,
        Edit {
            kind: EditKind::Answer,
            hash: item.part.hash,
            text,
            file: None,
        },
        None,
    );
}

/// The first of this conversation's files in a call's arguments, and the page that they ask for.
fn file_named_in(draft: &Draft, arguments: &str) -> Option<(PathBuf, usize)> {
    let named = draft.view.files().into_iter().filter_map(|path| {
        let (at, name) = path
            .file_name()?
            .to_str()
            .and_then(|name| Some((arguments.find(name)?, name)))?;
        Some((at, path.clone(), page_after(&arguments[at + name.len()..])))
    });
    named.min().map(|(_, path, page)| (path, page))
}

fn content_of(draft: &Draft, path: &Path) -> Option<String> {
    let rebuilt = files_of(draft.history, &draft.view, |named| named == path)
        .pop()
        .map(|file| file.content);
    String::from_utf8(rebuilt.or_else(|| draft.context.files.read(path))?).ok()
}

fn page_after_failure(draft: &Draft, path: &Path, page: usize, failure: &str) -> Option<String> {
    let content = content_of(draft, path)?;
    // A search in the file may well find the words of a failure.
    let last_line = failure.lines().rfind(|line| !line.trim().is_empty())?;
    if content
        .contains(last_line.trim_start_matches(|c: char| c.is_ascii_digit() || ":\t →".contains(c)))
    {
        return None;
    }
    Some(render_page(draft, path, &content, page, "reach"))
}

/// `cannot` is what the agent's tools cannot do with the file.
fn render_page(draft: &Draft, path: &Path, content: &str, page: usize, cannot: &str) -> String {
    let room = draft.limits.map_or(PAGE_BYTES, |limits| {
        (limits.limit as usize / 2).clamp(1024, PAGE_BYTES)
    });
    let pages = pages(content, room);
    let shown = page.clamp(1, pages.len());
    let count = pages.len();
    let next = if shown < count {
        format!(
            "For the next page, read {}{PAGE_SUFFIX}{}",
            path.display(),
            shown + 1
        )
    } else {
        "That is the end of the file".to_owned()
    };
    format!(
        "[longhaul: your tools cannot {cannot} that file, so here is its text, page {shown} of {count}]\n{}\n[{next}]",
        pages[shown - 1]
    )
}

/// Lists the history files. A failed search of the whole folder cannot be answered, but its files
/// can be read one by one.
fn listing(draft: &Draft, arguments: &str, failure: &str) -> Option<String> {
    let recalled = draft
        .view
        .past
        .iter()
        .flat_map(|past| history_files(&past.files));
    let segments = recalled.chain(
        draft
            .view
            .checkpoint
            .iter()
            .flat_map(|checkpoint| checkpoint.segments()),
    );
    let is_about_folder = arguments.contains(draft.view.folder_name()) && !failure.contains(".txt");
    let segments: Vec<String> = segments.map(|path| path.display().to_string()).collect();
    (is_about_folder && !segments.is_empty() && failure.contains(draft.view.folder_name())).then(|| {
        format!(
            "[longhaul: your tools cannot reach that folder. Read one of these files, oldest first, and its text will be \
             given to you:\n{}]",
            segments.join("\n")
        )
    })
}

/// Where a tool declines to repeat a read that has left the view, its result names the file that holds it.
pub(crate) fn answer_unchanged_read(draft: &mut Draft, output: usize) {
    let history = draft.history;
    let item = draft.history.output(output);
    if item.part.weight > 600 || draft.view.is_empty() || !says_unchanged(history, output) {
        return;
    }
    let Some(asked) = history.call_of(output).map(|call| call.gist()) else {
        return;
    };
    let is_same_read = |&earlier: &usize| {
        let read = history.call_of(earlier).map(|call| call.gist());
        read.is_some_and(|read| read.action == Action::Read && read.files == asked.files)
            && !says_unchanged(history, earlier)
    };
    let is_same_call = |&earlier: &usize| {
        history.call_of(earlier).map(|c| c.part.hash)
            == history.call_of(output).map(|c| c.part.hash)
    };
    let reads = || (0..output).rev().filter(is_same_read);
    let has_left = |&earlier: &usize| {
        draft.view.edit(history, earlier).is_some()
            || draft.view.hides(history.outputs[earlier].step)
    };
    let earlier = reads()
        .find(is_same_call)
        .or(reads().next())
        .filter(has_left);
    if let Some(file) =
        earlier.and_then(|earlier| file_for(draft.context, history, &draft.view, earlier))
    {
        let path: PathBuf = file.path.clone();
        let text = format!(
            "{}\n[longhaul: that earlier read has left the prompt. All of it is in {}]",
            item.text(),
            path.display()
        );
        draft.put(
            output,
            Edit {
                kind: EditKind::Answer,
                hash: item.part.hash,
                text,
                file: Some(path),
            },
            Some(file),
        );
    }
}

fn says_unchanged(history: &History, output: usize) -> bool {
    history.output(output).opens_with_any(200, &UNCHANGED_WORDS)
}

fn page_after(rest: &str) -> usize {
    let digits = rest
        .strip_prefix(PAGE_SUFFIX)
        .and_then(|rest| rest.split(|c: char| !c.is_ascii_digit()).next());
    digits.and_then(|digits| digits.parse().ok()).unwrap_or(1)
}

/// At least one page. Pages end at a line's end where there is one.
fn pages(mut text: &str, room: usize) -> Vec<&str> {
    let mut pages = Vec::new();
    while text.len() > room {
        let page = head(text, room);
        let (page, rest) = text.split_at(page.rfind('\n').map_or(page.len(), |end| end + 1));
        pages.push(page);
        text = rest;
    }
    pages.push(text);
    pages
}
