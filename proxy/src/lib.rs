//! A proxy that gives coding agents long conversations at a lower cost.
