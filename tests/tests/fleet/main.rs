//! Replicas on one PostgreSQL, each with a data folder of its own. `.ci/suites/fleet` runs these.

mod fleet;
mod moving;
mod outage;
mod tls;
