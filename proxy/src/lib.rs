//! The `longhaul` program: the server, its background work and the command line. All I/O is here or in the store.
//!
//! Start reading at `traffic::request::handle`, which takes one request from the client to the provider and back.

pub mod cli;
mod host;
mod import;
mod launch;
pub mod replay;
mod reports;
mod server;
mod storage;
mod traffic;
mod upstream;
