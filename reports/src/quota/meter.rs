//! A subscription's meters, as the vendors report them and as people read them.

use std::collections::BTreeMap;

use longhaul_providers::Seconds;
use longhaul_strategies::words::{duration, percent};
use serde::{Serialize, Serializer};

use crate::dates::local;

const HOUR: Seconds = 3600.0;
const WEEK: Seconds = 168.0 * HOUR;
/// Two readings are of one window if their resets are this close.
const RESET_JITTER: Seconds = 120.0;
/// A pace is taken over at most this share of a window, and at least a sixth of that.
const PACE_SHARE: f64 = 0.2;
/// Meters move in whole per cents, so a smaller step tells no pace.
const LEAST_MOVE: f64 = 0.0195;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Meter {
    #[serde(flatten, serialize_with = "with_name")]
    pub window_seconds: Seconds,
    /// From 0 to 1, and more in overage.
    pub used: f64,
    pub resets_at: Option<Seconds>,
    /// When it will be full at the present pace, if that is before it resets.
    pub limit_at: Option<Seconds>,
    /// Its window has ended since it was read, and nothing is known of the new one.
    pub has_reset: bool,
}

impl Meter {
    pub fn new(window_seconds: Seconds, used: f64, resets_at: Option<Seconds>) -> Meter {
        Meter {
            window_seconds,
            used,
            resets_at,
            limit_at: None,
            has_reset: false,
        }
    }

    /// Reads the meters in the headers of a reply at the time `at`, the shortest window first.
    pub(super) fn read(headers: &BTreeMap<String, String>, at: Seconds) -> Vec<Meter> {
        let text = |name: String| headers.get(&name).map(|text| text.trim());
        let number = |name| {
            text(name)?
                .parse::<f64>()
                .ok()
                .filter(|number| (0.0..1e10).contains(number))
        };
        let time = |name: String| {
            number(name.clone()).or_else(|| {
                Some(text(name)?.parse::<jiff::Timestamp>().ok()?.as_second() as Seconds)
            })
        };
        let claude = [("5h", 5.0 * HOUR), ("7d", WEEK)].map(|(window, window_seconds)| {
            let name = |field| format!("anthropic-ratelimit-unified-{window}-{field}");
            Some(Meter::new(
                window_seconds,
                number(name("utilization"))?,
                time(name("reset")),
            ))
        });
        let codex = [("primary", 5.0 * HOUR), ("secondary", WEEK)].map(|(window, usual)| {
            let name = |field| format!("x-codex-{window}-{field}");
            Some(Meter::new(
                number(name("window-minutes")).map_or(usual, |minutes| minutes * 60.0),
                number(name("used-percent"))? / 100.0,
                time(name("reset-at")).or_else(|| Some(at + number(name("reset-after-seconds"))?)),
            ))
        });
        // A plan with one window gets zeros for the other.
        let mut meters: Vec<Meter> = claude
            .into_iter()
            .chain(codex)
            .flatten()
            .filter(|meter| meter.window_seconds > 0.0)
            .collect();
        meters.sort_by(|a, b| a.window_seconds.total_cmp(&b.window_seconds));
        meters
    }

    /// Whether `later` reads the same window, with no reset between them.
    pub(super) fn is_same_window(&self, later: &Meter) -> bool {
        let has_same_reset = self
            .resets_at
            .zip(later.resets_at)
            .is_none_or(|(a, b)| (a - b).abs() < RESET_JITTER);
        self.window_seconds == later.window_seconds && has_same_reset
    }

    /// Projects this reading, made `at`, from the `earlier` ones, newest first. Where those show no recent pace, it takes
    /// the mean since the window opened.
    pub fn with_pace(self, at: Seconds, earlier: impl Iterator<Item = (Seconds, Meter)>) -> Meter {
        let longest = self.window_seconds * PACE_SHARE;
        let recent = earlier
            .take_while(|(then, meter)| at - then <= longest && meter.is_same_window(&self))
            .last();
        let opening = self
            .resets_at
            .map(|reset| (reset - self.window_seconds, 0.0));
        let mut starts = [recent.map(|(then, meter)| (then, meter.used)), opening]
            .into_iter()
            .flatten();
        let start = starts
            .find(|(then, _)| at - then >= longest / 6.0)
            .filter(|(_, used)| self.used - used >= LEAST_MOVE);
        let limit_at =
            start.map(|(then, used)| at + (1.0 - self.used) * (at - then) / (self.used - used));
        let reset = self.resets_at.unwrap_or(at + self.window_seconds);
        Meter {
            limit_at: limit_at.filter(|limit| self.used < 1.0 && *limit < reset),
            ..self
        }
    }

    /// As it stands at `now`, when it was read `at`.
    pub fn as_of(self, at: Seconds, now: Seconds) -> Meter {
        let is_fresh = now - at <= self.window_seconds * PACE_SHARE;
        let limit_at = self.limit_at.filter(|limit| is_fresh && *limit > now);
        Meter {
            limit_at,
            has_reset: now >= self.resets_at.unwrap_or(at + self.window_seconds),
            ..self
        }
    }

    /// `5-hour window 63% used, resets 21:52; at this pace the limit comes at 21:10`.
    pub fn in_words(&self, now: Seconds) -> String {
        let reset = self
            .resets_at
            .map(|at| format!(", resets {}", clock_time(at, now)));
        let limit = self
            .limit_at
            .map(|at| format!("; at this pace the limit comes at {}", clock_time(at, now)));
        let name = window_name(self.window_seconds);
        let used = percent(self.used);
        if self.has_reset {
            return format!("{name} was {used} used, and has reset since");
        }
        format!(
            "{name} {used} used{}{}",
            reset.unwrap_or_default(),
            limit.unwrap_or_default()
        )
    }

    /// `5h 63%, resets 21:52, limit ~21:10`, for a status bar.
    pub fn in_short(&self, now: Seconds) -> String {
        let reset = self
            .resets_at
            .map(|at| format!(", resets {}", clock_time(at, now)));
        let limit = self
            .limit_at
            .map(|at| format!(", limit ~{}", clock_time(at, now)));
        let name = window_name(self.window_seconds).replace("-hour window", "h");
        format!(
            "{name} {}{}{}",
            percent(self.used),
            reset.unwrap_or_default(),
            limit.unwrap_or_default()
        )
    }
}

/// Whether a reply's headers say that the plan is used up, and that calls go on at a price.
pub fn is_in_overage(headers: &BTreeMap<String, String>, meters: &[Meter]) -> bool {
    let text = |name: &str| {
        headers
            .get(name)
            .map(|text| text.trim().to_lowercase())
            .unwrap_or_default()
    };
    let claude = |field| text(&format!("anthropic-ratelimit-unified-{field}"));
    let is_true = |text: String| text == "true" || text == "1";
    let is_used_up = claude("status") == "rejected" || meters.iter().any(|meter| meter.used >= 1.0);
    let may_go_on = claude("overage-status").starts_with("allowed")
        || is_true(text("x-codex-credits-has-credits"));
    is_true(claude("overage-in-use")) || is_used_up && may_go_on
}

fn with_name<S: Serializer>(window_seconds: &Seconds, serializer: S) -> Result<S::Ok, S::Error> {
    serde_json::json!({"window_seconds": window_seconds, "name": window_name(*window_seconds)})
        .serialize(serializer)
}

pub fn window_name(seconds: Seconds) -> String {
    match (seconds / HOUR).round() as u32 {
        0 => format!("{} window", duration(seconds)),
        168 => "week".to_owned(),
        hours @ ..48 => format!("{hours}-hour window"),
        hours => format!("{}-day window", hours / 24),
    }
}

/// Local, with the day unless it is today.
pub fn clock_time(at: Seconds, now: Seconds) -> String {
    let days_away = (at - now).abs() / (24.0 * HOUR);
    let format = if local(at).date() == local(now).date() {
        "%H:%M"
    } else if days_away < 6.0 {
        "%a %H:%M"
    } else {
        "%b %-d %H:%M"
    };
    local(at).strftime(format).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    const RESET: Seconds = 1_800_000_000.0;

    fn read(headers: &[(&str, &str)]) -> Vec<Meter> {
        Meter::read(
            &headers
                .iter()
                .map(|(name, value)| (name.to_string(), value.to_string()))
                .collect(),
            1000.0,
        )
    }

    fn five_hours(used: f64) -> Meter {
        Meter::new(5.0 * HOUR, used, Some(RESET))
    }

    #[test]
    fn a_chatgpt_plan_with_only_a_week_has_one_meter() {
        let meters = read(&[
            ("x-codex-primary-used-percent", "12.5"),
            ("x-codex-primary-window-minutes", "10080"),
            ("x-codex-primary-reset-after-seconds", "60"),
            ("x-codex-secondary-used-percent", "0"),
            ("x-codex-secondary-window-minutes", "0"),
        ]);
        assert_eq!(meters, [Meter::new(WEEK, 0.125, Some(1060.0))]);
    }

    #[test]
    fn a_header_that_is_no_share_gives_no_meter() {
        for value in ["", "NaN", "-1", "inf", "most"] {
            assert_eq!(
                read(&[("anthropic-ratelimit-unified-5h-utilization", value)]),
                []
            );
        }
    }

    #[test]
    fn the_pace_is_that_of_the_last_hour_or_else_of_the_whole_window() {
        let at = RESET - 3.0 * HOUR;
        let limit = |earlier: &[(Seconds, Meter)]| {
            five_hours(0.5)
                .with_pace(at, earlier.iter().copied())
                .limit_at
                .map(|limit| (limit - at).round())
        };
        assert_eq!(
            limit(&[
                (at - 1800.0, five_hours(0.25)),
                (at - 4000.0, five_hours(0.24))
            ]),
            Some(HOUR)
        );
        assert_eq!(limit(&[(at - 60.0, five_hours(0.4))]), Some(2.0 * HOUR));
        assert_eq!(
            limit(&[(at - 1800.0, five_hours(0.46))]),
            None,
            "it resets first"
        );
        assert_eq!(
            limit(&[(at - 1800.0, five_hours(0.5))]),
            None,
            "it stands still"
        );
        let before_reset = Meter {
            resets_at: Some(RESET - 5.0 * HOUR),
            ..five_hours(0.25)
        };
        assert_eq!(limit(&[(at - 1800.0, before_reset)]), Some(2.0 * HOUR));
    }

    #[test]
    fn an_old_reading_has_no_pace_and_one_from_before_the_reset_is_unknown() {
        let meter = Meter {
            limit_at: Some(RESET - 60.0),
            ..five_hours(0.5)
        };
        let at = RESET - 3.0 * HOUR;
        assert_eq!(meter.as_of(at, at + 60.0), meter);
        assert_eq!(meter.as_of(at, at + 2.0 * HOUR), five_hours(0.5));
        assert_eq!(
            meter.as_of(at, RESET).in_words(RESET),
            "5-hour window was 50% used, and has reset since"
        );
    }
}
