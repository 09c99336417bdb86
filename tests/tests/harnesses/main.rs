//! The real harnesses, started by `longhaul run`, against the simulated provider. `.ci/suites/harnesses` runs these.

mod bedrock;
mod carrying_on;
mod gateways;
mod harness;
mod lasting;
mod logs;
mod long_tasks;
mod memory;
mod model;
mod more;
mod opencode2;
mod own_compaction;
mod pi;
mod policy;
mod sdks;
mod stage;
mod switching;
mod terminal;
