//! Model calls, the client's and our own: the sockets, credentials and timers around the engine.

pub mod app;
pub mod background;
mod call_tracker;
mod forwarder;
mod indexer;
mod metrics;
mod pending_work;
mod proxy_host;
mod recorder;
mod reply_reader;
pub mod request;
pub mod scrape;
mod settling;
mod upload;
