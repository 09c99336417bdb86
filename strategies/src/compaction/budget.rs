//! How much of a view the past may take, and what leaves when there is more.

use super::lines::Line;
use super::shorten::{ends_and_rules, sets_a_rule};
use crate::checkpoint::{Chapter, Rank};
use crate::direct::weight;
use crate::draft::Draft;
use crate::words::abridged;

/// Stands in for an unknown limit. The user's share is of no more than twice this.
const USUAL_LIMIT_TOKENS: f64 = 200_000.0;
/// Replies and chapters get at most this much for each token of the user's share.
const MEMORY_PER_USER_TOKEN: f64 = 0.6;
/// No message is shortened to less. The oldest leave instead.
const LEAST_MESSAGE_BYTES: usize = 512;

/// In bytes of weight.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    user_bytes: usize,
    /// For replies and chapters together, and the most that chapters take of it.
    memory_bytes: usize,
    pub chapter_bytes: usize,
    /// How much more they may take until the first reply fades, as far as the user's words leave room.
    grace_bytes: usize,
    remark_bytes: usize,
    /// The least room for the reports of finished requests.
    least_finding_bytes: usize,
    /// For rules, skills, reports, images and the steps that last.
    pub lasting_bytes: usize,
    /// The most that rules take of it, and the same for messages that were found in results.
    rule_bytes: usize,
    pub record_bytes: usize,
    gist_share: f64,
    fade_share: f64,
}

impl Budget {
    pub fn of(draft: &Draft) -> Budget {
        let numbers = &draft.numbers;
        // Rounded, so that the drift in a model's bytes per token seldom changes what stays.
        let bytes = |tokens: f64| 2f64.powf(((tokens / draft.scale).max(1.0).log2() * 8.0).round() / 8.0) as usize;
        let limit = draft.limits.map_or(USUAL_LIMIT_TOKENS, |limits| limits.limit as f64);
        // What a large system prompt and the newest steps leave of a view that is not near its limit.
        let head = weight(draft.history, 0..draft.history.head) as f64 * draft.scale;
        let newest = numbers.keep_within_request.min(limit * numbers.most_kept_share);
        let room = (limit * numbers.near_share - head - newest).max(limit / 8.0);
        let user = limit.min(2.0 * USUAL_LIMIT_TOKENS) * draft.context.policy.compact.user_words_share;
        let user = user.min(room / (1.0 + MEMORY_PER_USER_TOKEN));
        let memory = numbers.memory.min(user * MEMORY_PER_USER_TOKEN);
        let lasting = (limit * numbers.lasting_share).min(room / 2.0);
        let remark_bytes = bytes(numbers.remarks.min(user / 5.0));
        Budget {
            user_bytes: bytes(user),
            memory_bytes: bytes(memory),
            chapter_bytes: bytes(memory * numbers.chapter_share),
            grace_bytes: bytes(numbers.first_fade.min(user) - memory),
            remark_bytes,
            least_finding_bytes: remark_bytes,
            lasting_bytes: bytes(lasting),
            rule_bytes: bytes(lasting / 2.0),
            record_bytes: bytes((limit / 80.0).min(1000.0)),
            gist_share: numbers.gist_share,
            fade_share: numbers.fade_share,
        }
    }

    /// For all that was said.
    pub fn dialogue_bytes(self) -> usize {
        self.user_bytes + self.memory_bytes
    }

    /// What is left for lines once steps of this weight and these chapters have their room.
    pub(super) fn beside(self, step_bytes: usize, chapters: &[Chapter]) -> Budget {
        let chapter_bytes = super::chapters::total_bytes(chapters);
        Budget {
            memory_bytes: self.memory_bytes - chapter_bytes.min(self.chapter_bytes),
            lasting_bytes: self.lasting_bytes.saturating_sub(step_bytes),
            ..self
        }
    }

    /// Shortens lines, and marks those that leave. Each rank has a bound, so that none can crowd another out.
    pub(super) fn choose(self, lines: &mut [Line]) {
        let unused = (self.memory_bytes + self.grace_bytes).saturating_sub(total(lines, Rank::Reply));
        self.fade(lines);
        let earlier = total(lines, Rank::Request);
        shorten_longest(lines, Rank::Current, self.user_bytes - earlier.min(self.user_bytes / 4));
        let requests = self.user_bytes.saturating_sub(total(lines, Rank::Current)).max(self.user_bytes / 4);
        shorten_longest(lines, Rank::Request, requests);
        let mut rules_last = of_rank(lines, Rank::Request);
        rules_last.sort_by_cached_key(|line| line.shown().is_some_and(sets_a_rule));
        self.drop_first(rules_last, requests);
        self.drop_first(of_rank(lines, Rank::CurrentRemark), self.remark_bytes);
        let has_faded = lines.iter().any(|line| line.rank == Rank::Gist);
        let remarks = if has_faded { 0 } else { self.remark_bytes };
        self.drop_first(of_rank(lines, Rank::Remark), remarks);
        let reports = self.lasting_bytes.saturating_sub(self.choose_rules(lines));
        self.drop_first(of_rank(lines, Rank::Report), reports);
        let findings = reports.saturating_sub(total(lines, Rank::Report)).min(unused.max(self.least_finding_bytes));
        self.drop_first(of_rank(lines, Rank::Finding), findings);
    }

    /// The oldest replies give way to their first lines, and the oldest of those leave. When a reply fades, the reports,
    /// skills and images of its exchange leave, and a very long message is abridged.
    fn fade(self, lines: &mut [Line]) {
        let spare = self.user_bytes.saturating_sub(total(lines, Rank::Request) + total(lines, Rank::Current));
        if total(lines, Rank::Gist) == 0 && total(lines, Rank::Reply) <= self.memory_bytes + self.grace_bytes.min(spare)
        {
            return;
        }
        let most_gist_bytes = (self.memory_bytes as f64 * self.gist_share) as usize;
        // The gists need room too, so more replies fade in each round.
        loop {
            let room = self.memory_bytes - total(lines, Rank::Gist).min(most_gist_bytes);
            if total(lines, Rank::Reply) <= room {
                break;
            }
            self.drop_first(of_rank(lines, Rank::Reply), room);
            for line in lines.iter_mut().filter(|line| line.rank == Rank::Reply && !line.stays) {
                *line = line.gist().unwrap_or_else(|| line.clone());
            }
        }
        let faded = lines.iter().rposition(|line| line.rank == Rank::Gist).unwrap_or(0);
        for line in lines[..faded].iter_mut().filter(|line| matches!(line.rank, Rank::Report | Rank::Finding)) {
            line.stays = false;
        }
        for line in of_rank(&mut lines[..faded], Rank::Request) {
            line.shorten(ends_and_rules);
        }
        self.drop_first(of_rank(lines, Rank::Gist), most_gist_bytes);
    }

    /// Returns the weight of those that stay.
    pub(super) fn choose_rules(self, lines: &mut [Line]) -> usize {
        drop_longest(lines, Rank::Found, self.rule_bytes);
        drop_longest(lines, Rank::Rule, self.rule_bytes);
        total(lines, Rank::Found) + total(lines, Rank::Rule)
    }

    /// The first of `lines` leave until the rest fit. More leave than must, so that the next compactions find the start
    /// of the view unchanged, and cached.
    fn drop_first(self, lines: Vec<&mut Line>, room: usize) {
        let stride = ((room as f64 * self.fade_share) as usize).next_power_of_two().div_ceil(2);
        let bytes: usize = lines.iter().map(|line| line.bytes).sum();
        let mut excess = bytes.saturating_sub(room).next_multiple_of(stride);
        for line in lines {
            line.stays = excess == 0;
            excess = excess.saturating_sub(line.bytes);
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
