//! Cache markers: ours go where they save a rewrite, and the client's are never moved or shortened.

use longhaul_providers::catalogue::CacheStyle;
use longhaul_providers::{Extras, Fate, Place};

use crate::cache::{self, CacheMark};
use crate::capabilities::Capabilities;
use crate::state::CacheEntry;
use crate::{History, Layout, Mode, PlanContext, State};

/// The most markers in one request, including the provider's implicit or automatic one.
const MOST_MARKERS: usize = 4;
/// What keep-warm spends on a usual short pause, in reads of the prompt.
const RENEWALS_PER_PAUSE: f64 = 3.0;
/// Each token is written when it is new, and again by cuts and long pauses.
const WRITES_PER_TOKEN: f64 = 2.0;

pub(crate) struct Markers<'a> {
    context: &'a PlanContext<'a>,
    history: &'a History<'a>,
    layout: &'a Layout<'a>,
    /// The client's markers, and those that the provider implies.
    given: Vec<CacheMark>,
    /// How many more markers we may add.
    spare: usize,
    /// The provider caches only what is marked, and we may mark and choose the lifetime.
    is_needed: bool,
}

impl<'a> Markers<'a> {
    pub fn read(context: &'a PlanContext, history: &'a History, layout: &'a Layout) -> Markers<'a> {
        let prompt = history.prompt;
        let shown = history.items.iter().enumerate().filter(|(index, item)| {
            !item.part.markers.is_empty() && layout.fates[*index] != Fate::Remove
        });
        let explicit = shown.flat_map(|(index, item)| {
            item.part
                .markers
                .iter()
                .map(move |marker| (layout.pieces_before(index + 1), marker.long))
        });
        let head = layout.pieces_before(history.head);
        let end = layout.pieces.len();
        let mut given: Vec<CacheMark> = explicit
            .chain(prompt.automatic_marker().map(|marker| (end, marker.long)))
            .collect();
        let mut spare = MOST_MARKERS.saturating_sub(given.len());
        let style = context.model.cache.style;
        if style != CacheStyle::Markers && !prompt.marks_explicitly() {
            given.extend([(head, false), (end, false)]);
            spare = spare.saturating_sub(1);
        }
        for (_, long) in &mut given {
            *long |= prompt.asks_long_cache();
        }
        let capabilities = Capabilities::of(context, prompt);
        let may_mark = capabilities.takes_markers
            && context.policy.cache.markers
            && context.orders.mode != Mode::Observe;
        let spare = if may_mark && !prompt.is_delta {
            spare
        } else {
            0
        };
        Markers {
            context,
            history,
            layout,
            given,
            spare,
            is_needed: may_mark && capabilities.needs_markers,
        }
    }

    /// Whether we should mark the end, because no marker of the client's reaches the newest step
    /// and the conversation is likely to go on.
    fn lags_behind(&self, state: &State, tokens: f64) -> bool {
        let before_newest = self.layout.pieces_before(self.history.newest().items.start);
        self.given.iter().all(|(end, _)| *end <= before_newest)
            && self.is_needed
            && self.history.steps.len() > 1
            && (self.history.has_tools() || state.sent.is_some())
            && tokens >= self.context.model.cache.minimum_tokens as f64
    }

    /// Whether the client asked for the long lifetime at the end of the prompt.
    pub fn client_is_long(&self) -> bool {
        self.given.iter().max().is_some_and(|(_, long)| *long)
    }

    /// Fills in `extras`, and returns the entries that the request will write or renew. `stable_before` is the item
    /// before which the next cut is expected to change nothing; it is given only with a cut.
    pub fn place(
        &self,
        state: &State,
        tokens: f64,
        stable_before: Option<usize>,
        extras: &mut Extras,
    ) -> Vec<CacheEntry> {
        let head = self.layout.pieces_before(self.history.head);
        let mut ends = Vec::new();
        if self.lags_behind(state, tokens) {
            let lasting = self
                .history
                .afterword()
                .map(|item| self.layout.pieces_before(item));
            let mut wanted = vec![self.layout.pieces.len()];
            wanted.extend(lasting);
            if self.given.is_empty() {
                wanted.push(head);
            }
            ends.extend(wanted.into_iter().filter_map(|end| self.markable_end(end)));
        }
        let standing = self
            .standing(state, stable_before)
            .into_iter()
            .filter(|&end| end > head);
        let standing: Vec<usize> = standing.filter_map(|end| self.markable_end(end)).collect();
        ends.extend(&standing);
        ends.retain(|end| self.given.iter().all(|(given, _)| given != end));
        ends.dedup();
        ends.truncate(self.spare);

        let end = self.layout.pieces.len();
        let long_through = match ends.iter().filter(|end| standing.contains(end)).max() {
            _ if !self.is_needed => 0,
            _ if state.long_cache => end,
            Some(&settled) if state.long_prefix => settled,
            _ => 0,
        };
        if long_through > 0 && long_through == end {
            extras.lengthen_before = self.history.items.len();
            extras.lengthen_automatic = self
                .history
                .prompt
                .automatic_marker()
                .is_some_and(|marker| !marker.long);
        } else if long_through > 0 {
            extras.lengthen_before = self.layout.pieces[long_through].item;
        }
        // A long lifetime may not follow a short one.
        let clients_long = self
            .given
            .iter()
            .filter(|(_, long)| *long)
            .map(|(end, _)| *end);
        let long_through = clients_long.fold(long_through, usize::max);
        let added: Vec<CacheMark> = ends
            .into_iter()
            .map(|end| (end, end <= long_through))
            .collect();
        extras.markers = added
            .iter()
            .map(|&(end, long)| (self.layout.pieces[end - 1].place, long))
            .collect();
        let marks = self.given.iter().chain(&added).filter(|(end, _)| *end > 0);
        let entry = |&(end, _): &CacheMark| CacheEntry {
            end,
            chain: self.layout.pieces[end - 1].chain,
            expires: self.context.now
                + cache::lifetime(self.context.model.cache, end <= long_through),
            standing: standing.contains(&end),
        };
        marks.map(entry).collect()
    }

    /// The prefixes that we keep marked so that the next cut finds them cached, the most useful
    /// first.
    fn standing(&self, state: &State, stable_before: Option<usize>) -> Vec<usize> {
        let holds =
            |entry: &&CacheEntry| entry.standing && self.layout.starts_with(entry.end, entry.chain);
        let kept = state.cache.iter().filter(holds).map(|entry| entry.end);
        let mut ends: Vec<usize> = Vec::new();
        if state.fresh_cut.is_some() {
            let hit = state.cached_pieces(self.context, self.history, self.layout);
            // The provider writes no entry inside the prefix that it reads.
            let next = stable_before
                .map(|item| self.layout.pieces_before(item))
                .filter(|&end| end > hit);
            ends.push(hit);
            ends.extend(next);
            // A single marker moves on once more lies beyond it than before it.
            let past_head = |end| {
                self.layout
                    .weight_of_first(end)
                    .saturating_sub(self.layout.weight_before(self.history.head))
            };
            if self.spare == 1 && next.is_some_and(|next| past_head(next) > 2 * past_head(hit)) {
                ends.reverse();
            }
        }
        ends.extend(kept.filter(|end| !ends.contains(end)).collect::<Vec<_>>());
        ends
    }

    /// The nearest end at or before `end` where a marker can go.
    fn markable_end(&self, end: usize) -> Option<usize> {
        let can_mark = |place| match place {
            Place::Insertion => true,
            Place::Item(item) => self.history.items[item].part.can_take_marker(),
        };
        self.layout.pieces[..end]
            .iter()
            .rposition(|piece| can_mark(piece.place))
            .map(|last| last + 1)
    }

    pub fn may_lengthen(&self) -> bool {
        self.is_needed && self.context.model.prices.is_some() && !self.client_is_long()
    }

    /// Whether dearer writes cost less than the pauses that they bridge, at this conversation's pace. `tokens` is what
    /// a pause would lose.
    pub fn long_lifetime_pays(&self, state: &State, tokens: f64) -> bool {
        let context = self.context;
        if !self.may_lengthen() {
            return false;
        }
        let rates = context.rates(tokens);
        let pace = state.pace;
        let pauses_per_call = (f64::from(pace.short_pauses) + 1.0) / (f64::from(pace.calls) + 50.0);
        let is_kept_warm = context.policy.cache.keep_warm && context.may_call;
        let pause_rate = if is_kept_warm {
            RENEWALS_PER_PAUSE * rates.read
        } else {
            rates.write - rates.read
        };
        let whole = self.history.weight(0..self.history.items.len()) as f64
            * state.tokens_per_byte(context);
        let written_per_call = WRITES_PER_TOKEN * whole / self.history.steps.len() as f64;
        pauses_per_call * tokens * pause_rate > written_per_call * (rates.write_long - rates.write)
    }
}
