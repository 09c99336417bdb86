//! Checks a line of a summary against the history that it came from.

use std::collections::HashSet;

use longhaul_providers::Voice;
use memchr::memmem;

use super::claims::{Claim, NEGATION, claims, is_exact, is_file, is_name, stem, stems, stems_in_order};
use crate::checkpoint::Rank;
use crate::speaker::found_in;
use crate::transcript::transcript;
use crate::words::{head, tail};
use crate::{History, View};

/// How near to a number the word for what it counts must be.
const NEAR_BYTES: usize = 40;
/// A rule must come from one passage: about a sentence, or twice its own length.
const PASSAGE_STEMS: usize = 12;

/// How far the history bears a claim out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Support {
    Lacking,
    Doubtful,
    Found,
}

/// All that a summary may draw on.
pub struct Source {
    /// In lower case.
    text: String,
    /// The stems of each message from the user or the harness, from which alone a rule can come. The system prompt
    /// stays in the view, so its rules need no summary.
    instructions: Vec<Vec<String>>,
}

impl Source {
    pub fn of(history: &History) -> Source {
        let output_text = |output: usize| history.output(output).text().into_owned();
        let head = history.items[..history.head].iter().map(|item| item.text().into_owned() + "\n");
        let steps = (0..history.steps.len()).map(|step| transcript(history, step, true, output_text, |call| call));
        let may_instruct = |item: &usize| {
            history
                .voice(*item)
                .is_some_and(|voice| !matches!(voice, Voice::Result | Voice::ResultHeading | Voice::Report))
        };
        let told = (history.head..history.items.len()).filter(may_instruct).map(|item| history.items[item]);
        let told = told.chain(history.outputs_from_user().map(|output| history.output(output)));
        let found = (0..history.outputs.len()).map(|output| history.output(output)).flat_map(|item| {
            found_in(item, &item.text()).into_iter().map(|(_, text)| stems_in_order(text)).collect::<Vec<_>>()
        });
        Source {
            text: head.chain(steps).map(|text| text.to_lowercase()).collect(),
            instructions: told.map(|item| stems_in_order(&item.text())).chain(found).collect(),
        }
    }

    /// The model has seen what the view adds too: its paths, its summaries, and what was said before the harness compacted.
    pub fn with_files_of(mut self, view: &View) -> Source {
        let paths = view.files().into_iter().map(|path| path.display().to_string());
        let summaries = view.checkpoint.iter().map(|checkpoint| checkpoint.text.clone());
        let past = view
            .past
            .iter()
            .flat_map(|past| past.said.iter().map(|said| said.text.clone()).chain([past.closing.clone()]));
        self.text.extend(paths.chain(summaries).chain(past).map(|text| format!("\n{text}").to_lowercase()));
        let requests = view.past.iter().flat_map(|past| &past.said).filter(|said| said.rank == Rank::Request);
        for note in view.user_notes() {
            self.text.extend(["\n", &note.text.to_lowercase()]);
            self.instructions.push(stems_in_order(&note.text));
        }
        self.instructions.extend(requests.map(|said| stems_in_order(&said.text)));
        self
    }

    /// The worst of the paths, names and numbers in `line` that the history does not bear out.
    pub(super) fn flaw<'a>(&self, line: &'a str) -> Option<(Support, &'a str)> {
        let support = |claim: Claim| match claim {
            Claim::Name(name) if self.has_name(name) => Support::Found,
            Claim::Name(name) if is_exact(name, line) && !self.has_trace_of(name) => Support::Lacking,
            Claim::Number(number, unit) if self.has_quantity(number, unit, line) => Support::Found,
            Claim::Lines(range) if self.has_lines(range, line) => Support::Found,
            // The writer may have counted, rounded or shortened it.
            _ => Support::Doubtful,
        };
        let flaws = claims(line).into_iter().map(|claim| (support(claim), claim.text()));
        flaws.filter(|(support, _)| *support != Support::Found).min_by_key(|(support, _)| *support)
    }

    /// Whether the user or the harness gave this rule. Words in quotes must be theirs; a paraphrase may stray a little.
    pub(super) fn support_for_rule(&self, line: &str) -> Support {
        let quotes = line.split(['"', '“', '”']).skip(1).step_by(2).flat_map(|quote| quote.split(['…', '[', ']']));
        let quotes: Vec<_> =
            quotes.flat_map(|quote| quote.split("...")).map(stems).filter(|quote| quote.len() > 1).collect();
        let words = stems(line);
        let is_found = match quotes.is_empty() {
            true => self.was_told(&words, words.len().saturating_sub(1) / 3),
            false => quotes.iter().all(|quote| self.was_told(quote, quote.len() / 8)),
        };
        let is_near = || {
            quotes.iter().any(|quote| self.was_told(quote, quote.len() / 4))
                || self.was_told(&words, words.len().saturating_sub(1) / 2)
        };
        let is_short_quote = || {
            line.split(['"', '“', '”'])
                .skip(1)
                .step_by(2)
                .any(|quote| quote.len() > 3 && stems(quote).len() < 2 && self.has(quote))
        };
        match is_found {
            true => Support::Found,
            false if is_near() || is_short_quote() => Support::Doubtful,
            false => Support::Lacking,
        }
    }

    /// As part of a longer word, as a file in another folder, or as a folder that a program joins from its parts.
    fn has_trace_of(&self, name: &str) -> bool {
        let file = name.rsplit('/').next().filter(|file| is_file(file)).unwrap_or(name);
        self.text.contains(&file.to_ascii_lowercase()) || self.has_parts_in_a_row(&name.to_ascii_lowercase())
    }

    /// With nothing but punctuation between them, as in `join(".config", "shop")`.
    fn has_parts_in_a_row(&self, path: &str) -> bool {
        let is_filler = |c: char| !c.is_alphanumeric() && c != '\n';
        let Some((first, rest)) = path.split_once('/') else { return false };
        self.places(first).any(|(_, after)| {
            let mut parts = rest.split('/').map(|part| part.trim_start_matches(is_filler));
            parts.try_fold(after, |text, part| text.trim_start_matches(is_filler).strip_prefix(part)).is_some()
        })
    }

    /// Whether one passage has these words, but for `spare` of them. A ban can only come from a ban.
    fn was_told(&self, wanted: &HashSet<String>, spare: usize) -> bool {
        let supports = |passage: &[String]| {
            let missing: Vec<&String> = wanted.iter().filter(|stem| !passage.contains(stem)).collect();
            missing.len() <= spare && missing.iter().all(|stem| *stem != NEGATION)
        };
        let has_passage = |message: &Vec<String>| {
            let starts = (0..message.len()).filter(|&start| wanted.contains(&message[start]));
            let length = PASSAGE_STEMS.max(wanted.len() * 2);
            starts.map(|start| &message[start..message.len().min(start + length)]).any(supports)
        };
        wanted.is_empty() || self.instructions.iter().any(has_passage)
    }

    /// The text before and after each place where `token` stands as a whole word.
    fn places(&self, token: &str) -> impl Iterator<Item = (&str, &str)> {
        let (length, is_word) = (token.len(), |c: char| c.is_ascii_alphanumeric());
        let starts = memmem::find_iter(self.text.as_bytes(), &token.to_ascii_lowercase()).into_owned();
        starts
            .map(move |at| (&self.text[..at], &self.text[at + length..]))
            .filter(move |(before, after)| !before.ends_with(is_word) && !after.starts_with(is_word))
    }

    fn has(&self, token: &str) -> bool {
        self.places(token).next().is_some()
    }

    /// As it stands, or as a writer joins names: `a/b` for both, `Type.field`, `T1-T9`, a folder and a relative path.
    fn has_name(&self, name: &str) -> bool {
        let has_part = |part: &str| part.len() < 3 || self.has_name(part);
        if self.has(name) {
            true
        } else if name.contains('/') {
            let is_path = name.split('/').filter(|part| is_file(part)).count() == 1 && is_file(name);
            if is_path { self.has_joined_path(name) } else { self.has_alternatives(name) }
        } else if let Some(version) = name.strip_prefix('v').filter(|rest| rest.starts_with(char::is_numeric)) {
            self.has(version)
        } else if name.starts_with(char::is_numeric) && name.contains('.') {
            self.has(&format!("v{name}"))
        } else if is_file(name) || name.starts_with('-') {
            false
        } else if name.contains('.') {
            name.split('.').all(has_part)
        } else if name.contains('-') {
            name.split('-').any(is_name) && name.split('-').filter(|part| is_name(part)).all(has_part)
        } else {
            name.strip_suffix('s').is_some_and(|singular| self.has(singular))
        }
    }

    fn has_alternatives(&self, names: &str) -> bool {
        names.split('/').any(is_name) && names.split('/').all(|part| !is_name(part) || self.has_name(part))
    }

    /// An absolute folder, such as the working directory, and a path that the history gives as relative.
    fn has_joined_path(&self, path: &str) -> bool {
        path.match_indices('/').any(|(at, _)| {
            let is_relative = |(before, _): (&str, &str)| !before.ends_with('/') || before.ends_with("./");
            let is_absolute = |(before, after): (&str, &str)| {
                before
                    .strip_suffix('/')
                    .is_some_and(|before| !before.ends_with(|c: char| c.is_alphanumeric() || c == '.'))
                    && !after.trim_start_matches('/').starts_with(char::is_alphanumeric)
            };
            self.places(&path[at + 1..]).any(is_relative) && self.places(&path[..at]).any(is_absolute)
        })
    }

    /// A long history holds nearly every number somewhere, so it must stand near what the line says that it counts.
    fn has_quantity(&self, number: &str, unit: &str, line: &str) -> bool {
        let is_telling = !stems(unit).is_empty() || matches!(unit, "KB" | "MB" | "GB" | "ms");
        let words = if is_telling { HashSet::from([stem(&unit.to_lowercase())]) } else { stems(line) };
        let plain = number.replace(',', "");
        // It names something and counts nothing, or is too long to occur by chance.
        if (line.contains(&format!("#{number}")) || plain.len() > 4) && self.has(number) {
            return true;
        }
        let grouped = plain.parse().map_or(plain.clone(), crate::words::grouped);
        self.numbers(&plain).chain(self.numbers(&grouped)).any(|(before, after)| {
            let numbers_a_line = before.trim().is_empty() && after.starts_with(['\t', '→', ':', '|']);
            !numbers_a_line && is_near(&words, (before, after))
        })
    }

    /// The range as it stands, or its first line beside a word of the claim.
    fn has_lines(&self, range: &str, line: &str) -> bool {
        let (first, words) = (range.split('-').next().unwrap_or(range), stems(line));
        first != range && self.has(range) || self.numbers(first).any(|place| is_near(&words, place))
    }

    /// What stands near each whole occurrence of a number, on its line. Our own step labels do not count.
    fn numbers(&self, number: &str) -> impl Iterator<Item = (&str, &str)> {
        let near = self.places(number).map(|(before, after)| {
            let before = tail(before, NEAR_BYTES).rsplit('\n').next().unwrap_or_default();
            (before, head(after, NEAR_BYTES).split('\n').next().unwrap_or_default())
        });
        near.filter(|(before, after)| {
            let has_decimals = after.strip_prefix('.').is_some_and(|rest| rest.starts_with(char::is_numeric));
            !has_decimals && !before.ends_with('.') && *before != "[step "
        })
    }
}

fn is_near(words: &HashSet<String>, (before, after): (&str, &str)) -> bool {
    words.iter().any(|word| before.contains(word) || after.contains(word))
}
