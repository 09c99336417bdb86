//! One subscription: where its meters stand, and how far a given amount of work moves them.

use longhaul_providers::Seconds;
use longhaul_strategies::quota::QuotaAmount;
use serde::Serialize;

use super::estimate::QuotaShare;
use super::meter::{Meter, clock_time};

/// What the meter does across a longer gap between our calls is taken to be another device's work.
const LONGEST_GAP: Seconds = 600.0;
/// Meters move in these steps.
const STEP: f64 = 0.01;
/// A meter must have moved this many times its rounding error before it tells a window's size.
const LEAST_MOVE_IN_ERRORS: f64 = 2.9;

/// A call's meters, which do not count that call yet.
pub struct MeterReading {
    pub at: Seconds,
    pub meters: Vec<Meter>,
    pub is_in_overage: bool,
    pub weight: QuotaAmount,
}

#[derive(Clone, Debug, Serialize)]
pub struct Account {
    pub upstream: String,
    /// `None` for calls that were recorded without one.
    pub login: Option<String>,
    /// The upstream, with the login where it has several.
    pub name: String,
    /// The plan is used up, and calls are billed on top of it.
    pub overage: bool,
    /// When the meters were read.
    pub at: Seconds,
    pub meters: Vec<Meter>,
    #[serde(skip)]
    size: Option<WindowSize>,
}

/// How far a meter has moved under our calls.
#[derive(Clone, Copy, Debug)]
struct WindowSize {
    window_seconds: Seconds,
    work: QuotaAmount,
    moved: f64,
    error: f64,
}

impl Account {
    /// Takes its readings, newest first. `None` if they have no meter.
    pub(super) fn of(
        upstream: &str,
        login: Option<&str>,
        readings: &[MeterReading],
        now: Seconds,
    ) -> Option<Account> {
        let newest = readings.iter().find(|reading| !reading.meters.is_empty())?;
        let mut meters: Vec<Meter> = Vec::new();
        for (index, reading) in readings.iter().enumerate() {
            for meter in &reading.meters {
                let window = meter.window_seconds;
                if meters.iter().any(|known| known.window_seconds == window) {
                    continue;
                }
                let earlier = readings[index..]
                    .iter()
                    .filter_map(|earlier| Some((earlier.at, earlier.meter(window)?)));
                meters.push(meter.with_pace(reading.at, earlier).as_of(reading.at, now));
            }
        }
        // A meter that the plan no longer has is dropped when its window ends.
        meters.retain(|meter| !meter.has_reset || newest.meter(meter.window_seconds).is_some());
        meters.sort_by(|a, b| a.window_seconds.total_cmp(&b.window_seconds));
        let fullest = meters.iter().max_by(|a, b| a.used.total_cmp(&b.used))?;
        Some(Account {
            upstream: upstream.to_owned(),
            login: login.map(String::from),
            name: upstream.to_owned(),
            overage: (readings[0].is_in_overage || newest.is_in_overage) && !fullest.has_reset,
            at: newest.at,
            size: WindowSize::measure(meters[0].window_seconds, readings),
            meters,
        })
    }

    /// The meters that have not reset since they were read.
    pub fn current(&self) -> impl Iterator<Item = Meter> {
        self.meters.iter().copied().filter(|meter| !meter.has_reset)
    }

    /// The share of its shortest window that this much work takes, once the size of that window is known.
    pub(super) fn share_of_window(&self, weight: QuotaAmount) -> Option<QuotaShare> {
        let size = self.size?;
        let [least, most] = size.share(weight)?;
        Some(QuotaShare {
            least,
            most,
            window_seconds: size.window_seconds,
        })
    }

    /// A heading, and a line for each meter.
    pub fn in_words(&self, now: Seconds) -> String {
        let lines: String = self.lines(now).map(|line| format!("\n  {line}")).collect();
        format!(
            "Quota of {}, as of {}:{lines}",
            self.name,
            clock_time(self.at, now)
        )
    }

    /// A line for each meter, and one for overage.
    pub fn lines(&self, now: Seconds) -> impl Iterator<Item = String> {
        let overage = "in overage: the plan is used up, and calls are billed on top of it";
        self.meters
            .iter()
            .map(move |meter| meter.in_words(now))
            .chain(self.overage.then(|| overage.to_owned()))
    }
}

impl MeterReading {
    fn meter(&self, window_seconds: Seconds) -> Option<Meter> {
        self.meters
            .iter()
            .find(|meter| meter.window_seconds == window_seconds)
            .copied()
    }
}

impl WindowSize {
    fn measure(window_seconds: Seconds, readings: &[MeterReading]) -> Option<WindowSize> {
        let step = |[later, earlier]: &[MeterReading; 2]| {
            let before = earlier.meter(window_seconds)?;
            let after = later.meter(window_seconds)?;
            // Concurrent calls may be read out of order. A full meter no longer moves.
            let is_sound = before.is_same_window(&after)
                && after.used > before.used - 2.5 * STEP
                && after.used < 1.0;
            (is_sound && later.at - earlier.at <= LONGEST_GAP)
                .then_some((earlier.weight, after.used - before.used))
        };
        let steps: Vec<Option<(QuotaAmount, f64)>> = readings.array_windows().map(step).collect();
        // Rounding counts at the ends of each unbroken stretch, and adds up as independent errors do.
        let stretches = steps
            .split(Option::is_none)
            .filter(|stretch| !stretch.is_empty())
            .count();
        let error = STEP * (stretches as f64).sqrt();
        let moved: f64 = steps.iter().flatten().map(|(_, moved)| moved).sum();
        let work = steps.iter().flatten().map(|(weight, _)| *weight).sum();
        (moved > LEAST_MOVE_IN_ERRORS * error).then_some(WindowSize {
            window_seconds,
            work,
            moved,
            error,
        })
    }

    /// The least and the most of a window that `weight` may be.
    fn share(&self, weight: QuotaAmount) -> Option<[f64; 2]> {
        let [least, _, most] = weight.shares_of(self.work)?;
        let less = self.moved - self.error;
        let more = self.moved + self.error;
        Some([
            (least * less).min(least * more),
            (most * less).max(most * more),
        ])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn weight(units: f64) -> QuotaAmount {
        QuotaAmount {
            light_reads: units,
            likely: units,
            heavy_reads: units,
        }
    }

    /// A call of weight 1 at each of these minutes, with the meter's per cents.
    fn size(calls: &[(u32, u32)]) -> Option<WindowSize> {
        let reading = |&(minute, used): &(u32, u32)| {
            let meter = Meter::new(18_000.0, f64::from(used) / 100.0, None);
            MeterReading {
                at: f64::from(minute) * 60.0,
                meters: vec![meter],
                is_in_overage: false,
                weight: weight(1.0),
            }
        };
        Account::of(
            "anthropic",
            None,
            &calls.iter().rev().map(reading).collect::<Vec<_>>(),
            0.0,
        )
        .unwrap()
        .size
    }

    #[test]
    fn a_windows_size_leaves_out_what_moved_in_a_pause_or_at_a_reset() {
        let calls = [
            (0, 10),
            (1, 15),
            (2, 20),
            (60, 70),
            (61, 75),
            (62, 0),
            (63, 5),
            (200, 30),
            (201, 35),
        ];
        let share = size(&calls).unwrap().share(weight(5.0)).unwrap();
        assert_eq!(share.map(|share| (share * 100.0).round()), [23.0, 27.0]);
    }

    #[test]
    fn a_meter_that_has_hardly_moved_tells_no_size() {
        assert!(size(&[(0, 10), (1, 11), (2, 12)]).is_none());
        assert!(size(&[(0, 10)]).is_none());
    }
}
