//! What is wrong right now.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Store,
    Lookups,
    Edits,
    Ledger,
    SpillFolder,
}

#[derive(Default)]
pub struct Health {
    problems: Mutex<BTreeMap<Part, String>>,
    faults: AtomicU64,
}

impl Health {
    /// Notes how a part has just fared. A problem is logged when it starts and when it ends.
    pub fn watch<T, E: Display>(&self, part: Part, outcome: Result<T, E>) -> Result<T, E> {
        match &outcome {
            Ok(_) if self.problems.lock().remove(&part).is_some() => {
                tracing::info!("mended: {}", part.effect())
            }
            Ok(_) => {}
            Err(cause) => self.report(part, cause),
        }
        outcome
    }

    pub fn report(&self, part: Part, cause: impl Display) {
        self.faults.fetch_add(1, Ordering::Relaxed);
        let problem = format!("{}: {cause}", part.effect());
        if self.problems.lock().insert(part, problem.clone()).is_none() {
            tracing::error!("{problem}");
        }
    }

    pub fn has(&self, part: Part) -> bool {
        self.problems.lock().contains_key(&part)
    }

    pub fn problems(&self) -> Vec<String> {
        self.problems.lock().values().cloned().collect()
    }

    /// All that is wrong as one text, which leaves out what only follows from a store that is away.
    pub fn alarm(&self) -> Option<String> {
        let problems = self.problems.lock();
        let gravest = [Part::Lookups, Part::Store]
            .iter()
            .find_map(|part| problems.get(part));
        let told: Vec<&str> = match gravest {
            Some(gravest) => [gravest]
                .into_iter()
                .chain(problems.get(&Part::SpillFolder))
                .map(String::as_str)
                .collect(),
            None => problems.values().map(String::as_str).collect(),
        };
        (!told.is_empty()).then(|| told.join("; "))
    }

    /// Every failure since the start.
    pub fn faults(&self) -> u64 {
        self.faults.load(Ordering::Relaxed)
    }
}

impl Part {
    /// Each with its label in the metrics.
    pub const ALL: [(Part, &str); 5] = [
        (Part::Store, "store"),
        (Part::Lookups, "lookups"),
        (Part::Edits, "edits"),
        (Part::Ledger, "ledger"),
        (Part::SpillFolder, "spill_folder"),
    ];

    fn effect(self) -> &'static str {
        match self {
            Part::Store => "the store cannot be used, so no new edit is made",
            Part::Lookups => {
                "the store cannot be read, so only edits in memory are replayed and budgets are not enforced"
            }
            Part::Edits => "new edits cannot be stored, so none is made",
            Part::Ledger => "ledger rows cannot be written, and wait in memory",
            Part::SpillFolder => "spill files cannot be written, so no output is shortened",
        }
    }
}

/// Runs `work`; a panic in it costs its result and nothing more.
pub fn catch_panic<T>(what: &str, work: impl FnOnce() -> T) -> Option<T> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        #[cfg(debug_assertions)]
        assert!(
            std::env::var_os("E2E_PANIC_IN").is_none_or(|part| part != what),
            "a test asked for this panic"
        );
        work()
    }));
    outcome
        .inspect_err(|_| {
            tracing::error!(
                "{what} panicked, which is a bug in longhaul; the request goes on without it"
            )
        })
        .ok()
}
