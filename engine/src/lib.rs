//! A conversation's state: recognising a request, committing its edits, answering a refusal, settling a reply, and
//! timing longhaul's own calls.
//!
//! It opens no socket, sets no timer and is told the time. [`Engine`] is its whole interface, and [`Host`] all that it asks
//! of the world. Its calls block while the store does. The live proxy, `longhaul replay` and the simulation in this
//! crate's tests all drive it.

mod answer;
mod budget;
mod carry;
mod context;
mod engine;
mod exchange;
mod health;
mod host;
mod ledger;
mod models;
mod plan_inputs;
mod rebuild;
mod recognise;
mod records;
mod request;
mod sizing;
mod stretches;
mod upkeep;

pub use answer::{Answer, Timing};
pub use budget::{BudgetStatus, Overspent};
pub use carry::{Carried, CarryOver};
pub use context::Settings;
pub use engine::Engine;
pub use exchange::{Exchange, Halt, Next, Outgoing, Shown};
pub use health::{Health, Part, catch_panic};
pub use host::{Alert, Day, Event, Host};
pub use ledger::{price, reprice, unpriced_model, unpriced_warning, usd};
pub use models::Models;
pub use plan_inputs::TenantFiles;
pub use rebuild::{Rebuilt, splice};
pub use recognise::Project;
pub use records::{Backlog, StepState};
pub use request::{Caller, Envelope, Request, label};
pub use stretches::Stretch;
pub use upkeep::{Job, OwnCall, Progress};
