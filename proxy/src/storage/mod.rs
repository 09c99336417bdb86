//! What is kept on disk: the store and the spill folder.

pub mod hold;
pub mod spill;
