//! The model's part of a checkpoint: how it is asked for, and how it is checked.

mod claims;
mod request;
mod sections;
mod source;
#[cfg(test)]
mod tests;
mod validate;

use serde::{Deserialize, Serialize};

use crate::{History, Seal};
pub use request::{FLATTENED_SYSTEM, Flattened, instruction, word_limit};
pub use sections::{Section, Sections};
pub use source::Source;
pub use validate::{Checked, Rejection, Rules, validate};

/// A valid summary that waits for a good moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub seal: Seal,
    pub sections: Sections,
    pub native: Option<Native>,
}

/// The provider's own summary, which replays only on the route that made it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Native {
    pub route: String,
    pub json: String,
}

impl Summary {
    /// It stands for every step but the newest, to which the user may still add. `None` if there is no other.
    pub fn of(history: &History, sections: Sections, native: Option<Native>) -> Option<Summary> {
        (history.steps.len() > 1).then(|| Summary {
            seal: Seal::of(history, history.steps.len() - 1),
            sections,
            native,
        })
    }
}
