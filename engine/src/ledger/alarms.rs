//! Signs that an agent is wasting money. They are told to the user, and change neither request nor reply.

use longhaul_providers::Stop;
use longhaul_store::Call;
use longhaul_strategies::History;

use crate::context::TenantContext;
use crate::request::label;

/// Agents poll and retry a few times for good reasons.
const RUNAWAY_REPEATS: usize = 6;

pub fn raise_alarms(cx: &TenantContext, history: &History, call: &Call) {
    let warn = |kind, text| cx.warn(call.conversation, kind, text, call.at);
    let step = history.steps.len();
    let repeats = history.repeats();
    if repeats >= RUNAWAY_REPEATS {
        let tool = history
            .newest()
            .outputs
            .clone()
            .find_map(|output| history.tool_of(output));
        let tool = label(tool.unwrap_or("a tool"));
        let first = step - repeats;
        let text = format!(
            "the agent may be in a loop: from step {first} on, it has made the same call to {tool} and got the \
                 same result at least {RUNAWAY_REPEATS} times"
        );
        warn("runaway_loop", text);
    }
    if call.stop == Some(Stop::LengthInToolCall) {
        let text = format!(
            "at step {step}, the output limit cut the reply off inside a tool call; raise the harness's limit, or \
                 ask for smaller writes"
        );
        warn("truncated_call", text);
    }
}
