//! A simulated LLM provider for four APIs, and a simulated harness to talk to it.
//!
//! It shares no code with the proxy, so it can judge what the proxy sends. [`Simulator`] is the provider as a plain
//! function, [`Provider`] serves one on loopback, [`Conversation`] is the harness and [`Script`] gives it work.
//!
//! ```
//! use longhaul_sim::{Api, Conversation, Script, Simulator};
//!
//! let simulator = Simulator::default();
//! let mut conversation = Conversation::new(Api::Anthropic);
//! for step in Script::new(7).take(20) {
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

pub use answer::{Answer, Stop};
pub use bedrock::Credential;
pub use client::{Conversation, Message, Output, Tool, Turn};
pub use exchange::{Record, Reply, Request};
pub use fault::{Fault, Gate};
pub use profile::{Caching, Prices, Profile, Reporting, Usage};
pub use prompt::{Api, Call, Content, Lifetime, Prompt, Purpose, Role, Unit};
pub use script::{Script, Step};
pub use server::Provider;
pub use simulator::{START, Simulator};
