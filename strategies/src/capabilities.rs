//! Which changes to a request an upstream and its model accept.

use longhaul_providers::catalogue::CacheStyle;
use longhaul_providers::{Api, Prompt, Seller};

use crate::PlanContext;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Capabilities {
    /// It accepts cache markers of ours.
    pub takes_markers: bool,
    /// It caches nothing without a marker, and a marker may ask for the long lifetime.
    pub needs_markers: bool,
    /// On request, it drops the thinking that a cut has invalidated.
    pub drops_thinking: bool,
    /// It accepts a cut while a tool round is open.
    pub takes_cuts_mid_turn: bool,
    /// It accepts a user's message right after a tool's result.
    pub takes_text_after_result: bool,
    /// The client has not left pruning to the provider.
    pub may_prune: bool,
    /// The client has not left compaction to the provider.
    pub may_compact: bool,
}

impl Capabilities {
    pub fn of(context: &PlanContext, prompt: &Prompt) -> Capabilities {
        let style = context.model.cache.style;
        let is_openrouter = context.seller == Seller::OpenRouter;
        let takes_markers = match (style, prompt.api) {
            (CacheStyle::Markers, Api::Anthropic) => context.first_party || is_openrouter,
            (CacheStyle::Markers, Api::Chat) => is_openrouter,
            (CacheStyle::Breakpoints, Api::Chat | Api::Responses) => context.first_party,
            _ => false,
        };
        let drops_thinking = context.first_party && prompt.can_drop_thinking();
        // OpenAI drops invalid reasoning unasked.
        let refuses_invalid_thinking = context.model.binds_thinking && prompt.api == Api::Anthropic;
        Capabilities {
            takes_markers,
            needs_markers: style == CacheStyle::Markers,
            drops_thinking,
            takes_cuts_mid_turn: drops_thinking || !refuses_invalid_thinking,
            takes_text_after_result: !prompt.wants_alternation(),
            may_prune: !prompt.provider_prunes(),
            may_compact: !prompt.provider_compacts(),
        }
    }
}
