//! The `longhaul` program: the server, its background work and the command line. All I/O is here or in the store.
//!
//! Start reading at `pipeline::handle`, which takes one request from the client to the provider and back.

mod access;
mod admin;
mod app;
mod background;
mod budget;
pub mod cli;
mod clock;
mod dashboard;
mod failure;
mod health;
mod inspect;
mod launch;
mod memory;
mod metrics;
mod models;
mod pipeline;
mod recorder;
mod rehearsal;
pub mod replay;
mod reports;
mod route;
mod runs;
mod server;
mod socket;
mod spill;
mod storage;
mod tokens;
mod upstream;
