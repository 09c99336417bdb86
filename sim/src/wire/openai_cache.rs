//! The cache controls that Chat Completions and Responses share.

use serde_json::Value;

use super::{WireRequest, parts};
use crate::refusal::{Checked, require};
use crate::{Caching, Lifetime, SeenPrompt, SimApi, SimRole};

const WRITES: usize = 4;

/// The settings whose change loses the cache.
pub const SETTINGS: [&str; 8] = [
    "/parallel_tool_calls",
    "/text/format",
    "/text/verbosity",
    "/response_format",
    "/reasoning/effort",
    "/reasoning_effort",
    "/service_tier",
    "/prompt_cache_key",
];

/// The explicit breakpoint on a part, or on any of a list of parts.
pub fn breakpoint(content: &Value) -> Option<Lifetime> {
    let is_marked = |part: &Value| part["prompt_cache_breakpoint"].is_object();
    (is_marked(content) || parts(content).iter().any(is_marked)).then_some(Lifetime::Short)
}

/// Refuses controls that the model lacks; otherwise leaves a marker wherever an entry is written.
pub fn settle(incoming: &WireRequest, prompt: &mut SeenPrompt) -> Checked {
    let options = &incoming.body["prompt_cache_options"];
    let has_breakpoints = incoming.profile.caching == Caching::Breakpoints;
    if !has_breakpoints || incoming.route.chatgpt {
        let unmarked = prompt.units.iter().all(|unit| unit.marker.is_none());
        require(
            unmarked,
            || "prompt_cache_breakpoint is not supported on this model",
        )?;
        require(
            options.is_null(),
            || "Unsupported parameter: prompt_cache_options",
        )?;
    }
    let has_retention = !incoming.body["prompt_cache_retention"].is_null();
    require(
        !(has_retention && incoming.route.chatgpt),
        || "Unsupported parameter: prompt_cache_retention",
    )?;
    let is_long = options["ttl"] == "12h";
    require(
        !is_long || incoming.route.api == SimApi::Responses,
        || "Invalid value: '12h'. Supported values are: '30m'.",
    )?;
    let implicit = prompt
        .units
        .iter_mut()
        .rfind(|unit| unit.role != SimRole::Assistant);
    if has_breakpoints
        && options["mode"] != "explicit"
        && let Some(unit) = implicit
    {
        unit.marker = Some(Lifetime::Short);
    }
    let lifetime = if is_long {
        Lifetime::Long
    } else {
        Lifetime::Short
    };
    for (newer, unit) in prompt
        .units
        .iter_mut()
        .rev()
        .filter(|unit| unit.marker.is_some())
        .enumerate()
    {
        unit.marker = (newer < WRITES).then_some(lifetime);
    }
    Ok(())
}
