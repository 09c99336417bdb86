//! What commands print. Conversation text passes through here, so that it cannot drive the terminal.

use std::fmt::Write as _;
use std::io::{self, ErrorKind, Write};

use comfy_table::{CellAlignment, Table, presets};
use indicatif::{ProgressBar, ProgressStyle};
use longhaul_providers::Seconds;
use longhaul_store::reports::{Listing, Paid};
pub use longhaul_strategies::words::counted;
use longhaul_strategies::words::{self, dollars, fixed};
use serde::Serialize;

use longhaul_reports::dates::local;
pub use longhaul_reports::short;

/// Spells out control and direction characters as JSON would, all but line breaks and tabs.
pub fn plain(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if c.is_control() && !matches!(c, '\n' | '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            let _ = write!(shown, "\\u{:04x}", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Prints `text` and a line break. A reader that has gone, as `head` does, ends the program quietly.
pub fn print(text: impl AsRef<str>) -> io::Result<()> {
    print_bytes(format!("{}\n", plain(text.as_ref())).as_bytes())
}

/// Prints a line on standard error.
pub fn say(text: impl AsRef<str>) {
    let _ = writeln!(io::stderr(), "{}", plain(text.as_ref()));
}

/// The same under longhaul's name, for an error or among another program's output.
pub fn tell(text: impl AsRef<str>) {
    say(format!("longhaul: {}", text.as_ref()));
}

/// Asks on standard error. Only a yes agrees.
pub fn agrees(question: &str) -> io::Result<bool> {
    write!(io::stderr(), "{question} [y/N] ")?;
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
}

pub fn print_bytes(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(0),
        outcome => outcome,
    }
}

/// It is drawn on standard error, if that is a terminal. `figures` is a template of indicatif's.
pub fn progress_bar(figures: &str) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template(&format!("{{msg}} {{wide_bar}} {figures}"))?;
    Ok(ProgressBar::no_length().with_style(style))
}

pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    print(serde_json::to_string_pretty(value)?)
}

/// A heading that starts with `>` is that of a column of numbers.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(headings.map(|heading| heading.trim_start_matches('>')));
    table.add_rows(
        rows.into_iter()
            .map(|row| row.map(|cell| plain(&cell).replace(['\n', '\t'], " "))),
    );
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        column.set_cell_alignment(if heading.starts_with('>') {
            CellAlignment::Right
        } else {
            CellAlignment::Left
        });
    }
    table.trim_fmt()
}

/// `950`, `9.5k`, `95k` or `1.2M`.
pub fn tokens(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        1000..9950 => fixed(count as f64 / 1e3, 1) + "k",
        9950..999_500 => fixed(count as f64 / 1e3, 0) + "k",
        999_500..999_950_000 => fixed(count as f64 / 1e6, 1) + "M",
        _ => fixed(count as f64 / 1e9, 1) + "B",
    }
}

/// `84k/200k`, with a question mark for what is unknown.
pub fn size(prompt: Option<u64>, window: Option<u64>) -> String {
    [prompt, window]
        .map(|count| count.map_or("?".to_owned(), tokens))
        .join("/")
}

pub fn percent(share: Option<f64>) -> String {
    share.map_or("unknown".to_owned(), words::percent)
}

pub fn time(at: Seconds) -> String {
    local(at).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// Dollars, with how far they can be trusted.
#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub usd: f64,
    pub has_unpriced: bool,
    pub is_estimate: bool,
    pub subscription: bool,
}

impl Amount {
    pub fn of(usd: Option<impl Into<f64>>, subscription: bool) -> Amount {
        Amount {
            has_unpriced: usd.is_none(),
            usd: usd.map_or(0.0, Into::into),
            is_estimate: false,
            subscription,
        }
    }

    /// Spend and subscription use are never added up. `quota` stands for the latter, where it is known.
    pub fn of_listing(listing: &Listing, quota: Option<String>) -> String {
        let shown = |paid: &Paid, subscription| {
            let has_unpriced = paid.unpriced_calls > 0;
            let is_estimate = paid.estimated_calls > 0;
            Amount {
                usd: paid.usd.dollars(),
                has_unpriced,
                is_estimate,
                subscription,
            }
            .shown()
        };
        let spend = shown(&listing.spend, false);
        let used = quota.unwrap_or_else(|| shown(&listing.equivalent, true));
        match (listing.spend.calls, listing.equivalent.calls) {
            (_, 0) => spend,
            (0, _) => used,
            _ => format!("{spend}, and {used}"),
        }
    }

    pub fn is_known(self) -> bool {
        !self.has_unpriced || self.usd != 0.0
    }

    pub fn shown(self) -> String {
        let mark = |applies, mark| if applies { mark } else { "" };
        let before = mark(self.is_estimate, "~");
        let more = mark(self.has_unpriced, "+");
        let number = format!(
            "{before}{}{more}{}",
            dollars(self.usd),
            mark(self.subscription, " API-equivalent")
        );
        if self.is_known() {
            number
        } else {
            "unknown".to_owned()
        }
    }
}
