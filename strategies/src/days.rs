//! On which day each step was taken. A request says nothing of that, so it is noted as the steps pass.

use std::ops::Range;

use longhaul_providers::Seconds;
use serde::{Deserialize, Serialize};

const DAY: Seconds = 86_400.0;

/// The first step of each day that we saw, with that day's number since 1970 in UTC. Oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StepDates(Vec<(usize, i32)>);

impl StepDates {
    /// Records that this step is taken now. Later steps are forgotten, since the history was
    /// rewound.
    pub fn note(&mut self, step: usize, now: Seconds) {
        let UtcDay(today) = UtcDay::at(now);
        self.0.retain(|&(first, _)| first <= step);
        if self
            .0
            .last()
            .is_none_or(|&(first, day)| day < today && first < step)
        {
            self.0.push((step, today));
        }
    }

    /// These dates, preceded by the entries of `earlier` for older steps.
    pub fn after(&self, earlier: &StepDates) -> StepDates {
        let first = self.0.first().map_or(usize::MAX, |&(step, _)| step);
        StepDates(
            earlier
                .0
                .iter()
                .filter(|(step, _)| *step < first)
                .chain(&self.0)
                .copied()
                .collect(),
        )
    }

    /// Forgets all but the newest entry, once a checkpoint has stored the others.
    pub fn keep_newest(&mut self) {
        self.0.drain(..self.0.len().saturating_sub(1));
    }

    /// The day of a step. `None` for a step before the first that we saw.
    pub fn of(&self, step: usize) -> Option<UtcDay> {
        self.0
            .iter()
            .rfind(|(first, _)| *first <= step)
            .map(|&(_, day)| UtcDay(day))
    }

    /// ", 2026-03-01 to 2026-03-04", or as much of it as is known.
    pub fn suffix_for(&self, steps: &Range<usize>) -> String {
        match (self.of(steps.start), self.of(steps.end.saturating_sub(1))) {
            (Some(first), Some(last)) if first < last => format!(", {first} to {last}"),
            (_, last) => last.map(|day| format!(", {day}")).unwrap_or_default(),
        }
    }
}

/// A day, counted from 1970 in UTC.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(crate) struct UtcDay(i32);

impl UtcDay {
    pub fn at(time: Seconds) -> UtcDay {
        UtcDay((time / DAY).floor() as i32)
    }

    pub fn since(self, earlier: UtcDay) -> i32 {
        self.0.saturating_sub(earlier.0)
    }
}

impl std::fmt::Display for UtcDay {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let start =
            jiff::Timestamp::from_second(i64::from(self.0) * DAY as i64).unwrap_or_default();
        start.strftime("%F").fmt(f)
    }
}
