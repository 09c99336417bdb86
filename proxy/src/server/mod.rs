//! The listening side: connections, who may call, and our own routes.

pub mod access;
pub mod admin;
pub mod dashboard;
pub mod listener;
pub mod rehearsal;
mod socket;
