//! The planner's numbers. `bench/src/bin/sweep.rs` shows what each is worth; none depends on a provider or a model.

/// Sizes are in tokens, and shares are of the view's limit unless they say otherwise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tuning {
    /// The newest steps stay at a cut. Little of a finished request is needed again.
    pub keep_between_requests: f64,
    /// An agent in the middle of its work edits what it has just read.
    pub keep_within_request: f64,
    /// Under a small limit, the newest steps must leave room for a cut to be worth making.
    pub most_kept_share: f64,
    /// How much a cut must take out when the cache has expired. It rewrites nothing, but the agent still looks things up.
    pub gather_when_cold: f64,
    /// The same on a warm cache, where the cut has to earn its rewrite back.
    pub gather_between_requests: f64,
    /// The same in the middle of a request, where others have measured harm, and signed reasoning is lost.
    pub gather_within_request: f64,
    /// A smaller view is never cut. Others' trials found a loss at 38,000 tokens and none at 45,000.
    pub floor: f64,
    /// Reads are cheap where writing a token to the cache costs this many of them, as in a subscription's quota.
    pub cheap_read_ratio: f64,
    /// A rewrite then takes longer to pay, so warm cuts wait for this many times as much.
    pub cheap_read_factor: f64,
    /// A warm cut waits for its summary until this many times as much has gathered.
    pub patience: f64,
    /// A summary serves a cut if it covers this share of what could leave. The rest waits for the next cut.
    pub least_covered_share: f64,
    /// From here on a summary is written, and any good moment is used for a cut.
    pub near_share: f64,
    /// From here on the view is cut at once, since estimates of size are a few percent off.
    pub full_share: f64,
    /// Near the limit, a cut takes out at least this share of the view, or every call would make one.
    pub least_cut_share: f64,
    /// A harness counts the results that it is about to send, so there must be room for the largest of this many steps.
    pub headroom_steps: f64,
    /// Replies with the notes before them, and chapters. They are read on every call, however long the work goes on.
    pub memory: f64,
    /// Nothing fades until they are this large. A day's work fits, and a quiz on it lost a fifth of its
    /// answers when it faded.
    pub first_fade: f64,
    /// Chapters may take this share of `memory`, however small that is.
    pub chapter_share: f64,
    /// They may also take all but this much. A search brings old replies back, but never an old chapter's lines.
    pub reply_reserve: f64,
    /// The most that the first lines of older replies take of the rest.
    pub gist_share: f64,
    /// What fades goes in steps of this share of its room, so that the start of the view seldom changes.
    pub fade_share: f64,
    /// The assistant's words between calls: this much in the request in progress, and as much before it until the first
    /// reply fades. It is also the least room for earlier sub-agents' reports.
    pub remarks: f64,
    /// What the agent works by, and input that we do not understand.
    pub lasting_share: f64,
    /// A summary gets one word for this many tokens of its stretch, within the two bounds below.
    pub tokens_per_summary_word: f64,
    /// Six sections need about this many.
    pub least_summary_words: f64,
    /// Output is the dearest kind of token, and the agent waits for a late summary.
    pub most_summary_words: f64,
    /// A larger output is shortened at first sight. Harnesses cap one near 50 KB themselves.
    pub spill_bytes: f64,
    /// The same for a file that the agent asked to read, which it would only ask for again.
    pub spill_read_bytes: f64,
}

impl Default for Tuning {
    fn default() -> Tuning {
        Tuning {
            keep_between_requests: 8000.0,
            keep_within_request: 18_000.0,
            most_kept_share: 0.2,
            gather_when_cold: 16_000.0,
            gather_between_requests: 50_000.0,
            gather_within_request: 80_000.0,
            floor: 40_000.0,
            cheap_read_ratio: 60.0,
            cheap_read_factor: 1.8,
            patience: 1.5,
            least_covered_share: 0.7,
            near_share: 0.78,
            full_share: 0.92,
            least_cut_share: 0.1,
            headroom_steps: 20.0,
            memory: 18_000.0,
            first_fade: 30_000.0,
            chapter_share: 0.55,
            reply_reserve: 4500.0,
            gist_share: 0.35,
            fade_share: 0.5,
            remarks: 6000.0,
            lasting_share: 0.25,
            tokens_per_summary_word: 90.0,
            least_summary_words: 300.0,
            most_summary_words: 800.0,
            spill_bytes: 49_152.0,
            spill_read_bytes: 49_152.0,
        }
    }
}
