//! The model's part of a checkpoint: how it is asked for, and how it is checked.

mod claims;
mod request;

mod source;
#[cfg(test)]
mod tests;
mod validate;

pub use crate::checkpoint::{NativeSummary, Summary};
pub use crate::sections::{SummarySection, SummarySections};
pub use request::{FLATTENED_SYSTEM, Flattened, instruction, word_limit};
pub use source::SummarySource;
pub use validate::{CheckedSummary, SummaryBounds, SummaryRejection, validate};
