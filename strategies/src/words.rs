//! Numbers and text as people read them.

use longhaul_providers::Seconds;

/// `12,345`.
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let groups = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// Halves round away from zero, as in the dashboard. Formatting alone would round them to even.
pub fn fixed(number: f64, decimals: u8) -> String {
    let scale = f64::from(10_u32.pow(decimals.into()));
    // Adding zero turns a negative zero into a plain one.
    format!(
        "{:.*}",
        decimals.into(),
        (number * scale).round() / scale + 0.0
    )
}

/// `1 call`, `1,200 calls`.
pub fn counted(count: impl Into<u64>, noun: &str) -> String {
    let count = count.into();
    format!(
        "{} {noun}{}",
        grouped(count),
        if count == 1 { "" } else { "s" }
    )
}

/// Cents, or four decimals for less than ten cents.
pub fn dollars(usd: f64) -> String {
    let sign = if usd <= -0.00005 { "-" } else { "" };
    let decimals = if usd.abs() < 0.1 && usd.abs() > 1e-9 {
        4
    } else {
        2
    };
    format!("{sign}${}", fixed(usd.abs(), decimals))
}

/// An estimated saving: `~$0.29`, or `~$0.29 loss`.
pub fn saving(usd: f64) -> String {
    match dollars(usd).strip_prefix('-') {
        Some(loss) => format!("~{loss} loss"),
        None => format!("~{}", dollars(usd)),
    }
}

pub fn percent(share: f64) -> String {
    fixed(share * 100.0, 0) + "%"
}

pub fn duration(seconds: Seconds) -> String {
    let (unit, name) = match seconds {
        ..120.0 => (1.0, "s"),
        ..7200.0 => (60.0, "min"),
        ..172_800.0 => (3600.0, "h"),
        _ => (86_400.0, "days"),
    };
    format!("{} {name}", fixed(seconds / unit, 0))
}

/// At most the first `bytes` of `text`.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// At most the last `bytes` of `text`.
pub fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// `text`, or its two ends if it is longer than `bytes`. They break at a line or a sentence where one is near.
pub fn abridged(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let first = whole_sentences(text, bytes * 2 / 3);
    let last = tail(text, bytes / 3);
    let last = breaks(last)
        .find(|&at| at < last.len() / 2)
        .map_or(last, |at| last[at..].trim_start());
    format!(
        "{first}\n[... {} bytes left out ...]\n{last}",
        grouped((text.len() - first.len() - last.len()) as u64)
    )
}

/// At most the first `bytes` of `text`, up to the end of a line or a sentence if that keeps half of them.
pub fn whole_sentences(text: &str, bytes: usize) -> &str {
    if text.len() <= bytes {
        return text;
    }
    let start = head(text, bytes);
    let end = breaks(start).last().filter(|&end| end > start.len() / 2);
    end.map_or(start, |end| start[..end].trim_end())
}

/// Where a line or a sentence starts.
fn breaks(text: &str) -> impl Iterator<Item = usize> {
    let ends = text
        .match_indices(['\n', '.', '?', '!', '。'])
        .map(|(at, mark)| (at + mark.len(), mark));
    ends.filter(|&(end, mark)| mark == "\n" || mark == "。" || text[end..].starts_with(' '))
        .map(|(end, _)| end)
}

/// The start of `text`, on one line.
pub fn opening(text: &str, bytes: usize) -> String {
    let line = head(text.trim(), bytes)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    if text.trim().len() > bytes {
        line + "…"
    } else {
        line
    }
}

/// The parts of `text` that stand in quotation marks.
pub(crate) fn quotations(text: &str) -> impl Iterator<Item = &str> {
    text.split(['"', '“', '”']).skip(1).step_by(2)
}

/// `text` as one word of sh.
pub fn shell_word(text: &str) -> String {
    let is_plain = !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "/._-:@".contains(c));
    if is_plain {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_abridged_text_breaks_between_sentences() {
        let text = "The pool leaks in v1.2 of it. We saw that twice. It is not the cache. Nor the disk. See the log.";
        assert_eq!(
            abridged(text, 60),
            "The pool leaks in v1.2 of it.\n[... 55 bytes left out ...]\nSee the log."
        );
    }

    #[test]
    fn halves_round_away_from_zero() {
        assert_eq!(
            [1.125, -1.125, 0.03125, -0.00001].map(dollars),
            ["$1.13", "-$1.13", "$0.0313", "$0.0000"]
        );
        assert_eq!(
            [duration(150.0), fixed(12.5, 0), fixed(-0.2, 0)],
            ["3 min", "13", "0"]
        );
        assert_eq!(
            [percent(0.125), saving(-0.29), saving(-0.00001)],
            ["13%", "~$0.29 loss", "~$0.0000"]
        );
    }
}
