//! How much of a view the past may take, and what leaves when there is more.

use super::lines::Line;
use crate::checkpoint::Rank;
use crate::direct::weight;
use crate::draft::Draft;
use crate::words::abridged;

/// Stands in for an unknown limit. The past takes no more of a limit above twice this.
const USUAL_LIMIT_TOKENS: f64 = 200_000.0;
/// All that was said gets this many times the user's share.
const DIALOGUE_FACTOR: f64 = 1.6;
const MOST_CHAPTER_TOKENS: f64 = 15_000.0;
const MOST_NAME_TOKENS: f64 = 1000.0;
/// No message is shortened to less. The oldest leave instead.
const LEAST_MESSAGE_BYTES: usize = 512;

/// In bytes of weight.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    pub dialogue_bytes: usize,
    user_bytes: usize,
    pub remark_bytes: usize,
    pub chapter_bytes: usize,
    pub record_bytes: usize,
    pub name_bytes: usize,
}

impl Budget {
    pub fn of(draft: &Draft) -> Budget {
        // Rounded, so that the drift in a model's bytes per token seldom changes what stays.
        let bytes = |tokens: f64| 2f64.powf(((tokens / draft.scale).max(1.0).log2() * 8.0).floor() / 8.0) as usize;
        let limit = draft.limits.map_or(USUAL_LIMIT_TOKENS, |limits| limits.limit as f64).min(2.0 * USUAL_LIMIT_TOKENS);
        let head = weight(draft.history, 0..draft.history.head) as f64 * draft.scale;
        let room = draft.limits.map_or(limit, |limits| (limits.prepare as f64 - head).max(limit / 8.0) * 0.6);
        let user = limit * draft.situation.policy.compact.user_words_share;
        Budget {
            dialogue_bytes: bytes((user * DIALOGUE_FACTOR).min(room)),
            user_bytes: bytes(user.min(room)),
            remark_bytes: bytes(draft.situation.tuning().remark_tokens),
            chapter_bytes: bytes((limit / 12.0).min(MOST_CHAPTER_TOKENS)),
            name_bytes: bytes((limit / 50.0).min(MOST_NAME_TOKENS)),
            record_bytes: bytes((limit / 80.0).min(1000.0)),
        }
    }

    /// Shortens lines, and marks those that leave. Each rank has a bound, so that none can crowd the next one out.
    pub(super) fn choose(self, lines: &mut [Line]) {
        let (all, earlier) = (self.dialogue_bytes, total(lines, Rank::Request));
        shorten_longest(lines, Rank::Current, self.user_bytes - earlier.min(self.user_bytes / 4));
        let requests = self.user_bytes.saturating_sub(total(lines, Rank::Current)).max(self.user_bytes / 4);
        shorten_longest(lines, Rank::Request, requests);
        let mut room = all.saturating_sub(total(lines, Rank::Current));
        let bounds = [
            (Rank::Request, requests),
            (Rank::Found, all / 3),
            (Rank::Rule, all / 6),
            (Rank::CurrentRemark, (all / 8).min(self.remark_bytes)),
            (Rank::Reply, all),
            (Rank::Report, all / 6),
            (Rank::Remark, self.remark_bytes),
        ];
        for (rank, bound) in bounds {
            let bound = if rank == Rank::Request { bound } else { bound.min(room) };
            match rank {
                Rank::Found | Rank::Rule => drop_longest(lines, rank, bound),
                _ => drop_oldest(lines, rank, bound),
            }
            room = room.saturating_sub(total(lines, rank));
        }
    }
}

fn of_rank(lines: &mut [Line], rank: Rank) -> Vec<&mut Line> {
    lines.iter_mut().filter(|line| line.rank == rank && line.stays).collect()
}

fn total(lines: &[Line], rank: Rank) -> usize {
    lines.iter().filter(|line| line.rank == rank && line.stays).map(|line| line.bytes).sum()
}

fn shorten_longest(lines: &mut [Line], rank: Rank, room: usize) {
    let lines = of_rank(lines, rank);
    let fits = |each: &usize| lines.iter().map(|line| line.bytes.min(*each)).sum::<usize>() <= room;
    let lengths = std::iter::successors(Some(room), |each| Some(each * 3 / 4));
    let each =
        lengths.take_while(|each| *each > LEAST_MESSAGE_BYTES).find(fits).unwrap_or(LEAST_MESSAGE_BYTES.min(room));
    for line in lines.into_iter().filter(|line| line.bytes > each) {
        line.shorten(|text| abridged(text, each.saturating_sub(200)));
    }
}

/// A few more leave than must, so that the next compactions find the start of the view unchanged, and cached.
fn drop_oldest(lines: &mut [Line], rank: Rank, room: usize) {
    let (lines, mut used) = (of_rank(lines, rank), 0);
    let fitting = lines.iter().rev().take_while(|line| {
        used += line.bytes;
        used <= room
    });
    let fitting = fitting.count();
    let leaving = (lines.len() - fitting).next_multiple_of((fitting / 16).next_power_of_two());
    lines.into_iter().take(leaving).for_each(|line| line.stays = false);
}

/// For what a tool could forge: long imitations cannot push short originals out. Among the like, the oldest go.
fn drop_longest(lines: &mut [Line], rank: Rank, room: usize) {
    let (mut lines, mut used) = (of_rank(lines, rank), 0);
    lines.reverse();
    lines.sort_by_key(|line| line.bytes / LEAST_MESSAGE_BYTES);
    for line in lines {
        used += line.bytes;
        line.stays = used <= room;
    }
}
