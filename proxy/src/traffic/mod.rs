//! Model calls, the client's and our own: the sockets, credentials and timers around the engine.

pub mod app;
pub mod background;
mod indexer;
mod line;
pub mod metrics;
mod reader;
mod reading;
mod recorder;
pub mod request;
mod surroundings;
