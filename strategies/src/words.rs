//! Numbers and text as people read them.

use longhaul_providers::Seconds;

/// `12,345`.
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// Cents, or four decimals for less than ten cents.
pub fn dollars(usd: f64) -> String {
    let sign = if usd <= -0.00005 { "-" } else { "" };
    let decimals = if usd.abs() < 0.1 && usd != 0.0 { 4 } else { 2 };
    format!("{sign}${:.decimals$}", usd.abs())
}

pub fn duration(seconds: Seconds) -> String {
    match seconds {
        ..120.0 => format!("{seconds:.0} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        ..172_800.0 => format!("{:.0} h", seconds / 3600.0),
        _ => format!("{:.0} days", seconds / 86_400.0),
    }
}

/// At most the first `bytes` of `text`.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// At most the last `bytes` of `text`.
pub fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// `text`, or its two ends if it is longer than `bytes`.
pub fn abridged(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let (first, last) = (head(text, bytes * 2 / 3), tail(text, bytes / 3));
    format!("{first}\n[... {} bytes left out ...]\n{last}", grouped((text.len() - first.len() - last.len()) as u64))
}

/// The start of `text`, on one line.
pub fn opening(text: &str, bytes: usize) -> String {
    let line = head(text.trim(), bytes).split_whitespace().collect::<Vec<_>>().join(" ");
    if text.trim().len() > bytes { line + "…" } else { line }
}
