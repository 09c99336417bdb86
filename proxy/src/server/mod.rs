//! The listening side: connections, who may call, and our own routes.

pub mod access;
pub mod admin;
pub mod dashboard;
pub mod listener;
pub mod scratch_proxy;
mod socket;
mod user_ledger;

/// The path is one of our own routes, and not a provider's.
fn is_own_path(path: &str) -> bool {
    path == "/metrics" || path == "/_longhaul" || path.starts_with("/_longhaul/")
}
