//! One suite for both stores. It runs on PostgreSQL when `LONGHAUL_TEST_POSTGRES` holds a server's URL.

mod archive;
mod copy;
mod edits;
mod embedded;
mod fixtures;
mod history;
mod ledger;
mod logged;
mod opening;
mod retention;
mod search;
mod steering;
