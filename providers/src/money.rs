//! Money as an integer, so that a sum is the same in any order and a budget is reached exactly.

use std::ops::{Add, AddAssign, Sub};

use serde::{Deserialize, Serialize};

const NANOS_PER_DOLLAR: f64 = 1e9;

/// Billionths of a US dollar. In JSON it is a number of dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Usd(pub i64);

impl Usd {
    pub const ZERO: Usd = Usd(0);

    pub fn dollars(self) -> f64 {
        self.0 as f64 / NANOS_PER_DOLLAR
    }

    pub fn times(self, factor: f64) -> Usd {
        Usd((self.0 as f64 * factor).round() as i64)
    }

    /// `None` if `whole` is nothing.
    pub fn share_of(self, whole: Usd) -> Option<f64> {
        (whole != Usd::ZERO).then(|| self.0 as f64 / whole.0 as f64)
    }
}

/// To the nearest billionth. What is not a number becomes zero.
impl From<f64> for Usd {
    fn from(dollars: f64) -> Usd {
        Usd((dollars * NANOS_PER_DOLLAR).round() as i64)
    }
}

impl From<Usd> for f64 {
    fn from(usd: Usd) -> f64 {
        usd.dollars()
    }
}

impl Add for Usd {
    type Output = Usd;

    fn add(self, other: Usd) -> Usd {
        Usd(self.0.saturating_add(other.0))
    }
}

impl Sub for Usd {
    type Output = Usd;

    fn sub(self, other: Usd) -> Usd {
        Usd(self.0.saturating_sub(other.0))
    }
}

impl AddAssign for Usd {
    fn add_assign(&mut self, other: Usd) {
        *self = *self + other;
    }
}

impl std::iter::Sum for Usd {
    fn sum<I: Iterator<Item = Usd>>(amounts: I) -> Usd {
        amounts.fold(Usd::ZERO, Usd::add)
    }
}
