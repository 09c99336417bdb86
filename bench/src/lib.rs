//! What the benchmarks share: servers to measure, a sink to put behind them, and conversations to send through them.
//! All of it is on loopback, and reads Linux's `/proc`.

pub mod client;
pub mod crash;
mod events;
pub mod server;
pub mod sink;
pub mod workload;

/// The value below which `share` of the samples lie.
pub fn quantile(samples: &mut [f64], share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    let index = ((samples.len() as f64 - 1.0) * share).round() as usize;
    samples.get(index).copied().unwrap_or(f64::NAN)
}
