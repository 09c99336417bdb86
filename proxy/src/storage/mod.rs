//! What is kept on disk: the store and the spill folder.

pub mod handle;
pub mod spill;
