//! Checks a line of a summary against the history that it came from.

use std::collections::HashSet;

use longhaul_providers::Kind;
use memchr::memmem;

use crate::History;
use crate::checkpoint::transcript;

const COMMON_WORDS: &str = "the and for with that this from must should never always not any all are was were has have \
    into when then than only also use user users wants asked said keep make does don't before after each every none closed";

/// All that a summary may draw on, in lower case.
pub struct Source {
    text: String,
    /// The stems of what the user and the harness said, from which alone a rule can come.
    instructions: HashSet<String>,
}

impl Source {
    pub fn of(history: &History) -> Source {
        let output_text = |output: usize| history.output(output).text().into_owned();
        let head = history.items[..history.head].iter().map(|item| item.text().into_owned());
        let steps = (0..history.steps.len()).map(|step| transcript(history, step, true, output_text, |call| call));
        let told =
            history.items.iter().filter(|item| matches!(item.part.kind, Kind::User | Kind::Context | Kind::System));
        Source {
            text: head.chain(steps).map(|text| text.to_lowercase()).collect(),
            instructions: told.flat_map(|item| stems(&item.text())).collect(),
        }
    }

    /// The first path, identifier or number in `line` that the history lacks.
    pub(super) fn invention<'a>(&self, line: &'a str) -> Option<&'a str> {
        checkable(line).find(|token| !self.holds(&token.to_lowercase()))
    }

    fn holds(&self, token: &str) -> bool {
        let is_word = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_alphanumeric);
        let text = self.text.as_bytes();
        memmem::find_iter(text, token).any(|at| {
            !is_word(at.checked_sub(1).and_then(|before| text.get(before))) && !is_word(text.get(at + token.len()))
        })
    }

    /// Whether the user or the harness used most of the words of this rule.
    pub(super) fn supports_rule(&self, line: &str) -> bool {
        let stems = stems(line);
        stems.len() < 3 || stems.iter().filter(|stem| self.instructions.contains(*stem)).count() * 2 >= stems.len()
    }
}

/// The tokens of a line that can be looked up: paths, identifiers, and numbers of two digits or more.
pub(super) fn checkable(line: &str) -> impl Iterator<Item = &str> {
    let line = line.trim_start().trim_start_matches(|c: char| c.is_ascii_digit()).trim_start_matches(['.', ')']);
    let tokens = line
        .split(|c: char| !c.is_alphanumeric() && !"_./-".contains(c))
        .map(|token| token.trim_matches(['.', '-', '/']));
    tokens.filter(|token| {
        let has_inner_capital =
            token.as_bytes().windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
        let has_extension =
            token.rsplit_once('.').is_some_and(|(name, extension)| name.len() > 1 && extension.len() > 1);
        has_inner_capital
            || has_extension
            || token.contains('_')
            || token.bytes().filter(u8::is_ascii_digit).count() >= 2
    })
}

/// The telling words of a text, cut short so that their endings do not matter.
pub(super) fn stems(text: &str) -> HashSet<String> {
    let lower = text.to_lowercase();
    let words = lower
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| word.len() > 2 && !COMMON_WORDS.split(' ').any(|common| common == *word));
    words.map(|word| word.trim_end_matches('s').chars().take(5).collect()).collect()
}
