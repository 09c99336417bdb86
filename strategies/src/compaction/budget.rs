//! How much room each kind of older text gets in a view, and what leaves when there is more.

use super::candidates::KeepCandidate;
use super::shorten::{ends_and_rules, sets_a_rule};
use crate::checkpoint::{Chapter, Priority};
use crate::draft::Draft;
use crate::words::abridged;

/// Stands in for an unknown limit. The user's share is of no more than twice this.
const USUAL_LIMIT_TOKENS: f64 = 200_000.0;
/// Replies and chapters get at most this much for each token of the user's share.
const MEMORY_PER_USER_TOKEN: f64 = 0.6;
/// No message is shortened to less. The oldest leave instead.
const LEAST_MESSAGE_BYTES: usize = 512;

/// The room for each kind of text, in bytes of weight.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RetentionBudget {
    user_bytes: usize,
    /// The room for replies and chapters together, and the most that chapters take of it.
    memory_bytes: usize,
    pub chapter_bytes: usize,
    /// How much more room replies may take until the first one fades, if the user's words leave it
    /// free.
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

impl RetentionBudget {
    pub fn of(draft: &Draft) -> RetentionBudget {
        let tuning = &draft.tuning;
        // Rounded, so that the drift in a model's bytes per token seldom changes what stays.
        let bytes = |tokens: f64| {
            2f64.powf(((tokens / draft.tokens_per_byte).max(1.0).log2() * 8.0).round() / 8.0)
                as usize
        };
        let limit = draft
            .limits
            .map_or(USUAL_LIMIT_TOKENS, |limits| limits.limit as f64);
        // What a large system prompt and the newest steps leave of a view that is not near its limit.
        let head = draft.history.weight(0..draft.history.head) as f64 * draft.tokens_per_byte;
        let newest = tuning
            .keep_within_request
            .min(limit * tuning.most_kept_share);
        let room = (limit * tuning.near_share - head - newest).max(limit / 8.0);
        let user =
            limit.min(2.0 * USUAL_LIMIT_TOKENS) * draft.context.policy.compact.user_words_share;
        let user = user.min(room / (1.0 + MEMORY_PER_USER_TOKEN));
        let memory = tuning.memory.min(user * MEMORY_PER_USER_TOKEN);
        let chapters = (memory * tuning.chapter_share).max(memory - tuning.reply_reserve);
        let lasting = (limit * tuning.lasting_share).min(room / 2.0);
        let remark_bytes = bytes(tuning.remarks.min(user / 5.0));
        RetentionBudget {
            user_bytes: bytes(user),
            memory_bytes: bytes(memory),
            chapter_bytes: bytes(chapters),
            grace_bytes: bytes(tuning.first_fade.min(user) - memory),
            remark_bytes,
            least_finding_bytes: remark_bytes,
            lasting_bytes: bytes(lasting),
            rule_bytes: bytes(lasting / 2.0),
            record_bytes: bytes((limit / 80.0).min(1000.0)),
            gist_share: tuning.gist_share,
            fade_share: tuning.fade_share,
        }
    }

    /// The room for all that the user and the assistant said.
    pub fn dialogue_bytes(self) -> usize {
        self.user_bytes + self.memory_bytes
    }

    /// The room that is left once kept steps of this weight and these chapters have theirs.
    pub(super) fn beside(self, step_bytes: usize, chapters: &[Chapter]) -> RetentionBudget {
        let chapter_bytes = super::chapters::total_bytes(chapters);
        RetentionBudget {
            memory_bytes: self.memory_bytes - chapter_bytes.min(self.chapter_bytes),
            lasting_bytes: self.lasting_bytes.saturating_sub(step_bytes),
            ..self
        }
    }

    /// Shortens candidates, and marks those that leave. Each priority has its own bound, so that
    /// none can crowd another out.
    pub(super) fn choose(self, candidates: &mut [KeepCandidate]) {
        let unused = (self.memory_bytes + self.grace_bytes)
            .saturating_sub(total(candidates, Priority::Reply));
        self.fade(candidates);
        let earlier = total(candidates, Priority::Request);
        shorten_longest(
            candidates,
            Priority::Current,
            self.user_bytes - earlier.min(self.user_bytes / 4),
        );
        let requests = self
            .user_bytes
            .saturating_sub(total(candidates, Priority::Current))
            .max(self.user_bytes / 4);
        shorten_longest(candidates, Priority::Request, requests);
        let mut rules_last = of_rank(candidates, Priority::Request);
        rules_last.sort_by_cached_key(|candidate| candidate.shown().is_some_and(sets_a_rule));
        self.drop_first(rules_last, requests);
        self.drop_first(
            of_rank(candidates, Priority::CurrentRemark),
            self.remark_bytes,
        );
        let has_faded = candidates
            .iter()
            .any(|candidate| candidate.rank == Priority::Gist);
        let remarks = if has_faded { 0 } else { self.remark_bytes };
        self.drop_first(of_rank(candidates, Priority::Remark), remarks);
        let reports = self
            .lasting_bytes
            .saturating_sub(self.choose_rules(candidates));
        self.drop_first(of_rank(candidates, Priority::Report), reports);
        let findings = reports
            .saturating_sub(total(candidates, Priority::Report))
            .min(unused.max(self.least_finding_bytes));
        self.drop_first(of_rank(candidates, Priority::Finding), findings);
    }

    /// Makes the oldest replies fade: each is cut down to its first lines, and the oldest of those
    /// leave. When a reply fades, the reports, skills and images of its exchange leave, and a very
    /// long message is abridged.
    fn fade(self, candidates: &mut [KeepCandidate]) {
        let spare = self.user_bytes.saturating_sub(
            total(candidates, Priority::Request) + total(candidates, Priority::Current),
        );
        if total(candidates, Priority::Gist) == 0
            && total(candidates, Priority::Reply) <= self.memory_bytes + self.grace_bytes.min(spare)
        {
            return;
        }
        let most_gist_bytes = (self.memory_bytes as f64 * self.gist_share) as usize;
        // The gists need room too, so more replies fade in each round.
        loop {
            let room = self.memory_bytes - total(candidates, Priority::Gist).min(most_gist_bytes);
            if total(candidates, Priority::Reply) <= room {
                break;
            }
            self.drop_first(of_rank(candidates, Priority::Reply), room);
            for candidate in candidates
                .iter_mut()
                .filter(|candidate| candidate.rank == Priority::Reply && !candidate.stays)
            {
                *candidate = candidate.gist().unwrap_or_else(|| candidate.clone());
            }
        }
        let faded = candidates
            .iter()
            .rposition(|candidate| candidate.rank == Priority::Gist)
            .unwrap_or(0);
        for candidate in candidates[..faded]
            .iter_mut()
            .filter(|candidate| matches!(candidate.rank, Priority::Report | Priority::Finding))
        {
            candidate.stays = false;
        }
        for candidate in of_rank(&mut candidates[..faded], Priority::Request) {
            candidate.shorten(ends_and_rules);
        }
        self.drop_first(of_rank(candidates, Priority::Gist), most_gist_bytes);
    }

    /// Chooses among the rules and the messages found in results. Returns the weight of those that
    /// stay.
    pub(super) fn choose_rules(self, candidates: &mut [KeepCandidate]) -> usize {
        drop_longest(candidates, Priority::Found, self.rule_bytes);
        drop_longest(candidates, Priority::Rule, self.rule_bytes);
        total(candidates, Priority::Found) + total(candidates, Priority::Rule)
    }

    /// The first of `candidates` leave until the rest fit. More leave than must, so that the next compactions find the start
    /// of the view unchanged, and cached.
    fn drop_first(self, candidates: Vec<&mut KeepCandidate>, room: usize) {
        let stride = ((room as f64 * self.fade_share) as usize)
            .next_power_of_two()
            .div_ceil(2);
        let bytes: usize = candidates.iter().map(|candidate| candidate.bytes).sum();
        let mut excess = bytes.saturating_sub(room).next_multiple_of(stride);
        for candidate in candidates {
            candidate.stays = excess == 0;
            excess = excess.saturating_sub(candidate.bytes);
        }
    }
}

fn of_rank(candidates: &mut [KeepCandidate], rank: Priority) -> Vec<&mut KeepCandidate> {
    candidates
        .iter_mut()
        .filter(|candidate| candidate.rank == rank && candidate.stays)
        .collect()
}

fn total(candidates: &[KeepCandidate], rank: Priority) -> usize {
    candidates
        .iter()
        .filter(|candidate| candidate.rank == rank && candidate.stays)
        .map(|candidate| candidate.bytes)
        .sum()
}

fn shorten_longest(candidates: &mut [KeepCandidate], rank: Priority, room: usize) {
    let candidates = of_rank(candidates, rank);
    let fits = |each: &usize| {
        candidates
            .iter()
            .map(|candidate| candidate.bytes.min(*each))
            .sum::<usize>()
            <= room
    };
    let lengths = std::iter::successors(Some(room), |each| Some(each * 3 / 4));
    let each = lengths
        .take_while(|each| *each > LEAST_MESSAGE_BYTES)
        .find(fits)
        .unwrap_or(LEAST_MESSAGE_BYTES.min(room));
    for candidate in candidates
        .into_iter()
        .filter(|candidate| candidate.bytes > each)
    {
        candidate.shorten(|text| abridged(text, each.saturating_sub(200)));
    }
}

/// Drops the longest candidates first, and the oldest among those of a like size. A tool could
/// forge these texts, and long forgeries must not push short originals out.
fn drop_longest(candidates: &mut [KeepCandidate], rank: Priority, room: usize) {
    let mut candidates = of_rank(candidates, rank);
    let mut used = 0;
    candidates.reverse();
    candidates.sort_by_key(|candidate| candidate.bytes / LEAST_MESSAGE_BYTES);
    for candidate in candidates {
        used += candidate.bytes;
        candidate.stays = used <= room;
    }
}
