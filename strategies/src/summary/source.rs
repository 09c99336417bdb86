//! Checks a line of a summary against the history that it came from.

use std::collections::HashSet;

use longhaul_providers::Voice;
use memchr::memmem;

use super::claims::{Claim, NEGATION, claims, is_exact, is_file, is_name, stems, stems_in_order};
use crate::checkpoint::Priority;
use crate::harness::outputs_from_user;
use crate::reminders::found_in;
use crate::transcript::transcript;
use crate::words::{head, quotations, tail};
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
pub struct SummarySource {
    /// In lower case.
    text: String,
    /// The stems of each message from the user or the harness, from which alone a rule can come. The system prompt
    /// stays in the view, so its rules need no summary.
    instructions: Vec<Vec<String>>,
}

impl SummarySource {
    pub fn of(history: &History) -> SummarySource {
        let output_text = |output: usize| history.output(output).text().into_owned();
        let head = history.items[..history.head]
            .iter()
            .map(|item| item.text().into_owned() + "\n");
        let steps = (0..history.steps.len())
            .map(|step| transcript(history, step, step, true, output_text, |call| call));
        let may_instruct = |item: &usize| {
            history.voice(*item).is_some_and(|voice| {
                !matches!(voice, Voice::Result | Voice::ResultHeading | Voice::Report)
            })
        };
        let told = (history.head..history.items.len())
            .filter(may_instruct)
            .map(|item| history.items[item]);
        let told = told.chain(outputs_from_user(history).map(|output| history.output(output)));
        let found = (0..history.outputs.len())
            .map(|output| history.output(output))
            .flat_map(|item| {
                found_in(item, &item.text())
                    .into_iter()
                    .map(|(_, text)| stems_in_order(text))
                    .collect::<Vec<_>>()
            });
        SummarySource {
            text: head.chain(steps).map(|text| text.to_lowercase()).collect(),
            instructions: told
                .map(|item| stems_in_order(&item.text()))
                .chain(found)
                .collect(),
        }
    }

    /// The reply that ended the turn, which no request has carried yet.
    pub fn with_reply(mut self, reply: &str) -> SummarySource {
        self.text.extend(["\n", &reply.to_lowercase()]);
        self
    }

    /// The model has seen what the view adds too: its paths, its summaries, and what was said before the harness compacted.
    pub fn with_files_of(mut self, view: &View) -> SummarySource {
        let paths = view
            .files()
            .into_iter()
            .map(|path| path.display().to_string());
        let summaries = view
            .checkpoint
            .iter()
            .map(|checkpoint| checkpoint.text.clone());
        let past = view.past.iter().flat_map(|past| {
            past.said
                .iter()
                .map(|said| said.text.clone())
                .chain([past.closing.clone()])
        });
        self.text.extend(
            paths
                .chain(summaries)
                .chain(past)
                .map(|text| format!("\n{text}").to_lowercase()),
        );
        let requests = view
            .past
            .iter()
            .flat_map(|past| &past.said)
            .filter(|said| said.rank == Priority::Request);
        for note in view.user_notes() {
            self.text.extend(["\n", &note.text.to_lowercase()]);
            self.instructions.push(stems_in_order(&note.text));
        }
        self.instructions
            .extend(requests.map(|said| stems_in_order(&said.text)));
        self
    }

    /// The worst of the paths, names and numbers in `line` that the history does not bear out.
    pub(super) fn flaw<'a>(&self, line: &'a str) -> Option<(Support, &'a str)> {
        let support = |claim: Claim| match claim {
            Claim::Name(name) if self.has_name(name) => Support::Found,
            Claim::Name(name) if is_exact(name, line) && !self.has_file_of(name) => {
                Support::Lacking
            }
            Claim::Number(number, after) if !self.denies(number, after, line) => Support::Found,
            _ => Support::Doubtful,
        };
        let flaws = claims(line)
            .into_iter()
            .map(|claim| (support(claim), claim.text()));
        flaws
            .filter(|(support, _)| *support != Support::Found)
            .min_by_key(|(support, _)| *support)
    }

    /// Whether the user or the harness gave this rule. Words in quotes must be theirs; a paraphrase may stray a little.
    pub(super) fn support_for_rule(&self, line: &str) -> Support {
        let quotes = quotations(line).flat_map(|quote| quote.split(['…', '[', ']']));
        let quotes: Vec<_> = quotes
            .flat_map(|quote| quote.split("..."))
            .map(stems)
            .filter(|quote| quote.len() > 1)
            .collect();
        let words = stems(line);
        let is_found = if quotes.is_empty() {
            self.was_told(&words, words.len().saturating_sub(1) / 3)
        } else {
            quotes
                .iter()
                .all(|quote| self.was_told(quote, quote.len() / 8))
        };
        let is_near = || {
            quotes
                .iter()
                .any(|quote| self.was_told(quote, quote.len() / 4))
                || self.was_told(&words, words.len().saturating_sub(1) / 2)
        };
        let is_short_quote = || {
            quotations(line)
                .any(|quote| quote.len() > 3 && stems(quote).len() < 2 && self.has(quote))
        };
        if is_found {
            Support::Found
        } else if is_near() || is_short_quote() {
            Support::Doubtful
        } else {
            Support::Lacking
        }
    }

    /// Whether the history has a file of this name, in any folder.
    fn has_file_of(&self, path: &str) -> bool {
        path.rsplit('/')
            .next()
            .is_some_and(|file| is_file(file) && self.has(file))
    }

    /// Whether the history has the parts of a path with only punctuation between them, as in
    /// `join(".config", "shop")`.
    fn has_parts_in_a_row(&self, path: &str) -> bool {
        let is_filler = |c: char| !c.is_alphanumeric() && c != '\n';
        let Some((first, rest)) = path.split_once('/') else {
            return false;
        };
        self.places(first).any(|(_, after)| {
            let mut parts = rest
                .split('/')
                .map(|part| part.trim_start_matches(is_filler));
            parts
                .try_fold(after, |text, part| {
                    text.trim_start_matches(is_filler).strip_prefix(part)
                })
                .is_some()
        })
    }

    /// Whether one passage has these words, but for `spare` of them. A ban can only come from a ban.
    fn was_told(&self, wanted: &HashSet<String>, spare: usize) -> bool {
        let supports = |passage: &[String]| {
            let missing: Vec<&String> = wanted
                .iter()
                .filter(|stem| !passage.contains(stem))
                .collect();
            missing.len() <= spare && missing.iter().all(|stem| *stem != NEGATION)
        };
        let has_passage = |message: &Vec<String>| {
            let starts = (0..message.len()).filter(|&start| wanted.contains(&message[start]));
            let length = PASSAGE_STEMS.max(wanted.len() * 2);
            starts
                .map(|start| &message[start..message.len().min(start + length)])
                .any(supports)
        };
        wanted.is_empty() || self.instructions.iter().any(has_passage)
    }

    /// The text before and after each place where `token` stands as a whole word.
    fn places(&self, token: &str) -> impl Iterator<Item = (&str, &str)> {
        let length = token.len();
        let is_word = |c: char| c.is_ascii_alphanumeric();
        let starts =
            memmem::find_iter(self.text.as_bytes(), &token.to_ascii_lowercase()).into_owned();
        starts
            .map(move |at| (&self.text[..at], &self.text[at + length..]))
            .filter(move |(before, after)| {
                !before.ends_with(is_word) && !after.starts_with(is_word)
            })
    }

    /// Whether the history has this token. Part of a longer word counts, since writers shorten
    /// names.
    fn has(&self, token: &str) -> bool {
        self.text.contains(&token.to_ascii_lowercase())
    }

    /// Whether the history has this name, either as it stands or in the parts from which a writer
    /// joins one: `a/b` for both, `Type.field`, `T1-T9`, a folder and a relative path.
    fn has_name(&self, name: &str) -> bool {
        let has_part = |part: &str| part.len() < 3 || self.has_name(part);
        if self.has(name) || self.has_parts_in_a_row(&name.to_ascii_lowercase()) {
            true
        } else if name.contains('/') {
            let is_path =
                name.split('/').filter(|part| is_file(part)).count() == 1 && is_file(name);
            if is_path {
                self.has_joined_path(name)
            } else {
                self.has_alternatives(name)
            }
        } else if let Some(version) = name
            .strip_prefix('v')
            .filter(|rest| rest.starts_with(char::is_numeric))
        {
            self.has(version)
        } else if let Some(flag) = name.strip_prefix("--") {
            self.defines_flag(flag.trim_start_matches("no-"))
        } else if is_file(name) || name.starts_with(char::is_numeric) {
            false
        } else if name.contains('.') {
            name.split('.').all(has_part)
        } else if name.contains('-') {
            name.split('-').any(is_name)
                && name.split('-').filter(|part| is_name(part)).all(has_part)
        } else {
            // A protocol's `multi_ack` is a program's `MultiACK`.
            self.has(&name.replace('_', ""))
                || name
                    .strip_suffix('s')
                    .is_some_and(|singular| self.has(singular))
        }
    }

    /// Programs declare `--dry-run` as `"dry-run"`, `dry_run` or `dryRun`.
    fn defines_flag(&self, flag: &str) -> bool {
        if flag.contains('-') {
            ["-", "_", ""]
                .iter()
                .any(|joint| self.has(&flag.replace('-', joint)))
        } else {
            self.has(&format!("-{flag}")) || self.has(&format!("\"{flag}\""))
        }
    }

    fn has_alternatives(&self, names: &str) -> bool {
        let is_label = |part: &&str| is_name(part) || part.ends_with(|c: char| c.is_ascii_digit());
        let mut labels = names.split('/').filter(is_label).peekable();
        labels.peek().is_some() && labels.all(|label| self.has_name(label))
    }

    /// An absolute folder, such as the working directory, and a path that the history gives as relative.
    fn has_joined_path(&self, path: &str) -> bool {
        path.match_indices('/').any(|(at, _)| {
            let is_relative =
                |(before, _): (&str, &str)| !before.ends_with('/') || before.ends_with("./");
            let is_absolute = |(before, after): (&str, &str)| {
                before.strip_suffix('/').is_some_and(|before| {
                    !before.ends_with(|c: char| c.is_alphanumeric() || c == '.')
                }) && !after
                    .trim_start_matches('/')
                    .starts_with(char::is_alphanumeric)
            };
            self.places(&path[at + 1..]).any(is_relative)
                && self.places(&path[..at]).any(is_absolute)
        })
    }

    /// A writer counts, adds up and rounds. So a number is in doubt only if it is large, precise and nowhere to be
    /// found, or if the history gives the two words `after` it with other numbers alone.
    fn denies(&self, number: &str, after: &str, line: &str) -> bool {
        let plain = number.replace(',', "");
        let grouped = plain.parse().map_or(plain.clone(), crate::words::grouped);
        if !self.has(&plain) && !self.has(&grouped) && plain.trim_end_matches('0').len() > 2 {
            return true;
        }
        let counted: Vec<&str> = after.split(' ').skip(1).take(2).collect();
        let counted = counted
            .join(" ")
            .trim_end_matches(|c: char| !c.is_alphabetic())
            .to_lowercase();
        let follows_a_number =
            |(at, _): (usize, &str)| self.text[..at].ends_with(|c: char| c.is_ascii_digit());
        if stems(&counted).len() < 2
            || !self
                .text
                .match_indices(&format!(" {counted}"))
                .any(follows_a_number)
        {
            return false;
        }
        let words = stems(line);
        !self
            .places(&plain)
            .chain(self.places(&grouped))
            .any(|(before, after)| {
                let before = tail(before, NEAR_BYTES);
                let after = head(after, NEAR_BYTES);
                let numbers_a_line = after.starts_with(['\t', '→']);
                !numbers_a_line
                    && words
                        .iter()
                        .any(|word| before.contains(word) || after.contains(word))
            })
    }
}
