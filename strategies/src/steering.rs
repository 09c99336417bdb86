//! What the user has asked of a conversation's memory. It outlasts every view, and [`crate::plan`] brings each
//! view in line with it.

use std::collections::HashSet;

use longhaul_providers::{Seconds, hash};
use serde::{Deserialize, Serialize};

use crate::frames::as_data;
use crate::words::opening;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Steering(Vec<Direction>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Direction {
    /// The same in a fork, and after a secret has been purged from the text.
    pub(crate) id: u32,
    /// From 1, in the order in which they were given.
    pub number: usize,
    pub kind: DirectionKind,
    pub text: String,
    pub at: Seconds,
    pub withdrawn_at: Option<Seconds>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DirectionKind {
    /// It always stays in the view.
    Note,
    /// It was said, so it stays where it is. The model is told that it no longer holds, and summaries lose it.
    Retired,
    /// A statement that only a summary has. It is taken out of the summary.
    Struck,
    /// An instruction for the model that writes summaries.
    Guidance,
}

impl Steering {
    pub fn add(&mut self, kind: DirectionKind, text: &str, at: Seconds) {
        if !self
            .in_force()
            .any(|known| known.kind == kind && known.text == text)
        {
            let number = self.0.len() + 1;
            let id = hash(format!("{number} {at}")) as u32;
            self.0.push(Direction {
                id,
                number,
                kind,
                text: text.to_owned(),
                at,
                withdrawn_at: None,
            });
        }
    }

    /// Marks a direction as withdrawn. It stays on record, since a view drops a note only when it
    /// finds that mark.
    pub fn withdraw(&mut self, number: usize, at: Seconds) {
        for known in self.0.iter_mut().filter(|known| known.number == number) {
            known.withdrawn_at = Some(at);
        }
    }

    pub fn all(&self) -> &[Direction] {
        &self.0
    }

    pub fn in_force(&self) -> impl Iterator<Item = &Direction> {
        self.0
            .iter()
            .filter(|direction| direction.withdrawn_at.is_none())
    }

    pub(crate) fn has_withdrawn(&self, id: u32) -> bool {
        self.0
            .iter()
            .any(|direction| direction.id == id && direction.withdrawn_at.is_some())
    }

    /// What goes before the instruction for a summary. Empty if there is nothing to say.
    pub fn for_summaries(&self) -> String {
        let list = |kind, heading: &str| {
            let texts = self.in_force().filter(|direction| direction.kind == kind);
            let lines: String = texts
                .map(|direction| format!("- {}\n", as_data(&opening(&direction.text, usize::MAX))))
                .collect();
            if lines.is_empty() {
                lines
            } else {
                format!("{heading}\n{lines}\n")
            }
        };
        let guidance = "The user asks this of the notes that you are about to write. Where it is about an earlier \
                        chapter, repeat that in yours:";
        let retired = "The user has retired these statements, so leave them out of your notes:";
        list(DirectionKind::Guidance, guidance) + &list(DirectionKind::Retired, retired)
    }

    /// Whether `text` holds a statement that the user has retired.
    pub(crate) fn retires(&self, text: &str) -> bool {
        self.unwanted_statements()
            .iter()
            .any(|statement| letters(text).contains(statement))
    }

    /// The statements to take out of summaries. Withdrawn notes are among them, since a summary may
    /// have quoted one.
    pub(crate) fn unwanted_statements(&self) -> HashSet<String> {
        let is_noted = |text: &str| {
            self.in_force()
                .any(|it| it.kind == DirectionKind::Note && it.text == text)
        };
        let unwanted = self.all().iter().filter(|direction| match direction.kind {
            DirectionKind::Retired | DirectionKind::Struck => direction.withdrawn_at.is_none(),
            DirectionKind::Note => !is_noted(&direction.text),
            DirectionKind::Guidance => false,
        });
        unwanted
            .map(|direction| letters(&direction.text))
            .filter(|letters| !letters.is_empty())
            .collect()
    }
}

impl Direction {
    /// What the model is told of it, if anything.
    pub fn for_model(&self) -> Option<String> {
        let (about, tag) = match self.kind {
            DirectionKind::Note => (
                "has added this note to your memory. It holds from here on",
                "user",
            ),
            DirectionKind::Retired => (
                "has retired this earlier statement. It is wrong or no longer holds",
                "found",
            ),
            DirectionKind::Struck | DirectionKind::Guidance => return None,
        };
        Some(format!(
            "[longhaul: the user {about}:\n<{tag}>\n{}\n</{tag}>]",
            as_data(&self.text)
        ))
    }
}

/// A text without its case, spaces and punctuation, for comparing statements.
pub(crate) fn letters(text: &str) -> String {
    text.chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}
