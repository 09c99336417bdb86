//! The planner of longhaul: spill, prune, compact, cache markers, keep-warm and break diagnosis.
