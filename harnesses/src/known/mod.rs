//! One module for each harness, the list of them, and the look-ups in that list.

pub mod claude;
mod cline;
mod codex;
mod copilot;
mod gemini;
mod hermes;
mod lookup;
mod openclaw;
mod opencode;
mod pi;
mod sdk;

pub(crate) use lookup::log_formats;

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
