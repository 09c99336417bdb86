//! The two uses of the logs that harnesses keep: `longhaul replay` and `longhaul import`.
//!
//! Each harness's own log format is read in its module in `longhaul_harnesses`.

pub mod import;
pub mod replay;
