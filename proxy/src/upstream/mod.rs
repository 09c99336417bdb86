//! The providers: which one a request goes to, its models, how it is called, and what we answer in its place.

pub mod aws;
pub mod client;
mod client_options;
pub mod egress;
pub mod failure;
mod named_value;
pub mod names;
pub mod network;
pub mod route;
pub mod runs;
mod tls_files;
pub mod transport;
