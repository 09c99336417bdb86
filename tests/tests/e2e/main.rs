//! End-to-end tests against the real binary, one module per topic.

mod access;
mod common;
mod compaction;
mod deltas;
mod durability;
mod faults;
mod forwarding;
mod history;
mod keep_warm;
mod launch;
mod ledger;
mod overflow;
mod planner;
mod prune;
mod recognition;
mod rehearsals;
mod released_stores;
mod replay;
mod reports;
mod routing;
mod spill;
mod summary_checks;
mod summary_methods;
mod summary_timing;
mod users_words;
mod way_back;
