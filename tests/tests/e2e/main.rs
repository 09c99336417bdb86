//! End-to-end tests against the real binary, one module per topic.
mod access;
mod launch;
mod reports;
