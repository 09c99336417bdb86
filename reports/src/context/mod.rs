//! What filled the window at one call: as the harness sent it, and as it was forwarded.

mod breakdown;
mod inspection;
mod stored;
mod view;

pub use breakdown::{ContextBreakdown, ListedItem};
pub use inspection::Inspection;
pub use stored::{call_at, rebuild};
pub use view::{CallView, Change, Speaker, Texts};
