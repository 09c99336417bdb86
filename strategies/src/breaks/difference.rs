//! Where two prompts part, and a few lines of each from there.

use longhaul_providers::{Api, Item, Kind, Prompt, Role, Section};

use crate::state::is_uncached;
use crate::words::head;

pub(super) const ATTRIBUTION: &str = "attribution block that opens Claude Code's system prompt";
const DIFF_LINE_BYTES: usize = 200;
const DIFF_LINES: usize = 3;

pub(super) fn changed_setting(old: &Prompt, new: &Prompt) -> (String, String) {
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
pub(super) fn changed_opening(old: &Prompt, new: &Prompt) -> Option<(String, String)> {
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

pub(super) fn changed_item(old: &Prompt, new: &Prompt) -> (String, String) {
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
                .take_while(|entry| entry.section != Section::History)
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
pub(super) fn first_difference(old: &str, new: &str) -> (usize, String) {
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

#[cfg(test)]
mod tests {
    use super::*;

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
