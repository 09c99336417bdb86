//! The engine between simulated harnesses and a simulated provider, with no socket, no disk and no timer.
//!
//! `seeded` checks the promises on every call of random worlds. The other modules take one kind of fault each.

mod agent;
mod in_flight;
mod lineage;
mod machine;
mod promises;
mod reasoning;
mod recovery;
mod seeded;
mod sizes;
mod upstream;
mod world;
