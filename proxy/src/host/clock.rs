//! The time that decisions and the ledger go by.

use std::time::{SystemTime, UNIX_EPOCH};

use longhaul_providers::Seconds;
use parking_lot::Mutex;

pub enum Clock {
    System,
    /// Moves only when it is set.
    Manual(Mutex<Seconds>),
}

/// The time that reports and steering commands go by, and at which a manual clock starts. A simulation gives it in
/// `LONGHAUL_NOW`.
pub fn command_time() -> Seconds {
    let given = std::env::var("LONGHAUL_NOW").ok();
    let given = given.and_then(|seconds| seconds.parse::<u32>().ok());
    given.map_or_else(|| Clock::System.now(), Seconds::from)
}

impl Clock {
    pub fn manual() -> Clock {
        Clock::Manual(Mutex::new(command_time()))
    }

    pub fn now(&self) -> Seconds {
        match self {
            Clock::System => SystemTime::now()
                .duration_since(UNIX_EPOCH)
                .map_or(0.0, |time| time.as_secs_f64()),
            Clock::Manual(now) => *now.lock(),
        }
    }
}
