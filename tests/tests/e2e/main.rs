//! End-to-end tests against the real binary, one module per topic.

mod access;
mod common;
mod compaction;
mod durability;
mod faults;
mod forwarding;
mod history;
mod launch;
mod ledger;
mod overflow;
mod prune;
mod recognition;
mod rehearsals;
mod reports;
mod routing;
mod spill;
mod summary_checks;
mod summary_methods;
mod summary_timing;
mod users_words;
mod way_back;
