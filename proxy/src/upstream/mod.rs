//! The providers: which one a request goes to, its models, how it is called, and what we answer in its place.

pub mod aws;
pub mod client;
pub mod egress;
pub mod failure;
pub mod network;
pub mod route;
pub mod runs;
pub mod transport;
mod trust;
