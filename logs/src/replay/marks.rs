//! Where a replayed request asks the provider to cache it.

use longhaul_providers::catalogue::CacheStyle;
use longhaul_providers::{Extras, Place};
use longhaul_strategies::cache::CacheMark;
use longhaul_strategies::{History, Layout};

use super::setup::Setup;

/// The marks in order. The harness marks the system prompt and the end, and the planner may add more.
pub fn cache_marks(
    setup: &Setup,
    history: &History,
    layout: &Layout,
    extras: &Extras,
) -> Vec<CacheMark> {
    let is_long = |item: usize| {
        setup.model.cache.style == CacheStyle::Markers
            && (setup.long_cache || item < extras.lengthen_before)
    };
    let end_of = |place| {
        let index = layout
            .pieces
            .iter()
            .position(|piece| piece.place == place)?;
        Some(index + 1)
    };
    let mut marks = vec![(layout.pieces.len(), is_long(history.items.len() - 1))];
    let system = history.head - 1;
    if let Some(end) = end_of(Place::Item(system)) {
        marks.push((end, is_long(system)));
    }
    for &(place, is_long) in &extras.markers {
        if let Some(end) = end_of(place) {
            marks.push((end, is_long));
        }
    }
    marks.sort_unstable();
    marks
}
