//! Replicas on one PostgreSQL, each with a data folder of its own. `.ci/suites/fleet` runs these.

mod balancer;
mod deploy;
mod effect;
mod fleet;
mod history;
mod moving;
mod outage;
mod routes;
mod summaries;
mod tenants;
mod tls;
