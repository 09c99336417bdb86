//! The `longhaul` program: the server, its background work and the command line.
//!
//! Start reading at `traffic::request::handle`, which takes one request from the client to the provider and back.

mod cli;
mod host;
mod launch;
mod server;
mod storage;
mod traffic;
mod upstream;

fn main() -> std::process::ExitCode {
    cli::main()
}
