//! The planner. It does no I/O, knows no wire format, and is told the time.
//!
//! For each request, [`plan`] turns an [`Input`] into a [`Decision`], which has the view to send.
//! After the reply, [`settle`] gives the next state, and [`upkeep`] says what to do until the next
//! request. The proxy, `longhaul replay` and the property tests all drive these three.

mod abilities;
pub mod breaks;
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
mod history;
mod layout;
mod limits;
mod markers;
mod orders;
pub mod passages;
mod placeholder;
mod plan;
mod plan_context;
pub mod quota;
mod read_back;
mod reason;
mod restore;
mod sequel;
mod settle;
mod speaker;
mod state;
pub mod steering;
pub mod summary;
mod transcript;
pub mod upkeep;
mod view;
mod warmth;
pub mod words;

pub use checkpoint::{Checkpoint, Seal};
pub use compaction::{Earlier, carry_on, moved, recall};
pub use frames::without_labels;
pub use harness::{Habits, Tail, threshold_at_most, threshold_on_any_api, usual_threshold};
pub use history::{History, Keys, Output, Step};
pub use layout::{Layout, Piece};
pub use limits::Limits;
pub use orders::{Command, Hold, Mode, Orders, Overflow};
pub use placeholder::files_of;
pub use plan::{Decision, Input, plan};
pub use plan_context::{File, Files, PlanContext};
pub use reason::{Obstacle, Reason, Trigger, Warning};
pub use sequel::{OwnSummary, telling_phrases};
pub use settle::{Settled, settle};
pub use state::State;
pub use view::{Cut, Edit, EditKind, View};
