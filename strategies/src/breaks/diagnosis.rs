//! A cache break in words: where it happened, and what to do about it.

use longhaul_providers::Prompt;

use super::difference::{ATTRIBUTION, changed_item, changed_opening, changed_setting};
use super::{Cause, Shortfall};
use crate::words::duration;

/// Ends the advice on a pause. A report keeps it only where keep-warm would have paid.
pub const KEEP_WARM_ADVICE: &str = "--keep-warm renews it while a return is likely";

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
    use super::super::difference::first_difference;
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
}
