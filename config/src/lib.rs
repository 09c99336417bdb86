//! Typed settings for longhaul.
