//! The engine between simulated harnesses and a simulated provider, with no socket, no disk and no timer.
//!
//! `seeded` checks the promises on every call of random worlds, and `seeded_pasts` what belongs to whom. The other
//! modules take one subject each.

mod agent;
mod in_flight;
mod lasting;
mod lineage;
mod machine;
mod promises;
mod reasoning;
mod recovery;
mod seeded;
mod seeded_pasts;
mod sizes;
mod timing;
mod upstream;
mod views;
mod world;
