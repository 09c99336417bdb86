//! Why a call read less from the cache than it could have, and where the two prompts part.

use longhaul_providers::{Api, Item, Kind, Prompt, Role, Seconds, Usage};

use crate::state::{PromptShape, SentPrompt, is_uncached};
use crate::words::{duration, head};
use crate::{Cut, Layout, PlanContext, State, cache, upkeep};

/// Ends the advice on a pause. A report keeps it only where keep-warm would have paid.
pub const KEEP_WARM_ADVICE: &str = "--keep-warm renews it while a return is likely";

const DIFF_LINE_BYTES: usize = 200;
const ATTRIBUTION: &str = "attribution block that opens Claude Code's system prompt";
const DIFF_LINES: usize = 3;
const DAYS: [&str; 7] = [
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
];
/// How dates and times begin, with a zero for each digit.
const TIMES: [&str; 9] = [
    "0:00",
    "00:00",
    "0000-00-00",
    "0000/00/00",
    "0/0/00",
    "0/00/00",
    "00/0/00",
    "00/00/00",
    "00.00.0000",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Expired,
    SystemChanged,
    ToolsChanged,
    HistoryChanged,
    SettingsChanged,
    ModelChanged,
    NoMarker,
    Pruned,
    Compacted,
    Provider,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Cause::Expired => "expired",
            Cause::SystemChanged => "system_changed",
            Cause::ToolsChanged => "tools_changed",
            Cause::HistoryChanged => "history_changed",
            Cause::SettingsChanged => "settings_changed",
            Cause::ModelChanged => "model_changed",
            Cause::NoMarker => "no_marker",
            Cause::Pruned => "pruned",
            Cause::Compacted => "compacted",
            Cause::Provider => "provider",
        }
    }

    /// Who caused it.
    pub fn by(self) -> &'static str {
        match self {
            Cause::Expired => "pause",
            Cause::Pruned | Cause::Compacted => "longhaul",
            Cause::Provider => "provider",
            _ => "harness",
        }
    }

    /// Whether comparing the two prompts shows where the break happened.
    pub fn has_a_place(self) -> bool {
        !matches!(self, Cause::Expired | Cause::NoMarker | Cause::Provider)
    }

    /// Whether a direct run would have lost its cache too. Pauses are worked out separately, and a
    /// direct run is assumed always to have markers.
    pub(crate) fn would_happen_anyway(self) -> bool {
        !matches!(
            self,
            Cause::Expired | Cause::Pruned | Cause::Compacted | Cause::NoMarker
        )
    }
}

/// What lies behind a [`Cause`], where that changes who is named or what is advised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    /// The harness compacted its history because we told it to.
    HandBack,
    /// The user had us change the view.
    Order,
    /// Keep-warm did not bridge the pause, or would not have.
    LongPause,
}

impl Occasion {
    pub fn by(self) -> &'static str {
        if self == Occasion::LongPause {
            Cause::Expired.by()
        } else {
            Cause::Compacted.by()
        }
    }

    pub fn advice(self) -> &'static str {
        match self {
            Occasion::HandBack => {
                "longhaul had the harness compact its own history, for `longhaul release` or at compact.hand_back_bytes"
            }
            Occasion::Order => {
                "longhaul changed the agent's memory on your order: there is nothing to change"
            }
            Occasion::LongPause => {
                "pauses outlast the cache and any renewal worth making: there is nothing to change"
            }
        }
    }
}

/// Whether keep-warm is off, and would have bridged the pause since the call that left `state`.
pub fn keep_warm_would_have_helped(context: &PlanContext, state: &State) -> bool {
    let stake = state.most_at_stake(context) + state.forgone_keep_warm;
    let is_bridged =
        |before: &SentPrompt| upkeep::renewals(context, before, context.now - before.at, stake).1;
    !context.policy.cache.keep_warm && state.sent.as_ref().is_some_and(is_bridged)
}

/// The tokens that a call should have read from the cache and did not, and why.
#[derive(Clone, Debug, PartialEq)]
pub struct Shortfall {
    pub cause: Cause,
    /// After a pause: what the harness has changed that would have broken even a warm cache.
    pub also: Option<Cause>,
    pub tokens: u64,
    pub usd: Option<f64>,
    /// The time since the call before.
    pub pause: Seconds,
    pub lifetime: Seconds,
    /// The ledger row of the call before.
    pub earlier_call: u64,
}

/// The tokens that this call could have read, if enough for the provider to cache.
fn expected(context: &PlanContext, before: &SentPrompt, sent: &SentPrompt) -> Option<u64> {
    Some(before.cached_tokens.min(sent.tokens))
        .filter(|&tokens| tokens >= context.model.cache.minimum_tokens)
}

pub(crate) fn changed_by_harness(
    state: &State,
    shape: &PromptShape,
    layout: &Layout,
) -> Option<Cause> {
    let before = state.sent.as_ref()?;
    let is_rewritten =
        state.fresh_cut.is_none() && !layout.starts_with(before.pieces, before.chain);
    let changes = [
        (before.shape.route != shape.route, Cause::ModelChanged),
        (before.shape.tools != shape.tools, Cause::ToolsChanged),
        (before.shape.system != shape.system, Cause::SystemChanged),
        (
            before.shape.settings != shape.settings,
            Cause::SettingsChanged,
        ),
        (is_rewritten, Cause::HistoryChanged),
    ];
    changes
        .into_iter()
        .find_map(|(has_changed, cause)| has_changed.then_some(cause))
}

pub(crate) fn shortfall(
    context: &PlanContext,
    layout: &Layout,
    state: &State,
    sent: &SentPrompt,
    usage: Usage,
) -> Option<Shortfall> {
    let before = state.sent.as_ref()?;
    let rules = context.model.cache;
    let tokens = expected(context, before, sent)?.saturating_sub(usage.cache_read?);
    let has_new_opening = !context.first_party && before.shape.uncached != sent.shape.uncached;
    let change = changed_by_harness(state, &sent.shape, layout);
    let cause = match state.fresh_cut {
        _ if context.now > before.expires => Cause::Expired,
        _ if let Some(change) = change => change,
        Some(Cut::Compacted) => Cause::Compacted,
        Some(Cut::Pruned | Cut::Restored) => Cause::Pruned,
        None if sent.was_unmarked || before.was_unmarked => Cause::NoMarker,
        None if has_new_opening && usage.read() < tokens => Cause::SystemChanged,
        None => Cause::Provider,
    };
    let rounding = if cause == Cause::Provider {
        cache::rounding_tokens(rules)
    } else {
        cache::ROUNDING_TOKENS
    };
    let is_long = usage.cache_write_long > usage.cache_write;
    let usd = context.model.prices.map(|_| {
        let rates = context.rates(sent.tokens as f64);
        let is_written = usage.cache_write + usage.cache_write_long > 0;
        let paid = if is_long {
            rates.write_long
        } else if is_written {
            rates.write
        } else {
            rates.input
        };
        tokens as f64 * (paid - rates.read)
    });
    let pause = context.now - before.at;
    let lifetime = before.lifetime;
    let also = if cause == Cause::Expired {
        change
    } else {
        None
    };
    (tokens > rounding).then_some(Shortfall {
        cause,
        also,
        tokens,
        usd,
        pause,
        lifetime,
        earlier_call: before.call,
    })
}

pub(crate) fn hit_rate(
    context: &PlanContext,
    state: &State,
    sent: &SentPrompt,
    usage: Usage,
    shortfall: Option<&Shortfall>,
) -> Option<f64> {
    usage.cache_read?;
    let expected = expected(context, state.sent.as_ref()?, sent)?;
    match shortfall {
        None => Some(1.0),
        Some(lost) => matches!(lost.cause, Cause::Provider | Cause::NoMarker)
            .then(|| 1.0 - lost.tokens as f64 / expected as f64),
    }
}

/// A shortfall in words.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Diagnosis {
    pub place: String,
    pub diff: String,
    /// The same for every repeat of one fault.
    pub advice: String,
}

impl Shortfall {
    /// `prompts` are the two that were forwarded, the earlier first, where both are still known. Of two causes, the
    /// advice is on the second, without which none on the pause would help.
    pub fn diagnose(&self, prompts: Option<(&Prompt, &Prompt)>) -> Diagnosis {
        let cause = self.also.unwrap_or(self.cause);
        let pause = format!("a pause of {}", duration(self.pause));
        let (place, diff) = match (cause, prompts) {
            (Cause::Expired, _) => (pause.clone(), String::new()),
            (Cause::NoMarker, _) => ("no cache marker in the request".to_owned(), String::new()),
            (Cause::Provider, _) => ("nothing differs".to_owned(), String::new()),
            (_, None) => (
                "unknown: the earlier request is not stored".to_owned(),
                String::new(),
            ),
            (Cause::ModelChanged, Some((old, new))) if old.model == new.model => {
                ("upstream or API".to_owned(), String::new())
            }
            (Cause::ModelChanged, Some((old, new))) => (
                "model".to_owned(),
                format!("-{}\n+{}", old.model, new.model),
            ),
            (Cause::SettingsChanged, Some((old, new))) => changed_setting(old, new),
            (Cause::SystemChanged, Some((old, new)))
                if let Some(change) = changed_opening(old, new) =>
            {
                change
            }
            (_, Some((old, new))) => changed_item(old, new),
        };
        let advice = match cause {
            Cause::Expired => format!("pauses outlast the cache's {}: {KEEP_WARM_ADVICE}", duration(self.lifetime)),
            Cause::SystemChanged if place == ATTRIBUTION => format!(
                "the {place} changes on every call, and this upstream caches it: set CLAUDE_CODE_ATTRIBUTION_HEADER=0"
            ),
            Cause::SystemChanged if differs_in_a_time(&diff) => {
                format!(
                    "the {}: keep it out, or move it into the newest message",
                    place.replacen(", ", " holds a clock at ", 1)
                )
            }
            Cause::SystemChanged => {
                format!("the {}: keep it fixed during a conversation", place.replacen(", ", " changes at ", 1))
            }
            Cause::ToolsChanged => {
                format!("the tool list changes at {place}: load tools at the start, in a fixed order")
            }
            Cause::HistoryChanged => {
                "the harness rewrites its history: see whether its own pruning can be turned off".to_owned()
            }
            Cause::SettingsChanged => format!("{place} changes within a conversation: choose it at the start"),
            Cause::ModelChanged => switch_advice(self.also.is_some()).to_owned(),
            Cause::NoMarker => {
                "the harness sends no cache markers: turn on its prompt caching, or let longhaul add them".to_owned()
            }
            Cause::Pruned => "longhaul pruned old outputs: each call's decision gives the numbers".to_owned(),
            Cause::Compacted => "longhaul swapped in a checkpoint: each call's decision gives the numbers".to_owned(),
            Cause::Provider => {
                "the provider missed an unchanged prompt: there is nothing to change on this side".to_owned()
            }
        };
        let place = if self.also.is_some() {
            format!("{pause}, and {place}")
        } else {
            place
        };
        Diagnosis {
            place,
            diff,
            advice,
        }
    }
}

/// The advice on a switch of model.
pub fn switch_advice(follows_a_pause: bool) -> &'static str {
    if follows_a_pause {
        "the model changed when the cache had expired anyway: there is nothing to change"
    } else {
        "each model has its own cache: switch after a pause, or in a new conversation"
    }
}

fn changed_setting(old: &Prompt, new: &Prompt) -> (String, String) {
    let old: Vec<_> = old.cache_settings().collect();
    let new: Vec<_> = new.cache_settings().collect();
    let changed = new
        .iter()
        .find(|setting| !old.contains(setting))
        .or(old.iter().find(|setting| !new.contains(setting)));
    let name = changed.map(|(name, _)| name.clone()).unwrap_or_default();
    let [old, new] = [&old, &new].map(|all| {
        all.iter()
            .find(|(key, _)| *key == name)
            .map_or("(not set)", |(_, value)| value)
    });
    (format!("setting {name}"), first_difference(old, new).1)
}

/// The place and the difference, if the system prompts differ only in the part that the API's maker
/// keeps out of its cache.
fn changed_opening(old: &Prompt, new: &Prompt) -> Option<(String, String)> {
    let system = |prompt: &Prompt| -> Vec<u64> {
        prompt
            .items()
            .take_while(|item| item.role == Role::System)
            .map(|item| item.part.hash)
            .collect()
    };
    let before = old.items().find(is_uncached)?;
    let after = new.items().find(is_uncached)?;
    let (at, diff) = first_difference(&before.text(), &after.text());
    let place = if new.api == Api::Anthropic {
        ATTRIBUTION.to_owned()
    } else {
        format!("instructions, line {at}")
    };
    (system(old) == system(new)).then_some((place, diff))
}

fn changed_item(old: &Prompt, new: &Prompt) -> (String, String) {
    let is_cached = |item: &Item| item.part.weight > 0;
    let old_items: Vec<_> = old.items().filter(is_cached).collect();
    let new_items: Vec<_> = new.items().filter(is_cached).collect();
    let at = old_items
        .iter()
        .zip(&new_items)
        .take_while(|(old, new)| old.part.hash == new.part.hash)
        .count();
    let follows = |one: &[Item], other: &[Item]| {
        one.get(at + 1)
            .zip(other.get(at))
            .is_some_and(|(next, item)| next.part.hash == item.part.hash)
    };
    // An item that came or went has no counterpart. Two that swapped places each have one.
    let has_gone = follows(&old_items, &new_items);
    let has_come = follows(&new_items, &old_items);
    let before = if has_come && !has_gone {
        None
    } else {
        old_items.get(at)
    };
    let after = if has_gone && !has_come {
        None
    } else {
        new_items.get(at)
    };
    // Where one list has ended, the other prompt's item is the one that came or went.
    let rank = |item: &&Item| {
        (
            !matches!(item.part.kind, Kind::Tool(_)),
            item.role != Role::System,
        )
    };
    let Some(item) = after.into_iter().chain(before).min_by_key(rank) else {
        return Default::default();
    };
    let [before, after] = [before, after].map(|side| {
        side.filter(|side| rank(side) == rank(&item))
            .map(Item::text)
            .unwrap_or_default()
    });
    let (line, diff) = first_difference(&before, &after);
    let shared = &old_items[..at];
    let place = match &item.part.kind {
        Kind::Tool(name) => format!("tool {name}"),
        Kind::System if shared.iter().all(|item| item.role == Role::System) => {
            let system = shared.iter().filter(|item| item.part.kind == Kind::System);
            format!(
                "system prompt, line {}",
                line + system
                    .map(|item| item.text().lines().count())
                    .sum::<usize>()
            )
        }
        kind => {
            let first = new
                .entries
                .iter()
                .take_while(|entry| entry.section != longhaul_providers::Section::History)
                .count();
            format!(
                "message {} ({}), line {line}",
                (item.entry + 1).saturating_sub(first),
                describe(kind)
            )
        }
    };
    (place, diff)
}

fn describe(kind: &Kind) -> &'static str {
    match kind {
        Kind::User => "user text",
        Kind::Assistant => "assistant text",
        Kind::Thinking => "thinking",
        Kind::Call(_) => "tool call",
        Kind::Output(_) => "tool output",
        Kind::Image { .. } => "image",
        _ => "harness text",
    }
}

/// The number of the first line that differs, and a few lines of each side from there.
fn first_difference(old: &str, new: &str) -> (usize, String) {
    // A last line break shows only beside a text that has none.
    let keeps_breaks =
        !old.is_empty() && !new.is_empty() && old.ends_with('\n') != new.ends_with('\n');
    let [old, new]: [Vec<&str>; 2] = [old, new].map(|text| {
        if keeps_breaks {
            text.split_inclusive('\n').collect()
        } else {
            text.split_terminator('\n').collect()
        }
    });
    let same = old
        .iter()
        .zip(&new)
        .take_while(|(old, new)| old == new)
        .count();
    let same_end = old[same..]
        .iter()
        .rev()
        .zip(new[same..].iter().rev())
        .take_while(|(old, new)| old == new)
        .count();
    let first = old.get(same).zip(new.get(same));
    let column = first.map_or(0, |(old, new)| {
        old.bytes()
            .zip(new.bytes())
            .take_while(|(a, b)| a == b)
            .count()
    });
    let is_in_the_end = first.is_some_and(|(old, new)| old.trim_end() == new.trim_end());
    let shown = |(offset, line): (usize, &&str)| {
        let words = line.trim_end();
        let end = if is_in_the_end {
            line[words.len()..].escape_default().to_string()
        } else {
            String::new()
        };
        let skipped = if offset == 0 {
            column.saturating_sub(DIFF_LINE_BYTES / 2)
        } else {
            0
        };
        excerpt(&format!("{words}{}", end.replace(' ', "·")), skipped)
    };
    let side = |sign: char, lines: &[&str]| -> Vec<String> {
        let changed = lines[same..lines.len() - same_end]
            .iter()
            .take(DIFF_LINES)
            .enumerate();
        changed
            .map(|line| format!("{sign}{}", shown(line)))
            .collect()
    };
    let number = (same + 1).min(old.len().max(new.len())).max(1);
    (
        number,
        [side('-', &old), side('+', &new)].concat().join("\n"),
    )
}

fn excerpt(line: &str, from: usize) -> String {
    let rest = &line[line.floor_char_boundary(from)..];
    let shown = head(rest, DIFF_LINE_BYTES);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!(
        "{}{shown}{}",
        mark(rest.len() < line.len()),
        mark(shown.len() < rest.len())
    )
}

/// Whether both sides of a diff hold what looks like a date or a time, and those differ.
fn differs_in_a_time(diff: &str) -> bool {
    let is_time = |word: &&str| {
        let unlabelled = word
            .trim_start_matches(char::is_alphabetic)
            .trim_start_matches(':');
        let shape = unlabelled.replace(|c: char| c.is_ascii_digit(), "0");
        let name = word.trim_end_matches(['.', ':']);
        TIMES.iter().any(|time| shape.starts_with(time))
            || DAYS.iter().any(|day| [*day, &day[..3]].contains(&name))
    };
    let times = |sign: char| {
        let line = diff
            .lines()
            .find_map(|line| line.strip_prefix(sign))
            .unwrap_or_default();
        line.split(|c: char| !c.is_alphanumeric() && !":-/.".contains(c))
            .filter(is_time)
            .collect::<Vec<_>>()
    };
    let old = times('-');
    let new = times('+');
    !old.is_empty() && !new.is_empty() && old != new
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_date_or_a_time_is_a_clock() {
        for (old, new, is_clock) in [
            ("Monitor the build.", "Satisfy the build.", false),
            ("See src/a.rs:10:15", "See src/a.rs:12:30", false),
            ("Step 3/10", "Step 4/10", false),
            ("Use 127.0.0.1:8080", "Use 127.0.0.1:9090", false),
            ("At 09:00, be brief.", "At 09:00, be kind.", false),
            ("It is Monday.", "It is Saturday.", true),
            ("Mon, 4 Jan", "Tue, 5 Jan", true),
            ("Time:9:00", "Time:9:05", true),
            (
                "<date>2027-01-02T10:00Z</date>",
                "<date>2027-01-03T10:00Z</date>",
                true,
            ),
            ("today=1/2/2027", "today=1/3/2027", true),
        ] {
            assert_eq!(
                differs_in_a_time(&first_difference(old, new).1),
                is_clock,
                "{old}"
            );
        }
    }

    #[test]
    fn a_difference_in_the_end_of_a_line_is_spelled_out() {
        for (old, new, line, diff) in [
            ("a\nb\nc", "a\r\nb\r\nc", 1, "-a\n-b\n+a\\r\n+b\\r"),
            ("a\nb", "a\nb\n", 2, "-b\n+b\\n"),
            ("a\nb", "a \t\nb", 1, "-a\n+a·\\t"),
            ("a\r\nb\r\n", "a\r\nc\r\n", 2, "-b\n+c"),
            ("a", "a\nb", 2, "+b"),
            ("a\nb", "a\nb", 2, ""),
        ] {
            assert_eq!(
                first_difference(old, new),
                (line, diff.to_owned()),
                "{old:?} and {new:?}"
            );
        }
    }
}
