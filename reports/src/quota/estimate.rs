//! Estimates of the quota that some calls used and saved, and their wording.

use longhaul_providers::Seconds;
use longhaul_strategies::words::fixed;
use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use super::meter::window_name;

/// A part of one window's allowance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QuotaShare {
    pub least: f64,
    pub most: f64,
    pub window_seconds: Seconds,
}

impl QuotaShare {
    /// `~12–18% of a 5-hour window`, or `~2.1–3.0 × the 5-hour window`.
    pub fn in_words(&self) -> String {
        let name = window_name(self.window_seconds);
        if self.most >= 2.0 {
            format!(
                "~{}–{} × the {name}",
                fixed(self.least, 1),
                fixed(self.most, 1)
            )
        } else {
            format!("{} of a {name}", percent_range([self.least, self.most]))
        }
    }
}

impl Serialize for QuotaShare {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("QuotaShare", 4)?;
        fields.serialize_field("least", &self.least)?;
        fields.serialize_field("most", &self.most)?;
        fields.serialize_field("window_seconds", &self.window_seconds)?;
        fields.serialize_field("words", &self.in_words())?;
        fields.end()
    }
}

/// `~12–18%`, with a decimal where that is small.
pub fn percent_range([least, most]: [f64; 2]) -> String {
    let decimals = u8::from(least.abs().max(most.abs()) < 0.0295);
    let [least, most] = [least, most].map(|share| fixed(share * 100.0, decimals));
    let about = if least.starts_with('-') {
        "about "
    } else {
        "~"
    };
    if least == most {
        format!("{about}{least}%")
    } else if least.starts_with('-') {
        format!("{about}{least}% to {most}%")
    } else {
        format!("~{least}–{most}%")
    }
}

/// What some calls on one subscription used and saved. A share is `None` until the meter has shown a window's size.
#[derive(Clone, Debug, Serialize)]
pub struct Estimate {
    pub upstream: String,
    pub login: Option<String>,
    /// The name of its account.
    pub name: String,
    pub calls: u64,
    pub used: Option<QuotaShare>,
    pub saved: Option<QuotaShare>,
    /// What was saved, as the least and the most share of a direct run's quota.
    pub saving: Option<[f64; 2]>,
    pub saving_words: Option<String>,
    pub lost_to_breaks: Option<QuotaShare>,
}

impl Estimate {
    /// `used ~12–18% of a 5-hour window; saved ~4–6% of a 5-hour window, ~21–26% of a direct run's quota`.
    pub fn in_words(&self) -> String {
        let saving = self
            .saving
            .map_or("an unknown share".to_owned(), percent_range)
            + " of a direct run's quota";
        match self.used.zip(self.saved) {
            Some((used, saved)) => format!(
                "used {}; saved {}, {saving}",
                used.in_words(),
                saved.in_words()
            ),
            None => format!("saved {saving}"),
        }
    }
}

/// A row of a report, with its quota if it was on a subscription.
#[derive(Serialize)]
pub struct WithQuota<Row, Figure> {
    #[serde(flatten)]
    pub row: Row,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota: Option<Figure>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_reads_well_when_it_is_narrow_small_or_a_loss() {
        let ranges = [
            [0.121, 0.178],
            [0.201, 0.204],
            [0.004, 0.012],
            [-0.05, 0.03],
            [-0.0001, 0.0],
        ];
        assert_eq!(
            ranges.map(percent_range),
            ["~12–18%", "~20%", "~0.4–1.2%", "about -5% to 3%", "~0.0%"]
        );
    }
}
