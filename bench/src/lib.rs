//! Overhead, load and crash benchmarks.
