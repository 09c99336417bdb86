//! One module for each harness, and the list of them.

pub mod claude;
mod codex;
mod gemini;
mod opencode;
mod pi;
mod sdk;

use crate::Harness;

pub static ALL: &[&Harness] = &[&claude::HARNESS, &codex::HARNESS, &gemini::HARNESS, &opencode::HARNESS, &pi::HARNESS];

/// Stands for any program that is not in [`ALL`].
pub static OTHER: &Harness = &sdk::HARNESS;
