//! Who is calling, and whether they may. Every request passes [`Gate::admit`] before it is routed.

mod gate;
mod links;
pub mod login;
mod peer;
pub mod tls;
mod token;

pub use gate::{AccessLevel, Gate, Identity, is_local};
pub use links::LINK_MINUTES;
pub use peer::Peer;
