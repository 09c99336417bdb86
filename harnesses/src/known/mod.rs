//! One module for each harness, and the list of them.

pub mod claude;
mod cline;
mod codex;
mod copilot;
mod gemini;
mod hermes;
mod openclaw;
mod opencode;
mod pi;
mod sdk;

use crate::Harness;

pub static ALL: &[&Harness] = &[
    &claude::HARNESS,
    &codex::HARNESS,
    &gemini::HARNESS,
    &opencode::HARNESS,
    &pi::HARNESS,
    &copilot::HARNESS,
    &cline::HARNESS,
    &openclaw::HARNESS,
    &hermes::HARNESS,
];

/// Stands for any program that is not in [`ALL`].
pub static OTHER: &Harness = &sdk::HARNESS;
