//! This process and its machine: the time, and what is wrong right now.

pub mod clock;
pub mod health;
