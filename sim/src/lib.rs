//! A simulated LLM provider for four APIs, and a simulated harness to talk to it.
//!
//! It shares no code with the proxy, so it can judge what the proxy sends. [`Simulator`] is the provider as a plain
//! function, [`SimServer`] serves one on loopback, [`SimClient`] is the harness and [`WorkScript`] gives it work.
//!
//! ```
//! use longhaul_sim::{SimApi, SimClient, WorkScript, Simulator};
//!
//! let simulator = Simulator::default();
//! let mut conversation = SimClient::new(SimApi::Anthropic);
//! for step in WorkScript::new(7).take(20) {
//!     step.begin(&simulator, &mut conversation);
//!     let reply = simulator.call(&conversation.request());
//!     conversation.receive(&reply.body()).unwrap();
//!     step.finish(&mut conversation);
//! }
//! assert!(simulator.records().iter().any(|record| record.usage.cache_read > 0));
//! ```

mod answer;
mod bedrock;
mod cache;
mod client;
mod exchange;
mod fault;
mod profile;
mod prompt;
mod refusal;
mod route;
mod script;
mod seal;
mod server;
mod simulator;
mod wire;

pub use answer::{ModelAnswer, SimStop};
pub use bedrock::Credential;
pub use client::{ClientMessage, SimClient, ToolDefinition, ToolOutput, Turn};
pub use exchange::{SeenCall, SimReply, SimRequest};
pub use fault::{Fault, StallGate};
pub use profile::{Caching, Profile, Reporting, START, SimPrices, SimUsage};
pub use prompt::{
    Lifetime, ModelCall, RequestPurpose, SeenPrompt, SimApi, SimRole, Unit, UnitContent,
};
pub use script::{ScriptStep, WorkScript};
pub use server::SimServer;
pub use simulator::Simulator;
