//! Model calls: the client's, which we forward, and our own.

pub mod app;
pub mod background;
pub mod budget;
pub mod metrics;
pub mod recorder;
pub mod request;
pub mod tokens;
