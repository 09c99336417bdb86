//! The planner. It does no I/O, knows no wire format, and is told the time.
//!
//! For each request, [`plan`] turns a [`PlanRequest`] into a [`Decision`], which has the view to
//! send. After the reply, [`settle`] gives the next state, and [`upkeep`] says what to do until the
//! next request. Start reading at `plan.rs`, which calls each strategy in turn.
//!
//! These words are used throughout:
//!
//! - An *item* is one block of a message. A *step* is one answer of the model with all that follows
//!   it. An *output* is a tool's result or an image. Each is known by its index in the [`History`].
//! - The *head* is the tools and the system prompt.
//! - *Weight* is size in bytes, adjusted so that it is roughly proportional to tokens.
//! - The [`View`] is the set of edits in force. What is no longer shown has *left* the view.
//! - A *cut* changes what the provider has already seen, so it costs cache. An edit at *first sight*
//!   changes what it has not seen yet, so it is free.
//! - A [`Checkpoint`] stands for the steps that have left. Its *boundary* is the first step after them.
//! - The *past* is what was said before this history began, as when the harness has compacted.
//! - The *direct run* is what the harness would have sent and paid without longhaul.

pub mod breaks;
pub mod cache;
mod capabilities;
mod checkpoint;
mod compaction;
mod cut;
mod days;
mod direct;
mod draft;
mod first_sight;
mod frames;
pub mod harm;
mod harness;
mod harness_summary;
mod history;
mod layout;
mod limits;
mod markers;
mod orders;
pub mod passages;
mod paths;
mod placeholder;
mod plan;
mod plan_context;
pub mod quota;
mod read_back;
mod reason;
mod reminders;
mod restore;
mod rework;
mod search_results;
mod sections;
mod settle;
mod state;
mod steer;
pub mod steering;
mod strike;
pub mod summary;
mod transcript;
pub mod upkeep;
mod view;
mod vocabulary;
pub mod words;

pub use checkpoint::{Checkpoint, Seal};
pub use compaction::{
    EndedHistory, carry_on, move_past_to, past_as_text, prepend_past, recall, whole_past,
};
pub use frames::without_labels;
pub use harness::{
    FLATTENED_ITEM_BYTES, Habits, KeptTail, RETHINKING_TOKENS, USUAL_TAIL_TOKENS,
    threshold_at_most, threshold_on_any_api, usual_threshold, working_directory,
};
pub use harness_summary::{
    HarnessSummary, action_hashes, harness_summary, is_harness_compaction, opening_phrases,
    steps_copied_to, telling_phrases, without_summary_request,
};
pub use history::{History, HistoryKeys, HistoryStep, OutputPosition};
pub use layout::{Layout, LayoutPiece};
pub use limits::ViewLimits;
pub use orders::{Hold, Mode, Orders, ReportedOverflow, UserCommand};
pub use paths::moved;
pub use placeholder::files_of;
pub use plan::{Decision, PlanRequest, plan};
pub use plan_context::{PlanContext, SpillFile, SpillFiles};
pub use reason::{CutObstacle, PlanWarning, Reason, Trigger};
pub use rework::count_harm;
pub use settle::{Settled, settle};
pub use state::State;
pub use view::{Cut, Edit, EditKind, SummaryLine, View};
